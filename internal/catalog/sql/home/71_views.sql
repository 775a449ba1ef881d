-- The map, as Citus's views and catalogs show it. All reference tables count as
-- co-location group 0.

CREATE VIEW sherd.citus_tables AS
SELECT m.relation AS table_name, CASE WHEN group_id IS NULL THEN 'reference' ELSE 'distributed' END AS citus_table_type,
       coalesce(attname::text COLLATE "default", '<none>') AS distribution_column, coalesce(group_id, 0) AS colocation_id,
       pg_size_pretty(bytes[3]) AS table_size, (SELECT count(*) FROM sherd.shards s WHERE s.relation = m.relation) AS shard_count,
       pg_get_userbyid(relowner) AS table_owner, amname AS access_method
FROM sherd.members m JOIN pg_class c ON c.oid = m.relation
LEFT JOIN pg_attribute ON attrelid = c.oid AND attnum = key_attnum
LEFT JOIN pg_am a ON a.oid = relam
LEFT JOIN sherd.table_sizes z ON z.relation = c.oid
ORDER BY m.relation::text;

-- A node keeps all its shards of a table together, so a shard's size is the node's
-- in proportion to the hashes that the shard covers.
CREATE VIEW sherd.citus_shards AS
SELECT p.relation AS table_name, shard_id AS shardid,
       (CASE WHEN nspname = 'public' THEN '' ELSE quote_ident(nspname) || '.' END || quote_ident(relname || '_' || shard_id)) COLLATE "default" AS shard_name,
       CASE WHEN group_id IS NULL THEN 'reference' ELSE 'distributed' END AS citus_table_type, coalesce(group_id, 0) AS colocation_id,
       host AS nodename, port AS nodeport, (total * width / sum(width) OVER (PARTITION BY p.relation, p.node_id))::bigint AS shard_size
FROM sherd.placements p JOIN sherd.nodes USING (node_id)
JOIN pg_class c ON c.oid = p.relation JOIN pg_namespace n ON n.oid = relnamespace
LEFT JOIN sherd.sizes z ON (z.relation, z.node_id) = (c.oid, p.node_id),
LATERAL (SELECT coalesce(max_hash::numeric - min_hash + 1, 1)) w (width)
ORDER BY p.relation::text, shard_id, p.node_id;

CREATE VIEW sherd.pg_dist_node AS
SELECT node_id AS nodeid, node_id AS groupid, host AS nodename, port AS nodeport, 'default'::text AS noderack, node_id = 0 AS hasmetadata,
       true AS isactive, 'primary'::noderole AS noderole, 'default'::name AS nodecluster, node_id = 0 AS metadatasynced,
       node_id <> 0 OR NOT EXISTS (SELECT FROM sherd.nodes WHERE node_id <> 0) AS shouldhaveshards, false AS nodeisclone, 0 AS nodeprimarynodeid
FROM sherd.nodes ORDER BY node_id;

CREATE VIEW sherd.citus_nodes AS
SELECT host AS nodename, port AS nodeport, CASE node_id WHEN 0 THEN 'coordinator' ELSE 'worker' END AS role, true AS active
FROM sherd.nodes ORDER BY node_id;

CREATE VIEW sherd.pg_dist_partition AS
SELECT relation AS logicalrelid, (CASE WHEN group_id IS NULL THEN 'n' ELSE 'h' END)::"char" AS partmethod,
       CASE WHEN group_id IS NOT NULL THEN
           format('{VAR :varno 1 :varattno %1$s :vartype %2$s :vartypmod %3$s :varcollid %4$s :varlevelsup 0 :varnosyn 1 :varattnosyn %1$s :location -1}',
                  attnum, atttypid, atttypmod, attcollation) END AS partkey,
       coalesce(group_id, 0) AS colocationid, (CASE WHEN group_id IS NULL THEN 't' ELSE 's' END)::"char" AS repmodel, false AS autoconverted
FROM sherd.members LEFT JOIN pg_attribute ON attrelid = relation AND attnum = key_attnum;

CREATE VIEW sherd.pg_dist_shard AS
SELECT relation AS logicalrelid, shard_id AS shardid, 't'::"char" AS shardstorage, min_hash::text AS shardminvalue, max_hash::text AS shardmaxvalue
FROM sherd.shards JOIN sherd.members USING (relation) LEFT JOIN sherd.ranges USING (group_id, min_hash) ORDER BY shard_id;

CREATE VIEW sherd.pg_dist_placement AS
SELECT shard_id << 16 | node_id AS placementid, shard_id AS shardid, 1 AS shardstate, 0::bigint AS shardlength, node_id AS groupid
FROM sherd.placements ORDER BY shard_id, node_id;

CREATE VIEW sherd.pg_dist_shard_placement AS
SELECT shardid, shardstate, shardlength, host AS nodename, port AS nodeport, placementid
FROM sherd.pg_dist_placement JOIN sherd.nodes ON node_id = groupid ORDER BY placementid;

CREATE VIEW sherd.pg_dist_colocation AS
SELECT group_id AS colocationid, (SELECT count(*)::int FROM sherd.ranges r WHERE r.group_id = g.group_id) AS shardcount, 1 AS replicationfactor,
       key_type::oid AS distributioncolumntype, key_collation AS distributioncolumncollation
FROM sherd.groups g
UNION ALL
SELECT 0, 1, -1, 0, 0 WHERE EXISTS (SELECT FROM sherd.members WHERE group_id IS NULL);

-- A view cannot be created in pg_catalog, but can be moved there. pg_dump would
-- dump its grant, were that not recorded as the initial one.
DO $$
DECLARE
    view regclass;
BEGIN
    FOR view IN SELECT oid FROM pg_class WHERE relnamespace = 'sherd'::regnamespace AND relkind = 'v' AND relname ~ '^(citus|pg_dist)_' LOOP
        EXECUTE format('GRANT SELECT ON %1$s TO PUBLIC; ALTER VIEW %1$s SET SCHEMA pg_catalog', view);
        INSERT INTO pg_init_privs SELECT oid, tableoid, 0, 'i', relacl FROM pg_class WHERE oid = view;
    END LOOP;
END $$;
