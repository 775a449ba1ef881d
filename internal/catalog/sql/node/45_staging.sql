-- A staging table takes the rows of one statement in place of the user's table, with the same defaults and checks.

-- Takes away what default privileges, or sherd.open_staging, have granted on a table of Sherd's.
CREATE FUNCTION sherd.revoke_all(rel regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM sherd.run_unwatched(format('REVOKE ALL ON %s FROM %s', rel, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END))
    FROM (SELECT DISTINCT grantee FROM pg_class, aclexplode(relacl) WHERE oid = rel AND grantee <> relowner) g;
END $$;

CREATE FUNCTION sherd.open_staging(secret uuid, rel regclass, staging name, logged boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    EXECUTE format('LOCK TABLE ONLY %s IN ROW EXCLUSIVE MODE', rel);
    PERFORM sherd.run_unwatched(format(
        'CREATE %s TABLE sherd.%I (LIKE %s INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION) USING heap',
        CASE WHEN NOT logged OR (SELECT relpersistence = 'u' FROM pg_class WHERE oid = rel) THEN 'UNLOGGED' END, staging, rel));
    -- Nobody else sees the table before it is dropped or sealed.
    PERFORM sherd.run_unwatched(format('GRANT INSERT, SELECT ON sherd.%I TO %I', staging, sherd.caller()));
END $$;

CREATE FUNCTION sherd.drop_staging(secret uuid, staging name) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    PERFORM sherd.run_unwatched(format('DROP TABLE IF EXISTS sherd.%I', staging));
END $$;

-- Makes a table of Sherd's go when another is dropped.
CREATE FUNCTION sherd.tie(dependent regclass, rel regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM pg_depend WHERE (classid, objid, objsubid, refclassid, refobjid) = ('pg_class'::regclass, dependent, 0, 'pg_class'::regclass, rel);
    INSERT INTO pg_depend VALUES ('pg_class'::regclass, dependent, 0, 'pg_class'::regclass, rel, 0, 'a');
END $$;
