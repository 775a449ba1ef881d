-- What a placed table must satisfy for each node to enforce its rules alone.

CREATE FUNCTION sherd.check_key(rel regclass, key pg_attribute) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    base pg_type := (SELECT t FROM pg_type t WHERE oid = (sherd.base_type(key.atttypid, -1)).base);
    problem text := CASE
        WHEN key.attgenerated <> '' THEN 'it is a generated column'
        WHEN base.typtype NOT IN ('b', 'e') OR base.typcategory = 'A' OR base.oid < 16384 AND base.typname ~ '^reg'
            THEN format('values of type %s do not hash alike on every node', key.atttypid::regtype)
        WHEN base.typtype = 'e' AND EXISTS (SELECT FROM pg_cast WHERE castsource = base.oid AND casttarget = 'text'::regtype)
            THEN 'its enum type has a cast to text that hides the labels'
        WHEN NOT (SELECT collisdeterministic FROM pg_collation WHERE oid = key.attcollation) THEN 'its collation is nondeterministic'
        END;
BEGIN
    IF problem IS NOT NULL THEN
        PERFORM sherd.refuse(format('cannot distribute table %s by column "%s": %s', rel, key.attname, problem),
                             'Use a plain column of a type such as bigint, text or uuid.');
    END IF;
    -- PostgreSQL's own error names a type that has no hash function.
    EXECUTE format('SELECT hash_array(ARRAY[NULL::%s])', base.oid::regtype);
END $$;

CREATE FUNCTION sherd.column_list(rel regclass, columns smallint[]) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT string_agg(quote_ident(attname), ', ' ORDER BY i)
        FROM unnest(columns) WITH ORDINALITY u (attnum, i) JOIN pg_attribute USING (attnum) WHERE attrelid = rel);

CREATE FUNCTION sherd.check_indexes(rel regclass, key pg_attribute) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM sherd.refuse(
        format('%s "%s" on distributed table %s must include the distribution column "%s"',
               CASE WHEN indisprimary THEN 'primary key' WHEN indisexclusion THEN 'exclusion constraint' ELSE 'unique constraint' END,
               relname, rel, key.attname),
        format('Each node checks only its own rows. Put %s first, as in (%s, %s), or make the table a reference table.', quote_ident(key.attname),
               quote_ident(key.attname) || CASE WHEN indisexclusion THEN ' WITH =' ELSE '' END,
               CASE WHEN indisexclusion THEN '...'
               ELSE (SELECT string_agg(pg_get_indexdef(indexrelid, i, true), ', ') FROM generate_series(1, indnkeyatts) i) END))
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE indrelid = rel AND (indisunique OR indisexclusion) AND NOT EXISTS (
        SELECT FROM generate_series(0, indnkeyatts - 1) i
        WHERE indkey[i] = key.attnum
          AND NOT EXISTS (SELECT FROM pg_collation WHERE oid = indcollation[i] AND NOT collisdeterministic)
          -- Keys that the operator class takes for equal must hash alike. bpchar's ignore trailing spaces.
          AND NOT EXISTS (
               SELECT FROM pg_opclass o WHERE o.oid = indclass[i] AND (
                   opcintype = 'bpchar'::regtype AND opcintype <> (sherd.base_type(key.atttypid, -1)).base
                   OR indisunique AND NOT opcdefault AND NOT EXISTS (
                       SELECT FROM pg_amop own JOIN pg_amop usual USING (amopopr) JOIN pg_opclass d ON d.opcfamily = usual.amopfamily
                       WHERE (own.amopfamily, own.amoplefttype, own.amopstrategy) = (o.opcfamily, o.opcintype, 3) AND d.opcdefault)))
          AND (NOT indisexclusion OR EXISTS (
               SELECT FROM pg_constraint JOIN pg_operator o ON o.oid = conexclop[i + 1]
               WHERE conrelid = rel AND conindid = indexrelid AND oprname = '=' AND oprcanhash)));
END $$;

