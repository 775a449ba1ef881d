-- The functions that place tables. They edit the map, and leave the checks of
-- constraints, the guards and the rows to the coordinator.

-- Locks a table of the caller's for a change of placement.
CREATE FUNCTION sherd.hold(rel regclass) RETURNS pg_class
LANGUAGE plpgsql AS $$
DECLARE
    c pg_class := (SELECT t FROM pg_class t WHERE oid = rel);
BEGIN
    IF c.oid IS NULL THEN
        RAISE undefined_table USING MESSAGE = format('relation with OID %s does not exist', rel::oid);
    ELSIF NOT pg_has_role(sherd.caller(), c.relowner, 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of table %s', c.relname);
    ELSIF c.relkind NOT IN ('r', 'p') THEN
        RAISE wrong_object_type USING MESSAGE = format('"%s" is not an ordinary or partitioned table', c.relname);
    ELSIF NOT sherd.is_user_table(c) THEN
        PERFORM sherd.refuse(format('cannot place table "%s": it is temporary, or belongs to the system or an extension', c.relname),
                             'Copy its rows to a table of your own.');
    END IF;
    PERFORM sherd.hold_nodes();
    EXECUTE format('LOCK TABLE %s', rel);
    IF pg_partition_root(rel) <> rel THEN
        PERFORM sherd.refuse(format('cannot place partition "%s" by itself', c.relname),
                             format('Partitions follow their parent: name %s instead.', pg_partition_root(rel)));
    END IF;
    RETURN c;
END $$;

-- sherd.hold for a management function, which asks the coordinator to follow.
CREATE FUNCTION sherd.claim(rel regclass) RETURNS pg_class
LANGUAGE plpgsql AS $$
DECLARE
    c pg_class := sherd.hold(rel);
BEGIN
    IF sherd.tenant_group(rel) IS NOT NULL THEN
        RAISE invalid_table_definition USING MESSAGE = format('table "%s" is in a distributed schema', c.relname),
            HINT = 'Move it to another schema, or call citus_schema_undistribute.';
    END IF;
    PERFORM sherd.request('place');
    RETURN c;
END $$;

CREATE FUNCTION sherd.claim_local(rel regclass) RETURNS pg_class
LANGUAGE plpgsql AS $$
DECLARE
    c pg_class := sherd.claim(rel);
BEGIN
    IF EXISTS (SELECT FROM sherd.members WHERE relation = rel AND state = 'leaving') THEN
        PERFORM sherd.refuse(format('cannot undistribute and distribute table "%s" in one statement', c.relname), 'Use two, or alter_distributed_table.');
    ELSIF EXISTS (SELECT FROM sherd.tables WHERE relation = rel) THEN
        RAISE invalid_table_definition USING MESSAGE = format('table "%s" is already distributed', c.relname);
    END IF;
    RETURN c;
END $$;

-- The nodes that get new shards, in the order of their addresses. With no others, it is the home node.
CREATE FUNCTION sherd.takers() RETURNS int[]
LANGUAGE sql STABLE
RETURN coalesce((SELECT array_agg(node_id ORDER BY host COLLATE "C", port) FROM sherd.nodes WHERE takes_shards), '{0}');

-- Ranges go round the nodes. So do the groups of tables with no key.
CREATE FUNCTION sherd.new_group(key pg_attribute, shards int, by_default boolean) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    base oid := coalesce((sherd.base_type(key.atttypid, -1)).base, 0);
    nodes int[] := sherd.takers();
    width bigint := 4294967296 / shards;
    id int;
BEGIN
    IF base = 0 THEN
        nodes := ARRAY(SELECT node FROM unnest(nodes) WITH ORDINALITY u (node, i)
                       LEFT JOIN (SELECT node_id, count(*) FROM sherd.ranges WHERE min_hash = -2147483648 AND max_hash = 2147483647 GROUP BY 1) s ON node_id = node
                       ORDER BY count NULLS FIRST, i);
    END IF;
    INSERT INTO sherd.groups (key_type, key_collation, is_default, key_labels)
    VALUES (base, coalesce(key.attcollation, 0), by_default, sherd.labels(base)) RETURNING group_id INTO id;
    INSERT INTO sherd.ranges
    SELECT id, i * width - 2147483648, CASE WHEN i = shards - 1 THEN 2147483647 ELSE (i + 1) * width - 2147483649 END,
           nodes[i % cardinality(nodes) + 1]
    FROM generate_series(0, shards - 1) i;
    RETURN id;
END $$;

-- A member's distribution column, or NULL.
CREATE FUNCTION sherd.key_of(rel regclass) RETURNS pg_attribute
LANGUAGE sql STABLE
RETURN (SELECT a FROM sherd.members JOIN pg_attribute a ON attrelid = relation AND attnum = key_attnum WHERE relation = rel);

CREATE FUNCTION sherd.same_key(a pg_attribute, b pg_attribute) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (a.atttypid, a.attcollation) IS NOT DISTINCT FROM (b.atttypid, b.attcollation);

CREATE FUNCTION sherd.default_group(key pg_attribute, shards int) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    id int;
BEGIN
    FOR attempt IN 1..2 LOOP
        SELECT group_id INTO id FROM sherd.groups g
        WHERE is_default AND (SELECT count(*) FROM sherd.ranges r WHERE r.group_id = g.group_id) = shards + cuts
          AND EXISTS (SELECT FROM sherd.members m WHERE m.group_id = g.group_id AND sherd.same_key(key, sherd.key_of(relation)) OFFSET 0)
        ORDER BY group_id LIMIT 1 FOR KEY SHARE;
        IF FOUND THEN
            RETURN id;
        END IF;
        -- Two first tables must not each make a group.
        PERFORM pg_advisory_xact_lock(1936221555, hashtext(concat_ws(' ', key.atttypid, key.attcollation, shards)));
    END LOOP;
    RETURN sherd.new_group(key, shards, true);
END $$;

CREATE FUNCTION sherd.method_of(rel regclass) RETURNS "char"
LANGUAGE sql STABLE
RETURN (SELECT method FROM sherd.members JOIN sherd.groups USING (group_id) WHERE relation = rel);

CREATE FUNCTION sherd.group_of(other regclass, rel regclass, key pg_attribute) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    id int := (SELECT group_id FROM sherd.members WHERE relation = other FOR KEY SHARE);
    theirs pg_attribute := sherd.key_of(other);
BEGIN
    IF id IS NULL OR sherd.is_tenant(id) OR sherd.method_of(other) = 'a' OR NOT sherd.same_key(key, theirs) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('cannot colocate tables %s and %s', other, rel),
            DETAIL = CASE WHEN id IS NULL THEN format('%s is not a distributed table.', other)
                          WHEN sherd.is_tenant(id) THEN format('%s is in a distributed schema.', other)
                          WHEN sherd.method_of(other) = 'a' THEN format('%s is append-distributed.', other)
                          WHEN theirs.attnum IS NULL OR key.attnum IS NULL THEN 'Only one of them has a distribution column.'
                          WHEN theirs.atttypid = key.atttypid THEN 'Their distribution columns have different collations.'
                          ELSE format('Their distribution columns have different types, %s and %s.', theirs.atttypid::regtype, key.atttypid::regtype) END;
    END IF;
    RETURN id;
END $$;

-- The column that is to be a table's key. With no name there is none.
CREATE FUNCTION sherd.find_key(c pg_class, key_name name) RETURNS pg_attribute
LANGUAGE plpgsql AS $$
DECLARE
    key pg_attribute := (SELECT a FROM pg_attribute a WHERE attrelid = c.oid AND attname = key_name AND attnum > 0 AND NOT attisdropped);
BEGIN
    IF key.attnum IS NOT NULL THEN
        PERFORM sherd.check_key(c.oid, key);
    ELSIF key_name IS NOT NULL THEN
        RAISE undefined_column USING MESSAGE = format('column "%s" of relation "%s" does not exist', key_name, c.relname);
    END IF;
    RETURN key;
END $$;

CREATE FUNCTION sherd.choose_group(rel regclass, key pg_attribute, other regclass, by_default boolean, shards int) RETURNS int
LANGUAGE plpgsql AS $$
BEGIN
    IF (shards BETWEEN 1 AND 64000) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = format('%s is outside the valid range for parameter "shard_count" (1 .. 64000)', shards);
    END IF;
    RETURN CASE WHEN other IS NOT NULL THEN sherd.group_of(other, rel, key)
                WHEN by_default THEN sherd.default_group(key, shards)
                ELSE sherd.new_group(key, shards, false) END;
END $$;

-- With online, a job moves the rows where that is possible.
CREATE FUNCTION sherd.distribute(rel regclass, key_name name, method "char", other regclass, by_default boolean, shards int, online boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    key pg_attribute := sherd.find_key(sherd.claim_local(rel), key_name);
    joins int;
BEGIN
    IF sherd.method_of(other) <> method THEN
        RAISE invalid_parameter_value USING MESSAGE = format('cannot colocate tables %s and %s', other, rel), DETAIL = 'They have different distribution types.';
    END IF;
    joins := CASE WHEN method = 'h' OR other IS NOT NULL THEN sherd.choose_group(rel, key, other, by_default, CASE WHEN key_name IS NULL THEN 1 ELSE shards END)
                  WHEN method = 'r' THEN sherd.new_range_group(rel, key) ELSE sherd.new_append_group(rel, key) END;
    IF method = 'a' THEN
        SELECT NULL, NULL INTO key.attnum, key_name;
    ELSIF online THEN
        joins := sherd.start_at_home(rel, joins);
    END IF;
    INSERT INTO sherd.tables VALUES (rel, joins, key.attnum);
    PERFORM sherd.enrol(rel, joins, key_name);
END $$;

-- The table that colocate_with names, if any, by the caller's search path.
CREATE FUNCTION sherd.partner(colocate_with text) RETURNS regclass
LANGUAGE sql STABLE
RETURN (CASE WHEN lower(colocate_with) NOT IN ('default', 'none') THEN colocate_with END)::regclass;

CREATE TYPE pg_catalog.citus_distribution_type AS ENUM ('hash', 'range', 'append');

-- It keeps the caller's search path, by which colocate_with is resolved.
CREATE FUNCTION sherd.distribute_as_asked(
    table_name regclass, distribution_column text, distribution_type citus_distribution_type, colocate_with text, shard_count int, online boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    named boolean := lower(colocate_with) NOT IN ('default', 'none');
BEGIN
    IF table_name IS NULL OR distribution_type IS NULL OR colocate_with IS NULL THEN
        RETURN;
    ELSIF distribution_column IS NULL AND (shard_count IS NOT NULL OR distribution_type <> 'hash') THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a table with no distribution column takes no shard_count and no distribution_type',
            HINT = 'It is a single shard.';
    ELSIF current_setting('citus.shard_replication_factor', true) NOT IN ('', '1') THEN
        PERFORM sherd.refuse('shards cannot be replicated', 'Set citus.shard_replication_factor to 1, and give each node a standby.');
    ELSIF distribution_type <> 'hash' AND shard_count IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'shard_count is only for hash distribution';
    ELSIF named AND shard_count IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'shard_count cannot be given when colocate_with names a table',
            HINT = 'The table takes the shards of the one that it is co-located with.';
    END IF;
    PERFORM sherd.distribute(table_name, distribution_column::name, left(distribution_type::text, 1)::"char", sherd.partner(colocate_with),
        lower(colocate_with) = 'default', coalesce(shard_count, nullif(current_setting('citus.shard_count', true), '')::int, 32), online);
END $$;

CREATE FUNCTION pg_catalog.create_distributed_table(
    table_name regclass, distribution_column text, distribution_type citus_distribution_type DEFAULT 'hash',
    colocate_with text DEFAULT 'default', shard_count int DEFAULT NULL) RETURNS void
LANGUAGE sql
RETURN sherd.distribute_as_asked(table_name, distribution_column, distribution_type, colocate_with, shard_count, false);

CREATE FUNCTION pg_catalog.create_distributed_table_concurrently(
    table_name regclass, distribution_column text, distribution_type citus_distribution_type DEFAULT 'hash',
    colocate_with text DEFAULT 'default', shard_count int DEFAULT NULL) RETURNS void
LANGUAGE sql
RETURN sherd.distribute_as_asked(table_name, distribution_column, distribution_type, colocate_with, shard_count, true);

CREATE FUNCTION pg_catalog.create_reference_table(table_name regclass) RETURNS void
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (sherd.claim_local(table_name)).relkind = 'p' THEN
        PERFORM sherd.refuse(format('partitioned table %s cannot be a reference table', table_name),
                             'Distribute it with create_distributed_table, or use a table without partitions.');
    END IF;
    INSERT INTO sherd.tables VALUES (table_name);
    PERFORM sherd.enrol(table_name, NULL, NULL);
END $$;

CREATE FUNCTION pg_catalog.undistribute_table(table_name regclass, cascade_via_foreign_keys boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c pg_class := sherd.claim(table_name);
BEGIN
    UPDATE sherd.members SET state = 'leaving' WHERE relation IN (SELECT sherd.tree(table_name));
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING MESSAGE = format('table "%s" is not distributed', c.relname);
    END IF;
    PERFORM undistribute_table(relation, true) FROM sherd.members
    WHERE cascade_via_foreign_keys AND state <> 'leaving' AND relation IN (
        SELECT coalesce(pg_partition_root(tgconstrrelid), tgconstrrelid) FROM pg_trigger
        WHERE tgisinternal AND tgrelid IN (SELECT sherd.tree(table_name)));
END $$;

-- It only has to exist: a local table can already be joined with any other, and refer to a reference table.
CREATE FUNCTION pg_catalog.citus_add_local_table_to_metadata(table_name regclass, cascade_via_foreign_keys boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.claim_local(table_name);
END $$;

-- It only has to exist: distributing a table leaves none of its rows behind.
CREATE FUNCTION pg_catalog.truncate_local_data_after_distributing_table(function_name regclass) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF sherd.placement(function_name) = 'local' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('table %s is not distributed', function_name);
    END IF;
END $$;

-- Sherd finds out for each call whether one node can make it, so there is nothing to declare.
CREATE FUNCTION pg_catalog.create_distributed_function(
    function_name regprocedure, distribution_arg_name text DEFAULT NULL, colocate_with text DEFAULT 'default', force_delegation boolean DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    f pg_proc := (SELECT p FROM pg_proc p WHERE oid = function_name);
BEGIN
    IF NOT pg_has_role(f.proowner, 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of function %s', f.proname);
    ELSIF NOT distribution_arg_name = ANY (f.proargnames || ARRAY(SELECT '$' || generate_series(1, f.pronargs))) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('function %s has no argument "%s"', function_name, distribution_arg_name);
    END IF;
END $$;
