-- After DDL: bring the map up to date, check it, and say what the nodes must do.

-- Follows a table that was attached, detached or put in another schema. Its parent has been followed.
CREATE FUNCTION sherd.follow(rel regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    root regclass := coalesce(pg_partition_root(rel), rel);
    member sherd.members := (SELECT m FROM sherd.members m WHERE relation = rel);
    top sherd.members := (SELECT m FROM sherd.members m WHERE relation = root);
    tenant int := sherd.tenant_group(root);
BEGIN
    IF member.key_attnum IS NOT NULL AND sherd.key_name(rel) IS NULL THEN
        PERFORM sherd.refuse(format('cannot drop the distribution column of table %s', rel),
                             'First choose another with alter_distributed_table, or call undistribute_table.');
    ELSIF member.state = 'leaving' THEN
        RETURN;
    ELSIF rel = root AND (tenant IS NOT NULL OR sherd.is_tenant(member.group_id)) AND member.group_id IS DISTINCT FROM tenant
          AND (member.state <> 'settled' AND sherd.is_tenant(member.group_id)) IS NOT TRUE THEN -- or else sherd.join_tenant has just placed it
        PERFORM sherd.follow_schema(rel, tenant);
    ELSIF member.relation IS NULL AND top.relation IS NOT NULL THEN
        PERFORM sherd.enrol(rel, top.group_id, sherd.key_name(root));
    ELSIF member.relation IS NULL AND sherd.keeps_snapshot() THEN
        -- This fails if the table was placed after the snapshot was taken.
        INSERT INTO sherd.members VALUES (root) ON CONFLICT DO NOTHING;
        DELETE FROM sherd.members WHERE relation = root;
    ELSIF member.relation IS NULL THEN
        RETURN;
    ELSIF rel = root THEN
        INSERT INTO sherd.tables SELECT rel, member.group_id, member.key_attnum WHERE NOT EXISTS (SELECT FROM sherd.tables WHERE relation = rel);
    ELSIF member.group_id = top.group_id AND sherd.key_name(rel) IS NOT DISTINCT FROM sherd.key_name(root) THEN
        DELETE FROM sherd.tables WHERE relation = rel;
    ELSE
        PERFORM sherd.refuse(format('table %s cannot be a partition of %s, which is placed differently', rel, root),
                             format('Call undistribute_table(%L) first.', rel));
    END IF;
END $$;

-- Drops those of the groups that have no member and no schema, and returns them.
CREATE FUNCTION sherd.drop_empty(candidates int[]) RETURNS int[]
LANGUAGE plpgsql AS $$
DECLARE
    emptied int[];
BEGIN
    IF cardinality(array_remove(candidates, NULL)) > 0 IS NOT TRUE THEN
        RETURN '{}';
    END IF;
    -- A group that another transaction is joining is locked, and stays.
    emptied := ARRAY(SELECT group_id FROM sherd.groups g WHERE group_id = ANY (candidates) AND NOT sherd.is_tenant(group_id)
                     AND NOT EXISTS (SELECT FROM sherd.members m WHERE m.group_id = g.group_id) FOR UPDATE SKIP LOCKED);
    WITH gone AS (DELETE FROM sherd.groups g WHERE group_id = ANY (emptied)
                  AND NOT EXISTS (SELECT FROM sherd.members m WHERE m.group_id = g.group_id) RETURNING group_id)
    SELECT ARRAY(TABLE gone) INTO emptied;
    RETURN emptied;
END $$;

-- Forgets tables, and returns the groups that went with them.
CREATE FUNCTION sherd.forget(relations regclass[]) RETURNS int[]
LANGUAGE plpgsql AS $$
DECLARE
    groups int[];
BEGIN
    IF relations = '{}' THEN
        RETURN '{}';
    END IF;
    DELETE FROM sherd.tables WHERE relation = ANY (relations);
    WITH gone AS (DELETE FROM sherd.members WHERE relation = ANY (relations) RETURNING group_id)
    SELECT array_agg(DISTINCT group_id) INTO groups FROM gone;
    RETURN sherd.drop_empty(groups);
END $$;

-- An enum key hashes its label, so rows move when one is renamed.
CREATE FUNCTION sherd.follow_labels() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM sherd.groups WHERE key_type >= 16384) THEN
        RETURN;
    END IF;
    PERFORM sherd.hold(relation), sherd.regroup(relation, group_id, sherd.key_name(relation))
    FROM (SELECT relation, group_id FROM sherd.groups JOIN sherd.tables USING (group_id)
          WHERE key_labels <> '{}' AND NOT key_labels <@ sherd.labels(key_type) ORDER BY relation) t;
    UPDATE sherd.groups SET key_labels = sherd.labels(key_type) WHERE key_type::oid >= 16384 AND key_labels <> sherd.labels(key_type);
