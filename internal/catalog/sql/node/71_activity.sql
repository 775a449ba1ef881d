-- This node's part of citus_stat_activity, citus_locks and citus_lock_waits, as the caller may see it.

CREATE FUNCTION sherd.backends() RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET DateStyle = ISO AS $$
BEGIN
    RETURN (SELECT coalesce(json_agg(a), '[]') FROM pg_stat_activity a);
END $$;

-- An OID means something only on its own node, so a relation goes by its name too.
CREATE FUNCTION sherd.locks() RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET DateStyle = ISO AS $$
BEGIN
    RETURN (SELECT coalesce(json_agg(named), '[]') FROM (
        SELECT l.*, (SELECT c.oid::regclass::text FROM pg_class c JOIN pg_database d ON datname = current_database()
                     WHERE c.oid = relation AND database IN (0, d.oid)) AS relation_name
        FROM pg_locks l) named);
END $$;

CREATE FUNCTION sherd.lock_waits() RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT coalesce(json_agg(json_build_array(w.pid, blocker, w.query, b.query)), '[]')
            FROM pg_stat_activity w, unnest(pg_blocking_pids(w.pid)) blocker LEFT JOIN pg_stat_activity b ON b.pid = blocker);
END $$;
