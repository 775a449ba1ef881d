-- Applying the home node's changes to a worker's copies of the reference tables.

-- Changes wait here until all have arrived, since a statement's rows must be
-- applied by one statement. No row is ever committed, so each transaction sees
-- only its own, and only while the coordinator has it.
CREATE UNLOGGED TABLE sherd.incoming (
    xact xid8 NOT NULL,
    seq bigint NOT NULL,
    relation regclass, -- NULL where a statement starts
    old_row text,
    new_row text
);
CREATE INDEX ON sherd.incoming (xact, seq);
GRANT SELECT ON sherd.incoming TO PUBLIC;

-- The home node commits first. Were the lock taken there alone, the next writer
-- could overtake this one on a worker.
CREATE FUNCTION sherd.lock_writers(rel oid) RETURNS void
LANGUAGE sql
RETURN pg_advisory_xact_lock(1936221556, rel::int);

CREATE FUNCTION sherd.stage_changes(secret uuid, first bigint, names bytea[], olds bytea[], news bytea[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    encoding name := getdatabaseencoding();
BEGIN
    PERFORM sherd.admit(secret);
    INSERT INTO sherd.incoming
    SELECT pg_current_xact_id(), first + i, convert_from(name, encoding)::regclass, convert_from(old_row, encoding), convert_from(new_row, encoding)
    FROM unnest(names, olds, news) WITH ORDINALITY u (name, old_row, new_row, i);
END $$;

CREATE FUNCTION sherd.applying() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    RETURN EXISTS (SELECT FROM sherd.incoming WHERE xact = pg_current_xact_id_if_assigned());
END $$;

CREATE FUNCTION sherd.reject_copy_write() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF pg_trigger_depth() > 1 OR NOT sherd.applying() THEN
        PERFORM sherd.refuse(format('cannot write to a worker''s copy of reference table "%s"', TG_TABLE_NAME),
                             'Write it through a coordinator, in a statement of its own.');
    END IF;
    RETURN NULL;
END $$;

-- The staged changes, cut into runs that one statement can apply: one table, one
-- statement of the home node's, and no row that the run itself has written.
CREATE FUNCTION sherd.runs(OUT rel regclass, OUT first bigint, OUT last bigint, OUT deletes boolean, OUT updates boolean, OUT inserts boolean)
RETURNS SETOF record LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    change record;
BEGIN
    FOR change IN
        SELECT seq, relation, bool_or(side = 0 AND present) AS had, bool_or(side = 1 AND present) AS has,
               max(written) FILTER (WHERE side = 0 AND present) AS source
        FROM (SELECT seq, relation, side, image IS NOT NULL AS present,
                     max(seq) FILTER (WHERE side = 1) OVER (PARTITION BY hashtextextended(image, 0) ORDER BY seq, side ROWS UNBOUNDED PRECEDING) AS written
              FROM sherd.incoming, LATERAL (VALUES (0, old_row), (1, new_row)) v (side, image)
              WHERE xact = pg_current_xact_id() AND (image IS NOT NULL OR relation IS NULL)) images
        GROUP BY seq, relation ORDER BY seq
    LOOP
        IF change.relation IS DISTINCT FROM rel OR change.source >= first THEN
            IF rel IS NOT NULL THEN
                RETURN NEXT;
            END IF;
            SELECT change.relation, change.seq, false, false, false INTO rel, first, deletes, updates, inserts;
        END IF;
        last := change.seq;
        deletes := deletes OR NOT change.has;
        updates := updates OR change.had AND change.has;
        inserts := inserts OR NOT change.had;
    END LOOP;
    IF rel IS NOT NULL THEN
        RETURN NEXT;
    END IF;
END $$;

-- Changes are applied in the writer's own role, because a table's checks and index
-- expressions are its owner's code. A role that could not write the table freely
-- does so through a view, which lasts for one run.
CREATE FUNCTION sherd.open_door(rel regclass) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET session_replication_role = replica AS $$
DECLARE
    door text := 'sherd.door_' || rel::oid;
BEGIN
    IF NOT EXISTS (SELECT FROM sherd.incoming WHERE xact = pg_current_xact_id_if_assigned() AND relation = rel) THEN
        RAISE insufficient_privilege USING MESSAGE = 'only a Sherd coordinator may call this function';
    END IF;
    EXECUTE format('CREATE VIEW %1$s AS SELECT *, ctid FROM ONLY %2$s; GRANT ALL ON %1$s TO PUBLIC;'
                   'CREATE VIEW %1$s_row AS TABLE %2$s', door, rel);
    RETURN door;
END $$;

CREATE FUNCTION sherd.close_door(rel regclass) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET session_replication_role = replica AS $$
BEGIN
    EXECUTE format('DROP VIEW sherd.door_%1$s, sherd.door_%1$s_row', rel::oid);
END $$;

CREATE FUNCTION sherd.clear_incoming() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM sherd.incoming WHERE xact = pg_current_xact_id();
END $$;
