-- This node's part of citus_stat_activity, citus_locks, citus_lock_waits and sherd_nodes, as the caller may see it.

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
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET DateStyle = ISO AS $$
BEGIN
    RETURN (SELECT coalesce(json_agg(waits), '[]') FROM (
        SELECT DISTINCT l.pid, blocker, w.query, b.query AS blocking_query, b.state, waitstart AS since
        FROM (SELECT pid, waitstart FROM pg_locks WHERE NOT granted OFFSET 0) l JOIN pg_stat_activity w USING (pid),
             unnest(pg_blocking_pids(l.pid)) blocker LEFT JOIN pg_stat_activity b ON b.pid = blocker) waits);
END $$;

CREATE FUNCTION sherd.vitals() RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET DateStyle = ISO SET IntervalStyle = iso_8601 AS $$
DECLARE
    archive_lag interval;
BEGIN
    IF current_setting('archive_mode') <> 'off' AND has_function_privilege('pg_ls_archive_statusdir()', 'EXECUTE') THEN
        archive_lag := (SELECT greatest(clock_timestamp() - min(modification), '0') FROM pg_ls_archive_statusdir() WHERE name LIKE '%.ready');
    END IF;
    RETURN json_build_object(
        'version', split_part(current_setting('server_version'), ' ', 1), 'started', pg_postmaster_start_time(),
        'connections', (SELECT sum(numbackends) FROM pg_stat_database), 'max_connections', current_setting('max_connections')::int,
        'oldest_prepared', (SELECT min(prepared) FROM pg_prepared_xacts), 'archive_lag', archive_lag,
        'standbys', (SELECT count(*) FROM pg_stat_replication WHERE application_name <> 'pg_basebackup'), 'standby_lag', (SELECT max(replay_lag) FROM pg_stat_replication),
        'backup_progress', (SELECT coalesce(min(backup_streamed::float8 / nullif(backup_total, 0)), 0) FROM pg_stat_progress_basebackup HAVING count(*) > 0));
END $$;

-- What a statement's calls become, once the coordinator has put in the session's process id.
CREATE FUNCTION sherd.pg_backend_pid(pid int) RETURNS int LANGUAGE sql STABLE RETURN pid;
CREATE FUNCTION sherd.citus_backend_gpid(pid int) RETURNS bigint LANGUAGE sql STABLE RETURN pid;
