-- WHERE CURRENT OF finds its row by the key that the cursor saw. See session/current.go.

CREATE FUNCTION sherd.has_moved_rows(rel oid) RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    RETURN EXISTS (SELECT FROM sherd.departures WHERE (xact, relation) = (pg_current_xact_id_if_assigned(), rel));
END $$;

-- Fails if the row that was at a place has been given another key. One that has gone to another node looks like one that was deleted.
CREATE FUNCTION sherd.keeps_key(rel oid, place tid, key name, value anyelement) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    source pg_catalog.text := rel::pg_catalog.regclass::pg_catalog.text;
    same boolean;
BEGIN
    EXECUTE pg_catalog.format('SELECT %I = $2 FROM ONLY %s WHERE ctid OPERATOR(pg_catalog.=) $1', key, source)
    INTO same USING pg_catalog.currtid2(source, place), value;
    IF NOT coalesce(same, NOT sherd.has_moved_rows(rel)) THEN
        PERFORM sherd.refuse(pg_catalog.format('a cursor cannot follow a row of %s whose distribution column has changed', source), 'Use the row''s primary key.');
    END IF;
    RETURN true;
END $$;
