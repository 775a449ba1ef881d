-- The changes to reference tables that the coordinator has yet to send to the
-- workers. No row is ever committed. Each is written by a command of its own, so
-- cmin orders them; a sequence would disturb the session's lastval.
CREATE UNLOGGED TABLE sherd.changes (
    xact xid8 NOT NULL,
    relation oid NOT NULL,
    old_row text,
    new_row text -- with both NULL, a statement starts
);
CREATE INDEX ON sherd.changes (xact);

CREATE FUNCTION sherd.begin_write() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.hold_nodes();
    PERFORM sherd.lock_writers(TG_RELID);
    PERFORM sherd.request('propagate');
    INSERT INTO sherd.changes VALUES (pg_current_xact_id(), TG_RELID);
    RETURN NULL;
END $$;

-- This is the WHEN condition of an AFTER trigger that never fires. A condition is
-- evaluated as each row is written, so the log has the true order, whatever
-- cascades and other triggers do afterwards. Every writer must be allowed to run
-- it and none to call it: hence the one schema in which users cannot name anything.
CREATE FUNCTION pg_toast.sherd_capture(relation oid, old_row record, new_row record) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET DateStyle = ISO SET IntervalStyle = postgres AS $$
BEGIN
    INSERT INTO sherd.changes VALUES (pg_current_xact_id(), relation, textin(record_out(old_row)), textin(record_out(new_row)));
    RETURN false;
END $$;

-- Empties the log, in batches of about a megabyte that are arguments for
-- sherd.stage_changes. Text travels as bytes, out of reach of the client's encoding.
CREATE FUNCTION sherd.take_changes(secret uuid) RETURNS TABLE (first bigint, names bytea[], olds bytea[], news bytea[])
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    encoding name := getdatabaseencoding();
    size bigint := 0;
    change record;
BEGIN
    PERFORM sherd.admit(secret);
    IF NOT EXISTS (SELECT FROM sherd.requests WHERE xact = pg_current_xact_id_if_assigned() AND kind = 'propagate') THEN
        RETURN;
    END IF;
    first := 0;
    FOR change IN
        SELECT convert_to(CASE WHEN num_nulls(old_row, new_row) < 2 THEN relation::regclass::text END, encoding) AS name,
               convert_to(old_row, encoding) AS old_row, convert_to(new_row, encoding) AS new_row
        FROM sherd.changes WHERE xact = pg_current_xact_id() ORDER BY cmin::text::bigint
    LOOP
        names := array_append(names, change.name);
        olds := array_append(olds, change.old_row);
        news := array_append(news, change.new_row);
        size := size + 64 + coalesce(length(change.old_row), 0) + coalesce(length(change.new_row), 0);
        IF size > 1048576 THEN
            RETURN NEXT;
            first := first + cardinality(names);
            SELECT 0, NULL, NULL, NULL INTO size, names, olds, news;
        END IF;
    END LOOP;
    IF num_nonnulls(VARIADIC names) > 0 THEN
        RETURN NEXT;
    END IF;
    DELETE FROM sherd.changes WHERE xact = pg_current_xact_id();
    DELETE FROM sherd.requests WHERE xact = pg_current_xact_id() AND kind = 'propagate';
END $$;
