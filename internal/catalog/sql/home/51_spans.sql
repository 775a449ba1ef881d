-- The functions that create, split and change the ranges of range-distributed tables. See node/44_spans.sql.

-- The start of the block that a hash is in.
CREATE FUNCTION sherd.start_of(hash int) RETURNS int
LANGUAGE sql IMMUTABLE RETURN hash & -65536;

-- The SQL for a value of a group's key as it is compared with the bounds.
CREATE FUNCTION sherd.compared_sql(value text, grp int) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
RETURN (SELECT format('%s::%s%s', value, format_type(CASE WHEN key_type = ANY ('{int2,int4}'::regtype[]) THEN 'int8'::regtype ELSE key_type END, -1),
                      ' COLLATE ' || nullif(key_collation, 0)::regcollation::text)
        FROM sherd.groups WHERE group_id = grp);

CREATE FUNCTION sherd.show_span(s sherd.spans) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN s.active THEN format('%s%s,%s%s', CASE WHEN s.low_open OR s.low IS NULL THEN '(' ELSE '[' END, s.low, s.high,
                                      CASE WHEN s.high_open OR s.high IS NULL THEN ')' ELSE ']' END) END;

-- Checks a group's spans, and works out what sherd.block needs of them.
CREATE FUNCTION sherd.index_spans(grp int) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    bounds text[];
    starts int[];
    firsts int[];
    lasts int[];
    blocks int[];
    shown text;
BEGIN
    EXECUTE format($q$
        WITH ends AS (SELECT start, upper, bound, dense_rank() OVER (ORDER BY %s)::int AS i
                      FROM sherd.spans, LATERAL (VALUES (false, low), (true, high)) e (upper, bound) WHERE group_id = $1 AND active AND bound IS NOT NULL)
        SELECT ARRAY(SELECT min(bound) FROM ends GROUP BY i ORDER BY i), array_agg(s.start ORDER BY s.start),
               array_agg(coalesce(2 * l.i - 1 + low_open::int, 0) ORDER BY s.start),
               array_agg(coalesce(2 * h.i - 1 - high_open::int, 2 * (SELECT max(i) FROM ends), 0) ORDER BY s.start)
        FROM sherd.spans s LEFT JOIN ends l ON l.start = s.start AND NOT l.upper LEFT JOIN ends h ON h.start = s.start AND h.upper
        WHERE group_id = $1 AND active$q$, sherd.compared_sql('bound', grp)) INTO bounds, starts, firsts, lasts USING grp;
    blocks := array_fill(-2147483648, ARRAY[2 * cardinality(bounds) + 1]);
    FOR i IN 1..coalesce(cardinality(starts), 0) LOOP
        IF firsts[i] > lasts[i] THEN
            shown := (SELECT sherd.show_span(s) FROM sherd.spans s WHERE (group_id, start) = (grp, starts[i]));
            RAISE invalid_parameter_value USING MESSAGE = format('the range %s is empty', shown);
        END IF;
        FOR place IN firsts[i] + 1..lasts[i] + 1 LOOP
            IF blocks[place] <> -2147483648 THEN
                shown := (SELECT string_agg(sherd.show_span(s), ' and ') FROM sherd.spans s WHERE group_id = grp AND start IN (starts[i], blocks[place]));
                RAISE invalid_object_definition USING MESSAGE = format('the ranges %s overlap', shown);
            END IF;
            blocks[place] := starts[i];
        END LOOP;
    END LOOP;
    UPDATE sherd.groups SET spans = jsonb_build_object('Bounds', bounds, 'Blocks', blocks), edition = nextval('sherd.stamps') WHERE group_id = grp;
END $$;

-- The coordinator calls it once the statement has made all its changes. Returns the argument of sherd.redraw.
CREATE FUNCTION sherd.settle_spans(secret uuid, grp int) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret), sherd.index_spans(grp);
    RETURN sherd.describe_owners(ARRAY[grp]);
END $$;

