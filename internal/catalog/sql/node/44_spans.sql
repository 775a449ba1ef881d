-- Range distribution. Each range of values, a span, has a block of 65,536 hashes, among which its keys
-- are spread. So guards, moves and locks work on it as on any other hashes. See shard/spans.go.

-- The place of a key among sorted bounds: 0 is below the first, 1 is at it, 2 is between it and the second, and so on.
-- Returns what blocks has for that place. It compares by the type's default order, whatever the search path.
CREATE FUNCTION sherd.block(key anycompatible, bounds anycompatiblearray, blocks int[]) RETURNS int
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    i int := pg_catalog.width_bucket(key, bounds);
BEGIN
    RETURN blocks[i OPERATOR(pg_catalog.+) i OPERATOR(pg_catalog.+) 1 OPERATOR(pg_catalog.-) coalesce(pg_catalog.width_bucket(bounds[i], ARRAY[key]), 0)];
END $$;

-- sherd.block_N is sherd.block for group N, as its guards call it.
CREATE FUNCTION sherd.set_blocks(grp int, spans jsonb) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.run_unwatched(format(
        'CREATE OR REPLACE FUNCTION sherd.block_%1$s(key anyelement) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS %2$L;'
        'GRANT EXECUTE ON FUNCTION sherd.block_%1$s TO PUBLIC', grp, format('BEGIN RETURN sherd.block(key, %s); END', sherd.block_arguments(spans))));
END $$;

-- The SQL for the last two arguments of sherd.block.
CREATE FUNCTION sherd.block_arguments(spans jsonb) RETURNS text
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
RETURN format('%L, %L', ARRAY(SELECT jsonb_array_elements_text(spans -> 'Bounds')), ARRAY(SELECT jsonb_array_elements_text(spans -> 'Blocks')));

-- Whether a hash is that of a key which no span of the group covers.
CREATE FUNCTION sherd.uncovered(grp int, hash int) RETURNS boolean
LANGUAGE sql STABLE
RETURN hash < -2147418112 AND to_regproc('sherd.block_' || grp) IS NOT NULL;

-- Brings the guards into line with new spans. groups is as sherd.describe_owners gives it.
CREATE FUNCTION sherd.redraw(secret uuid, groups jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    PERFORM sherd.set_owned(key::int, value), sherd.set_blocks(key::int, value -> 'Spans') FROM jsonb_each(groups);
END $$;
