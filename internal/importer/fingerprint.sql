-- The state of each of the user's objects. A catalog row's xmin stands for its content, except
-- in pg_class, whose rows TRUNCATE and VACUUM rewrite. A column's xmin also shows an
-- ALTER COLUMN ... USING that keeps the type, whose new values no stream carries.
WITH spaces AS (SELECT oid, xmin, nspname FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'sherd_import')),
relations AS (SELECT c.*, format('%I.%I', nspname, relname) AS name FROM pg_class c JOIN spaces s ON s.oid = relnamespace),
parts (rel, state) AS (
    SELECT oid, (oid, relkind, relpersistence, relowner, relacl, relrowsecurity, relforcerowsecurity, relpartbound)::text FROM relations
    UNION ALL SELECT attrelid, (attnum, a.xmin)::text FROM pg_attribute a JOIN relations ON attrelid = oid WHERE attnum > 0 AND relkind <> 'i'
    UNION ALL SELECT conrelid, (oid, xmin)::text FROM pg_constraint
    UNION ALL SELECT adrelid, (oid, xmin)::text FROM pg_attrdef
    UNION ALL SELECT tgrelid, (oid, xmin)::text FROM pg_trigger WHERE tgname <> 'sherd_import'
    UNION ALL SELECT ev_class, (oid, xmin)::text FROM pg_rewrite
    UNION ALL SELECT polrelid, (oid, xmin)::text FROM pg_policy
    UNION ALL SELECT inhrelid, (inhparent, xmin)::text FROM pg_inherits
    UNION ALL SELECT seqrelid, s::text FROM pg_sequence s),
objects (name, state) AS (
    SELECT name, state FROM parts JOIN relations ON oid = rel
    UNION ALL SELECT format('schema %I', nspname), xmin::text FROM spaces
    UNION ALL SELECT format('function %I.%I', nspname, proname), (p.oid, p.xmin)::text FROM pg_proc p JOIN spaces s ON s.oid = pronamespace
    UNION ALL SELECT format('type %I.%I', nspname, typname), (t.oid, t.xmin,
                         ARRAY(SELECT (oid, xmin)::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY oid),
                         ARRAY(SELECT (oid, xmin)::text FROM pg_constraint WHERE contypid = t.oid ORDER BY oid))::text
              FROM pg_type t JOIN spaces s ON s.oid = typnamespace WHERE typrelid = 0 AND typcategory <> 'A' OR typtype = 'd'
    UNION ALL SELECT format('extension %I', extname), extversion FROM pg_extension
    UNION ALL SELECT 'a large object', '' WHERE EXISTS (SELECT FROM pg_largeobject_metadata))
SELECT json_object_agg(name, digest) FROM (SELECT name, sha256(convert_to(string_agg(state, ' ' ORDER BY state), 'UTF8')) AS digest FROM objects GROUP BY name) o
