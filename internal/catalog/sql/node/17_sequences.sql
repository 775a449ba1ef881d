-- Makes the calling transaction flush the log. Returns the least and the greatest of the sequence's values that
-- are then safe from a crash, from drawn on, or NULL if only another transaction can read the sequence.
CREATE FUNCTION sherd.secure_sequence(name text, drawn bigint) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '10ms' AS $$
DECLARE
    sequence pg_sequence;
    logged bigint;
BEGIN
    BEGIN
        SELECT * INTO sequence FROM pg_sequence WHERE seqrelid = to_regclass(name);
        IF FOUND THEN
            EXECUTE format('SELECT last_value + log_cnt * $1 FROM %s', sequence.seqrelid::regclass) INTO logged USING sequence.seqincrement;
        END IF;
    EXCEPTION WHEN lock_not_available OR undefined_table OR numeric_value_out_of_range THEN
    END;
    PERFORM pg_logical_emit_message(true, 'sherd', '');
    RETURN CASE WHEN logged IS NOT NULL THEN json_build_array(least(drawn, logged), greatest(drawn, logged)) END;
END $$;
