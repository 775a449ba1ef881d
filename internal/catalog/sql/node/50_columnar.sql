-- Columnar tables. See package columnar.
--
-- The access method is PostgreSQL's own under another name, so such a table is an ordinary one for its recent
-- rows. The others lie in chunks, in its side table. As a member of an extension, the method stays out of dumps.
CREATE ACCESS METHOD columnar TYPE TABLE HANDLER heap_tableam_handler;
ALTER EXTENSION plpgsql ADD ACCESS METHOD columnar;

-- Only the home node has rows.
CREATE TABLE sherd.storage_options (
    relation regclass PRIMARY KEY,
    chunk_group_row_limit int NOT NULL,
    stripe_row_limit int NOT NULL,
    compression name NOT NULL,
    compression_level int NOT NULL
);
GRANT SELECT ON sherd.storage_options TO PUBLIC;

CREATE FUNCTION sherd.is_columnar(rel oid) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_class JOIN pg_am a ON a.oid = relam WHERE pg_class.oid = rel AND amname = 'columnar');

-- It has a row for each column of each chunk, and one with an empty name for the chunk itself. Its comment says which names the columns had.
CREATE FUNCTION sherd.side_table(rel oid) RETURNS regclass
LANGUAGE sql STABLE
RETURN to_regclass('sherd.columnar_' || rel);

-- Every table that has one.
CREATE FUNCTION sherd.packed_tables() RETURNS SETOF regclass
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT substr(relname, 10)::oid::regclass FROM pg_class
    WHERE relname >= 'columnar_0' AND relname < 'columnar_:' AND relnamespace = 'sherd'::regnamespace AND relkind = 'r';
END;

-- Those among a table and its partitions.
CREATE FUNCTION sherd.packed_leaves(rel oid) RETURNS SETOF regclass
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (SELECT relkind FROM pg_class WHERE oid = rel) <> 'p' THEN
        RETURN QUERY SELECT rel::regclass WHERE sherd.side_table(rel) IS NOT NULL;
    ELSIF EXISTS (SELECT FROM sherd.packed_tables()) THEN
        RETURN QUERY SELECT leaf FROM sherd.packed_tables() leaf WHERE rel IN (SELECT pg_partition_ancestors(leaf)) ORDER BY 1;
    END IF;
END $$;

-- The types of a table's columns, and those that they are made of.
CREATE FUNCTION sherd.types_within(rel oid) RETURNS SETOF oid
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH RECURSIVE parts (type) AS (
        SELECT atttypid FROM pg_attribute WHERE attrelid = rel AND attnum > 0
        UNION
        SELECT part FROM parts JOIN pg_type t ON t.oid = type, LATERAL (
            VALUES (typbasetype), (typelem) UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
            UNION ALL SELECT rngsubtype FROM pg_range WHERE type IN (rngtypid, rngmultitypid)) p (part))
    TABLE parts;
END;

-- Whether a stored expression may give another result for the same row one day.
CREATE FUNCTION sherd.may_change(expression pg_node_tree) RETURNS boolean
LANGUAGE sql STABLE
RETURN expression::text ~ '\{(SQLVALUEFUNCTION|COERCEVIAIO) ' OR EXISTS (
    SELECT FROM regexp_matches(expression::text, ':(?:op)?funcid (\d+)', 'g') id JOIN pg_proc p ON p.oid = id[1]::oid
    WHERE provolatile <> 'i' OR p.oid >= 16384 AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (p.tableoid, p.oid, 'e')));

