-- Bringing this node's copy of each table into line with the table's placement.

-- What sets off a table's own triggers and rules. An id means the same on every
-- node, where the name of a constraint's trigger does not.
CREATE FUNCTION sherd.switches(rel oid) RETURNS TABLE (id text, target text, state "char", other oid)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
        SELECT CASE WHEN tgisinternal THEN format('%s %s', tgfoid::regproc, tgconstrrelid::regclass) ELSE 'trigger ' || tgname END,
               format('TRIGGER %I', tgname), tgenabled, CASE WHEN tgisinternal THEN tgconstrrelid END
        FROM pg_trigger t WHERE tgrelid = rel AND NOT sherd.is_guard(t)
        UNION ALL
        SELECT 'rule ' || rulename, format('RULE %I', rulename), ev_enabled, NULL FROM pg_rewrite WHERE ev_class = rel;
END $$;

-- Sets the switches to states, which maps ids to tgenabled. The rest go off.
CREATE FUNCTION sherd.set_switches(rel regclass, states jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    commands text := (
        SELECT string_agg(CASE wanted WHEN 'O' THEN 'ENABLE ' WHEN 'A' THEN 'ENABLE ALWAYS ' WHEN 'R' THEN 'ENABLE REPLICA '
                          ELSE 'DISABLE ' END || target, ', ')
        FROM sherd.switches(rel), coalesce(states ->> id, 'D') wanted WHERE state::text <> wanted);
BEGIN
    IF commands IS NOT NULL THEN
        PERFORM sherd.run_unwatched(format('ALTER TABLE ONLY %s %s', rel, commands));
    END IF;
END $$;

-- Sets what could stop rows from being written exactly as they are given.
CREATE FUNCTION sherd.set_restrictions(rel regclass, forced boolean, always jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    commands text := (
        SELECT string_agg(command, ', ') FROM (
            SELECT CASE WHEN forced THEN '' ELSE 'NO ' END || 'FORCE ROW LEVEL SECURITY'
            FROM pg_class WHERE oid = rel AND relforcerowsecurity <> forced
            UNION ALL
            SELECT format('ALTER %I SET GENERATED %s', attname, CASE attidentity WHEN 'a' THEN 'BY DEFAULT' ELSE 'ALWAYS' END)
            FROM pg_attribute WHERE attrelid = rel AND attidentity <> '' AND NOT attisdropped AND (attidentity = 'a') <> (always ? attname)
        ) c (command));
BEGIN
    IF commands IS NOT NULL THEN
        PERFORM sherd.run_unwatched(format('ALTER TABLE ONLY %s %s', rel, commands));
    END IF;
END $$;

-- ALTER COLUMN TYPE rewrites a table without firing its guards.
CREATE FUNCTION sherd.check_rewritten_keys(rel regclass, wanted jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    stray boolean;
BEGIN
    IF EXISTS (SELECT FROM pg_class c JOIN pg_attribute a ON attrelid = c.oid AND attname = wanted ->> 'Key'
               WHERE c.oid = rel AND relkind = 'r' AND relfilenode <> c.oid AND age(c.xmin) <= 0 AND age(a.xmin) <= 0) THEN
        EXECUTE format('SELECT EXISTS (SELECT FROM ONLY %s new WHERE CASE WHEN (%s)::int8 <@ sherd.owned_%s() THEN false ELSE NOT sherd.keeps(%3$s, %2$s) END)',
                       rel, wanted ->> 'NewHash', wanted ->> 'Group') INTO stray;
    END IF;
    IF stray THEN
        PERFORM sherd.refuse(format('cannot change the values of distribution column "%s" of table %s', wanted ->> 'Key', rel),
                             'Call undistribute_table, change the column, and distribute the table again.');
    END IF;
END $$;

-- Carries out a layout, as sherd.describe_layout gives it. If bare, its tables are
-- left with no guard, trigger, rule or forced policy, for their rows to be moved.
CREATE FUNCTION sherd.arrange(secret uuid, layout jsonb, bare boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    node int := (SELECT node_id FROM sherd.identity);
    done bigint[] := '{}';
    item record;
    wanted jsonb;
    rel regclass;
    copy boolean;
BEGIN
    PERFORM sherd.admit(secret);
    FOR item IN SELECT * FROM jsonb_each(layout -> 'Groups') WHERE to_regproc('sherd.owned_' || key) IS NULL LOOP
        PERFORM sherd.set_owned(item.key::int, item.value), sherd.set_blocks(item.key::int, item.value -> 'Spans');
    END LOOP;
    FOR wanted IN SELECT jsonb_array_elements(layout -> 'Tables') LOOP
        rel := to_regclass(wanted ->> 'Name');
        CONTINUE WHEN rel IS NULL AND wanted ->> 'Placement' = 'local';
        rel := (wanted ->> 'Name')::regclass;
        copy := node <> 0 AND wanted ->> 'Placement' = 'reference';
        PERFORM sherd.set_guards(rel, CASE WHEN NOT bare THEN wanted END, node = 0);
        PERFORM sherd.set_switches(rel, CASE WHEN bare THEN NULL WHEN copy THEN wanted -> 'CopySwitches' ELSE wanted -> 'Switches' END);
        PERFORM sherd.set_restrictions(rel, NOT bare AND (wanted -> 'Forced')::boolean, CASE WHEN copy THEN '[]' ELSE wanted -> 'Always' END);
        IF bare THEN
            PERFORM sherd.waive_checks(secret, rel) WHERE EXISTS (SELECT FROM sherd.loads_of(rel));
            PERFORM sherd.pour(load, rel) FROM sherd.loads_of(rel) load;
            PERFORM sherd.reinstate_checks();
        ELSE
            PERFORM sherd.follow_table(load, rel) FROM sherd.loads_of(rel) load;
            PERFORM sherd.set_side_table(rel, wanted ->> 'Packed' IS NOT NULL AND wanted ->> 'Placement' <> 'local') WHERE node <> 0;
            PERFORM sherd.check_rewritten_keys(rel, wanted);
            done := done || sherd.fingerprint(rel);
        END IF;
    END LOOP;
    FOR item IN SELECT jsonb_array_elements_text(layout -> 'DroppedGroups') AS id LOOP
        PERFORM sherd.run_unwatched('DROP FUNCTION ' || string_agg(oid::regproc::text, ', ')) FROM pg_proc
        WHERE proname LIKE 'owned\_%' AND pronamespace = 'sherd'::regnamespace
          AND CASE WHEN proname = 'owned_' || item.id THEN true
                   WHEN prosrc LIKE '%sherd.owned%' THEN sherd.living_group(substr(proname, 7)::int) = item.id::int END
        HAVING count(*) > 0;
        PERFORM sherd.run_unwatched('DROP FUNCTION sherd.block_' || item.id) WHERE to_regproc('sherd.block_' || item.id) IS NOT NULL;
    END LOOP;
    PERFORM set_config('sherd.arranged', (sherd.arranged() || done)::text, true);
END $$;
