-- SET ROLE checks membership only as it runs. Between these two functions, which share a batch and a
-- transaction, the session's user is a member of a role. Nobody else ever sees that.
--
-- GRANT would make concurrent sessions of one user wait for each other on the catalog's unique
-- index. So the membership goes through an id of the transaction's own, which needs no role behind it.
CREATE FUNCTION sherd.loan_id() RETURNS oid
LANGUAGE sql
RETURN (4294967295 - 2 * (pg_catalog.pg_current_xact_id()::text::bigint % 100000000))::oid;

CREATE FUNCTION sherd.begin_loan(secret uuid, owner name) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM sherd.admit(secret);
    IF current_setting('transaction_read_only')::boolean THEN
        PERFORM sherd.refuse(format('a read-only transaction cannot run a routine across nodes with the rights of its owner "%s"', owner),
                             'Call it in a READ WRITE transaction, or tie each distributed table that it uses to one of its arguments.');
    END IF;
    -- The columns differ between versions.
    INSERT INTO pg_auth_members
    SELECT m.* FROM sherd.loan_id() id,
        LATERAL (VALUES (id::bigint, id, (SELECT oid FROM pg_roles WHERE rolname = session_user)),
                        (id::bigint - 1, (SELECT oid FROM pg_roles WHERE rolname = owner), id)) link (number, role, member),
        jsonb_populate_record(NULL::pg_auth_members, jsonb_build_object('oid', number, 'roleid', role, 'member', member, 'grantor', id,
                                                                        'admin_option', false, 'inherit_option', false, 'set_option', true)) m;
END $$;

CREATE FUNCTION sherd.end_loan(secret uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    id oid := sherd.loan_id();
BEGIN
    PERFORM sherd.admit(secret);
    DELETE FROM pg_auth_members WHERE roleid = id AND grantor = id;
    DELETE FROM pg_auth_members WHERE member = id AND grantor = id;
END $$;
