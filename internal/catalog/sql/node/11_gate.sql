-- A transaction locks the gate in ROW EXCLUSIVE mode before it is prepared, and so
-- holds it until it is resolved. A coordinator locks it in SHARE mode while its
-- readers take their snapshots. INSERT is the right that allows just the former.
CREATE TABLE sherd.gate (CHECK (false));
GRANT INSERT ON sherd.gate TO PUBLIC;

-- Takes the readers' lock if it comes free within wait milliseconds. A coordinator
-- that then says nothing for hold milliseconds is cut off.
CREATE FUNCTION sherd.hold_gate(wait text, hold text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('idle_in_transaction_session_timeout', hold, true), set_config('lock_timeout', wait, true);
    BEGIN
        IF wait = '0' THEN
            LOCK sherd.gate IN SHARE MODE NOWAIT;
        ELSE
            LOCK sherd.gate IN SHARE MODE;
        END IF;
        RETURN true;
    EXCEPTION WHEN lock_not_available THEN
        RETURN false;
    END;
END $$;

-- Tells the coordinator that the calling statement has its snapshot. INFO is sent
-- at once, whatever the session's settings.
CREATE FUNCTION sherd.ack() RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED AS $$
BEGIN
    RAISE INFO SQLSTATE 'SH001' USING MESSAGE = 'the snapshot is taken';
    RETURN true;
END $$;
