CREATE TABLE users (k int PRIMARY KEY, n int);
CREATE TABLE plans (id int, token text);
CREATE TABLE banned (n int);
CREATE TABLE notes (id int);
SELECT create_distributed_table('users', 'k'), create_reference_table('plans'); -- cluster
INSERT INTO users SELECT i, i FROM generate_series(1, 20) i;
INSERT INTO plans VALUES (1), (2);
INSERT INTO banned VALUES (7);
INSERT INTO notes VALUES (1);
CREATE SCHEMA off_the_path;
CREATE FUNCTION off_the_path.new_token() RETURNS uuid LANGUAGE sql AS 'SELECT gen_random_uuid()';
CREATE FUNCTION off_the_path.headcount() RETURNS bigint STABLE LANGUAGE sql AS 'SELECT count(*) FROM users';
ALTER TABLE users ADD token uuid DEFAULT off_the_path.new_token();
SELECT count(DISTINCT token) FROM users;
ALTER TABLE plans ALTER token TYPE uuid USING off_the_path.new_token();
ALTER TABLE notes ADD heads bigint DEFAULT off_the_path.headcount(); -- refused
CREATE MATERIALIZED VIEW heads AS SELECT off_the_path.headcount(); -- refused
DROP SCHEMA off_the_path CASCADE;
CREATE FUNCTION draw(notes) RETURNS float8 LANGUAGE sql AS 'SELECT random()';
ALTER TABLE users ADD lot float8 DEFAULT (NULL::notes).draw;
SELECT count(DISTINCT lot) FROM users;
CREATE FUNCTION allowed(int) RETURNS bool STABLE LANGUAGE sql AS 'SELECT $1 NOT IN (TABLE banned)';
CREATE FUNCTION known(int) RETURNS bool STABLE LANGUAGE sql AS 'SELECT $1 IN (SELECT k FROM users)';
CREATE DOMAIN unbanned AS int CHECK (allowed(VALUE));
CREATE DOMAIN somebody AS int CHECK (known(VALUE));
ALTER TABLE users ALTER n TYPE unbanned; -- refused
ALTER TABLE users ALTER n TYPE int USING n::unbanned; -- refused
ALTER TABLE users ADD m unbanned DEFAULT 1; -- refused
ALTER TABLE notes ALTER id TYPE somebody; -- refused
ALTER TABLE notes ALTER id TYPE unbanned;
CREATE FUNCTION only_ban() RETURNS int STABLE LANGUAGE plpgsql AS 'DECLARE b int; BEGIN SELECT n INTO STRICT b FROM banned; RETURN b; END';
CREATE DOMAIN ban AS int DEFAULT only_ban();
ALTER TABLE notes ADD a int NOT NULL DEFAULT only_ban(), ADD IF NOT EXISTS b ban, ADD c serial;
TABLE notes;
CREATE TYPE mood AS ENUM ('ok');
CREATE TEMP TABLE mood AS SELECT 'ok'::mood AS m, '{ok}'::mood[] AS ms FROM users WHERE k < 3;
TABLE mood;
SELECT k::int4 INTO TEMP int4 FROM users;
CREATE TEMP TABLE nothing AS SELECT 1::nothing;
