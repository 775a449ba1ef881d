-- Tables with no distribution column, alone and in distributed schemas.
CREATE TABLE kinds (id int PRIMARY KEY, name text);
CREATE TABLE events (tenant int, id int);
CREATE TABLE docs (body json, id serial PRIMARY KEY, kind int REFERENCES kinds, slug text UNIQUE);
CREATE TABLE notes (doc int REFERENCES docs ON DELETE CASCADE, text text);
CREATE TABLE apart (n int, m int);
INSERT INTO kinds VALUES (1, 'a'), (2, 'b');
INSERT INTO docs (body, kind, slug) VALUES ('{"a": 1}', 1, 'x'), (NULL, 2, 'y');
SELECT create_reference_table('kinds'), create_distributed_table('events', 'tenant'); -- cluster
SELECT create_distributed_table('docs', NULL, colocate_with => 'none'), create_distributed_table('notes', NULL, colocate_with => 'docs'); -- cluster
SELECT create_distributed_table('apart', NULL, colocate_with => 'none'); -- cluster
INSERT INTO events SELECT i % 5, i FROM generate_series(1, 20) i;
INSERT INTO notes VALUES (1, 'first'), (NULL, 'loose'), (2, 'second');
INSERT INTO apart VALUES (NULL, 1), (1, 2), (2, NULL);

-- case: they join with every kind of table
SELECT d.id, k.name, n.text FROM docs d JOIN kinds k ON k.id = d.kind FULL JOIN notes n ON n.doc = d.id ORDER BY 3;
SELECT d.slug, count(*) FROM docs d JOIN events e ON e.tenant = d.id GROUP BY 1 ORDER BY 1;
SELECT a.*, d.slug FROM apart a LEFT JOIN docs d ON d.id = a.m ORDER BY a.m;
SELECT count(*) FROM events WHERE tenant NOT IN (SELECT n FROM apart);

-- case: the first column may be NULL, change, and have no hash function
BEGIN;
INSERT INTO docs (body, slug) VALUES ('[]', 'p'), (NULL, 'q') RETURNING *;
INSERT INTO docs (body, slug) SELECT to_json(id), 'e' || id FROM (SELECT id FROM events WHERE id < 3 ORDER BY id) e RETURNING *;
UPDATE docs SET body = to_json(e.id) FROM events e WHERE e.id = docs.id;
UPDATE apart SET n = nextval('docs_id_seq') WHERE m = 1;
UPDATE notes SET doc = NULL WHERE doc = 2;
MERGE INTO apart a USING events e ON a.m = e.id WHEN MATCHED THEN UPDATE SET n = e.tenant WHEN NOT MATCHED AND e.id < 5 THEN INSERT (m) VALUES (e.id);
COPY notes FROM STDIN;
\N	copied
\.
DELETE FROM docs WHERE id = 1;
SELECT * FROM docs ORDER BY id;
SELECT * FROM notes ORDER BY text;
SELECT * FROM apart ORDER BY m;
ROLLBACK;

-- case: any column can be unique [error]
INSERT INTO docs (id, slug) VALUES (100, 'x');

-- case: a schema for each tenant
BEGIN;
SET LOCAL citus.enable_schema_based_sharding = on; -- cluster
CREATE SCHEMA single_a CREATE TABLE users (name text, id serial PRIMARY KEY);
CREATE SCHEMA single_b;
CREATE TABLE single_b.users (LIKE single_a.users INCLUDING ALL);
CREATE TABLE single_a.posts (by int REFERENCES single_a.users, kind int REFERENCES kinds, at int) PARTITION BY RANGE (at);
CREATE TABLE single_a.posts_1 PARTITION OF single_a.posts DEFAULT;
INSERT INTO single_a.users VALUES ('ann'), ('bob');
INSERT INTO single_b.users SELECT name FROM single_a.users ORDER BY id;
INSERT INTO single_a.posts VALUES (1, 1, 1);
CREATE TABLE single_b.copy AS SELECT * FROM events WHERE id < 4;
ALTER TABLE single_b.copy SET SCHEMA single_a;
SELECT * FROM single_a.copy ORDER BY id;
ALTER TABLE single_a.copy SET SCHEMA c_single;
SELECT * FROM copy ORDER BY id;
ALTER TABLE copy SET SCHEMA single_b;
SELECT * FROM single_a.users JOIN single_b.users b USING (name) JOIN single_b.copy c ON c.id = b.id ORDER BY 1;
SELECT citus_schema_undistribute('single_a'); -- cluster
SELECT * FROM single_a.posts JOIN single_a.users ON id = by;
SELECT citus_schema_distribute('single_a'); -- cluster
SELECT * FROM single_a.posts JOIN single_a.users ON id = by;
DROP SCHEMA single_a, single_b CASCADE;
COMMIT;
