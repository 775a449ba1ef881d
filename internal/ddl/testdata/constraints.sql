CREATE TABLE shops (k int PRIMARY KEY);
CREATE TABLE visits (k int REFERENCES shops, day int) PARTITION BY LIST (day);
CREATE TABLE codes (code varchar);
CREATE TABLE kinds (name text);
SELECT create_distributed_table('shops', 'k'), create_distributed_table('visits', 'k'), create_distributed_table('codes', 'code'), create_reference_table('kinds'); -- cluster
INSERT INTO shops SELECT generate_series(1, 20);
CREATE TABLE first_day AS SELECT k, 1 AS day FROM shops;
ALTER TABLE visits ATTACH PARTITION first_day FOR VALUES IN (2);
SELECT 1 / (NOT EXISTS (SELECT FROM citus_tables WHERE table_name = 'first_day'::regclass))::int; -- cluster
ALTER TABLE visits ATTACH PARTITION first_day FOR VALUES IN (1);
SELECT count(*), count(*) FILTER (WHERE k = 7) FROM visits JOIN shops USING (k);
CREATE TABLE second_day AS SELECT k + 1 AS k, 2 AS day FROM shops;
ALTER TABLE visits ATTACH PARTITION second_day FOR VALUES IN (2);
DELETE FROM second_day WHERE k = 21;
ALTER TABLE second_day ADD CONSTRAINT later FOREIGN KEY (k) REFERENCES shops NOT VALID;
ALTER TABLE second_day VALIDATE CONSTRAINT later; -- refused
CREATE UNIQUE INDEX ON codes (code bpchar_pattern_ops); -- refused
CREATE UNIQUE INDEX CONCURRENTLY ON codes (code bpchar_ops); -- refused
CREATE UNIQUE INDEX ON codes (code varchar_pattern_ops);
INSERT INTO kinds VALUES ('a'), ('a');
CREATE UNIQUE INDEX CONCURRENTLY IF NOT EXISTS one_each ON kinds (name);
CREATE UNIQUE INDEX CONCURRENTLY IF NOT EXISTS one_each ON kinds (name);
DELETE FROM kinds;
CREATE UNIQUE INDEX IF NOT EXISTS one_each ON kinds (name);
INSERT INTO kinds VALUES ('a'), ('a');
DROP INDEX one_each;
CREATE TABLE zones (k int PRIMARY KEY);
CREATE TABLE trips (k int REFERENCES zones, day int) PARTITION BY LIST (day);
SELECT create_distributed_table('zones', 'k', 'range'), create_distributed_table('trips', 'k', 'range', 'zones'); -- cluster
SELECT sherd_create_range('zones', '1', '10'), sherd_create_range('zones', '10', '30'); -- cluster
INSERT INTO zones TABLE shops;
CREATE TABLE first_trips AS TABLE first_day;
ALTER TABLE trips ATTACH PARTITION first_trips DEFAULT;
SELECT count(*) FROM trips JOIN zones USING (k);
CREATE DOMAIN amount AS int;
CREATE DOMAIN rate AS int;
CREATE TABLE debts (k int, n int, owed amount[], at timestamptz DEFAULT clock_timestamp() CHECK (at >= now()));
CREATE TABLE rates (k int PRIMARY KEY, n int, owed rate, at timestamptz CHECK (at >= now()));
INSERT INTO debts SELECT k, -k, ARRAY[-k] FROM shops;
INSERT INTO rates SELECT k, -k, -k FROM shops;
ALTER TABLE debts ADD CHECK (n > 0) NOT VALID;
ALTER TABLE rates ADD CHECK (n > 0) NOT VALID;
ALTER DOMAIN rate ADD CHECK (VALUE > 0) NOT VALID;
ALTER DOMAIN amount ADD CHECK (VALUE > 0) NOT VALID;
SELECT create_distributed_table('debts', 'k'), create_reference_table('rates'); -- cluster
SELECT alter_distributed_table('debts', 'n'); -- cluster
SELECT sum(n), sum(owed[1]) FROM debts;
INSERT INTO debts VALUES (1, -1);
INSERT INTO debts SELECT 1, 1, ARRAY[n] FROM debts WHERE n = -1;
SELECT undistribute_table('debts'); -- cluster
INSERT INTO debts VALUES (1, -1);
UPDATE rates SET n = 1, owed = 1 WHERE k = 1;
UPDATE rates SET n = 1, at = now() WHERE k = 2;
UPDATE rates SET owed = 1 WHERE k = 3;
DELETE FROM rates WHERE k > 10;
SELECT count(*) FROM shops WHERE (-k)::rate < 0;
CREATE TABLE renames (old text, new text);
SELECT create_reference_table('renames'); -- cluster
INSERT INTO renames VALUES ('a', 'b'), ('c', 'd');
UPDATE renames SET old = new WHERE old = 'a';
DELETE FROM renames WHERE old = 'c';
