-- Deciding which shards to move. All of it runs with the caller's rights, as a strategy's functions do.

-- For each node, the argument of sherd.weigh.
CREATE FUNCTION sherd.weighing() RETURNS TABLE (node int, tables json)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
        SELECT node_id, json_agg(json_build_object('schema', nspname, 'name', relname, 'grp', group_id, 'starts', starts,
                   'hash', sherd.placing_sql(quote_ident(attname), relation)))
        FROM (SELECT DISTINCT group_id, node_id FROM sherd.pieces()) p
        JOIN (SELECT group_id, array_agg(min_hash ORDER BY min_hash) AS starts FROM sherd.ranges GROUP BY 1) s USING (group_id)
        JOIN sherd.members USING (group_id) JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = relnamespace
        LEFT JOIN pg_attribute ON (attrelid, attnum) = (c.oid, key_attnum)
        WHERE relkind = 'r' GROUP BY node_id;
END $$;

-- The bytes in each range, as the coordinator has gathered them before the statement.
CREATE VIEW sherd.weights AS
SELECT grp AS group_id, min_hash, sum(bytes)::bigint AS bytes
FROM json_to_recordset(nullif(current_setting('sherd.weights', true), '')::json) w (grp int, min_hash int, bytes bigint) GROUP BY 1, 2;
GRANT SELECT ON sherd.weights TO PUBLIC;

CREATE FUNCTION sherd.base_cost() RETURNS bigint
LANGUAGE sql STABLE RETURN pg_size_bytes(coalesce(nullif(current_setting('citus.rebalancer_by_disk_size_base_cost', true), ''), '100MB'));

CREATE FUNCTION pg_catalog.citus_shard_cost_1(bigint) RETURNS float4 LANGUAGE sql IMMUTABLE RETURN 1;
CREATE FUNCTION pg_catalog.citus_node_capacity_1(int) RETURNS float4 LANGUAGE sql IMMUTABLE RETURN 1;
CREATE FUNCTION pg_catalog.citus_shard_allowed_on_node_true(bigint, int) RETURNS boolean LANGUAGE sql IMMUTABLE RETURN true;
CREATE FUNCTION pg_catalog.citus_shard_cost_by_disk_size(bigint) RETURNS float4 LANGUAGE sql STABLE STRICT
RETURN sherd.base_cost() + coalesce((SELECT bytes FROM sherd.weights JOIN sherd.range_of($1) USING (group_id, min_hash)), 0);

CREATE TABLE sherd.strategies (
    name name PRIMARY KEY,
    default_strategy boolean NOT NULL,
    shard_cost_function regproc NOT NULL,
    node_capacity_function regproc NOT NULL,
    shard_allowed_on_node_function regproc NOT NULL,
    default_threshold float4 NOT NULL,
    minimum_threshold float4 NOT NULL,
    improvement_threshold float4 NOT NULL
);
INSERT INTO sherd.strategies VALUES
    ('by_shard_count', false, 'citus_shard_cost_1', 'citus_node_capacity_1', 'citus_shard_allowed_on_node_true', 0, 0, 0),
    ('by_disk_size', true, 'citus_shard_cost_by_disk_size', 'citus_node_capacity_1', 'citus_shard_allowed_on_node_true', 0.1, 0.01, 0.5);
GRANT SELECT ON sherd.strategies TO PUBLIC;

CREATE VIEW sherd.pg_dist_rebalance_strategy AS TABLE sherd.strategies;

-- With no name, it is the default one.
CREATE FUNCTION sherd.strategy(wanted name) RETURNS sherd.strategies
LANGUAGE plpgsql STABLE AS $$
DECLARE
    chosen sherd.strategies := (SELECT s FROM sherd.strategies s WHERE coalesce(name = wanted, default_strategy));
BEGIN
    IF chosen.name IS NULL THEN
        RAISE undefined_object USING MESSAGE = format('could not find rebalance strategy with name %s', coalesce(wanted, 'default')),
            HINT = 'They are listed in pg_dist_rebalance_strategy.';
    END IF;
    PERFORM sherd.check_strategy(chosen);
    RETURN chosen;
END $$;

