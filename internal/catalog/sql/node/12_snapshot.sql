-- One snapshot for the stages of a statement.

-- Anyone can take this lock already, by preparing a query.
CREATE FUNCTION sherd.hold_table(relation regclass) RETURNS oid
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('LOCK %s IN ACCESS SHARE MODE', relation);
    RETURN coalesce(pg_relation_filenode(relation), 0);
END $$;

-- Locks tables, and says whether the caller's snapshot still fits them. One that is
-- older than a TRUNCATE or a rewrite would find the table empty.
CREATE FUNCTION sherd.hold_tables(schemas name[], names name[]) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t record;
BEGIN
    FOR i IN 1..cardinality(names) LOOP
        SELECT c.oid, c.relfilenode INTO t FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE n.nspname = schemas[i] AND c.relname = names[i] AND c.relkind IN ('r', 'p') AND c.oid >= 16384;
        IF FOUND AND sherd.hold_table(t.oid) <> t.relfilenode THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN true;
END $$;

-- READ COMMITTED gives each statement a snapshot of its own, but a STABLE function
-- uses its caller's. So the coordinator keeps a portal that calls this function once
-- for each row, and moves it on by a row to open a stage under that portal's snapshot.
CREATE FUNCTION sherd.open_stage() RETURNS void
LANGUAGE plpgsql STABLE SET cursor_tuple_fraction = 1 AS $$
DECLARE
    source pg_catalog.refcursor := 'sherd_stage';
    stage pg_catalog.refcursor;
    query pg_catalog.text;
    constants pg_catalog.text[];
    width int; -- how many columns the coordinator gives formats for, if any
BEGIN
    FETCH source INTO stage, query, constants, width;
    CLOSE source;
    BEGIN
        OPEN stage NO SCROLL FOR EXECUTE pg_catalog.format(query, VARIADIC constants);
    EXCEPTION WHEN data_exception THEN
        -- The statement may do without this stage, so the error waits for its first row, and spares the portal.
        OPEN stage NO SCROLL FOR EXECUTE pg_catalog.format('SELECT sherd.raise(%L, %L)%s', SQLSTATE, SQLERRM, pg_catalog.repeat(', NULL', width - 1));
    END;
END $$;

-- A parameter as SQL.
CREATE FUNCTION sherd.constant(value anyelement) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN pg_catalog.format('(%L::%s)', sherd.portable(value), pg_catalog.format_type(pg_catalog.pg_typeof(value), -1));
END $$;
