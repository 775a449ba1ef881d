-- The halves of the statistical aggregates. Those on floats use PostgreSQL's own
-- state, and its own function for combining two states.

CREATE AGGREGATE sherd.float8_state(float8) (
    SFUNC = float8_accum, COMBINEFUNC = float8_combine, STYPE = float8[], INITCOND = '{0,0,0}', PARALLEL = SAFE);
CREATE AGGREGATE sherd.float8_merge(float8[]) (
    SFUNC = float8_combine, STYPE = float8[], INITCOND = '{0,0,0}', PARALLEL = SAFE);
CREATE AGGREGATE sherd.regr_state(float8, float8) (
    SFUNC = float8_regr_accum, COMBINEFUNC = float8_regr_combine, STYPE = float8[], INITCOND = '{0,0,0,0,0,0}', PARALLEL = SAFE);
CREATE AGGREGATE sherd.regr_merge(float8[]) (
    SFUNC = float8_regr_combine, STYPE = float8[], INITCOND = '{0,0,0,0,0,0}', PARALLEL = SAFE);

-- var_pop, var_samp, stddev_pop or stddev_samp of exact numbers, from their count,
-- their sum and the sum of their squares, with the scale that PostgreSQL gives it.
CREATE FUNCTION sherd.deviation(name text, n numeric, total numeric, squares numeric) RETURNS numeric
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    degrees numeric := CASE WHEN name LIKE '%samp' THEN n - 1 ELSE n END;
    spread numeric := n * squares - total * total;
    variance numeric;
BEGIN
    IF degrees <= 0 THEN
        RETURN NULL;
    ELSIF spread = 'NaN' THEN
        RETURN spread;
    ELSIF spread <= 0 THEN
        RETURN 0;
    END IF;
    variance := spread / (n * degrees);
    IF name LIKE 'var%' THEN
        RETURN variance;
    END IF;
    -- The root is taken with digits to spare, so that it is rounded only once.
    RETURN round(sqrt(round(variance, scale(variance) + 30)), scale(variance));
END $$;

-- Some value of the group, for a column that has only one there and cannot be compared.
CREATE FUNCTION sherd.keep_first(anyelement, anyelement) RETURNS anyelement
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS 'SELECT $1';
CREATE AGGREGATE sherd.any_value(anyelement) (
    SFUNC = sherd.keep_first, COMBINEFUNC = sherd.keep_first, STYPE = anyelement, PARALLEL = SAFE);

-- Runs a query under the caller's snapshot, with parallel workers even if the caller is a write. $1 in it stands for arguments.
CREATE FUNCTION sherd.in_parallel(query text, arguments text[]) RETURNS SETOF record
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY EXECUTE query USING arguments;
END $$;
