-- CREATE EXTENSION citus. Libraries look for this row before they distribute anything.
CREATE FUNCTION sherd.list_citus(secret uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    IF EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        RETURN;
    ELSIF NOT has_database_privilege(sherd.caller(), current_database(), 'CREATE') THEN
        RAISE insufficient_privilege USING MESSAGE = 'permission denied to create extension "citus"',
            HINT = 'Must have CREATE privilege on current database to create this extension.';
    END IF;
    -- An OID this low makes pg_dump take the extension for a part of PostgreSQL, and leave it out.
    INSERT INTO pg_extension (oid, extname, extowner, extnamespace, extrelocatable, extversion)
    SELECT 16383, 'citus', oid, 'pg_catalog'::regnamespace, false, '14.0-1' FROM pg_roles WHERE rolname = sherd.caller();
END $$;
