-- One JSON object for each table. A partition's sizes and constraints count as its root's.
WITH RECURSIVE
members AS (
    SELECT c.oid, coalesce(pg_partition_root(c.oid), c.oid)::oid AS root, relkind, reltuples, pg_table_size(c.oid) AS bytes
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE (relkind IN ('r', 'p') OR relkind = 'f' AND relispartition) AND nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'sherd')
      AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e'))),
bases (type, base) AS (
    SELECT oid, oid FROM pg_type WHERE typtype <> 'd'
    UNION ALL SELECT oid, base FROM bases JOIN pg_type ON typbasetype = type)
SELECT json_build_object(
    'oid', c.oid::int8, 'name', c.oid::regclass::text, 'bare', relname, 'partitioned', relkind = 'p', 'unlogged', relpersistence = 'u', 'bytes', size.bytes, 'rows', size.rows,
    'obstacle', CASE
        WHEN EXISTS (SELECT FROM pg_inherits JOIN pg_class i ON i.oid = inhrelid WHERE c.oid IN (inhrelid, inhparent) AND NOT relispartition)
            THEN 'it uses inheritance'
        WHEN size.foreign THEN 'it has a foreign partition'
        WHEN EXISTS (WITH RECURSIVE parts (type) AS (
                         SELECT reltype
                         UNION
                         SELECT part FROM parts JOIN pg_type t ON t.oid = type,
                         unnest(ARRAY[typbasetype, typelem] || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)
                                || ARRAY(SELECT rngsubtype FROM pg_range WHERE rngtypid = type)) part)
                     SELECT FROM parts JOIN pg_type t ON t.oid = type
                     WHERE t.oid < 16384 AND typname ~ '^reg' AND typname NOT IN ('regconfig', 'regdictionary'))
            THEN 'it has a column of a type such as regclass, whose values differ between nodes'
        WHEN NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '')
            THEN 'it has no stored column' END,
    'columns', (
        SELECT json_agg(json_build_object(
            'name', attname, 'notNull', attnotnull, 'hash', atttypid || '/' || attcollation, 'base', b.typname,
            'type', concat(format_type(atttypid, atttypmod), ' COLLATE ' || nullif(attcollation, (SELECT typcollation FROM pg_type WHERE oid = atttypid))::regcollation),
            'hashable', attgenerated = '' AND b.typtype = 'b' AND b.typcategory <> 'A' AND b.typname !~ '^reg'
                AND NOT EXISTS (SELECT FROM pg_collation WHERE oid = attcollation AND NOT collisdeterministic)
                AND EXISTS (SELECT FROM pg_opclass JOIN pg_am am ON am.oid = opcmethod WHERE amname = 'hash' AND opcdefault
                            AND opcintype = CASE b.oid WHEN 'varchar'::regtype THEN 'text'::regtype::oid ELSE b.oid END),
            'fixed', attidentity <> '' OR EXISTS (
                    SELECT FROM pg_depend WHERE (refclassid, refobjid, refobjsubid) = (c.tableoid, c.oid, attnum)
                    AND classid NOT IN ('pg_class'::regclass, 'pg_constraint'::regclass))
                OR EXISTS (SELECT FROM members m JOIN pg_attribute p ON p.attrelid = m.oid
                           JOIN pg_depend ON (classid, objid, objsubid) = (c.tableoid, m.oid, p.attnum) WHERE root = c.oid AND p.attname = a.attname AND deptype = 'i'),
            'distinct', (SELECT max(CASE WHEN n_distinct < 0 THEN -n_distinct * size.rows ELSE n_distinct END) FROM pg_stats s
                         WHERE (schemaname, tablename, s.attname) = (nspname, c.relname, a.attname))) ORDER BY attnum)
        FROM pg_attribute a JOIN bases ON type = atttypid JOIN pg_type b ON b.oid = base
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
    'uniques', (
        SELECT json_agg(json_build_object(
            'on', indrelid::regclass::text, 'name', i.relname, 'index', i.oid::regclass::text, 'primary', indisprimary AND indrelid = c.oid,
            'constraint', k.oid IS NOT NULL, 'exclusion', indisexclusion, 'identity', indisreplident, 'width', indnkeyatts,
            'definition', coalesce(pg_get_constraintdef(k.oid), pg_get_indexdef(i.oid)),
            'fixed', coalesce((SELECT 'it is a ' || amname || ' index' FROM pg_am WHERE oid = i.relam AND amname NOT IN ('btree', 'gist')),
                (SELECT min(replace(pg_describe_object(classid, objid, 0), 'rule _RETURN on ', '')) || ' groups by it alone' FROM pg_depend
                 WHERE (refclassid, refobjid, deptype) = ('pg_constraint'::regclass::oid, k.oid, 'n'))),
            'columns', ARRAY(
                SELECT attname FROM generate_series(0, indnkeyatts - 1) n JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[n])
                WHERE NOT EXISTS (SELECT FROM pg_collation WHERE oid = indcollation[n] AND NOT collisdeterministic)
                  AND (NOT indisexclusion OR EXISTS (SELECT FROM pg_operator WHERE oid = conexclop[n + 1] AND oprname = '=' AND oprcanhash))
                ORDER BY n)) ORDER BY NOT indisprimary, i.relname)
        FROM members m JOIN pg_index ON indrelid = m.oid JOIN pg_class i ON i.oid = indexrelid
        LEFT JOIN pg_constraint k ON conindid = indexrelid AND conrelid = indrelid AND contype IN ('p', 'u', 'x')
        WHERE root = c.oid AND (indisunique OR indisexclusion) AND NOT i.relispartition),
    'links', (
        SELECT json_agg(json_build_object(
            'on', conrelid::regclass::text, 'name', conname, 'to', confrelid::regclass::text, 'parentOID', coalesce(pg_partition_root(confrelid), confrelid)::int8,
            'onDelete', confdeltype, 'onUpdate', confupdtype, 'deferrable', condeferrable, 'deferred', condeferred, 'valid', convalidated,
            'matchFull', confmatchtype = 'f',
            'columns', ARRAY(SELECT attname FROM unnest(conkey) WITH ORDINALITY u (attnum, n) JOIN pg_attribute USING (attnum) WHERE attrelid = conrelid ORDER BY n),
            'targets', ARRAY(SELECT attname FROM unnest(confkey) WITH ORDINALITY u (attnum, n) JOIN pg_attribute USING (attnum) WHERE attrelid = confrelid ORDER BY n),
            'cleared', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = conrelid AND confdeltype IN ('n', 'd')
                             AND to_jsonb(attnum) <@ coalesce(nullif(to_jsonb(k) -> 'confdelsetcols', 'null'), to_jsonb(conkey)) ORDER BY attnum))
            ORDER BY conname)
        FROM members m JOIN pg_constraint k ON conrelid = m.oid WHERE root = c.oid AND contype = 'f' AND conparentid = 0),
    'policyReads', ARRAY(
        SELECT DISTINCT refobjid::int8 FROM pg_policy p JOIN pg_depend ON (classid, objid, refclassid) = (p.tableoid, p.oid, c.tableoid)
        WHERE polrelid = c.oid AND refobjid <> c.oid),
    'updateTriggers', ARRAY(
        SELECT tgname FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal AND tgenabled = 'O' AND tgtype & 16 <> 0 ORDER BY 1))
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
JOIN (SELECT root, sum(bytes), bool_or(relkind = 'f'), sum(CASE WHEN relkind = 'p' THEN 0 WHEN reltuples < 0 THEN bytes / 128 ELSE reltuples::int8 END)
      FROM members GROUP BY root) size (root, bytes, "foreign", rows) ON root = c.oid
ORDER BY nspname, relname