CREATE FUNCTION sherd.check_strategy(s sherd.strategies) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    wrong record;
BEGIN
    FOR wrong IN
        SELECT * FROM (VALUES ('shard_cost_function', s.shard_cost_function, 'bigint', 'real'), ('node_capacity_function', s.node_capacity_function, 'integer', 'real'),
                              ('shard_allowed_on_node_function', s.shard_allowed_on_node_function, 'bigint, integer', 'boolean')) v (what, f, takes, gives)
        WHERE NOT EXISTS (SELECT FROM pg_proc p WHERE p.oid = f AND oidvectortypes(proargtypes) = takes AND pg_get_function_result(p.oid) = gives)
    LOOP
        RAISE invalid_parameter_value USING MESSAGE = format('the %s of strategy %s must be a function that takes (%s) and returns %s', wrong.what, s.name, wrong.takes, wrong.gives);
    END LOOP;
    IF s.default_threshold < s.minimum_threshold THEN
        RAISE invalid_parameter_value USING MESSAGE = 'default_threshold cannot be smaller than minimum_threshold';
    END IF;
END $$;

CREATE FUNCTION pg_catalog.citus_add_rebalance_strategy(
    name name, shard_cost_function regproc, node_capacity_function regproc, shard_allowed_on_node_function regproc,
    default_threshold float4, minimum_threshold float4 DEFAULT 0, improvement_threshold float4 DEFAULT 0) RETURNS void
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s sherd.strategies := ROW($1, false, $2, $3, $4, $5, $6, $7);
BEGIN
    PERFORM sherd.check_admin(), sherd.check_strategy(s);
    INSERT INTO sherd.strategies VALUES (s.*);
END $$;

CREATE FUNCTION pg_catalog.citus_set_default_rebalance_strategy(name text) RETURNS void
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.check_admin(), sherd.strategy($1::name);
    UPDATE sherd.strategies s SET default_strategy = (s.name = $1);
END $$;

CREATE TYPE sherd.candidate AS (group_id int, min_hash int, node int, bytes bigint, cost float8, allowed int[], stays boolean);
CREATE TYPE sherd.step AS (group_id int, min_hash int, source int, target int, bytes bigint);

-- Evens out the cost of some shards for each node's capacity. No shard moves twice.
--
-- First the shards that cannot stay go, the costliest first. Then the fullest node gives to the
-- emptiest for as long as either is beyond the threshold, and the move narrows the gap between them
-- by enough. It gives the shard that has the fewest bytes for its cost.
CREATE FUNCTION sherd.even_out(shards sherd.candidate[], nodes int[], capacities float8[], threshold float8, improvement float8, drain_only boolean)
RETURNS SETOF sherd.step
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    loads float8[] := ARRAY(SELECT (SELECT coalesce(sum(cost), 0) FROM unnest(shards) WHERE node = n AND n = ANY (allowed)) FROM unnest(nodes) n);
    mean float8 := (SELECT sum(cost) FROM unnest(shards)) / (SELECT sum(c) FROM unnest(capacities) c);
    pick int;
    source int;
    target int;
    s sherd.candidate;
BEGIN
    FOR pick IN SELECT ordinality FROM unnest(shards) WITH ORDINALITY WHERE node <> ALL (allowed) AND NOT stays ORDER BY cost DESC, ordinality LOOP
        s := shards[pick];
        target := (SELECT j FROM generate_subscripts(nodes, 1) j WHERE nodes[j] = ANY (s.allowed) ORDER BY (loads[j] + s.cost) / capacities[j], j LIMIT 1);
        IF target IS NULL THEN
            RAISE object_not_in_prerequisite_state USING MESSAGE = format('a shard of co-location group %s is allowed on no node', s.group_id);
        END IF;
        loads[target] := loads[target] + s.cost;
        RETURN NEXT ROW(s.group_id, s.min_hash, s.node, nodes[target], s.bytes)::sherd.step;
    END LOOP;
    WHILE NOT drain_only LOOP
        SELECT c.ordinality, i, j INTO pick, source, target
        FROM unnest(shards) WITH ORDINALITY c, array_position(nodes, node) i, generate_subscripts(nodes, 1) j,
        LATERAL (SELECT loads[i] / capacities[i], loads[j] / capacities[j], (loads[i] - cost) / capacities[i], (loads[j] + cost) / capacities[j]
                ) u (high, low, lowered, raised)
        WHERE NOT stays AND cost > 0 AND node = ANY (allowed) AND nodes[j] = ANY (allowed) AND raised < high * (1 - 1e-9)
          AND (high > mean * (1 + threshold) OR low < mean * (1 - threshold))
          AND (raised <= lowered OR improvement = 0 OR (high - low) - (raised - lowered) >= improvement * greatest(high - lowered, raised - low))
        ORDER BY high DESC, low, bytes / nullif(cost, 0), cost DESC, c.ordinality, j LIMIT 1;
        EXIT WHEN NOT FOUND;
        s := shards[pick];
        s.stays := true;
        shards[pick] := s;
        loads[source] := loads[source] - s.cost;
        loads[target] := loads[target] + s.cost;
        RETURN NEXT ROW(s.group_id, s.min_hash, s.node, nodes[target], s.bytes)::sherd.step;
    END LOOP;
