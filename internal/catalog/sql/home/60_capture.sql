-- The changes to reference tables that the coordinator has yet to send to the
-- workers. No row is ever committed. Each is written by a command of its own, so
-- cmin orders them; a sequence would disturb the session's lastval.
CREATE UNLOGGED TABLE sherd.changes (
    xact xid8 NOT NULL,
    relation oid NOT NULL,
    -- With these all NULL, a statement starts.
    old_row text,
    new_row text,
    old_tid tid,
    new_tid tid
);
CREATE INDEX ON sherd.changes (xact);

CREATE FUNCTION sherd.begin_write() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.hold_nodes();
    -- Two writers that have each taken one of two equal rows here would both take the same on a worker.
    IF TG_OP <> 'INSERT' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = TG_RELID AND indisprimary AND indimmediate) THEN
        PERFORM pg_advisory_xact_lock(1936221559, TG_RELID::int);
    END IF;
    PERFORM sherd.request('propagate');
    INSERT INTO sherd.changes VALUES (pg_current_xact_id(), TG_RELID);
    RETURN NULL;
END $$;

-- This is the WHEN condition of an AFTER trigger that never fires. A condition is
-- evaluated as each row is written, so the log has the true order, whatever
-- cascades and other triggers do afterwards. Every writer must be allowed to run
-- it and none to call it: hence the one schema in which users cannot name anything.
CREATE FUNCTION pg_toast.sherd_capture(relation oid, old_row record, new_row record, old_tid tid, new_tid tid) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET DateStyle = ISO SET IntervalStyle = postgres AS $$
BEGIN
    INSERT INTO sherd.changes VALUES (pg_current_xact_id(), relation, textin(record_out(old_row)), textin(record_out(new_row)), old_tid, new_tid);
    RETURN false;
END $$;

-- Empties the log, in batches of about a megabyte that are arguments for
-- sherd.stage_changes. Text travels as bytes, out of reach of the client's encoding.
--
-- The changes are cut into runs that one statement can apply: one table, one of the
-- statements here, and no row that the run itself has written, as a cascade may.
CREATE FUNCTION sherd.take_changes(secret uuid) RETURNS TABLE (first bigint, runs bigint[], names bytea[], olds bytea[], news bytea[])
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_nestloop = off SET jit = off AS $$
DECLARE
    encoding name := getdatabaseencoding();
    size bigint := 0;
    run bigint; -- named by the command of its first change
    run_relation oid;
    run_name bytea;
    change record;
BEGIN
    PERFORM sherd.admit(secret);
    IF NOT EXISTS (SELECT FROM sherd.requests WHERE xact = pg_current_xact_id_if_assigned() AND kind = 'propagate') THEN
        RETURN;
    END IF;
    first := 0;
    FOR change IN
        SELECT c.cmin::text::bigint AS command, source.cmin::text::bigint AS source, c.relation, c.old_row, c.new_row
        FROM sherd.changes c LEFT JOIN sherd.changes source
          ON source.xact = pg_current_xact_id() AND (source.relation, source.new_tid) = (c.relation, c.old_tid)
        WHERE c.xact = pg_current_xact_id() ORDER BY 1
    LOOP
        IF change.old_row IS NULL AND change.new_row IS NULL THEN
            run_relation := NULL;
            CONTINUE;
        ELSIF change.relation IS DISTINCT FROM run_relation OR change.source >= run THEN
            run := change.command;
            run_relation := change.relation;
            run_name := convert_to(run_relation::regclass::text, encoding);
        END IF;
        runs := array_append(runs, run);
        names := array_append(names, run_name);
        olds := array_append(olds, convert_to(change.old_row, encoding));
        news := array_append(news, convert_to(change.new_row, encoding));
        size := size + 64 + coalesce(octet_length(change.old_row), 0) + coalesce(octet_length(change.new_row), 0);
        IF size > 1048576 THEN
            RETURN NEXT;
            first := first + cardinality(runs);
            SELECT 0, NULL, NULL, NULL, NULL INTO size, runs, names, olds, news;
        END IF;
    END LOOP;
    IF size > 0 THEN
        RETURN NEXT;
    END IF;
    DELETE FROM sherd.changes WHERE xact = pg_current_xact_id();
    DELETE FROM sherd.requests WHERE xact = pg_current_xact_id() AND kind = 'propagate';
END $$;
