-- A document service: session and transaction state must follow a query to wherever its rows live.
CREATE TABLE docs (tenant int, id int, owner text NOT NULL, title text, words int NOT NULL, saved timestamptz, PRIMARY KEY (tenant, id));
CREATE TABLE shares (tenant int, doc_id int, reader text, PRIMARY KEY (tenant, doc_id, reader));
CREATE TABLE stamps (tenant int, note text, at timestamptz DEFAULT now(), who text DEFAULT current_setting('app.actor', true));
CREATE TABLE regions (id int PRIMARY KEY, name text);
SELECT create_distributed_table('docs', 'tenant'); -- cluster
SELECT create_distributed_table('shares', 'tenant', colocate_with => 'docs'); -- cluster
SELECT create_distributed_table('stamps', 'tenant', colocate_with => 'docs'); -- cluster
SELECT create_reference_table('regions'); -- cluster
INSERT INTO docs SELECT t, d, 'user' || (t + d) % 4, 'doc ' || t || '.' || d, (t * 41 + d * 67) % 500, timestamptz '2024-03-09 00:00+00' + (t * 2 + d * 7) * interval '1 hour'
FROM generate_series(1, 12) t, generate_series(1, 5) d;
INSERT INTO shares SELECT tenant, id, 'user' || (tenant * id) % 3 FROM docs WHERE (tenant + id) % 2 = 0;
INSERT INTO regions VALUES (1, 'east'), (2, 'west');

-- case: SET TIME ZONE decides day buckets and literals, until RESET
SET TIME ZONE 'Asia/Tokyo';
SELECT saved::date AS day, count(*) FROM docs GROUP BY 1 ORDER BY 1;
SELECT id, saved, extract(hour FROM saved) AS hour FROM docs WHERE tenant = 2 AND saved >= '2024-03-10 00:00' ORDER BY id;
RESET TIME ZONE;
SELECT saved::date AS day, count(*) FROM docs GROUP BY 1 ORDER BY 1;

-- case: SET LOCAL starts mid-transaction and ends with it
BEGIN;
SELECT min(saved::text) FROM docs;
SET LOCAL timezone = 'America/New_York';
SELECT min(saved::text), max(to_char(saved, 'DD HH24 TZ')) FROM docs;
COMMIT;
SELECT min(saved::text) FROM docs;

-- case: DateStyle and IntervalStyle govern input, output and casts
SET DateStyle = 'SQL, DMY';
SET IntervalStyle = 'iso_8601';
SELECT count(*), min(saved), max(saved::date::text), max((saved - '01/03/2024')::text) FROM docs WHERE saved < '10/03/2024';
BEGIN;
INSERT INTO stamps (tenant, at) VALUES (1, '02/03/2024'), (2, '04/03/2024'), (6, '05/03/2024');
SELECT tenant, extract(month FROM at) AS month, at::date FROM stamps ORDER BY 1;
ROLLBACK;

-- case: output settings change the text but not merged results
SET bytea_output = 'escape';
SET extra_float_digits = -10;
SET default_text_search_config = 'pg_catalog.simple';
SELECT max(convert_to(title, 'UTF8')::text), max(words / 7::float8) AS shown, max(words / 7::float8) = max(words) / 7::float8 AS exact FROM docs;
SELECT DISTINCT to_tsvector(owner || ' is running') FROM docs ORDER BY 1;

-- case: search_path picks between two distributed tables of the same name
CREATE SCHEMA c_session_archive;
CREATE TABLE c_session_archive.docs (id int, tenant int, words int);
SELECT create_distributed_table('c_session_archive.docs', 'id'); -- cluster
INSERT INTO c_session_archive.docs SELECT i, i % 3, i FROM generate_series(1, 20) i;
SELECT count(*), sum(words) FROM docs WHERE tenant = 2;
SET search_path = c_session_archive, c_session;
SELECT count(*), sum(words) FROM docs WHERE tenant = 2;
SELECT count(*) FROM shares;
RESET search_path;
SELECT count(*), sum(words) FROM docs WHERE tenant = 2;
DROP SCHEMA c_session_archive CASCADE;

-- case: a custom setting chooses the tenant, by SET and by set_config
SET app.tenant = '3';
SELECT tenant, sum(words) FROM docs WHERE tenant = current_setting('app.tenant')::int GROUP BY 1;
SELECT set_config('app.tenant', '6', false);
SELECT tenant, sum(words) FROM docs WHERE tenant = current_setting('app.tenant')::int GROUP BY 1;
BEGIN;
SELECT set_config('app.tenant', '9', true), set_config('app.actor', 'user1', true);
SELECT current_setting('app.tenant') || owner AS seen, count(*) FROM docs WHERE owner = current_setting('app.actor') GROUP BY 1;
COMMIT;
SHOW app.tenant;

