-- The functions that change how a distributed table is spread. Each gives it another
-- group, and so never changes what a transaction that is joining a group relies on.

-- A group with the ranges of another.
CREATE FUNCTION sherd.copy_group(source int) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    id int;
BEGIN
    INSERT INTO sherd.groups (key_type, key_collation, is_default, key_labels, method, spans, bounds_attnum, holders)
    SELECT key_type, key_collation, false, key_labels, method, spans, bounds_attnum, holders FROM sherd.groups WHERE group_id = source RETURNING group_id INTO id;
    INSERT INTO sherd.ranges SELECT id, min_hash, max_hash, node_id FROM sherd.ranges WHERE group_id = source;
    INSERT INTO sherd.spans SELECT id, start, low, high, low_open, high_open, active FROM sherd.spans WHERE group_id = source;
    RETURN id;
END $$;

-- Locks a distributed table, and returns its group.
CREATE FUNCTION sherd.claim_distributed(rel regclass) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    c pg_class := sherd.claim(rel);
    id int := (SELECT group_id FROM sherd.members WHERE relation = rel AND state <> 'leaving');
BEGIN
    IF id IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('table "%s" is not a distributed table', c.relname);
    END IF;
    RETURN id;
END $$;

CREATE FUNCTION sherd.redistribute(rel regclass, key_name name, shards int, colocation text, other regclass, cascade boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    was int := sherd.claim_distributed(rel);
    old_key pg_attribute := sherd.key_of(rel);
    key pg_attribute := sherd.find_key((SELECT c FROM pg_class c WHERE oid = rel), coalesce(key_name, old_key.attname));
    old_shards int := (SELECT count(*) FROM sherd.ranges WHERE group_id = was);
    peers regclass[] := ARRAY(SELECT relation FROM sherd.tables WHERE group_id = was AND relation <> rel ORDER BY 1);
    resized boolean := coalesce(shards <> old_shards, false);
    problem text := CASE
        WHEN num_nonnulls(key_name, shards, colocation) = 0 THEN 'give a distribution_column, a shard_count or colocate_with'
        WHEN sherd.method_of(rel) <> 'h' THEN 'it is not hash-distributed, so undistribute it first'
        WHEN key.attnum IS NULL AND resized THEN 'a table with no distribution column is a single shard'
        WHEN cascade AND key_name IS NOT NULL THEN 'a distribution_column cannot be cascaded to co-located tables'
        WHEN cascade AND colocation = 'none' THEN 'colocate_with => ''none'' cannot be cascaded to co-located tables'
        WHEN resized AND colocation IS NULL AND cascade IS NULL AND peers <> '{}'
            THEN 'say with cascade_to_colocated whether its co-located tables are to get the new shard count too'
        WHEN shards <> (SELECT nullif(count(*), 0) FROM sherd.shards WHERE relation = other) THEN format('%s has another shard count', other)
        END;
    joins int;
BEGIN
    IF problem IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('cannot alter table %s: %s', rel, problem);
    END IF;
    joins := CASE WHEN colocation IS NULL AND NOT resized AND sherd.same_key(key, old_key) THEN was
                  ELSE sherd.choose_group(rel, key, other, coalesce(colocation = 'default', true), coalesce(shards, old_shards)) END;
    IF (joins, key.attnum) IS NOT DISTINCT FROM (was, old_key.attnum) THEN
        RAISE NOTICE 'table % is already distributed in that way', rel;
        RETURN;
    END IF;
    PERFORM sherd.regroup(rel, joins, key.attname);
    PERFORM sherd.regroup(peer, joins, sherd.key_name(peer)) FROM unnest(CASE WHEN cascade THEN peers END) peer WHERE sherd.claim_distributed(peer) = was;
END $$;

CREATE FUNCTION pg_catalog.alter_distributed_table(
    table_name regclass, distribution_column text DEFAULT NULL, shard_count int DEFAULT NULL, colocate_with text DEFAULT NULL,
    cascade_to_colocated boolean DEFAULT NULL) RETURNS void
LANGUAGE sql
RETURN sherd.redistribute(table_name, distribution_column::name, shard_count, lower(colocate_with), sherd.partner(colocate_with), cascade_to_colocated);

CREATE FUNCTION sherd.recolocate(rel regclass, other regclass) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    was int := sherd.claim_distributed(rel);
BEGIN
    PERFORM sherd.regroup(rel, CASE WHEN other IS NULL THEN sherd.copy_group(was) ELSE sherd.group_of(other, rel, sherd.key_of(rel)) END,
                          sherd.key_name(rel));
END $$;

CREATE FUNCTION pg_catalog.update_distributed_table_colocation(table_name regclass, colocate_with text) RETURNS void
LANGUAGE sql STRICT
RETURN sherd.recolocate(table_name, (CASE WHEN lower(colocate_with) <> 'none' THEN colocate_with END)::regclass);

-- Follows ALTER TABLE, which has given the key new values or, if rehashed, a type that
-- hashes otherwise. Co-located tables whose keys get the same type meet again in one group.
CREATE FUNCTION sherd.rekey(secret uuid, rel regclass, rehashed boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key pg_attribute := sherd.key_of(rel);
    base oid := (sherd.base_type(key.atttypid, -1)).base;
    was sherd.groups := (SELECT g FROM sherd.groups g JOIN sherd.members USING (group_id) WHERE relation = rel);
    family int := coalesce(was.origin, was.group_id);
    joins int := was.group_id;
BEGIN
    PERFORM sherd.admit(secret), sherd.check_key(rel, key);
    IF was.method = 'r' AND (rehashed OR key.attcollation <> was.key_collation) THEN
        PERFORM sherd.refuse(format('cannot change the order of distribution column "%s" of range-distributed table %s', key.attname, rel),
                             'Call undistribute_table, change the column, and distribute the table again.');
    ELSIF rehashed THEN
        SELECT group_id INTO joins FROM sherd.groups WHERE coalesce(origin, group_id) = family AND key_type = base LIMIT 1 FOR KEY SHARE;
    END IF;
    IF joins IS NULL THEN
        joins := sherd.copy_group(was.group_id);
        UPDATE sherd.groups SET key_type = base, key_collation = key.attcollation, key_labels = sherd.labels(base),
               is_default = was.is_default, origin = family
        WHERE group_id = joins;
    END IF;
    PERFORM sherd.regroup(rel, joins, key.attname);
END $$;
