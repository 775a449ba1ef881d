-- The next value of an identity column. As in PostgreSQL, it takes the right to
-- write the table and none on the sequence.
CREATE FUNCTION sherd.next_identity(sequence regclass) RETURNS bigint
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_depend
                   WHERE classid = 'pg_class'::regclass AND objid = sequence AND refclassid = 'pg_class'::regclass AND deptype = 'i'
                     AND has_any_column_privilege(coalesce(nullif(current_setting('role'), 'none'), session_user), refobjid, 'INSERT, UPDATE')) THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for sequence %s', sequence);
    END IF;
    RETURN nextval(sequence);
END $$;

-- The last value that a sequence, which this back end has used, has logged ahead. Each new log record has another,
-- except near the sequence's end and in a cycle. There the result is NULL.
CREATE FUNCTION sherd.logged_ahead(sequence regclass) RETURNS numeric
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    used bigint := currval(sequence); -- fails for a caller who has no business with it
    last numeric;
    ahead bigint;
BEGIN
    EXECUTE format('SELECT last_value, log_cnt FROM %s', sequence) INTO last, ahead;
    RETURN (SELECT last + ahead * seqincrement::numeric FROM pg_sequence
            WHERE seqrelid = sequence AND NOT seqcycle AND last + (ahead + 1) * seqincrement::numeric BETWEEN seqmin AND seqmax);
END $$;

-- This back end's currval of each sequence, and under the name '' its lastval.
-- NULL stands for the sequences that the transaction has used.
CREATE FUNCTION sherd.sequence_state(sequences regclass[]) RETURNS TABLE (name text, value bigint, logged numeric)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sequence regclass;
BEGIN
    IF sequences IS NULL THEN
        sequences := ARRAY(SELECT relation FROM pg_locks JOIN pg_sequence ON seqrelid = relation WHERE pid = pg_backend_pid());
    END IF;
    FOREACH sequence IN ARRAY sequences || NULL::regclass LOOP
        BEGIN
            name := coalesce(sequence::text, '');
            value := CASE WHEN sequence IS NULL THEN lastval() ELSE currval(sequence) END;
            logged := CASE WHEN sequence IS NOT NULL THEN sherd.logged_ahead(sequence) END;
            RETURN NEXT;
        EXCEPTION WHEN object_not_in_prerequisite_state THEN
        END;
    END LOOP;
END $$;
