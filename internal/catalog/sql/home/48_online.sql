-- Distributing a table while it is in use. It gets a group whose ranges are all on the home
-- node, where its rows are, and a job moves them. If it is to be co-located with other
-- tables, theirs is that group's heir, and takes it in at the end.

-- Returns the group for a table that is to end up in wanted.
CREATE FUNCTION sherd.start_at_home(rel regclass, wanted int) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    -- Tables of one statement move together, so they can refer to each other.
    id int := coalesce((SELECT min(group_id) FROM sherd.groups WHERE heir = wanted AND age(xmin) <= 0), wanted);
    parent regclass := (SELECT min(confrelid) FROM pg_constraint JOIN sherd.members ON relation = confrelid
                        WHERE conrelid IN (SELECT sherd.tree(rel)) AND group_id <> CASE WHEN sherd.all_at_home(id) THEN id ELSE 0 END);
    targets jsonb; -- by each range's first hash
BEGIN
    IF parent IS NOT NULL THEN
        PERFORM sherd.warn_of_lock(format('%s refers to the distributed table %s', rel, parent));
        RETURN wanted;
    ELSIF sherd.all_at_home(id) THEN
        RETURN id;
    ELSIF (SELECT sum(pg_relation_size(t)) = 0 FROM sherd.tree(rel) t) THEN
        RETURN wanted;
    END IF;
    -- The jobs that come before this one may take the ranges elsewhere.
    targets := (SELECT jsonb_object_agg(min_hash, coalesce(
                    (SELECT m.target FROM sherd.moves m JOIN sherd.jobs USING (job_id)
                     WHERE finished_at IS NULL AND (m.group_id, m.min_hash) = (wanted, r.min_hash) ORDER BY job_id DESC LIMIT 1), node_id))
                FROM sherd.ranges r WHERE group_id = wanted);
    IF EXISTS (SELECT FROM sherd.members WHERE group_id = wanted) THEN
        id := sherd.copy_group(wanted);
        UPDATE sherd.groups SET heir = wanted WHERE group_id = id;
    END IF;
    UPDATE sherd.ranges SET node_id = 0 WHERE group_id = id;
    INSERT INTO sherd.moves (job_id, group_id, min_hash, max_hash, source, target, size)
    SELECT sherd.open_job('move'), id, min_hash, max_hash, 0, node, 0
    FROM sherd.ranges, int4(targets -> min_hash::text) node WHERE group_id = id AND node <> 0 ORDER BY min_hash;
    RETURN id;
END $$;

-- Puts the tables of the job's groups in their heirs, and returns each such pair. No row moves and no table is locked.
CREATE FUNCTION sherd.join_heirs(job int) RETURNS TABLE (grp int, successor int)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    FOR grp, successor IN SELECT group_id, heir FROM sherd.groups WHERE heir IS NOT NULL AND group_id IN (SELECT group_id FROM sherd.moves WHERE job_id = job) LOOP
        IF sherd.describe_owners(ARRAY[grp])::jsonb -> grp::text IS DISTINCT FROM sherd.describe_owners(ARRAY[successor])::jsonb -> successor::text THEN
            RAISE object_not_in_prerequisite_state USING MESSAGE =
                'the table is distributed, but the tables that it was to be co-located with have changed meanwhile: call update_distributed_table_colocation';
        END IF;
        PERFORM sherd.regroup(relation, successor, sherd.key_name(relation)) FROM (SELECT relation FROM sherd.tables WHERE group_id = grp ORDER BY 1) t;
        UPDATE sherd.members SET state = 'settled', former_group = NULL WHERE former_group = grp;
        DELETE FROM sherd.groups WHERE group_id = grp;
        RETURN NEXT;
    END LOOP;
END $$;
