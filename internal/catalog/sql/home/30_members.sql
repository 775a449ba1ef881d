-- Every placed table and each of its partitions, as of the last DDL statement.
-- A member is joining, shifting to other nodes or leaving until the coordinator has moved its rows.
CREATE TABLE sherd.members (
    relation regclass PRIMARY KEY,
    group_id int REFERENCES sherd.groups,
    key_attnum smallint,
    state text NOT NULL DEFAULT 'joining' CHECK (state IN ('joining', 'settled', 'shifting', 'leaving')),
    former_group int
);
CREATE INDEX ON sherd.members (group_id);
CREATE INDEX ON sherd.members (state) WHERE state <> 'settled';

-- A shard is one member's part of one range. A reference table has one, with no range.
CREATE TABLE sherd.shards (
    shard_id bigint GENERATED ALWAYS AS IDENTITY (START 102008) PRIMARY KEY,
    relation regclass NOT NULL REFERENCES sherd.members ON DELETE CASCADE,
    min_hash int,
    UNIQUE (relation, min_hash)
);

-- The shards of append-distributed tables. target is set until the coordinator has moved one there or, if it is negative, dropped it.
CREATE TABLE sherd.loads (
    shard_id bigint PRIMARY KEY,
    relation regclass NOT NULL REFERENCES sherd.members ON DELETE CASCADE,
    node_id int NOT NULL REFERENCES sherd.nodes,
    low text,
    high text,
    row_count bigint NOT NULL DEFAULT 0, -- as loaded
    target int
);
CREATE INDEX ON sherd.loads (relation);

-- See sherd.follow_labels.
ALTER TABLE sherd.groups ADD COLUMN key_labels name[] NOT NULL DEFAULT '{}';

GRANT SELECT ON sherd.members, sherd.shards TO PUBLIC;
GRANT SELECT (shard_id, relation, node_id, target) ON sherd.loads TO PUBLIC;

CREATE FUNCTION sherd.labels(type oid) RETURNS name[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = type ORDER BY enumlabel);

-- A table and all its partitions, parents first.
CREATE FUNCTION sherd.tree(rel regclass) RETURNS SETOF regclass
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT relid FROM (SELECT relid, level FROM pg_partition_tree(rel) UNION SELECT rel, 0) t ORDER BY level, relid;
END;

CREATE FUNCTION sherd.key_name(rel regclass) RETURNS name
LANGUAGE sql STABLE
RETURN (SELECT attname FROM sherd.members JOIN pg_attribute ON attrelid = relation AND attnum = key_attnum
        WHERE relation = rel AND NOT attisdropped);

-- Makes members of a table and its partitions. A reference table has no group and no key.
CREATE FUNCTION sherd.enrol(rel regclass, joins int, key name) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    member regclass;
BEGIN
    FOR member IN SELECT sherd.tree(rel) LOOP
        INSERT INTO sherd.members VALUES (member, joins, (SELECT attnum FROM pg_attribute WHERE attrelid = member AND attname = key));
        INSERT INTO sherd.shards (relation, min_hash)
        SELECT member, min_hash FROM (SELECT) one LEFT JOIN sherd.ranges ON group_id = joins
        WHERE joins IS NULL OR min_hash IS NOT NULL ORDER BY min_hash;
    END LOOP;
END $$;

-- Gives a placed table and its partitions a group and a key, which may be the ones that
-- they have, and has their rows sorted out again. A shard whose range stays keeps its id.
CREATE FUNCTION sherd.regroup(rel regclass, joins int, key name) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    member regclass;
BEGIN
    FOR member IN SELECT sherd.tree(rel) LOOP
        UPDATE sherd.members SET former_group = coalesce(former_group, group_id), group_id = joins,
               key_attnum = (SELECT attnum FROM pg_attribute WHERE attrelid = member AND attname = key),
               state = CASE state WHEN 'settled' THEN 'shifting' ELSE state END
        WHERE relation = member;
        DELETE FROM sherd.loads WHERE relation = member;
        DELETE FROM sherd.shards WHERE relation = member AND min_hash NOT IN (SELECT min_hash FROM sherd.ranges WHERE group_id = joins);
        INSERT INTO sherd.shards (relation, min_hash) SELECT member, min_hash FROM sherd.ranges
        WHERE group_id = joins AND min_hash NOT IN (SELECT min_hash FROM sherd.shards WHERE relation = member) ORDER BY min_hash;
    END LOOP;
    UPDATE sherd.tables t SET group_id = joins, key_attnum = m.key_attnum FROM sherd.members m WHERE t.relation = rel AND m.relation = rel;
END $$;

-- Keeps nodes from being added until the transaction ends. Whatever must reach
-- every node takes this first; adding a node takes the same lock exclusively.
CREATE FUNCTION sherd.hold_nodes() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1936221554, 2);
    -- Adding a node updates this row, so a snapshot that misses the node fails here.
    IF sherd.keeps_snapshot() AND NOT current_setting('transaction_read_only')::boolean THEN
        PERFORM FROM sherd.nodes WHERE node_id = 0 FOR SHARE;
    END IF;
END $$;

-- What a partition's rows satisfy, as text that any session reads the same.
CREATE FUNCTION sherd.partition_bound(rel oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET DateStyle = ISO SET IntervalStyle = postgres
RETURN pg_get_partition_constraintdef(rel);
