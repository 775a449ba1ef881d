-- The functions and views for columnar tables. See node/50_columnar.sql.

CREATE FUNCTION sherd.default_options(rel regclass) RETURNS sherd.storage_options
LANGUAGE sql STABLE
RETURN ROW(rel, coalesce(nullif(current_setting('columnar.chunk_group_row_limit', true), ''), '10000'), coalesce(nullif(current_setting('columnar.stripe_row_limit', true), ''), '150000'),
           coalesce(nullif(current_setting('columnar.compression', true), ''), 'zstd'), coalesce(nullif(current_setting('columnar.compression_level', true), ''), '3'))::sherd.storage_options;

CREATE FUNCTION sherd.store_options(o sherd.storage_options) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    problem text := CASE WHEN o.chunk_group_row_limit NOT BETWEEN 1000 AND 100000 THEN 'chunk_group_row_limit must be between 1000 and 100000'
                         WHEN o.stripe_row_limit NOT BETWEEN 1000 AND 10000000 THEN 'stripe_row_limit must be between 1000 and 10000000'
                         WHEN o.compression NOT IN ('none', 'pglz', 'lz4', 'lz4hc', 'zstd') THEN 'compression must be none, pglz, lz4, lz4hc or zstd'
                         WHEN o.compression_level NOT BETWEEN 1 AND 19 THEN 'compression_level must be between 1 and 19' END;
BEGIN
    IF problem IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'columnar.' || problem;
    END IF;
    DELETE FROM sherd.storage_options WHERE relation = o.relation;
    INSERT INTO sherd.storage_options VALUES (o.*);
END $$;

-- Fails the plans and snapshots from before that use a table, or one that it is a partition of.
CREATE FUNCTION sherd.next_era(rel regclass) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO sherd.eras AS e SELECT pg_partition_ancestors(rel) UNION SELECT rel ON CONFLICT (relation) DO UPDATE SET era = e.era + 1;
END;

