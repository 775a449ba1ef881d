-- Reading the map. A coordinator that has an older one reads only what has changed since its snapshot.

-- The groups and tables whose part of the map a transaction has changed. A row that names neither
-- stands for those that have been cleared away, which were of no later transaction.
CREATE TABLE sherd.map_edits (
    xact xid8 NOT NULL DEFAULT pg_current_xact_id(),
    group_id int,
    relation oid
);
CREATE INDEX ON sherd.map_edits (xact);
GRANT SELECT ON sherd.map_edits TO PUBLIC;

CREATE FUNCTION sherd.note_edit() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF TG_TABLE_NAME IN ('groups', 'ranges') THEN
        INSERT INTO sherd.map_edits (group_id) VALUES (coalesce(OLD.group_id, NEW.group_id));
        IF OLD.group_id <> NEW.group_id THEN
            INSERT INTO sherd.map_edits (group_id) VALUES (NEW.group_id);
        END IF;
    ELSE
        INSERT INTO sherd.map_edits (relation) VALUES (coalesce(OLD.relation, NEW.relation));
        IF OLD.relation <> NEW.relation THEN
            INSERT INTO sherd.map_edits (relation) VALUES (NEW.relation);
        END IF;
    END IF;
    RETURN NULL;
END $$;

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{groups,ranges,tables,eras}'::text[] LOOP
        EXECUTE format('CREATE TRIGGER sherd_edited AFTER INSERT OR UPDATE OR DELETE ON sherd.%1$I FOR EACH ROW EXECUTE FUNCTION sherd.note_edit();'
                       'ALTER TABLE sherd.%1$I ENABLE ALWAYS TRIGGER sherd_edited', name);
    END LOOP;
END $$;

-- Clears away the changes that a snapshot has. Whoever has an older one then reads the whole map.
CREATE FUNCTION sherd.clear_edits(seen pg_snapshot) RETURNS void
LANGUAGE sql BEGIN ATOMIC
    WITH gone AS (
        DELETE FROM sherd.map_edits WHERE xact < pg_snapshot_xmin(seen)
          AND EXISTS (SELECT FROM sherd.map_edits WHERE xact < pg_snapshot_xmin(seen) AND num_nonnulls(group_id, relation) > 0) RETURNING xact)
    INSERT INTO sherd.map_edits SELECT max(xact) FROM gone HAVING count(*) > 0;
END;

-- since is the Snapshot of an earlier answer, or NULL. If the answer is Partial, it has only its ChangedGroups and ChangedTables.
CREATE FUNCTION sherd.describe_map(since pg_snapshot) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    partial boolean := since IS NOT NULL AND NOT sherd.keeps_snapshot();
    ids int[];
    relations oid[];
    ranges json;
    described json;
    eras json;
    placed json;
BEGIN
    IF partial THEN
        SELECT bool_and(num_nonnulls(group_id, relation) > 0) IS NOT FALSE,
               array_agg(DISTINCT group_id) FILTER (WHERE group_id IS NOT NULL), array_agg(DISTINCT relation) FILTER (WHERE relation IS NOT NULL)
        INTO partial, ids, relations FROM sherd.map_edits
        WHERE xact >= pg_snapshot_xmin(since) AND (num_nonnulls(group_id, relation) = 0 OR NOT pg_visible_in_snapshot(xact, since))
           -- After a crash, a transaction can get a number that the snapshot has.
           OR xact = pg_current_xact_id_if_assigned();
    END IF;
    IF partial THEN
        -- A collation can be renamed without a change to the map.
        ids := ids || ARRAY(SELECT group_id FROM sherd.groups WHERE method = 'r' AND key_collation >= 16384);
    ELSE
        ids := ARRAY(SELECT group_id FROM sherd.groups);
        relations := ARRAY(SELECT relation FROM sherd.tables UNION SELECT relation FROM sherd.eras);
    END IF;
    IF cardinality(ids) > 0 THEN
        ranges := (SELECT json_agg(json_build_array(group_id, min_hash, max_hash, node_id, stamp, transit, target) ORDER BY group_id, min_hash)
                   FROM sherd.pieces() WHERE group_id = ANY (ids));
        described := (SELECT json_agg(json_build_object(
                          'ID', group_id, 'Keyless', key_type = 0, 'Appended', method = 'a', 'Holders', holders, 'Edition', edition, 'Filled', filled,
                          'Spans', spans, 'Type', key_type::oid::int8, 'Collation', nullif(key_collation, 0)::regcollation::text,
                          'Bytewise', method = 'r' AND sherd.bytewise(key_collation)))
                      FROM sherd.groups WHERE group_id = ANY (ids) AND (key_type = 0 OR method <> 'h'));
    END IF;
    IF cardinality(relations) > 0 THEN
        eras := (SELECT json_object_agg(relation::oid, era) FROM sherd.eras WHERE relation = ANY (relations));
        placed := (SELECT json_object_agg(relation::oid, coalesce(group_id, 0)) FROM sherd.tables WHERE relation = ANY (relations));
    END IF;
    RETURN json_build_object(
        -- A transaction's own changes may yet be undone.
        'Snapshot', CASE WHEN pg_current_xact_id_if_assigned() IS NULL THEN pg_current_snapshot()::text END,
        'Partial', partial, 'ChangedGroups', CASE WHEN partial THEN ids END, 'ChangedTables', CASE WHEN partial THEN relations::int8[] END,
        'Nodes', (SELECT json_agg(json_build_object('ID', node_id, 'Host', host, 'Port', port, 'Standbys', (
                      SELECT json_agg(json_build_object('Host', host, 'Port', port)) FROM sherd.idle_nodes WHERE primary_id = n.node_id)) ORDER BY node_id)
                  FROM sherd.nodes n),
        'Packed', EXISTS (SELECT FROM sherd.packed_tables()), 'Jobs', EXISTS (SELECT FROM sherd.jobs WHERE finished_at IS NULL),
        'Ranges', ranges, 'Groups', described, 'Eras', eras, 'Placed', placed);
END $$;
