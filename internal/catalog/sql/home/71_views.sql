-- The map, as Citus's views and catalogs show it. All reference tables count as
-- co-location group 0.

CREATE FUNCTION sherd.table_type(id int) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN id IS NULL THEN 'reference' WHEN sherd.is_tenant(id) THEN 'schema' ELSE 'distributed' END;

CREATE FUNCTION pg_catalog.shard_name(object_name regclass, shard_id bigint, skip_qualify_public boolean DEFAULT true) RETURNS text
LANGUAGE sql STABLE STRICT
RETURN (SELECT (CASE WHEN nspname = 'public' AND skip_qualify_public THEN '' ELSE quote_ident(nspname) || '.' END
                || quote_ident(relname || '_' || shard_id)) COLLATE "default"
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = object_name);

CREATE VIEW sherd.citus_tables AS
SELECT m.relation AS table_name, sherd.table_type(group_id) AS citus_table_type,
       coalesce(attname::text COLLATE "default", '<none>') AS distribution_column, coalesce(group_id, 0) AS colocation_id,
       pg_size_pretty(bytes[3]) AS table_size, (SELECT count(DISTINCT shard_id) FROM sherd.placements s WHERE s.relation = m.relation) AS shard_count,
       pg_get_userbyid(relowner) AS table_owner, amname AS access_method
FROM sherd.members m JOIN pg_class c ON c.oid = m.relation
LEFT JOIN sherd.groups USING (group_id) LEFT JOIN pg_attribute ON attrelid = c.oid AND attnum = coalesce(key_attnum, bounds_attnum)
LEFT JOIN pg_am a ON a.oid = relam
LEFT JOIN sherd.table_sizes z ON z.relation = c.oid
ORDER BY m.relation::text;

-- A node keeps all its shards of a table together, so a shard's size is the node's
-- in proportion to the hashes that the shard covers.
CREATE VIEW sherd.citus_shards AS
SELECT p.relation AS table_name, shard_id AS shardid, shard_name(p.relation, shard_id),
       sherd.table_type(group_id) AS citus_table_type, coalesce(group_id, 0) AS colocation_id,
       host AS nodename, port AS nodeport, (total * width / sum(width) OVER (PARTITION BY p.relation, p.node_id))::bigint AS shard_size
FROM sherd.placements p JOIN sherd.nodes USING (node_id)
LEFT JOIN sherd.sizes z ON (z.relation, z.node_id) = (p.relation::oid, p.node_id),
LATERAL (SELECT coalesce(max_hash::numeric - min_hash + 1, 1)) w (width)
ORDER BY p.relation::text, shard_id, p.node_id;

CREATE VIEW sherd.citus_schemas AS
SELECT tenant::regnamespace AS schema_name, group_id AS colocation_id,
       pg_size_pretty((SELECT sum(bytes[3]) FROM sherd.members m JOIN sherd.table_sizes z ON z.relation = m.relation WHERE m.group_id = g.group_id)) AS schema_size,
       pg_get_userbyid(nspowner) AS schema_owner
FROM sherd.groups g JOIN pg_namespace n ON n.oid = tenant ORDER BY nspname;

CREATE VIEW sherd.pg_dist_schema AS
SELECT tenant AS schemaid, group_id AS colocationid FROM sherd.groups JOIN pg_namespace n ON n.oid = tenant;

CREATE VIEW sherd.pg_dist_node AS
SELECT node_id AS nodeid, coalesce(primary_id, node_id) AS groupid, host AS nodename, port AS nodeport, 'default'::text AS noderack,
       node_id = 0 AS hasmetadata, active AS isactive, (CASE WHEN primary_id IS NULL THEN 'primary' ELSE 'secondary' END)::noderole AS noderole,
       cluster AS nodecluster, node_id = 0 AS metadatasynced, node_id = ANY (sherd.takers()) AS shouldhaveshards, false AS nodeisclone, 0 AS nodeprimarynodeid
FROM (SELECT node_id, host, port, true, NULL::int, 'default'::name FROM sherd.nodes
      UNION ALL
      SELECT node_id, host, port, primary_id IS NOT NULL, primary_id, cluster FROM sherd.idle_nodes WHERE listed
     ) n (node_id, host, port, active, primary_id, cluster)
ORDER BY node_id;

CREATE VIEW sherd.citus_nodes AS
SELECT nodename, nodeport, CASE groupid WHEN 0 THEN 'coordinator' ELSE 'worker' END AS role, isactive AS active FROM sherd.pg_dist_node;

CREATE VIEW sherd.pg_dist_local_group AS SELECT 0 AS groupid;