-- Precedes a change to the spans of a table's group, and returns that.
CREATE FUNCTION sherd.claim_spans(rel regclass) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    grp int;
BEGIN
    PERFORM sherd.check_mover(group_id) FROM sherd.members JOIN sherd.groups USING (group_id) WHERE relation = rel AND method = 'r';
    IF NOT FOUND THEN
        RAISE wrong_object_type USING MESSAGE = format('table %s is not range-distributed', rel);
    ELSIF sherd.keeps_snapshot() THEN
        PERFORM sherd.refuse(format('cannot change ranges at isolation level %s', upper(current_setting('transaction_isolation'))), 'Use a READ COMMITTED transaction.');
    END IF;
    PERFORM pg_advisory_xact_lock(1936221554, 2);
    grp := (SELECT group_id FROM sherd.members WHERE relation = rel);
    PERFORM sherd.check_at_rest(grp, min_hash) FROM sherd.moves JOIN sherd.jobs USING (job_id) WHERE finished_at IS NULL AND group_id = grp;
    PERFORM sherd.request('redraw', grp) WHERE NOT EXISTS (SELECT FROM sherd.requests WHERE (xact, kind, node_id) = (pg_current_xact_id(), 'redraw', grp));
    RETURN grp;
END $$;

-- A bound as text that any session reads the same.
CREATE FUNCTION sherd.read_bound(grp int, value text) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    EXECUTE format('SELECT sherd.portable(%s)', sherd.compared_sql('$1', grp)) INTO value USING value;
    RETURN value;
END $$;

-- The start of a block that is not in use. Those that follow each other lie in different lanes.
CREATE FUNCTION sherd.free_block(grp int) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    used int := (SELECT count(*) FROM sherd.spans WHERE group_id = grp);
BEGIN
    IF used >= 64000 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'a table can have at most 64000 ranges';
    END IF;
    RETURN (SELECT (n % 256 - 128) * 16777216 + n / 256 * 65536 FROM generate_series(1, used + 1) n
            EXCEPT SELECT start FROM sherd.spans WHERE group_id = grp LIMIT 1);
END $$;

CREATE FUNCTION sherd.shard_at(rel regclass, hash int) RETURNS bigint
LANGUAGE sql STABLE
RETURN (SELECT shard_id FROM sherd.shards JOIN sherd.members USING (relation) JOIN sherd.ranges USING (group_id, min_hash)
        WHERE relation = rel AND hash BETWEEN min_hash AND max_hash);

CREATE FUNCTION sherd.add_shards(grp int, start int) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO sherd.shards (relation, min_hash) SELECT relation, min_hash FROM sherd.members JOIN sherd.ranges USING (group_id)
    WHERE group_id = grp AND min_hash BETWEEN start AND start + 65535 ORDER BY min_hash, relation;
END;

CREATE FUNCTION sherd.check_node(node int) RETURNS int
LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM sherd.nodes WHERE node_id = node) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('node %s is not an active primary', node), HINT = 'Add it with citus_add_node.';
    END IF;
    RETURN node;
END $$;

-- Returns the table's shard. With no node, it goes to the one that has the fewest.
CREATE FUNCTION sherd.add_span(rel regclass, low text, high text, bounds text, active boolean, node int) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grp int := sherd.claim_spans(rel);
    start int := sherd.free_block(grp);
BEGIN
    IF (bounds IN ('[)', '[]', '(]', '()')) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'bounds must be one of [), [], (] and ()';
    END IF;
    INSERT INTO sherd.spans VALUES (grp, start, sherd.read_bound(grp, low), sherd.read_bound(grp, high), bounds LIKE '(_', bounds LIKE '_)', active);
    INSERT INTO sherd.ranges VALUES (grp, start, start + 65535, coalesce(sherd.check_node(node), (
        SELECT n FROM unnest(sherd.takers()) WITH ORDINALITY u (n, i) ORDER BY (SELECT count(*) FROM sherd.ranges WHERE (group_id, node_id) = (grp, n)), i LIMIT 1)));
    UPDATE sherd.groups SET filled = nextval('sherd.stamps') WHERE group_id = grp;
    PERFORM sherd.add_shards(grp, start);
    RETURN sherd.shard_at(rel, start);
END $$;

