-- Waits for the transactions that are prepared now. Those that are in doubt, by their age, are passed by.
CREATE FUNCTION sherd.await_commits() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    due xid[] := ARRAY(SELECT transaction FROM pg_prepared_xacts WHERE starts_with(gid, 'sherd_') AND database = current_database());
BEGIN
    WHILE EXISTS (SELECT FROM pg_prepared_xact() WHERE transaction = ANY (due) AND abs(extract(epoch FROM clock_timestamp() - prepared)) < 2) LOOP
        PERFORM pg_sleep(0.001);
    END LOOP;
END $$;
