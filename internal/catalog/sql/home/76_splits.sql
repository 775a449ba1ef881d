-- Says that finish(combine(partial(...))), with partial over any parts of the rows, equals the aggregate. A NULL combine takes that back.
CREATE FUNCTION pg_catalog.sherd_split_aggregate(aggregate regprocedure, combine regprocedure, partial regprocedure DEFAULT NULL, finish regprocedure DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    whole pg_proc := (SELECT p FROM pg_proc p WHERE oid = $1);
    first pg_proc := (SELECT p FROM pg_proc p WHERE oid = coalesce($3, $1));
    second pg_proc := (SELECT p FROM pg_proc p WHERE oid = $2);
    last pg_proc := (SELECT p FROM pg_proc p WHERE oid = $4);
    fault text;
BEGIN
    IF whole.oid IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'aggregate cannot be NULL';
    ELSIF NOT pg_has_role(sherd.caller(), whole.proowner, 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of aggregate %s', $1);
    END IF;
    DELETE FROM sherd.splits s WHERE s.aggregate = $1 OR NOT EXISTS (SELECT FROM pg_proc WHERE oid = s.aggregate);
    PERFORM sherd.request('announce');
    IF $2 IS NULL THEN
        RETURN;
    END IF;
    fault := CASE
        WHEN whole.oid < 16384 THEN 'it is one of PostgreSQL''s own'
        WHEN EXISTS (SELECT FROM unnest(ARRAY[whole, first, second]) p
                     WHERE p.provariadic <> 0 OR NOT EXISTS (SELECT FROM pg_aggregate WHERE aggfnoid = p.oid AND aggkind = 'n'))
            THEN 'it, partial and combine must be aggregates that are neither ordered-set nor variadic'
        WHEN first.proargtypes <> whole.proargtypes THEN 'partial must take the same arguments'
        WHEN ARRAY(SELECT unnest(second.proargtypes)) <> ARRAY[first.prorettype] THEN format('combine must take one argument of type %s', first.prorettype::regtype)
        WHEN $4 IS NOT NULL AND (last.prokind <> 'f' OR last.proretset OR ARRAY(SELECT unnest(last.proargtypes)) <> ARRAY[second.prorettype])
            THEN format('finish must be a plain function of one argument of type %s', second.prorettype::regtype)
        WHEN coalesce(last.prorettype, second.prorettype) <> whole.prorettype THEN format('the result would not be of type %s', whole.prorettype::regtype) END;
    IF fault IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('cannot split aggregate %s: %s', $1, fault);
    END IF;
    INSERT INTO sherd.splits VALUES ($1, first.oid, $2, $4);
END $$;
