-- What a routine that the coordinator runs needs of a node.

-- Stands in a query for a call of such a routine, and returns its rows, each an array of
-- text. If the coordinator has yet to make the call, it is told so and the query goes on
-- with a NULL, for as many calls as the budget allows. It will run again.
--
-- Ordered calls are known by their number in the query's run, and others by their arguments.
-- Each run counts on from a higher Base than the last.
CREATE FUNCTION sherd.answer(known jsonb, site int, args text[]) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    call text := jsonb_build_array(site, args);
    answer jsonb := known #> ARRAY['Answers', call];
    base bigint := known -> 'Base';
    number bigint;
BEGIN
    IF answer IS NOT NULL THEN
        RETURN answer -> 'Rows';
    END IF;
    number := set_config('sherd.calls', (greatest(nullif(current_setting('sherd.calls', true), '')::bigint, base) + 1)::text, true)::bigint - base;
    answer := known #> ARRAY['Answers', number::text];
    IF answer ->> 'Call' = call THEN
        RETURN answer -> 'Rows';
    ELSIF answer IS NOT NULL OR number > (known -> 'Budget')::bigint THEN
        PERFORM sherd.refuse('a query that calls a routine across nodes made other calls when it was run again',
                             'Compute volatile arguments in a statement of their own.');
    END IF;
    RAISE INFO USING ERRCODE = 'SH002', MESSAGE = call;
    IF number = (known -> 'Budget')::bigint THEN
        RAISE USING ERRCODE = 'SH002';
    END IF;
    RETURN NULL;
END $$;

-- A row of an answer, as a record like template. documents names its fields of type json or jsonb.
CREATE FUNCTION sherd.as_record(template record, names text[], documents text[], fields jsonb) RETURNS record
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF jsonb_typeof(fields) IS DISTINCT FROM 'array' THEN
        RETURN NULL;
    END IF;
    PERFORM sherd.refuse('a routine that spans nodes cannot return a JSON null in a record', 'Call it in FROM.')
    FROM unnest(documents) name WHERE json_typeof((fields ->> (array_position(names, name) - 1))::json) = 'null';
    RETURN json_populate_record(template, (
        SELECT json_object_agg(name, CASE WHEN name = ANY (documents) THEN (fields ->> (i::int - 1))::json ELSE (fields -> (i::int - 1))::json END)
        FROM unnest(names) WITH ORDINALITY n (name, i)));
END $$;

-- The SQLSTATE that a condition's name stands for.
CREATE FUNCTION sherd.condition_code(name text) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    RAISE USING ERRCODE = name, MESSAGE = '';
EXCEPTION WHEN others OR query_canceled OR assert_failure THEN
    IF SQLERRM OPERATOR(pg_catalog.<>) '' THEN
        RAISE;
    END IF;
    RETURN SQLSTATE;
END $$;

-- PL/pgSQL's assignments to elements and other parts, and its FOREACH with SLICE.
CREATE FUNCTION sherd.with_element(INOUT whole anyarray, value anyelement, VARIADIC at int[])
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE cardinality(at)
        WHEN 1 THEN whole[at[1]] := value;
        WHEN 2 THEN whole[at[1]][at[2]] := value;
        WHEN 3 THEN whole[at[1]][at[2]][at[3]] := value;
    END CASE;
END $$;

CREATE FUNCTION sherd.with_part(whole anyelement, assignment text) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE pg_catalog.format('DO %L', pg_catalog.format(
        'DECLARE whole %s := %L::%1$s; BEGIN whole%3$s; PERFORM pg_catalog.set_config(''sherd.part'', sherd.portable(whole), true); END',
        pg_catalog.pg_typeof(whole), sherd.portable(whole), assignment));
    RETURN pg_catalog.current_setting('sherd.part');
END $$;

CREATE FUNCTION sherd.slices(whole anyarray, dimensions int) RETURNS SETOF anyarray
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part ALIAS FOR $0;
BEGIN
    CASE dimensions
        WHEN 1 THEN FOREACH part SLICE 1 IN ARRAY whole LOOP RETURN NEXT part; END LOOP;
        WHEN 2 THEN FOREACH part SLICE 2 IN ARRAY whole LOOP RETURN NEXT part; END LOOP;
        ELSE PERFORM sherd.refuse('a routine that spans nodes cannot loop over slices of more than 2 dimensions', 'Use subscripts.');
    END CASE;
END $$;

-- Stands for now() in the workers' copies of routines. The coordinator sets it once a transaction has used the time on two nodes.
CREATE FUNCTION sherd.now() RETURNS timestamptz
LANGUAGE sql STABLE PARALLEL SAFE
RETURN coalesce(nullif(pg_catalog.current_setting('sherd.now', true), '')::timestamptz, pg_catalog.now());

-- The same under the other names that a column can get from the time.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{transaction_timestamp, current_date, current_time, current_timestamp, localtime, localtimestamp}'::text[] LOOP
        EXECUTE format('CREATE FUNCTION sherd.%I() RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE RETURN sherd.now()', name);
    END LOOP;
END $$;
