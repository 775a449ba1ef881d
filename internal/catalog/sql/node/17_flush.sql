-- Gives the calling transaction a commit record, so that it flushes the log.
CREATE FUNCTION sherd.flush_log() RETURNS pg_lsn
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN pg_catalog.pg_logical_emit_message(true, 'sherd', ''::text);
