-- What the coordinators and the nodes are doing. See admin/statistics.go.

-- Where coordinators leave their statistics for each other. See cluster/reports.go.
CREATE UNLOGGED TABLE sherd.reports (request text NOT NULL, made timestamptz NOT NULL, report text NOT NULL);
ALTER TABLE sherd.reports ENABLE ROW LEVEL SECURITY;
CREATE POLICY service ON sherd.reports USING (pg_catalog.has_parameter_privilege('sherd.service', 'SET'));

CREATE FUNCTION sherd.ask_coordinators(command text) RETURNS json
LANGUAGE sql STRICT
RETURN (SELECT result::json FROM sherd.errands('{-2}', ARRAY[command]));

CREATE FUNCTION sherd.viewer() RETURNS json
LANGUAGE sql STABLE
RETURN json_build_object('Unicode', getdatabaseencoding() = 'UTF8', 'All', pg_has_role('pg_read_all_stats', 'USAGE'), 'Roles', ARRAY(SELECT oid::int8 FROM pg_roles WHERE pg_has_role(oid, 'USAGE')));

CREATE FUNCTION sherd.warn_of_silence(coordinators int) RETURNS void
LANGUAGE plpgsql AS $$ BEGIN RAISE WARNING '% of the coordinators did not answer, and their sessions and counts are left out', coordinators; END $$;

CREATE FUNCTION sherd.global_pid(node_id int, pid int) RETURNS bigint
LANGUAGE sql IMMUTABLE RETURN node_id * 10000000000 + pid;

CREATE FUNCTION pg_catalog.citus_backend_gpid() RETURNS bigint
LANGUAGE sql STABLE RETURN sherd.global_pid(0, pg_backend_pid());

