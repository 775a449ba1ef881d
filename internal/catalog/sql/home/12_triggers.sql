-- Whether source may use something of this name.
CREATE FUNCTION sherd.mentions(source text, name text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN strpos(lower(source), lower(name)) > 0
   AND (name !~ '^[A-Za-z0-9_]+$' OR source ~* ('(^|[^A-Za-z0-9_])' || name || '($|[^A-Za-z0-9_])'));

-- The tables whose triggers may be concerned by a change to things of these names, or by the placing of tables
-- in this transaction. NULL stands for any change.
CREATE FUNCTION sherd.concerned_tables(names text[]) RETURNS oid[]
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    placed oid[];
    used text[];
BEGIN
    IF NOT EXISTS (SELECT FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid WHERE NOT tgisinternal AND relnamespace <> 'sherd'::regnamespace) THEN
        RETURN '{}';
    END IF;
    placed := ARRAY(SELECT relation FROM sherd.tables WHERE age(xmin) <= 0);
    used := ARRAY(
        WITH RECURSIVE users (name) AS (
            SELECT unnest(names) COLLATE "C" UNION SELECT relname::text FROM pg_class WHERE oid = ANY (placed)
            UNION
            SELECT proname::text FROM users, pg_proc WHERE oid >= 16384 AND pronamespace <> 'sherd'::regnamespace AND sherd.mentions(prosrc, name))
        SELECT name FROM users);
    RETURN ARRAY(
        SELECT DISTINCT c.oid FROM pg_trigger t JOIN pg_class c ON c.oid = tgrelid JOIN pg_proc p ON p.oid = sherd.trigger_function(t)
        WHERE NOT tgisinternal AND tgparentid = 0 AND relkind IN ('r', 'p', 'v') AND relpersistence <> 't' AND relnamespace <> 'sherd'::regnamespace
          AND has_schema_privilege(sherd.caller(), relnamespace, 'USAGE')
          AND (names IS NULL OR c.oid = ANY (placed) OR proname = ANY (used) OR relname = ANY (names) AND least(age(c.xmin), age(t.xmin)) <= 0));
END $$;
