-- Guards are the triggers that keep rows off nodes where they do not belong.

-- Refuses a row of a distributed table whose key is missing, belongs to no shard, or is not this node's.
CREATE FUNCTION sherd.refuse_key(rel oid, key text, grp int, hash int) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t record;
BEGIN
    SELECT nspname, relname INTO t FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = rel;
    IF hash IS NULL THEN
        RAISE feature_not_supported USING SCHEMA = t.nspname, TABLE = t.relname, COLUMN = key, CONSTRAINT = 'sherd_key_not_null',
            MESSAGE = format('the distribution column "%s" of table "%s" cannot be NULL', key, t.relname),
            HINT = 'Give the row a value there: it decides which node holds the row.';
    ELSIF sherd.uncovered(grp, hash) THEN
        RAISE check_violation USING SCHEMA = t.nspname, TABLE = t.relname, COLUMN = key, CONSTRAINT = 'sherd_key_covered',
            MESSAGE = format('no range of table "%s" covers the row''s value of "%s"', t.relname, key),
            HINT = 'Add one with sherd_create_range.';
    END IF;
    RAISE feature_not_supported USING SCHEMA = t.nspname, TABLE = t.relname, COLUMN = key, CONSTRAINT = 'sherd_key_owned',
        MESSAGE = format('the new value of "%s" puts a row of distributed table "%s" on another node', key, t.relname),
        HINT = 'Insert the row with its final key, and delete any old one. A row cannot move past a trigger or a policy that uses other rows of its key, by a trigger under ON CONFLICT, or by a cascade into several colocation groups.';
END $$;

-- The arguments are the key's name, its group, and the SQL of its hash.
CREATE FUNCTION sherd.reject_key() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    hash int;
BEGIN
    -- Naming a table makes the back end notice spans that are newer than its transaction.
    EXECUTE format('SELECT %s FROM (SELECT ($1).%I) new LEFT JOIN pg_am sherd_none ON false', TG_ARGV[2], TG_ARGV[0]) INTO hash USING NEW;
    IF NOT sherd.keeps(TG_ARGV[1]::int, hash) THEN
        PERFORM sherd.refuse_key(TG_RELID, TG_ARGV[0], TG_ARGV[1]::int, hash);
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION sherd.reject_local() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.refuse(format('local table "%s" cannot hold rows on a worker', TG_TABLE_NAME),
                         'Write it through a coordinator, in a statement of its own.');
END $$;

