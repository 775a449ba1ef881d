-- The functions that change a node's entry, or take it out of the map.

-- The id of a node that is listed, active or not.
CREATE FUNCTION sherd.listed_node(name text, number int) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    id int := (SELECT nodeid FROM pg_dist_node WHERE (nodename, nodeport) = (name, number));
BEGIN
    IF id IS NULL THEN
        RAISE no_data_found USING MESSAGE = format('node at "%s:%s" does not exist', name, number);
    END IF;
    RETURN id;
END $$;

-- Takes a worker that holds no shard out of the map. It is not contacted, so it may be down.
CREATE FUNCTION sherd.retire(name text, number int, action text) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    id int;
BEGIN
    PERFORM sherd.check_admin();
    PERFORM sherd.lock_nodes(action);
    id := sherd.listed_node(name, number);
    PERFORM sherd.drop_empty(ARRAY(SELECT DISTINCT group_id FROM sherd.ranges WHERE node_id = id));
    IF id = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('cannot %s the home node', action);
    ELSIF EXISTS (SELECT FROM sherd.ranges WHERE id IN (node_id, target)) OR EXISTS (SELECT FROM sherd.loads WHERE node_id = id) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('cannot %s node %s:%s, which holds shards', action, name, number),
            HINT = format('Call citus_drain_node(%L, %s) first.', name, number);
    END IF;
    WITH gone AS (DELETE FROM sherd.nodes WHERE node_id = id RETURNING node_id, host, port) INSERT INTO sherd.idle_nodes TABLE gone;
    PERFORM sherd.request('retire_node', id);
    RETURN id;
END $$;

CREATE FUNCTION pg_catalog.citus_disable_node(nodename text, nodeport int, synchronous boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.retire(nodename, nodeport, 'disable');
END $$;

CREATE FUNCTION pg_catalog.citus_remove_node(nodename text, nodeport int) RETURNS void
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id int := sherd.retire(nodename, nodeport, 'remove');
BEGIN
    DELETE FROM sherd.idle_nodes WHERE primary_id = id OR node_id = id AND primary_id IS NOT NULL;
    UPDATE sherd.idle_nodes SET listed = false WHERE node_id = id;
END $$;

CREATE FUNCTION sherd.list_node(name text, number int, its_primary int, its_cluster name) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    id int;
BEGIN
    PERFORM sherd.lock_nodes('add');
    SELECT nodeid INTO id FROM pg_dist_node WHERE (nodename, nodeport) = (name, number);
    IF NOT FOUND THEN
        DELETE FROM sherd.idle_nodes WHERE (host, port) = (name, number) RETURNING node_id INTO id;
        INSERT INTO sherd.idle_nodes VALUES (coalesce(id, sherd.new_node_id()), name, number, true, its_primary, its_cluster) RETURNING node_id INTO id;
    END IF;
    RETURN id;
END $$;

CREATE FUNCTION pg_catalog.citus_add_inactive_node(
    nodename text, nodeport int, groupid int DEFAULT -1, noderole noderole DEFAULT 'primary', nodecluster name DEFAULT 'default') RETURNS int
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.check_node_call(nodename, nodeport, noderole, nodecluster);
    PERFORM sherd.refuse('a node''s group cannot be chosen', 'Leave out groupid.') WHERE groupid <> -1;
    RETURN sherd.list_node(nodename, nodeport, NULL, nodecluster);
END $$;

CREATE FUNCTION pg_catalog.citus_add_secondary_node(
    nodename text, nodeport int, primaryname text, primaryport int, nodecluster name DEFAULT 'default') RETURNS int
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.check_node_call(nodename, nodeport, 'primary', 'default');
    PERFORM sherd.request('announce');
    RETURN sherd.list_node(nodename, nodeport, (SELECT groupid FROM pg_dist_node WHERE nodeid = sherd.listed_node(primaryname, primaryport)), nodecluster);
END $$;

-- Lists the server that a coordinator has found to be a node's primary. The old one takes its place among the secondaries.
CREATE FUNCTION sherd.note_primary(secret uuid, id int, name text, number int) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
DECLARE
    was sherd.nodes;
BEGIN
    PERFORM sherd.admit(secret);
    SELECT * INTO was FROM sherd.nodes WHERE node_id = id AND (host, port) <> (name, number) FOR NO KEY UPDATE;
    IF FOUND THEN
        UPDATE sherd.idle_nodes SET host = was.host, port = was.port WHERE primary_id = id AND (host, port) = (name, number);
        -- A node with secondaries that do not include it has been given another address meanwhile.
        UPDATE sherd.nodes SET host = name, port = number WHERE node_id = id AND (FOUND OR NOT EXISTS (SELECT FROM sherd.idle_nodes WHERE primary_id = id));
    END IF;
END $$;

CREATE FUNCTION pg_catalog.citus_activate_node(nodename text, nodeport int) RETURNS int
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.check_admin(), sherd.listed_node(nodename, nodeport);
    RETURN citus_add_node(nodename, nodeport);
END $$;

-- Transactions that are under way finish at the old address, so nothing waits and nothing is forced.
CREATE FUNCTION pg_catalog.citus_update_node(
    node_id int, new_node_name text, new_node_port int, force boolean DEFAULT false, lock_cooldown int DEFAULT 10000) RETURNS void
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.check_node_call($2, $3, 'primary', 'default');
    PERFORM sherd.lock_nodes('update');
    DELETE FROM sherd.idle_nodes WHERE (host, port) = ($2, $3) AND (primary_id = $1 OR NOT listed);
    IF NOT EXISTS (SELECT FROM pg_dist_node WHERE nodeid = $1) THEN
        RAISE no_data_found USING MESSAGE = format('node %s not found', $1);
    ELSIF EXISTS (SELECT FROM pg_dist_node WHERE (nodename, nodeport) = ($2, $3) AND nodeid <> $1) THEN
        RAISE duplicate_object USING MESSAGE = format('another node is at %s:%s', $2, $3);
    END IF;
    UPDATE sherd.idle_nodes n SET host = $2, port = $3 WHERE n.node_id = $1;
    UPDATE sherd.nodes n SET host = $2, port = $3 WHERE n.node_id = $1;
    IF FOUND THEN
        PERFORM sherd.request('update_node', $1);
    END IF;
    PERFORM sherd.request('announce');
END $$;

CREATE FUNCTION pg_catalog.citus_set_node_property(nodename text, nodeport int, property text, value boolean) RETURNS void
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id int;
BEGIN
    PERFORM sherd.check_admin();
    IF property <> 'shouldhaveshards' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('nodes have no property "%s"', property), HINT = 'The only one is shouldhaveshards.';
    END IF;
    id := sherd.listed_node(nodename, nodeport);
    UPDATE sherd.nodes SET wants_shards = value WHERE node_id = id;
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('node %s:%s is not an active primary', nodename, nodeport);
    END IF;
END $$;
