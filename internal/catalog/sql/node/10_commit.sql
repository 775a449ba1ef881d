-- A row says that the distributed transaction with this id is committed. It is
-- written in that transaction, on the one node that does not prepare.
CREATE TABLE sherd.decisions (id uuid PRIMARY KEY);

-- Ids are public, as part of each prepared transaction's name. Only the
-- coordinator knows the secret that an id is the hash of. Every name is qualified,
-- since setting the search path would cost as much as the insert.
CREATE FUNCTION sherd.decide(secret bytea) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    INSERT INTO sherd.decisions
    VALUES (pg_catalog.encode(pg_catalog.substr(pg_catalog.sha256(secret), 1, 16), 'hex')::pg_catalog.uuid);
END $$;
