-- The type that PostgreSQL finds for a query's one parameter, if that is or may hold a date or a time.
CREATE FUNCTION sherd.time_parameter(query text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    prepared pg_catalog.text := pg_catalog.concat('sherd_', pg_catalog.gen_random_uuid());
    type pg_catalog.text;
BEGIN
    EXECUTE pg_catalog.format('PREPARE %I AS %s', prepared, query);
    SELECT pg_catalog.format_type(t.oid, -1) INTO type FROM pg_catalog.pg_prepared_statements JOIN pg_catalog.pg_type t ON t.oid = parameter_types[1]
    WHERE name = prepared AND typcategory IN ('D', 'R', 'A', 'C');
    EXECUTE pg_catalog.format('DEALLOCATE %I', prepared);
    RETURN type;
EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported OR invalid_schema_name THEN
    RETURN NULL;
END $$;
