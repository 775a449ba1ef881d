-- What lets a worker stand in for the home node, while that is out of reach.

-- One row. The home node numbers the changes to the catalog. Each is noted on every
-- worker before it commits, and from then on that worker leases no older version.
CREATE TABLE sherd.fence (
    change bigint NOT NULL,
    leased timestamptz
);
INSERT INTO sherd.fence VALUES (0, NULL);

-- The OIDs of the user's types and relations, under names that are the same on every node.
CREATE FUNCTION sherd.describe_directory() RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN json_build_object(
        'Types', (SELECT json_object_agg(ARRAY[nspname, typname]::text || suffix, type::int8)
                  FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace, LATERAL (VALUES (t.oid, ''), (typarray, '[]')) v (type, suffix)
                  WHERE t.oid >= 16384 AND type <> 0 AND (typcategory <> 'A' OR typtype = 'd') AND NOT starts_with(nspname, 'pg_temp')),
        'Relations', (SELECT json_object_agg(ARRAY[nspname, relname]::text, c.oid::int8)
                      FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                      WHERE c.oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND relpersistence <> 't'),
        'Deferrable', EXISTS (SELECT FROM pg_trigger t JOIN pg_class c ON c.oid = tgrelid WHERE tgdeferrable AND relnamespace <> 'sherd'::regnamespace),
        'Placed', (SELECT json_object_agg(relation::oid, json_build_object(
                       'Group', group_id, 'Key', (SELECT attname FROM pg_attribute WHERE attrelid = relation AND attnum = key_attnum)))
                   FROM sherd.tables));
END $$;