-- A local table may refer to any other: see catalog.StrandedKey.
CREATE FUNCTION sherd.check_foreign_key(k pg_constraint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    child sherd.members := (SELECT m FROM sherd.members m WHERE relation = k.conrelid);
    parent sherd.members := (SELECT m FROM sherd.members m WHERE relation = k.confrelid);
    subject text := format('foreign key "%s" from %s table %s to %s table %s', k.conname,
                           sherd.placement(k.conrelid), k.conrelid::regclass, sherd.placement(k.confrelid), k.confrelid::regclass);
BEGIN
    IF child.relation IS NULL THEN
        RETURN;
    ELSIF child.group_id IS NULL AND (parent.relation IS NULL OR parent.group_id IS NOT NULL) THEN
        PERFORM sherd.refuse(subject || ' cannot be enforced',
            format('A reference table can refer only to reference tables. Call create_reference_table(%L) first, or drop the foreign key.', k.confrelid::regclass));
    ELSIF parent.relation IS NULL THEN
        PERFORM sherd.refuse(subject || ' cannot be enforced',
            format('First distribute %1$s by the matching column, or call create_reference_table(%1$L).', k.confrelid::regclass));
    ELSIF parent.group_id IS NOT NULL AND (child.key_attnum IS NULL OR parent.key_attnum IS NULL) THEN
        PERFORM sherd.refuse(subject || ' needs the tables to be co-located',
            format('Put both in one distributed schema or co-location group, or make %s a reference table.', k.confrelid::regclass))
        WHERE parent.group_id <> child.group_id;
    ELSIF parent.group_id IS NOT NULL AND NOT EXISTS (
            SELECT FROM unnest(k.conkey, k.confkey) u (c, p) WHERE (c, p) = (child.key_attnum, parent.key_attnum)) THEN
        PERFORM sherd.refuse(subject || ' must join their distribution columns',
            CASE WHEN child.key_attnum = ANY (k.conkey) OR parent.key_attnum = ANY (k.confkey)
            THEN format('Make %I refer to %I in the foreign key, or make %s a reference table.',
                        sherd.key_name(k.conrelid), sherd.key_name(k.confrelid), k.confrelid::regclass)
            ELSE format('Write FOREIGN KEY (%I, %s) REFERENCES %s (%I, %s), or make %3$s a reference table.',
                        sherd.key_name(k.conrelid), sherd.column_list(k.conrelid, k.conkey),
                        k.confrelid::regclass, sherd.key_name(k.confrelid), sherd.column_list(k.confrelid, k.confkey)) END);
    ELSIF parent.group_id <> child.group_id THEN
        PERFORM sherd.refuse(subject || ' needs the tables to be co-located',
            format('Distribute %s with colocate_with => %L.', k.conrelid::regclass, k.confrelid::regclass));
    ELSIF k.confupdtype IN ('n', 'd') AND child.key_attnum = ANY (k.conkey)
       OR k.confdeltype IN ('n', 'd') AND child.key_attnum = ANY (coalesce(k.confdelsetcols, k.conkey)) THEN
        PERFORM sherd.refuse(subject || ' cannot set the distribution column to NULL or its default',
            'Name the other columns, as in ON DELETE SET NULL (column), or use CASCADE.');
    END IF;
END $$;

-- Whether a type is one like regclass, or is made of one.
CREATE FUNCTION sherd.holds_oids(whole oid) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        WITH RECURSIVE parts (type) AS (
            SELECT whole
            UNION
            SELECT part FROM parts JOIN pg_type t ON t.oid = type,
            unnest(ARRAY[typbasetype, typelem] || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)
                   || ARRAY(SELECT rngsubtype FROM pg_range WHERE type IN (rngtypid, rngmultitypid))) part)
        SELECT FROM parts WHERE type = ANY ('{regclass,regtype,regproc,regprocedure,regoper,regoperator,regrole,regnamespace,regcollation}'::regtype[]));
END $$;

CREATE FUNCTION sherd.check_types(rel regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM sherd.refuse(format('column "%s" of table %s has type %s, whose values differ between nodes', attname, rel, atttypid::regtype),
                         'Store the name as text.')
    FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND sherd.holds_oids(atttypid);
END $$;

CREATE FUNCTION sherd.check_table(rel regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    member sherd.members := (SELECT m FROM sherd.members m WHERE relation = rel);
    key pg_attribute := (SELECT a FROM pg_attribute a WHERE attrelid = rel AND attnum = member.key_attnum);
BEGIN
    PERFORM sherd.refuse(format('table %s cannot inherit from %s: one of them is a distributed or reference table',
                                inhrelid::regclass, inhparent::regclass),
                         'Use declarative partitioning, or keep both tables local.')
    FROM (SELECT * FROM pg_inherits WHERE inhrelid = rel UNION ALL SELECT * FROM pg_inherits WHERE inhparent = rel) i
    JOIN pg_class c ON c.oid = inhrelid
    WHERE NOT relispartition AND relnamespace <> 'sherd'::regnamespace AND EXISTS (SELECT FROM sherd.members WHERE relation IN (inhrelid, inhparent));
    PERFORM sherd.check_foreign_key(k) FROM pg_constraint k
    WHERE contype = 'f' AND oid = ANY (ARRAY(SELECT tgconstraint FROM pg_trigger WHERE tgrelid = rel));
    PERFORM sherd.check_types(rel) WHERE member.relation IS NOT NULL;
    IF member.relation IS NULL THEN
        RETURN;
    ELSIF (SELECT relkind FROM pg_class WHERE oid = rel) = 'f' THEN
        PERFORM sherd.refuse(format('foreign table %s cannot be a partition of a distributed table', rel), 'Use an ordinary table.');
    ELSIF member.group_id IS NULL AND (SELECT relpersistence FROM pg_class WHERE oid = rel) = 'u' THEN
        PERFORM sherd.refuse(format('reference table %s cannot be unlogged: the crash of one node would empty only its copy', rel),
                             format('Run ALTER TABLE %s SET LOGGED.', rel));
    ELSIF (sherd.append_key(rel)).attnum IS NOT NULL THEN
        PERFORM sherd.check_appendable(rel);
    ELSIF member.key_attnum IS NOT NULL THEN
        PERFORM sherd.check_key(rel, key), sherd.check_indexes(rel, key);
    ELSIF NOT EXISTS (SELECT FROM sherd.stored_columns(rel)) THEN
        PERFORM sherd.refuse(format('%s table %s must have a column that is not generated', sherd.placement(rel), rel), 'Add a column first.');
    END IF;
END $$;
