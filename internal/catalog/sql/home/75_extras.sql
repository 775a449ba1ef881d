-- Citus's less common views and helpers.

CREATE VIEW sherd.citus_locks AS
SELECT sherd.global_pid(node_id, pid) AS global_pid, node_id AS nodeid, locktype, database,
       coalesce(named.oid, relation) AS relation, coalesce(named.oid::regclass::text, j ->> 'relation_name') AS relation_name,
       page, tuple, virtualxid, transactionid, classid, objid, objsubid, virtualtransaction, pid, mode, granted, fastpath, waitstart
FROM sherd.on_all_nodes('SELECT sherd.locks()'), json_array_elements((CASE WHEN success THEN result END)::json) j,
     json_populate_record(NULL::pg_locks, j)
-- to_regclass would fail in a schema that the caller may not use.
LEFT JOIN LATERAL (SELECT c.oid FROM parse_ident(j ->> 'relation_name') parts, pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                   WHERE relname = parts[cardinality(parts)]::name AND nspname = coalesce(parts[cardinality(parts) - 1], 'pg_catalog')::name) named ON true;

CREATE FUNCTION pg_catalog.citus_remote_connection_stats(
    OUT hostname text, OUT port int, OUT database_name text, OUT connection_count_to_node int) RETURNS SETOF record
LANGUAGE sql
BEGIN ATOMIC
    SELECT host, n.port, datname::text, count(*)::int FROM sherd.citus_stat_activity JOIN sherd.nodes n ON node_id = nodeid
    WHERE is_worker_query AND usesysid IS NOT NULL AND leader_pid IS NULL GROUP BY node_id, 1, 2, 3 ORDER BY node_id, 3;
END;

-- Every node has every object. Of tables, only those with rows on the workers are listed, as in Citus.
CREATE VIEW sherd.pg_dist_object AS
SELECT classid, objid, 0 AS objsubid, type, object_names, object_args,
       NULL::int AS distribution_argument_index, NULL::int AS colocationid, NULL::boolean AS force_delegation
FROM (SELECT 'pg_class'::regclass::oid, relation::oid, NULL::oid FROM sherd.members
      UNION ALL SELECT tableoid, oid, relnamespace FROM pg_class WHERE relkind IN ('v', 'S')
      UNION ALL SELECT tableoid, oid, oid FROM pg_namespace
      UNION ALL SELECT tableoid, oid, pronamespace FROM pg_proc
      UNION ALL SELECT tableoid, oid, collnamespace FROM pg_collation
      UNION ALL SELECT tableoid, oid, typnamespace FROM pg_type
                WHERE typtype IN ('d', 'e', 'r') OR EXISTS (SELECT FROM pg_class c WHERE c.oid = typrelid AND relkind = 'c')
      UNION ALL SELECT tableoid, oid, NULL FROM pg_extension
      UNION ALL SELECT 'pg_authid'::regclass, oid, NULL FROM pg_roles
     ) o (classid, objid, namespace), pg_identify_object_as_address(classid, objid, 0)
WHERE objid >= 16384 AND NOT EXISTS (SELECT FROM pg_namespace n WHERE n.oid = namespace AND nspname ~ '^(pg_|sherd$)')
  AND NOT EXISTS (SELECT FROM pg_depend d WHERE (d.classid, d.objid, deptype) = (o.classid, o.objid, 'e'));

-- Decisions are kept on the nodes that make them, moves leave nothing to clean up, and the coordinators do their own pooling.
CREATE VIEW sherd.pg_dist_transaction AS SELECT 0 AS groupid, ''::text AS gid, NULL::xid8 AS outer_xid WHERE false;
CREATE VIEW sherd.pg_dist_cleanup AS
SELECT 0::int8 AS record_id, 0::int8 AS operation_id, 0 AS object_type, ''::text AS object_name, 0 AS node_group_id, 0 AS policy_type WHERE false;
CREATE VIEW sherd.pg_dist_poolinfo AS SELECT 0 AS nodeid, ''::text AS poolinfo WHERE false;
CREATE VIEW sherd.pg_dist_node_metadata AS SELECT jsonb_build_object('last_upgrade_version', '14.0-1') AS metadata;

