-- The functions that create, move and drop the shards of append-distributed tables. See node/46_loads.sql.
--
-- To the rest of Sherd, such a table is one with no key: the rows of INSERT go to its one range. But statements read it on all its holders.

CREATE FUNCTION sherd.new_append_group(rel regclass, key pg_attribute) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    id int := sherd.new_group(NULL, 1, false);
BEGIN
    IF (sherd.base_type(key.atttypid, -1)).base >= 16384 THEN
        PERFORM sherd.refuse(format('cannot append-distribute table %s by column "%s", whose type is not built in', rel, key.attname), 'Use a column such as a time or a number.');
    END IF;
    EXECUTE format('SELECT %I FROM %s ORDER BY 1 LIMIT 0', key.attname, rel);
    UPDATE sherd.groups SET method = 'a', bounds_attnum = key.attnum, holders = sherd.takers() WHERE group_id = id;
    RETURN id;
END $$;

-- The column whose bounds are recorded, if the table is append-distributed.
CREATE FUNCTION sherd.append_key(rel regclass) RETURNS pg_attribute
LANGUAGE sql STABLE
RETURN (SELECT a FROM sherd.members JOIN sherd.groups USING (group_id) JOIN pg_attribute a ON (attrelid, attnum) = (relation, bounds_attnum) WHERE relation = rel);

-- What no shard could enforce, or would set off.
CREATE FUNCTION sherd.check_appendable(rel regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    problem text := CASE
        WHEN (sherd.append_key(rel)).attisdropped THEN 'lose its distribution column'
        WHEN (SELECT relkind = 'p' FROM pg_class WHERE oid = rel) THEN 'be partitioned'
        WHEN EXISTS (SELECT FROM pg_index WHERE indrelid = rel AND (indisunique OR indisexclusion)) THEN 'have a primary key, or a unique or exclusion constraint'
        WHEN EXISTS (SELECT FROM pg_trigger t WHERE tgrelid = rel AND NOT sherd.is_guard(t)) THEN 'have a trigger or a foreign key'
        WHEN EXISTS (SELECT FROM pg_constraint WHERE conrelid = rel AND contype IN ('c', 'n') AND (connoinherit OR NOT convalidated)) THEN 'have a constraint that is NO INHERIT or NOT VALID'
        END;
BEGIN
    PERFORM sherd.refuse(format('append-distributed table %s cannot %s', rel, problem), 'Use hash or range distribution.') WHERE problem IS NOT NULL;
END $$;

CREATE FUNCTION sherd.emptiest_taker(rel regclass) RETURNS int
LANGUAGE sql
RETURN (SELECT n FROM unnest(sherd.takers()) n
        ORDER BY (SELECT count(*) FROM sherd.loads WHERE (relation, coalesce(target, node_id)) = (rel, n)), random() LIMIT 1);

CREATE FUNCTION sherd.new_shard_id() RETURNS bigint
LANGUAGE sql
RETURN nextval(pg_get_serial_sequence('sherd.shards', 'shard_id'));

-- Chooses the shard and the node for a load, unless it names a shard.
CREATE FUNCTION sherd.begin_load(secret uuid, rel regclass, INOUT shard bigint, OUT node int, OUT key name)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    key := (sherd.append_key(rel)).attname;
    IF shard IS NULL THEN
        SELECT sherd.new_shard_id(), sherd.emptiest_taker(rel) INTO shard, node;
        RETURN;
    END IF;
    SELECT node_id INTO node FROM sherd.loads WHERE (shard_id, relation) = (shard, rel) FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING MESSAGE = format('shard %s does not belong to table %s', shard, rel);
    END IF;
END $$;

-- Returns whether the node is new among those that statements read the table on.
CREATE FUNCTION sherd.end_load(secret uuid, rel regclass, shard bigint, node int, low text, high text, row_count bigint) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    INSERT INTO sherd.loads VALUES (shard, rel, node, $5, $6, $7)
    ON CONFLICT (shard_id) DO UPDATE SET node_id = node, low = $5, high = $6, row_count = $7, target = NULL;
    UPDATE sherd.groups SET holders = holders || node, filled = nextval('sherd.stamps')
    WHERE group_id = (SELECT group_id FROM sherd.members WHERE relation = rel) AND node <> ALL (holders);
    RETURN FOUND;
END $$;

CREATE FUNCTION sherd.create_empty_shard(rel regclass) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shard bigint;
BEGIN
    IF (sherd.append_key(rel)).attnum IS NULL THEN
        RETURN sherd.add_span(rel, NULL, NULL, '[]', false, NULL);
    END IF;
    PERFORM sherd.check_mover(group_id) FROM sherd.members WHERE relation = rel;
    INSERT INTO sherd.loads VALUES (sherd.new_shard_id(), rel, sherd.emptiest_taker(rel)) RETURNING shard_id INTO shard;
    RETURN shard;
END $$;

CREATE FUNCTION pg_catalog.master_create_empty_shard(text) RETURNS bigint
LANGUAGE sql STRICT AS 'SELECT sherd.create_empty_shard($1::pg_catalog.regclass)';

-- Has the coordinator move a shard or, with no node, drop it.
CREATE FUNCTION sherd.order_load(shard bigint, node int) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.check_mover(group_id) FROM sherd.loads JOIN sherd.members USING (relation) WHERE shard_id = shard;
    IF sherd.keeps_snapshot() AND node IS NOT NULL THEN
        PERFORM sherd.refuse(format('cannot move shard %s at isolation level %s', shard, upper(current_setting('transaction_isolation'))), 'Use a READ COMMITTED transaction.');
    END IF;
    UPDATE sherd.loads SET target = coalesce(sherd.check_node(node), -1) WHERE shard_id = shard AND node_id IS DISTINCT FROM node;
    PERFORM sherd.request('loads') WHERE FOUND;
END $$;

-- The shards that are to move or go, each with its table's part of a layout. Those that go are forgotten.
CREATE FUNCTION sherd.take_orders(secret uuid) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    orders json;
BEGIN
    PERFORM sherd.admit(secret);
    SELECT json_agg(json_build_object('Shard', shard_id, 'Source', node_id, 'Target', target, 'Key', (sherd.append_key(relation)).attname,
                                      'Table', sherd.describe_table(relation, NULL)) ORDER BY relation, node_id, shard_id)
    INTO orders FROM sherd.loads WHERE target IS NOT NULL;
    -- A snapshot from before would find the rows on neither node.
    UPDATE sherd.eras SET era = era + 1 WHERE relation IN (SELECT relation FROM sherd.loads WHERE target >= 0);
    DELETE FROM sherd.loads WHERE target < 0;
    RETURN coalesce(orders, '[]');
END $$;

-- Moves the shards off the nodes that are not to have any.
CREATE FUNCTION sherd.drain_loads(rel regclass) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    SELECT sherd.order_load(shard_id, sherd.emptiest_taker(relation))
    FROM (SELECT shard_id, relation FROM sherd.loads WHERE node_id <> ALL (sherd.takers()) AND relation = coalesce(rel, relation) ORDER BY shard_id) l;
END;

CREATE FUNCTION pg_catalog.sherd_drop_shard(shard_id bigint) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM sherd.loads l WHERE l.shard_id = $1) THEN
        PERFORM sherd.order_load($1, NULL);
    ELSE
        PERFORM sherd.range_of($1);
        PERFORM sherd.drop_span(relation, sherd.start_of(min_hash)) FROM sherd.shards s WHERE s.shard_id = $1;
    END IF;
