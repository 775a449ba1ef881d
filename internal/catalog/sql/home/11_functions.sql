-- What the coordinator asks in order to run a routine itself.

CREATE FUNCTION sherd.schema_named(name text) RETURNS oid
LANGUAGE sql STABLE
RETURN CASE name WHEN 'pg_temp' THEN pg_my_temp_schema() ELSE (SELECT oid FROM pg_namespace WHERE nspname = name) END;

CREATE FUNCTION sherd.describe_functions(functions oid[]) RETURNS json
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET DateStyle = ISO SET IntervalStyle = postgres AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_agg(json_build_object(
            'OID', p.oid::int8, 'Schema', nspname, 'Name', proname,
            'Signature', format('%I(%s)', proname, replace(oidvectortypes(proargtypes), ', ', ',')),
            'Kind', prokind, 'Volatility', provolatile, 'Language', lanname, 'Body', coalesce(pg_get_function_sqlbody(p.oid), prosrc),
            'Args', (SELECT json_agg(json_build_object(
                         'Name', proargnames[i], 'Mode', coalesce(proargmodes[i], 'i'), 'Type', sherd.describe_type(type, -1),
                         'Default', pg_get_function_arg_default(p.oid, i::int)) ORDER BY i)
                     FROM unnest(coalesce(proallargtypes, proargtypes::oid[])) WITH ORDINALITY a (type, i)),
            'Returns', sherd.describe_type(prorettype, -1), 'Set', proretset, 'Strict', proisstrict, 'Config', proconfig,
            'Definer', CASE WHEN prosecdef THEN pg_get_userbyid(proowner) END,
            'Assumable', pg_has_role(session_user, proowner, CASE WHEN current_setting('server_version_num')::int < 160000 THEN 'MEMBER' ELSE 'SET' END),
            'Executable', has_function_privilege(p.oid, 'EXECUTE'))), '[]')
        FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace JOIN pg_language l ON l.oid = prolang
        WHERE p.oid = ANY (functions));
END $$;

CREATE FUNCTION sherd.describe_structure(type oid) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT json_build_object(
            'Fields', CASE WHEN typrelid <> 0 THEN (
                SELECT coalesce(json_agg(json_build_object('Name', attname, 'Type', sherd.describe_type(atttypid, atttypmod),
                    'Collation', nullif(nullif(attcollation, 0), 100)::regcollation::text) ORDER BY attnum), '[]')
                FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped) END,
            'Element', CASE WHEN typcategory = 'A' THEN typelem::int8 END, 'Array', typarray::int8)
        FROM pg_type WHERE oid = type);
END $$;

-- 0 if source turns into target implicitly, 1 if it does in an assignment, and otherwise 2.
CREATE FUNCTION sherd.coercion(source oid, target oid) RETURNS int
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s pg_type := (SELECT t FROM pg_type t WHERE oid = source);
    t pg_type := (SELECT t FROM pg_type t WHERE oid = target);
BEGIN
    RETURN coalesce(
        (SELECT strpos('iae', castcontext::text) - 1 FROM pg_cast WHERE (castsource, casttarget) = (source, target)),
        CASE WHEN source = target OR source = 'record'::regtype AND t.typrelid <> 0 THEN 0
             WHEN s.typcategory = 'A' AND t.typcategory = 'A' THEN sherd.coercion((sherd.base_type(s.typelem, -1)).base, (sherd.base_type(t.typelem, -1)).base)
             WHEN t.typcategory = 'S' THEN 1
             ELSE 2 END);
END $$;
