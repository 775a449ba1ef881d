-- Jobs, which move ranges between nodes while they are in use. See package rebalance.

CREATE TYPE pg_catalog.citus_job_status AS ENUM ('scheduled', 'running', 'finished', 'cancelling', 'cancelled', 'failing', 'failed');
CREATE TYPE pg_catalog.citus_task_status AS ENUM ('blocked', 'runnable', 'running', 'done', 'cancelling', 'error', 'unscheduled', 'cancelled');

-- The last 100 are kept.
CREATE TABLE sherd.jobs (
    job_id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_type name NOT NULL,
    owner name NOT NULL DEFAULT sherd.caller(),
    state citus_job_status NOT NULL DEFAULT 'scheduled',
    started_at timestamptz,
    finished_at timestamptz,
    rate bigint NOT NULL,   -- bytes a second, or 0
    patience int NOT NULL,  -- for locks, in milliseconds
    search_path text,       -- NULL until the statement that makes the job has ended
    code text,              -- of the error that it has failed with
    message text            -- that error, or what it is waiting for
);
CREATE INDEX ON sherd.jobs (job_id) WHERE finished_at IS NULL;

CREATE TABLE sherd.moves (
    job_id int REFERENCES sherd.jobs ON DELETE CASCADE,
    task_id bigint GENERATED ALWAYS AS IDENTITY,
    group_id int,
    min_hash int,
    max_hash int NOT NULL,
    source int NOT NULL,
    target int NOT NULL,
    size bigint NOT NULL,   -- as estimated, or 0
    state citus_task_status NOT NULL DEFAULT 'runnable',
    share float8 NOT NULL DEFAULT 0, -- of the hashes, that have moved
    rows_moved bigint NOT NULL DEFAULT 0,
    bytes_moved bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (job_id, group_id, min_hash)
);

CREATE SEQUENCE sherd.stamps AS int;

GRANT SELECT ON sherd.jobs, sherd.moves TO PUBLIC;

CREATE FUNCTION sherd.is_admin() RETURNS boolean
LANGUAGE sql STABLE
RETURN pg_has_role(sherd.caller(), (SELECT nspowner FROM pg_namespace WHERE oid = 'sherd'::regnamespace), 'USAGE');

-- A group is for an administrator to move, or for whoever owns all that it holds.
CREATE FUNCTION sherd.check_mover(grp int) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    other text := (
        SELECT min(what) FROM (
            SELECT 'table ' || relname, relowner FROM sherd.tables JOIN pg_class c ON c.oid = relation WHERE group_id = grp
            UNION ALL
            SELECT 'schema ' || nspname, nspowner FROM sherd.groups JOIN pg_namespace n ON n.oid = tenant WHERE group_id = grp
        ) o (what, owner) WHERE NOT pg_has_role(sherd.caller(), owner, 'USAGE'));
BEGIN
    IF other IS NOT NULL AND NOT sherd.is_admin() THEN
        RAISE insufficient_privilege USING MESSAGE = 'must be owner of ' || other;
    END IF;
END $$;

-- The job that the running statement's moves of this kind go into. Only a rebalance runs in the background.
CREATE FUNCTION sherd.open_job(kind name) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    id int := (SELECT job_id FROM sherd.jobs WHERE finished_at IS NULL AND search_path IS NULL AND job_type = kind);
    rate bigint := pg_size_bytes(coalesce(nullif(current_setting('sherd.move_rate', true), ''), '0'));
    patience interval := coalesce(nullif(current_setting('sherd.move_lock_wait', true), ''), '400ms');
BEGIN
    IF rate < 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'sherd.move_rate cannot be negative';
    ELSIF patience NOT BETWEEN '1ms' AND '10min' OR current_setting('sherd.move_lock_wait', true) ~ '^[\d. ]+$' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'sherd.move_lock_wait must be between 1ms and 10min, and have a unit';
    ELSIF id IS NULL THEN
        INSERT INTO sherd.jobs (job_type, rate, patience) VALUES (kind, rate, extract(epoch FROM patience) * 1000) RETURNING job_id INTO id;
        DELETE FROM sherd.jobs WHERE job_id IN (
            SELECT job_id FROM sherd.jobs WHERE job_id <= id - 100 AND finished_at IS NOT NULL AND NOT sherd.keeps_snapshot() FOR UPDATE SKIP LOCKED);
        PERFORM sherd.request(CASE kind WHEN 'rebalance' THEN 'start_job' ELSE 'run_job' END, id);
    END IF;
    RETURN id;
