-- The value is converted through its text to the type of the distribution column.
CREATE FUNCTION pg_catalog.get_shard_id_for_distribution_column(table_name regclass, distribution_value anycompatible DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    member sherd.members := (SELECT m FROM sherd.members m WHERE relation = table_name);
    key json := (SELECT sherd.describe_type(atttypid, -1) FROM pg_attribute WHERE attrelid = table_name AND attnum = member.key_attnum);
    hash int;
BEGIN
    IF table_name IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'table_name cannot be NULL';
    ELSIF member.relation IS NULL THEN
        RAISE invalid_table_definition USING MESSAGE = format('table %s is not distributed', table_name);
    ELSIF member.group_id IS NULL THEN
        RETURN (SELECT shard_id FROM sherd.shards WHERE relation = table_name);
    ELSIF distribution_value IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'distribution_value cannot be NULL for a distributed table';
    END IF;
    -- An array of one element hashes to 31 plus the element's hash. The shifts wrap to 32 bits.
    EXECUTE format('SELECT hash_array(ARRAY[$1::%s%s])::int8 - 31 << 32 >> 32', key ->> 'Bare', CASE key ->> 'Enum' WHEN 'true' THEN '::text' END)
    INTO hash USING format('%s', distribution_value);
    RETURN (SELECT shard_id FROM sherd.shards WHERE relation = table_name AND min_hash <= hash ORDER BY min_hash DESC LIMIT 1);
END $$;

-- column_var_text is as pg_dist_partition.partkey gives it.
CREATE FUNCTION pg_catalog.column_to_column_name(table_name regclass, column_var_text text) RETURNS text
LANGUAGE sql STABLE STRICT
RETURN (SELECT attname::text FROM pg_attribute
        WHERE attrelid = table_name AND attnum = substring(column_var_text FROM ':varattno (\d+)')::int AND NOT attisdropped);
