-- Sizes, which the coordinator gathers from the nodes before a statement that
-- wants them, and leaves in a setting for the rest of the transaction.

-- The tables for sherd.measure, by OID.
CREATE FUNCTION sherd.member_names(secret uuid) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    RETURN (SELECT json_object_agg(relation::oid, relation::text) FROM sherd.members);
END $$;

-- sizes maps each node's id to what sherd.measure said there.
CREATE FUNCTION sherd.note_sizes(secret uuid, sizes json) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    PERFORM set_config('sherd.sizes', sizes::text, true);
END $$;

CREATE VIEW sherd.sizes AS
SELECT n.key::int AS node_id, t.key::oid AS relation, (t.value ->> 0)::bigint AS main, (t.value ->> 1)::bigint AS heap, (t.value ->> 2)::bigint AS total
FROM json_each(nullif(current_setting('sherd.sizes', true), '')::json) n, json_each(n.value) t;

-- Each copy of each shard, with the hashes that it covers. One of an append-distributed table has a hash for each row.
CREATE VIEW sherd.placements AS
SELECT s.relation, shard_id, m.group_id, s.min_hash, max_hash, node_id
FROM sherd.shards s JOIN sherd.members m USING (relation) JOIN sherd.ranges r USING (group_id, min_hash)
WHERE group_id NOT IN (SELECT group_id FROM sherd.groups WHERE method = 'a')
UNION ALL
SELECT relation, shard_id, group_id, 0, least(row_count, 2147483647)::int, node_id FROM sherd.loads JOIN sherd.members USING (relation)
UNION ALL
SELECT relation, shard_id, NULL, NULL, NULL, node_id FROM sherd.shards, sherd.nodes WHERE min_hash IS NULL;

-- A table's size on the nodes that hold it: NULL if one of them was not measured.
CREATE VIEW sherd.table_sizes AS
SELECT relation, CASE WHEN every(total IS NOT NULL) THEN ARRAY[sum(main), sum(heap), sum(total)]::bigint[] END AS bytes
FROM (SELECT relation::oid, node_id FROM sherd.placements
      UNION SELECT relation::oid, coalesce(node_id, 0) FROM sherd.members LEFT JOIN sherd.ranges USING (group_id)) p
LEFT JOIN sherd.sizes USING (relation, node_id)
GROUP BY relation;

GRANT SELECT ON sherd.sizes, sherd.placements, sherd.table_sizes TO PUBLIC;

CREATE FUNCTION sherd.size_of(rel regclass, kind int, required boolean) RETURNS bigint
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    size bigint := (SELECT bytes[kind] FROM sherd.table_sizes WHERE relation = rel);
BEGIN
    IF sherd.placement(rel) = 'local' THEN
        RAISE invalid_table_definition USING MESSAGE = format('table %s is not distributed', rel),
            HINT = 'Use pg_total_relation_size for a local table.';
    ELSIF size IS NULL AND required THEN
        PERFORM sherd.refuse(format('the size of table %s was not gathered from all its nodes', rel),
                             'Check that the nodes are up, and call the function from the statement itself, not from a view or a routine.');
    END IF;
    RETURN size;
END $$;

CREATE FUNCTION pg_catalog.citus_relation_size(logicalrelid regclass) RETURNS bigint
LANGUAGE sql STABLE RETURN sherd.size_of(logicalrelid, 1, true);

CREATE FUNCTION pg_catalog.citus_table_size(logicalrelid regclass) RETURNS bigint
LANGUAGE sql STABLE RETURN sherd.size_of(logicalrelid, 2, true);

CREATE FUNCTION pg_catalog.citus_total_relation_size(logicalrelid regclass, fail_on_error boolean DEFAULT true) RETURNS bigint
LANGUAGE sql STABLE RETURN sherd.size_of(logicalrelid, 3, fail_on_error);
