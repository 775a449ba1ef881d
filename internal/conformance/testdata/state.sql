-- What a session keeps between statements: cursors, settings and modes.
CREATE TABLE items (k int PRIMARY KEY, v text);
CREATE TABLE events (k int, day int) PARTITION BY RANGE (day);
CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (10);
CREATE TABLE late PARTITION OF events FOR VALUES FROM (10) TO (20);
SELECT create_distributed_table('items', 'k'); -- cluster
SELECT create_distributed_table('events', 'k'); -- cluster
INSERT INTO items SELECT i, 'v' || i FROM generate_series(1, 9) i;
INSERT INTO events SELECT i, i * 2 FROM generate_series(1, 9) i;
CREATE VIEW listed AS SELECT * FROM items;
CREATE FUNCTION choose(really bool) RETURNS void LANGUAGE plpgsql AS $$
BEGIN IF really THEN PERFORM set_config('app.tenant', 'chosen', false); END IF; END $$;
CREATE FUNCTION only_read() RETURNS void LANGUAGE plpgsql AS $$ BEGIN SET LOCAL transaction_read_only = on; END $$;

-- case: a table under an open cursor cannot be emptied, altered or dropped [error] [all-tiers]
\set ON_ERROR_ROLLBACK on
BEGIN;
DECLARE c CURSOR FOR SELECT * FROM listed ORDER BY k;
SET LOCAL search_path = pg_catalog;
TRUNCATE c_state.items;
SET LOCAL search_path = c_state;
ALTER TABLE items ADD COLUMN n int;
CREATE INDEX ON items (v);
DROP TABLE items CASCADE;
CREATE TRIGGER same BEFORE UPDATE ON items FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
ALTER TABLE items RENAME TO things;
TRUNCATE things;
FETCH 2 c;
SELECT name FROM pg_cursors;
CLOSE c;
DECLARE c CURSOR WITH HOLD FOR SELECT * FROM events WHERE day >= 10 ORDER BY k;
TRUNCATE things;
TRUNCATE early;
TRUNCATE late;
CLOSE ALL;
TRUNCATE late;
SAVEPOINT a;
DECLARE d CURSOR FOR SELECT * FROM things FOR UPDATE;
TRUNCATE things;
ROLLBACK TO a;
TRUNCATE things;
DECLARE e CURSOR FOR SELECT * FROM things;
CREATE TEMP TABLE things (k int);
TRUNCATE things;
ROLLBACK;

-- case: a held cursor frees its table at the commit [all-tiers]
DECLARE c CURSOR WITH HOLD FOR SELECT * FROM items ORDER BY k;
BEGIN;
TRUNCATE items;
FETCH 2 c;
ROLLBACK;

-- case: a set_config that is not reached does not make a local value last [all-tiers]
BEGIN;
SET LOCAL app.tenant = 'local';
SELECT choose(false);
SELECT set_config('app.tenant', 'never', false) WHERE false;
COMMIT;
SELECT DISTINCT current_setting('app.tenant') || left(v, 0) FROM items;
BEGIN;
SET LOCAL app.tenant = 'local';
SELECT set_config('app.tenant', 'local', false);
COMMIT;
SHOW app.tenant;
BEGIN;
SET LOCAL app.tenant = 'other';
SELECT choose(true);
COMMIT;
SHOW app.tenant;

-- case: a routine that chooses the scope by a branch [may-refuse] [all-tiers]
CREATE FUNCTION branch(briefly bool) RETURNS void LANGUAGE plpgsql AS $$
BEGIN IF briefly THEN SET LOCAL app.tenant = 'a'; ELSE SET app.tenant = 'a'; END IF; END $$;
SELECT branch(true);
SHOW app.tenant;

-- case: a routine that computes the scope, or resets its local values [all-tiers]
CREATE FUNCTION scoped(briefly bool) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN set_config('app.tenant', 'a', briefly); END $$;
CREATE FUNCTION tidy() RETURNS void LANGUAGE plpgsql AS $$
BEGIN SET LOCAL work_mem = '9MB'; SET LOCAL app.tenant = 'b'; RESET work_mem; RESET app.tenant; END $$;
SELECT scoped(true);
SHOW app.tenant;
SELECT scoped(false);
SHOW app.tenant;
SELECT tidy();
SHOW app.tenant;

-- case: a SET for the session outlives the SET clause of its routine [all-tiers]
CREATE FUNCTION outlive() RETURNS void LANGUAGE plpgsql SET app.tenant = 'inside' AS $$
BEGIN PERFORM count(*) FROM items; PERFORM choose(true); END $$;
BEGIN;
SELECT outlive();
SHOW app.tenant;
ROLLBACK;

-- case: a function makes its transaction read-only [error] [all-tiers]
BEGIN;
SELECT only_read();
DELETE FROM items WHERE k = 1;
ROLLBACK;
BEGIN;
SELECT count(*) FROM items;
SELECT set_config('transaction_read_only', 'on', true);
DELETE FROM items;
ROLLBACK;
SELECT set_config('transaction_read_only', 'on', false);
SHOW transaction_read_only;

-- case: modes under a savepoint, and chained after an error [error] [all-tiers]
BEGIN READ ONLY;
SAVEPOINT a;
SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
ROLLBACK TO a;
SET TRANSACTION DEFERRABLE;
ROLLBACK TO a;
SET TRANSACTION READ WRITE;
ROLLBACK AND CHAIN;
SELECT 1 / 0;
ROLLBACK AND CHAIN;
SHOW transaction_read_only;
ROLLBACK;
BEGIN READ ONLY;
SELECT 1 / 0;
ROLLBACK AND CHAIN;
SHOW transaction_read_only;
SAVEPOINT a;
SET TRANSACTION READ ONLY;
SELECT 1 / 0;
ROLLBACK AND CHAIN;
SHOW transaction_read_only;
RESET transaction_read_only;
ROLLBACK;

-- case: a parameter's former name [all-tiers]
SET sort_mem = '11MB';
SET work_mem = '12MB';
SHOW sort_mem;
RESET work_mem;
SELECT DISTINCT current_setting('work_mem') || left(v, 0) = '11MB' FROM items;

-- case: COPY keeps the spaces of a default, into a table that is named like a keyword
CREATE SEQUENCE numbers;
CREATE TABLE c_state.where (k int, code bpchar DEFAULT nextval('numbers') || '  ');
SELECT create_distributed_table('"where"', 'k'); -- cluster
COPY c_state.where (k) FROM STDIN;
1
2
3
\.
SELECT k, octet_length(code) FROM c_state.where ORDER BY k;

-- case: a mode that was set under a savepoint ends with it
BEGIN;
SAVEPOINT a;
SET TRANSACTION READ ONLY;
RELEASE a;
SHOW transaction_read_only;
UPDATE items SET v = v;
ROLLBACK;
