-- Partitions by time.

-- A bound that is not one value, as a default partition's or MAXVALUE, is NULL.
CREATE FUNCTION pg_catalog.time_partition_range(table_name regclass, OUT lower_bound text, OUT upper_bound text)
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET DateStyle = ISO SET standard_conforming_strings = on AS $$
DECLARE
    value constant text := '(?:''((?:[^'']|'''')*)''|M..VALUE|([^,()'']+))';
    parts text[];
BEGIN
    SELECT regexp_match(pg_get_expr(relpartbound, c.oid), format('^FOR VALUES FROM \(%s\) TO \(%1$s\)$', value)) INTO parts
    FROM pg_class c JOIN pg_inherits ON inhrelid = c.oid JOIN pg_partitioned_table ON partrelid = inhparent
    WHERE c.oid = table_name AND partstrat = 'r' AND partnatts = 1;
    IF NOT FOUND THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a partition of a table that is partitioned by a range of one column', table_name);
    END IF;
    lower_bound := coalesce(replace(parts[1], '''''', ''''), nullif(parts[2], 'MINVALUE'));
    upper_bound := coalesce(replace(parts[3], '''''', ''''), nullif(parts[4], 'MAXVALUE'));
END $$;

CREATE VIEW sherd.time_partitions AS
SELECT partrelid::regclass AS parent_table, attname AS partition_column, c.oid::regclass AS partition,
       lower_bound AS from_value, upper_bound AS to_value, amname AS access_method
FROM pg_partitioned_table JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
JOIN pg_inherits ON inhparent = partrelid JOIN pg_class c ON c.oid = inhrelid LEFT JOIN pg_am am ON am.oid = relam
-- The function must not be tried on other relations before the joins.
CROSS JOIN LATERAL time_partition_range(CASE WHEN partstrat = 'r' AND partnatts = 1 THEN c.oid END)
WHERE partstrat = 'r' AND partnatts = 1 ORDER BY partrelid::regclass::text, lower_bound;

-- Returns the type that a table is partitioned by, which must be one of time.
CREATE FUNCTION sherd.time_type(rel regclass) RETURNS regtype
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    type regtype := (SELECT atttypid FROM pg_partitioned_table JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
                     WHERE partrelid = rel AND partstrat = 'r' AND partnatts = 1);
BEGIN
    WHILE (SELECT typtype = 'd' FROM pg_type WHERE oid = type) LOOP
        type := (SELECT typbasetype FROM pg_type WHERE oid = type);
    END LOOP;
    IF type IS NULL OR type <> ALL ('{date,timestamp,timestamptz}'::regtype[]) THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not partitioned by a range of one column of type date, timestamp or timestamptz', rel);
    END IF;
    RETURN type;
END $$;

CREATE FUNCTION pg_catalog.get_missing_time_partition_ranges(table_name regclass, partition_interval interval, to_value timestamptz, from_value timestamptz DEFAULT now())
RETURNS TABLE (partition_name text, range_from_value text, range_to_value text)
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET DateStyle = ISO AS $$
DECLARE
    most constant int := 10000;
    step constant interval := partition_interval;
    type regtype := sherd.time_type(table_name);
    zoned boolean := type = 'timestamptz'::regtype;
    zone text := current_setting('TimeZone');
    stem text := (SELECT relname FROM pg_class WHERE oid = table_name);
    months int := extract(year FROM step) * 12 + extract(month FROM step);
    seconds numeric := extract(epoch FROM step - make_interval(months => months));
    unit text := CASE WHEN seconds % 60 <> 0 THEN 'second' WHEN seconds % 3600 <> 0 THEN 'minute' WHEN seconds % 86400 <> 0 THEN 'hour'
                      WHEN seconds % 604800 <> 0 THEN 'day' WHEN seconds <> 0 THEN 'week' WHEN months % 3 <> 0 THEN 'month'
                      WHEN months % 12 <> 0 THEN 'quarter' ELSE 'year' END;
    pattern text := CASE unit WHEN 'second' THEN 'YYYY_MM_DD_HH24MISS' WHEN 'day' THEN 'YYYY_MM_DD' WHEN 'week' THEN 'IYYY"w"IW' WHEN 'month' THEN 'YYYY_MM'
                              WHEN 'quarter' THEN 'YYYY"q"Q' WHEN 'year' THEN 'YYYY' ELSE 'YYYY_MM_DD_HH24MI' END;
    existing tstzrange[];
    origin timestamptz;
    span tstzrange;
    n bigint;
    suffix text;
BEGIN
    IF months < 0 OR seconds < 0 OR seconds <> trunc(seconds) OR months + seconds = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'partition_interval must be a positive number of whole seconds, days or months';
    ELSIF type = 'date'::regtype AND seconds % 86400 <> 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('partition_interval must be whole days, since %s is partitioned by a date', table_name);
    ELSIF (extract(epoch FROM to_value) - extract(epoch FROM from_value)) / extract(epoch FROM step) > most OR NOT isfinite(from_value) THEN
        RAISE program_limit_exceeded USING MESSAGE = format('cannot make more than %s partitions at once', most);
    END IF;
    -- Values with no zone are reckoned in one that has no summer time. The function's end undoes the change.
    IF NOT zoned THEN
        SELECT from_value::timestamp AT TIME ZONE 'UTC', to_value::timestamp AT TIME ZONE 'UTC' INTO from_value, to_value;
        PERFORM set_config('TimeZone', 'UTC', true);
    END IF;
    existing := ARRAY(SELECT tstzrange(p.from_value::timestamptz, p.to_value::timestamptz) FROM time_partitions p
                      WHERE parent_table = table_name AND coalesce(p.from_value, p.to_value) IS NOT NULL);
    -- New partitions line up with the latest one.
    origin := coalesce((SELECT max(b) FROM unnest(existing) e, unnest(ARRAY[lower(e), upper(e)]) b WHERE isfinite(b)), date_trunc(unit, from_value));
    n := floor(extract(epoch FROM from_value - origin) / extract(epoch FROM step));
    WHILE origin + n * step <= from_value LOOP
        n := n + 1;
    END LOOP;
    WHILE origin + n * step > from_value LOOP
        n := n - 1;
    END LOOP;
    WHILE origin + n * step < to_value LOOP
        span := tstzrange(origin + n * step, origin + (n + 1) * step);
        n := n + 1;
        CONTINUE WHEN span <@ ANY (existing);
        IF span && ANY (existing) THEN
            RAISE invalid_object_definition USING MESSAGE = format('a partition of %s from %s to %s would overlap one that exists', table_name, lower(span), upper(span)),
                HINT = 'Use the interval and the time zone that the others were made with.';
        END IF;
        suffix := '_p' || to_char(lower(span), pattern);
        -- The hour before the clocks go back comes twice.
        IF zoned AND (lower(span) - interval '1 hour')::timestamp = lower(span)::timestamp THEN
            suffix := suffix || 'b';
        END IF;
        WHILE octet_length(stem || suffix) > current_setting('max_identifier_length')::int LOOP
            stem := left(stem, -1);
        END LOOP;
        partition_name := stem || suffix;
        EXECUTE format('SELECT lower($1)::%s::text, upper($1)::%1$s::text', type) INTO range_from_value, range_to_value USING span;
        RETURN NEXT;
    END LOOP;
    PERFORM set_config('TimeZone', zone, true);
END $$;

-- The coordinator runs the next two as it does a user's routines, so that their DDL reaches every node. See sherd.describe_names.
CREATE FUNCTION pg_catalog.create_time_partitions(table_name regclass, partition_interval interval, end_at timestamptz, start_from timestamptz DEFAULT now())
RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    command text;
BEGIN
    IF start_from >= end_at THEN
        RAISE invalid_parameter_value USING MESSAGE = pg_catalog.format('start_from (%s) must be before end_at (%s)', start_from, end_at);
    END IF;
    FOR command IN
        SELECT pg_catalog.format('CREATE TABLE %s.%I PARTITION OF %s FOR VALUES FROM (%L) TO (%L)',
                                 c.relnamespace::pg_catalog.regnamespace, m.partition_name, table_name, m.range_from_value, m.range_to_value)
        FROM pg_catalog.pg_class c, pg_catalog.get_missing_time_partition_ranges(table_name, partition_interval, end_at, start_from) m WHERE c.oid = table_name
    LOOP
        EXECUTE command;
    END LOOP;
    RETURN FOUND;
END $$;

CREATE PROCEDURE pg_catalog.drop_old_time_partitions(table_name regclass, older_than timestamptz)
LANGUAGE plpgsql AS $$
DECLARE
    old record;
BEGIN
    PERFORM sherd.time_type(table_name);
    FOR old IN
        SELECT partition::text AS name, from_value, to_value FROM pg_catalog.time_partitions
        WHERE CASE WHEN parent_table = table_name THEN to_value::timestamptz <= older_than END ORDER BY to_value::timestamptz
    LOOP
        RAISE NOTICE 'dropping % with start time % and end time %', old.name, old.from_value, old.to_value;
        EXECUTE 'DROP TABLE ' || old.name;
    END LOOP;
END $$;
