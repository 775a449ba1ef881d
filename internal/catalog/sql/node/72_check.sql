-- This node's part of sherd.check_cluster. All of it runs with the caller's rights.

-- How many of a table's rows have a hash, which is SQL, that is not among those that the node owns. Packed rows go by their chunk's.
CREATE FUNCTION sherd.count_strays(rel regclass, hash text, owned int8multirange) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    strays bigint;
    packed bigint;
BEGIN
    EXECUTE format('SELECT count(*) FROM ONLY %s WHERE ($1 @> (%s)::int8) IS NOT TRUE', rel, hash) INTO strays USING owned;
    IF sherd.side_table(rel) IS NOT NULL THEN
        EXECUTE format('SELECT sum(row_count) FROM %s WHERE row_count > 0 AND NOT $1 @> int8range(min_hash, max_hash, ''[]'')', sherd.side_table(rel)) INTO packed USING owned;
    END IF;
    RETURN strays + coalesce(packed, 0);
END $$;

-- A table's number of rows, and a sum over them.
CREATE FUNCTION sherd.table_digest(rel regclass) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET row_security = off SET extra_float_digits = 3 AS $$
DECLARE
    digest text;
BEGIN
    EXECUTE format('SELECT concat_ws('' '', count(*), sum(hashtextextended(ROW(t.*)::text COLLATE "C", 0))) FROM ONLY %s t', rel) INTO digest;
    RETURN digest;
END $$;

-- The user's objects by name, each with a digest of what must be alike on all nodes. The triggers of copies are switched apart.
CREATE FUNCTION sherd.schema_digests(copies text[]) RETURNS json
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH schemas AS (SELECT oid FROM pg_namespace WHERE nspname !~ '^(pg_|sherd$|information_schema$)'),
    relations AS (SELECT c.oid::regclass AS rel, c.* FROM pg_class c WHERE relnamespace IN (TABLE schemas) AND relkind IN ('r', 'p', 'v', 'm', 'f', 'c', 'S')
                  AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e'))),
    objects (name, definition) AS (
        SELECT 'relation ' || rel, concat_ws(' ', relkind, relowner::regrole, relrowsecurity, relforcerowsecurity, pg_get_expr(relpartbound, rel), pg_get_partkeydef(rel),
                                             CASE relkind WHEN 'v' THEN pg_get_viewdef(rel) END,
                                             ARRAY(SELECT a::text FROM unnest(coalesce(relacl, acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner))) a ORDER BY 1))
        FROM relations
        UNION ALL
        SELECT format('column %I of %s', attname, rel), concat_ws(' ', row_number() OVER (PARTITION BY rel ORDER BY attnum), format_type(atttypid, atttypmod),
                                                                  attcollation::regcollation, attnotnull, attgenerated, ARRAY(SELECT a::text FROM unnest(attacl) a ORDER BY 1),
                                                                  (SELECT pg_get_expr(adbin, rel) FROM pg_attrdef WHERE (adrelid, adnum) = (rel, attnum)))
        FROM relations JOIN pg_attribute ON attrelid = rel AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT format('constraint %I of %s', conname, rel), pg_get_constraintdef(k.oid) FROM relations JOIN pg_constraint k ON conrelid = rel AND contype IN ('p', 'u', 'c', 'x', 'f')
        UNION ALL
        SELECT 'index ' || indexrelid::regclass, pg_get_indexdef(indexrelid) FROM relations JOIN pg_index ON indrelid = rel WHERE indexrelid::regclass::text !~ '\msherd_move_'
        UNION ALL
        SELECT format('policy %I of %s', polname, rel), concat_ws(' ', polcmd, polpermissive, polroles::regrole[], pg_get_expr(polqual, rel), pg_get_expr(polwithcheck, rel))
        FROM relations JOIN pg_policy ON polrelid = rel
        UNION ALL
        SELECT format('trigger %I of %s', tgname, rel), concat(sherd.pg_get_triggerdef(t.oid), CASE WHEN rel::text <> ALL (copies) THEN tgenabled END)
        FROM relations JOIN pg_trigger t ON tgrelid = rel WHERE NOT tgisinternal AND NOT sherd.is_guard(t)
        UNION ALL
        -- A worker's copy spells the transaction's time in its own way.
        SELECT 'routine ' || p.oid::regprocedure, concat_ws(' ', prokind, prorettype::regtype, provolatile, prosecdef, regexp_replace(prosrc,
                   'CAST\(sherd\.\w+\(\) AS pg_catalog\.\w+(\(\w+\))?\)|((sherd|pg_catalog)\s*\.\s*)?\m(now|transaction_timestamp)\s*\(\s*\)|'
                   '\(CASE WHEN true THEN sherd\.now\(\) END\)|''now''(\s*::\s*text\M)?|'
                   '\m(current_date|current_time|current_timestamp|localtime|localtimestamp)\M(\s*\(\s*\w+\s*\))?', 'now()', 'gi'))
        FROM pg_proc p WHERE pronamespace IN (TABLE schemas)
          AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (p.tableoid, p.oid, 'e'))
        UNION ALL
        SELECT 'type ' || enumtypid::regtype, array_agg(enumlabel ORDER BY enumsortorder)::text FROM pg_enum JOIN pg_type t ON t.oid = enumtypid WHERE typnamespace IN (TABLE schemas) GROUP BY enumtypid
        UNION ALL
        SELECT 'extension ' || extname, extversion FROM pg_extension WHERE extname <> 'citus')
    SELECT coalesce(json_object_agg(name, left(encode(sha256(convert_to(plain, getdatabaseencoding())), 'hex'), 16) ORDER BY name COLLATE "C"), '{}')
    -- A node that was added later has read the definitions from a dump, which regroups conditions and moves casts to text.
    FROM objects, LATERAL (SELECT CASE WHEN name ~ '^(routine|type) ' THEN definition ELSE regexp_replace(definition, '[()]|::text(\[\])?| AS text\M', '', 'g') END) d (plain)
$$;
