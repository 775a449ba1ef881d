-- Rare spellings, and what a view evaluates for the rows that are written through it.
CREATE TABLE pet (id int PRIMARY KEY, name text, kind int);
CREATE TABLE kinds (kind int PRIMARY KEY, label text);
CREATE TABLE chip (id int PRIMARY KEY);
CREATE TABLE banned (kind int);
SELECT create_distributed_table('pet', 'id'), create_distributed_table('kinds', 'kind'), create_distributed_table('chip', 'id'); -- cluster
INSERT INTO pet SELECT i, 'p' || i, i FROM generate_series(1, 8) i;
INSERT INTO kinds SELECT i, 'k' || i FROM generate_series(1, 20) i;
INSERT INTO chip SELECT generate_series(1, 20);
INSERT INTO banned VALUES (3);
CREATE VIEW labelled AS SELECT *, (SELECT label FROM kinds WHERE kinds.kind = pet.kind), (SELECT count(*) FROM banned) AS bans FROM pet;
CREATE VIEW twinned AS SELECT *, (SELECT label FROM kinds WHERE kinds.kind = pet.kind) FROM pet;
CREATE VIEW numbered AS SELECT *, (SELECT label FROM kinds WHERE kinds.kind = pet.id) FROM pet;
CREATE VIEW known AS SELECT * FROM pet WHERE EXISTS (SELECT FROM kinds WHERE kinds.kind = pet.kind) WITH CHECK OPTION;
CREATE VIEW over_known AS SELECT * FROM known;
CREATE VIEW allowed AS SELECT * FROM pet WHERE kind NOT IN (SELECT kind FROM banned) WITH CHECK OPTION;
CREATE VIEW chipped AS SELECT * FROM pet WHERE EXISTS (SELECT FROM chip WHERE chip.id = pet.id) WITH CHECK OPTION;

-- case: a view's subqueries in RETURNING see every node [unordered]
BEGIN;
INSERT INTO labelled SELECT i, 'new', 21 - i FROM generate_series(9, 16) i RETURNING *;
INSERT INTO twinned VALUES (17, 'new', 1) RETURNING label;
INSERT INTO twinned VALUES (18, 'new', 1), (19, 'new', 2), (20, 'new', 3) RETURNING label;
INSERT INTO twinned SELECT i, 'again', 9 - i FROM generate_series(1, 8) i ON CONFLICT (id) DO UPDATE SET name = excluded.label;
UPDATE twinned SET kind = 1 WHERE id = 1 AND kind = 1 RETURNING label;
UPDATE twinned SET kind = 2 WHERE id = 1 AND kind = 1 RETURNING label;
UPDATE twinned SET kind = 3 WHERE id = 1 AND kind = 2 RETURNING label;
UPDATE twinned SET kind = 12 - id WHERE id = 4 AND kind = 4 RETURNING label;
SELECT * FROM pet;
ROLLBACK;

-- case: a view's subquery in RETURNING follows a changed key [unordered] [may-refuse]
BEGIN;
UPDATE numbered SET id = id + 9 RETURNING id, label;
ROLLBACK;

-- case: a check option off the key lets a good row in [may-refuse]
BEGIN;
INSERT INTO known SELECT i, 'new', 21 - i FROM generate_series(9, 16) i;
ROLLBACK;

-- case: so does one of a view further down [may-refuse]
BEGIN;
INSERT INTO over_known SELECT i, 'new', 21 - i FROM generate_series(9, 16) i;
ROLLBACK;

-- case: a check option on a local table keeps a bad row out [error] [may-refuse]
BEGIN;
INSERT INTO allowed VALUES (9, 'new', 3);
ROLLBACK;

-- case: a check option sees the new value of a routed update [may-refuse]
BEGIN;
UPDATE known SET kind = 2 WHERE id = 1 AND kind = 1;
UPDATE known SET kind = 3 WHERE id = 2 AND kind = 2;
UPDATE known SET kind = 1 WHERE id = 3 AND kind = 3;
ROLLBACK;

-- case: a check option sees a changed key [may-refuse]
BEGIN;
UPDATE chipped SET id = id + 9;
ROLLBACK;

-- case: a check option on the key, or on columns that stay, is checked in place [error] [all-tiers]
BEGIN;
INSERT INTO chipped SELECT i, 'new', 1 FROM generate_series(9, 16) i;
UPDATE chipped SET kind = kind + 1 WHERE id > 1;
UPDATE known SET name = 'renamed' WHERE id = 1 AND kind = 1;
INSERT INTO chipped VALUES (21, 'new', 1);
ROLLBACK;

-- case: RETURNING names the table beside a value from the home node
BEGIN;
CREATE SEQUENCE tickets;
INSERT INTO pet VALUES (9, 'new', 1) RETURNING tableoid::regclass, nextval('tickets');
DELETE FROM pet WHERE id = 2 RETURNING tableoid::regclass::text, pg_current_xact_id() IS NOT NULL;
ROLLBACK;

-- case: a constant is NULL outside its grouping set [unordered]
BEGIN;
SELECT 7 AS seven, kind % 2, count(*) FROM pet GROUP BY GROUPING SETS (7::int, kind % 2);
CREATE VIEW totals AS SELECT 7 AS seven, kind % 2 AS odd, count(*) FROM pet GROUP BY GROUPING SETS (1, 2);
SELECT * FROM totals;
ROLLBACK;

-- case: ctid tells whether an outer join matched
SELECT kinds.kind, pet.ctid IS NULL FROM kinds LEFT JOIN pet ON pet.kind = kinds.kind + 4 ORDER BY 1;
SELECT count(*) FROM kinds FULL JOIN pet ON pet.kind = kinds.kind + 4 WHERE kinds.ctid IS NOT NULL;

-- case: a view with its own marks for a cycle
BEGIN;
CREATE VIEW walk AS WITH RECURSIVE w (id) AS (SELECT 1 UNION ALL SELECT kind % 3 + 1 FROM pet JOIN w USING (id))
  CYCLE id SET looped TO 'it''s back' DEFAULT 'no' USING trail SELECT id, looped FROM w;
SELECT * FROM walk ORDER BY 1, 2;
ROLLBACK;

-- case: a column definition list inside ROWS FROM
BEGIN;
CREATE FUNCTION oldest(int) RETURNS SETOF record STABLE LANGUAGE sql AS 'SELECT id, name FROM pet ORDER BY id LIMIT $1';
SELECT * FROM ROWS FROM (oldest(3) AS (id int, name text)) WITH ORDINALITY;
SELECT b, n FROM ROWS FROM (oldest(2) AS (id int, name text)) WITH ORDINALITY o (a, b, n);
ROLLBACK;

-- case: a sample's size from an outer row [may-refuse]
SELECT * FROM (VALUES (0), (100)) v (share), LATERAL (SELECT count(*) FROM pet TABLESAMPLE bernoulli (share)) s ORDER BY 1;

-- case: a sample's size from a subquery [all-tiers]
SELECT count(*) FROM pet TABLESAMPLE bernoulli ((SELECT max(kind) * 5 FROM kinds)) JOIN kinds USING (kind);
