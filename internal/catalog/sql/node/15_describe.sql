-- What the planner asks about the user's schema. Every name in an answer is
-- qualified, and every constant is in a form that any session reads the same.

-- 'distributed', 'reference' or 'local'.
CREATE FUNCTION sherd.placement(relation oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce((SELECT CASE WHEN group_id IS NULL THEN 'reference' ELSE 'distributed' END
                     FROM sherd.tables t WHERE t.relation = coalesce(pg_partition_root($1), $1)), 'local');
END $$;

CREATE FUNCTION sherd.base_type(type oid, typmod int, OUT base oid, OUT base_typmod int)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    domain record;
BEGIN
    base := type;
    base_typmod := typmod;
    WHILE base >= 10000 LOOP -- no domain has a fixed OID
        SELECT typbasetype, typtypmod INTO domain FROM pg_type WHERE oid = base AND typtype = 'd';
        EXIT WHEN NOT FOUND;
        base := domain.typbasetype;
        base_typmod := domain.typtypmod;
    END LOOP;
END $$;

-- A default is computed under the caller's search path, not the function's.
CREATE FUNCTION sherd.describe_type(type oid, typmod int, path name[] DEFAULT pg_catalog.current_schemas(true)) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT json_build_object(
            'OID', type::int8, 'SQL', format_type(type, typmod),
            'Base', base::int8, 'Typmod', base_typmod, 'Bare', format_type(base, -1),
            'Enum', t.typtype = 'e', 'Pseudo', t.typtype = 'p' OR t.oid = 'record[]'::regtype,
            'Collatable', t.typcollation <> 0, 'Hidden', NOT has_schema_privilege((SELECT typnamespace FROM pg_type WHERE oid = type), 'USAGE'),
            'Collation', (SELECT nullif(nullif(typcollation, 0), 100)::regcollation::text FROM pg_type WHERE oid = type),
            'OddEquality', EXISTS (
                SELECT FROM pg_operator o JOIN pg_namespace n ON n.oid = oprnamespace
                WHERE oprname = '=' AND o.oid >= 16384 AND nspname = ANY (path)
                  AND (array_position(path, nspname) < array_position(path, 'pg_catalog') OR NOT EXISTS (
                      SELECT FROM pg_operator b WHERE (b.oprname, b.oprleft, b.oprright) = ('=', o.oprleft, o.oprright) AND b.oid < 16384))
                  AND ARRAY[oprleft, oprright] <@ (ARRAY[type, base] || CASE
                          WHEN base IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype) THEN '{int2,int4,int8}'
                          WHEN base IN ('text'::regtype, 'varchar'::regtype) THEN '{text,varchar}'::regtype[] END::oid[])
                  AND NOT EXISTS (SELECT FROM pg_amop JOIN pg_opclass ON opcfamily = amopfamily WHERE amopopr = o.oid AND opcdefault)),
            -- The binary form must exist for every part of a value, and hold no OID. That of an empty tsquery cannot be read.
            'Binary', t.typarray <> 0 AND t.typsend <> 0 AND t.typreceive <> 0 AND t.typcategory NOT IN ('A', 'C')
                      AND t.typname !~ '^reg|^tsquery$' AND t.typtype <> 'p')
        FROM sherd.base_type(type, typmod) JOIN pg_type t ON t.oid = base);
END $$;

-- The calls of users' functions and operators that an object's expressions make.
CREATE FUNCTION sherd.calls_of(class regclass, object oid) RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
        SELECT format('%s()', p.oid::regproc) FROM pg_depend d
        LEFT JOIN pg_operator o ON d.refclassid = 'pg_operator'::regclass AND o.oid = d.refobjid
        JOIN pg_proc p ON p.oid = coalesce(o.oprcode::oid, d.refobjid)
        WHERE d.classid = class AND d.objid = object AND d.refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass)
          AND p.pronamespace <> 'sherd'::regnamespace;
END $$;

