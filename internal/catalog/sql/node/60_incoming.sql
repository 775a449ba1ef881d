-- Applying the home node's changes to a worker's copies of the reference tables.

-- Changes wait here until all have arrived, since a statement's rows must be
-- applied by one statement. No row is ever committed, so each transaction sees
-- only its own, and only while the coordinator has it.
CREATE UNLOGGED TABLE sherd.incoming (
    xact xid8 NOT NULL,
    run bigint NOT NULL,
    seq bigint NOT NULL,
    relation regclass NOT NULL,
    old_row text,
    new_row text
);
CREATE INDEX ON sherd.incoming (xact, run);
GRANT SELECT ON sherd.incoming TO PUBLIC;

-- The home node commits first, so a writer whose rows this one has seen there may still be prepared here.
-- Each locks its transaction's id, by which the later ones wait for it.
CREATE FUNCTION sherd.follow_writers() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1936221559, pg_current_xact_id()::text::bigint::bit(32)::int);
    PERFORM pg_advisory_lock_shared(1936221559, id), pg_advisory_unlock_shared(1936221559, id)
    FROM (SELECT transaction::text::bigint::bit(32)::int FROM pg_prepared_xact()) prepared (id);
END $$;

CREATE FUNCTION sherd.stage_changes(secret uuid, first bigint, runs bigint[], names bytea[], olds bytea[], news bytea[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    encoding name := getdatabaseencoding();
BEGIN
    PERFORM sherd.admit(secret);
    INSERT INTO sherd.incoming
    SELECT pg_current_xact_id(), run, first + i, convert_from(name, encoding)::regclass, convert_from(old_row, encoding), convert_from(new_row, encoding)
    FROM unnest(runs, names, olds, news) WITH ORDINALITY u (run, name, old_row, new_row, i);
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

CREATE FUNCTION sherd.runs() RETURNS TABLE (id bigint, rel regclass, size bigint, deletes boolean, updates boolean, inserts boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT run, relation, count(*), bool_or(new_row IS NULL), bool_or(num_nulls(old_row, new_row) = 0), bool_or(old_row IS NULL)
    FROM sherd.incoming WHERE xact = pg_current_xact_id() GROUP BY run, relation ORDER BY run;
END;

CREATE FUNCTION sherd.check_incoming(rel regclass) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM sherd.incoming WHERE xact = pg_current_xact_id_if_assigned() AND relation = rel) THEN
        RAISE insufficient_privilege USING MESSAGE = 'only a Sherd coordinator may call this function';
    END IF;
END $$;

CREATE FUNCTION sherd.door(rel regclass) RETURNS text
LANGUAGE sql STABLE
RETURN format('sherd.door_%s_%s', rel::oid, pg_current_xact_id());

-- Changes are applied in the writer's own role, because a table's checks and index
-- expressions are its owner's code. A role that could not write the table freely
-- does so through a view, which lasts as long as the changes.
CREATE FUNCTION sherd.open_door(rel regclass) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    door text := sherd.door(rel);
BEGIN
    IF to_regclass(door) IS NOT NULL THEN
        RETURN door;
    END IF;
    PERFORM sherd.check_incoming(rel);
    PERFORM sherd.run_unwatched(format('CREATE VIEW %1$s AS SELECT *, ctid FROM ONLY %2$s; GRANT ALL ON %1$s TO PUBLIC;'
                                       'CREATE VIEW %1$s_row AS TABLE %2$s', door, rel));
    RETURN door;
END $$;

-- Waives a table's doubtful checks for as long as the changes last.
CREATE FUNCTION sherd.waive_for_changes(rel regclass) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.check_incoming(rel);
    PERFORM sherd.waive_checks(cluster, rel) FROM sherd.identity;
END $$;

CREATE FUNCTION sherd.clear_incoming() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.reinstate_checks() WHERE EXISTS (SELECT FROM sherd.waivers);
    PERFORM sherd.run_unwatched(format('DROP VIEW %1$s, %1$s_row', door))
    FROM (SELECT DISTINCT rel FROM sherd.runs()) r, to_regclass(sherd.door(rel)) door WHERE door IS NOT NULL;
    DELETE FROM sherd.incoming WHERE xact = pg_current_xact_id();
END $$;
