-- A view that needs rows of several nodes is taken apart, and its tables are then read with its
-- owner's rights. The coordinator has had PostgreSQL check the view's privileges, and signs a loan of the columns in use.

-- The terms of a ticket that the coordinator has signed.
CREATE FUNCTION sherd.read_ticket(ticket text) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    terms text := substr(ticket, 65);
BEGIN
    IF NOT EXISTS (SELECT FROM sherd.identity WHERE encode(sha256(convert_to(cluster || terms || cluster, 'UTF8')), 'hex') = left(ticket, 64)) THEN
        RAISE insufficient_privilege USING MESSAGE = 'only a Sherd coordinator may call this function';
    END IF;
    RETURN convert_from(decode(terms, 'hex'), 'UTF8');
END $$;

-- Refuses a search path under which the caller's operators and types would get to see rows that are hidden from it.
CREATE FUNCTION sherd.check_path(path name[], refusal text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (array_remove(path, (SELECT nspname FROM pg_namespace WHERE oid = pg_my_temp_schema())))[1] <> 'pg_catalog' OR pg_my_temp_schema() <> 0 AND EXISTS (
        SELECT FROM pg_type own JOIN pg_type builtin USING (typname)
        WHERE own.typnamespace = pg_my_temp_schema() AND builtin.typnamespace = 'pg_catalog'::regnamespace)
    THEN
        PERFORM sherd.refuse(refusal || ' while other names may hide those of pg_catalog', 'Take pg_catalog out of search_path, and give temporary objects names of their own.');
    END IF;
END $$;

-- A default is computed under the caller's search path, not the function's.
CREATE FUNCTION sherd.lent_rows(ticket text, path name[] DEFAULT pg_catalog.current_schemas(true)) RETURNS SETOF record
LANGUAGE plpgsql STABLE STRICT SECURITY DEFINER PARALLEL RESTRICTED ROWS 100000
SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    loan jsonb := sherd.read_ticket(ticket);
    lent pg_class;
BEGIN
    lent := (SELECT c FROM pg_class c WHERE oid = format('%I.%I', loan ->> 'Schema', loan ->> 'Table')::regclass);
    IF lent.relkind NOT IN ('r', 'p', 'm') OR lent.relrowsecurity AND NOT EXISTS (
        SELECT FROM pg_roles WHERE rolname = loan ->> 'Owner'
          AND (rolsuper OR rolbypassrls OR pg_has_role(oid, lent.relowner, 'USAGE') AND NOT lent.relforcerowsecurity))
    THEN
        PERFORM sherd.refuse(format('view "%s" needs rows of several nodes and its owner''s %s "%s"', loan ->> 'View',
                                    CASE WHEN lent.relrowsecurity THEN 'row security policies of' ELSE 'rights on' END, lent.relname),
                             'Group or join the view on the distribution column, or restrict it to one value of it.');
    END IF;
    PERFORM sherd.check_path(path, format('view "%s" cannot use its owner''s rights across nodes', loan ->> 'View'));
    RETURN QUERY EXECUTE format('SELECT %s FROM %s %s',
        (SELECT string_agg(quote_ident(name), ', ' ORDER BY i) FROM jsonb_array_elements_text(loan -> 'Columns') WITH ORDINALITY c (name, i)),
        CASE WHEN (loan -> 'Only')::boolean THEN 'ONLY' END, lent.oid::regclass);
END $$;
