-- A stored row can break a check: one that is NOT VALID, or whose answer changes, as with the time. Such checks are waived while
-- rows are copied, by edits to the catalog that the transaction takes back. So no other sees them, and no writer is locked out.

-- The waived constraints, with their expressions. No row is ever committed.
CREATE UNLOGGED TABLE sherd.waivers (
    waived oid NOT NULL,
    expression pg_node_tree,
    CONSTRAINT stand_in CHECK (true)
);

CREATE FUNCTION sherd.reject_waiver() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM sherd.waivers) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'cannot commit while constraints are waived for a copy of rows';
    END IF;
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER sherd_reinstated AFTER INSERT ON sherd.waivers
INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION sherd.reject_waiver();
ALTER TABLE sherd.waivers ENABLE ALWAYS TRIGGER sherd_reinstated;

-- The constraints of a table, and of the domains in it, that its rows may break.
CREATE FUNCTION sherd.doubtful_checks(rel regclass) RETURNS SETOF oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY SELECT oid FROM pg_constraint
        WHERE conrelid = ANY (ARRAY[0, rel::oid]) AND CASE
            WHEN contype NOT IN ('c', 'n') OR oid < 16384 THEN false
            WHEN conrelid = 0 AND contypid NOT IN (SELECT sherd.types_within(rel)) THEN false
            ELSE NOT convalidated OR contype = 'c' AND sherd.may_change(conbin) END
        ORDER BY oid;
END $$;

-- Has back ends read a table's definition again and drop their plans, which an edit of its constraints or indexes does not.
CREATE FUNCTION sherd.reread(rel regclass) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    UPDATE pg_attribute SET attnotnull = attnotnull WHERE attrelid = rel AND attname = 'tableoid';
END;

-- Puts a waiver into effect, or with enforced takes it back.
CREATE FUNCTION sherd.enforce(w sherd.waivers, enforced boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    k pg_constraint := (SELECT c FROM pg_constraint c WHERE oid = w.waived);
BEGIN
    IF k.contype = 'n' THEN
        UPDATE pg_attribute SET attnotnull = enforced WHERE attrelid = k.conrelid AND attnum = k.conkey[1];
        RETURN;
    END IF;
    UPDATE pg_constraint
    SET conbin = CASE WHEN enforced THEN w.expression ELSE (SELECT conbin FROM pg_constraint WHERE conrelid = 'sherd.waivers'::regclass AND conname = 'stand_in') END
    WHERE oid = k.oid;
    PERFORM sherd.reread(k.conrelid);
END $$;

-- Returns whether sherd.reinstate_checks has to follow.
CREATE FUNCTION sherd.waive_checks(secret uuid, rel regclass) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    w sherd.waivers;
BEGIN
    PERFORM sherd.admit(secret);
    EXECUTE format('LOCK TABLE ONLY %s IN ROW EXCLUSIVE MODE', rel);
    FOR w IN SELECT oid, conbin FROM sherd.doubtful_checks(rel) id JOIN pg_constraint ON oid = id WHERE oid NOT IN (SELECT waived FROM sherd.waivers) ORDER BY oid LOOP
        SET CONSTRAINTS sherd.sherd_reinstated DEFERRED; -- the client may have set all constraints immediate
        INSERT INTO sherd.waivers VALUES (w.*);
        PERFORM sherd.enforce(w, false);
    END LOOP;
    RETURN FOUND;
END $$;

CREATE FUNCTION sherd.reinstate_checks() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.enforce(w, true) FROM sherd.waivers w;
    IF FOUND THEN
        DELETE FROM sherd.waivers;
    END IF;
END $$;