-- Statements that ask about Citus get these in place of PostgreSQL's. See package citus.
CREATE VIEW sherd.pg_settings AS
SELECT * FROM pg_catalog.pg_settings
UNION ALL
SELECT s.* FROM sherd.citus_defaults() d, jsonb_populate_record(NULL::pg_catalog.pg_settings, jsonb_build_object(
    'name', d.name, 'setting', sherd.current_setting(d.name), 'category', 'Customized Options', 'context', 'user',
    'vartype', CASE WHEN value IN ('on', 'off') THEN 'bool' WHEN value ~ '^-?\d+$' THEN 'integer' ELSE 'string' END,
    'source', CASE WHEN pg_catalog.current_setting(d.name, true) <> '' THEN 'session' ELSE 'default' END,
    'boot_val', value, 'reset_val', value, 'pending_restart', false)) s;

CREATE VIEW sherd.pg_available_extensions AS
SELECT * FROM pg_catalog.pg_available_extensions WHERE name <> 'citus'
UNION ALL
SELECT 'citus', '14.0-1', (SELECT extversion FROM pg_extension WHERE extname = 'citus'), 'Citus''s interface, as Sherd has it';

GRANT SELECT ON sherd.pg_settings, sherd.pg_available_extensions TO PUBLIC;

-- What a call of pg_export_snapshot becomes, once the coordinator has made it on every node.
CREATE FUNCTION sherd.pg_export_snapshot(name text) RETURNS text
LANGUAGE sql STABLE RETURN name;

CREATE FUNCTION pg_catalog.worker_hash(value anycompatible) RETURNS int
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    hash int;
BEGIN
    EXECUTE 'SELECT ' || sherd.hash_sql('$1', pg_typeof(value)) INTO hash USING value;
    RETURN hash;
END $$;

CREATE FUNCTION pg_catalog.get_colocated_table_array(regclass) RETURNS regclass[]
LANGUAGE sql STABLE STRICT
RETURN ARRAY(SELECT b.logicalrelid FROM sherd.pg_dist_partition a JOIN sherd.pg_dist_partition b USING (colocationid)
             WHERE a.logicalrelid = $1 ORDER BY 1);

CREATE FUNCTION pg_catalog.distributed_tables_colocated(table1 regclass, table2 regclass) RETURNS boolean
LANGUAGE sql STABLE STRICT RETURN table1 = table2 OR table2 = ANY (get_colocated_table_array(table1));

CREATE FUNCTION pg_catalog.citus_calculate_gpid(nodeid int, pid int) RETURNS bigint
LANGUAGE sql IMMUTABLE STRICT RETURN sherd.global_pid(nodeid, pid);

CREATE FUNCTION pg_catalog.citus_nodeid_for_gpid(global_pid bigint) RETURNS int
LANGUAGE sql IMMUTABLE STRICT RETURN global_pid / 10000000000;

CREATE FUNCTION pg_catalog.citus_pid_for_gpid(global_pid bigint) RETURNS int
LANGUAGE sql IMMUTABLE STRICT RETURN global_pid % 10000000000;

CREATE FUNCTION pg_catalog.citus_nodename_for_nodeid(nodeid int) RETURNS text
LANGUAGE sql STABLE STRICT RETURN (SELECT nodename FROM sherd.pg_dist_node n WHERE n.nodeid = $1);

CREATE FUNCTION pg_catalog.citus_nodeport_for_nodeid(nodeid int) RETURNS int
LANGUAGE sql STABLE STRICT RETURN (SELECT nodeport FROM sherd.pg_dist_node n WHERE n.nodeid = $1);
