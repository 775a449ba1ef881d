CREATE EXTENSION IF NOT EXISTS citus; -- cluster
CREATE TYPE tier AS ENUM ('free', 'paid');
CREATE TABLE accounts (tier tier, n int);
SELECT create_distributed_table('accounts', 'tier'); -- cluster
ALTER TYPE tier ADD VALUE 'gold';
ALTER TYPE tier RENAME VALUE 'gold' TO 'best';
CREATE TYPE pair AS (a int, b text);
ALTER TYPE pair ADD ATTRIBUTE c int;
ALTER TYPE pair RENAME TO triple;
CREATE DOMAIN positive AS int CONSTRAINT above CHECK (VALUE > 0);
COMMENT ON CONSTRAINT above ON DOMAIN positive IS 'zero';
ALTER TABLE accounts ADD CHECK (n > 0), ADD UNIQUE (tier, n);
ALTER TABLE accounts RENAME n TO number;
ALTER TABLE accounts DROP tier; -- refused
ALTER TABLE IF EXISTS nothing ADD x serial;
ALTER TABLE nothing VALIDATE CONSTRAINT x;
CREATE POLICY small ON accounts USING (number < 5);
DROP POLICY small ON accounts;
CREATE SCHEMA ddl_inner CREATE TABLE t (k int) CREATE VIEW v AS SELECT * FROM t;
SELECT create_distributed_table('ddl_inner.t', 'k'); -- cluster
CREATE EXTENSION pg_trgm SCHEMA ddl_inner;
DROP EXTENSION pg_trgm;
DROP SCHEMA ddl_inner CASCADE;
CREATE ROLE ddl_owner;
CREATE TABLE lent (k int);
SELECT create_distributed_table('lent', 'k'); -- cluster
ALTER TABLE lent OWNER TO ddl_owner;
REASSIGN OWNED BY ddl_owner TO CURRENT_USER;
ALTER TABLE lent OWNER TO ddl_owner;
GRANT SELECT ON citus_tables TO ddl_owner; -- cluster
DROP OWNED BY ddl_owner;
DROP ROLE ddl_owner;
DROP OWNED BY CURRENT_USER; -- refused
DROP SCHEMA sherd CASCADE; -- refused
ALTER SCHEMA sherd RENAME TO other; -- refused
TRUNCATE sherd.tables; -- refused
CREATE TABLE sherd.mine (); -- refused
ALTER TABLE accounts SET SCHEMA sherd; -- refused
DROP FUNCTION create_reference_table; -- refused
CREATE VIEW placed AS SELECT * FROM citus_tables; -- refused
CREATE PUBLICATION everything FOR ALL TABLES; -- refused
CREATE EVENT TRIGGER watch ON login EXECUTE FUNCTION watch(); -- refused
LOAD 'auto_explain'; -- refused
ALTER SYSTEM SET port = 1; -- refused
CREATE TABLE frozen (k int, a timestamptz DEFAULT 'now', b timestamp, c text DEFAULT 'now');
SELECT create_distributed_table('frozen', 'k'); -- cluster
ALTER TABLE frozen ALTER b SET DEFAULT 'now'::timestamp + '1 day';
INSERT INTO frozen SELECT generate_series(1, 20);
SELECT count(DISTINCT a), count(DISTINCT b), min(c) FROM frozen;
