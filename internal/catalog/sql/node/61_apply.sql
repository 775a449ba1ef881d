-- The statements that apply staged changes. They run under the session's search
-- path, for the sake of the user's own code, and so qualify every name.

CREATE FUNCTION sherd.staged(id bigint) RETURNS SETOF sherd.incoming
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM sherd.incoming WHERE xact = pg_current_xact_id() AND run = id;
END;

-- The condition that finds row t from its old image c.o, if a unique index gives one.
CREATE FUNCTION sherd.key_match(rel regclass) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT string_agg(format('t.%1$I OPERATOR(%2$s.%3$s) (c.o).%1$I', attname, oprnamespace::regnamespace, oprname), ' AND ')
        FROM pg_index CROSS JOIN generate_series(0, indnkeyatts - 1) i
        JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[i]
        JOIN pg_opclass c ON c.oid = indclass[i]
        JOIN pg_amop ON (amopfamily, amoplefttype, amoprighttype, amopstrategy) = (opcfamily, opcintype, opcintype, 3)
        JOIN pg_operator o ON o.oid = amopopr
        WHERE indrelid = rel AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND NOT indisexclusion
          AND attnotnull AND attgenerated = '' AND attcollation = indcollation[i] AND has_schema_privilege(oprnamespace, 'USAGE')
          -- The name must resolve to this very operator, and a domain does not pass for an enum.
          AND (atttypid = opcintype OR o.oid < 16384 AND (opcintype <> 'anyenum'::regtype OR EXISTS (SELECT FROM pg_enum WHERE enumtypid = atttypid)))
        GROUP BY indexrelid, indisprimary, indnkeyatts HAVING count(*) = indnkeyatts
        ORDER BY indisprimary DESC, indexrelid LIMIT 1);
END $$;

-- The stored columns of rel, each written after prefix.
CREATE FUNCTION sherd.column_list(rel regclass, prefix text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT string_agg(prefix || quote_ident(c), ', ') FROM sherd.stored_columns(rel) c);
END $$;

