-- At READ COMMITTED a task that writes or locks rows takes a snapshot of its own, later than the one
-- that its statement's other stages share. These functions find the rows that it sees only for that reason.
--
-- Each row of the portal sherd_keeper names the portal that calls sherd.open_stage, and says whether
-- another stage may have written. Each row of sherd_matches has the query for the task's rows.

CREATE FUNCTION sherd.task_query(OUT query text, OUT constants text[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    source pg_catalog.refcursor := 'sherd_matches';
    number int;
BEGIN
    FETCH source INTO number, query, constants;
END $$;

CREATE FUNCTION sherd.rows_now(query text, constants text[], OUT rel oid, OUT place tid, OUT digest bigint) RETURNS SETOF record
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY EXECUTE pg_catalog.format(query, VARIADIC constants);
END $$;

-- Opens a cursor under the shared snapshot.
CREATE FUNCTION sherd.open_then(query text, constants text[]) RETURNS refcursor
LANGUAGE plpgsql STABLE AS $$
DECLARE
    source pg_catalog.refcursor := 'sherd_stage';
    keepers pg_catalog.refcursor := 'sherd_keeper';
    keeper pg_catalog.refcursor;
BEGIN
    FETCH keepers INTO keeper;
    OPEN source FOR SELECT 'sherd_then', query, constants;
    MOVE keeper;
    RETURN 'sherd_then';
END $$;

CREATE FUNCTION sherd.rows_then(query text, constants text[], OUT rel oid, OUT place tid, OUT digest bigint) RETURNS SETOF record
LANGUAGE plpgsql STABLE AS $$
DECLARE
    matches pg_catalog.refcursor := sherd.open_then(query, constants);
BEGIN
    LOOP
        FETCH matches INTO rel, place, digest;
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

CREATE FUNCTION sherd.overtaken() RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RAISE serialization_failure USING MESSAGE = 'a concurrent transaction changed rows between the stages of the statement',
        CONSTRAINT = 'sherd_overtaken', HINT = 'Run the transaction again.';
END $$;

-- A row version, and a digest of the rows that it is joined to.
CREATE TYPE sherd.match AS (rel oid, place tid, digest bigint);

CREATE FUNCTION sherd.newest(matches sherd.match[]) RETURNS tid[]
LANGUAGE sql
RETURN (SELECT sherd.newest(pg_catalog.array_agg(rel), pg_catalog.array_agg(place)) FROM pg_catalog.unnest(matches));

-- Those of the come matches that are not later versions of the gone ones, as the keys of an object.
CREATE FUNCTION sherd.strangers(come sherd.match[], gone sherd.match[]) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    strangers jsonb := '{}';
    before tid[];
    heirs tid[];
    after tid[];
    left_rels oid[];
BEGIN
    -- Versions of one row lead to the same newest one, unless it is updated between the looks.
    FOR look IN 1..100 LOOP
        EXIT WHEN come IS NULL;
        before := sherd.newest(come);
        heirs := sherd.newest(gone);
        after := sherd.newest(come);
        -- A row that has left one partition without an heir may be any that has come to another.
        left_rels := ARRAY(SELECT DISTINCT rel FROM unnest(gone, heirs) g (rel, place, digest, heir) WHERE place = heir);
        WITH c AS (SELECT * FROM unnest(come, before, after) c (rel, place, digest, b, a)),
        g AS (SELECT * FROM unnest(gone, heirs) g (rel, place, digest, heir)),
        unsettled AS (SELECT array_agg((rel, place, digest)::sherd.match) AS matches FROM c WHERE a <> b),
        unclaimed AS (SELECT array_agg((rel, place, digest)::sherd.match) AS matches FROM g
                      WHERE NOT EXISTS (SELECT FROM c WHERE (c.rel, a, b) = (g.rel, heir, heir)))
        SELECT strangers || coalesce((SELECT jsonb_object_agg(concat(rel, place, digest), CASE WHEN rel = ALL (left_rels) THEN true ELSE sherd.overtaken() END)
                                      FROM c WHERE a = b AND NOT EXISTS (SELECT FROM g WHERE (g.rel, heir, g.digest) = (c.rel, a, c.digest))), '{}'),
               unsettled.matches, unclaimed.matches
        INTO strangers, come, gone FROM unsettled, unclaimed;
    END LOOP;
    IF come IS NOT NULL THEN
        PERFORM sherd.overtaken();
    END IF;
    RETURN strangers;
END $$;

-- The age of the oldest transaction that has ended between the shared snapshot and the caller's, or the least
-- integer. With own, the caller's counts if another stage may have written. Older rows are in both snapshots.
CREATE FUNCTION sherd.horizon(own boolean) RETURNS int
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    keepers refcursor := 'sherd_keeper';
    stage refcursor := sherd.open_then('SELECT pg_current_snapshot()', '{}');
    keeper text;
    wrote boolean;
    shared pg_snapshot;
    late pg_snapshot := pg_current_snapshot();
BEGIN
    FETCH keepers INTO keeper, wrote;
    FETCH stage INTO shared;
    CLOSE stage;
    RETURN coalesce(age(least(
        (SELECT min(x) FROM pg_snapshot_xip(shared) x WHERE pg_visible_in_snapshot(x, late)),
        nullif(pg_snapshot_xmax(shared), pg_snapshot_xmax(late)),
        CASE WHEN own AND wrote THEN pg_current_xact_id_if_assigned() END)::xid), -2147483648);
END $$;

-- The matches that the calling task finds, and that in no version it would have found under the shared snapshot.
CREATE FUNCTION sherd.newcomers() RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    task record;
BEGIN
    IF sherd.horizon(true) = -2147483648 THEN
        RETURN NULL;
    END IF;
    task := sherd.task_query();
    RETURN (
        SELECT sherd.strangers(pg_catalog.array_agg(match) FILTER (WHERE now), pg_catalog.array_agg(match) FILTER (WHERE NOT now))
        FROM (SELECT (rel, place, digest)::sherd.match AS match, pg_catalog.bool_or(now) AS now
              FROM (SELECT *, true AS now FROM sherd.rows_now(task.query, task.constants) UNION ALL SELECT *, false FROM sherd.rows_then(task.query, task.constants)) versions
              GROUP BY rel, place, digest HAVING pg_catalog.bool_or(now) = pg_catalog.bool_and(now)) changed);
END $$;

-- Whether the shared snapshot has this version of a row.
CREATE FUNCTION sherd.saw(rel oid, place tid) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    task record := sherd.task_query();
    stage pg_catalog.refcursor;
BEGIN
    stage := sherd.open_then(pg_catalog.format('SELECT FROM (%s) m (rel, place) WHERE (rel, place) = (%s::pg_catalog.oid, %L::pg_catalog.tid)', task.query, rel, place), task.constants);
    MOVE stage;
    CLOSE stage;
    RETURN FOUND;
END $$;

-- Fails if the caller's snapshot has a match that the shared one lacks, or lacks one whose rel is 1.
CREATE FUNCTION sherd.undisturbed() RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    task record;
BEGIN
    IF sherd.horizon(false) > -2147483648 THEN
        task := sherd.task_query();
        PERFORM sherd.overtaken()
        FROM (SELECT *, 1 AS sign FROM sherd.rows_now(task.query, task.constants) UNION ALL SELECT *, -1 FROM sherd.rows_then(task.query, task.constants)) versions
        GROUP BY rel, digest HAVING pg_catalog.sum(sign) > 0 OR pg_catalog.sum(sign) < 0 AND rel = 1;
    END IF;
    RETURN true;
END $$;

-- A number that changes whenever a table does, for a role that cannot read it. The statistics tell anyone more.
CREATE FUNCTION sherd.fingerprint(table_schema name, table_name name) RETURNS bigint
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    rel regclass := (SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                     WHERE nspname = table_schema AND relname = table_name AND relkind IN ('r', 'p') AND c.oid >= 16384);
    result bigint;
BEGIN
    IF rel IS NOT NULL THEN
        EXECUTE format('SELECT bit_xor(hashtextextended(concat(tableoid, ctid, xmin), 0)) FROM %s', rel) INTO result;
    END IF;
    RETURN result;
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
