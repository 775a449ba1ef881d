-- A view cannot be created in pg_catalog, but can be moved there. pg_dump would
-- dump its grant, were that not recorded as the initial one.
DO $$
DECLARE
    view regclass;
BEGIN
    FOR view IN SELECT oid FROM pg_class WHERE relnamespace = 'sherd'::regnamespace AND relkind = 'v' AND relname ~ '^(citus|pg_dist|time|sherd)_' LOOP
        EXECUTE format('GRANT SELECT ON %1$s TO PUBLIC; ALTER VIEW %1$s SET SCHEMA pg_catalog', view);
        INSERT INTO pg_init_privs SELECT oid, tableoid, 0, 'i', relacl FROM pg_class WHERE oid = view;
    END LOOP;
END $$;

-- Citus's older names, which start with master_.
DO $$
DECLARE
    f pg_proc;
BEGIN
    FOR f IN SELECT * FROM pg_proc WHERE pronamespace = 'pg_catalog'::regnamespace AND proname ~
        '^citus_((add|add_inactive|add_secondary|activate|disable|remove|update|drain)_node|set_node_property|get_active_worker_nodes)$'
    LOOP
        EXECUTE format('CREATE FUNCTION pg_catalog.%I(%s) RETURNS %s LANGUAGE sql AS %L',
            replace(f.proname, 'citus_', 'master_'), pg_get_function_arguments(f.oid), pg_get_function_result(f.oid),
            format('SELECT * FROM pg_catalog.%I(%s)', f.proname, (SELECT string_agg('$' || i, ', ') FROM generate_series(1, f.pronargs) i)));
    END LOOP;
END $$;
