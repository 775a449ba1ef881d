-- The installer's default privileges are meant for the user's objects. They are set aside
-- until sherd.seal, in the same transaction, so that the catalog has just its own grants.
UPDATE pg_catalog.pg_default_acl SET defaclrole = 0 WHERE defaclrole = (SELECT oid FROM pg_catalog.pg_roles WHERE rolname = current_user);