END $$;

-- Asks for the range that starts at this hash to be moved, and returns the job.
CREATE FUNCTION sherd.order_move(kind name, grp int, start int, destination int, bytes bigint DEFAULT 0) RETURNS int
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id int;
BEGIN
    PERFORM sherd.check_mover(grp);
    PERFORM sherd.check_admin() WHERE kind <> 'move';
    PERFORM sherd.check_node(destination), sherd.check_at_rest(grp, start);
    id := sherd.open_job(kind);
    INSERT INTO sherd.moves (job_id, group_id, min_hash, max_hash, source, target, size)
    SELECT id, grp, start, max_hash, node_id, destination, bytes FROM sherd.ranges WHERE (group_id, min_hash) = (grp, start) AND node_id <> destination;
    RETURN id;
END $$;

CREATE FUNCTION sherd.check_at_rest(grp int, start int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    id int := (SELECT min(job_id) FROM sherd.jobs j JOIN sherd.moves m USING (job_id)
               WHERE finished_at IS NULL AND (group_id, min_hash) = (grp, start) AND m.state IN ('runnable', 'running'));
BEGIN
    IF id IS NOT NULL THEN
        RAISE object_in_use USING MESSAGE = format('job %s is already moving the shard, or one that is co-located with it', id),
            HINT = format('Call citus_job_wait(%1$s) or citus_job_cancel(%1$s).', id);
    END IF;
END $$;

-- Leaves a job to the coordinators, and returns the nodes that it needs. They write as
-- their service role, so only an administrator's job can be left to them.
CREATE FUNCTION sherd.release_job(secret uuid, job int, path name[]) RETURNS SETOF int
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret), sherd.check_admin();
    UPDATE sherd.jobs SET search_path = concat_ws(', ', 'pg_catalog', (
        SELECT string_agg(quote_ident(s), ', ') FROM unnest(path) s WHERE s !~ '^pg_'), 'pg_temp') WHERE job_id = job;
    RETURN QUERY SELECT DISTINCT unnest(ARRAY[source, target]) FROM sherd.moves WHERE job_id = job;
END $$;

CREATE FUNCTION sherd.warn_of_lock(reason text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE 'the tables are locked while their rows move, because %', reason;
END $$;

-- Carries a job out in the caller's transaction instead, with its tables locked.
CREATE FUNCTION sherd.run_locked(secret uuid, job int) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret), sherd.hold_nodes();
    PERFORM sherd.regroup(relation, heir, sherd.key_name(relation))
    FROM (SELECT relation, heir FROM sherd.tables JOIN sherd.groups USING (group_id)
          WHERE heir IS NOT NULL AND group_id IN (SELECT group_id FROM sherd.moves WHERE job_id = job) ORDER BY 1) t;
    DELETE FROM sherd.moves WHERE job_id = job AND group_id IN (SELECT group_id FROM sherd.groups WHERE heir IS NOT NULL);
    PERFORM sherd.reassign(group_id, array_agg(coalesce(m.target, node_id) ORDER BY min_hash))
    FROM sherd.ranges LEFT JOIN (SELECT * FROM sherd.moves WHERE job_id = job) m USING (group_id, min_hash)
    GROUP BY group_id HAVING count(m.target) > 0 ORDER BY group_id;
    DELETE FROM sherd.jobs WHERE job_id = job;
END $$;

-- The rest is for the coordinator that works on a job. Each step has first called sherd.hold_map.

-- Keeps out DDL, writes to reference tables, and other changes to the map.
CREATE FUNCTION sherd.hold_map(patience int) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM sherd.seize_lanes(0, '{}', patience);
    PERFORM pg_catalog.pg_advisory_xact_lock(1936221554, 2);
END $$;

-- Puts the job's ranges in transit.
CREATE FUNCTION sherd.begin_job(job int) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stamped int := nextval('sherd.stamps');
    wanted bigint;
    got bigint;
BEGIN
    UPDATE sherd.jobs SET state = 'running', started_at = clock_timestamp(), message = NULL WHERE job_id = job AND state = 'scheduled';
    IF NOT FOUND THEN
        RETURN;
    END IF;
    wanted := (SELECT count(*) FROM sherd.moves JOIN sherd.groups USING (group_id) WHERE job_id = job);
    UPDATE sherd.ranges r SET transit = stamped, target = m.target, frontier = r.min_hash
    FROM sherd.moves m JOIN sherd.nodes n ON n.node_id = m.target
    WHERE job_id = job AND (r.group_id, r.min_hash, r.max_hash, r.node_id) = (m.group_id, m.min_hash, m.max_hash, m.source) AND r.transit IS NULL;
    GET DIAGNOSTICS got = ROW_COUNT;
    IF got <> wanted THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'the shards or the nodes have changed since the moves were asked for';
    END IF;
