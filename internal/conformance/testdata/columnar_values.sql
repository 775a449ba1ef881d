-- Values come out of chunks as they went in, whatever casts their types have.
CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad');
CREATE TYPE pair AS (a int, b text);
CREATE FUNCTION to_mood(text) RETURNS mood LANGUAGE sql IMMUTABLE RETURN 'sad'::mood;
CREATE FUNCTION to_moods(text) RETURNS mood[] LANGUAGE sql IMMUTABLE RETURN '{}'::mood[];
CREATE FUNCTION to_pair(text) RETURNS pair LANGUAGE sql IMMUTABLE RETURN ROW(0, '')::pair;
CREATE CAST (text AS mood) WITH FUNCTION to_mood;
CREATE CAST (text AS mood[]) WITH FUNCTION to_moods;
CREATE CAST (text AS pair) WITH FUNCTION to_pair;
SET default_table_access_method = columnar; -- cluster
CREATE TABLE felt (k int, m mood, ms mood[], p pair, n int);
CREATE TABLE stamped (k int, origin oid GENERATED ALWAYS AS (tableoid) STORED);
CREATE TABLE checked (k int CHECK (tableoid = 'checked'::regclass));
SELECT create_distributed_table('felt', 'k'); -- cluster
INSERT INTO felt SELECT i, 'glad', '{ok,glad}', ROW(i, 'x')::pair, 0 FROM generate_series(1, 6) i;
SELECT * FROM felt ORDER BY k;
SELECT m, count(*) FROM felt GROUP BY m;
UPDATE felt SET n = 1 WHERE k < 4 RETURNING m, ms;
SELECT * FROM felt ORDER BY k;

-- A load sees its own table's OID.
INSERT INTO stamped SELECT generate_series(1, 3);
SELECT k, origin = 'stamped'::regclass FROM stamped ORDER BY k;
INSERT INTO checked SELECT generate_series(1, 3);
SELECT count(*) FROM checked;
