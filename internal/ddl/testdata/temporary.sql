CREATE TABLE docs (k int, n int);
SELECT create_distributed_table('docs', 'k'); -- cluster
INSERT INTO docs SELECT i, i FROM generate_series(1, 20) i;
CREATE TABLE spare (k int);
CREATE TEMP TABLE docs AS SELECT * FROM docs WHERE k < 5;
SELECT count(*) FROM docs;
ALTER TABLE docs ADD x serial, DROP n;
CREATE INDEX docs_x ON docs (x);
CREATE INDEX CONCURRENTLY ON docs (k);
ALTER INDEX docs_x RENAME TO docs_y;
ALTER SEQUENCE docs_x_seq RESTART;
COMMENT ON COLUMN docs.x IS 'temporary';
CREATE STATISTICS docs_stats ON k, x FROM docs;
DROP STATISTICS docs_stats;
CREATE VIEW implied AS SELECT * FROM docs;
CREATE VIEW lasting AS WITH docs AS (SELECT 1 AS one) SELECT * FROM docs;
CREATE VIEW hidden AS WITH docs AS (SELECT * FROM docs) SELECT * FROM docs;
SELECT relname, relpersistence FROM pg_class WHERE oid IN ('implied'::regclass, 'lasting'::regclass, 'hidden'::regclass) ORDER BY 1;
CREATE TABLE copied AS SELECT * FROM docs;
SELECT sum(k), sum(x) FROM copied;
CREATE TABLE alike (LIKE docs); -- refused
CREATE FUNCTION counted() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM implied';
GRANT SELECT ON docs, spare TO PUBLIC;
ANALYZE docs, spare;
VACUUM docs;
REINDEX TABLE docs;
BEGIN;
LOCK docs, spare;
TRUNCATE docs, spare;
COMMIT;
DROP TABLE spare, docs CASCADE;
SELECT count(*), sum(n) FROM docs;
CREATE TYPE pg_temp.mood AS ENUM ('low');
ALTER TYPE mood ADD VALUE 'high';
CREATE TABLE moods (m mood); -- refused
DROP TYPE mood;
CREATE FUNCTION pg_temp.one() RETURNS int RETURN 1;
DROP FUNCTION pg_temp.one;
CREATE TEMP TABLE child () INHERITS (docs); -- refused
SELECT * INTO TEMP picked FROM docs WHERE k = 3;
SELECT * FROM picked;
BEGIN;
SET LOCAL search_path = pg_temp, public;
CREATE TABLE by_path (k int);
CREATE DOMAIN by_path_domain AS int;
SELECT relpersistence FROM pg_class WHERE oid = 'by_path'::regclass;
COMMIT;
DROP DOMAIN by_path_domain;
DROP TABLE by_path;
