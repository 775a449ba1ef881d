-- An UPDATE that changes a row's key deletes the row and inserts it on its new node.
-- This is called on each deleted row, before any foreign key has acted.

-- The first foreign key that has rows referring to this one. It reads with a snapshot
-- of its own, so it also sees those that were committed while the DELETE waited.
CREATE FUNCTION sherd.referring_key(moved anyelement) RETURNS oid
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation oid := (SELECT typrelid FROM pg_type WHERE oid = pg_typeof(moved));
    key record;
    found_rows boolean;
BEGIN
    IF NOT has_table_privilege(coalesce(nullif(current_setting('role'), 'none'), session_user), relation, 'DELETE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for table %s', relation::regclass);
    END IF;
    FOR key IN
        SELECT k.oid, k.conrelid::regclass AS child,
               (SELECT string_agg(format('c.%I = ($1).%I', c.attname, p.attname), ' AND ')
                FROM unnest(k.conkey, k.confkey) u (child, parent)
                JOIN pg_attribute c ON (c.attrelid, c.attnum) = (k.conrelid, u.child)
                JOIN pg_attribute p ON (p.attrelid, p.attnum) = (k.confrelid, u.parent)) AS condition
        FROM pg_constraint k WHERE k.contype = 'f' AND k.confrelid IN (SELECT relation UNION SELECT relid FROM pg_partition_tree(relation))
    LOOP
        EXECUTE format('SELECT EXISTS (SELECT FROM %s c WHERE %s)', key.child, key.condition) INTO found_rows USING moved;
        IF found_rows THEN
            RETURN key.oid;
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

CREATE FUNCTION sherd.may_move(moved anyelement, changed text[], referenced boolean) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation regclass := (SELECT typrelid FROM pg_type WHERE oid = pg_typeof(moved));
    key pg_constraint;
BEGIN
    IF EXISTS (SELECT FROM unnest(changed) c WHERE NOT has_column_privilege(relation, c, 'UPDATE')) THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for table %s', relation);
    END IF;
    IF referenced THEN
        SELECT * INTO key FROM pg_constraint WHERE oid = (SELECT sherd.referring_key(moved));
    END IF;
    IF key.oid IS NULL THEN
        RETURN true;
    END IF;
    RAISE USING CONSTRAINT = key.conname,
        ERRCODE = CASE WHEN key.confupdtype IN ('a', 'r') AND NOT key.condeferrable THEN '23503' ELSE '0A000' END,
        MESSAGE = format('cannot change the distribution column of a row of %s that foreign key "%s" refers to', relation, key.conname),
        HINT = 'Insert the rows with their new key, and delete the old ones.';
END $$;