-- case: settings roll back with savepoints and transactions
SET app.actor = 'user0';
BEGIN;
SET app.actor = 'user1';
INSERT INTO stamps (tenant, note) SELECT tenant, 'first' FROM docs WHERE id = 1;
SAVEPOINT s;
SET app.actor = 'user2';
SELECT min(owner), count(*) FROM docs WHERE owner = current_setting('app.actor');
ROLLBACK TO s;
INSERT INTO stamps (tenant, note) SELECT tenant, 'second' FROM docs WHERE id = 1;
SELECT note, who, count(*) FROM stamps GROUP BY 1, 2 ORDER BY 1;
ROLLBACK;
SELECT min(owner), count(*) FROM docs WHERE owner = current_setting('app.actor');

-- case: DISCARD ALL and a new connection both start clean [error]
SET timezone = 'Pacific/Auckland';
PREPARE q AS SELECT count(*) FROM docs;
CREATE TEMP TABLE leftovers AS SELECT tenant FROM docs;
SELECT count(*) FROM docs;
DISCARD ALL;
EXECUTE q;
SELECT to_regclass('leftovers'), min(saved::text) FROM docs;
SET app.actor = 'user3';
SELECT count(*) FROM docs;
\set QUIET on
\connect
SELECT count(*) FROM docs WHERE owner = current_setting('app.actor', true);

-- case: row-level security follows the tenant setting [error]
CREATE TABLE secrets (tenant int, id int, size int);
SELECT create_distributed_table('secrets', 'tenant'); -- cluster
INSERT INTO secrets SELECT tenant, id, words FROM docs;
DROP ROLE IF EXISTS c_session_app;
CREATE ROLE c_session_app LOGIN;
GRANT USAGE ON SCHEMA c_session TO c_session_app;
GRANT SELECT, INSERT, UPDATE ON secrets TO c_session_app;
ALTER TABLE secrets ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_tenant ON secrets USING (tenant = nullif(current_setting('app.tenant', true), '')::int);
SET ROLE c_session_app;
SELECT count(*) FROM secrets;
SET app.tenant = '2';
SELECT tenant, count(*) FROM secrets GROUP BY 1;
SELECT count(*) FROM secrets WHERE tenant = 1;
BEGIN;
SELECT set_config('app.tenant', '1', true);
UPDATE secrets SET size = 0 WHERE id = 3 RETURNING tenant, id;
INSERT INTO secrets VALUES (2, 99, 1);
ROLLBACK;
SELECT tenant, sum(size) FROM secrets GROUP BY 1;
RESET ROLE;
DROP OWNED BY c_session_app;
DROP ROLE c_session_app;

-- case: row-level security by current_user, for a role that cannot log in
CREATE TABLE drafts (tenant int, owner text, words int);
SELECT create_distributed_table('drafts', 'tenant'); -- cluster
INSERT INTO drafts SELECT tenant, owner, words FROM docs;
DROP ROLE IF EXISTS c_session_user1;
CREATE ROLE c_session_user1 NOLOGIN;
GRANT USAGE ON SCHEMA c_session TO c_session_user1;
GRANT SELECT, DELETE ON drafts TO c_session_user1;
ALTER TABLE drafts ENABLE ROW LEVEL SECURITY;
CREATE POLICY mine ON drafts USING ('c_session_' || owner = current_user);
CREATE POLICY small_only ON drafts AS RESTRICTIVE FOR DELETE USING (words < 200);
SET ROLE c_session_user1;
SELECT owner, count(*), sum(words) FROM drafts GROUP BY 1;
DELETE FROM drafts;
RESET ROLE;
SELECT owner, count(*) FROM drafts GROUP BY 1 ORDER BY 1;
DROP OWNED BY c_session_user1;
DROP ROLE c_session_user1;

-- case: a policy that consults a co-located table
BEGIN;
CREATE ROLE c_session_guest;
GRANT USAGE ON SCHEMA c_session TO c_session_guest;
GRANT SELECT ON docs, shares TO c_session_guest;
ALTER TABLE docs ENABLE ROW LEVEL SECURITY;
CREATE POLICY shared ON docs USING (EXISTS (SELECT FROM shares s WHERE s.tenant = docs.tenant AND s.doc_id = docs.id AND s.reader = 'user2'));
SET LOCAL ROLE c_session_guest;
SELECT tenant, id FROM docs ORDER BY 1, 2;
ROLLBACK;