-- The query that pairs each updated or deleted row of a run with its ctid here. With
-- no key to go by, changes and rows that read the same are paired off one to one.
CREATE FUNCTION sherd.locate_query(rel regclass, target text, row_type text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    match text := sherd.key_match(rel);
    changes text := format('(SELECT seq, new_row, old_row::%s AS o FROM sherd.staged($1) WHERE old_row IS NOT NULL OFFSET 0) c', row_type);
BEGIN
    IF match IS NOT NULL THEN
        RETURN format('SELECT seq, new_row, (SELECT t.ctid FROM %s t WHERE %s) AS tid FROM %s', target, match, changes);
    END IF;
    RETURN format($q$
        SELECT pg_catalog.unnest(pg_catalog.array_agg(seq) FILTER (WHERE tid IS NULL)) AS seq,
               pg_catalog.unnest(pg_catalog.array_agg(new_row) FILTER (WHERE tid IS NULL)) AS new_row,
               pg_catalog.unnest(pg_catalog.array_agg(tid) FILTER (WHERE tid IS NOT NULL)) AS tid
        FROM (SELECT sherd.portable(ROW(%s)) COLLATE pg_catalog."C", seq, new_row, NULL FROM %s
              UNION ALL SELECT sherd.portable(ROW(%s)) COLLATE pg_catalog."C", NULL, NULL, t.ctid FROM %s t) u (image, seq, new_row, tid)
        GROUP BY image HAVING pg_catalog.bool_or(tid IS NULL)$q$,
        sherd.column_list(rel, '(c.o).'), changes, sherd.column_list(rel, 't.'), target);
END $$;

-- The statement that applies run $1 and returns how many rows it
-- wrote. Each step waits for the count of the one before. It deletes, then updates
-- in the home node's order, then inserts, so no unique index sees a clash that the
-- home node did not; and foreign keys act once, at its end, as they did there.
CREATE FUNCTION sherd.apply_statement(rel regclass, door text, deletes boolean, updates boolean, inserts boolean) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target text := coalesce(door, rel::text);
    row_type text := coalesce(door || '_row', rel::text);
    steps text[];
    counts text[] := '{0}';
    ready text := 'true';
BEGIN
    IF deletes OR updates THEN
        steps := steps || format('found AS MATERIALIZED (SELECT tid, new_row IS NULL AS gone, new_row::%s AS n FROM (%s) l WHERE seq IS NOT NULL ORDER BY seq)',
                                 row_type, sherd.locate_query(rel, target, row_type));
    END IF;
    IF deletes THEN
        steps := steps || format('d AS (DELETE FROM %s t USING found c WHERE t.ctid OPERATOR(pg_catalog.=) c.tid AND c.gone RETURNING 1)', target);
        counts := counts || '(SELECT pg_catalog.count(*) FROM d)'::text;
        ready := counts[cardinality(counts)] || ' IS NOT NULL';
    END IF;
    IF updates THEN
        steps := steps || format('u AS (UPDATE %s t SET (%s) = ROW(%s) FROM found c WHERE t.ctid OPERATOR(pg_catalog.=) c.tid AND NOT c.gone AND %s RETURNING 1)',
                                 target, sherd.column_list(rel, ''), sherd.column_list(rel, '(c.n).'), ready);
        counts := counts || '(SELECT pg_catalog.count(*) FROM u)'::text;
        ready := counts[cardinality(counts)] || ' IS NOT NULL';
    END IF;
    IF inserts THEN
        steps := steps || format('i AS (INSERT INTO %s (%s) SELECT %s FROM (SELECT new_row::%s AS n FROM sherd.staged($1) WHERE old_row IS NULL OFFSET 0) c WHERE %s RETURNING 1)',
                                 target, sherd.column_list(rel, ''), sherd.column_list(rel, '(c.n).'), row_type, ready);
        counts := counts || '(SELECT pg_catalog.count(*) FROM i)'::text;
    END IF;
    RETURN format('WITH %s SELECT %s', array_to_string(steps, ', '), array_to_string(counts, ' OPERATOR(pg_catalog.+) '));
END $$;

CREATE FUNCTION sherd.writes_freely(rel regclass) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN has_schema_privilege((SELECT relnamespace FROM pg_class WHERE oid = rel), 'USAGE') AND NOT row_security_active(rel)
       AND has_table_privilege(rel, 'SELECT') AND has_table_privilege(rel, 'INSERT')
       AND has_table_privilege(rel, 'UPDATE') AND has_table_privilege(rel, 'DELETE');
END $$;

CREATE FUNCTION sherd.check_applied(rel regclass, written bigint, size bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF written = size THEN
        RETURN;
    ELSIF sherd.keeps_snapshot() THEN
        RAISE serialization_failure USING MESSAGE = 'could not serialize access due to concurrent update';
    END IF;
    RAISE data_corrupted USING MESSAGE = format('a worker''s copy of reference table %s lacks rows that the home node has', rel),
        HINT = 'Call undistribute_table and then create_reference_table to copy it again.';
END $$;

-- The planner's settings leave it one way to join: through the changes, in order.
CREATE FUNCTION sherd.apply_changes() RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off
SET xmloption = content SET array_nulls = on AS $$
DECLARE
    run record;
    door pg_catalog.text;
    written bigint;
BEGIN
    FOR run IN SELECT * FROM sherd.runs() LOOP
        PERFORM sherd.lock_writers(run.rel);
        door := CASE WHEN NOT sherd.writes_freely(run.rel) THEN sherd.open_door(run.rel) END;
        EXECUTE sherd.apply_statement(run.rel, door, run.deletes, run.updates, run.inserts) INTO written USING run.id;
        PERFORM sherd.check_applied(run.rel, written, run.size);
    END LOOP;
    PERFORM sherd.clear_incoming();
END $$;
