-- Who may use the catalog, and what a service role that is not a superuser needs. Service roles are
-- those that may set the parameter sherd.service, a mark that holds for a whole server and is copied to a new one.

-- Members of pg_read_all_data and pg_write_all_data need no grant. They must neither
-- learn the cluster's id nor edit the map, which says who is sent that id.
ALTER TABLE sherd.identity ENABLE ROW LEVEL SECURITY;
CREATE POLICY service ON sherd.identity USING (pg_catalog.has_parameter_privilege('sherd.service', 'SET'));

CREATE FUNCTION sherd.reject_edit() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT has_parameter_privilege('sherd.service', 'SET') THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for table %s', TG_TABLE_NAME);
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION sherd.account(role name) RETURNS SETOF pg_catalog.pg_authid
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp ROWS 1 AS $$
BEGIN
    RETURN QUERY SELECT * FROM pg_authid WHERE rolname = role;
END $$;

-- pg_signal_backend does not reach a superuser's back end.
CREATE FUNCTION sherd.end_backend(pid int) RETURNS boolean
LANGUAGE sql SECURITY DEFINER RETURN pg_catalog.pg_terminate_backend(pid);

-- Only its owner can finish a prepared transaction, and no function can. So the service
-- role is made a member of the owner for that moment. Returns the owner, if there still is one.
CREATE FUNCTION sherd.borrow_role(text) RETURNS name
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s' AS $$
DECLARE
    role name := (SELECT owner FROM pg_prepared_xacts WHERE gid = $1 AND database = current_database());
BEGIN
    IF role IS NOT NULL THEN
        EXECUTE format('GRANT %I TO %I', role, session_user);
    END IF;
    RETURN role;
END $$;

CREATE FUNCTION sherd.return_role(role name) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s' AS $$
BEGIN
    EXECUTE format('REVOKE %I FROM %I', role, session_user);
END $$;

CREATE FUNCTION sherd.invalidate_index(index text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS 'UPDATE pg_index SET indisvalid = false WHERE indexrelid = $1::regclass';

-- The two steps by which an index whose build has failed elsewhere stops being used, and then stops being kept up and enforced.
-- Each is a transaction. The second waits a while for those that may still read the index.
CREATE FUNCTION sherd.shelve_index(secret uuid, name text, step int) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rel regclass := (SELECT indrelid FROM pg_index WHERE indexrelid = to_regclass(name) AND indisready);
    readers text[];
BEGIN
    PERFORM sherd.admit(secret);
    IF rel IS NULL THEN
        RETURN;
    END IF;
    WHILE step = 2 LOOP
        SELECT array_agg(virtualtransaction) INTO readers FROM pg_locks
        WHERE relation = rel AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND granted
          AND mode <> 'ShareUpdateExclusiveLock' AND pid <> pg_backend_pid() AND (readers IS NULL OR virtualtransaction = ANY (readers));
        EXIT WHEN readers IS NULL;
        IF clock_timestamp() > statement_timestamp() + interval '5 s' THEN
            RETURN;
        END IF;
        PERFORM pg_sleep(0.02);
    END LOOP;
    EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', rel);
    UPDATE pg_index SET indisvalid = false, indisready = (step = 1) WHERE indexrelid = to_regclass(name) AND (step = 1 OR NOT indisvalid);
    PERFORM sherd.reread(rel);
END $$;

CREATE FUNCTION sherd.store_estimates(tables text[], rows float8[], pages float8[]) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE pg_class SET reltuples = u.rows, relpages = least(u.pages, 2147483647)
    FROM unnest($1::regclass[], $2, $3) u (rel, rows, pages)
    WHERE oid = rel AND oid IN (SELECT oid FROM pg_class WHERE oid = ANY ($1::regclass[]) FOR NO KEY UPDATE SKIP LOCKED)
$$;

-- Gives the service roles their rights in this database.
CREATE FUNCTION sherd.grant_service() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    functions text := 'FUNCTION sherd.account, sherd.end_backend, sherd.flush_log, sherd.borrow_role, sherd.return_role, sherd.invalidate_index, sherd.store_estimates';
    role name;
BEGIN
    EXECUTE format('REVOKE ALL ON %s FROM PUBLIC', functions);
    FOR role IN
        SELECT DISTINCT rolname FROM pg_parameter_acl, aclexplode(paracl) a JOIN pg_roles r ON r.oid = a.grantee
        WHERE parname = 'sherd.service' AND NOT rolsuper
    LOOP
        EXECUTE format('GRANT CONNECT ON DATABASE %2$I TO %1$I; GRANT EXECUTE ON %3$s TO %1$I;'
                       'GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA sherd TO %1$I', role, current_database(), functions);
    END LOOP;
END $$;

-- Ends the installation.
CREATE FUNCTION sherd.seal() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    map regclass;
BEGIN
    FOR map IN SELECT oid FROM pg_class WHERE relnamespace = 'sherd'::regnamespace AND relkind = 'r'
        AND relname IN ('nodes', 'idle_nodes', 'groups', 'spans', 'ranges', 'tables', 'eras', 'jobs', 'moves', 'strategies', 'waivers')
    LOOP
        EXECUTE format('CREATE TRIGGER sealed BEFORE INSERT OR UPDATE OR DELETE ON %s EXECUTE FUNCTION sherd.reject_edit()', map);
    END LOOP;
    PERFORM sherd.grant_service();
    UPDATE pg_default_acl SET defaclrole = (SELECT oid FROM pg_roles WHERE rolname = current_user) WHERE defaclrole = 0;
END $$;