END $$;

-- It reads bounds that sherd_ranges hides from an owner whom row security binds.
CREATE FUNCTION sherd.drop_old_loads(rel regclass, older_than text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key pg_attribute := sherd.append_key(rel);
    old bigint[];
BEGIN
    IF key.attnum IS NULL THEN
        RAISE wrong_object_type USING MESSAGE = format('table %s is not append-distributed', rel);
    END IF;
    PERFORM sherd.check_mover(group_id) FROM sherd.members WHERE relation = rel;
    -- The bounds of other tables must not reach the cast.
    EXECUTE format('SELECT array_agg(shard_id ORDER BY shard_id) FROM (SELECT * FROM sherd.loads WHERE relation = $1 OFFSET 0) l WHERE high::%s%s < $2::%1$s',
                   format_type((sherd.base_type(key.atttypid, -1)).base, -1), ' COLLATE ' || nullif(key.attcollation, 0)::regcollation::text)
    INTO old USING rel, older_than;
    PERFORM sherd.order_load(shard, NULL) FROM unnest(old) shard;
    RETURN coalesce(cardinality(old), 0);
END $$;

CREATE FUNCTION pg_catalog.sherd_drop_old_shards(table_name regclass, older_than anycompatible) RETURNS bigint
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS 'SELECT sherd.drop_old_loads($1, sherd.portable($2))';

-- TRUNCATE takes a table's shards with it.
CREATE FUNCTION sherd.order_truncation(secret uuid, rels regclass[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    UPDATE sherd.loads SET target = -1 WHERE relation = ANY (rels);
END $$;
