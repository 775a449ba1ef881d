-- A node's part in append distribution. Shard N is the table sherd.load_N, on one node only. It inherits
-- from the user's table, and a check of its bounds lets PostgreSQL leave it out of a query.

CREATE FUNCTION sherd.loads_of(rel regclass) RETURNS SETOF regclass
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT c.oid::regclass FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid WHERE inhparent = rel AND relnamespace = 'sherd'::regnamespace ORDER BY 1;
END;

-- Gives a shard the owner and the indexes of its table.
CREATE FUNCTION sherd.follow_table(load regclass, rel regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    change text;
BEGIN
    FOR change IN
        SELECT format('ALTER TABLE %s OWNER TO %s', load, t.relowner::regrole) FROM pg_class t, pg_class l WHERE (t.oid, l.oid) = (rel, load) AND t.relowner <> l.relowner
        UNION ALL
        SELECT CASE WHEN definition IS NULL THEN format('DROP INDEX sherd.%I', name) ELSE format('CREATE INDEX %I ON %s%s', name, load, definition) END
        FROM (SELECT format('load_%s_%s', load::oid, indexrelid)::name, substr(d, strpos(d, on_table) + length(on_table))
              FROM pg_index, pg_get_indexdef(indexrelid) d, concat(' ON ', rel) on_table WHERE indrelid = rel AND indisvalid) wanted (name, definition)
        FULL JOIN (SELECT relname FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = load) present (name) USING (name)
        WHERE wanted.name IS NULL OR present.name IS NULL
    LOOP
        PERFORM sherd.run_unwatched(change);
    END LOOP;
END $$;

CREATE FUNCTION sherd.pour(source regclass, target regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %2$s FROM %s', target,
                   (SELECT string_agg(quote_ident(c), ', ') FROM sherd.stored_columns(target) c), source);
    PERFORM sherd.run_unwatched(format('DROP TABLE %s', source));
END $$;

-- Adds the rows of a staging table to a shard, and returns what the shard then holds.
CREATE FUNCTION sherd.seal_load(secret uuid, rel regclass, staging name, shard bigint, key name, OUT low text, OUT high text, OUT row_count bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    load regclass := to_regclass('sherd.load_' || shard);
    fresh CONSTANT boolean := load IS NULL;
BEGIN
    PERFORM sherd.admit(secret);
    IF fresh THEN
        load := format('sherd.%I', staging);
        PERFORM sherd.run_unwatched(format('ALTER TABLE %s RENAME TO %I', load, 'load_' || shard)), sherd.revoke_all(load);
    ELSE
        PERFORM sherd.run_unwatched(format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS sherd_bounds', load)), sherd.pour(format('sherd.%I', staging), load);
    END IF;
    EXECUTE format('SELECT sherd.portable((SELECT %1$I FROM %2$s ORDER BY 1 LIMIT 1)), sherd.portable((SELECT %1$I FROM %2$s ORDER BY 1 DESC NULLS LAST LIMIT 1)), '
                   '(SELECT count(*) FROM %2$s)', key, load) INTO low, high, row_count;
    PERFORM sherd.run_unwatched(format('ALTER TABLE %s ADD CONSTRAINT sherd_bounds CHECK (%I >= %L AND %2$I <= %4$L)', load, key, low, high)) WHERE low IS NOT NULL;
    PERFORM sherd.follow_table(load, rel), sherd.run_unwatched(format('ANALYZE %s', load));
    IF fresh THEN
        PERFORM sherd.run_unwatched(format('ALTER TABLE %s INHERIT %s', load, rel));
        -- Otherwise the shard would keep a column or a check that its table drops.
        UPDATE pg_attribute SET attislocal = false WHERE attrelid = load AND attinhcount > 0;
        UPDATE pg_constraint SET conislocal = false WHERE conrelid = load AND coninhcount > 0;
        PERFORM sherd.tie(load, rel);
    END IF;
END $$;

CREATE FUNCTION sherd.drop_load(secret uuid, rel regclass, shard bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    -- Statements lock the table before its shards.
    EXECUTE format('LOCK TABLE ONLY %s', rel);
    PERFORM sherd.run_unwatched('DROP TABLE IF EXISTS sherd.load_' || shard);
END $$;
