-- The functions that manage nodes.

CREATE TYPE pg_catalog.noderole AS ENUM ('primary', 'secondary', 'unavailable');

-- The administrators are the superusers, and the members of the role that owns the catalog.
CREATE FUNCTION sherd.check_admin() RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner regrole := (SELECT nspowner FROM pg_namespace WHERE oid = 'sherd'::regnamespace);
BEGIN
    IF NOT pg_has_role(sherd.caller(), owner, 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be superuser or a member of role %s to manage nodes', owner);
    END IF;
END $$;

-- Waits for whatever is reaching every node, and keeps it out. See sherd.hold_nodes.
CREATE FUNCTION sherd.lock_nodes(action text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF sherd.keeps_snapshot() THEN
        PERFORM sherd.refuse(format('cannot %s a node at isolation level %s', action, upper(current_setting('transaction_isolation'))),
                             'Use a READ COMMITTED transaction.');
    END IF;
    PERFORM pg_advisory_xact_lock(1936221554, 2);
    UPDATE sherd.nodes SET port = port WHERE node_id = 0;
END $$;

CREATE FUNCTION sherd.check_node_call(host text, port int, role noderole, cluster name) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM sherd.check_admin();
    IF host !~ '^[[:alnum:]_.:%-]{1,255}$' OR port NOT BETWEEN 1 AND 65535 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('"%s" and %s are not a host name and a port', host, port);
    ELSIF role <> 'primary' OR cluster <> 'default' THEN
        PERFORM sherd.refuse('only a primary of the default cluster can be a node', 'List a standby with citus_add_secondary_node.');
    END IF;
END $$;

CREATE FUNCTION sherd.new_node_id() RETURNS int
LANGUAGE sql
RETURN nextval(pg_get_serial_sequence('sherd.nodes', 'node_id'));

CREATE FUNCTION pg_catalog.citus_add_node(
    nodename text, nodeport int, groupid int DEFAULT -1, noderole noderole DEFAULT 'primary', nodecluster name DEFAULT 'default') RETURNS int
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id int;
BEGIN
    PERFORM sherd.check_node_call(nodename, nodeport, noderole, nodecluster);
    FOR attempt IN 1..2 LOOP
        SELECT node_id INTO id FROM sherd.nodes WHERE (host, port) = (nodename, nodeport);
        IF id = 0 AND groupid <> 0 THEN
            RAISE invalid_parameter_value USING MESSAGE = format('%s:%s is the home node, and cannot also be a worker', nodename, nodeport);
        ELSIF FOUND THEN
            RETURN id;
        ELSIF groupid <> -1 THEN
            PERFORM sherd.refuse('a node''s group cannot be chosen', 'Leave out groupid. The home node is always in the cluster, as group 0.');
        END IF;
        PERFORM sherd.lock_nodes('add');
    END LOOP;
    PERFORM sherd.refuse(format('%s:%s is a secondary node', nodename, nodeport), 'Coordinators use it by themselves once it is promoted.')
    FROM sherd.idle_nodes WHERE (host, port) = (nodename, nodeport) AND primary_id IS NOT NULL;
    -- A server that comes back has its old id.
    DELETE FROM sherd.idle_nodes WHERE (host, port) = (nodename, nodeport) RETURNING node_id INTO id;
    INSERT INTO sherd.nodes (node_id, host, port) VALUES (coalesce(id, sherd.new_node_id()), nodename, nodeport) RETURNING node_id INTO id;
    PERFORM sherd.request('add_node', id);
    RETURN id;
END $$;

-- Sets the address that the views show. Coordinators reach the home node by their own URL.
CREATE FUNCTION pg_catalog.citus_set_coordinator_host(
    host text, port int DEFAULT current_setting('port')::int, node_role noderole DEFAULT 'primary', node_cluster name DEFAULT 'default') RETURNS void
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.check_node_call($1, $2, node_role, node_cluster);
    UPDATE sherd.nodes SET host = $1, port = $2 WHERE node_id = 0;
END $$;

CREATE FUNCTION pg_catalog.citus_get_active_worker_nodes(OUT node_name text, OUT node_port bigint) RETURNS SETOF record
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT host, port::bigint FROM sherd.nodes WHERE node_id <> 0 ORDER BY node_id;
END;

CREATE FUNCTION pg_catalog.citus_version() RETURNS text
LANGUAGE sql STABLE
RETURN 'Citus 14.0.0 interface of Sherd, on ' || version();
