-- A node's part in an online move. See package rebalance.
--
-- sherd.owned_N gives the hashes of group N that this node owns. Those that are still
-- here but due to leave are shifted out of the 32-bit range. So a row with such a key
-- fails the guard's quick test, and is judged by sherd.keeps.

CREATE FUNCTION sherd.leaving(hash int8) RETURNS int8
LANGUAGE sql IMMUTABLE RETURN hash + 8589934592;

-- owners maps node ids to hashes.
CREATE FUNCTION sherd.set_owned(grp int, owners jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.run_unwatched(format(
        'CREATE OR REPLACE FUNCTION sherd.owned_%1$s() RETURNS int8multirange LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS %2$L;'
        'GRANT EXECUTE ON FUNCTION sherd.owned_%1$s TO PUBLIC', grp,
        format('BEGIN RETURN %L::pg_catalog.int8multirange; END', coalesce(owners ->> (SELECT node_id::text FROM sherd.identity), '{}'))));
END $$;

-- Has the guards of a group that is gone go by its heir. New ones would take a lock on their tables, so they wait for the next DDL.
CREATE FUNCTION sherd.bequeath(grp int, heir int) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.run_unwatched(format(
        'CREATE OR REPLACE FUNCTION sherd.owned_%s() RETURNS int8multirange LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS %L',
        grp, format('BEGIN RETURN sherd.owned_%s(); END', heir)));
END $$;

-- The group that a guard of grp now goes by. It reads no table, so an old snapshot makes no difference.
CREATE FUNCTION sherd.living_group(grp int) RETURNS int
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    heir int := substring(pg_get_functiondef(format('sherd.owned_%s', grp)::regproc) FROM 'RETURN sherd\.owned_(\d+)');
BEGIN
    RETURN CASE WHEN heir IS NULL THEN grp ELSE sherd.living_group(heir) END;
END $$;

-- The second half of an advisory lock's key. Lanes 0 to 255 each stand for a 256th of the
-- group's hashes, and lane 256 for all of them. catalog.Lane counts in the same way.
CREATE FUNCTION sherd.lane_key(grp int, lane int) RETURNS int
LANGUAGE sql IMMUTABLE RETURN grp % 4000000 * 512 + lane;

-- Keeps the rows of some lanes from leaving this node until the transaction ends.
CREATE FUNCTION sherd.hold_lanes(grp int, lanes int[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_catalog.pg_advisory_xact_lock_shared(1936221556, sherd.lane_key(grp, lane)) FROM pg_catalog.unnest(lanes) lane;
END $$;

-- The mover's side of that. Its first lock also tells the deadlock detector that its waits end by themselves.
CREATE FUNCTION sherd.seize_lanes(grp int, lanes int[], patience int) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    deadline timestamptz := clock_timestamp() + patience * interval '1 ms';
    key int;
BEGIN
    FOREACH key IN ARRAY -1 || ARRAY(SELECT sherd.lane_key(grp, lane) FROM unnest(lanes) lane) LOOP
        PERFORM set_config('lock_timeout', greatest(extract(epoch FROM deadline - clock_timestamp()) * 1000, 1)::int::text, true);
        PERFORM pg_advisory_xact_lock(1936221556, key);
    END LOOP;
    PERFORM set_config('lock_timeout', greatest(patience, 50)::text, true);
END $$;

-- Whether a row with this hash may stay, whatever the writer knows of moves. Naming a table
-- makes the back end read its invalidations, which an open transaction may have put off.
CREATE FUNCTION sherd.keeps(grp int, hash int) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    query text := format('SELECT sherd.owned_%s() FROM (SELECT) one LEFT JOIN pg_am ON false', grp);
    owned int8multirange;
BEGIN
    EXECUTE query INTO owned;
    IF sherd.leaving(hash) <@ owned THEN
        PERFORM sherd.hold_lanes(sherd.living_group(grp), ARRAY[(hash >> 24) + 128]);
        EXECUTE query INTO owned;
    END IF;
    RETURN (hash::int8 <@ owned OR sherd.leaving(hash) <@ owned) IS TRUE;
END $$;

-- Switches off the triggers and rules that a replica's writes would still set off. Returns what switches them on again.
CREATE FUNCTION sherd.hush(tables regclass[]) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s record;
    undo text := '';
BEGIN
    FOR s IN SELECT rel, target, state FROM unnest(tables) rel, sherd.switches(rel) WHERE state IN ('A', 'R') LOOP
        EXECUTE format('ALTER TABLE ONLY %s DISABLE %s', s.rel, s.target);
        undo := undo || format('ALTER TABLE ONLY %s ENABLE %s %s;', s.rel, CASE s.state WHEN 'A' THEN 'ALWAYS' ELSE 'REPLICA' END, s.target);
    END LOOP;
    RETURN undo;
END $$;

-- Estimates the bytes in each range from a sample of pages, so that dead space does not count. tables is as
-- sherd.weighing gives it. It runs with the caller's rights, and leaves out what the caller cannot read.
CREATE FUNCTION sherd.weigh(tables json) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    pages CONSTANT float8 := 1000;
    t record;
    share float8;
    weights json[] := '{}';
    found_here json;
    chunks json := sherd.list_chunks();
BEGIN
    FOR t IN
        SELECT c.oid::regclass AS rel, w.* FROM json_to_recordset(tables) w (schema name, name name, grp int, hash text, starts int[])
        JOIN pg_namespace n ON nspname = w.schema JOIN pg_class c ON (relnamespace, relname) = (n.oid, w.name)
        WHERE has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AND NOT row_security_active(c.oid)
    LOOP
        weights := weights || (SELECT json_agg(json_build_object('grp', t.grp, 'min_hash', t.starts[width_bucket(min_hash, t.starts)],
                                                                 'bytes', (SELECT sum(value::int8) FROM json_each_text(sizes))))
                               FROM json_to_recordset(chunks) c (relation text, min_hash int, sizes json) WHERE relation = t.rel::text);
        CONTINUE WHEN pg_relation_size(t.rel) = 0;
        share := least(pages * current_setting('block_size')::int / pg_relation_size(t.rel), 1);
        EXECUTE format('SELECT json_agg(s) FROM (SELECT $1 AS grp, $2[width_bucket((%s)::int, $2)] AS min_hash, (sum(%s) / $3)::int8 AS bytes '
                       'FROM ONLY %s TABLESAMPLE SYSTEM (100 * $3) REPEATABLE (0) GROUP BY 2) s', t.hash,
                       (SELECT concat('24::int8', string_agg(format(' + coalesce(pg_column_size(%I), 0)', c), '')) FROM sherd.stored_columns(t.rel) c), t.rel)
        INTO found_here USING t.grp, t.starts, share;
        weights := weights || found_here;
    END LOOP;
    RETURN (SELECT json_agg(weight) FROM unnest(weights) w, json_array_elements(w) weight);
END $$;

-- Deletes one row of a table for each that is given as text. The primary key, if there is one, spares reading them all.
CREATE FUNCTION sherd.drop_copies(rel regclass, contents text[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = on SET enable_hashjoin = on SET enable_nestloop = on SET enable_mergejoin = off AS $$
DECLARE
    keys text := (SELECT string_agg(format(' AND t.%1$I = (g.r).%1$I', attname), '')
                  FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey) WHERE conrelid = rel AND contype = 'p');
    dropped bigint;
BEGIN
    -- The planner takes the copy, which nobody has analysed, for a few rows.
    PERFORM set_config('enable_hashjoin', (keys IS NULL)::text, true), set_config('enable_nestloop', (keys IS NOT NULL)::text, true),
            set_config('enable_seqscan', (keys IS NULL)::text, true);
    EXECUTE format($q$
        WITH g AS MATERIALIZED (SELECT r, r::text AS content, n FROM (SELECT c::%1$s AS r, count(*) AS n FROM unnest($1) c GROUP BY c) s)
        DELETE FROM ONLY %1$s WHERE ctid = ANY (ARRAY(
            SELECT place FROM (SELECT t.ctid, g.n, row_number() OVER (PARTITION BY g.content) FROM g JOIN ONLY %1$s t ON ROW(t.*)::text = g.content %2$s) m (place, n, i)
            WHERE i <= n))$q$, rel, keys) USING contents;
    GET DIAGNOSTICS dropped = ROW_COUNT;
    IF dropped <> cardinality(contents) THEN
        RAISE data_exception USING MESSAGE = format('the copy of table %s lacks rows that it was given', rel);
    END IF;
END $$;
