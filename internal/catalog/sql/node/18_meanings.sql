-- A name may come to mean another relation while a statement waits for its lock. Nothing here
-- locks a user's relation: the statement that wants to know may hold locks that others wait for.

-- See catalog.Meaning.
CREATE FUNCTION sherd.describe_meaning(rel oid) RETURNS json
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT json_build_object('OID', rel::int8,
            'Definition', md5(ROW(nspname, CASE WHEN sherd.side_table(rel) IS NOT NULL THEN relname END,
                (SELECT ROW(ev_action, reloptions) FROM pg_rewrite WHERE ev_class = rel AND ev_type = '1' AND relkind = 'v'))::text),
            'Columns', (SELECT string_agg(ROW(attname, atttypid, atttypmod, attcollation)::text, '' ORDER BY attnum)
                        FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped),
            'Layout', md5(regexp_replace(ROW(sherd.placement(rel), t.group_id, t.key_attnum, relkind, relrowsecurity, relforcerowsecurity,
                CASE WHEN relkind = 'p' AND EXISTS (SELECT FROM sherd.packed_tables()) OR sherd.side_table(rel) IS NOT NULL THEN rel END,
                ARRAY(SELECT ROW(attnum, attname, atttypid, atttypmod, attcollation, attnotnull, attgenerated, adbin, CASE WHEN attidentity <> '' THEN rel END)::text
                      FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
                      WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
                ARRAY(SELECT indkey::text FROM pg_index WHERE indrelid = rel AND indisunique ORDER BY 1),
                ARRAY(SELECT ROW(tgfoid, tgtype, tgenabled, tgconstrrelid)::text FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
                      WHERE tgrelid = rel AND pronamespace <> 'sherd'::regnamespace ORDER BY 1),
                ARRAY(SELECT oid FROM pg_policy WHERE polrelid = rel ORDER BY 1),
                ARRAY(SELECT oid FROM pg_rewrite WHERE ev_class = rel ORDER BY 1))::text, ':location -?\d+', '', 'g')))
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        LEFT JOIN sherd.tables t ON t.relation = coalesce(pg_partition_root(rel), rel)
        WHERE c.oid = rel);
END $$;

-- What a name means in the first of these schemas that has it.
CREATE FUNCTION sherd.find_meaning(schemas name[], relation name) RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    RETURN sherd.describe_meaning((SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                                   WHERE relname = relation AND nspname = ANY (schemas) AND relpersistence <> 't'
                                   ORDER BY array_position(schemas, nspname) LIMIT 1));
END $$;

-- Counts the writes that wait for a relation which this transaction has locked, and may then commit by themselves. It cancels those that use one of names.
-- No view says who has sent BEGIN, but one that has written already is in a block.
CREATE FUNCTION sherd.waiting_writes(secret uuid, names text[]) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret), pg_stat_clear_snapshot();
    RETURN (SELECT count(CASE WHEN EXISTS (SELECT FROM unnest(names) name WHERE query ~* concat('(?<![[:alnum:]_])', regexp_replace(name, '[^[:alnum:]_]', '..?', 'g'), '(?![[:alnum:]_])'))
                              THEN pg_cancel_backend(pid) ELSE true END)
            FROM pg_stat_activity a
            WHERE CASE WHEN (wait_event_type, wait_event) = ('Lock', 'relation') AND backend_xid IS NULL
                            AND query ~* $re$^(\s|--[^\n]*\n|/\*.*\*/)*(insert|update|delete|merge|with)\M$re$
                       THEN pg_backend_pid() = ANY (pg_blocking_pids(pid))
                            AND EXISTS (SELECT FROM pg_locks l WHERE l.pid = a.pid AND mode = 'RowExclusiveLock') END);
END $$;
