-- The tables whose columns are not in the order that INHERITS gives. For each, script creates the table pattern, which has that order.
WITH heirs AS (
    SELECT c.oid, format('%I.%I', nspname, relname) AS name, format('%I.sherd_column_order', nspname) AS pattern
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'f') AND NOT relispartition AND relpersistence <> 't' AND nspname <> 'sherd' AND c.oid IN (SELECT inhrelid FROM pg_inherits)
      AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e'))),
columns AS (
    SELECT name, pattern, attnum, inherited,
           concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod), 'COLLATE ' || nullif(attcollation, 0)::regcollation,
                     'GENERATED ALWAYS AS (' || pg_get_expr(adbin, adrelid) || CASE attgenerated WHEN 's' THEN ') STORED' WHEN 'v' THEN ') VIRTUAL' END) AS definition,
           format('ALTER %I SET STORAGE %s', attname, CASE attstorage WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' ELSE 'EXTENDED' END) AS storage
    FROM heirs h JOIN pg_attribute a ON attrelid = h.oid
    CROSS JOIN LATERAL (SELECT min(ARRAY[inhseqno, p.attnum]) FROM pg_inherits JOIN pg_attribute p ON p.attrelid = inhparent
                        WHERE inhrelid = h.oid AND p.attname = a.attname AND NOT p.attisdropped) i (inherited)
    -- From PostgreSQL 16 on, a child's own generated column must be generated in a parent that has it. Before, it must not be.
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) AND (inherited IS NOT NULL OR $1::int >= 16)
    WHERE attnum > 0 AND NOT attisdropped)
SELECT coalesce(json_agg(t), '[]') FROM (
    SELECT name, pattern, format('CREATE TABLE %s (%s); ALTER TABLE %1$s %3$s', pattern, string_agg(definition, ', ' ORDER BY attnum), string_agg(storage, ', ')) AS script
    FROM columns GROUP BY name, pattern HAVING array_agg(attnum ORDER BY attnum) <> array_agg(attnum ORDER BY inherited, attnum)) t