-- Why a columnar table keeps all its rows as they are, or NULL. PostgreSQL would not see packed rows where these need it to.
CREATE FUNCTION sherd.unpackable(rel oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c pg_class := (SELECT t FROM pg_class t WHERE oid = rel);
BEGIN
    RETURN CASE
        WHEN current_setting('server_encoding') <> 'UTF8' THEN 'the database is not in UTF8'
        WHEN sherd.placement(rel) = 'reference' THEN 'it is a reference table'
        WHEN (sherd.append_key(rel)).attnum IS NOT NULL THEN 'it is append-distributed'
        WHEN EXISTS (SELECT FROM pg_trigger t JOIN pg_constraint k ON k.oid = tgconstraint
                     WHERE tgrelid IN (SELECT pg_partition_ancestors(rel) UNION SELECT rel) AND contype = 'f') THEN 'it has a foreign key, or one refers to it'
        WHEN EXISTS (SELECT FROM pg_trigger t WHERE tgrelid = rel AND (tgdeferrable OR tgenabled IN ('A', 'R') AND NOT sherd.is_guard(t)))
            THEN 'it has a deferrable constraint, or a trigger that fires for replicas'
        WHEN EXISTS (SELECT FROM pg_constraint WHERE conrelid = rel AND NOT convalidated) THEN 'it has a constraint that is not valid'
        -- Most types are packed as text, which must always mean the same. A thawed row is checked and generated again.
        WHEN EXISTS (SELECT FROM sherd.types_within(rel) type JOIN pg_type t ON t.oid = type LEFT JOIN pg_class row_of ON row_of.oid = typrelid
                     WHERE type < 16384 AND typname ~ '^(reg[a-z]+|aclitem|money)$' OR row_of.relkind <> 'c'
                        OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = typrelid AND (atttypid >= 16384 OR attcollation >= 16384)))
            THEN 'a column holds money, a reg type, a table''s row, or a composite with a user''s type in it'
        WHEN EXISTS (SELECT FROM pg_constraint WHERE conrelid = rel AND sherd.may_change(conbin)
                     UNION ALL SELECT FROM pg_constraint WHERE contypid = ANY (array_remove(ARRAY(SELECT sherd.types_within(rel)), 0)) AND (NOT convalidated OR sherd.may_change(conbin))
                     UNION ALL SELECT FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE adrelid = rel AND attgenerated = 's' AND sherd.may_change(adbin))
            THEN 'a check or a generated column is not immutable or calls a user''s function, or a domain has a check that is not valid'
        -- Packing would compute it for every row, and PostgreSQL does so only where it is read.
        WHEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = rel AND attgenerated = 'v' AND NOT attisdropped) THEN 'it has a virtual generated column'
        WHEN c.relhasrules AND EXISTS (SELECT FROM pg_rewrite WHERE ev_class = rel) THEN 'it has a rule'
        WHEN c.reloftype <> 0 OR NOT c.relispartition AND EXISTS (SELECT FROM pg_inherits WHERE inhrelid = rel UNION ALL SELECT FROM pg_inherits WHERE inhparent = rel)
            THEN 'it is a typed table, or inherits or is inherited from'
        WHEN NOT EXISTS (SELECT FROM sherd.stored_columns(rel)) THEN 'it has no column'
        END;
END $$;

