-- Inserting the strays of other nodes, which wait in sherd.incoming. Their triggers
-- have fired where they were updated. Their constraints are checked here.

-- One statement for all tables, so that foreign keys are checked once all have their rows.
CREATE FUNCTION sherd.arrival_statement() RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT format('WITH %s SELECT pg_catalog.array_agg(rel), pg_catalog.array_agg(ctid) FROM (%s) s',
                      string_agg(format('i%1$s AS (INSERT INTO %2$s (%3$s) OVERRIDING SYSTEM VALUE SELECT %4$s FROM (SELECT new_row::%5$s AS n FROM sherd.staged(0) '
                                        'WHERE relation OPERATOR(pg_catalog.=) %1$L::pg_catalog.oid OFFSET 0) c RETURNING ctid)',
                                        rel::oid, coalesce(door, rel::text), sherd.column_list(rel, ''), sherd.column_list(rel, '(c.n).'),
                                        coalesce(door || '_row', rel::text)), ', '),
                      string_agg(format('SELECT %1$L::pg_catalog.oid AS rel, ctid FROM i%1$s', rel::oid), ' UNION ALL '))
        FROM (SELECT rel, CASE WHEN NOT sherd.writes_freely(rel) THEN sherd.open_door(rel) END AS door FROM sherd.runs() OFFSET 0) r);
END $$;

CREATE FUNCTION sherd.silence_arrivals(secret uuid) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    insert_event CONSTANT int := 4;
BEGIN
    PERFORM sherd.admit(secret);
    RETURN sherd.silence(ARRAY(SELECT rel::oid FROM sherd.runs()), insert_event, false);
END $$;

-- The query for the key of a row at $1 that violates a foreign key, as text, and whether it has a NULL. It locks what the rows refer to.
-- As in PostgreSQL, the referenced column's collation decides.
CREATE FUNCTION sherd.foreign_key_check(k pg_constraint) RETURNS text
LANGUAGE sql STABLE
RETURN (
    SELECT format('SELECT concat_ws('', '', %2$s), num_nulls(%2$s) > 0 FROM ONLY %1$s c '
                  'WHERE ctid = ANY ($1) AND num_nulls(%2$s) %3$s AND NOT EXISTS (SELECT FROM %4$s p WHERE %5$s FOR KEY SHARE) LIMIT 1',
                  k.conrelid::regclass, string_agg(format('c.%I', c.attname), ', ' ORDER BY i),
                  CASE k.confmatchtype WHEN 'f' THEN '< ' || count(*) ELSE '= 0' END, k.confrelid::regclass,
                  string_agg(format('p.%I OPERATOR(%s.%s) c.%I::%s%s', p.attname, oprnamespace::regnamespace, oprname, c.attname,
                                    format_type(CASE WHEN typtype = 'p' THEN c.atttypid ELSE oprright END, -1),
                                    ' COLLATE ' || nullif(p.attcollation, 0)::regcollation::text), ' AND '))
    FROM unnest(k.conkey, k.confkey, k.conpfeqop) WITH ORDINALITY u (child, parent, equals, i)
    JOIN pg_attribute c ON (c.attrelid, c.attnum) = (k.conrelid, child)
    JOIN pg_attribute p ON (p.attrelid, p.attnum) = (k.confrelid, parent)
    JOIN pg_operator o ON o.oid = equals JOIN pg_type ON pg_type.oid = oprright);

-- PostgreSQL's detail for a key that refers to nothing. It shows the key only to a role that can read it in every row.
CREATE FUNCTION sherd.missing_key(k pg_constraint, key text, policed boolean) RETURNS text
LANGUAGE sql STABLE
RETURN (
    SELECT format('Key %sis not present in table "%s".',
                  CASE WHEN NOT policed AND bool_and(has_column_privilege(sherd.caller(), attrelid, attnum, 'SELECT'))
                       THEN format('(%s)=(%s) ', string_agg(attname, ', ' ORDER BY i), key) END,
                  (SELECT relname FROM pg_class WHERE oid = k.confrelid))
    FROM unnest(k.conkey) WITH ORDINALITY u (attnum, i) JOIN pg_attribute USING (attnum) WHERE attrelid = k.conrelid);

-- Switches triggers on again, and makes the checks that those of constraints would have. policed has the tables whose policies bind the writer.
CREATE FUNCTION sherd.check_arrivals(secret uuid, role text, rels oid[], places tid[], policed oid[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    k pg_constraint;
    holds boolean;
    key text;
    mixed boolean;
BEGIN
    PERFORM sherd.admit(secret);
    PERFORM set_config('session_replication_role', role, true);
    FOR k IN SELECT c.* FROM pg_trigger JOIN pg_constraint c ON c.oid = tgconstraint
             WHERE tgrelid = ANY (rels) AND tgisinternal AND tgtype & 4 <> 0 AND tgenabled = 'O' AND role <> 'replica' LOOP
        holds := false;
        IF k.contype = 'f' THEN
            EXECUTE sherd.foreign_key_check(k) INTO key, mixed USING ARRAY(SELECT place FROM unnest(rels, places) u (rel, place) WHERE rel = k.conrelid);
            holds := key IS NULL;
        END IF;
        IF NOT holds AND k.condeferrable THEN
            PERFORM sherd.refuse(format('cannot defer constraint "%s" for rows of %s that move to another node past an INSERT trigger', k.conname, k.conrelid::regclass),
                                 'Insert the rows with their new key, and delete the old ones.');
        ELSIF NOT holds THEN
            RAISE foreign_key_violation USING SCHEMA = (SELECT nspname FROM pg_namespace WHERE oid = k.connamespace),
                TABLE = (SELECT relname FROM pg_class WHERE oid = k.conrelid), CONSTRAINT = k.conname,
                MESSAGE = format('insert or update on table "%s" violates foreign key constraint "%s"', (SELECT relname FROM pg_class WHERE oid = k.conrelid), k.conname),
                DETAIL = CASE WHEN mixed THEN 'MATCH FULL does not allow mixing of null and nonnull key values.'
                              ELSE sherd.missing_key(k, key, k.conrelid = ANY (policed)) END;
        END IF;
    END LOOP;
END $$;

-- This runs in the writer's own role and search path, for the reasons that sherd.apply_changes does.
CREATE FUNCTION sherd.insert_arrivals(secret uuid) RETURNS void
LANGUAGE plpgsql SET jit = off SET xmloption = content SET array_nulls = on AS $$
DECLARE
    statement pg_catalog.text := sherd.arrival_statement();
    role pg_catalog.text := sherd.silence_arrivals(secret);
    rels pg_catalog.oid[];
    places pg_catalog.tid[];
BEGIN
    EXECUTE statement INTO rels, places;
    IF role IS NOT NULL THEN
        PERFORM sherd.check_arrivals(secret, role, rels, places, ARRAY(SELECT DISTINCT rel FROM pg_catalog.unnest(rels) rel WHERE pg_catalog.row_security_active(rel)));
    END IF;
    PERFORM sherd.clear_incoming();
END $$;