-- Clients reach the nodes with their own logins, so nothing that is put here is kept.
CREATE VIEW sherd.pg_dist_authinfo AS SELECT 0 AS nodeid, ''::name AS rolename, ''::text AS authinfo WHERE false;
CREATE RULE sherd_insert AS ON INSERT TO sherd.pg_dist_authinfo DO INSTEAD NOTHING;
CREATE RULE sherd_update AS ON UPDATE TO sherd.pg_dist_authinfo DO INSTEAD NOTHING;
CREATE RULE sherd_delete AS ON DELETE TO sherd.pg_dist_authinfo DO INSTEAD NOTHING;

CREATE VIEW sherd.pg_dist_partition AS
SELECT relation AS logicalrelid, CASE WHEN attnum IS NULL THEN 'n' ELSE method END AS partmethod,
       CASE WHEN attnum IS NOT NULL THEN
           format('{VAR :varno 1 :varattno %1$s :vartype %2$s :vartypmod %3$s :varcollid %4$s :varlevelsup 0 :varnosyn 1 :varattnosyn %1$s :location -1}',
                  attnum, atttypid, atttypmod, attcollation) END AS partkey,
       coalesce(group_id, 0) AS colocationid, (CASE WHEN group_id IS NULL THEN 't' ELSE 's' END)::"char" AS repmodel, false AS autoconverted
FROM sherd.members LEFT JOIN sherd.groups USING (group_id) LEFT JOIN pg_attribute ON attrelid = relation AND attnum = coalesce(key_attnum, bounds_attnum);

-- The shards of range- and append-distributed tables. The bounds of a load are values of its rows, and for their readers only.
CREATE VIEW sherd.sherd_ranges AS
SELECT relation AS table_name, shard_id AS shardid, low AS min_value, high AS max_value, range, node_id AS nodeid, host AS nodename, port AS nodeport
FROM (SELECT relation, shard_id, low, high, sherd.show_span(s), node_id
      FROM sherd.placements p JOIN sherd.spans s ON (s.group_id, start) = (p.group_id, sherd.start_of(min_hash))
      UNION ALL
      SELECT relation, shard_id, seen.*, '[' || seen.low || ',' || seen.high || ']', node_id FROM sherd.loads l
      LEFT JOIN LATERAL (SELECT low, high WHERE has_table_privilege(relation, 'SELECT') AND NOT row_security_active(relation) OFFSET 0) seen ON true
     ) r (relation, shard_id, low, high, range, node_id)
JOIN sherd.nodes USING (node_id) ORDER BY relation::text, shard_id;

CREATE VIEW sherd.pg_dist_shard AS
SELECT relation AS logicalrelid, shard_id AS shardid, 't'::"char" AS shardstorage, low AS shardminvalue, high AS shardmaxvalue
FROM (SELECT relation, shard_id, CASE WHEN key_attnum IS NOT NULL THEN min_hash::text END, CASE WHEN key_attnum IS NOT NULL THEN max_hash::text END
      FROM sherd.shards JOIN sherd.members USING (relation) LEFT JOIN sherd.ranges USING (group_id, min_hash) LEFT JOIN sherd.groups USING (group_id)
      WHERE coalesce(method, 'h') = 'h'
      UNION ALL
      SELECT table_name, shardid, min_value, max_value FROM sherd.sherd_ranges) s (relation, shard_id, low, high)
ORDER BY shard_id;
CREATE TRIGGER sherd_bounds INSTEAD OF UPDATE ON sherd.pg_dist_shard FOR EACH ROW EXECUTE FUNCTION sherd.set_bounds();
UPDATE pg_trigger SET tgisinternal = true WHERE tgrelid = 'sherd.pg_dist_shard'::regclass; -- so that information_schema leaves it out
GRANT UPDATE ON sherd.pg_dist_shard TO PUBLIC;

CREATE VIEW sherd.pg_dist_placement AS
SELECT shard_id << 16 | node_id AS placementid, shard_id AS shardid, 1 AS shardstate, 0::bigint AS shardlength, node_id AS groupid
FROM sherd.placements ORDER BY shard_id, node_id;

CREATE VIEW sherd.pg_dist_shard_placement AS
SELECT shardid, shardstate, shardlength, host AS nodename, port AS nodeport, placementid
FROM sherd.pg_dist_placement JOIN sherd.nodes ON node_id = groupid ORDER BY placementid;

CREATE VIEW sherd.pg_dist_colocation AS
SELECT group_id AS colocationid, (SELECT count(*)::int FROM sherd.ranges r WHERE r.group_id = g.group_id) AS shardcount, 1 AS replicationfactor,
       key_type::oid AS distributioncolumntype, key_collation AS distributioncolumncollation
FROM sherd.groups g WHERE tenant IS NULL OR sherd.is_tenant(group_id)
UNION ALL
SELECT 0, 1, -1, 0, 0 WHERE EXISTS (SELECT FROM sherd.members WHERE group_id IS NULL);

CREATE FUNCTION pg_catalog.citus_shard_sizes(OUT shard_id int, OUT size bigint) RETURNS SETOF record
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT shardid::int, shard_size FROM sherd.citus_shards;
END;
