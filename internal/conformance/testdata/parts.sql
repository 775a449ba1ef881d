-- Writes that run as several statements: writing CTEs, MERGE, and RETURNING that needs more than the row's node.
CREATE TABLE par (t int PRIMARY KEY, v text);
CREATE TABLE kid (t int REFERENCES par ON DELETE CASCADE ON UPDATE CASCADE, id int, a int[], PRIMARY KEY (t, id));
CREATE TABLE toy (t int, id int, FOREIGN KEY (t, id) REFERENCES kid ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE line (t int REFERENCES par, id serial, e text);
CREATE TABLE archive (id int);
CREATE TABLE loc (id int PRIMARY KEY, v text);
SELECT create_distributed_table('par', 't'), create_distributed_table('kid', 't'); -- cluster
SELECT create_distributed_table('toy', 't'), create_distributed_table('line', 't'); -- cluster
INSERT INTO par SELECT i, 'p' || i FROM generate_series(1, 12) i;
INSERT INTO kid SELECT i, i, ARRAY[1, 2, 3] FROM generate_series(1, 12) i;
INSERT INTO toy SELECT t, id FROM kid;
INSERT INTO loc SELECT i, 'l' FROM generate_series(1, 3) i;

-- case: no part sees a cascade
BEGIN;
SAVEPOINT s;
WITH d AS (DELETE FROM par WHERE v LIKE 'p%' RETURNING t) SELECT count(*) FROM toy JOIN d USING (t);
ROLLBACK TO s;
WITH d AS (UPDATE par SET t = t + 100 RETURNING t) SELECT count(*) FROM kid JOIN d ON d.t = kid.t + 100;
ROLLBACK TO s;
WITH d AS (DELETE FROM par WHERE v LIKE 'p%' RETURNING t) INSERT INTO archive SELECT id FROM kid JOIN d USING (t);
ROLLBACK TO s;
WITH d AS (DELETE FROM par RETURNING t), k AS (DELETE FROM kid RETURNING id) SELECT (SELECT count(*) FROM d), (SELECT count(*) FROM k);
ROLLBACK TO s;
WITH d AS (UPDATE par SET v = 'x' RETURNING t), k AS (UPDATE kid SET a = NULL WHERE id IN (SELECT t + 1 FROM d) RETURNING id) SELECT count(*) FROM k;
ROLLBACK;

-- case: a part that needs rows which a cascade has taken [may-refuse]
BEGIN;
WITH d AS (DELETE FROM par RETURNING t), k AS (DELETE FROM kid WHERE id IN (SELECT t FROM d) RETURNING id) INSERT INTO archive SELECT id FROM k;
ROLLBACK;

-- case: no part sees what a trigger writes
BEGIN;
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN INSERT INTO archive VALUES (OLD.id); RETURN NULL; END$$;
CREATE TRIGGER note AFTER DELETE ON loc FOR EACH ROW EXECUTE FUNCTION note();
WITH d AS (DELETE FROM loc WHERE id IN (SELECT t FROM par) RETURNING id) SELECT count(*), count(archive.id) FROM d LEFT JOIN archive USING (id);
ROLLBACK;

-- case: parents and children in one statement
BEGIN;
WITH a AS (INSERT INTO par VALUES (50, 'a')) INSERT INTO line (t) VALUES (50);
WITH a AS (INSERT INTO par VALUES (51, 'a'), (52, 'b'), (53, 'c')) INSERT INTO line (t) VALUES (51), (52), (53);
WITH a AS (INSERT INTO kid VALUES (60, 1), (61, 1)), b AS (INSERT INTO par VALUES (60), (61)), c AS (INSERT INTO toy VALUES (60, 1), (61, 1)) SELECT 1;
WITH l AS (DELETE FROM line WHERE id IN (SELECT id FROM loc)) DELETE FROM par WHERE t IN (50, 51, 52);
SELECT * FROM line ORDER BY id;
ROLLBACK;

-- case: two parts change one table
BEGIN;
UPDATE par SET v = 'mine' WHERE t < 7;
SAVEPOINT s;
WITH a AS (UPDATE par SET v = v || '1' WHERE t % 2 = 0 RETURNING t) UPDATE par SET v = v || '2' WHERE t IN (SELECT t + 1 FROM a UNION SELECT t FROM a);
WITH a AS (INSERT INTO par VALUES (70), (71) RETURNING t) DELETE FROM par WHERE t > (SELECT min(t) - 60 FROM a);
WITH a AS (UPDATE loc SET v = 'a' WHERE id = (SELECT min(t) FROM par) RETURNING id) UPDATE loc SET v = v || 'b' WHERE id >= (SELECT id FROM a);
SELECT * FROM par ORDER BY t;
SELECT * FROM loc ORDER BY id;
ROLLBACK;

-- case: MERGE draws serials in the source's order, whichever clause inserts
BEGIN;
CREATE TABLE ser (t int, id int GENERATED ALWAYS AS IDENTITY, e text DEFAULT 'd');
SELECT create_distributed_table('ser', 't'); -- cluster
MERGE INTO ser USING (VALUES (1), (2), (3), (4), (5)) s (g) ON false WHEN NOT MATCHED AND g = 5 THEN DO NOTHING
  WHEN NOT MATCHED AND g % 2 = 0 THEN INSERT (t, e) VALUES (g, 'even') WHEN NOT MATCHED THEN INSERT (t) VALUES (g);
MERGE INTO ser USING (VALUES (4), (6)) s (g) ON t = g
  WHEN MATCHED THEN UPDATE SET e = to_jsonb(s) WHEN NOT MATCHED THEN INSERT (t, id) OVERRIDING USER VALUE VALUES (g, -1);
MERGE INTO ser USING unnest(ARRAY[1, 7]) g ON t = g WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (t, e) VALUES (g, (SELECT count(*) FROM ser));
MERGE INTO ser USING (SELECT 8 + (random() * 0)::int AS g) s ON t = g WHEN NOT MATCHED THEN INSERT (t) VALUES (g);
SELECT * FROM ser ORDER BY t;
ROLLBACK;

-- case: MERGE inserts into a subscript, and names its source with the schema
BEGIN;
MERGE INTO kid USING (VALUES (1, 999)) s (k, x) ON id = x WHEN NOT MATCHED THEN INSERT (t, id, a[1], a[2]) VALUES (k, x, 3, '4');
MERGE INTO par USING loc ON t = id WHEN MATCHED THEN UPDATE SET v = c_parts.loc.v;
MERGE INTO par USING loc ON t = id + 10 WHEN MATCHED THEN UPDATE SET v = c_parts.loc.v WHEN NOT MATCHED THEN INSERT VALUES (c_parts.loc.id + 20, v);
SELECT * FROM kid WHERE id > 100;
SELECT * FROM par ORDER BY t;
ROLLBACK;

-- case: MERGE under row security fails on a match that it may not update [error]
BEGIN;
CREATE ROLE c_parts_app;
GRANT USAGE ON SCHEMA c_parts TO c_parts_app;
GRANT ALL ON par TO c_parts_app;
ALTER TABLE par ENABLE ROW LEVEL SECURITY;
CREATE POLICY reads ON par FOR SELECT USING (true);
CREATE POLICY adds ON par FOR INSERT WITH CHECK (true);
CREATE POLICY changes ON par FOR UPDATE USING (t > 1);
SET LOCAL ROLE c_parts_app;
MERGE INTO par USING (VALUES ('p2'), ('z')) s (x) ON v = x WHEN MATCHED THEN UPDATE SET v = 'u' WHEN NOT MATCHED THEN INSERT VALUES (98, x);
MERGE INTO par USING (VALUES ('p1')) s (x) ON v = x WHEN MATCHED THEN UPDATE SET v = 'u' WHEN NOT MATCHED THEN INSERT VALUES (99, x);
ROLLBACK;

-- case: MERGE returns its source's columns with a serial default [unordered]
SELECT current_setting('server_version_num')::int >= 170000 AS merge_returns \gset
\if :merge_returns
BEGIN;
ALTER SEQUENCE line_id_seq RESTART;
INSERT INTO line (t) VALUES (1);
MERGE INTO line USING (VALUES (1, 'a'), (2, 'b'), (6, 'c')) s (k, x) ON t = k
  WHEN MATCHED THEN UPDATE SET e = x WHEN NOT MATCHED THEN INSERT (t) VALUES (k) RETURNING merge_action(), *;
MERGE INTO par USING loc ON t = id WHEN MATCHED THEN UPDATE SET v = NULL RETURNING *;
CREATE VIEW unnumbered AS SELECT e, t FROM line;
MERGE INTO unnumbered USING (VALUES (1), (7)) s (k) ON t = k WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES ('v', k);
SELECT * FROM line;
ROLLBACK;
\endif

-- case: old and new in RETURNING [unordered]
SELECT current_setting('server_version_num')::int >= 180000 AS has_old \gset
\if :has_old
BEGIN;
ALTER SEQUENCE line_id_seq RESTART;
CREATE VIEW renamed AS SELECT t, e AS id, upper(e) AS e, 7 AS seven FROM line;
INSERT INTO renamed VALUES (1, 'a'), (6, 'b') RETURNING old.*, new.*, new.id, old.seven;
UPDATE kid SET id = id + nextval('line_id_seq') * 0 + 1 WHERE t < 7 RETURNING old.id, new.id;
WITH x AS (UPDATE kid SET id = id + 1 RETURNING old.*) SELECT sum(id) FROM x;
UPDATE kid SET id = id + 1 WHERE t = 2 RETURNING (SELECT max(v) FROM par WHERE par.t = old.id), (SELECT count(*) FROM par WHERE par.t < new.id);
MERGE INTO par USING (VALUES (1, 'p1'), (50, 'z')) s (k, x) ON v = x
  WHEN MATCHED THEN UPDATE SET v = 'u' WHEN NOT MATCHED THEN INSERT VALUES (k, x) RETURNING old.*, new.*, old IS NULL;
DELETE FROM toy old WHERE id < 6 RETURNING old.id, new.id;
ROLLBACK;
\endif

-- case: RETURNING keeps its order when a trigger skips a row
BEGIN;
CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RETURN CASE WHEN NEW.id <> 21 THEN NEW END; END$$;
CREATE TRIGGER skip BEFORE INSERT ON kid FOR EACH ROW EXECUTE FUNCTION skip();
INSERT INTO kid VALUES (1, 20), (2, 21), (3, 22), (4, 23), (2, 24), (5, 25) RETURNING id;
ROLLBACK;

-- case: RETURNING calls a function of the home node
BEGIN;
DELETE FROM kid WHERE t = 1 RETURNING id, pg_notify('c', id::text);
INSERT INTO par VALUES (31), (32), (33), (34) RETURNING t, pg_notify('c', t::text);
WITH u AS (UPDATE par SET v = 'x' RETURNING pg_try_advisory_xact_lock(t) AS got) SELECT count(*) FROM u WHERE got;
ROLLBACK;

-- case: batches and duplicates by ctid
BEGIN;
INSERT INTO toy SELECT t, id FROM kid, generate_series(1, 2);
SAVEPOINT s;
WITH b AS (SELECT ctid FROM kid ORDER BY id LIMIT 7 FOR UPDATE) DELETE FROM kid USING b WHERE kid.ctid = b.ctid;
DELETE FROM kid WHERE ctid = (SELECT ctid FROM kid ORDER BY id LIMIT 1);
SELECT sum(id) FROM kid;
ROLLBACK TO s;
DELETE FROM toy WHERE ctid NOT IN (SELECT min(ctid) FROM toy GROUP BY t, id);
ROLLBACK TO s;
DELETE FROM toy WHERE ctid IN (SELECT ctid FROM (SELECT ctid, row_number() OVER (PARTITION BY t, id ORDER BY ctid) FROM toy) x WHERE row_number > 1);
ROLLBACK TO s;
DELETE FROM toy a WHERE ctid <> (SELECT max(b.ctid) FROM toy b WHERE b.t = a.t AND b.id = a.id);
SELECT count(*), count(DISTINCT id) FROM toy;
ROLLBACK;

-- case: the least ctid of rows with several keys [may-refuse]
BEGIN;
DELETE FROM toy WHERE ctid NOT IN (SELECT min(ctid) FROM toy GROUP BY id % 2);
ROLLBACK;

-- case: a cascade from a reference table changes keys
CREATE TABLE tenants (id int PRIMARY KEY);
CREATE TABLE owned (t int REFERENCES tenants ON UPDATE CASCADE, n int);
SELECT create_reference_table('tenants'), create_distributed_table('owned', 't'); -- cluster
INSERT INTO tenants SELECT generate_series(1, 9);
INSERT INTO owned SELECT id, id FROM tenants;
UPDATE tenants SET id = id + 100;
SELECT t, (SELECT n FROM owned o WHERE o.t = owned.t) FROM owned ORDER BY 1;
SELECT n FROM owned WHERE t = 101 UNION ALL SELECT n FROM owned WHERE t = 102 ORDER BY 1;
