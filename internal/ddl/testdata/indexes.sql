CREATE TABLE badges (k int, code int);
SELECT create_distributed_table('badges', 'k'); -- cluster
INSERT INTO badges SELECT i, 1 FROM generate_series(1, 12) i;
CREATE UNIQUE INDEX CONCURRENTLY ON badges (code); -- refused
CREATE UNIQUE INDEX ON badges (code) WHERE false; -- refused
BEGIN;
CREATE INDEX CONCURRENTLY ON badges (code);
ROLLBACK;
SET work_mem = '5MB';
CREATE INDEX CONCURRENTLY ON badges (code);
CREATE INDEX CONCURRENTLY IF NOT EXISTS badges_code_idx ON badges (code);
CREATE INDEX CONCURRENTLY badges_code_idx ON badges (code);
CREATE INDEX ON badges (code);
CREATE INDEX CONCURRENTLY ON nothing (code);
REINDEX INDEX CONCURRENTLY badges_code_idx;
REINDEX (CONCURRENTLY false) TABLE badges;
CLUSTER badges USING badges_code_idx;
DROP INDEX CONCURRENTLY badges_code_idx1;
DROP INDEX CONCURRENTLY IF EXISTS badges_code_idx1;
VACUUM (ANALYZE) badges;
SELECT reltuples FROM pg_class WHERE oid = 'badges'::regclass;
VACUUM badges;
SELECT reltuples FROM pg_class WHERE oid = 'badges'::regclass;
VACUUM nothing;
BEGIN;
ANALYZE badges;
VACUUM badges;
ROLLBACK;
CHECKPOINT;
CREATE TABLE ranks (name text);
SELECT create_reference_table('ranks'); -- cluster
INSERT INTO ranks VALUES ('a'), ('a'), ('b'), ('b');
CREATE UNIQUE INDEX CONCURRENTLY first_rank ON ranks (name) WHERE name = 'a';
CREATE UNIQUE INDEX CONCURRENTLY second_rank ON ranks (name) WHERE name = 'b';
DELETE FROM ranks;
REINDEX INDEX CONCURRENTLY first_rank;
BEGIN;
REINDEX TABLE ranks;
COMMIT;
SELECT count(*) FROM pg_index WHERE indrelid = 'ranks'::regclass AND indisvalid;
INSERT INTO ranks VALUES ('b'), ('b');
