-- A statement that changes keys runs as written, on the nodes that have the rows. So
-- triggers, policies, views and cascades all see an UPDATE. A trigger can set a key too. A row whose new key is
-- another node's is a stray: it is lifted out of its table as the statement ends, and
-- the coordinator brings it to its owner before anything else runs.

-- No row is ever committed. One for relation 0 says that strays are allowed.
CREATE UNLOGGED TABLE sherd.strays (
    xact xid8 NOT NULL,
    relation oid NOT NULL,
    tid tid,
    hash int,
    updated boolean, -- it is a new version of a row that others may be waiting for
    content text -- once it is lifted
);
CREATE INDEX ON sherd.strays (xact, relation, tid);

CREATE FUNCTION sherd.allow_strays(secret uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    INSERT INTO sherd.strays VALUES (pg_current_xact_id(), 0);
END $$;

-- Part of a guard's WHEN, and so called as each row is written. Users cannot name anything in this schema.
CREATE FUNCTION pg_toast.sherd_note_stray(rel oid, place tid, grp int, hash int, key text, updated boolean) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    IF sherd.keeps(grp, hash) THEN
        RETURN false;
    ELSIF hash IS NULL OR sherd.uncovered(grp, hash) OR NOT EXISTS (SELECT FROM sherd.strays WHERE xact = pg_current_xact_id() AND relation = 0) THEN
        PERFORM sherd.refuse_key(rel, key, grp, hash);
    END IF;
    INSERT INTO sherd.strays VALUES (pg_current_xact_id(), rel, place, hash, updated);
    RETURN true;
END $$;

-- Switches off all triggers, if tables have any for an event, which is a bit of tgtype.
-- It returns the replication role to go back to, or NULL.
CREATE FUNCTION sherd.silence(rels oid[], event int, constraints_too boolean) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    role text := current_setting('session_replication_role');
    t pg_trigger;
    needed boolean;
BEGIN
    FOR t IN SELECT * FROM pg_trigger g WHERE tgrelid = ANY (rels) AND tgtype & event <> 0 AND tgenabled <> 'D'
                                          AND (constraints_too OR NOT tgisinternal) AND NOT sherd.is_guard(g) LOOP
        IF t.tgenabled <> 'O' THEN
            PERFORM sherd.refuse(format('cannot move rows of %s to another node without firing its trigger "%s"', t.tgrelid::regclass, t.tgname),
                                 'Enable the trigger without ALWAYS or REPLICA.');
        END IF;
        needed := true;
    END LOOP;
    IF needed THEN
        PERFORM set_config('session_replication_role', 'replica', true);
        RETURN role;
    END IF;
    RETURN NULL;
END $$;

-- The guard fires before the triggers of constraints, which pass over a row that is
-- gone: its new node checks it. The first stray to get here lifts all that are noted.
CREATE FUNCTION sherd.lift_strays() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    delete_event CONSTANT int := 8;
    noted record;
    role text;
    lifted bigint;
BEGIN
    IF NOT EXISTS (SELECT FROM sherd.strays WHERE (xact, relation, tid) = (pg_current_xact_id(), TG_RELID, NEW.ctid) AND content IS NULL) THEN
        RETURN NULL;
    END IF;
    FOR noted IN SELECT relation::regclass AS rel, array_agg(tid) AS places FROM sherd.strays
                 WHERE xact = pg_current_xact_id() AND relation <> 0 AND content IS NULL GROUP BY 1 LOOP
        role := sherd.silence(ARRAY[noted.rel], delete_event, true);
        EXECUTE format($q$WITH gone AS (DELETE FROM ONLY %s t WHERE ctid = ANY ($1) RETURNING ctid AS place, sherd.portable(t.*) AS content)
                          UPDATE sherd.strays s SET content = gone.content FROM gone
                          WHERE (s.xact, s.relation, s.tid) = (pg_current_xact_id(), $2, place)$q$, noted.rel) USING noted.places, noted.rel::oid;
        GET DIAGNOSTICS lifted = ROW_COUNT;
        PERFORM set_config('session_replication_role', role, true) WHERE role IS NOT NULL;
        IF lifted <> cardinality(noted.places) THEN
            PERFORM sherd.refuse(format('a statement cannot change a row of %s again after giving it to another node', noted.rel), 'Use two statements.');
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

-- Empties the table, in batches of about a megabyte. Each has the id of its owner and then the arguments
-- for sherd.stage_changes. The hashes from starts[i] on belong to owners[i].
CREATE FUNCTION sherd.take_strays(secret uuid, starts int[], owners int[])
RETURNS TABLE (owner int, first bigint, runs bigint[], names bytea[], olds bytea[], news bytea[])
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM sherd.admit(secret);
    PERFORM sherd.forget_departures();
    INSERT INTO sherd.departures SELECT xact, relation, content FROM sherd.strays WHERE xact = pg_current_xact_id() AND updated;
    RETURN QUERY
        WITH taken AS (DELETE FROM sherd.strays WHERE xact = pg_current_xact_id() RETURNING *, owners[width_bucket(hash, starts)] AS node)
        SELECT node, 0::bigint, array_agg(0::bigint), array_agg(convert_to(relation::regclass::text, getdatabaseencoding())),
               NULL::bytea[], array_agg(convert_to(content, getdatabaseencoding()))
        FROM (SELECT *, sum(64 + octet_length(content)) OVER (PARTITION BY node ROWS UNBOUNDED PRECEDING) / 1048576 AS batch
              FROM taken WHERE relation <> 0) s
        GROUP BY node, batch;
END $$;
