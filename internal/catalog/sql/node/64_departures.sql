-- A statement that waits for a row which is moving to another node finds it deleted here,
-- and is too old to see it there. So each move leaves a record, which such a statement checks as it ends.

CREATE UNLOGGED TABLE sherd.departures (
    xact xid8 NOT NULL,
    relation oid NOT NULL,
    content text NOT NULL,
    at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX ON sherd.departures (xact);

-- Deletes the records that no running statement can need.
CREATE FUNCTION sherd.forget_departures() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT sherd.keeps_snapshot() AND (SELECT at FROM sherd.departures ORDER BY xact LIMIT 1) < clock_timestamp() - interval '10 min' THEN
        DELETE FROM sherd.departures WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM sherd.departures
            WHERE at < clock_timestamp() - interval '5 min' AND age(xact::xid) > (SELECT max(age(backend_xmin)) FROM pg_stat_activity)
            FOR UPDATE SKIP LOCKED));
    END IF;
END $$;

-- Notes which moves the next statement is sure to see. Portals outlast other statements, so they go by the first of them.
CREATE FUNCTION sherd.watch_departures(portal boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_catalog.set_config(CASE WHEN portal THEN 'sherd.portals_saw' ELSE 'sherd.statement_saw' END, pg_catalog.pg_current_snapshot()::pg_catalog.text, true)
    WHERE NOT portal OR coalesce(pg_catalog.length(pg_catalog.current_setting('sherd.portals_saw', true)), 0) OPERATOR(pg_catalog.=) 0;
END $$;

-- The rows that others have moved out of a table since then. Their content is NULL unless the caller may read them all.
CREATE FUNCTION sherd.departed(table_schema name, table_name name, portal boolean) RETURNS TABLE (source regclass, row_text text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    -- If a RESET ALL has lost the note, every move counts.
    saw pg_snapshot := coalesce(nullif(current_setting(CASE WHEN portal THEN 'sherd.portals_saw' ELSE 'sherd.statement_saw' END), ''), '3:3:');
    rel oid;
    readable boolean;
BEGIN
    IF NOT EXISTS (SELECT FROM sherd.departures WHERE xact >= pg_snapshot_xmin(saw)) THEN
        RETURN;
    END IF;
    SELECT c.oid, has_table_privilege(sherd.caller(), c.oid, 'SELECT') AND NOT relrowsecurity INTO rel, readable
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = table_schema AND relname = table_name;
    RETURN QUERY
        SELECT relation::regclass, CASE WHEN readable THEN content END FROM sherd.departures
        WHERE xact >= pg_snapshot_xmin(saw) AND NOT pg_visible_in_snapshot(xact, saw) AND xact IS DISTINCT FROM pg_current_xact_id_if_assigned()
          AND relation IN (SELECT relid::oid FROM pg_partition_tree(rel) UNION SELECT rel);
END $$;

CREATE FUNCTION sherd.missed_row() RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RAISE serialization_failure USING MESSAGE = 'a row was moved to another node by a concurrent update',
        CONSTRAINT = 'sherd_row_moved', HINT = 'Run the transaction again.';
END $$;

-- Those rows as values of the table's type. Reading them can run users' code, so it has the caller's rights.
CREATE FUNCTION sherd.departed_rows(sample anyelement, table_schema name, table_name name, portal boolean) RETURNS SETOF anyelement
LANGUAGE plpgsql SET xmloption = content SET array_nulls = on AS $$
DECLARE
    gone record;
BEGIN
    FOR gone IN SELECT source, pg_catalog.array_agg(row_text) AS texts FROM sherd.departed(table_schema, table_name, portal) GROUP BY 1 LOOP
        PERFORM sherd.missed_row() WHERE gone.texts[1] IS NULL;
        RETURN QUERY EXECUTE pg_catalog.format('SELECT %s FROM (SELECT pg_catalog.unnest($1)::%s AS r) s', (
            SELECT pg_catalog.string_agg(pg_catalog.format('(r).%I', attname), ', ' ORDER BY attnum) FROM pg_catalog.pg_attribute
            WHERE attrelid OPERATOR(pg_catalog.=) pg_catalog.format('%I.%I', table_schema, table_name)::pg_catalog.regclass
              AND attnum OPERATOR(pg_catalog.>) 0 AND NOT attisdropped), gone.source) USING gone.texts;
    END LOOP;
END $$;
