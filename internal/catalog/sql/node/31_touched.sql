-- Finding the tables that DDL has changed, without looking at the others.
--
-- The functions that the coordinator calls after DDL pin their plans to index scans,
-- made once, so that their cost does not grow with the catalog.

-- Whether a relation is a lasting table of the user's own.
CREATE FUNCTION sherd.is_user_table(c pg_class) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN c.relkind IN ('r', 'p', 'f') AND c.relpersistence <> 't' AND c.oid >= 16384 AND c.relnamespace <> 'sherd'::regnamespace
       AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e');
END $$;

-- The relations, dropped ones included, that the transaction has locked as DDL does.
CREATE FUNCTION sherd.locked_relations() RETURNS oid[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT DISTINCT relation FROM pg_locks
                 WHERE pid = pg_backend_pid() AND locktype = 'relation'
                   AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock'));
END $$;

-- Changes whenever the transaction writes one of the table's catalog rows.
CREATE FUNCTION sherd.fingerprint(rel oid) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN hashtextextended(concat(rel,
        ARRAY(SELECT ctid FROM pg_class WHERE oid = rel),
        ARRAY(SELECT ctid FROM pg_attribute WHERE attrelid = rel AND attnum > 0),
        ARRAY(SELECT ctid FROM pg_trigger WHERE tgrelid = rel),
        ARRAY(SELECT ctid FROM pg_index WHERE indrelid = rel),
        ARRAY(SELECT ctid FROM pg_rewrite WHERE ev_class = rel),
        ARRAY(SELECT ctid FROM pg_inherits WHERE inhrelid = rel)), 0);
END $$;

-- The fingerprints of the tables that this transaction has already arranged.
CREATE FUNCTION sherd.arranged() RETURNS bigint[]
LANGUAGE sql STABLE
RETURN coalesce(nullif(current_setting('sherd.arranged', true), ''), '{}')::bigint[];

CREATE FUNCTION sherd.touched_tables(secret uuid) RETURNS SETOF text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    locked oid[] := sherd.locked_relations();
BEGIN
    PERFORM sherd.admit(secret);
    RETURN QUERY
        WITH tables AS MATERIALIZED (SELECT c.oid FROM pg_class c WHERE c.oid = ANY (locked) AND c.relkind IN ('r', 'p', 'f') AND sherd.is_user_table(c))
        SELECT oid::regclass::text FROM tables WHERE sherd.fingerprint(oid) NOT IN (SELECT unnest(sherd.arranged()));
END $$;

-- The columns that hold a row's own values, in order.
CREATE FUNCTION sherd.stored_columns(rel oid) RETURNS SETOF name
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT attname FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
      AND (NOT sherd.keeps_snapshot() OR sherd.check_columns(rel)) ORDER BY attnum;
END;