CREATE FUNCTION pg_catalog.sherd_create_range(
    table_name regclass, from_value anycompatible, to_value anycompatible, node_id int DEFAULT NULL, bounds text DEFAULT '[)') RETURNS bigint
LANGUAGE sql AS 'SELECT sherd.add_span($1, sherd.portable($2), sherd.portable($3), $5, true, $4)';

CREATE FUNCTION pg_catalog.sherd_create_value_range(table_name regclass, value anycompatible, node_id int DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF value IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'the value of a range cannot be NULL';
    END IF;
    RETURN sherd.add_span(table_name, sherd.portable(value), sherd.portable(value), '[]', true, node_id);
END $$;

-- Cuts the span that covers a value in two, just before or after it. No row moves. Returns the start of the upper part.
CREATE FUNCTION sherd.cut_span(rel regclass, value text, after boolean) RETURNS int
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grp int := sherd.claim_spans(rel);
    upper int := sherd.free_block(grp);
    was sherd.spans;
BEGIN
    PERFORM sherd.index_spans(grp);
    value := sherd.read_bound(grp, value);
    SELECT * INTO was FROM sherd.spans WHERE (group_id, start) = (grp, sherd.start_of(sherd.hash_of(rel, value)));
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING MESSAGE = format('no range of table %s covers the value %s', rel, coalesce(value, 'NULL'));
    END IF;
    UPDATE sherd.spans SET high = value, high_open = NOT after WHERE (group_id, start) = (grp, was.start);
    INSERT INTO sherd.spans VALUES (grp, upper, value, was.high, after, was.high_open, true);
    INSERT INTO sherd.ranges SELECT grp, upper | (min_hash & 65535), upper | (max_hash & 65535), node_id, stamp
    FROM sherd.ranges WHERE group_id = grp AND sherd.start_of(min_hash) = was.start;
    PERFORM sherd.add_shards(grp, upper), sherd.index_spans(grp);
    -- Chunks know the hashes that their rows had.
    PERFORM sherd.resettle(grp) WHERE EXISTS (SELECT FROM sherd.members WHERE group_id = grp AND sherd.side_table(relation) IS NOT NULL);
    RETURN upper;
END $$;

CREATE FUNCTION sherd.move_span(rel regclass, start int, node int) RETURNS void
LANGUAGE sql STRICT
BEGIN ATOMIC
    SELECT sherd.order_move('move', group_id, min_hash, node) FROM sherd.members JOIN sherd.ranges USING (group_id)
    WHERE relation = rel AND sherd.start_of(min_hash) = start AND node_id <> node;
END;

CREATE FUNCTION pg_catalog.sherd_split_range(table_name regclass, at_value anycompatible, node_id int DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    upper int := sherd.cut_span(table_name, sherd.portable(at_value), false);
BEGIN
    PERFORM sherd.move_span(table_name, upper, node_id);
    RETURN sherd.shard_at(table_name, upper);
END $$;

-- citus_split_shard_by_split_points for a span. Each point is the last value of its part.
CREATE FUNCTION sherd.split_span(rel regclass, start int, points text[], nodes int[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    starts int[] := ARRAY[start];
    point text;
BEGIN
    FOREACH point IN ARRAY points LOOP
        IF sherd.start_of(sherd.hash_of(rel, point)) IS DISTINCT FROM starts[cardinality(starts)] THEN
            RAISE invalid_parameter_value USING MESSAGE = format('invalid split point %s', coalesce(point, 'NULL')),
                HINT = 'Split points must rise, and lie within the shard''s range.';
        END IF;
        starts := starts || sherd.cut_span(rel, point, true);
    END LOOP;
    PERFORM sherd.move_span(rel, part, node) FROM unnest(starts, nodes) u (part, node);
END $$;

-- isolate_tenant_to_new_shard for a span.
CREATE FUNCTION sherd.isolate_value(rel regclass, value text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    s sherd.spans := (SELECT p FROM sherd.members JOIN sherd.spans p USING (group_id) WHERE relation = rel AND start = sherd.start_of(sherd.hash_of(rel, value)));
    bound text := sherd.read_bound(s.group_id, value);
BEGIN
    IF s.low = bound AND s.high = bound THEN
        RAISE invalid_parameter_value USING MESSAGE = format('table %s has already been isolated for the given value', rel);
    END IF;
    PERFORM sherd.cut_span(rel, value, false) WHERE s.low IS DISTINCT FROM bound;
    PERFORM sherd.cut_span(rel, value, true) WHERE s.high IS DISTINCT FROM bound;
END $$;

-- Has the coordinator put each row of a group where the spans now say, with the tables locked. It fails if one has no place.
CREATE FUNCTION sherd.resettle(grp int) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM sherd.claim(relation), sherd.regroup(relation, grp, sherd.key_name(relation)) FROM (SELECT relation FROM sherd.tables WHERE group_id = grp ORDER BY 1) t;
END $$;

CREATE FUNCTION sherd.drop_span(rel regclass, start int) RETURNS void
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grp int := sherd.claim_spans(rel);
BEGIN
    DELETE FROM sherd.spans s WHERE (group_id, s.start) = (grp, $2);
    DELETE FROM sherd.ranges WHERE group_id = grp AND sherd.start_of(min_hash) = $2;
    PERFORM sherd.resettle(grp);
END $$;

-- An UPDATE of pg_dist_shard, which is how Citus sets a range's bounds. The shard takes rows once it has both.
CREATE FUNCTION sherd.set_bounds() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grp int;
    was sherd.spans;
BEGIN
    IF (NEW.logicalrelid, NEW.shardid, NEW.shardstorage) IS DISTINCT FROM (OLD.logicalrelid, OLD.shardid, OLD.shardstorage) THEN
        PERFORM sherd.refuse('only shardminvalue and shardmaxvalue of pg_dist_shard can be changed', 'Use the management functions.');
    ELSIF EXISTS (SELECT FROM sherd.loads WHERE shard_id = OLD.shardid) THEN
        RAISE NOTICE 'the bounds of shard % follow its rows', OLD.shardid;
        RETURN OLD;
    END IF;
    grp := sherd.claim_spans(OLD.logicalrelid);
    SELECT * INTO was FROM sherd.spans WHERE (group_id, start) = (grp, sherd.start_of((sherd.range_of(OLD.shardid)).min_hash));
    UPDATE sherd.spans SET low = sherd.read_bound(grp, NEW.shardminvalue), low_open = low_open AND NEW.shardminvalue IS NOT DISTINCT FROM low,
           high = sherd.read_bound(grp, NEW.shardmaxvalue), high_open = high_open AND NEW.shardmaxvalue IS NOT DISTINCT FROM high,
           active = active OR num_nulls(NEW.shardminvalue, NEW.shardmaxvalue) = 0
    WHERE (group_id, start) = (grp, was.start);
    UPDATE sherd.groups SET filled = nextval('sherd.stamps') WHERE group_id = grp;
    PERFORM sherd.resettle(grp) WHERE was.active AND NEW IS DISTINCT FROM OLD;
    RETURN NEW;
END $$;

-- The group of a table that is to be range-distributed by itself. If it has rows, it starts with one span that covers everything.
CREATE FUNCTION sherd.new_range_group(rel regclass, key pg_attribute) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    id int := sherd.new_group(key, 1, false);
BEGIN
    -- PostgreSQL's own error names a type that has no order.
    EXECUTE format('SELECT %s ORDER BY 1', sherd.compared_sql('NULL', id));
    IF (SELECT bool_or(pg_relation_size(t) > 0 OR sherd.has_chunks(t)) FROM sherd.tree(rel) t) THEN
        INSERT INTO sherd.spans VALUES (id, sherd.free_block(id), NULL, NULL, false, false, true);
        UPDATE sherd.ranges r SET min_hash = start, max_hash = start + 65535 FROM sherd.spans s WHERE (r.group_id, s.group_id) = (id, id);
    ELSE
        DELETE FROM sherd.ranges WHERE group_id = id;
    END IF;
    UPDATE sherd.groups SET method = 'r' WHERE group_id = id;
    PERFORM sherd.index_spans(id);
    RETURN id;
END $$;
