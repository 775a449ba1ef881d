-- This node's part of citus_stat_activity and citus_lock_waits, as the caller may see it.

CREATE FUNCTION sherd.backends() RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET DateStyle = ISO AS $$
BEGIN
    RETURN (SELECT coalesce(json_agg(a), '[]') FROM pg_stat_activity a);
END $$;

CREATE FUNCTION sherd.lock_waits() RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT coalesce(json_agg(json_build_array(w.pid, blocker, w.query, b.query)), '[]')
            FROM pg_stat_activity w, unnest(pg_blocking_pids(w.pid)) blocker LEFT JOIN pg_stat_activity b ON b.pid = blocker);
END $$;
