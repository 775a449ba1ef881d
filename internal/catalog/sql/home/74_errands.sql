-- The functions and views that have commands run on the nodes. See admin/errands.go.

-- Runs each command on its node. Calls are matched with their answers by their order in the statement.
CREATE FUNCTION sherd.errands(nodes int[], commands text[]) RETURNS TABLE (i bigint, node_id int, success boolean, result text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    answers jsonb := nullif(current_setting('sherd.answers', true), '');
    call int;
BEGIN
    IF answers IS NULL THEN
        PERFORM sherd.refuse('this call needs the other nodes, which only a coordinator can reach',
                             'Connect to a coordinator. Name the function or view in a statement of its own, not in a view or a routine.');
    END IF;
    call := current_setting('sherd.answered');
    IF answers -> call IS NULL THEN
        RAISE SQLSTATE 'SH002' USING MESSAGE = 'the coordinator must run a command', DETAIL = (
            SELECT coalesce(json_agg(json_build_object('Node', n, 'Command', coalesce(c, commands[1]))), '[]') FROM unnest(nodes, commands) u (n, c)
            WHERE n IS NOT NULL);
    END IF;
    PERFORM set_config('sherd.answered', (call + 1)::text, true);
    RETURN QUERY SELECT n, nodes[n], (a -> 'Success')::boolean, a ->> 'Result' FROM jsonb_array_elements(answers -> call) WITH ORDINALITY u (a, n);
END $$;

CREATE FUNCTION sherd.on_all_nodes(command text) RETURNS TABLE (node_id int, success boolean, result text)
LANGUAGE sql STRICT
BEGIN ATOMIC
    SELECT node_id, success, result FROM sherd.errands(ARRAY(SELECT node_id FROM sherd.nodes ORDER BY 1), ARRAY[command]);
END;

CREATE FUNCTION pg_catalog.run_command_on_all_nodes(
    command text, parallel boolean DEFAULT true, give_warning_for_connection_errors boolean DEFAULT false,
    OUT nodeid int, OUT success boolean, OUT result text) RETURNS SETOF record
LANGUAGE sql STRICT
BEGIN ATOMIC
    SELECT * FROM sherd.on_all_nodes(command);
END;

CREATE FUNCTION pg_catalog.run_command_on_coordinator(
    command text, give_warning_for_connection_errors boolean DEFAULT false, OUT nodeid int, OUT success boolean, OUT result text) RETURNS SETOF record
LANGUAGE sql STRICT
BEGIN ATOMIC
    SELECT node_id, success, result FROM sherd.errands('{0}', ARRAY[command]);
END;

CREATE FUNCTION pg_catalog.run_command_on_workers(
    command text, parallel boolean DEFAULT true, OUT nodename text, OUT nodeport int, OUT success boolean, OUT result text) RETURNS SETOF record
LANGUAGE sql STRICT
BEGIN ATOMIC
    SELECT host, port, success, result
    FROM sherd.errands(ARRAY(SELECT node_id FROM sherd.nodes WHERE node_id <> 0 ORDER BY host, port), ARRAY[command]) JOIN sherd.nodes USING (node_id) ORDER BY i;
END;

-- A command for one shard. A shard that is a part of its node's table is not a table, but can be read as one.
CREATE FUNCTION sherd.shard_command(command text, p sherd.placements) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key pg_attribute := sherd.key_of(p.relation);
    name text := quote_ident((SELECT relname FROM pg_class WHERE oid = p.relation) || '_' || p.shard_id);
BEGIN
    IF sherd.method_of(p.relation) = 'a' THEN
        RETURN format(command, 'sherd.load_' || p.shard_id);
    ELSIF key.attnum IS NULL OR (SELECT count(*) = 1 FROM sherd.ranges WHERE (group_id, node_id) = (p.group_id, p.node_id)) THEN
        RETURN format(command, p.relation);
    ELSIF command !~* '^\s*select\M' OR regexp_replace(command, '\m(from|join)\s+%(1\$)?s', '', 'gi') ~ '%(1\$)?s' THEN
        PERFORM sherd.refuse(format('the shards of table %s are not tables, so the command can only select from them', p.relation),
                             'Run the command itself, which reaches every node. For sizes, read citus_shards.');
    END IF;
    RETURN format('WITH %s AS NOT MATERIALIZED (SELECT * FROM %s WHERE %s BETWEEN %s AND %s) %s',
                  name, p.relation, sherd.placing_sql(quote_ident(key.attname), p.relation), p.min_hash, p.max_hash, format(command, name));
END $$;

CREATE FUNCTION pg_catalog.run_command_on_placements(
    table_name regclass, command text, parallel boolean DEFAULT true,
    OUT nodename text, OUT nodeport int, OUT shardid bigint, OUT success boolean, OUT result text) RETURNS SETOF record
LANGUAGE sql STRICT
BEGIN ATOMIC
    SELECT host, port, shards[i], success, result
    FROM (SELECT array_agg(shard_id), array_agg(node_id), array_agg(sherd.shard_command(command, p))
          FROM (SELECT * FROM sherd.placements WHERE relation = table_name ORDER BY shard_id, node_id) s, LATERAL (SELECT ROW(s.*)::sherd.placements) r (p)
         ) a (shards, nodes, commands), sherd.errands(nodes, commands) JOIN sherd.nodes USING (node_id)
    ORDER BY i;
END;

CREATE FUNCTION pg_catalog.run_command_on_shards(
    table_name regclass, command text, parallel boolean DEFAULT true, OUT shardid bigint, OUT success boolean, OUT result text) RETURNS SETOF record
LANGUAGE sql STRICT
BEGIN ATOMIC
    SELECT shards[i], success, result
    FROM (SELECT array_agg(shard_id), array_agg(node_id), array_agg(sherd.shard_command(command, p))
          FROM (SELECT DISTINCT ON (shard_id) * FROM sherd.placements WHERE relation = table_name ORDER BY shard_id, node_id) s,
               LATERAL (SELECT ROW(s.*)::sherd.placements) r (p)
         ) a (shards, nodes, commands), sherd.errands(nodes, commands)
    ORDER BY i;
END;

CREATE FUNCTION pg_catalog.citus_check_connection_to_node(nodename text, nodeport int DEFAULT 5432) RETURNS boolean
LANGUAGE sql STRICT
RETURN coalesce((SELECT success FROM sherd.errands(ARRAY(SELECT node_id FROM sherd.nodes WHERE (host, port) = (nodename, nodeport)), '{SELECT true}')), false);

-- Nodes never connect to each other. Two can exchange rows if the coordinator reaches both.
CREATE FUNCTION pg_catalog.citus_check_cluster_node_health(
    OUT from_nodename text, OUT from_nodeport int, OUT to_nodename text, OUT to_nodeport int, OUT result boolean) RETURNS SETOF record
LANGUAGE sql
BEGIN ATOMIC
    WITH reached AS MATERIALIZED (SELECT * FROM sherd.on_all_nodes('SELECT true') JOIN sherd.nodes USING (node_id))
    SELECT a.host, a.port, b.host, b.port, a.success AND b.success FROM reached a, reached b ORDER BY a.node_id, b.node_id;
END;

CREATE FUNCTION pg_catalog.citus_create_restore_point(text) RETURNS pg_lsn
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    point record;
BEGIN
    IF octet_length($1) NOT BETWEEN 1 AND 63 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the name of a restore point must have from 1 to 63 bytes';
    END IF;
    SELECT * INTO point FROM sherd.errands('{-1}', ARRAY[$1]);
    IF NOT point.success THEN
        RAISE NOTICE 'the restore point is in each node''s log, but this coordinator has no --archive to record it for "sherd restore"';
    END IF;
    RETURN point.result;
END $$;
