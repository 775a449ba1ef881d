-- The functions that even out the nodes. 49_strategies.sql chooses the moves, and 47_jobs.sql makes them.

CREATE TYPE pg_catalog.citus_shard_transfer_mode AS ENUM ('auto', 'force_logical', 'block_writes');

-- Moves a group's tables to a new group, whose ranges have these owners. The coordinator then moves their rows, under lock.
CREATE FUNCTION sherd.reassign(source int, owners int[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    was sherd.groups;
    id int;
BEGIN
    IF owners = ARRAY(SELECT node_id FROM sherd.ranges WHERE group_id = source ORDER BY min_hash) THEN
        RETURN;
    END IF;
    SELECT * INTO was FROM sherd.groups WHERE group_id = source FOR UPDATE;
    id := sherd.copy_group(source);
    UPDATE sherd.ranges r SET node_id = owners[i]
    FROM (SELECT min_hash, row_number() OVER (ORDER BY min_hash) FROM sherd.ranges WHERE group_id = id) o (min_hash, i)
    WHERE group_id = id AND r.min_hash = o.min_hash;
    UPDATE sherd.groups SET tenant = NULL WHERE group_id = source;
    UPDATE sherd.groups SET is_default = was.is_default, origin = was.origin, tenant = was.tenant, cuts = was.cuts WHERE group_id = id;
    PERFORM sherd.hold(relation), sherd.regroup(relation, id, sherd.key_name(relation))
    FROM (SELECT relation FROM sherd.tables WHERE group_id = source ORDER BY 1) t;
    PERFORM sherd.drop_empty(ARRAY[source]) WHERE NOT EXISTS (SELECT FROM sherd.members WHERE former_group = source);
END $$;

-- A plan is made from where shards are, so none may be on its way.
CREATE FUNCTION sherd.check_no_job() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id int := (SELECT min(job_id) FROM sherd.jobs WHERE finished_at IS NULL);
BEGIN
    IF id IS NOT NULL THEN
        RAISE object_in_use USING MESSAGE = format('job %s is already moving shards', id), HINT = format('Call citus_job_wait(%1$s) or citus_job_cancel(%1$s).', id);
    END IF;
END $$;

CREATE FUNCTION pg_catalog.rebalance_table_shards(
    relation regclass DEFAULT NULL, threshold float4 DEFAULT NULL, max_shard_moves int DEFAULT 1000000, excluded_shard_list bigint[] DEFAULT '{}',
    shard_transfer_mode citus_shard_transfer_mode DEFAULT 'auto', drain_only boolean DEFAULT false, rebalance_strategy name DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM sherd.check_admin() WHERE $1 IS NULL;
    PERFORM sherd.check_mover(group_id) FROM sherd.members m WHERE m.relation = $1;
    PERFORM sherd.check_no_job(), sherd.drain_loads($1);
    PERFORM sherd.order_move('move', group_id, min_hash, target, bytes)
    FROM sherd.plan_moves($1, threshold, max_shard_moves, excluded_shard_list, drain_only, rebalance_strategy, NULL);
END $$;

CREATE FUNCTION pg_catalog.get_rebalance_table_shards_plan(
    relation regclass DEFAULT NULL, threshold float4 DEFAULT NULL, max_shard_moves int DEFAULT 1000000, excluded_shard_list bigint[] DEFAULT '{}',
    drain_only boolean DEFAULT false, rebalance_strategy name DEFAULT NULL, improvement_threshold float4 DEFAULT NULL)
RETURNS TABLE (table_name regclass, shardid bigint, shard_size bigint, sourcename text, sourceport int, targetname text, targetport int)
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT s.* FROM sherd.plan_moves($1, $2, $3, $4, $5, $6, $7) WITH ORDINALITY p, sherd.shards_of(group_id, min_hash, source, target, bytes) s
                 ORDER BY ordinality, 2;
END $$;

-- The shards that one move takes. Its bytes are shared out evenly among them.
CREATE FUNCTION sherd.shards_of(grp int, start int, source int, target int, bytes bigint)
RETURNS TABLE (table_name regclass, shardid bigint, shard_size bigint, sourcename text, sourceport int, targetname text, targetport int)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT relation, shard_id, bytes / count(*) OVER (), s.host, s.port, t.host, t.port
    FROM sherd.shards JOIN sherd.members USING (relation), sherd.nodes s, sherd.nodes t
    WHERE (group_id, min_hash, s.node_id, t.node_id) = (grp, start, source, target);
END;

CREATE FUNCTION pg_catalog.citus_rebalance_start(
    rebalance_strategy name DEFAULT NULL, drain_only boolean DEFAULT false, shard_transfer_mode citus_shard_transfer_mode DEFAULT 'auto',
    parallel_transfer_reference_tables boolean DEFAULT false, parallel_transfer_colocated_shards boolean DEFAULT false) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    id int;
BEGIN
    PERFORM sherd.check_admin(), sherd.check_no_job(), sherd.drain_loads(NULL);
    SELECT max(sherd.order_move('rebalance', group_id, min_hash, target, bytes)) INTO id
    FROM sherd.plan_moves(NULL, NULL, 1000000, '{}', drain_only, rebalance_strategy, NULL);
    IF id IS NULL THEN
        RAISE NOTICE 'No moves available for rebalancing';
    END IF;
    RETURN id;
END $$;

CREATE FUNCTION pg_catalog.citus_drain_node(
    nodename text, nodeport int, shard_transfer_mode citus_shard_transfer_mode DEFAULT 'auto', rebalance_strategy name DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF nodename IS NULL OR nodeport IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'the name and the port of the node to drain cannot be NULL';
    END IF;
    PERFORM pg_catalog.citus_set_node_property(nodename, nodeport, 'shouldhaveshards', false);
    PERFORM pg_catalog.rebalance_table_shards(drain_only => true, rebalance_strategy => rebalance_strategy);
END $$;

-- It only has to exist: a node gets the reference tables as it is added.
CREATE FUNCTION pg_catalog.replicate_reference_tables(shard_transfer_mode citus_shard_transfer_mode DEFAULT 'auto') RETURNS void
LANGUAGE sql RETURN sherd.check_admin();
