-- The functions that move and split single shards.

-- The range of a shard.
CREATE FUNCTION sherd.range_of(shard bigint) RETURNS sherd.ranges
LANGUAGE plpgsql STABLE AS $$
DECLARE
    r sherd.ranges := (SELECT g FROM sherd.shards JOIN sherd.members USING (relation) JOIN sherd.ranges g USING (group_id, min_hash) WHERE shard_id = shard);
BEGIN
    IF EXISTS (SELECT FROM sherd.loads WHERE shard_id = shard) THEN
        PERFORM sherd.refuse(format('shard %s belongs to an append-distributed table', shard), 'It can only be moved or dropped.');
    ELSIF NOT EXISTS (SELECT FROM sherd.shards WHERE shard_id = shard) THEN
        RAISE undefined_object USING MESSAGE = format('shard %s does not exist', shard);
    ELSIF r.group_id IS NULL THEN
        PERFORM sherd.refuse(format('shard %s belongs to a reference table', shard), 'Every node has a copy of it.');
    END IF;
    RETURN r;
END $$;

CREATE FUNCTION pg_catalog.citus_move_shard_placement(
    shard_id bigint, source_node_id int, target_node_id int, transfer_mode citus_shard_transfer_mode DEFAULT 'auto') RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    r sherd.ranges;
    appended boolean;
BEGIN
    SELECT group_id, node_id, true INTO r.group_id, r.node_id, appended FROM sherd.loads l JOIN sherd.members USING (relation) WHERE l.shard_id = $1;
    IF NOT FOUND THEN
        r := sherd.range_of(shard_id);
    END IF;
    PERFORM sherd.check_mover(r.group_id);
    IF source_node_id = target_node_id THEN
        RAISE invalid_parameter_value USING MESSAGE = 'cannot move shard to the same node';
    ELSIF r.node_id = target_node_id THEN
        RAISE WARNING 'shard % is already on node %', shard_id, target_node_id;
    ELSIF r.node_id <> source_node_id THEN
        RAISE invalid_parameter_value USING MESSAGE = format('shard %s is on node %s, not on node %s', shard_id, r.node_id, source_node_id);
    ELSIF appended THEN
        PERFORM sherd.order_load(shard_id, target_node_id);
    ELSE
        PERFORM sherd.order_move('move', r.group_id, r.min_hash, target_node_id);
    END IF;
END $$;

CREATE FUNCTION pg_catalog.citus_move_shard_placement(
    shard_id bigint, source_node_name text, source_node_port int, target_node_name text, target_node_port int,
    shard_transfer_mode citus_shard_transfer_mode DEFAULT 'auto') RETURNS void
LANGUAGE sql STRICT
RETURN citus_move_shard_placement(shard_id, sherd.listed_node(source_node_name, source_node_port), sherd.listed_node(target_node_name, target_node_port));

CREATE FUNCTION pg_catalog.master_move_shard_placement(
    shard_id bigint, source_node_name text, source_node_port int, target_node_name text, target_node_port int,
    shard_transfer_mode citus_shard_transfer_mode DEFAULT 'auto') RETURNS void
LANGUAGE sql STRICT
RETURN citus_move_shard_placement(shard_id, source_node_name, source_node_port, target_node_name, target_node_port);

CREATE FUNCTION pg_catalog.citus_schema_move(
    schema_id regnamespace, target_node_id int, shard_transfer_mode citus_shard_transfer_mode DEFAULT 'auto') RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    r sherd.ranges := (SELECT g FROM sherd.ranges g JOIN sherd.groups USING (group_id) WHERE tenant = schema_id);
BEGIN
    IF r.group_id IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('schema %s is not distributed', schema_id);
    ELSIF r.node_id = target_node_id THEN
        RAISE invalid_parameter_value USING MESSAGE = format('schema %s is already on node %s', schema_id, target_node_id);
    END IF;
    PERFORM sherd.order_move('move', r.group_id, r.min_hash, target_node_id);
END $$;

CREATE FUNCTION pg_catalog.citus_schema_move(
    schema_id regnamespace, target_node_name text, target_node_port int, shard_transfer_mode citus_shard_transfer_mode DEFAULT 'auto') RETURNS void
LANGUAGE sql STRICT
RETURN citus_schema_move(schema_id, sherd.listed_node(target_node_name, target_node_port));