END $$;

CREATE FUNCTION sherd.answered(answer anyelement, asked text) RETURNS anyelement
LANGUAGE plpgsql AS $$
BEGIN
    IF answer IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = format('function %s of the strategy has returned NULL', asked);
    END IF;
    RETURN answer;
END $$;

-- The moves of a rebalance. It keeps the caller's search path, for the strategy's functions.
CREATE FUNCTION sherd.plan_moves(rel regclass, threshold float4, max_moves int, excluded bigint[], drain_only boolean, strategy name, improvement float4)
RETURNS SETOF sherd.step
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    s sherd.strategies := sherd.strategy(strategy);
    only_group int := (SELECT group_id FROM sherd.members WHERE relation = rel);
    nodes int[];
    capacities float8[];
    pool sherd.candidate[];
    steps sherd.step[] := '{}';
BEGIN
    IF rel IS NOT NULL AND only_group IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('table %s is not a distributed table', rel);
    ELSIF max_moves IS NULL OR excluded IS NULL OR drain_only IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'max_shard_moves, excluded_shard_list and drain_only cannot be NULL';
    ELSIF threshold < s.minimum_threshold THEN
        RAISE WARNING 'the threshold is below the minimum of strategy %, which is %', s.name, s.minimum_threshold;
    END IF;
    EXECUTE format('SELECT array_agg(n), array_agg(c) FROM unnest(sherd.takers()) n, sherd.answered(%s(n), %1$L) c WHERE c > 0', s.node_capacity_function) INTO nodes, capacities;
    IF nodes IS NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('strategy %s gives no node any capacity', s.name);
    END IF;
    -- The groups of a single shard are evened out together. A schema with no table has no shard to ask about.
    FOR pool IN EXECUTE format($q$
        SELECT array_agg(ROW(group_id, min_hash, node_id, coalesce(bytes, 0), greatest(%s, 0),
                             ARRAY(SELECT n FROM unnest($1) n WHERE CASE WHEN ids IS NULL THEN true ELSE sherd.answered(%s(ids[1], n), %2$L) END),
                             coalesce(ids && $2, false) OR group_id <> coalesce($3, group_id))::sherd.candidate ORDER BY group_id, min_hash)
        FROM sherd.ranges LEFT JOIN sherd.weights USING (group_id, min_hash)
        LEFT JOIN (SELECT group_id, min_hash, array_agg(shard_id ORDER BY relation) AS ids
                   FROM sherd.shards JOIN sherd.members USING (relation) GROUP BY 1, 2) s USING (group_id, min_hash)
        WHERE ids IS NOT NULL OR sherd.is_tenant(group_id)
        GROUP BY CASE WHEN (min_hash, max_hash) <> (-2147483648, 2147483647) THEN group_id END
        HAVING bool_or(group_id = coalesce($3, group_id)) ORDER BY min(group_id)$q$,
        CASE s.shard_cost_function WHEN 'pg_catalog.citus_shard_cost_by_disk_size'::regproc THEN 'sherd.base_cost() + coalesce(bytes, 0)'
             ELSE format('CASE WHEN ids IS NOT NULL THEN sherd.answered(%s(ids[1]), %1$L) END', s.shard_cost_function) END,
        s.shard_allowed_on_node_function) USING nodes, excluded, only_group
    LOOP
        steps := steps || ARRAY(SELECT step FROM sherd.even_out(pool, nodes, capacities, greatest(coalesce(threshold, s.default_threshold), s.minimum_threshold),
                                                                coalesce(improvement, s.improvement_threshold), drain_only) step);
    END LOOP;
    RETURN QUERY SELECT * FROM unnest(steps[:max_moves]);
END $$;