-- The calls that values of these types, or of their parts, can set off: in casts, and
-- if they are being made and not only read, in the checks of domains.
CREATE FUNCTION sherd.type_code(types oid[], made boolean) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT coalesce(16384::oid <= ANY (types), false) THEN
        RETURN '{}';
    END IF;
    RETURN ARRAY(
        WITH RECURSIVE reached (type) AS (
            SELECT type FROM unnest(types) type WHERE type >= 16384
            UNION
            SELECT part FROM reached JOIN pg_type t ON t.oid = type,
            unnest(ARRAY[typbasetype, typelem] || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)
                   || ARRAY(SELECT rngsubtype FROM pg_range WHERE rngtypid = type)) part
            WHERE part >= 16384)
        SELECT sherd.calls_of('pg_constraint', c.oid) FROM reached JOIN pg_constraint c ON contypid = type WHERE made
        UNION
        SELECT format('%s()', castfunc::regproc) FROM reached JOIN pg_cast ON type IN (castsource, casttarget) WHERE castfunc >= 16384
          -- An extension's immutable casts do nothing else, and PostGIS has dozens.
          AND NOT ((SELECT provolatile = 'i' FROM pg_proc WHERE oid = castfunc)
                   AND EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_proc'::regclass::oid, castfunc, 'e'))));
END $$;

-- Whether some user's routine may catch errors, and some can run without being named. The second may call the first by any path.
CREATE FUNCTION sherd.catches_unnamed() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN (
        WITH routines AS (
            SELECT p.oid, lanname, prosrc FROM pg_proc p JOIN pg_language l ON l.oid = prolang
            WHERE p.oid >= 16384 AND lanname NOT IN ('c', 'internal') AND pronamespace NOT IN ('pg_catalog'::regnamespace, 'sherd'::regnamespace))
        SELECT EXISTS (SELECT FROM routines WHERE CASE lanname WHEN 'sql' THEN false WHEN 'plpgsql' THEN prosrc ~* 'exception[[:space:]]*(when|--|/[*])' ELSE true END)
           AND EXISTS (SELECT FROM routines r JOIN pg_depend ON (refclassid, refobjid) = ('pg_proc'::regclass, r.oid)
                       WHERE CASE classid::regclass
                           WHEN 'pg_proc'::regclass THEN objid IN (SELECT aggfnoid FROM pg_aggregate)
                           WHEN 'pg_constraint'::regclass THEN objid IN (SELECT oid FROM pg_constraint WHERE contypid <> 0)
                           WHEN 'pg_attrdef'::regclass THEN EXISTS (SELECT FROM pg_constraint WHERE 'd' IN (confupdtype, confdeltype))
                           -- That leaves casts, operators and their classes, types, indexes and partition keys.
                           ELSE classid <> ALL ('{pg_trigger,pg_event_trigger,pg_rewrite,pg_policy}'::regclass[]) END));
END $$;

-- The tables that a write to one can reach: its partitions, and those of foreign keys' actions.
CREATE FUNCTION sherd.reached(relation oid) RETURNS oid[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE reached (rel) AS (
            SELECT relation
            UNION
            SELECT next FROM reached, LATERAL (
                SELECT inhrelid FROM pg_inherits WHERE inhparent = rel
                UNION ALL
                SELECT tgconstrrelid FROM pg_trigger t JOIN pg_constraint c ON c.oid = t.tgconstraint
                WHERE tgrelid = rel AND c.confrelid = rel AND (confdeltype NOT IN ('a', 'r') OR confupdtype NOT IN ('a', 'r'))
            ) s (next))
        SELECT rel FROM reached);
END $$;

-- The calls and rules that a write to these tables can set off.
CREATE FUNCTION sherd.write_code(relations oid[]) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT format('%s()', tgfoid::regproc) FROM pg_trigger WHERE tgrelid = ANY (relations) AND NOT tgisinternal AND tgenabled <> 'D'
          AND (SELECT pronamespace FROM pg_proc WHERE oid = tgfoid) <> 'sherd'::regnamespace
        UNION
        SELECT sherd.calls_of('pg_trigger', oid) FROM pg_trigger WHERE tgrelid = ANY (relations) AND NOT tgisinternal AND tgenabled <> 'D'
        UNION
        SELECT sherd.calls_of('pg_constraint', oid) FROM pg_constraint WHERE conrelid = ANY (relations) AND contype = 'c'
        UNION
        SELECT sherd.calls_of('pg_attrdef', d.oid) FROM pg_attrdef d JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
        WHERE adrelid = ANY (relations) AND attgenerated <> ''
        UNION
        SELECT overlay(pg_get_ruledef(oid) PLACING 'SELECT' FROM 1) FROM pg_rewrite WHERE ev_class = ANY (relations) AND ev_type <> '1'
        UNION
        SELECT unnest(sherd.type_code(ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = ANY (relations) AND attnum > 0), true)));
