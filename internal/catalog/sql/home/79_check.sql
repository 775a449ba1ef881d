-- "sherd check", which looks for what Sherd is meant to rule out. See also node/72_check.sql.

-- The tables that hold rows, each with the one that its placement goes by.
CREATE FUNCTION sherd.checked_tables() RETURNS TABLE (rel regclass, placement text, group_id int)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT c.oid, sherd.placement(c.oid), group_id FROM pg_class c LEFT JOIN sherd.members ON relation = c.oid WHERE relkind = 'r' AND sherd.is_user_table(c);
END;

-- A row for each check of each object. It has a problem if the check has failed. The transaction must have one snapshot of all nodes.
CREATE FUNCTION sherd.check_cluster() RETURNS TABLE ("check" text, object text, nodeid int, problem text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH asked AS MATERIALIZED (
        SELECT row_number() OVER (ORDER BY name, node_id) AS i, * FROM (
            SELECT 'schema' AS kind, '' AS name, node_id, format('SELECT sherd.schema_digests(%L)', ARRAY(
                SELECT relation::text FROM sherd.members WHERE group_id IS NULL)) AS command FROM sherd.nodes
            UNION ALL
            SELECT 'copies', rel::text, node_id, format('SELECT sherd.table_digest(%L)', rel) FROM sherd.checked_tables(), sherd.nodes WHERE placement = 'reference'
            UNION ALL
            SELECT 'placement', rel::text, node_id, format('SELECT sherd.count_strays(%L, %L, %L)', rel,
                       coalesce(sherd.placing_sql(quote_ident((sherd.key_of(rel)).attname), rel), '0'),
                       (SELECT coalesce(range_agg(int8range(min_hash, max_hash, '[]')), '{}') FROM sherd.pieces() p WHERE (p.group_id, p.node_id) = (t.group_id, n.node_id)))
            FROM sherd.checked_tables() t, sherd.nodes n
            WHERE placement = 'distributed' AND sherd.method_of(rel) <> 'a' OR placement = 'local' AND node_id <> 0) s),
    answered AS MATERIALIZED (
        SELECT kind, name, a.node_id, success, result, first_value(CASE WHEN success THEN result END) OVER (PARTITION BY name ORDER BY a.node_id) AS at_home
        FROM asked a JOIN sherd.errands(ARRAY(SELECT node_id FROM asked ORDER BY i), ARRAY(SELECT command FROM asked ORDER BY i)) USING (i))
    SELECT kind, name, node_id, CASE WHEN NOT success THEN 'it could not be checked: ' || regexp_replace(result, '^ERROR: +', '')
                                     WHEN kind = 'placement' AND result <> '0' THEN format('%s of its rows here belong on another node', result)
                                     WHEN kind = 'copies' AND result <> at_home THEN format('it differs from the home node''s: %s rows here, and %s there',
                                                                                            split_part(result, ' ', 1), split_part(at_home, ' ', 1)) END
    FROM answered
    UNION ALL
    SELECT kind, key, node_id, CASE WHEN own IS NULL THEN 'it is missing' WHEN home IS NULL THEN 'the home node does not have it' ELSE 'it differs from the home node''s' END
    FROM (SELECT * FROM answered WHERE kind = 'schema' AND success AND result <> at_home OFFSET 0) a,
         LATERAL (SELECT key, o.value, h.value FROM json_each_text(result::json) o FULL JOIN json_each_text(at_home::json) h USING (key)) d (key, own, home)
    WHERE own IS DISTINCT FROM home;
END $$;
