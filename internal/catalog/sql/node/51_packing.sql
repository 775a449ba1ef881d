-- Turning the rows of a columnar table into chunks, and back. Only the coordinator can read and write a chunk's bytes.

-- Whoever needs rows to stay as they are takes this shared, and whoever adds chunks takes it exclusively.
CREATE FUNCTION sherd.packing_key(rel regclass) RETURNS int
LANGUAGE sql STABLE
RETURN coalesce(pg_partition_root(rel), rel)::oid::int;

-- Keeps rows from being packed until the transaction ends. For a check of unique keys, it fails if the
-- transaction's snapshot misses rows that have been packed.
CREATE FUNCTION sherd.hold_rows(secret uuid, schema name, name name, keys boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rel regclass := format('%I.%I', schema, name);
    leaf regclass;
BEGIN
    PERFORM sherd.admit(secret);
    EXECUTE format('LOCK TABLE ONLY %s IN ROW EXCLUSIVE MODE', rel);
    PERFORM pg_advisory_xact_lock_shared(1936221557, sherd.packing_key(rel));
    FOR leaf IN SELECT sherd.packed_leaves(rel) WHERE keys AND sherd.keeps_snapshot() LOOP
        EXECUTE format('SELECT FROM %s WHERE name = '''' AND chunk = %L FOR SHARE', sherd.side_table(leaf), repeat('0', 32));
    END LOOP;
END $$;

-- Precedes the thaw of all of a table's rows.
CREATE FUNCTION sherd.lock_for_thaw(secret uuid, rel text, mode text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    EXECUTE format('LOCK TABLE ONLY %s IN %s MODE', rel::regclass, mode);
END $$;

-- Follows the thaw of all of a table's rows.
CREATE FUNCTION sherd.check_thawed(secret uuid, rel text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    PERFORM sherd.check_chunks_seen(leaf) FROM sherd.packed_leaves(rel::regclass) leaf;
END $$;

-- Returns whether it has got the lock. It waits for it as long as lock_timeout says, or not at all.
CREATE FUNCTION sherd.hold_packing(secret uuid, rel text, wait boolean) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    EXECUTE format('LOCK TABLE ONLY %s IN ROW EXCLUSIVE MODE', rel::regclass);
    PERFORM pg_advisory_xact_lock(1936221557, sherd.packing_key(rel::regclass)) WHERE wait;
    RETURN pg_try_advisory_xact_lock(1936221557, sherd.packing_key(rel::regclass));
END $$;

-- How many rows each of some tables has unpacked, up to a limit, and whether a shard has many small chunks. One that is published must keep its rows.
CREATE FUNCTION sherd.survey_packing(secret uuid, rel text, most int, small int) RETURNS TABLE (schema name, name name, unpacked int, fragmented boolean)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    leaf regclass;
BEGIN
    PERFORM sherd.admit(secret);
    FOR leaf, schema, name IN
        SELECT c.oid, nspname, relname FROM (SELECT sherd.packed_tables() WHERE rel = '' UNION ALL SELECT sherd.packed_leaves(nullif(rel, '')::regclass) WHERE rel <> '') l (oid)
        JOIN pg_class c ON c.oid = l.oid JOIN pg_namespace n ON n.oid = relnamespace
        WHERE sherd.unpackable_here(c.oid) IS NOT TRUE
    LOOP
        EXECUTE format('SELECT (SELECT count(*) FROM (SELECT FROM ONLY %s LIMIT $1) r), EXISTS (SELECT FROM %s WHERE name = '''' AND row_count BETWEEN 1 AND $2 '
                       'GROUP BY min_hash >> 27 HAVING count(*) >= 8)', leaf, sherd.side_table(leaf)) INTO unpacked, fragmented USING most, small;
        RETURN NEXT;
    END LOOP;
END $$;

-- What can come about without a change to the table itself.
CREATE FUNCTION sherd.unpackable_here(rel oid) RETURNS boolean
LANGUAGE sql STABLE
RETURN CASE WHEN EXISTS (SELECT FROM pg_publication) THEN EXISTS (
    SELECT FROM pg_publication, pg_get_publication_tables(pubname::text) t WHERE t.relid = rel OR t.relid IN (SELECT pg_partition_ancestors(rel))) END;

-- Deletes rows and returns them, and sets off no trigger. With no limit, the caller has the table to itself.
CREATE FUNCTION sherd.take_rows(secret uuid, name text, most int) RETURNS SETOF record
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    rel regclass := name;
    role text;
BEGIN
    PERFORM sherd.admit(secret);
    role := sherd.silence(ARRAY[rel::oid], 8 | 32, true);
    IF most IS NULL THEN
        RETURN QUERY EXECUTE format('TABLE ONLY %s', rel);
        PERFORM sherd.run_unwatched(format('TRUNCATE ONLY %s', rel));
    ELSE
        RETURN QUERY EXECUTE format('DELETE FROM ONLY %s WHERE ctid = ANY (ARRAY(SELECT ctid FROM ONLY %1$s LIMIT %s)) RETURNING *', rel, most);
    END IF;
    PERFORM set_config('session_replication_role', role, true) WHERE role IS NOT NULL;
    EXECUTE format('UPDATE %s SET row_count = 0 WHERE name = '''' AND chunk = %L', sherd.side_table(rel), repeat('0', 32));
END $$;

-- Some columns of the rows that the transaction may have written.
CREATE FUNCTION sherd.new_rows(secret uuid, name text, columns name[], most int) RETURNS SETOF record
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
BEGIN
    PERFORM sherd.admit(secret);
    IF sherd.has_chunks(name::regclass) THEN
        RETURN QUERY EXECUTE format('SELECT true%s FROM ONLY %s WHERE age(xmin) <= 0 LIMIT %s',
                                    (SELECT string_agg(', ' || quote_ident(c), '' ORDER BY i) FROM unnest(columns) WITH ORDINALITY u (c, i)), name::regclass, most);
    END IF;
END $$;

-- Whether the caller can name a table, and insert any row into it.
CREATE FUNCTION sherd.can_restore(schema name, name name) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN has_schema_privilege(schema::text, 'USAGE') AND sherd.writes_freely(sherd.find_relation(schema, name));
END $$;

-- Precedes the INSERT of rows that come out of a chunk. Returns what to insert them into, which is a door if the caller could not
-- write the table freely (see sherd.open_door), and the argument for sherd.end_restore.
CREATE FUNCTION sherd.begin_restore(secret uuid, name text, door name, free boolean, OUT target text, OUT role text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    target := CASE WHEN free THEN name ELSE format('sherd.%I', door) END;
    PERFORM sherd.run_unwatched(format('CREATE VIEW %1$s AS TABLE ONLY %2$s; GRANT INSERT ON %1$s TO PUBLIC', target, name::regclass)) WHERE NOT free;
    role := coalesce(sherd.silence(ARRAY[name::regclass::oid], 4, true), '');
END $$;

CREATE FUNCTION sherd.end_restore(secret uuid, door name, role text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    PERFORM sherd.run_unwatched(format('DROP VIEW sherd.%I', door)) WHERE to_regclass(format('sherd.%I', door)) IS NOT NULL;
    PERFORM set_config('session_replication_role', role, true) WHERE role <> '';
END $$;

-- If grp is given, the node must own the hashes in that group.
CREATE FUNCTION sherd.put_chunk(secret uuid, name text, grp int, chunk uuid, row_count int, min_hash int, max_hash int, bytes int,
                                names name[], lows text[], highs text[], data bytea[])
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rel regclass := name;
BEGIN
    PERFORM sherd.admit(secret);
    PERFORM sherd.refuse_key(rel, 'its key', grp, hash) FROM unnest(ARRAY[min_hash, max_hash]) hash WHERE CASE WHEN grp > 0 THEN NOT sherd.keeps(grp, hash) END;
    IF (SELECT count(*) FILTER (WHERE attname = ANY (names)) <> count(*) OR count(*) <> cardinality(names)
        FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped) OR sherd.side_table(rel) IS NULL THEN
        RAISE serialization_failure USING MESSAGE = format('table %s was changed while its rows were packed', rel), HINT = 'Run the transaction again.';
    END IF;
    EXECUTE format('INSERT INTO %s SELECT '''', $1, $2, $3, $4, $5, NULL, NULL, NULL UNION ALL '
                   'SELECT n, $1, NULL, NULL, NULL, NULL, nullif(low, '''')::numeric, nullif(high, '''')::numeric, d FROM unnest($6, $7, $8, $9) u (n, low, high, d)', sherd.side_table(rel))
    USING chunk, row_count, min_hash, max_hash, bytes, names, lows, highs, data;
END $$;

-- Deletes a chunk and returns its rows, the one with no name first. It returns none if another transaction has deleted it.
CREATE FUNCTION sherd.take_chunk(secret uuid, rel text, id uuid)
RETURNS TABLE (name text, row_count int, min_hash int, max_hash int, bytes int, low text, high text, data bytea)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    take text;
BEGIN
    PERFORM sherd.admit(secret);
    take := format('DELETE FROM %s WHERE chunk = $1 AND name = ANY ($2) RETURNING name::text, row_count, min_hash, max_hash, bytes, low::text, high::text, data', sherd.side_table(rel::regclass));
    RETURN QUERY EXECUTE take USING id, ARRAY['']::name[];
    IF FOUND THEN
        RETURN QUERY EXECUTE take USING id, ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = rel::regclass AND attnum > 0);
    END IF;
