-- Watching, awaiting and stopping jobs.

CREATE VIEW sherd.pg_dist_background_job AS
SELECT job_id::bigint, state, job_type, CASE job_type WHEN 'rebalance' THEN 'Rebalance all colocation groups' ELSE 'Move shards' END AS description,
       started_at, finished_at
FROM sherd.jobs ORDER BY job_id;

-- A job makes its moves in order.
CREATE VIEW sherd.pg_dist_background_task AS
SELECT job_id::bigint, task_id, to_regrole(quote_ident(owner)) AS owner, NULL::int AS pid,
       CASE WHEN j.state = 'running' AND task_id = min(task_id) FILTER (WHERE m.state <> 'done') OVER (PARTITION BY job_id) THEN 'running' ELSE m.state END AS status,
       format('move hashes %s to %s of co-location group %s from node %s to node %s', min_hash, max_hash, group_id, source, target) AS command,
       NULL::int AS retry_count, NULL::timestamptz AS not_before, CASE WHEN m.state <> 'done' THEN message END AS message, ARRAY[source, target] AS nodes_involved
FROM sherd.moves m JOIN sherd.jobs j USING (job_id) ORDER BY task_id;

CREATE FUNCTION pg_catalog.citus_job_list()
RETURNS TABLE (job_id bigint, state citus_job_status, job_type name, description text, started_at timestamptz, finished_at timestamptz)
LANGUAGE sql STABLE
BEGIN ATOMIC
    TABLE sherd.pg_dist_background_job;
END;

-- A move counts by its estimated size, and is as far as its hashes are.
CREATE FUNCTION pg_catalog.citus_job_status(job_id bigint, raw boolean DEFAULT false)
RETURNS TABLE (job_id bigint, state citus_job_status, job_type name, description text, started_at timestamptz, finished_at timestamptz, details jsonb)
LANGUAGE sql STRICT
BEGIN ATOMIC
    SELECT j.*, jsonb_build_object(
        'task_state_counts', (SELECT jsonb_object_agg(state, n) FROM (SELECT status, count(*) FROM sherd.pg_dist_background_task t WHERE t.job_id = $1 GROUP BY 1) c (state, n)),
        'tasks', (SELECT coalesce(jsonb_agg(jsonb_build_object('task_id', task_id, 'state', status, 'command', command, 'message', t.message)), '[]')
                  FROM sherd.pg_dist_background_task t WHERE t.job_id = $1 AND status IN ('running', 'error')),
        'rows_moved', rows_moved, 'bytes_moved', bytes_moved, 'progress', round(progress::numeric, 3),
        'seconds_left', CASE WHEN j.state = 'running' AND progress > 0 THEN round(extract(epoch FROM clock_timestamp() - j.started_at) * (1 - progress) / progress) END,
        'message', (SELECT message FROM sherd.jobs s WHERE s.job_id = $1))
    FROM sherd.pg_dist_background_job j,
         (SELECT sum(rows_moved), sum(bytes_moved), sum(share * (size + 65536)) / sum(size + 65536) FROM sherd.moves m WHERE m.job_id = $1) p (rows_moved, bytes_moved, progress)
    WHERE j.job_id = $1;
END;

CREATE FUNCTION pg_catalog.citus_rebalance_status(raw boolean DEFAULT false)
RETURNS TABLE (job_id bigint, state citus_job_status, job_type name, description text, started_at timestamptz, finished_at timestamptz, details jsonb)
LANGUAGE sql STRICT
BEGIN ATOMIC
    SELECT * FROM citus_job_status((SELECT max(j.job_id) FROM sherd.jobs j WHERE j.job_type = 'rebalance'), raw);
END;

CREATE FUNCTION pg_catalog.get_rebalance_progress()
RETURNS TABLE (sessionid int, table_name regclass, shardid bigint, shard_size bigint, sourcename text, sourceport int, targetname text, targetport int,
               progress bigint, source_shard_size bigint, target_shard_size bigint, operation_type text, source_lsn pg_lsn, target_lsn pg_lsn, status text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT job_id, s.*, step, (s.shard_size * (1 - share))::bigint, (s.shard_size * share)::bigint, 'move', NULL::pg_lsn, NULL::pg_lsn,
           (ARRAY['Not Started Yet', 'Copying Data', 'Completed'])[step + 1]
    FROM sherd.jobs JOIN sherd.moves m USING (job_id), sherd.shards_of(group_id, min_hash, source, target, size) s,
    LATERAL (SELECT CASE m.state WHEN 'running' THEN 1 WHEN 'done' THEN 2 ELSE 0 END) p (step)
    WHERE finished_at IS NULL ORDER BY task_id, s.shardid;
END;

CREATE FUNCTION sherd.find_job(id bigint) RETURNS int
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM sherd.jobs WHERE job_id = id) THEN
        RAISE no_data_found USING MESSAGE = format('no job found for job with jobid: %s', id);
    END IF;
    RETURN id;
END $$;

-- The coordinator does the waiting. Here it would hold a snapshot, which the job may have to wait for.
CREATE FUNCTION pg_catalog.citus_job_wait(jobid bigint, desired_status citus_job_status DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.request(concat('await ', desired_status), sherd.find_job(jobid)) WHERE jobid IS NOT NULL;
END $$;

CREATE FUNCTION pg_catalog.citus_job_cancel(jobid bigint) RETURNS void
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.check_admin(), sherd.find_job(jobid);
    UPDATE sherd.jobs SET state = 'cancelling' WHERE job_id = jobid AND state IN ('scheduled', 'running');
END $$;

CREATE FUNCTION pg_catalog.citus_rebalance_wait() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM citus_job_wait(job_id) FROM sherd.jobs WHERE job_type = 'rebalance' AND finished_at IS NULL;
    IF NOT FOUND THEN
        RAISE WARNING 'no ongoing rebalance that can be waited on';
    END IF;
END $$;

CREATE FUNCTION pg_catalog.citus_rebalance_stop() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.check_admin();
    PERFORM citus_job_cancel(job_id) FROM sherd.jobs WHERE job_type = 'rebalance' AND finished_at IS NULL;
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'no ongoing rebalance that can be stopped';
    END IF;
END $$;