END $$;

-- The part of that code which runs on the workers, when a reference table's write cascades there.
CREATE FUNCTION sherd.worker_code(relation oid) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE WHEN sherd.placement(relation) = 'reference' THEN
        sherd.write_code(ARRAY(SELECT rel FROM unnest(sherd.reached(relation)) rel WHERE sherd.placement(rel) = 'distributed')) END;
END $$;

-- The defaults that foreign keys' actions compute on the workers, when a table's rows are updated or deleted.
CREATE FUNCTION sherd.action_code(relation oid) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT pg_get_expr(adbin, adrelid)
        FROM unnest(sherd.reached(relation)) rel JOIN pg_trigger t ON tgrelid = rel
        JOIN pg_constraint c ON c.oid = tgconstraint AND confrelid = rel AND 'd' IN (confupdtype, confdeltype)
        JOIN pg_attrdef ON adrelid = conrelid AND adnum = ANY (CASE confupdtype WHEN 'd' THEN conkey ELSE coalesce(confdelsetcols, conkey) END)
        WHERE sherd.placement(conrelid) = 'distributed');
END $$;

-- Resolves a name, whose schema may be empty. It takes no right on the schema, which a view's caller need not have.
CREATE FUNCTION sherd.find_relation(schema_name text, relation_name text) RETURNS oid
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF schema_name OPERATOR(pg_catalog.=) '' THEN
        RETURN pg_catalog.to_regclass(pg_catalog.quote_ident(relation_name));
    ELSIF schema_name OPERATOR(pg_catalog.=) 'pg_temp' THEN
        RETURN pg_catalog.to_regclass(pg_catalog.concat('pg_temp.', pg_catalog.quote_ident(relation_name)));
    END IF;
    RETURN sherd.relation_named(schema_name, relation_name);
END $$;

CREATE FUNCTION sherd.relation_named(schema_name text, relation_name text) RETURNS oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT oid FROM pg_class WHERE relname = relation_name::name AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = schema_name::name));
END $$;

-- Fails if a commit since the transaction's snapshot has changed a relation's columns: queries of the catalog would give the old ones.
CREATE FUNCTION sherd.check_columns(rel oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    latest xid8 := pg_snapshot_xmax(pg_current_snapshot());
BEGIN
    IF EXISTS (SELECT FROM pg_class WHERE oid = rel AND has_column_privilege(oid, (relnatts + 1)::int2, 'SELECT') IS NOT NULL)
       OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = rel AND attnum > 0
                    AND CASE WHEN xmax <> '0' THEN pg_xact_status((latest::text::bigint + age(latest::xid) - age(xmax))::text::xid8) = 'committed' END) THEN
        RAISE serialization_failure USING MESSAGE = format('the columns of %s were changed after the transaction took its snapshot', rel::regclass),
            HINT = 'Retry the transaction.';
    END IF;
    RETURN true;
END $$;

