-- Work that a statement has left for the coordinator. No row is ever committed: the
-- coordinator takes them all, and a transaction that bypassed it fails.
CREATE UNLOGGED TABLE sherd.requests (
    xact xid8 NOT NULL DEFAULT pg_current_xact_id(),
    kind text NOT NULL,
    node_id int -- or a job's
);
CREATE INDEX ON sherd.requests (xact);

CREATE FUNCTION sherd.reject_request() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    IF EXISTS (SELECT FROM sherd.requests WHERE xact = NEW.xact AND kind = NEW.kind) THEN
        PERFORM sherd.refuse(
            CASE NEW.kind WHEN 'propagate' THEN 'a write to a reference table has not reached the other nodes'
                          ELSE 'a call of a management function has not reached the other nodes' END,
            'Connect to a Sherd coordinator, not to the home node. Do not do this in a deferred trigger, or in a routine that then commits or checks deferred constraints.');
    END IF;
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER sherd_carried_out AFTER INSERT ON sherd.requests
INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION sherd.reject_request();
ALTER TABLE sherd.requests ENABLE ALWAYS TRIGGER sherd_carried_out;

CREATE FUNCTION sherd.request(what text, node int DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    IF node IS NOT NULL OR NOT EXISTS (SELECT FROM sherd.requests WHERE xact = pg_current_xact_id() AND kind = what) THEN
        -- The client may have set all constraints immediate.
        SET CONSTRAINTS sherd.sherd_carried_out DEFERRED;
        INSERT INTO sherd.requests (kind, node_id) VALUES (what, node);
    END IF;
END $$;

-- The management requests. It writes nothing if there are none.
CREATE FUNCTION sherd.take_requests(secret uuid) RETURNS TABLE (what text, node int)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    PERFORM sherd.admit(secret);
    RETURN QUERY SELECT kind, node_id FROM sherd.requests WHERE xact = pg_current_xact_id_if_assigned() AND kind <> 'propagate' ORDER BY kind ~ '_job$', node_id;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    -- A new node gets the committed schema, and would miss this transaction's own changes.
    IF EXISTS (SELECT FROM sherd.requests WHERE xact = pg_current_xact_id() AND kind = 'add_node')
       AND EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory'
                   AND (classid, objid, objsubid, mode) = (1936221554, 2, 2, 'ShareLock')) THEN
        PERFORM sherd.refuse('cannot add a node in a transaction that has changed the schema or a reference table',
                             'Add the node first, or in a transaction of its own.');
    END IF;
    DELETE FROM sherd.requests WHERE xact = pg_current_xact_id() AND kind <> 'propagate';
END $$;