-- case: GRANT and REVOKE on tables and columns [error]
DROP ROLE IF EXISTS c_session_analyst;
CREATE ROLE c_session_analyst LOGIN;
GRANT USAGE ON SCHEMA c_session TO c_session_analyst;
GRANT SELECT (tenant, words) ON docs TO c_session_analyst;
SET ROLE c_session_analyst;
SELECT current_user, sum(words) FROM docs;
SELECT title FROM docs WHERE tenant = 2;
SELECT count(*) FROM shares WHERE tenant = 1 AND tenant = 2;
DELETE FROM docs WHERE tenant = 404;
COPY shares TO STDOUT;
RESET ROLE;
REVOKE SELECT (words) ON docs FROM c_session_analyst;
SET ROLE c_session_analyst;
SELECT sum(words) FROM docs;
SELECT count(DISTINCT tenant) FROM docs;
RESET ROLE;
REVOKE ALL ON docs FROM c_session_analyst;
REVOKE ALL ON SCHEMA c_session FROM c_session_analyst;
DROP ROLE c_session_analyst;

-- case: a view lends its owner's rights unless it is security_invoker [error]
DROP ROLE IF EXISTS c_session_viewer;
CREATE ROLE c_session_viewer LOGIN;
CREATE VIEW totals AS SELECT tenant, sum(words) AS words FROM docs GROUP BY 1;
CREATE VIEW own_totals WITH (security_invoker) AS SELECT tenant, sum(words) AS words FROM docs GROUP BY 1;
GRANT USAGE ON SCHEMA c_session TO c_session_viewer;
GRANT SELECT ON totals, own_totals TO c_session_viewer;
SET ROLE c_session_viewer;
SELECT * FROM totals WHERE tenant = 2;
SELECT max(words) FROM totals;
SELECT max(words) FROM own_totals;
RESET ROLE;
DROP VIEW totals, own_totals;
DROP OWNED BY c_session_viewer;
DROP ROLE c_session_viewer;

-- case: a prepared statement routes afresh on each of many executions
PREPARE total (int, int) AS SELECT tenant, sum(words) FROM docs WHERE tenant = $1 AND id <= $2 GROUP BY 1;
EXECUTE total(1, 5);
EXECUTE total(2, 4);
EXECUTE total(3, 3);
EXECUTE total(6, 2);
EXECUTE total(9, 1);
EXECUTE total(11, 5);
EXECUTE total(2 * 6, 5);
EXECUTE total(NULL, 5);
PREPARE top AS SELECT tenant, id FROM docs WHERE tenant = ANY ($1) ORDER BY words DESC, 1, 2 LIMIT $2 OFFSET $3;
EXECUTE top('{1,2,6,9}', 3, 2);
DEALLOCATE ALL;

-- case: prepared writes outlive a rollback and a schema change
PREPARE add (int, text) AS INSERT INTO stamps (tenant, note) VALUES ($1, $2) RETURNING tenant, note, who;
BEGIN;
EXECUTE add(1, 'a');
ROLLBACK;
BEGIN;
ALTER TABLE stamps ALTER who SET DEFAULT 'robot';
EXECUTE add(2, 'it''s');
EXECUTE add(6, NULL);
SELECT tenant, note FROM stamps ORDER BY 1;
ROLLBACK;

-- case: a scroll cursor over all tenants ignores later writes
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT tenant, id, words FROM docs ORDER BY words, tenant, id;
FETCH 2 FROM c;
UPDATE docs SET words = -1;
MOVE 10 IN c;
FETCH 2 FROM c;
FETCH BACKWARD 3 FROM c;
FETCH LAST FROM c;
CLOSE c;
ROLLBACK;

-- case: a cursor's snapshot is taken at DECLARE, and WITH HOLD survives COMMIT
BEGIN;
DECLARE early CURSOR FOR SELECT count(*) FROM docs;
DELETE FROM docs WHERE id = 1;
FETCH early;
ROLLBACK;
BEGIN;
DECLARE held CURSOR WITH HOLD FOR SELECT tenant, sum(words) FROM docs GROUP BY 1 ORDER BY 2, 1;
FETCH 2 FROM held;
COMMIT;
FETCH 3 FROM held;
CLOSE held;

-- case: UPDATE WHERE CURRENT OF a single-tenant cursor [may-refuse]
BEGIN;
DECLARE c CURSOR FOR SELECT id FROM docs WHERE tenant = 6 ORDER BY id FOR UPDATE;
FETCH 2 FROM c;
UPDATE docs SET title = 'here' WHERE CURRENT OF c;
SELECT tenant, id FROM docs WHERE title = 'here';
ROLLBACK;

