-- crosstab and its kin run a query that they are given as text, and on one node that would see only part of a table.
-- So they get sherd.text_of(sherd.quoting_query(query)) instead: a query that spells out the first one's rows.

-- Returns a query whose one value is the text of another, with the columns and the rows of query. It reads no rows itself.
-- SQL cannot tell a column's type modifier, so a column gets the type at its place in wanted if only that differs.
CREATE FUNCTION sherd.quoting_query(query text, wanted text[]) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    nulls text;
    names text[];
    aliases text;
    types pg_catalog.regtype[];
BEGIN
    query := '(' || pg_catalog.rtrim(query, E'; \t\r\n') || E'\n)';
    nulls := '(SELECT q.* FROM (SELECT) one LEFT JOIN ' || query || ' q ON false) r';
    EXECUTE 'SELECT ARRAY(SELECT pg_catalog.json_object_keys(pg_catalog.to_json(r.*))) FROM ' || nulls INTO names;
    SELECT '(' || pg_catalog.string_agg('c' || i, ', ' ORDER BY i) || ')' INTO aliases FROM pg_catalog.generate_subscripts(names, 1) i;
    EXECUTE pg_catalog.format('SELECT ARRAY[%s]::pg_catalog.regtype[] FROM %s %s',
        (SELECT pg_catalog.string_agg('pg_catalog.pg_typeof(c' || i || ')', ', ' ORDER BY i) FROM pg_catalog.generate_subscripts(names, 1) i), nulls, aliases) INTO types;
    RETURN (
        SELECT pg_catalog.format(
            $q$SELECT pg_catalog.format('SELECT %%s FROM pg_catalog.json_array_elements(%%L) r', %L, pg_catalog.json_agg(ARRAY[%s]::pg_catalog.text[])) FROM %s r %s$q$,
            pg_catalog.string_agg(pg_catalog.format('(r ->> %s)::sherd.literal::%s AS %I', i - 1,
                CASE WHEN pg_catalog.to_regtype(wanted[i]) = types[i] THEN wanted[i] ELSE pg_catalog.format_type(types[i], -1) END, names[i]), ', ' ORDER BY i),
            pg_catalog.string_agg('sherd.portable(c' || i || ')', ', ' ORDER BY i), query, aliases)
        FROM pg_catalog.generate_subscripts(names, 1) i);
END $$;

-- The coordinator interprets this, so the query sees every node.
CREATE FUNCTION sherd.text_of(query text) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    result text;
BEGIN
    EXECUTE query INTO result;
    RETURN result;
END $$;
