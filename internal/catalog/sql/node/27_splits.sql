-- How aggregates that are not PostgreSQL's own are computed on the nodes and combined.

-- What sherd_split_aggregate has been told. Only the home node has rows.
CREATE TABLE sherd.splits (aggregate oid PRIMARY KEY, partial oid NOT NULL, combine oid NOT NULL, finish oid);
GRANT SELECT ON sherd.splits TO PUBLIC;

CREATE FUNCTION sherd.routine_name(routine oid) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT format('%s.%I', pronamespace::regnamespace, proname) FROM pg_proc WHERE oid = routine);

-- See catalog.Split. direct is how many of the last arguments go to the combining aggregate.
CREATE FUNCTION sherd.describe_split(p pg_proc) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(
        (SELECT json_build_object('Partial', sherd.routine_name(partial), 'Combine', sherd.routine_name(combine), 'Finish', sherd.routine_name(finish))
         FROM sherd.splits WHERE aggregate = p.oid
         AND (SELECT count(*) FROM unnest(ARRAY[partial, combine, finish]) used JOIN pg_proc ON oid = used) = num_nonnulls(partial, combine, finish)),
        (SELECT json_build_object('Partial', home || coalesce(partial, name), 'Carry', home || carry, 'Combine', home || coalesce(combine, name), 'Direct', direct)
         FROM (VALUES
             ('hll', 'hll_add_agg', NULL, NULL, 'hll_union_agg', 0), ('hll', 'hll_union_agg', NULL, NULL, NULL, 0),
             ('topn', 'topn_add_agg', NULL, NULL, 'topn_union_agg', 0), ('topn', 'topn_union_agg', NULL, NULL, NULL, 0),
             ('tdigest', 'tdigest', NULL, NULL, NULL, 0),
             ('tdigest', 'tdigest_percentile', 'tdigest', NULL, NULL, 1), ('tdigest', 'tdigest_percentile_of', 'tdigest', NULL, NULL, 1),
             ('tdigest', 'tdigest_avg', 'tdigest', NULL, NULL, 2), ('tdigest', 'tdigest_sum', 'tdigest', NULL, NULL, 2),
             -- A box has only a text form, which drops digits.
             ('postgis', 'st_extent', NULL, 'geometry', NULL, 0),
             ('postgis', 'st_union', NULL, NULL, NULL, 0), ('postgis', 'st_memunion', NULL, NULL, NULL, 0)
         ) r (extension, name, partial, carry, combine, direct), concat(p.pronamespace::regnamespace, '.') home
         WHERE name = p.proname AND (name <> 'st_union' OR p.pronargs = 1) AND EXISTS (
             SELECT FROM pg_depend JOIN pg_extension e ON e.oid = refobjid WHERE (classid, objid, deptype, extname) = ('pg_proc'::regclass::oid, p.oid, 'e', extension))));
END $$;
