CREATE TYPE mood AS ENUM ('sad', 'glad')
CREATE TABLE teams (id int PRIMARY KEY, name varchar(9) COLLATE "C", mood mood)
CREATE TABLE notes (id int, body text)
INSERT INTO teams SELECT i, 't' || i, 'sad' FROM generate_series(1, 9) i
INSERT INTO notes VALUES (1, 'one')
CREATE MATERIALIZED VIEW early AS SELECT * FROM teams
SELECT create_distributed_table('teams', 'id') -- cluster
CREATE MATERIALIZED VIEW totals (parity, n) WITH (fillfactor = 90) AS SELECT id % 2, count(*), max(name), array_agg(mood), min(body) FROM teams LEFT JOIN notes USING (id) GROUP BY 1
CREATE MATERIALIZED VIEW IF NOT EXISTS totals AS SELECT * FROM teams
CREATE MATERIALIZED VIEW later AS SELECT t.id, n FROM teams t JOIN totals ON parity = id WHERE id = 1 WITH NO DATA
SELECT * FROM later
REFRESH MATERIALIZED VIEW CONCURRENTLY later
REFRESH MATERIALIZED VIEW CONCURRENTLY totals
CREATE UNIQUE INDEX ON totals (parity)
UPDATE teams SET mood = 'glad'
DELETE FROM teams WHERE id > 6
SELECT * FROM totals ORDER BY 1
REFRESH MATERIALIZED VIEW CONCURRENTLY totals
REFRESH MATERIALIZED VIEW later
REFRESH MATERIALIZED VIEW early
SELECT * FROM totals, later ORDER BY 1
SELECT * FROM early ORDER BY 1
SELECT pg_get_viewdef('totals'), reloptions FROM pg_class WHERE oid = 'totals'::regclass
ALTER TABLE teams DROP mood
BEGIN
INSERT INTO teams VALUES (20, 'new')
REFRESH MATERIALIZED VIEW early
REFRESH MATERIALIZED VIEW early
SELECT count(*) FROM early
ROLLBACK
SELECT count(*) FROM early
CREATE MATERIALIZED VIEW broken AS SELECT 1 / (id - 3) FROM teams
CREATE UNIQUE INDEX ON early (name)
UPDATE teams SET name = 'same'
REFRESH MATERIALIZED VIEW early
SELECT * FROM early ORDER BY 1
ALTER MATERIALIZED VIEW early RENAME name TO title
REFRESH MATERIALIZED VIEW early WITH NO DATA
CREATE MATERIALIZED VIEW bare AS SELECT FROM teams -- refused
CREATE ROLE reporter
DO $$ BEGIN EXECUTE format('GRANT USAGE ON SCHEMA %I TO reporter', current_schema()); END $$
CREATE MATERIALIZED VIEW seen AS SELECT id, current_user AS who FROM teams
ALTER MATERIALIZED VIEW seen OWNER TO reporter
REFRESH MATERIALIZED VIEW seen
GRANT SELECT ON teams TO reporter
ALTER TABLE teams ENABLE ROW LEVEL SECURITY
CREATE POLICY low ON teams USING (id < 3)
REFRESH MATERIALIZED VIEW seen
SELECT *, current_user FROM seen ORDER BY 1
CREATE FUNCTION escape() RETURNS int LANGUAGE sql SET role = none RETURN 1
REFRESH MATERIALIZED VIEW seen -- refused
DROP FUNCTION escape
DROP OWNED BY reporter
DROP ROLE reporter
