-- The bytes that this node spends on each of the named tables, as a JSON object
-- of [main fork, table, table with indexes].
CREATE FUNCTION sherd.measure(secret uuid, names json) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    RETURN (SELECT json_object_agg(key, (
                SELECT ARRAY[sum(CASE part WHEN sherd.side_table(rel) THEN pg_table_size(part) ELSE pg_relation_size(part) END), sum(pg_table_size(part)), sum(pg_total_relation_size(part))]
                FROM unnest(ARRAY[rel, sherd.side_table(rel)] || ARRAY(SELECT sherd.loads_of(rel))) part))
            FROM json_each_text(names), to_regclass(value) rel WHERE rel IS NOT NULL);
END $$;