-- A trigger's OLD or NEW, with NULL for its virtual columns, which could fail to compute. A guard is replaced when its text changes, so that names the types.
CREATE FUNCTION sherd.stored_row(rel regclass, version text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((
        SELECT format('ROW(%s)', string_agg(CASE attgenerated WHEN 'v' THEN 'NULL' ELSE format('%s.%I /* %s %s */', version, attname, attnum, atttypid) END, ', ' ORDER BY attnum))
        FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped HAVING bool_or(attgenerated = 'v')), version || '.*');
END $$;

-- The guards that a table needs here. wanted is as sherd.describe_table gives it,
-- with the SQL of the key's hash added. A guard's name ends in a digest of what it
-- does, so one that is out of date has another name. Triggers fire in the order of their
-- names, and a leading ! puts one before those of constraints.
CREATE FUNCTION sherd.guards(rel regclass, wanted jsonb, home boolean) RETURNS TABLE (name name, event text, action text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    placement text := wanted ->> 'Placement';
    key text := wanted ->> 'Key';
    -- The group's function is immutable, so it is called once for a statement.
    stray text := format('((%s)::int8 <@ sherd.owned_%s()) IS NOT TRUE', wanted ->> 'NewHash', wanted ->> 'Group');
    reject text := format('FOR EACH ROW WHEN (%s) EXECUTE FUNCTION sherd.reject_key(%L, %L, %L)', stray, key, wanted ->> 'Group', wanted ->> 'NewHash');
    lift text := 'FOR EACH ROW WHEN (%s AND pg_toast.sherd_note_stray(NEW.tableoid, NEW.ctid, %s, %s, %L, %L)) EXECUTE FUNCTION sherd.lift_strays()';
    lift_old text := format(lift, stray, wanted ->> 'Group', wanted ->> 'NewHash', key, true);
    lift_new text := format(lift, stray, wanted ->> 'Group', wanted ->> 'NewHash', key, false);
    -- An UPDATE that takes a row to another partition inserts it there. A BEFORE INSERT row trigger can set the key.
    -- The home node takes the rows of a COPY that no worker could run.
    on_insert text := CASE WHEN (SELECT relispartition FROM pg_class WHERE oid = rel) THEN lift_old
                           WHEN home OR EXISTS (SELECT FROM pg_trigger t WHERE tgrelid = rel AND tgtype & 7 = 7 AND NOT sherd.is_guard(t)) THEN lift_new
                           ELSE reject END;
    capture text := 'FOR EACH ROW WHEN (pg_toast.sherd_capture(%s)) EXECUTE FUNCTION sherd.begin_write()';
    old_row text := CASE WHEN placement = 'reference' AND home THEN sherd.stored_row(rel, 'OLD') END;
    new_row text := CASE WHEN placement = 'reference' AND home THEN sherd.stored_row(rel, 'NEW') END;
    -- A BEFORE UPDATE row trigger can change a column that the statement does not set.
    rewritten boolean := EXISTS (SELECT FROM pg_trigger WHERE tgrelid = rel AND tgtype & 19 = 19);
BEGIN
    RETURN QUERY
        SELECT format('%ssherd_%s_%s', CASE WHEN a IN (lift_old, lift_new) THEN '!' END, purpose,
                      left(encode(sha256(convert_to(concat(e, a, wanted #>> '{KeyType,OID}'), 'UTF8')), 'hex'), 8))::name, e, a
        FROM (VALUES
            (placement = 'distributed', 'insert', 'AFTER INSERT', on_insert),
            (placement = 'distributed', 'update', 'AFTER UPDATE' || CASE WHEN rewritten THEN '' ELSE ' OF ' || quote_ident(key) END, lift_old),
            (placement = 'local' AND NOT home, 'local', 'BEFORE INSERT', 'FOR EACH ROW EXECUTE FUNCTION sherd.reject_local()'),
            (placement = 'reference' AND NOT home, 'copy', 'BEFORE INSERT OR UPDATE OR DELETE', 'EXECUTE FUNCTION sherd.reject_copy_write()'),
            (placement = 'reference' AND home, 'write', 'BEFORE INSERT OR UPDATE OR DELETE', 'EXECUTE FUNCTION sherd.begin_write()'),
            (placement = 'reference' AND home, 'insert', 'AFTER INSERT', format(capture, format('NEW.tableoid, NULL, %s, NULL, NEW.ctid', new_row))),
            (placement = 'reference' AND home, 'update', 'AFTER UPDATE', format(capture, format('NEW.tableoid, %s, %s, OLD.ctid, NEW.ctid', old_row, new_row))),
            (placement = 'reference' AND home, 'delete', 'AFTER DELETE', format(capture, format('OLD.tableoid, %s, NULL, OLD.ctid, NULL', old_row)))
        ) g (needed, purpose, e, a)
        WHERE needed AND (SELECT relkind FROM pg_class WHERE oid = rel) = 'r';
END $$;

CREATE FUNCTION sherd.is_guard(t pg_trigger) RETURNS boolean
LANGUAGE sql STABLE
RETURN (SELECT pronamespace = 'sherd'::regnamespace FROM pg_proc WHERE oid = t.tgfoid);

-- Gives a table exactly the guards that it needs, or none if wanted is NULL.
CREATE FUNCTION sherd.set_guards(rel regclass, wanted jsonb, home boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    g record;
BEGIN
    FOR g IN
        SELECT coalesce(w.name, t.tgname) AS name, w.event, w.action, t.tgenabled
        FROM sherd.guards(rel, wanted, home) w
        FULL JOIN (SELECT * FROM pg_trigger t WHERE tgrelid = rel AND sherd.is_guard(t)) t ON t.tgname = w.name
        WHERE w.name IS NULL OR t.tgenabled IS DISTINCT FROM 'A'
    LOOP
        IF g.event IS NULL THEN
            PERFORM sherd.run_unwatched(format('DROP TRIGGER %I ON %s', g.name, rel));
            CONTINUE;
        END IF;
        IF g.tgenabled IS NULL THEN
            PERFORM sherd.run_unwatched(format('CREATE TRIGGER %I %s ON %s %s', g.name, g.event, rel, g.action));
            -- Internal triggers are left out of \d and pg_dump. One that does not depend on
            -- the key lets DDL through to Sherd's own checks, which then replace it.
            WITH hidden AS (UPDATE pg_trigger SET tgisinternal = true WHERE tgrelid = rel AND tgname = g.name RETURNING oid)
            DELETE FROM pg_depend USING hidden WHERE classid = 'pg_trigger'::regclass AND objid = hidden.oid AND refobjsubid > 0;
        END IF;
        PERFORM sherd.run_unwatched(format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I', rel, g.name));
    END LOOP;
END $$;
