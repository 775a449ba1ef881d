-- Filling a materialized view from the cursor sherd_refresh. See ddl/matview.go.

-- A view's query, as text that any session reads the same.
CREATE FUNCTION sherd.view_query(view oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET DateStyle = ISO SET IntervalStyle = postgres
RETURN rtrim(pg_get_viewdef(view), ';');

CREATE FUNCTION sherd.refreshed_rows() RETURNS SETOF record
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE 'FETCH ALL FROM sherd_refresh';
END $$;

-- Exchanges the queries of a materialized view and of its stand-in.
CREATE FUNCTION sherd.swap_queries(view regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    pair oid[] := ARRAY[view, ('sherd.refresh_' || view::oid)::regclass];
BEGIN
    UPDATE pg_rewrite r SET ev_action = other.ev_action FROM pg_rewrite other
    WHERE r.ev_class = ANY (pair) AND other.ev_class = ANY (pair) AND other.ev_class <> r.ev_class;
    -- Only a write to pg_class makes the back end read the rule again.
    UPDATE pg_class SET relhasrules = true WHERE oid = view;
END $$;

-- Makes a materialized view read the cursor, and returns its owner. Other sessions can
-- read the view meanwhile, but not refresh it.
CREATE FUNCTION sherd.divert_view(secret uuid, view regclass) RETURNS name
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c pg_class := (SELECT t FROM pg_class t WHERE oid = view);
BEGIN
    PERFORM sherd.admit(secret);
    IF NOT pg_has_role(sherd.caller(), c.relowner, 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of materialized view %s', c.relname);
    ELSIF c.relnatts = 0 THEN
        PERFORM sherd.refuse('a materialized view over a distributed table must have a column', 'Add one.');
    END IF;
    -- LOCK does not take a materialized view. This changes nothing, under the lock that is wanted.
    PERFORM sherd.run_unwatched(format('ALTER MATERIALIZED VIEW %s RESET (sherd)', view));
    PERFORM sherd.run_unwatched(format('CREATE VIEW sherd.refresh_%s AS SELECT * FROM sherd.refreshed_rows() AS r (%s)', c.oid,
        string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)))
    FROM pg_attribute WHERE attrelid = view AND attnum > 0;
    PERFORM sherd.swap_queries(view);
    RETURN pg_get_userbyid(c.relowner);
END $$;

CREATE FUNCTION sherd.restore_view(secret uuid, view regclass) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    PERFORM sherd.swap_queries(view);
    PERFORM sherd.run_unwatched('DROP VIEW sherd.refresh_' || view::oid);
    EXECUTE 'CLOSE sherd_refresh';
END $$;
