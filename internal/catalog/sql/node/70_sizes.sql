-- The bytes that this node spends on each of the named tables, as a JSON object
-- of [main fork, table, table with indexes].
CREATE FUNCTION sherd.measure(secret uuid, names json) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Measuring these would wait, so they are estimated.
    locked CONSTANT oid[] := ARRAY(SELECT relation FROM pg_locks JOIN pg_database d ON d.oid = database
                                   WHERE mode = 'AccessExclusiveLock' AND datname = current_database() AND pid IS DISTINCT FROM pg_backend_pid());
BEGIN
    PERFORM sherd.admit(secret);
    RETURN (SELECT json_object_agg(key, (
                SELECT ARRAY[sum(bytes[1]), sum(bytes[2]), sum(bytes[3])] FROM unnest(ARRAY[rel, sherd.side_table(rel)] || ARRAY(SELECT sherd.loads_of(rel))) part, LATERAL (
                    SELECT CASE WHEN part::oid = ANY (locked) THEN array_fill(greatest(relpages, 0) * current_setting('block_size')::int8, '{3}')
                                ELSE ARRAY[CASE part WHEN sherd.side_table(rel) THEN pg_table_size(part) ELSE pg_relation_size(part) END, pg_table_size(part), pg_total_relation_size(part)] END
                    FROM pg_class WHERE oid = part OFFSET 0) s (bytes)))
            FROM json_each_text(names), to_regclass(value) rel WHERE rel IS NOT NULL);
END $$;