-- case: temp tables join to distributed tables and can hide them
CREATE TEMP TABLE picks AS SELECT tenant, max(words) AS words FROM docs GROUP BY 1 HAVING tenant % 3 = 0;
SELECT d.title FROM docs d JOIN picks USING (tenant, words) ORDER BY d.tenant;
BEGIN;
DELETE FROM docs d USING picks p WHERE p.tenant = d.tenant;
CREATE TEMP TABLE docs (tenant int) ON COMMIT DROP;
INSERT INTO docs VALUES (1), (2);
SELECT (SELECT count(*) FROM docs) AS temporary, (SELECT count(*) FROM c_session.docs) AS permanent;
ROLLBACK;

-- case: advisory locks belong to the session, even when taken per row
SELECT pg_try_advisory_lock(770001);
BEGIN;
SELECT pg_try_advisory_xact_lock(770002, id) FROM docs WHERE tenant = 2 AND id = 1;
SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid() AND 770002 IN (classid::int, objid::int);
COMMIT;
SELECT pg_try_advisory_lock(770003, tenant) FROM docs WHERE tenant = 6 AND id = 1;
SELECT pg_advisory_unlock(770001) AS held, pg_advisory_unlock(770001) AS again, pg_advisory_unlock(770003, 6) AS from_row;

-- case: a multi-statement string is one transaction [error]
CREATE TABLE batch (tenant int PRIMARY KEY);
SELECT create_distributed_table('batch', 'tenant'); -- cluster
INSERT INTO batch VALUES (1) \; INSERT INTO batch VALUES (2), (6) \; SELECT count(*) FROM batch;
INSERT INTO batch VALUES (3) \; INSERT INTO batch VALUES (9) \; INSERT INTO batch VALUES (2);
BEGIN \; INSERT INTO batch VALUES (11) \; COMMIT \; INSERT INTO batch VALUES (12) \; SELECT 1 / 0;
SELECT * FROM batch ORDER BY 1;

-- case: a failed transaction refuses everything, and COMMIT rolls it back [error]
CREATE TABLE attempts (tenant int PRIMARY KEY);
SELECT create_distributed_table('attempts', 'tenant'); -- cluster
INSERT INTO attempts VALUES (100);
BEGIN;
INSERT INTO attempts SELECT generate_series(1, 12);
SELECT words / (id - 3) FROM docs WHERE tenant = 1;
SELECT count(*) FROM docs WHERE tenant = 2;
SELECT 1;
COMMIT;
BEGIN;
INSERT INTO attempts VALUES (2), (3);
SELEC 1;
COMMIT;
SELECT * FROM attempts;

-- case: read-only transactions refuse every kind of write [error]
BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
SELECT count(*), current_setting('transaction_isolation') FROM docs;
UPDATE docs SET words = 0 WHERE tenant = 2;
ROLLBACK;
BEGIN READ ONLY;
INSERT INTO regions VALUES (3, 'north');
ROLLBACK;
SET default_transaction_read_only = on;
BEGIN;
INSERT INTO stamps (tenant) SELECT tenant FROM docs;
ROLLBACK;
SELECT id FROM docs WHERE tenant = 6 FOR UPDATE;
SELECT sum(words) FROM docs;

-- case: the isolation level reaches the rows
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT DISTINCT current_setting('transaction_isolation') || left(owner, 0) AS level FROM docs;
COMMIT;
SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL REPEATABLE READ;
SELECT DISTINCT current_setting('transaction_isolation') || left(owner, 0) AS level FROM docs;

-- case: now() is one value for every tenant in a transaction
BEGIN;
INSERT INTO stamps (tenant) VALUES (1);
SELECT pg_sleep(0.02);
INSERT INTO stamps (tenant, at) VALUES (2, CURRENT_TIMESTAMP), (6, transaction_timestamp());
INSERT INTO stamps (tenant) SELECT tenant FROM docs WHERE id = 1;
UPDATE stamps SET at = now() WHERE tenant > 8;
SELECT count(*), count(DISTINCT at) AS stored, count(*) FILTER (WHERE at = now()) AS current FROM stamps;
SELECT count(*) FROM (SELECT DISTINCT now() + (id - id) * interval '1 day' FROM docs) s;
ROLLBACK;

-- case: statement_timeout cancels a write and the session goes on [error]
BEGIN;
UPDATE docs SET words = 0;
SET LOCAL statement_timeout = '300ms';
SELECT count(*) FROM docs WHERE pg_sleep(id * 5) IS NULL;
ROLLBACK;
SELECT sum(words) FROM docs;

-- case: LOCK TABLE and locking rows of several tenants
BEGIN;
LOCK TABLE shares IN SHARE ROW EXCLUSIVE MODE;
SELECT tenant, id FROM docs WHERE tenant IN (1, 2, 6) AND id = 1 ORDER BY tenant FOR UPDATE;
SELECT tenant, id FROM docs ORDER BY words, tenant, id LIMIT 3 FOR UPDATE SKIP LOCKED;
COMMIT;
