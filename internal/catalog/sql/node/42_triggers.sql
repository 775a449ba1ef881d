-- A trigger that no one node can run is diverted: it keeps its definition, but calls
-- pg_toast.sherd_divert, which tells the coordinator that it has fired. Its dependency
-- still leads to the user's function, which the coordinator then runs.

CREATE FUNCTION pg_toast.sherd_divert() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET DateStyle = ISO SET IntervalStyle = postgres AS $$
DECLARE
    event jsonb := jsonb_build_object('Schema', TG_TABLE_SCHEMA, 'Table', TG_TABLE_NAME, 'Name', TG_NAME, 'Op', TG_OP, 'Args', TG_ARGV::text, 'Count', TG_NARGS);
    transition record;
    content text;
BEGIN
    IF current_setting('sherd.listening', true) IS DISTINCT FROM 'on' THEN
        PERFORM sherd.refuse(format('trigger "%s" of table "%s" spans nodes, and cannot fire here', TG_NAME, TG_TABLE_NAME),
                             'Write the table through a coordinator, in a statement of its own.');
    END IF;
    RAISE INFO USING ERRCODE = 'SH003', MESSAGE = event || jsonb_build_object('Old', nullif(concat(OLD), ''), 'New', nullif(concat(NEW), ''));
    FOR transition IN SELECT side, name FROM pg_trigger, LATERAL (VALUES ('Old', tgoldtable), ('New', tgnewtable)) v (side, name)
                      WHERE TG_LEVEL = 'STATEMENT' AND (tgrelid, tgname) = (TG_RELID, TG_NAME) AND name IS NOT NULL LOOP
        FOR content IN EXECUTE format('SELECT concat(ROW(t.*)) FROM %I t', transition.name) LOOP
            RAISE INFO USING ERRCODE = 'SH003', MESSAGE = event || jsonb_build_object(transition.side, content);
        END LOOP;
    END LOOP;
    IF TG_OP = 'DELETE' THEN
        RETURN OLD;
    END IF;
    RETURN NEW;
END $$;

CREATE FUNCTION sherd.divert_function() RETURNS oid
LANGUAGE sql STABLE SECURITY DEFINER
RETURN (SELECT oid FROM pg_proc WHERE proname = 'sherd_divert' AND pronamespace = 'pg_toast'::regnamespace);

-- The user's function of a trigger. A partition's copy may know it only through its parent's.
CREATE FUNCTION sherd.trigger_function(t pg_trigger) RETURNS oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF t.tgfoid <> sherd.divert_function() THEN
        RETURN t.tgfoid;
    ELSIF t.tgparentid <> 0 THEN
        RETURN (SELECT sherd.trigger_function(parent) FROM pg_trigger parent WHERE oid = t.tgparentid);
    END IF;
    RETURN (SELECT p.oid FROM pg_depend JOIN pg_proc p ON p.oid = refobjid
            WHERE (classid, objid, refclassid) = ('pg_trigger'::regclass, t.oid, 'pg_proc'::regclass) AND prorettype = 'trigger'::regtype AND p.oid <> t.tgfoid);
END $$;

-- What clients get for pg_get_triggerdef.
CREATE FUNCTION sherd.pg_get_triggerdef(trigger oid, pretty boolean DEFAULT false) RETURNS text
LANGUAGE sql STABLE STRICT
RETURN (SELECT replace(pg_catalog.pg_get_triggerdef(trigger, pretty), ' EXECUTE FUNCTION pg_toast.sherd_divert(',
                       format(' EXECUTE FUNCTION %s(', CASE WHEN pg_function_is_visible(p.oid) THEN quote_ident(proname)
                                                            ELSE format('%s.%I', pronamespace::regnamespace, proname) END))
        FROM pg_trigger t JOIN pg_proc p ON p.oid = sherd.trigger_function(t) WHERE t.oid = trigger);

-- The user's triggers on some tables, without the copies that partitions have of others among them.
CREATE FUNCTION sherd.describe_triggers(relations oid[]) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    IF relations = '{}' THEN
        RETURN NULL;
    END IF;
    RETURN (
        SELECT json_agg(json_build_object(
            'Name', tgname, 'Schema', n.nspname, 'Table', relname, 'RowType', reltype::int8, 'Distributed', sherd.placement(c.oid) = 'distributed',
            'FunctionSchema', fn.nspname, 'Function', proname, 'Call', format('%s()', p.oid::regproc),
            'Type', tgtype, 'Enabled', tgenabled, 'Deferrable', tgdeferrable, 'Diverted', tgfoid <> p.oid,
            'Columns', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (tgattr)),
            'OldTable', tgoldtable, 'NewTable', tgnewtable, 'Definition', pg_get_triggerdef(t.oid),
            'Count', tgnargs, 'Args', (SELECT format('[0:%s]=%s', tgnargs - 1, array_agg(convert_from(decode(a, 'hex'), getdatabaseencoding()) ORDER BY i))
                                      FROM regexp_matches(encode(tgargs, 'hex'), '((?:[1-9a-f].|0[1-9a-f])*)00', 'g') WITH ORDINALITY m (match, i), unnest(match) a
                                      HAVING tgnargs > 0)) ORDER BY c.oid, tgname)
        FROM pg_trigger t JOIN pg_class c ON c.oid = tgrelid JOIN pg_namespace n ON n.oid = relnamespace
        JOIN pg_proc p ON p.oid = sherd.trigger_function(t) JOIN pg_namespace fn ON fn.oid = pronamespace
        WHERE tgrelid = ANY (relations) AND NOT tgisinternal AND fn.nspname <> 'sherd'
          AND NOT EXISTS (SELECT FROM pg_trigger parent WHERE parent.oid = t.tgparentid AND parent.tgrelid = ANY (relations)));
END $$;

-- Diverts triggers, or ends that. Each is as sherd.describe_triggers gives it, with Diverted as it is wanted.
CREATE FUNCTION sherd.divert(secret uuid, triggers jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t jsonb;
    rel regclass;
    tree oid[];
    own oid;
BEGIN
    PERFORM sherd.admit(secret);
    FOR t IN SELECT jsonb_array_elements(triggers) LOOP
        rel := format('%I.%I', t ->> 'Schema', t ->> 'Table');
        own := format('%I.%I()', t ->> 'FunctionSchema', t ->> 'Function')::regprocedure;
        tree := ARRAY(SELECT rel UNION SELECT relid FROM pg_partition_tree(rel));
        EXECUTE format('LOCK %s IN SHARE ROW EXCLUSIVE MODE', rel);
        UPDATE pg_trigger SET tgfoid = CASE WHEN (t -> 'Diverted')::boolean THEN sherd.divert_function() ELSE own END
        WHERE tgrelid = ANY (tree) AND tgname = t ->> 'Name' AND (tgrelid = rel OR tgparentid <> 0);
        UPDATE pg_class SET relhastriggers = relhastriggers WHERE oid = ANY (tree); -- which has every back end read them again
        -- A node that was added after the trigger was diverted does not know its function.
        UPDATE pg_depend SET refobjid = own FROM pg_trigger g
        WHERE g.tgrelid = ANY (tree) AND g.tgname = t ->> 'Name' AND (classid, objid, refobjid) = ('pg_trigger'::regclass, g.oid, sherd.divert_function());
    END LOOP;
END $$;
