-- Evening out the number of shards on each node. The tables are locked while their rows move.

CREATE TYPE pg_catalog.citus_shard_transfer_mode AS ENUM ('auto', 'force_logical', 'block_writes');

-- Takes the node of each of some shards, and returns the node that each should be on.
CREATE FUNCTION sherd.balanced(owners int[], drain_only boolean) RETURNS int[]
LANGUAGE plpgsql AS $$
DECLARE
    nodes int[] := sherd.takers();
    loads int[] := ARRAY(SELECT cardinality(array_positions(owners, node)) FROM unnest(nodes) node);
    source int;
    target int;
BEGIN
    -- The first round empties the nodes that take no shards.
    FOR round IN 1..CASE WHEN drain_only THEN 1 ELSE 2 END LOOP
        FOR i IN 1..cardinality(owners) LOOP
            source := array_position(nodes, owners[i]);
            target := array_position(loads, (SELECT min(load) FROM unnest(loads) load));
            CONTINUE WHEN source IS NOT NULL AND (round = 1 OR loads[source] <= loads[target] + 1);
            owners[i] := nodes[target];
            loads[target] := loads[target] + 1;
            IF source IS NOT NULL THEN
                loads[source] := loads[source] - 1;
            END IF;
        END LOOP;
    END LOOP;
    RETURN owners;
END $$;

-- Moves a group's tables to a new group, whose ranges have these owners.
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
    UPDATE sherd.groups SET is_default = was.is_default, origin = was.origin, tenant = was.tenant WHERE group_id = id;
    PERFORM sherd.hold(relation), sherd.regroup(relation, id, sherd.key_name(relation))
    FROM (SELECT relation FROM sherd.tables WHERE group_id = source ORDER BY 1) t;
    PERFORM sherd.drop_empty(ARRAY[source]) WHERE NOT EXISTS (SELECT FROM sherd.members WHERE former_group = source);
    PERFORM sherd.request('place');
END $$;

CREATE FUNCTION pg_catalog.rebalance_table_shards(
    relation regclass DEFAULT NULL, threshold float4 DEFAULT NULL, max_shard_moves int DEFAULT 1000000, excluded_shard_list bigint[] DEFAULT '{}',
    shard_transfer_mode citus_shard_transfer_mode DEFAULT 'auto', drain_only boolean DEFAULT false, rebalance_strategy name DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    only_group int;
    pool record;
BEGIN
    IF threshold <> 0 OR max_shard_moves <> 1000000 OR excluded_shard_list <> '{}' OR shard_transfer_mode = 'force_logical'
       OR rebalance_strategy <> 'by_shard_count' THEN
        PERFORM sherd.refuse('shards can only be evened out by their number, all at once, and with their tables locked',
                             'Give only relation or drain_only.');
    ELSIF $1 IS NULL THEN
        PERFORM sherd.check_admin();
    ELSE
        only_group := sherd.claim_distributed($1);
    END IF;
    PERFORM sherd.hold_nodes();
    PERFORM sherd.drop_empty(ARRAY(SELECT group_id FROM sherd.groups));
    -- The groups of a single shard are evened out together.
    FOR pool IN
        SELECT array_agg(group_id ORDER BY group_id, min_hash) AS groups,
               sherd.balanced(array_agg(node_id ORDER BY group_id, min_hash), drain_only) AS owners
        FROM sherd.ranges GROUP BY CASE WHEN (min_hash, max_hash) <> (-2147483648, 2147483647) THEN group_id END
    LOOP
        PERFORM sherd.reassign(id, array_agg(owner ORDER BY i)) FROM unnest(pool.groups, pool.owners) WITH ORDINALITY u (id, owner, i)
        WHERE id = coalesce(only_group, id) GROUP BY id;
    END LOOP;
END $$;

CREATE FUNCTION pg_catalog.citus_drain_node(
    nodename text, nodeport int, shard_transfer_mode citus_shard_transfer_mode DEFAULT 'auto', rebalance_strategy name DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM citus_set_node_property(nodename, nodeport, 'shouldhaveshards', false);
    PERFORM rebalance_table_shards(shard_transfer_mode => shard_transfer_mode, drain_only => true, rebalance_strategy => rebalance_strategy);
END $$;

-- It only has to exist: a node gets the reference tables as it is added.
CREATE FUNCTION pg_catalog.replicate_reference_tables(shard_transfer_mode citus_shard_transfer_mode DEFAULT 'auto') RETURNS void
LANGUAGE sql RETURN sherd.check_admin();
