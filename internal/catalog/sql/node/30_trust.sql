-- The coordinator works on its client's connection and in its client's role, so
-- that both are one transaction. What that role may not do is done by functions
-- that ask for the cluster's id, which only the service role can read.
CREATE FUNCTION sherd.admit(secret uuid) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM sherd.identity WHERE cluster = secret) THEN
        RAISE insufficient_privilege USING MESSAGE = 'only a Sherd coordinator may call this function';
    END IF;
END $$;

-- The session's role, also inside a SECURITY DEFINER function.
CREATE FUNCTION sherd.caller() RETURNS name
LANGUAGE sql STABLE
RETURN coalesce(nullif(current_setting('role'), 'none'), session_user);

-- Whether the transaction's snapshot can be older than the locks that it holds.
CREATE FUNCTION sherd.keeps_snapshot() RETURNS boolean
LANGUAGE sql STABLE
RETURN current_setting('transaction_isolation') IN ('repeatable read', 'serializable');

CREATE FUNCTION sherd.refuse(message text, hint text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE feature_not_supported USING MESSAGE = message, HINT = hint;
END $$;

-- Runs DDL of Sherd's own, out of sight of the user's event triggers. Changing the
-- replication role discards every cached plan, so it is done only if there are any.
CREATE FUNCTION sherd.run_unwatched(ddl text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    role text := current_setting('session_replication_role');
    watched boolean := EXISTS (SELECT FROM pg_event_trigger);
BEGIN
    PERFORM set_config('session_replication_role', 'replica', true) WHERE watched;
    EXECUTE ddl;
    PERFORM set_config('session_replication_role', role, true) WHERE watched;
END $$;
