-- The bytes that this node spends on each of the named tables, as a JSON object
-- of [main fork, table, table with indexes].
CREATE FUNCTION sherd.measure(secret uuid, names json) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    RETURN (SELECT json_object_agg(key, ARRAY[pg_relation_size(rel), pg_table_size(rel), pg_total_relation_size(rel)])
            FROM json_each_text(names), to_regclass(value) rel WHERE rel IS NOT NULL);
END $$;