CREATE FUNCTION sherd.has_chunks(rel oid) RETURNS boolean
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    any_found boolean := false;
BEGIN
    IF sherd.side_table(rel) IS NOT NULL THEN
        EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE name = '''' AND row_count > 0)', sherd.side_table(rel)) INTO any_found;
    END IF;
    RETURN any_found;
END $$;

-- Fails if a table has chunks that the transaction's snapshot does not show, which a schema change would miss.
-- Only the check of a new constraint sees them. It is always undone.
CREATE FUNCTION sherd.check_chunks_seen(rel regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    seen uuid[];
BEGIN
    IF sherd.keeps_snapshot() AND sherd.side_table(rel) IS NOT NULL THEN
        EXECUTE format('SELECT ARRAY(SELECT chunk FROM %s WHERE name = '''')', sherd.side_table(rel)) INTO seen;
        PERFORM sherd.run_unwatched(format('ALTER TABLE %s ADD CHECK (name <> '''' OR chunk = ANY (%L))', sherd.side_table(rel), seen));
        RAISE 'all are seen';
    END IF;
EXCEPTION WHEN raise_exception THEN
    RETURN;
WHEN check_violation THEN
    RAISE serialization_failure USING MESSAGE = format('rows of table %s have been packed since the transaction''s snapshot', rel), HINT = 'Run the transaction again.';
END $$;

-- Gives a table a side table, or takes an empty one away, and follows columns that have been renamed or dropped. Returns whether it has changed anything.
CREATE FUNCTION sherd.set_side_table(rel regclass, wanted boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    side text := 'sherd.columnar_' || rel::oid;
    was jsonb := obj_description(sherd.side_table(rel), 'pg_class');
    names jsonb;
    persistence "char";
BEGIN
    IF NOT wanted THEN
        PERFORM sherd.check_chunks_seen(rel);
        IF was IS NOT NULL AND sherd.has_chunks(rel) THEN
            PERFORM sherd.refuse(format('cannot make this change while table %s has columnar chunks', rel), 'Set its access method to heap first.');
        END IF;
        PERFORM sherd.run_unwatched('DROP TABLE ' || side) WHERE was IS NOT NULL;
        RETURN was IS NOT NULL;
    END IF;
    SELECT jsonb_object_agg(attnum, attname) INTO names FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped;
    IF was IS NULL THEN
        PERFORM sherd.run_unwatched(format($q$
            CREATE TABLE %1$s (name name, chunk uuid, row_count int, min_hash int, max_hash int, bytes int, low numeric, high numeric, data bytea, PRIMARY KEY (name, chunk)) USING heap;
            ALTER TABLE %1$s ALTER data SET STORAGE EXTERNAL$q$, side)), sherd.revoke_all(side::regclass), sherd.tie(side::regclass, rel);
        -- See sherd.hold_rows.
        EXECUTE format('INSERT INTO %s (name, chunk, row_count) VALUES ('''', %L, 0)', side, repeat('0', 32));
    ELSIF was <> names THEN
        PERFORM sherd.check_chunks_seen(rel);
        EXECUTE format('DELETE FROM %s WHERE name IN (SELECT value FROM jsonb_each_text($1) WHERE NOT $2 ? key)', side) USING was, names;
        EXECUTE format('UPDATE %s SET name = $2 ->> key FROM jsonb_each_text($1) WHERE name = value AND value <> $2 ->> key', side) USING was, names;
    END IF;
    PERFORM sherd.run_unwatched(format('COMMENT ON TABLE %s IS %L', side, names)) WHERE was IS DISTINCT FROM names;
    RETURN was IS DISTINCT FROM names;
END $$;

-- See catalog.Columnar.
CREATE FUNCTION sherd.describe_columnar(rel oid) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    leaves oid[] := ARRAY(SELECT sherd.packed_leaves(rel));
BEGIN
    IF leaves = '{}' THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT json_build_object(
        'Edition', (SELECT md5(string_agg(concat_ws(' ', attrelid, attnum, attname, xmin), ' ' ORDER BY attnum)) FROM pg_attribute WHERE attrelid = rel AND attnum > 0),
        'Leaves', (SELECT json_agg(json_build_object('Schema', nspname, 'Name', relname) ORDER BY l.oid)
                   FROM pg_class l JOIN pg_namespace n ON n.oid = relnamespace WHERE l.oid = ANY (leaves)),
        'Unique', ARRAY(SELECT DISTINCT to_jsonb(ARRAY(
                            SELECT attname FROM pg_attribute, generate_series(0, indnkeyatts - 1) i
                            WHERE attrelid = indrelid AND attnum = indkey[i] AND indcollation[i] = attcollation AND indclass[i] < 16384
                              AND (SELECT opcintype <> 'bpchar'::regtype OR opcintype = atttypid FROM pg_opclass o WHERE o.oid = indclass[i])
                              AND NOT indisexclusion AND NOT indnullsnotdistinct ORDER BY i))
                        FROM pg_index WHERE indrelid = ANY (leaves) AND (indisunique OR indisexclusion)),
        'Plain', relkind = 'r' AND NOT relispartition AND NOT relrowsecurity
                 AND NOT EXISTS (SELECT FROM (SELECT adbin FROM pg_attrdef WHERE adrelid = rel UNION ALL SELECT conbin FROM pg_constraint WHERE conrelid = rel) e
                                 WHERE adbin::text ~ ':varattno -')
                 AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = rel AND (indexprs IS NOT NULL OR indpred IS NOT NULL
                                     OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = indexrelid AND attlen < 0))),
        'Bytewise', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = rel AND attcollation <> 0 AND sherd.bytewise(attcollation)),
        'Policy', CASE WHEN row_security_active(rel) THEN (
                      SELECT concat_ws(' AND ', '(' || coalesce(string_agg(qual, ' OR ') FILTER (WHERE polpermissive), 'false') || ')',
                                       string_agg(qual, ' AND ') FILTER (WHERE NOT polpermissive))
                      FROM pg_policy, concat('(', pg_get_expr(polqual, rel), ')') qual WHERE polrelid = rel AND polcmd IN ('*', 'r') AND polqual IS NOT NULL
                        AND EXISTS (SELECT FROM unnest(polroles) role WHERE CASE role WHEN 0 THEN true ELSE pg_has_role(role, 'USAGE') END)) END,
        'Level', CASE compression WHEN 'none' THEN 0 ELSE compression_level END, 'Rows', stripe_row_limit)
        FROM pg_class LEFT JOIN sherd.storage_options ON relation = oid WHERE oid = rel);