-- Cuts a shard after each of points. The parts all get new ids, and stay where they are. Returns what the range was.
CREATE FUNCTION sherd.split(shard bigint, points int[]) RETURNS sherd.ranges
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    r sherd.ranges := sherd.range_of(shard);
    previous int8;
    point int;
BEGIN
    PERFORM sherd.check_mover(r.group_id);
    IF sherd.keeps_snapshot() THEN
        PERFORM sherd.refuse(format('cannot split a shard at isolation level %s', upper(current_setting('transaction_isolation'))), 'Use a READ COMMITTED transaction.');
    ELSIF (SELECT key_type = 0 FROM sherd.groups WHERE group_id = r.group_id) THEN
        PERFORM sherd.refuse(format('cannot split shard %s, whose table has no distribution column', shard), 'Give it one with alter_distributed_table.');
    END IF;
    PERFORM pg_advisory_xact_lock(1936221554, 2);
    r := sherd.range_of(shard);
    PERFORM sherd.check_at_rest(r.group_id, r.min_hash);
    UPDATE sherd.shards SET shard_id = DEFAULT WHERE min_hash = r.min_hash AND relation IN (SELECT relation FROM sherd.members WHERE group_id = r.group_id);
    previous := r.min_hash::int8 - 1;
    FOREACH point IN ARRAY points LOOP
        IF (point > previous AND point < r.max_hash) IS NOT TRUE THEN
            RAISE invalid_parameter_value USING MESSAGE = format('invalid split point %s for shard %s', coalesce(point::text, 'NULL'), shard),
                HINT = format('Split points must rise, from %s up to %s.', r.min_hash, r.max_hash::int8 - 1);
        END IF;
        PERFORM sherd.cut_range(r.group_id, point + 1);
        previous := point;
    END LOOP;
    PERFORM sherd.request('announce');
    RETURN r;
END $$;

CREATE FUNCTION pg_catalog.citus_split_shard_by_split_points(
    shard_id bigint, split_points text[], node_ids int[], shard_transfer_mode citus_shard_transfer_mode DEFAULT 'auto') RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    r sherd.ranges := sherd.range_of(shard_id);
    rel regclass := (SELECT relation FROM sherd.shards s WHERE s.shard_id = $1);
BEGIN
    IF cardinality(split_points) = 0 OR cardinality(node_ids) <> cardinality(split_points) + 1 OR array_position(node_ids, NULL) IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a split needs at least one split point, and one more node id than split points';
    ELSIF sherd.method_of(rel) = 'r' THEN
        PERFORM sherd.split_span(rel, sherd.start_of(r.min_hash), split_points, node_ids);
        RETURN;
    END IF;
    r := sherd.split(shard_id, split_points::int[]);
    PERFORM sherd.order_move('move', r.group_id, start, node)
    FROM unnest(r.min_hash || ARRAY(SELECT p::int + 1 FROM unnest(split_points) p), node_ids) u (start, node) WHERE node <> r.node_id;
END $$;

CREATE FUNCTION pg_catalog.isolate_tenant_to_new_shard(
    table_name regclass, tenant_id anycompatible, cascade_option text DEFAULT '', shard_transfer_mode citus_shard_transfer_mode DEFAULT 'auto') RETURNS bigint
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shard bigint := get_shard_id_for_distribution_column(table_name, tenant_id);
    r sherd.ranges := sherd.range_of(shard);
    hash int8 := sherd.hash_of(table_name, sherd.portable(tenant_id));
BEGIN
    IF upper(cascade_option) <> 'CASCADE' AND (SELECT count(*) > 1 FROM sherd.tables WHERE group_id = r.group_id) THEN
        PERFORM sherd.refuse(format('cannot isolate tenant because %s has colocated tables', table_name),
                             'Pass ''CASCADE'' as the third argument, to isolate it in those too.');
    ELSIF sherd.method_of(table_name) = 'r' THEN
        PERFORM sherd.isolate_value(table_name, sherd.portable(tenant_id));
        RETURN get_shard_id_for_distribution_column(table_name, tenant_id);
    ELSIF r.min_hash = r.max_hash THEN
        RAISE invalid_parameter_value USING MESSAGE = format('table %s has already been isolated for the given value', table_name);
    END IF;
    PERFORM sherd.split(shard, ARRAY(SELECT p::int FROM unnest(ARRAY[hash - 1, hash]) p WHERE p >= r.min_hash AND p < r.max_hash));
    RETURN get_shard_id_for_distribution_column(table_name, tenant_id);
END $$;
