-- One JSON object for each table or partition of the user's.
WITH RECURSIVE bases (type, base) AS (
    SELECT oid, oid FROM pg_type WHERE typtype <> 'd'
    UNION ALL SELECT oid, base FROM bases JOIN pg_type ON typbasetype = type)
SELECT json_build_object(
    'oid', c.oid::int8, 'name', c.oid::regclass::text, 'parent', relkind = 'p', 'unlogged', relpersistence = 'u', 'owned', pg_has_role(relowner, 'USAGE'),
    'pages', pg_relation_size(c.oid) / current_setting('block_size')::int, 'bytes', pg_table_size(c.oid), 'rows', greatest(reltuples, 0)::int8,
    'identity', relreplident, 'identityIndex', (SELECT relname FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = c.oid AND indisreplident),
    'virtual', EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v' AND NOT attisdropped),
    'generated', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> '' AND NOT attisdropped ORDER BY attnum),
    'columns', (SELECT json_agg(json_build_object('name', attname, 'type', format_type(base, -1)) ORDER BY attnum)
                FROM pg_attribute JOIN bases ON type = atttypid WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''),
    'key', key.parts, 'identified', key.identifies)
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
-- The best index that tells rows apart at every moment, by columns that the stream carries.
LEFT JOIN LATERAL (
    SELECT json_agg(json_build_object('name', attname, 'equals', format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname)) ORDER BY i),
           relreplident = 'd' AND indisprimary OR relreplident = 'i' AND indisreplident
    FROM pg_index CROSS JOIN generate_series(0, indnkeyatts - 1) i
    JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[i])
    JOIN pg_opclass class ON class.oid = indclass[i]
    JOIN pg_amop ON (amopfamily, amoplefttype, amoprighttype, amopstrategy) = (opcfamily, opcintype, opcintype, 3)
    JOIN pg_operator o ON o.oid = amopopr
    WHERE indrelid = c.oid AND indisunique AND indimmediate AND indisvalid AND NOT indisexclusion AND indpred IS NULL
      AND attnotnull AND attgenerated = '' AND attcollation = indcollation[i]
    GROUP BY indexrelid, indisprimary, indisreplident, indnkeyatts HAVING count(*) = indnkeyatts
    ORDER BY 2 DESC, indisprimary DESC, indexrelid LIMIT 1) key (parts, identifies) ON true
WHERE relkind IN ('r', 'p') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
  AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e'))
ORDER BY nspname, relname
