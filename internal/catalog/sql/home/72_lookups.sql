-- The SQL for the hash of a key. An array of one element hashes to 31 plus the element's hash. The shifts wrap to 32 bits.
CREATE FUNCTION sherd.hash_sql(value text, type oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
RETURN (SELECT format('(pg_catalog.hash_array(ARRAY[%s::%s%s])::pg_catalog.int8 - 31 << 32 >> 32)', value, key ->> 'Bare',
                      CASE key ->> 'Enum' WHEN 'true' THEN '::pg_catalog.text' END)
        FROM sherd.describe_type(type, -1) key);

-- The SQL for the hash by which a table places a value of its key.
CREATE FUNCTION sherd.placing_sql(value text, rel regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
RETURN (SELECT CASE WHEN key_attnum IS NULL THEN '0' WHEN spans IS NULL THEN hash
                    ELSE format('(sherd.block(%s, %s) | (%s & 65535))', sherd.compared_sql(value, group_id), sherd.block_arguments(spans), hash) END
        FROM sherd.members JOIN sherd.groups USING (group_id), sherd.hash_sql(value, (sherd.key_of(rel)).atttypid) hash WHERE relation = rel);

CREATE FUNCTION sherd.hash_of(rel regclass, value text) RETURNS int
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    hash int;
BEGIN
    EXECUTE 'SELECT ' || sherd.placing_sql('$1', rel) INTO hash USING value;
    RETURN hash;
END $$;

-- The value is converted through its text to the type of the distribution column.
CREATE FUNCTION pg_catalog.get_shard_id_for_distribution_column(table_name regclass, distribution_value anycompatible DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    member sherd.members := (SELECT m FROM sherd.members m WHERE relation = table_name);
BEGIN
    IF table_name IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'table_name cannot be NULL';
    ELSIF member.relation IS NULL THEN
        RAISE invalid_table_definition USING MESSAGE = format('table %s is not distributed', table_name);
    ELSIF sherd.method_of(table_name) = 'a' THEN
        PERFORM sherd.refuse(format('a value can be in any shard of the append-distributed table %s', table_name), 'Their bounds are in sherd_ranges.');
    ELSIF member.key_attnum IS NULL THEN
        RETURN (SELECT shard_id FROM sherd.shards WHERE relation = table_name);
    ELSIF distribution_value IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'distribution_value cannot be NULL for a distributed table';
    END IF;
    RETURN coalesce(sherd.shard_at(table_name, sherd.hash_of(table_name, sherd.portable(distribution_value))), 0);
END $$;

-- column_var_text is as pg_dist_partition.partkey gives it.
CREATE FUNCTION pg_catalog.column_to_column_name(table_name regclass, column_var_text text) RETURNS text
LANGUAGE sql STABLE STRICT
RETURN (SELECT attname::text FROM pg_attribute
        WHERE attrelid = table_name AND attnum = substring(column_var_text FROM ':varattno (\d+)')::int AND NOT attisdropped);

CREATE FUNCTION pg_catalog.citus_is_coordinator() RETURNS boolean
LANGUAGE sql STABLE RETURN true;

-- The statements that distribute a restored schema, which has no foreign keys yet, as this one is.
CREATE FUNCTION pg_catalog.sherd_distribution() RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH calls (rank, call) AS (
        SELECT ARRAY[0, relation::oid::int8], format('create_reference_table(%L)', relation) FROM sherd.tables WHERE group_id IS NULL
        UNION ALL
        SELECT ARRAY[1, group_id], format('citus_schema_distribute(%L)', tenant::regnamespace) FROM sherd.groups WHERE sherd.is_tenant(group_id)
        UNION ALL
        SELECT ARRAY[2, group_id, relation::oid::int8], format('create_distributed_table(%L, %L, %s%s)', relation, coalesce(key.attname, (sherd.append_key(relation)).attname),
                   CASE method WHEN 'r' THEN '''range'', ' END,
                   CASE WHEN relation <> first THEN format('colocate_with => %L', first)
                        WHEN method = 'a' THEN '''append'''
                        WHEN method = 'r' THEN 'colocate_with => ''none'''
                        ELSE concat(format('colocate_with => %L', CASE WHEN by_default THEN 'default' ELSE 'none' END),
                                    ', shard_count => ' || (SELECT count(*) FROM sherd.ranges r WHERE r.group_id = t.group_id HAVING key.attnum > 0)) END)
        FROM (SELECT relation, group_id, is_default, method, first_value(relation) OVER (
                         PARTITION BY group_id, (sherd.key_of(relation)).atttypid, (sherd.key_of(relation)).attcollation ORDER BY relation)
              FROM sherd.tables JOIN sherd.groups USING (group_id) WHERE tenant IS NULL) t (relation, group_id, by_default, method, first)
        LEFT JOIN LATERAL sherd.key_of(relation) key ON true
        UNION ALL
        SELECT ARRAY[3, group_id, start], format('sherd_create_range(%L, %L::text, %L::text, bounds => %L)',
                   (SELECT min(relation)::regclass FROM sherd.tables t WHERE t.group_id = s.group_id), low, high, left(sherd.show_span(s), 1) || right(sherd.show_span(s), 1))
        FROM sherd.spans s WHERE active)
    SELECT 'CREATE EXTENSION IF NOT EXISTS citus;' FROM pg_extension WHERE extname = 'citus'
    UNION ALL
    (SELECT format('SELECT %s;', call) FROM calls ORDER BY rank)
$$;
