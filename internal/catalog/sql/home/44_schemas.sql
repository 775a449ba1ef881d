-- Distributed schemas. Each has a group with no key, which all its tables join.

CREATE FUNCTION sherd.is_tenant(id int) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM sherd.groups JOIN pg_catalog.pg_namespace n ON n.oid = tenant WHERE group_id = id);
END $$;

-- The group of a table's schema, or NULL.
CREATE FUNCTION sherd.tenant_group(rel regclass) RETURNS int
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT group_id FROM pg_class c JOIN sherd.groups ON tenant = relnamespace WHERE c.oid = rel AND relkind <> 'f');
END $$;

-- Places a table as its schema asks: in that group, or on the home node if there is none.
CREATE FUNCTION sherd.follow_schema(rel regclass, joins int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c pg_class := sherd.hold(rel);
    member sherd.members := (SELECT m FROM sherd.members m WHERE relation = rel);
BEGIN
    IF joins IS NULL THEN
        UPDATE sherd.members SET state = 'leaving' WHERE relation IN (SELECT sherd.tree(rel));
        RETURN;
    END IF;
    PERFORM FROM sherd.groups WHERE group_id = joins FOR KEY SHARE;
    IF member.relation IS NULL THEN
        PERFORM sherd.enrol(rel, joins, NULL);
    ELSIF sherd.is_tenant(member.group_id) THEN
        PERFORM sherd.regroup(rel, joins, NULL);
    ELSE
        PERFORM sherd.refuse(format('the %s table %s cannot be in a distributed schema', sherd.placement(rel), rel),
                             format('Call undistribute_table(%L) first.', rel));
    END IF;
    INSERT INTO sherd.tables VALUES (rel, joins) ON CONFLICT DO NOTHING;
END $$;

-- Places a table with a distributed schema's, as a partition of which it is about to be attached.
CREATE FUNCTION sherd.join_tenant(secret uuid, rel regclass, joins int) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    PERFORM sherd.follow_schema(rel, joins);
END $$;

-- Returns the tables of a schema of the caller's. One that is being created meanwhile
-- stays local, which is right though not even, until DDL next touches it.
CREATE FUNCTION sherd.claim_schema(schema regnamespace) RETURNS regclass[]
LANGUAGE plpgsql AS $$
DECLARE
    n pg_namespace := (SELECT s FROM pg_namespace s WHERE oid = schema);
    tables regclass[];
BEGIN
    IF n.oid IS NULL THEN
        RAISE invalid_schema_name USING MESSAGE = format('schema with OID %s does not exist', schema::oid);
    ELSIF NOT pg_has_role(sherd.caller(), n.nspowner, 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of schema %s', n.nspname);
    ELSIF n.nspname ~ '^(pg_.*|public|information_schema|sherd)$' THEN
        PERFORM sherd.refuse(format('schema %s cannot be distributed', schema), 'Create a schema for each tenant.');
    END IF;
    PERFORM sherd.hold_nodes();
    tables := ARRAY(SELECT c.oid FROM pg_depend JOIN pg_class c ON c.oid = objid
                    WHERE (refclassid, refobjid, classid) = ('pg_namespace'::regclass::oid, n.oid, 'pg_class'::regclass::oid)
                      AND relkind IN ('r', 'p') AND NOT relispartition AND sherd.is_user_table(c) ORDER BY c.oid);
    PERFORM sherd.request(CASE tables WHEN '{}' THEN 'announce' ELSE 'place' END);
    RETURN tables;
END $$;

CREATE FUNCTION pg_catalog.citus_schema_distribute(schemaname regnamespace) RETURNS void
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables regclass[] := sherd.claim_schema(schemaname);
    id int;
BEGIN
    IF EXISTS (SELECT FROM sherd.groups WHERE tenant = schemaname) THEN
        RAISE NOTICE 'schema % is already distributed', schemaname;
        RETURN;
    END IF;
    id := sherd.new_group(NULL, 1, false);
    UPDATE sherd.groups SET tenant = schemaname WHERE group_id = id;
    PERFORM sherd.follow_schema(t, id) FROM unnest(tables) t;
END $$;

CREATE FUNCTION pg_catalog.citus_schema_undistribute(schemaname regnamespace) RETURNS void
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables regclass[] := sherd.claim_schema(schemaname);
BEGIN
    UPDATE sherd.groups SET tenant = NULL WHERE tenant = schemaname;
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING MESSAGE = format('schema %s is not distributed', schemaname);
    END IF;
    PERFORM sherd.follow_schema(t, NULL) FROM unnest(tables) t;
END $$;