-- Does that for those of a table and its partitions that have a side table.
CREATE FUNCTION sherd.outdate_packed(secret uuid, rel text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    PERFORM sherd.next_era(leaf) FROM sherd.packed_leaves(to_regclass(rel)) leaf;
END $$;

-- After DDL: brings a table's options and its side table on the home node up to date.
CREATE FUNCTION sherd.follow_storage(rel regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    columnar CONSTANT boolean := sherd.is_columnar(rel) AND (SELECT relkind = 'r' FROM pg_class WHERE oid = rel);
    known CONSTANT boolean := EXISTS (SELECT FROM sherd.storage_options WHERE relation = rel);
    reason text;
BEGIN
    IF NOT columnar AND NOT known THEN
        RETURN;
    ELSIF NOT columnar THEN
        DELETE FROM sherd.storage_options WHERE relation = rel;
    ELSIF NOT known THEN
        PERFORM sherd.store_options(sherd.default_options(rel));
    END IF;
    reason := sherd.unpackable(rel);
    -- Plans and snapshots from before know nothing of the chunks, or know their columns by other names.
    IF sherd.set_side_table(rel, columnar AND reason IS NULL) THEN
        PERFORM sherd.next_era(rel);
    END IF;
END $$;

-- changes maps the names of options to values, or to NULL for their defaults.
CREATE FUNCTION sherd.set_options(rel regclass, changes jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    defaults jsonb := to_jsonb(sherd.default_options(rel)) - 'relation';
    unknown text := (SELECT min(key) FROM jsonb_object_keys(changes) key WHERE NOT defaults ? key);
BEGIN
    IF NOT pg_has_role(sherd.caller(), (SELECT relowner FROM pg_class WHERE oid = rel), 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of table %s', rel);
    ELSIF NOT sherd.is_columnar(rel) THEN
        RAISE wrong_object_type USING MESSAGE = format('table %s is not a columnar table', rel);
    ELSIF unknown IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('unrecognized parameter "columnar.%s"', unknown);
    END IF;
    PERFORM sherd.store_options(jsonb_populate_record(o, (SELECT jsonb_object_agg(key, coalesce(value, defaults ->> key)) FROM jsonb_each_text(changes))))
    FROM sherd.storage_options o WHERE relation = rel;
END $$;

CREATE FUNCTION sherd.announce() RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN sherd.request('announce');

CREATE FUNCTION pg_catalog.alter_columnar_table_set(
    table_name regclass, chunk_group_row_limit int DEFAULT NULL, stripe_row_limit int DEFAULT NULL, compression name DEFAULT NULL, compression_level int DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.set_options($1, jsonb_strip_nulls(to_jsonb(ROW($1, $2, $3, $4, $5)::sherd.storage_options) - 'relation')), sherd.announce();
END $$;

CREATE FUNCTION pg_catalog.alter_columnar_table_reset(
    table_name regclass, chunk_group_row_limit boolean DEFAULT false, stripe_row_limit boolean DEFAULT false, compression boolean DEFAULT false,
    compression_level boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.set_options($1, coalesce(jsonb_object_agg(name, NULL::text), '{}')), sherd.announce()
    FROM unnest('{chunk_group_row_limit,stripe_row_limit,compression,compression_level}'::text[], ARRAY[$2, $3, $4, $5]) u (name, reset) WHERE reset;
END $$;

-- The coordinator runs these two itself, as it does a user's routines that change the schema.
CREATE FUNCTION pg_catalog.alter_table_set_access_method(table_name regclass, access_method text) RETURNS void
LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF (SELECT relkind = 'p' FROM pg_catalog.pg_class WHERE oid = table_name) THEN
        RAISE wrong_object_type USING MESSAGE = 'a partitioned table has no rows of its own', HINT = 'Name a partition, or call alter_old_partitions_set_access_method.';
    END IF;
    EXECUTE pg_catalog.format('ALTER TABLE %s SET ACCESS METHOD %I', table_name, access_method);
END $$;

CREATE PROCEDURE pg_catalog.alter_old_partitions_set_access_method(parent_table_name regclass, older_than timestamptz, new_access_method name)
LANGUAGE plpgsql AS $$
DECLARE
    old regclass;
BEGIN
    FOR old IN SELECT partition FROM pg_catalog.time_partitions
               WHERE parent_table = parent_table_name AND access_method <> new_access_method
                 AND CASE WHEN parent_table = parent_table_name THEN to_value::timestamptz <= older_than END ORDER BY to_value::timestamptz
    LOOP
        EXECUTE pg_catalog.format('ALTER TABLE %s SET ACCESS METHOD %I', old, new_access_method);
    END LOOP;
END $$;

-- Statements reach these as columnar.options and so on. A chunk is one stripe with one chunk group.
CREATE VIEW sherd.citus_columnar_options AS TABLE sherd.storage_options;

CREATE VIEW sherd.citus_columnar_storage AS SELECT relation, relation::oid::bigint AS storage_id FROM sherd.storage_options;

CREATE VIEW sherd.all_chunks AS
SELECT relation, relation::oid::bigint AS storage_id, row_number() OVER rising AS stripe_num, row_count, sizes, (sum(row_count) OVER rising - row_count + 1)::bigint AS first_row_number
FROM sherd.on_all_nodes('SELECT sherd.list_chunks()'),
     json_to_recordset((CASE WHEN success THEN result END)::json) c (relation regclass, chunk uuid, row_count bigint, sizes json)
WINDOW rising AS (PARTITION BY relation ORDER BY chunk);

CREATE VIEW sherd.citus_columnar_stripe AS
SELECT relation, storage_id, stripe_num, 0::bigint AS file_offset, data_length, column_count, row_count::int AS chunk_row_count, row_count, 1 AS chunk_group_count, first_row_number
FROM sherd.all_chunks, LATERAL (SELECT sum(value::bigint)::bigint, count(*)::int FROM json_each_text(sizes)) s (data_length, column_count);

CREATE VIEW sherd.citus_columnar_chunk_group AS SELECT relation, storage_id, stripe_num, 0 AS chunk_group_num, row_count FROM sherd.all_chunks;

CREATE VIEW sherd.citus_columnar_chunk AS
SELECT relation, storage_id, stripe_num, attnum::int AS attr_num, 0 AS chunk_group_num, value::bigint AS value_stream_length, row_count AS value_count
FROM sherd.all_chunks CROSS JOIN json_each_text(sizes) JOIN pg_attribute ON attrelid = relation AND attname = key;

-- The columnar tables, each with the reason if it keeps all its rows as they are.
CREATE VIEW sherd.sherd_columnar AS SELECT relation AS table_name, sherd.unpackable(relation) AS not_packed_because FROM sherd.storage_options;

-- The columnar tables that a change to some type has made fit or unfit for packing.
CREATE FUNCTION sherd.retyped_storage() RETURNS SETOF regclass
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT relation FROM sherd.storage_options
    WHERE CASE WHEN EXISTS (SELECT FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE attrelid = relation AND relkind = 'r' AND atttypid >= 16384)
               THEN (sherd.unpackable(relation) IS NULL) = (sherd.side_table(relation) IS NULL) END;
END;

-- The tables that have a side table, and whose rows the next survey will move or want unpacked.
CREATE FUNCTION sherd.unsettled_packed(secret uuid) RETURNS TABLE (schema name, name name)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    RETURN QUERY SELECT nspname, relname FROM sherd.packed_tables() leaf JOIN pg_class c ON c.oid = leaf JOIN pg_namespace n ON n.oid = relnamespace
                 WHERE EXISTS (SELECT FROM sherd.members WHERE state <> 'settled' AND (relation = leaf OR relation IN (SELECT pg_partition_ancestors(leaf))))
                    OR leaf IN (SELECT sherd.retyped_storage()) ORDER BY c.oid;
END $$;