END $$;

CREATE FUNCTION sherd.chunks_of(secret uuid, rel text) RETURNS TABLE (chunk uuid, row_count int, min_hash int, max_hash int, bytes int)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    PERFORM sherd.admit(secret);
    IF sherd.side_table(to_regclass(rel)) IS NOT NULL THEN
        RETURN QUERY EXECUTE format('SELECT chunk, row_count, min_hash, max_hash, bytes FROM %s WHERE name = '''' AND row_count > 0 ORDER BY chunk', sherd.side_table(rel::regclass));
    END IF;
END $$;

-- The columns that have been added since a table's chunks were made, each with the text of the value that older rows have.
CREATE FUNCTION sherd.unfilled_columns(secret uuid, rel text) RETURNS TABLE (name name, value text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    IF sherd.has_chunks(to_regclass(rel)) THEN
        RETURN QUERY EXECUTE format('SELECT attname, array_to_string(attmissingval, '''') FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped '
                                    'AND age(xmin) <= 0 AND NOT EXISTS (SELECT FROM %s WHERE name = attname)', sherd.side_table(rel::regclass)) USING rel::regclass;
    END IF;
END $$;

CREATE FUNCTION sherd.fill_column(secret uuid, rel text, name name, data bytea) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    EXECUTE format('INSERT INTO %s (name, chunk, data) SELECT $1, chunk, $2 FROM %1$s WHERE name = '''' AND row_count > 0', sherd.side_table(rel::regclass)) USING name, data;
END $$;

-- Follows TRUNCATE of tables.
CREATE FUNCTION sherd.clear_chunks(secret uuid, names text[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    side regclass;
BEGIN
    PERFORM sherd.admit(secret);
    FOR side IN SELECT s FROM unnest(names) name, sherd.side_table(to_regclass(name)) s WHERE s IS NOT NULL LOOP
        PERFORM sherd.run_unwatched(format('TRUNCATE %s', side));
        EXECUTE format('INSERT INTO %s (name, chunk, row_count) VALUES ('''', %L, 0)', side, repeat('0', 32));
    END LOOP;
END $$;
