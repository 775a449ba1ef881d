-- Upserts and merges that take values from the home node for the rows that they write.
CREATE TABLE docs (team int, id int, body text, revision bigint, PRIMARY KEY (team, id));
CREATE TABLE edits (team int, id int, body text);
SELECT create_distributed_table('docs', 'team'), create_distributed_table('edits', 'team'); -- cluster
INSERT INTO docs SELECT i, i, 'old', i * 100 FROM generate_series(1, 6) i;
INSERT INTO edits SELECT i, i, CASE i WHEN 5 THEN 'old' ELSE 'new' END FROM generate_series(4, 9) i;
CREATE TABLE words (id int, word text);
INSERT INTO words VALUES (1, 'one'), (2, 'two'), (3, 'three');
CREATE FUNCTION word(int) RETURNS text STABLE LANGUAGE sql RETURN (SELECT word FROM words WHERE id = $1);
CREATE FUNCTION word_count() RETURNS bigint STABLE LANGUAGE sql RETURN (SELECT count(*) FROM words);

-- case: an upsert draws only for the rows that change
BEGIN;
CREATE SEQUENCE revisions;
INSERT INTO docs SELECT * FROM edits ORDER BY id ON CONFLICT (team, id) DO UPDATE
    SET body = excluded.body, revision = CASE WHEN docs.body <> excluded.body THEN nextval('revisions') ELSE docs.revision END;
INSERT INTO docs VALUES (2, 2, 'x', nextval('revisions')), (20, 20, 'y', nextval('revisions')), (7, 7, 'z', nextval('revisions'))
    ON CONFLICT ON CONSTRAINT docs_pkey DO UPDATE SET revision = docs.revision + nextval('revisions');
SELECT * FROM docs ORDER BY id;
ROLLBACK;

-- case: a MERGE draws by its rows' columns
BEGIN;
CREATE SEQUENCE revisions;
MERGE INTO docs d USING edits e ON d.team = e.team AND d.id = e.id
    WHEN MATCHED AND d.id = 6 THEN UPDATE SET body = e.body || revision || nextval('revisions');
SELECT * FROM docs ORDER BY id;
ROLLBACK;

-- case: a MERGE draws for the rows that its source lacks
SELECT current_setting('server_version_num')::int >= 170000 AS merges_more \gset
\if :merges_more
BEGIN;
CREATE SEQUENCE revisions;
MERGE INTO docs d USING edits e ON d.team = e.team AND d.id = e.id
    WHEN NOT MATCHED BY SOURCE AND d.id <> 2 THEN DELETE
    WHEN NOT MATCHED BY SOURCE THEN UPDATE SET revision = revision + nextval('revisions');
SELECT * FROM docs ORDER BY id;
ROLLBACK;
\endif

-- case: functions that read a local table, in ON CONFLICT and MERGE
BEGIN;
INSERT INTO docs VALUES (1, 1), (2, 2), (5, 5) ON CONFLICT (team, id) DO UPDATE SET body = word(excluded.id) WHERE docs.id <= word_count();
MERGE INTO docs d USING edits e ON d.team = e.team AND d.id > word_count()
    WHEN MATCHED AND d.id = word_count() + 1 THEN DELETE
    WHEN MATCHED THEN UPDATE SET body = word(e.id - 4), revision = word_count();
UPDATE docs SET revision = -word_count() WHERE id = word_count();
SELECT * FROM docs ORDER BY id;
ROLLBACK;

-- case: such functions in the other tables of a write
BEGIN;
UPDATE docs SET body = 'a' FROM word_count() n WHERE id = n;
DELETE FROM docs USING edits e, word(e.id - 3) w WHERE docs.team = e.team AND w = 'one';
MERGE INTO docs USING word_count() n ON id < n WHEN MATCHED THEN UPDATE SET body = 'b';
MERGE INTO docs d USING (SELECT * FROM edits WHERE word(id - 3) = 'two') e ON d.team = e.team WHEN MATCHED THEN DELETE;
SELECT * FROM docs ORDER BY id;
ROLLBACK;