END $$;

-- Rows that were committed after the transaction's snapshot would be left behind.
CREATE FUNCTION sherd.check_movable(rel regclass, was text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF sherd.keeps_snapshot() AND (was <> 'joining' OR pg_relation_size(rel) > 0 OR sherd.has_chunks(rel))
       AND (SELECT age(xmin) > 0 FROM pg_attribute WHERE attrelid = rel AND attname = 'ctid') THEN
        PERFORM sherd.refuse(format('cannot move the rows of table %s at isolation level %s', rel, upper(current_setting('transaction_isolation'))),
                             'Use a READ COMMITTED transaction.');
    END IF;
END $$;

-- A crash of the home node would start an unlogged sequence again, while the workers keep their rows.
CREATE FUNCTION sherd.log_sequences(relations regclass[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM sherd.run_unwatched(format('ALTER SEQUENCE %s SET LOGGED', s.oid::regclass))
    FROM sherd.members JOIN pg_depend ON (refclassid, refobjid, classid) = ('pg_class'::regclass, relation, 'pg_class'::regclass)
    JOIN pg_class s ON s.oid = objid WHERE relation = ANY (relations) AND relkind = 'S' AND relpersistence = 'u';
END $$;

-- One table of a layout. move is the way that its rows must go, if it has any.
CREATE FUNCTION sherd.describe_table(rel regclass, move text) RETURNS json
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT json_build_object(
            'Name', rel::text, 'Packed', CASE WHEN sherd.side_table(rel) IS NOT NULL THEN ARRAY[(SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname] END,
            'Placement', sherd.placement(rel), 'Group', m.group_id, 'Keyless', g.key_type = 0, 'Ranged', g.method = 'r',
            -- The guards of a table with no key go by a column that makes no difference.
            'Key', CASE WHEN g.key_type = 0 THEN (SELECT sherd.stored_columns(rel) LIMIT 1) ELSE k.attname END,
            'KeyType', CASE WHEN k.attname IS NOT NULL THEN sherd.describe_type(k.atttypid, k.atttypmod) END, 'GroupType', g.key_type::oid::int8,
            'Move', CASE WHEN relkind = 'r' AND (move <> 'out' OR sherd.has_chunks(rel) OR pg_relation_size(rel) > 0 AND (k.attnotnull IS FALSE OR NOT sherd.all_at_home(m.group_id)))
                         THEN move END,
            'Columns', ARRAY(SELECT sherd.stored_columns(rel)),
            'Forced', relforcerowsecurity,
            'Always', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = rel AND attidentity = 'a' AND NOT attisdropped),
            'Switches', s.every,
            -- A copy only takes rows that the home node has checked and acted on. What is
            -- left for it to do is to look after the distributed tables that refer to it.
            'CopySwitches', s.outward)
        FROM pg_class c
        LEFT JOIN sherd.members m ON m.relation = rel LEFT JOIN sherd.groups g USING (group_id)
        LEFT JOIN pg_attribute k ON k.attrelid = rel AND k.attnum = m.key_attnum,
        LATERAL (SELECT json_object_agg(id, state), json_object_agg(id, state) FILTER (
                            WHERE EXISTS (SELECT FROM sherd.members o WHERE o.relation = other AND o.group_id IS NOT NULL))
                 FROM sherd.switches(rel)) s (every, outward)
        WHERE c.oid = rel);
END $$;

-- For each group, the second argument of sherd.set_owned, with that of sherd.set_blocks as its Spans.
CREATE FUNCTION sherd.describe_owners(groups int[]) RETURNS json
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT coalesce(json_object_agg(group_id, coalesce(owners, '{}') || jsonb_strip_nulls(jsonb_build_object('Spans', spans))), '{}') FROM (
                SELECT group_id, jsonb_object_agg(node_id, hashes) FROM (
                    SELECT group_id, node_id, range_agg(CASE WHEN transit IS NULL THEN int8range(min_hash, max_hash, '[]')
                                                             ELSE int8range(sherd.leaving(min_hash), sherd.leaving(max_hash), '[]') END)
                    FROM sherd.pieces() WHERE group_id = ANY (groups) GROUP BY 1, 2) n (group_id, node_id, hashes)
                GROUP BY 1) g (group_id, owners) RIGHT JOIN sherd.groups listed USING (group_id) WHERE group_id = ANY (groups));
END $$;

-- A layout is what sherd.arrange carries out: tables, and the hashes that each
-- node owns in their groups. moves maps a table's OID to the way that its rows go.
CREATE FUNCTION sherd.describe_layout(relations regclass[], moves jsonb, dropped_groups int[]) RETURNS json
LANGUAGE plpgsql AS $$
BEGIN
    RETURN json_build_object(
        'Tables', ARRAY(SELECT sherd.describe_table(r, moves ->> r::oid::text) FROM (SELECT DISTINCT unnest(relations) ORDER BY 1) u (r)),
        'Groups', sherd.describe_owners(ARRAY(SELECT DISTINCT group_id FROM sherd.members WHERE relation = ANY (relations))),
        'DroppedGroups', dropped_groups);
END $$;

CREATE FUNCTION sherd.survey(secret uuid, touched text[]) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    locked oid[] := sherd.locked_relations();
    relations regclass[] := ARRAY(SELECT r FROM unnest(touched) name, to_regclass(name) r WHERE r IS NOT NULL
                                  ORDER BY (SELECT count(*) FROM pg_partition_ancestors(r)), r);
    dropped regclass[] := ARRAY(SELECT relation FROM sherd.eras WHERE relation = ANY (locked::regclass[])
                                AND NOT EXISTS (SELECT FROM pg_class WHERE oid = relation));
    dropped_groups int[];
    left_groups int[];
    moving regclass[];
    moves jsonb;
BEGIN
    PERFORM sherd.admit(secret);
    dropped_groups := sherd.forget(dropped);
    DELETE FROM sherd.eras WHERE relation = ANY (dropped);
    DELETE FROM sherd.storage_options WHERE relation = ANY (locked::regclass[]) AND NOT EXISTS (SELECT FROM pg_class WHERE oid = relation);
    PERFORM sherd.follow(r) FROM unnest(relations) r;
    PERFORM sherd.follow_labels();
    SELECT array_agg(relation), array_agg(former_group), jsonb_object_agg(relation::oid,
               CASE WHEN state = 'joining' THEN 'out' WHEN state = 'shifting' THEN 'across' WHEN group_id IS NULL THEN 'drop' ELSE 'in' END)
    INTO moving, left_groups, moves FROM sherd.members WHERE state <> 'settled';
    IF moving IS NOT NULL THEN
        PERFORM sherd.check_movable(relation, state) FROM sherd.members WHERE state <> 'settled';
        -- This fails if the snapshot shows ranges where they no longer are.
        PERFORM FROM sherd.ranges WHERE sherd.keeps_snapshot() AND group_id IN (SELECT group_id FROM sherd.members WHERE state <> 'settled') FOR SHARE;
        dropped_groups := dropped_groups || sherd.forget(ARRAY(SELECT relation FROM sherd.members WHERE state = 'leaving'));
        dropped_groups := dropped_groups || sherd.drop_empty(left_groups);
        INSERT INTO sherd.eras AS e SELECT unnest(moving) ON CONFLICT (relation) DO UPDATE SET era = e.era + 1;
        UPDATE sherd.members SET state = 'settled', former_group = NULL WHERE state <> 'settled';
        -- The switches of a reference table's copies depend on what refers to it.
        relations := relations || moving || ARRAY(SELECT relation FROM pg_constraint JOIN sherd.members ON relation = confrelid
                                                  WHERE conrelid = ANY (moving::oid[]) AND group_id IS NULL);
    END IF;
    PERFORM sherd.check_table(r) FROM (SELECT DISTINCT unnest(relations) ORDER BY 1) u (r);
    -- A new field changes the tables that store its composite type, without locking them.
    IF EXISTS (SELECT FROM pg_class c JOIN pg_type t ON t.oid = reltype WHERE c.oid = ANY (locked) AND CASE WHEN EXISTS (
                   SELECT FROM pg_depend WHERE refclassid = 'pg_type'::regclass AND refobjid IN (t.oid, typarray) AND deptype = 'n')
               THEN sherd.holds_oids(t.oid) END) THEN
        PERFORM sherd.check_types(relation) FROM sherd.members;
    END IF;
    PERFORM sherd.log_sequences(relations);
    IF EXISTS (SELECT FROM sherd.storage_options) THEN
        relations := relations || ARRAY(SELECT sherd.retyped_storage()::oid);
    END IF;
    PERFORM sherd.follow_storage(r) FROM (SELECT DISTINCT unnest(relations) ORDER BY 1) u (r);
    RETURN sherd.describe_layout(relations, moves, dropped_groups);
END $$;

-- The layout of every table, for a new node.
CREATE FUNCTION sherd.survey_all(secret uuid) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    PERFORM sherd.admit(secret);
    RETURN sherd.describe_layout(ARRAY(SELECT c.oid FROM pg_class c WHERE c.oid >= 16384 AND sherd.is_user_table(c)),
                                 (SELECT jsonb_object_agg(relation::oid, 'out') FROM sherd.members WHERE group_id IS NULL), '{}');
END $$;
