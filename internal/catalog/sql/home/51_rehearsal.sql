-- Rehearsing a DO block. See package doblock.

-- The steps so far. No row is ever committed, and cmin orders them.
CREATE UNLOGGED TABLE sherd.steps (xact xid8 NOT NULL, step json NOT NULL);
CREATE INDEX ON sherd.steps (xact);

CREATE TYPE sherd.rehearsal AS (
    distributed oid[], -- the tables that were, at the start
    seen jsonb,        -- sherd.activity, as the last step left it
    stepped boolean,
    skipped boolean    -- some write has only been checked
);

-- Gives up, with the one error that WHEN OTHERS does not catch.
CREATE FUNCTION sherd.halt(cause text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE query_canceled USING MESSAGE = cause, CONSTRAINT = 'sherd_rehearsal';
END $$;

-- How often the back end has scanned each of the user's tables and indexes, and written
-- those and the catalogs. Unlike locks, these counts outlast the rollback of a block.
CREATE FUNCTION sherd.activity() RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_object_agg(oid, ARRAY[scans, writes]), '{}')
            FROM (SELECT oid, CASE WHEN oid >= 16384 THEN pg_stat_get_xact_numscans(oid) ELSE 0 END,
                         pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid)
                  FROM pg_class WHERE (relkind = 'r' OR oid >= 16384 AND relkind IN ('m', 'i', 'S'))
                    AND relnamespace NOT IN ('sherd'::regnamespace, 'pg_toast'::regnamespace)) c (oid, scans, writes)
            WHERE scans + writes > 0);
END $$;

CREATE FUNCTION sherd.start_rehearsal() RETURNS sherd.rehearsal
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.halt('track_counts is off') WHERE NOT current_setting('track_counts')::boolean;
    RETURN (ARRAY(SELECT relation::oid FROM sherd.members WHERE group_id IS NOT NULL), sherd.activity(), false, false);
END $$;

-- Looks at what the block's logic has done since the last step.
CREATE FUNCTION sherd.check_logic(state sherd.rehearsal) RETURNS sherd.rehearsal
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    now jsonb := sherd.activity();
BEGIN
    PERFORM sherd.halt(format(cause, rel::regclass))
    FROM jsonb_each(now), coalesce(state.seen -> key, '[0, 0]') was,
         coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = key::oid), key::oid) rel,
         LATERAL (SELECT CASE WHEN value -> 1 > was -> 1 THEN 'an expression or a function changes %s'
                              WHEN value -> 0 <= was -> 0 THEN NULL
                              WHEN rel = ANY (state.distributed) THEN 'its logic reads the distributed table %s'
                              WHEN state.stepped THEN 'its logic reads table %s after it has changed something' END) c (cause)
    WHERE cause IS NOT NULL;
    state.seen := state.seen || now;
    RETURN state;
END $$;

-- Whether a dynamic statement is a write or a query on which no later step depends.
CREATE FUNCTION sherd.can_wait(statement text) RETURNS boolean
LANGUAGE sql STABLE
RETURN statement ~* '^(\s|\(|--[^\n]*\n|/\*([^*]|\*[^/])*\*/)*(insert|update|delete|merge|with|select)\M' AND NOT EXISTS (
    SELECT FROM regexp_matches(lower(statement), '(\w+)\s*\(', 'g') call JOIN pg_proc ON proname = call[1]::name
    WHERE pronamespace = 'pg_catalog'::regnamespace AND (oid >= 16384 OR proname = 'set_config') AND statement !~* '^\s*(insert|update|delete|merge)\M');

-- A variable that becomes a column. Its type's modifier cannot be learned.
CREATE FUNCTION sherd.column_value(value anyelement) RETURNS anyelement
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.halt(format('a variable of type %s becomes a column', pg_typeof(value))) FROM pg_type WHERE oid = pg_typeof(value) AND typmodin <> 0;
    RETURN value;
END $$;

-- Keeps DDL that fills a column from using up values. A sequence that has been altered is rolled back like a table.
CREATE FUNCTION sherd.spare_sequences(statement text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    s pg_catalog.pg_sequence;
BEGIN
    FOR s IN SELECT q.* FROM pg_catalog.regexp_matches(statement, 'nextval\s*\(\s*''([^'']+)''', 'gi') name
             JOIN pg_catalog.pg_sequence q ON seqrelid = pg_catalog.to_regclass(name[1]) WHERE statement ~* '\m(add|using|select)\M' LOOP
        EXECUTE pg_catalog.format('ALTER SEQUENCE %s INCREMENT BY %s', s.seqrelid::pg_catalog.regclass, s.seqincrement);
    END LOOP;
    RETURN NULL;
EXCEPTION WHEN insufficient_privilege THEN
    PERFORM sherd.halt('it fills a column from another role''s sequence');
END $$;

-- Runs DDL. It may need a write that was skipped, as SET NOT NULL does after UPDATE. The
-- logic can no longer read any table, so the rehearsal does without the rows in its way.
CREATE FUNCTION sherd.run_step(state sherd.rehearsal, statement text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    emptied pg_catalog.text[] := '{}';
    schema pg_catalog.text;
    name pg_catalog.text;
BEGIN
    LOOP
        BEGIN
            EXECUTE statement;
            RETURN NULL;
        EXCEPTION WHEN integrity_constraint_violation OR data_exception THEN
            IF NOT state.skipped THEN
                RAISE;
            END IF;
            GET STACKED DIAGNOSTICS schema = SCHEMA_NAME, name = TABLE_NAME;
        END;
        BEGIN
            name := pg_catalog.format('%I.%I', schema, name);
            IF name = ANY (emptied) THEN
                RAISE data_exception;
            END IF;
            emptied := emptied || name;
            EXECUTE 'TRUNCATE ' || name || ' CASCADE';
        EXCEPTION WHEN OTHERS THEN
            PERFORM sherd.halt('a schema change depends on the rows that it writes');
        END;
    END LOOP;
END $$;

CREATE FUNCTION sherd.record_step(state sherd.rehearsal, statement text, args text[], skipped boolean) RETURNS sherd.rehearsal
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.halt('the transaction is read-only') WHERE current_setting('transaction_read_only')::boolean;
    INSERT INTO sherd.steps VALUES (pg_current_xact_id(), json_build_object('Text', statement, 'Args', args, 'Skipped', skipped));
    RETURN (state.distributed, state.seen || sherd.activity(), true, state.skipped OR skipped);
END $$;

-- Follows a step that has failed. A refusal, as by a guard, is not an error that one server would give.
CREATE FUNCTION sherd.drop_step(state sherd.rehearsal, context text, message text) RETURNS sherd.rehearsal
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.halt(message) WHERE context ~ '^PL/pgSQL \S+ (sherd\.)?refuse';
    state.seen := state.seen || sherd.activity();
    RETURN state;
END $$;

CREATE FUNCTION sherd.take_steps(secret uuid) RETURNS SETOF json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    RETURN QUERY SELECT step FROM sherd.steps WHERE xact = pg_current_xact_id_if_assigned() ORDER BY cmin::text::bigint;
END $$;
