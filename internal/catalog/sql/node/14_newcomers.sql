-- At READ COMMITTED a write takes a snapshot of its own, later than the one that its
-- statement's other stages share. These functions find the rows that it sees only for that reason.

CREATE FUNCTION sherd.rows_now(query text, constants text[], OUT rel oid, OUT place tid) RETURNS SETOF record
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY EXECUTE pg_catalog.format(query, VARIADIC constants);
END $$;

-- Opens a cursor under the snapshot of keeper, the portal that calls sherd.open_stage.
CREATE FUNCTION sherd.open_then(keeper refcursor, query text, constants text[]) RETURNS refcursor
LANGUAGE plpgsql STABLE AS $$
DECLARE
    source pg_catalog.refcursor := 'sherd_stage';
BEGIN
    OPEN source FOR SELECT 'sherd_then', query, constants;
    MOVE keeper;
    RETURN 'sherd_then';
END $$;

CREATE FUNCTION sherd.rows_then(keeper refcursor, query text, constants text[], OUT rel oid, OUT place tid) RETURNS SETOF record
LANGUAGE plpgsql STABLE AS $$
DECLARE
    matches pg_catalog.refcursor := sherd.open_then(keeper, query, constants);
BEGIN
    LOOP
        FETCH matches INTO rel, place;
        EXIT WHEN NOT FOUND;
        RETURN NEXT;
    END LOOP;
    CLOSE matches;
END $$;

-- Where the newest version of each row is. Reading a partition takes only the right to read its parent.
CREATE FUNCTION sherd.newest(rels oid[], places tid[]) RETURNS tid[]
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (
        WITH RECURSIVE up (rel, ancestor) AS (
            SELECT DISTINCT rel, rel FROM unnest(rels) rel UNION SELECT rel, inhparent FROM up JOIN pg_inherits ON inhrelid = ancestor)
        SELECT FROM up GROUP BY rel HAVING NOT bool_or(has_table_privilege(sherd.caller(), ancestor, 'SELECT'))
    ) THEN
        RAISE insufficient_privilege USING MESSAGE = 'permission denied for a table that the statement writes';
    END IF;
    RETURN ARRAY(SELECT currtid2(rel::regclass::text, place) FROM unnest(rels, places) u (rel, place));
END $$;

-- Those of the come rows that are not later versions of the gone ones, as the keys of an object.
CREATE FUNCTION sherd.strangers(come_rels oid[], come tid[], gone_rels oid[], gone tid[]) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    strangers jsonb := '{}';
    before tid[];
    heirs tid[];
    after tid[];
    left_rels oid[];
BEGIN
    -- Versions of one row lead to the same newest one, unless it is updated between the looks.
    FOR look IN 1..20 LOOP
        EXIT WHEN come IS NULL;
        before := sherd.newest(come_rels, come);
        heirs := sherd.newest(gone_rels, gone);
        after := sherd.newest(come_rels, come);
        -- A row that has left one partition without an heir may be any that has come to another.
        left_rels := ARRAY(SELECT DISTINCT rel FROM unnest(gone_rels, gone, heirs) g (rel, place, heir) WHERE place = heir);
        WITH c AS (SELECT * FROM unnest(come_rels, come, before, after) c (rel, place, b, a)),
        g AS (SELECT * FROM unnest(gone_rels, gone, heirs) g (rel, place, heir)),
        unsettled AS (SELECT array_agg(rel) AS rels, array_agg(place) AS places FROM c WHERE a <> b),
        unclaimed AS (SELECT array_agg(rel) AS rels, array_agg(place) AS places FROM g
                      WHERE NOT EXISTS (SELECT FROM c WHERE (c.rel, a, b) = (g.rel, heir, heir)))
        SELECT strangers || coalesce((SELECT jsonb_object_agg(concat(rel, place), true) FROM c
                                      WHERE a = b AND rel = ALL (left_rels) AND NOT EXISTS (SELECT FROM g WHERE (g.rel, heir) = (c.rel, a))), '{}'),
               unsettled.rels, unsettled.places, unclaimed.rels, unclaimed.places
        INTO strangers, come_rels, come, gone_rels, gone FROM unsettled, unclaimed;
    END LOOP;
    RETURN strangers;
END $$;

-- The rows that the calling write finds, and that in no version it would have found under the
-- shared snapshot. The portal sherd_matches has a row that names the keeper and says whether
-- another stage may have written, and one with the query for the write's rows.
CREATE FUNCTION sherd.newcomers() RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    source pg_catalog.refcursor := 'sherd_matches';
    keeper pg_catalog.refcursor;
    stage pg_catalog.refcursor;
    wrote boolean;
    snapshot pg_catalog.text;
    query pg_catalog.text;
    constants pg_catalog.text[];
BEGIN
    FETCH source INTO keeper, wrote;
    stage := sherd.open_then(keeper, 'SELECT pg_catalog.pg_current_snapshot()::pg_catalog.text', '{}');
    FETCH stage INTO snapshot;
    CLOSE stage;
    IF NOT wrote AND snapshot = pg_catalog.pg_current_snapshot()::pg_catalog.text THEN
        RETURN NULL;
    END IF;
    FETCH source INTO keeper, wrote, query, constants;
    RETURN (
        SELECT sherd.strangers(pg_catalog.array_agg(rel) FILTER (WHERE now), pg_catalog.array_agg(place) FILTER (WHERE now),
                               pg_catalog.array_agg(rel) FILTER (WHERE NOT now), pg_catalog.array_agg(place) FILTER (WHERE NOT now))
        FROM (SELECT rel, place, pg_catalog.bool_or(now) AS now
              FROM (SELECT *, true AS now FROM sherd.rows_now(query, constants) UNION ALL SELECT *, false FROM sherd.rows_then(keeper, query, constants)) versions
              GROUP BY rel, place HAVING pg_catalog.bool_or(now) = pg_catalog.bool_and(now)) changed);
END $$;

CREATE FUNCTION sherd.has_written() RETURNS boolean
LANGUAGE sql STABLE RETURN pg_catalog.pg_current_xact_id_if_assigned() IS NOT NULL;

-- Whether the calling transaction has written a row that it sees. No other that is in progress can have.
CREATE FUNCTION sherd.is_own(writer xid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own bigint := pg_current_xact_id_if_assigned()::text;
BEGIN
    RETURN coalesce(pg_xact_status((own + ((writer::text::bigint - own) & 4294967295))::text::xid8) = 'in progress', false);
EXCEPTION WHEN invalid_parameter_value THEN -- a frozen row's writer can seem to lie in the future
    RETURN false;
END $$;