END $$;

-- The chunks of a table and its partitions that a scan needs. Each has a row with number 0 and its table's name as
-- data, one with its number of rows, negated, and one for each of the ticket's columns, from 1. See columnar.Request.
CREATE FUNCTION sherd.read_chunks(ticket text, request jsonb, path name[] DEFAULT pg_catalog.current_schemas(true))
RETURNS TABLE (chunk uuid, number int, data bytea)
LANGUAGE plpgsql STABLE STRICT SECURITY DEFINER PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    loan jsonb := sherd.read_ticket(ticket);
    rel regclass := format('%I.%I', loan ->> 'Schema', loan ->> 'Table');
    names name[] := ARRAY(SELECT jsonb_array_elements_text(nullif(loan -> 'Columns', 'null')));
    leaf regclass;
BEGIN
    PERFORM sherd.check_path(path, format('table "%s" cannot apply its policies to columnar rows', loan ->> 'Table')) WHERE (loan -> 'Guarded')::boolean;
    FOR leaf IN SELECT l FROM sherd.packed_leaves(rel) l WHERE l = rel OR NOT (loan -> 'Only')::boolean LOOP
        RETURN QUERY EXECUTE format($q$
            SELECT h.chunk, p.* FROM (
                SELECT chunk, row_count, chunk IN (SELECT jsonb_array_elements_text($2 -> 'Cached')::uuid) AS cached,
                       sum(row_count) OVER (ORDER BY chunk) - row_count AS before
                FROM %1$s h WHERE name = '' AND row_count > 0
                  AND (NOT $2 ? 'Hashes' OR EXISTS (SELECT FROM jsonb_array_elements($2 -> 'Hashes') hash WHERE hash::int BETWEEN min_hash AND max_hash))
                  AND NOT EXISTS (SELECT FROM jsonb_to_recordset($2 -> 'Bounds') b (i int, low numeric, high numeric), LATERAL (
                                      SELECT FROM %1$s c WHERE c.name = $1[i] AND c.chunk = h.chunk AND (c.high < b.low OR c.low > b.high) OFFSET 0) beyond OFFSET 0)
            ) h, LATERAL (
                VALUES (0, %2$L::bytea), (-row_count, NULL)
                UNION ALL
                SELECT i, c.data FROM generate_subscripts($1, 1) i, LATERAL (SELECT data FROM %1$s WHERE name = $1[i] AND chunk = h.chunk OFFSET 0) c WHERE NOT cached) p
            WHERE (before >= ($2 -> 'Enough')::int) IS NOT TRUE$q$, sherd.side_table(leaf), convert_to(leaf::text, 'UTF8')) USING names, request;
    END LOOP;
END $$;

-- What the caller may see of this node's chunks, for the views of the schema columnar.
CREATE FUNCTION sherd.list_chunks() RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    leaf regclass;
    listed json[] := '{}';
    own json[];
BEGIN
    FOR leaf IN SELECT l FROM sherd.packed_tables() l WHERE has_table_privilege(sherd.caller(), l, 'SELECT') LOOP
        EXECUTE format($q$SELECT array_agg(c) FROM (
            SELECT json_build_object('relation', $1::text, 'chunk', chunk, 'row_count', max(row_count), 'min_hash', max(min_hash),
                                     'sizes', json_object_agg(name, octet_length(data)) FILTER (WHERE name <> ''))
            FROM %s GROUP BY chunk HAVING max(row_count) > 0) s (c)$q$, sherd.side_table(leaf)) INTO own USING leaf;
        listed := listed || own;
    END LOOP;
    RETURN to_json(listed);
END $$;
