CREATE TABLE tolls (k int PRIMARY KEY, n int);
SELECT create_distributed_table('tolls', 'k'); -- cluster
INSERT INTO tolls SELECT i, i FROM generate_series(1, 20) i;
SET default_transaction_isolation = serializable;
CREATE TABLE versions (n int);
BEGIN;
SELECT count(*) FROM versions;
CREATE TABLE gates (k int, kind int);
CREATE TABLE kinds (kind int PRIMARY KEY);
SELECT create_distributed_table('gates', 'k'), create_reference_table('kinds'); -- cluster
ALTER TABLE gates ADD FOREIGN KEY (kind) REFERENCES kinds;
ALTER TABLE tolls ADD id serial, ADD CHECK (n > 0);
INSERT INTO versions VALUES (1);
COMMIT;
BEGIN;
CREATE INDEX ON tolls (n);
ALTER TABLE gates RENAME TO doors;
COMMIT;
UPDATE tolls SET n = 70 WHERE k = 7;
SELECT n FROM tolls WHERE k = 7;
ALTER TABLE tolls ADD CHECK (n < 70);
CREATE INDEX CONCURRENTLY ON tolls (id);
VACUUM ANALYZE tolls;
GRANT SELECT ON tolls TO PUBLIC;
CREATE TABLE old_versions AS TABLE versions;
CREATE MATERIALIZED VIEW newest AS SELECT max(n) FROM versions;
REFRESH MATERIALIZED VIEW newest;
CREATE TABLE old_tolls AS TABLE tolls; -- refused
CREATE MATERIALIZED VIEW total AS SELECT sum(n) FROM tolls; -- refused
ALTER TABLE tolls ALTER k TYPE text; -- refused
BEGIN;
TRUNCATE tolls; -- refused
ROLLBACK;
BEGIN;
SELECT n FROM tolls WHERE k = 7;
CREATE MATERIALIZED VIEW oldest AS SELECT min(n) FROM versions; -- refused
ROLLBACK;
TRUNCATE tolls;
DROP TABLE doors;