END $$;

-- Gives the hashes from first to last to the range's target. It returns false unless they are the next to go.
CREATE FUNCTION sherd.advance(job int, grp int, start int, first int, last int8) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE sherd.moves m SET share = (last::float8 - start + 1) / (m.max_hash::float8 - start + 1),
           state = (CASE WHEN last = m.max_hash THEN 'done' ELSE 'running' END)::citus_task_status
    FROM sherd.ranges r
    WHERE job_id = job AND m.state IN ('runnable', 'running') AND (m.group_id, m.min_hash) = (grp, start)
      AND (r.group_id, r.min_hash, r.frontier, r.target) = (grp, start, first, m.target) AND last BETWEEN first AND r.max_hash;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    UPDATE sherd.ranges SET frontier = least(last + 1, max_hash) WHERE (group_id, min_hash) = (grp, start) AND last < max_hash;
    UPDATE sherd.ranges SET node_id = target, stamp = transit, transit = NULL, target = NULL, frontier = NULL
    WHERE (group_id, min_hash) = (grp, start) AND last = max_hash;
    RETURN true;
END $$;

-- Cuts a range in two, before a hash. Each of its tables gets one more shard.
CREATE FUNCTION sherd.cut_range(grp int, at int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    r sherd.ranges := (SELECT g FROM sherd.ranges g WHERE group_id = grp AND at BETWEEN min_hash AND max_hash);
BEGIN
    UPDATE sherd.ranges SET max_hash = at - 1 WHERE (group_id, min_hash) = (grp, r.min_hash);
    INSERT INTO sherd.ranges VALUES (grp, at, r.max_hash, r.node_id, r.stamp);
    INSERT INTO sherd.shards (relation, min_hash) SELECT relation, at FROM sherd.members WHERE group_id = grp ORDER BY relation;
    UPDATE sherd.groups SET cuts = cuts + 1 WHERE group_id = grp;
END $$;

-- Leaves every row where it is now. A range that has moved in part becomes two.
CREATE FUNCTION sherd.end_job(job int) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    was citus_job_status := (SELECT state FROM sherd.jobs WHERE job_id = job AND finished_at IS NULL FOR UPDATE);
    r sherd.ranges;
BEGIN
    IF was IS NULL THEN
        RETURN;
    END IF;
    FOR r IN SELECT g.* FROM sherd.ranges g JOIN sherd.moves USING (group_id, min_hash) WHERE job_id = job AND transit IS NOT NULL LOOP
        IF was = 'running' THEN
            RAISE serialization_failure USING MESSAGE = 'the job has shards left to move';
        ELSIF r.frontier > r.min_hash THEN
            PERFORM sherd.cut_range(r.group_id, r.frontier);
            SELECT r.target, r.transit INTO r.node_id, r.stamp;
        END IF;
        UPDATE sherd.ranges SET node_id = r.node_id, stamp = r.stamp, transit = NULL, target = NULL, frontier = NULL
        WHERE (group_id, min_hash) = (r.group_id, r.min_hash);
    END LOOP;
    UPDATE sherd.groups SET heir = NULL WHERE heir IS NOT NULL AND group_id IN (SELECT group_id FROM sherd.moves WHERE job_id = job);
    UPDATE sherd.moves SET state = (CASE was WHEN 'failing' THEN 'error' ELSE 'cancelled' END)::citus_task_status WHERE job_id = job AND state <> 'done';
    UPDATE sherd.jobs SET finished_at = clock_timestamp(), message = CASE was WHEN 'failing' THEN message END,
           state = (CASE was WHEN 'failing' THEN 'failed' WHEN 'cancelling' THEN 'cancelled' ELSE 'finished' END)::citus_job_status
    WHERE job_id = job;
END $$;

-- The layout of some groups. With tables, it lists those that hold rows.
CREATE FUNCTION sherd.describe_groups(secret uuid, groups int[], tables boolean) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    RETURN json_build_object('Groups', sherd.describe_owners(groups), 'Tables', ARRAY(
        SELECT sherd.describe_table(relation, 'across') FROM sherd.members JOIN pg_class c ON c.oid = relation
        WHERE tables AND group_id = ANY (groups) AND relkind = 'r' ORDER BY relation));
END $$;
