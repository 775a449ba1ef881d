-- Gives a parameter a value that the session has come by on another back end, with other rights than its login's.
CREATE FUNCTION sherd.set_permitted(ticket text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    permit jsonb := sherd.read_ticket(ticket);
BEGIN
    IF permit ->> 'Login' IS DISTINCT FROM session_user THEN
        RAISE insufficient_privilege USING MESSAGE = 'only a Sherd coordinator may call this function';
    END IF;
    PERFORM set_config(permit ->> 'Parameter', permit ->> 'Value', false);
END $$;