-- Fails as PostgreSQL does if the caller may not cancel or terminate a session of a role.
CREATE FUNCTION sherd.check_signal(role oid, verb text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (SELECT NOT rolsuper FROM pg_roles WHERE rolname = current_user)
       AND (SELECT NOT rolsuper AND (pg_has_role(oid, 'USAGE') OR pg_has_role('pg_signal_backend', 'USAGE')) FROM pg_roles WHERE oid = role) IS NOT TRUE THEN
        RAISE insufficient_privilege USING MESSAGE = CASE verb WHEN 'cancel' THEN 'permission denied to cancel query' ELSE 'permission denied to terminate process' END,
            DETAIL = 'That takes the privileges of the session''s role or of "pg_signal_backend", and a superuser for the session of one.';
    END IF;
END $$;

-- The process ids of clients start at 2^23. See package stats.
CREATE FUNCTION sherd.signal(global_pid bigint, verb text, more text) RETURNS boolean
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    call text := format('SELECT pg_catalog.pg_%s_backend(%s%s)', verb, global_pid % 10000000000, more);
    signalled boolean;
    answer record;
BEGIN
    IF global_pid < 8388608 THEN
        EXECUTE call INTO signalled;
        RETURN signalled;
    ELSIF global_pid < 10000000000 THEN
        IF NOT has_function_privilege(CASE verb WHEN 'cancel' THEN 'pg_cancel_backend(int)' ELSE 'pg_terminate_backend(int, bigint)' END, 'EXECUTE') THEN
            RAISE insufficient_privilege USING MESSAGE = format('permission denied for function pg_%s_backend', verb);
        END IF;
        RETURN sherd.ask_coordinators(verb || ' ' || global_pid)::text;
    END IF;
    SELECT * INTO answer FROM sherd.errands(ARRAY(SELECT node_id FROM sherd.nodes WHERE node_id = global_pid / 10000000000), ARRAY[call]);
    IF NOT answer.success THEN
        RAISE USING MESSAGE = format('node %s answered: %s', answer.node_id, answer.result);
    END IF;
    RETURN coalesce(answer.result::boolean, false);
END $$;

-- Taking bigint would make a call with an untyped parameter ambiguous. float8 is the
-- preferred type, and holds every global pid exactly.
CREATE FUNCTION pg_catalog.pg_cancel_backend(pid float8) RETURNS boolean
LANGUAGE sql STRICT RETURN sherd.signal(pid::bigint, 'cancel', '');

CREATE FUNCTION pg_catalog.pg_terminate_backend(pid float8, timeout bigint DEFAULT 0) RETURNS boolean
LANGUAGE sql STRICT RETURN sherd.signal(pid::bigint, 'terminate', ', ' || timeout);

-- Each client, with each back end that it has borrowed, if any.
CREATE FUNCTION sherd.clients() RETURNS TABLE (pid int, client jsonb, node_id int, backend int)
LANGUAGE sql
BEGIN ATOMIC
    SELECT (c -> 'pid')::int, c, (b -> 0)::int, (b -> 1)::int
    FROM jsonb_array_elements(sherd.ask_coordinators('sessions')::jsonb) c LEFT JOIN jsonb_array_elements(c -> 'backends') b ON true;
END;

-- A client has a row, and waits for what one of its back ends does. Those have rows with its global_pid.
CREATE VIEW sherd.citus_stat_activity AS
WITH clients AS MATERIALIZED (SELECT * FROM sherd.clients()),
     backends AS MATERIALIZED (
         SELECT c.pid AS client, n.node_id, a FROM sherd.on_all_nodes('SELECT sherd.backends()') n
         CROSS JOIN json_populate_recordset(NULL::pg_stat_activity, (CASE WHEN success THEN result END)::json) a
         LEFT JOIN clients c ON (c.node_id, c.backend) = (n.node_id, a.pid))
SELECT c.pid::bigint AS global_pid, 0 AS nodeid, false AS is_worker_query, a.*
FROM (SELECT DISTINCT ON (pid) pid, client FROM clients) c
LEFT JOIN (SELECT DISTINCT ON (client) client, (a).wait_event_type, (a).wait_event FROM backends
           WHERE (a).wait_event_type <> 'Client' ORDER BY client, (a).wait_event_type <> 'Lock') w ON w.client = c.pid,
jsonb_populate_record(NULL::pg_stat_activity, c.client || jsonb_build_object(
    'datid', (SELECT oid FROM pg_database WHERE datname = c.client ->> 'datname'), 'backend_type', 'client backend',
    'wait_event_type', w.wait_event_type, 'wait_event', w.wait_event)) a
UNION ALL
SELECT coalesce(client, sherd.global_pid(node_id, (a).pid)), node_id, true, (a).* FROM backends;

CREATE VIEW sherd.citus_dist_stat_activity AS SELECT * FROM sherd.citus_stat_activity WHERE NOT is_worker_query;

CREATE VIEW sherd.citus_lock_waits AS
WITH clients AS MATERIALIZED (SELECT * FROM sherd.clients())
SELECT coalesce(a.pid, sherd.global_pid(n.node_id, w.pid)) AS waiting_gpid, coalesce(b.pid, sherd.global_pid(n.node_id, w.blocker)) AS blocking_gpid,
       coalesce(a.client ->> 'query', w.query) AS blocked_statement, coalesce(b.client ->> 'query', w.blocking_query) AS current_statement_in_blocking_process,
       n.node_id AS waiting_nodeid, n.node_id AS blocking_nodeid, w.since AS waiting_since, coalesce(b.client ->> 'state', w.state) AS blocking_state
FROM sherd.on_all_nodes('SELECT sherd.lock_waits()') n
CROSS JOIN json_to_recordset((CASE WHEN success THEN result END)::json) w (pid int, blocker int, query text, blocking_query text, state text, since timestamptz)
LEFT JOIN clients a ON (a.node_id, a.backend) = (n.node_id, w.pid) LEFT JOIN clients b ON (b.node_id, b.backend) = (n.node_id, w.blocker);

CREATE VIEW sherd.citus_stat_statements AS
SELECT queryid, userid, d.oid AS dbid, min(query) AS query, 'adaptive'::text AS executor, NULL::text AS partition_key, sum(calls)::bigint AS calls,
       tier, sum(total) AS total_exec_time, sum(total) / sum(calls)::float8 AS mean_exec_time, max(most) AS max_exec_time,
       sum(rows)::bigint AS rows, sum(errors)::bigint AS errors, min(hint) AS hint
FROM json_to_recordset(sherd.ask_coordinators('statements'))
     s (datname name, userid oid, queryid bigint, query text, tier text, hint text, calls bigint, errors bigint, rows bigint, total float8, most float8)
JOIN pg_database d USING (datname) GROUP BY queryid, userid, d.oid, tier;

CREATE VIEW sherd.citus_stat_tenants AS
SELECT max(node) AS nodeid, grp AS colocation_id, coalesce(tenant::regnamespace::text, key) AS tenant_attribute,
       sum((now -> 'reads')::int)::int AS read_count_in_this_period, sum((before -> 'reads')::int)::int AS read_count_in_last_period,
       sum((now -> 'queries')::int)::int AS query_count_in_this_period, sum((before -> 'queries')::int)::int AS query_count_in_last_period,
       sum((now -> 'seconds')::float8) AS cpu_usage_in_this_period, sum((before -> 'seconds')::float8) AS cpu_usage_in_last_period
FROM json_to_recordset(sherd.ask_coordinators('tenants')) t (grp int, node int, key text, now jsonb, before jsonb) JOIN sherd.groups ON group_id = grp
GROUP BY 2, 3 ORDER BY sum((now -> 'queries')::int + (before -> 'queries')::int) DESC, 2, 3 LIMIT 100;

CREATE FUNCTION pg_catalog.citus_stat_statements_reset() RETURNS void
LANGUAGE plpgsql AS $$ BEGIN PERFORM sherd.ask_coordinators('reset-statements'); END $$;

CREATE FUNCTION pg_catalog.citus_stat_tenants_reset() RETURNS void
LANGUAGE plpgsql AS $$ BEGIN PERFORM sherd.ask_coordinators('reset-tenants'); END $$;

CREATE VIEW sherd.sherd_nodes AS
SELECT node_id AS nodeid, host AS nodename, port AS nodeport, success AS reachable, CASE WHEN NOT success THEN regexp_replace(result, '^ERROR: +', '') END AS problem,
       (SELECT count(*)::int FROM sherd.ranges r JOIN sherd.tables USING (group_id) WHERE r.node_id = n.node_id) AS shards, v.*
FROM sherd.on_all_nodes('SELECT sherd.vitals()') JOIN sherd.nodes n USING (node_id),
     json_to_record((CASE WHEN success THEN result ELSE '{}' END)::json) v (
         version text, started timestamptz, connections int, max_connections int, oldest_prepared timestamptz, standbys int, standby_lag interval,
         archive_lag interval, backup_progress float8)
ORDER BY node_id;