CREATE FUNCTION sherd.describe_relation(rel oid, path name[] DEFAULT pg_catalog.current_schemas(true)) RETURNS json
LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET DateStyle = ISO SET IntervalStyle = postgres
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM sherd.check_columns(rel) WHERE sherd.keeps_snapshot();
    RETURN (
        SELECT json_build_object(
            'OID', c.oid::int8, 'Root', coalesce(pg_partition_root(c.oid)::oid, c.oid)::int8, 'Schema', n.nspname, 'Name', c.relname,
            'Placement', sherd.placement(c.oid), 'GroupID', t.group_id,
            'Era', coalesce((SELECT era FROM sherd.eras e WHERE e.relation = c.oid), 1),
            'Columnar', sherd.describe_columnar(c.oid), 'Meaning', sherd.describe_meaning(c.oid), 'Path', path,
            'KeyName', (SELECT attname FROM pg_attribute WHERE attrelid = t.relation AND attnum = t.key_attnum),
            'View', CASE WHEN c.relkind = 'v' AND n.nspname NOT IN ('pg_catalog', 'information_schema') THEN pg_get_viewdef(c.oid) END,
            'Invoker', EXISTS (SELECT FROM pg_options_to_table(c.reloptions) WHERE option_name = 'security_invoker' AND option_value::bool),
            'Barrier', EXISTS (SELECT FROM pg_options_to_table(c.reloptions) WHERE option_name = 'security_barrier' AND option_value::bool),
            'Checked', EXISTS (SELECT FROM pg_options_to_table(c.reloptions) WHERE option_name = 'check_option'),
            'Owner', pg_get_userbyid(c.relowner),
            'Partitioned', c.relkind = 'p',
            'Readable', has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'),
            'Lockable', has_any_column_privilege(c.oid, 'UPDATE'),
            'RowSecurity', c.relrowsecurity, 'Exempt', NOT row_security_active(c.oid),
            'NullsConflict', EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indnullsnotdistinct),
            'SplitPolicies', c.relrowsecurity AND EXISTS (SELECT FROM pg_policy WHERE polrelid = c.oid AND polcmd IN ('r', 'w', 'd')),
            'Policies', ARRAY(SELECT pg_get_expr(e, c.oid) FROM pg_policy, unnest(ARRAY[polqual, polwithcheck]::text[]) WITH ORDINALITY u (x, i),
                              LATERAL (SELECT CASE i WHEN 1 THEN polqual ELSE polwithcheck END) s (e)
                              WHERE polrelid = c.oid AND c.relrowsecurity AND x IS NOT NULL),
            'WriteCode', sherd.write_code(sherd.reached(c.oid)), 'WorkerCode', sherd.worker_code(c.oid), 'ActionCode', sherd.action_code(c.oid),
            'ReadCode', sherd.type_code(ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0), false),
            'Triggers', EXISTS (SELECT FROM pg_trigger g JOIN pg_proc p ON p.oid = tgfoid
                                WHERE tgrelid IN (SELECT relid FROM pg_partition_tree(c.oid) UNION SELECT c.oid)
                                  AND NOT tgisinternal AND pronamespace <> 'sherd'::regnamespace),
            'SkipsInserts', EXISTS (SELECT FROM pg_trigger WHERE tgrelid IN (SELECT relid FROM pg_partition_tree(c.oid) UNION SELECT c.oid)
                                      AND tgtype & 7 = 7 AND NOT tgisinternal AND tgenabled <> 'D'),
            'ReferredBy', (SELECT json_agg(json_build_object(
                               'Child', coalesce(pg_partition_root(conrelid)::oid, conrelid)::int8,
                               'Columns', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = confrelid AND attnum = ANY (confkey)),
                               'OnDelete', confdeltype NOT IN ('a', 'r'), 'OnUpdate', confupdtype NOT IN ('a', 'r'),
                               'Reached', ARRAY(SELECT DISTINCT coalesce(pg_partition_root(r)::oid, r)::int8 FROM unnest(sherd.reached(conrelid)) r)))
                           FROM pg_constraint WHERE oid IN (SELECT tgconstraint FROM pg_trigger WHERE tgrelid = c.oid) AND confrelid = c.oid),
            'Referring', ARRAY(SELECT attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
                               WHERE conrelid IN (SELECT relid FROM pg_partition_tree(c.oid) UNION SELECT c.oid) AND contype = 'f' GROUP BY attname),
            'StatementTriggers', EXISTS (SELECT FROM pg_trigger g JOIN pg_proc p ON p.oid = tgfoid
                                         WHERE tgrelid = c.oid AND tgtype & 1 = 0 AND pronamespace <> 'sherd'::regnamespace),
            'Rules', EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_type <> '1'),
            'Stranded', (SELECT json_build_object('Name', conname, 'Child', conrelid::regclass::text, 'IsChild', conrelid = c.oid, 'Columns', ARRAY(
                             SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum IN (
                                 SELECT unnest(confkey) FROM pg_constraint WHERE confrelid = c.oid AND sherd.placement(conrelid) <> 'distributed')))
                         FROM pg_trigger g JOIN pg_constraint k ON k.oid = tgconstraint
                         WHERE tgrelid = c.oid AND contype = 'f'
                           AND sherd.placement(confrelid) = 'distributed' AND sherd.placement(conrelid) <> 'distributed' LIMIT 1),
            'UniqueKeys', (SELECT json_agg(ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (indkey[0:indnkeyatts - 1]))
                                           ORDER BY indisprimary DESC)
                           FROM pg_index WHERE indrelid = c.oid AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL),
            'Columns', (SELECT json_agg(json_build_object(
                            'Name', attname, 'Type', sherd.describe_type(atttypid, atttypmod, path),
                            'Collation', nullif(nullif(attcollation, 0), 100)::regcollation::text,
                            'Nondeterministic', (SELECT NOT collisdeterministic FROM pg_collation WHERE oid = attcollation),
                            'NotNull', attnotnull AND attnum <> ALL (ARRAY(SELECT conkey[1] FROM pg_constraint
                                                                           WHERE conrelid = c.oid AND contype = 'n' AND (connoinherit OR NOT convalidated))),
                            'Generated', attgenerated <> '', 'Identity', attidentity <> '', 'Always', attidentity = 'a',
                            'Sequence', s.name, 'Readable', has_column_privilege(c.oid, attnum, 'SELECT'),
                            'Default', CASE WHEN attidentity <> '' THEN format('%s(%L::regclass)',
                                                CASE WHEN has_sequence_privilege(i.sequence, 'USAGE')
                                                     THEN 'nextval' ELSE 'sherd.next_identity' END, s.name)
                                            WHEN attgenerated = '' THEN d.expr END) ORDER BY attnum)
                        FROM pg_attribute a JOIN pg_type y ON y.oid = atttypid
                        LEFT JOIN pg_attrdef ad ON adrelid = attrelid AND adnum = attnum,
                        LATERAL (SELECT coalesce(pg_get_expr(adbin, adrelid), pg_get_expr(typdefaultbin, 0))) d (expr),
                        LATERAL (SELECT (SELECT objid FROM pg_depend JOIN pg_attribute own ON (own.attrelid, own.attnum) = (refobjid, refobjsubid)
                                         WHERE refclassid = 'pg_class'::regclass AND refobjid IN (c.oid, pg_partition_root(c.oid)) AND own.attname = a.attname
                                           AND classid = 'pg_class'::regclass AND deptype = 'i' AND a.attidentity <> ''
                                         ORDER BY refobjid = c.oid DESC LIMIT 1)) i (sequence),
                        LATERAL (SELECT CASE WHEN attidentity <> '' THEN i.sequence::regclass::text
                                 ELSE replace(substring(d.expr FROM '^nextval\(''((?:[^'']|'''')*)''::regclass\)$'), '''''', '''') END) s (name)
                        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped))
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        LEFT JOIN sherd.tables t ON t.relation = coalesce(pg_partition_root(c.oid), c.oid)
        WHERE c.oid = rel);
END $$;

-- Everything that these names could mean, in the schemas that qualify them and those of path. A NULL path holds every schema.
-- An operator stands for its function.
CREATE FUNCTION sherd.describe_names(relations name[], routines name[], types name[], schemas name[], path name[]) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    visible oid[] := ARRAY(SELECT oid FROM pg_namespace WHERE nspname = ANY (schemas || path)) || pg_my_temp_schema();
BEGIN
    RETURN json_build_object(
        'Path', path,
        'TypeCode', sherd.type_code(ARRAY(SELECT oid FROM pg_type WHERE typname = ANY (types) AND (path IS NULL OR typnamespace = ANY (visible))), true),
        'Relations', (
            SELECT json_agg(json_build_object(
                'Name', relname, 'Schema', nspname, 'Placement', sherd.placement(c.oid), 'Packed', EXISTS (SELECT FROM sherd.packed_leaves(c.oid)),
                'View', CASE WHEN relkind = 'v' AND nspname NOT IN ('pg_catalog', 'information_schema') THEN pg_get_viewdef(c.oid) END,
                'Policies', ARRAY(SELECT concat_ws(' AND ', pg_get_expr(polqual, c.oid), pg_get_expr(polwithcheck, c.oid))
                                  FROM pg_policy WHERE polrelid = c.oid),
                'WorkerCode', sherd.worker_code(c.oid),
                'WriteCode', sherd.write_code(sherd.reached(c.oid)) || ARRAY(SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = c.oid)))
            FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            WHERE relname = ANY (relations) AND (path IS NULL OR relnamespace = ANY (visible)) AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S')),
        'Routines', (
            SELECT json_agg(json_build_object(
                'Name', p.proname, 'Called', called, 'Schema', nspname, 'OwnPath', coalesce(array_to_string(p.proconfig, ' ') ~ 'search_path=', false),
                'TypeCode', sherd.type_code(p.proargtypes::oid[] || p.prorettype, true),
                'Builtin', p.oid < 16384, 'Own', nspname IN ('pg_catalog', 'sherd') AND p.oid >= 16384 AND NOT member
                                                 AND p.proname NOT IN ('create_time_partitions', 'drop_old_time_partitions',
                                                                       'alter_table_set_access_method', 'alter_old_partitions_set_access_method'),
                'DefaultCode', CASE WHEN p.oid >= 16384 THEN pg_get_expr(p.proargdefaults, 0) END, 'Definer', p.prosecdef, 'Arguments', p.pronargs, 'Defaults', p.pronargdefaults, 'Variadic', p.provariadic <> 0,
                'TakesArrayOf', (SELECT typelem::int8 FROM pg_type WHERE oid = p.proargtypes[0] AND typcategory = 'A' AND p.provariadic = 0),
                'Split', CASE WHEN p.prokind = 'a' AND p.oid >= 16384 THEN sherd.describe_split(p) END,
                'Extension', member, 'Kind', p.prokind, 'Volatility', p.provolatile, 'Set', p.proretset, 'Language', lanname,
                'Body', CASE WHEN p.oid < 16384 THEN NULL
                             WHEN p.prokind = 'a' THEN (
                                 SELECT string_agg(format('%s()', f), ', ') FROM pg_aggregate,
                                 unnest(ARRAY[aggtransfn, aggfinalfn, aggcombinefn, aggmtransfn, aggminvtransfn, aggmfinalfn]) f
                                 WHERE aggfnoid = p.oid AND f <> 0)
                             WHEN lanname IN ('sql', 'plpgsql') THEN
                                 concat_ws('; ', pg_get_expr(p.proargdefaults, 0), coalesce(pg_get_function_sqlbody(p.oid), p.prosrc)) END))
            FROM (SELECT oid, pronamespace, proname FROM pg_proc WHERE proname = ANY (routines)
                  UNION SELECT oprcode, oprnamespace, oprname FROM pg_operator WHERE oprname = ANY (routines) AND oid >= 16384) m (proc, namespace, called)
            JOIN pg_proc p ON p.oid = proc JOIN pg_namespace n ON n.oid = namespace JOIN pg_language l ON l.oid = p.prolang,
            LATERAL (SELECT p.oid >= 16384 AND EXISTS (
                SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')) e (member)
            WHERE path IS NULL OR namespace = ANY (visible)));
END $$;

-- Whether a collation orders some characters by their code points. They lie at the ends of each length of UTF-8, among them unassigned ones.
CREATE FUNCTION sherd.orders_code_points(collation_id regcollation) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    points CONSTANT int[] := '{1, 32, 65, 90, 97, 127, 128, 233, 888, 2047, 2048, 19968, 55295, 57344, 65533, 65535, 65536, 128512, 131072, 262144, 1114111}';
    ordered boolean;
BEGIN
    -- With what follows them, two characters of one weight come out in the wrong order too.
    EXECUTE format($q$SELECT bool_and(chr(a) || 'b' < chr(b) || 'a' COLLATE %s) FROM unnest($1, $1[2:]) p (a, b)$q$, collation_id) INTO ordered USING points;
    RETURN ordered;
END $$;

-- Whether a collation orders text as the bytes of its UTF-8. Before glibc 2.35, C.UTF-8 may not.
CREATE FUNCTION sherd.bytewise(collation_id oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce((
        SELECT CASE WHEN encoding <> pg_char_to_encoding('UTF8') THEN false
                    WHEN provider <> 'c' THEN provider = 'b'
                    WHEN locale IN ('C.UTF-8', 'C.utf8') AND has_schema_privilege(collnamespace, 'USAGE') THEN sherd.orders_code_points(c.oid)
                    ELSE locale IN ('C', 'POSIX') END
        FROM pg_collation c, pg_database,
             LATERAL (SELECT datlocprovider, datcollate WHERE collprovider = 'd' UNION ALL SELECT collprovider, collcollate WHERE collprovider <> 'd') l (provider, locale)
        WHERE c.oid = collation_id AND datname = current_database()), false);
END $$;

-- Whether values that differ can be equal under the named collation.
CREATE FUNCTION sherd.nondeterministic(collation_name text) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN (SELECT NOT collisdeterministic FROM pg_catalog.pg_collation WHERE oid = collation_name::pg_catalog.regcollation);
END $$;
