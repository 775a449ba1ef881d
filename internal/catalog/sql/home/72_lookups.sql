-- The SQL for the hash of a key. An array of one element hashes to 31 plus the element's hash. The shifts wrap to 32 bits.
CREATE FUNCTION sherd.hash_sql(value text, type oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
RETURN (SELECT format('(pg_catalog.hash_array(ARRAY[%s::%s%s])::pg_catalog.int8 - 31 << 32 >> 32)', value, key ->> 'Bare',
                      CASE key ->> 'Enum' WHEN 'true' THEN '::pg_catalog.text' END)
        FROM sherd.describe_type(type, -1) key);

-- The value is converted through its text to the type of the distribution column.
CREATE FUNCTION pg_catalog.get_shard_id_for_distribution_column(table_name regclass, distribution_value anycompatible DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    member sherd.members := (SELECT m FROM sherd.members m WHERE relation = table_name);
    hash int;
BEGIN
    IF table_name IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'table_name cannot be NULL';
    ELSIF member.relation IS NULL THEN
        RAISE invalid_table_definition USING MESSAGE = format('table %s is not distributed', table_name);
    ELSIF member.key_attnum IS NULL THEN
        RETURN (SELECT shard_id FROM sherd.shards WHERE relation = table_name);
    ELSIF distribution_value IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'distribution_value cannot be NULL for a distributed table';
    END IF;
    EXECUTE 'SELECT ' || sherd.hash_sql('$1', (sherd.key_of(table_name)).atttypid) INTO hash USING format('%s', distribution_value);
    RETURN (SELECT shard_id FROM sherd.shards WHERE relation = table_name AND min_hash <= hash ORDER BY min_hash DESC LIMIT 1);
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
        SELECT ARRAY[2, group_id, relation::oid::int8], format('create_distributed_table(%L, %L, %s)', relation, key.attname,
                   CASE WHEN relation <> first THEN format('colocate_with => %L', first)
                        ELSE concat(format('colocate_with => %L', CASE WHEN by_default THEN 'default' ELSE 'none' END),
                                    ', shard_count => ' || (SELECT count(*) FROM sherd.ranges r WHERE r.group_id = t.group_id HAVING key.attnum > 0)) END)
        FROM (SELECT relation, group_id, is_default, first_value(relation) OVER (
                         PARTITION BY group_id, (sherd.key_of(relation)).atttypid, (sherd.key_of(relation)).attcollation ORDER BY relation)
              FROM sherd.tables JOIN sherd.groups USING (group_id) WHERE tenant IS NULL) t (relation, group_id, by_default, first)
        LEFT JOIN LATERAL sherd.key_of(relation) key ON true)
    SELECT 'CREATE EXTENSION IF NOT EXISTS citus;' FROM pg_extension WHERE extname = 'citus'
    UNION ALL
    (SELECT format('SELECT %s;', call) FROM calls ORDER BY rank)
$$;
