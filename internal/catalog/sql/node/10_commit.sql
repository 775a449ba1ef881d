-- A row says that the distributed transaction with this id is committed. It is
-- written in that transaction, on the one node that does not prepare.
CREATE TABLE sherd.decisions (id uuid PRIMARY KEY);

-- Ids are public, as part of each prepared transaction's name. Only the
-- coordinator knows the secret that an id is the hash of.
CREATE FUNCTION sherd.decide(secret bytea) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO sherd.decisions VALUES (encode(substr(sha256(secret), 1, 16), 'hex')::uuid);
END $$;