-- case: such a function of the row decides a conflict [may-refuse]
BEGIN;
INSERT INTO docs VALUES (1, 1), (2, 2), (5, 5) ON CONFLICT (team, id) DO UPDATE SET body = 'x' WHERE word(docs.id) IS NOT NULL;
ROLLBACK;

-- case: a MERGE in a WITH clause inserts a serial default
SELECT current_setting('server_version_num')::int >= 170000 AS merges_more \gset
\if :merges_more
BEGIN;
CREATE TABLE notes (team int, id serial, body text);
SELECT create_distributed_table('notes', 'team'); -- cluster
INSERT INTO notes (team) VALUES (4), (5);
WITH m AS (MERGE INTO notes n USING edits e ON n.team = e.team WHEN MATCHED THEN UPDATE SET body = e.body WHEN NOT MATCHED THEN INSERT (team) VALUES (e.team))
DELETE FROM edits WHERE id > 7;
SELECT team, body FROM notes ORDER BY team;
SELECT count(DISTINCT id), max(id) FROM notes;
ROLLBACK;
\endif

-- case: RETURNING follows the draws of each row
BEGIN;
CREATE SEQUENCE revisions;
INSERT INTO docs SELECT i, 50, 'n', nextval('revisions') FROM generate_series(1, 5) i
    RETURNING team, currval('revisions'), nextval('revisions') + (SELECT count(*) FROM edits);
SELECT * FROM docs WHERE id = 50 ORDER BY team;
ROLLBACK;

-- case: CURRENT OF passes over a row that is deleted
BEGIN;
DECLARE c CURSOR FOR SELECT id FROM docs ORDER BY id FOR UPDATE;
FETCH c;
DELETE FROM docs WHERE team = 1;
UPDATE docs SET body = 'here' WHERE CURRENT OF c;
ROLLBACK;

-- case: CURRENT OF does not miss a row with a new key [may-refuse]
BEGIN;
DECLARE c CURSOR FOR SELECT id FROM docs ORDER BY id FOR UPDATE;
FETCH c;
UPDATE docs SET team = team + 100;
UPDATE docs SET body = 'here' WHERE CURRENT OF c;
ROLLBACK;

-- case: one volatile subquery sets several columns
BEGIN;
CREATE SEQUENCE revisions;
UPDATE docs SET (revision, body) = (SELECT nextval('revisions'), 'a'), id = -id;
INSERT INTO docs VALUES (1, -1), (2, -2) ON CONFLICT (team, id) DO UPDATE SET (body, revision) = (SELECT 'b', floor(random()));
SELECT * FROM docs ORDER BY id;
SELECT nextval('revisions');
ROLLBACK;

-- case: a table has a foreign key whose default reads a local table
CREATE TABLE notes (team int, doc int DEFAULT word_count(), FOREIGN KEY (team, doc) REFERENCES docs ON DELETE SET DEFAULT (doc));
SELECT create_distributed_table('notes', 'team'); -- cluster
INSERT INTO docs VALUES (1, 0), (1, 3);
INSERT INTO notes VALUES (1, 1);

-- case: its action does not take a worker's value [may-refuse]
BEGIN;
DELETE FROM docs WHERE team = 1 AND id = 1;
TABLE notes;
ROLLBACK;

-- case: a subquery that is not chosen leaves its sequence alone
BEGIN;
CREATE SEQUENCE revisions;
SELECT coalesce(max(id), (SELECT nextval('revisions'))) FROM docs;
SELECT team, CASE WHEN id < 0 THEN (SELECT setval('revisions', 50)) END FROM edits ORDER BY 1;
SELECT coalesce((SELECT max(revision) FROM docs), (SELECT nextval('revisions')));
UPDATE edits SET id = coalesce(id, (SELECT nextval('revisions')));
SELECT nextval('revisions');
SELECT team, coalesce(nullif(id, id), (SELECT nextval('revisions'))) FROM edits ORDER BY 1;
UPDATE edits SET id = CASE WHEN team > 5 THEN (SELECT nextval('revisions')) ELSE id END;
INSERT INTO edits SELECT team, coalesce(nullif(id, id), (SELECT nextval('revisions'))) FROM edits;
SELECT * FROM edits ORDER BY 1, 2;
ROLLBACK;
