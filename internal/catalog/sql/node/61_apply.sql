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
DECLARE
    x record;
    term text;
    terms text[];
BEGIN
    <<indexes>>
    FOR x IN SELECT indisprimary, indnkeyatts, indkey, indclass, indcollation FROM pg_index
             WHERE indrelid = rel AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND NOT indisexclusion
             ORDER BY indisprimary DESC, indexrelid LOOP
        IF NOT x.indisprimary THEN
            CONTINUE WHEN EXISTS (SELECT FROM pg_constraint WHERE conrelid = rel AND contype = 'n' AND NOT convalidated);
        END IF;
        terms := '{}';
        FOR i IN 0..x.indnkeyatts - 1 LOOP
            SELECT format('t.%1$I OPERATOR(%2$s.%3$s) (c.o).%1$I', attname, oprnamespace::regnamespace, oprname) INTO term
            FROM pg_attribute, pg_opclass class
            JOIN pg_amop ON (amopfamily, amoplefttype, amoprighttype, amopstrategy) = (opcfamily, opcintype, opcintype, 3) JOIN pg_operator o ON o.oid = amopopr
            WHERE attrelid = rel AND attnum = x.indkey[i] AND class.oid = x.indclass[i]
              AND attnotnull AND attgenerated = '' AND attcollation = x.indcollation[i] AND has_schema_privilege(oprnamespace, 'USAGE')
              -- The name must resolve to this very operator, and a domain does not pass for an enum.
              AND (atttypid = opcintype OR o.oid < 16384 AND (opcintype <> 'anyenum'::regtype OR EXISTS (SELECT FROM pg_enum WHERE enumtypid = atttypid)));
            CONTINUE indexes WHEN term IS NULL;
            terms := terms || term;
        END LOOP;
        RETURN array_to_string(terms, ' AND ');
    END LOOP;
    RETURN NULL;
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
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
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

-- Returns what runs a statement of sherd.apply_statement's for a run. The back end plans it once.
CREATE FUNCTION sherd.planned_once(query text, run bigint) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    handle pg_catalog.text := pg_catalog.concat('sherd_apply_', pg_catalog.left(pg_catalog.encode(pg_catalog.sha256(pg_catalog.textsend(query)), 'hex'), 32));
BEGIN
    -- The setting saves a look at all statements. It is lost in a rollback, and they are not.
    IF pg_catalog.strpos(pg_catalog.concat(pg_catalog.current_setting('sherd.planned', true)), handle) OPERATOR(pg_catalog.=) 0 THEN
        IF NOT EXISTS (SELECT FROM pg_catalog.pg_prepared_statements WHERE name OPERATOR(pg_catalog.=) handle) THEN
            EXECUTE pg_catalog.format('PREPARE %s (bigint) AS %s', handle, query);
        END IF;
        PERFORM pg_catalog.set_config('sherd.planned', pg_catalog.left(pg_catalog.concat(handle, pg_catalog.current_setting('sherd.planned', true)), 1000), false);
    END IF;
    RETURN pg_catalog.format('EXECUTE %s (%s)', handle, run);
END $$;

-- The planner's settings leave it one way to join: through the changes, in order.
CREATE FUNCTION sherd.apply_changes() RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off
SET plan_cache_mode = force_generic_plan SET xmloption = content SET array_nulls = on AS $$
DECLARE
    run record;
    door pg_catalog.text;
    query pg_catalog.text;
    written bigint;
BEGIN
    PERFORM sherd.follow_writers();
    FOR run IN SELECT * FROM sherd.runs() LOOP
        door := CASE WHEN NOT sherd.writes_freely(run.rel) THEN sherd.open_door(run.rel) END;
        query := sherd.apply_statement(run.rel, door, run.deletes, run.updates, run.inserts);
        query := CASE WHEN door IS NULL THEN sherd.planned_once(query, run.id) ELSE query END;
        written := NULL;
        -- The home node has taken these rows. A waiver edits the catalog, so it waits until one is turned down here.
        IF EXISTS (SELECT FROM sherd.doubtful_checks(run.rel)) THEN
            BEGIN
                EXECUTE query INTO written USING run.id;
            EXCEPTION WHEN check_violation THEN
                PERFORM sherd.waive_for_changes(run.rel);
            END;
        END IF;
        IF written IS NULL THEN
            EXECUTE query INTO written USING run.id;
        END IF;
        PERFORM sherd.check_applied(run.rel, written, run.size);
    END LOOP;
    PERFORM sherd.clear_incoming();
END $$;
