-- Columnar tables. VACUUM packs their rows.
SET default_table_access_method = columnar; -- cluster
CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE facts (k int NOT NULL, id int, small smallint, big bigint, price numeric(10,2), free numeric, f float8, r real, ok bool,
    day date, at timestamp, tz timestamptz, s text, c char(3), icu text COLLATE "und-x-icu");
CREATE TABLE odd (k int NOT NULL, m mood, p pair, j jsonb, list int[], span interval, d positive, raw bytea, u uuid, box box, t timetz, bits bit(3), x xml);
CREATE TABLE keyed (k int, id int, v text, twice int GENERATED ALWAYS AS (id * 2) STORED, PRIMARY KEY (k, id));
CREATE TABLE own (id serial, v text DEFAULT 'new' CHECK (v <> 'bad'));
CREATE TABLE series (k int NOT NULL, day date NOT NULL, n int) PARTITION BY RANGE (day);
CREATE TABLE series_old PARTITION OF series FOR VALUES FROM (MINVALUE) TO ('2020-01-10');
RESET default_table_access_method; -- cluster
CREATE TABLE series_new PARTITION OF series DEFAULT;
CREATE TABLE names (k int PRIMARY KEY, name text);
SELECT create_distributed_table(t, 'k') FROM unnest('{facts,odd,keyed,series,names}'::regclass[]) t; -- cluster
INSERT INTO names SELECT i, 'name ' || i FROM generate_series(0, 9) i;
INSERT INTO facts SELECT i % 7, i, nullif(i % 5, 4), i * 1000000007::int8, nullif(i % 13, 0) * 1.25 - 5, CASE i % 3 WHEN 0 THEN i WHEN 1 THEN i / 4.0 END, i / 8.0, i / 4.0, nullif(i % 3, 2) = 0,
    '2019-12-25'::date + i % 40, '1999-12-31 22:00'::timestamp + i * interval '47 min', '2020-03-28 22:00+00'::timestamptz + i * interval '31 min',
    (ARRAY['a', 'B', 'é', '', 'a_b', 'ab%', NULL])[1 + i % 7 * i % 7], chr(97 + i % 3), (ARRAY['a', 'B', 'b', 'A'])[1 + i % 4] FROM generate_series(1, 300) i;
COPY odd FROM STDIN;
1	glad	(1,x)	{"a": [1, 2.50]}	[0:1]={1,NULL}	1 mon -2 days 00:00:03.5	4	\\x00ff	00000000-0000-0000-0000-000000000001	(1,1),(0,0)	10:00+03	101	<a/>
2	sad	(,)	null	{}	0	9	\\x	\N	\N	\N	\N	\N
3	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
\.
INSERT INTO keyed SELECT i % 3, i, 'v' || i FROM generate_series(1, 12) i;
INSERT INTO own (v) SELECT 'row ' || i FROM generate_series(1, 9) i;
INSERT INTO series SELECT i % 4, '2020-01-01'::date + i % 20, i FROM generate_series(1, 60) i;
VACUUM facts, odd, keyed, own, series;
INSERT INTO facts (k, id, s, price) VALUES (1, 301, 'recent', 1), (2, 302, NULL, NULL);

-- case: every type comes back as it was
SELECT * FROM odd ORDER BY k;
SELECT k, p IS NULL, p IS NOT NULL, (p).b, j -> 'a', list[0], d + 1 FROM odd WHERE m < 'glad' OR m IS NULL OR span > '1 day' ORDER BY m;
SELECT md5(string_agg(f::text, '' ORDER BY id)) FROM facts f;
SELECT m, count(*), count(p), max(d), min(span) FROM odd GROUP BY m ORDER BY m;

-- case: the session's formats do not reach the chunks
SET DateStyle = 'German'; SET IntervalStyle = 'sql_standard'; SET TimeZone = 'Asia/Kolkata'; SET extra_float_digits = -3; SET bytea_output = escape;
SELECT * FROM odd ORDER BY k;
SELECT min(day), max(tz), sum(f), count(*) FILTER (WHERE day > '02.01.2020'), count(*) FILTER (WHERE tz > '2020-03-30') FROM facts;
BEGIN;
UPDATE odd SET d = 1;
SELECT * FROM odd ORDER BY k;
ROLLBACK;

-- case: aggregates have PostgreSQL's types and scales
SELECT count(*), count(small), sum(small), sum(id), sum(big), sum(price), sum(free), avg(small), avg(big), avg(price), avg(free), avg(f), avg(r), sum(r) FROM facts;
SELECT pg_typeof(sum(small)), pg_typeof(sum(big)), pg_typeof(avg(r)), pg_typeof(max(small)), pg_typeof(sum(r)) FROM facts;
SELECT min(price), max(free), min(day), max(at), min(s), max(icu), max(c), bool_and(ok), min(f), max(r) FROM facts;
SELECT sum(price * (1 - price) * 2.5), sum(id + small), sum(id / 7), sum(-id % 7), sum(big * big), sum(price / 3) FROM facts WHERE id < 3;
SELECT count(*), sum(price), min(day), avg(id), count(DISTINCT s) FROM facts WHERE id < 0;
SELECT stddev(id), string_agg(DISTINCT c, ',' ORDER BY c), percentile_disc(0.5) WITHIN GROUP (ORDER BY price) FROM facts;

-- case: groups
SELECT small, ok, count(*), sum(price), count(DISTINCT s) FROM facts GROUP BY 1, 2 ORDER BY 1, 2;
SELECT s, count(DISTINCT k), count(DISTINCT id % 4), sum(id) FILTER (WHERE ok) FROM facts GROUP BY s HAVING count(*) > 1 ORDER BY s;
SELECT upper(icu), length(s), count(*), avg(price) FROM facts WHERE s ~ '^[a-z]' GROUP BY 1, 2 ORDER BY 1, 2;
SELECT icu, max(id) FROM facts GROUP BY icu ORDER BY icu LIMIT 2;
SELECT price, count(*) FROM facts GROUP BY price ORDER BY 2 DESC, 1 LIMIT 3 OFFSET 1;
SELECT DISTINCT c, small FROM facts ORDER BY 1, 2;
SELECT k, small, count(*) FROM facts WHERE k < 2 GROUP BY ROLLUP (k, small) ORDER BY 1, 2, 3;
SELECT k, rank() OVER (ORDER BY sum(id)) FROM facts GROUP BY k ORDER BY k LIMIT 3;

-- case: time
SELECT date_trunc('month', at), extract(year FROM at), extract(dow FROM day), count(*) FROM facts WHERE id < 9 GROUP BY 1, 2, 3 ORDER BY 1, 2, 3;
SELECT date_trunc('day', tz), count(*), sum(date_part('hour', tz)) FROM facts GROUP BY 1 ORDER BY 1;
SELECT at::date, count(*) FROM facts WHERE day < '2020-01-05'::date - interval '1 day' AND at >= '2000-01-02'::date GROUP BY 1 ORDER BY 1;
SET TimeZone = 'Europe/Paris';
SELECT date_trunc('day', tz), count(*), sum(extract(hour FROM tz)), count(*) FILTER (WHERE tz > '2020-03-30'::date) FROM facts GROUP BY 1 ORDER BY 1;

-- case: conditions
SELECT count(*) FILTER (WHERE s LIKE 'a\_%'), count(*) FILTER (WHERE s LIKE '_'), count(*) FILTER (WHERE s NOT LIKE '%b%'), count(*) FILTER (WHERE c = 'a  '),
    count(*) FILTER (WHERE icu < 'b'), count(*) FILTER (WHERE small NOT IN (1, NULL)), count(*) FILTER (WHERE price IN (0, 1.250)), count(*) FILTER (WHERE r = 0.25),
    count(*) FILTER (WHERE NOT ok OR small = 1), count(*) FILTER (WHERE id > 10.5), count(*) FILTER (WHERE small < 100000), count(*) FILTER (WHERE free = 3.0) FROM facts;
SELECT id FROM facts WHERE k = 3 AND id BETWEEN 100 AND 120 ORDER BY id;
SELECT id, s FROM facts ORDER BY price DESC NULLS LAST, id LIMIT 4;
SELECT count(*) FROM (SELECT FROM facts LIMIT 5) s;
SELECT sum(CASE WHEN small <> 0 THEN id / small END), sum(coalesce(small, 9)) FROM facts;

-- case: overflow and division by zero [error]
SELECT sum(id * 100000000) FROM facts;
SELECT count(*) FROM facts WHERE id / small > 1;
SELECT max(big * big) FROM facts;
SELECT max(big::int) FROM facts;
SELECT count(*) FROM facts WHERE id > 1 / 0;

-- case: values beyond the ordinary
BEGIN;
INSERT INTO facts (k, price, free, f, r, day, at, big) SELECT i, 'NaN', (ARRAY['Infinity', '1e40', '1e-30'])[i]::numeric, (ARRAY['NaN', '-0', '-Infinity'])[i]::float8, 'NaN',
    'infinity', '-infinity', 9223372036854775807 FROM generate_series(1, 3) i;
SELECT sum(price), max(price), sum(free), min(free), max(f), min(f), sum(f), max(r), max(day), min(at), sum(big), avg(big) FROM facts;
SELECT count(*) FILTER (WHERE f > 1e300), count(*) FILTER (WHERE f = 0), count(*) FILTER (WHERE price > 100), count(*) FILTER (WHERE day > '3000-01-01'::timestamp) FROM facts;
SELECT extract(year FROM at), date_trunc('year', at), count(*) FROM facts GROUP BY 1, 2 ORDER BY 1;
ROLLBACK;

-- case: joins, subqueries and views
CREATE VIEW cheap AS SELECT k, id, price FROM facts WHERE price < 0;
SELECT name, count(*), sum(price) FROM cheap JOIN names USING (k) GROUP BY name ORDER BY name;
SELECT name, (SELECT max(id) FROM facts f WHERE f.k = n.k) FROM names n ORDER BY k;
SELECT o.v, count(f.id) FROM own o LEFT JOIN facts f ON f.small = o.id AND f.ok GROUP BY 1 ORDER BY 1;
SELECT count(*) FROM facts a JOIN facts b ON a.id = b.small WHERE a.k IN (SELECT k FROM odd);
(SELECT count(*) FROM facts LEFT JOIN keyed USING (k) GROUP BY facts.ok) UNION ALL SELECT 0 ORDER BY 1;
COPY own TO STDOUT;
COPY (SELECT * FROM keyed ORDER BY id) TO STDOUT;

-- case: row and columnar partitions together
SELECT tableoid::regclass, count(*), sum(n) FROM series GROUP BY 1 ORDER BY 2, 3;
SELECT count(*), min(day), max(day) FROM series_old;
SELECT k, sum(n) FROM series WHERE day BETWEEN '2020-01-08' AND '2020-01-12' GROUP BY k ORDER BY k;
BEGIN;
UPDATE series SET day = day + 5 WHERE n % 2 = 0;
SELECT (SELECT count(*) FROM series_old), (SELECT count(*) FROM series_new), (SELECT count(*) FROM ONLY series);
ALTER TABLE series DETACH PARTITION series_old;
SELECT (SELECT count(*) FROM series_old), (SELECT count(*) FROM series);
ROLLBACK;

-- case: writes
BEGIN;
UPDATE facts SET price = price + 1 WHERE id % 10 = 0 AND s <> 'a';
DELETE FROM facts WHERE id BETWEEN 20 AND 29;
SAVEPOINT s;
DELETE FROM facts f USING names n WHERE n.k = f.k AND n.name = 'name 2';
SELECT count(*) FROM facts;
ROLLBACK TO s;
UPDATE facts SET k = k + 1 WHERE id = 100 RETURNING k, s;
MERGE INTO facts f USING names n ON f.k = n.k AND f.id = n.k WHEN MATCHED THEN UPDATE SET s = n.name WHEN NOT MATCHED THEN INSERT (k, id) VALUES (n.k, -1);
UPDATE cheap SET price = 0 WHERE id < 50;
INSERT INTO facts SELECT * FROM facts WHERE id < 5;
SELECT id FROM facts WHERE id = 200 FOR UPDATE;
SELECT count(*), md5(string_agg(f::text, '' ORDER BY id, k)) FROM facts f;
TRUNCATE facts;
SELECT count(*) FROM facts;
ROLLBACK;
SELECT count(*), sum(price) FROM facts;

-- case: unique keys hold against packed rows [error]
INSERT INTO keyed VALUES (1, 1, 'again');
UPDATE keyed SET id = 4 WHERE id = 1;
COPY keyed (k, id, v) FROM STDIN;
2	2	again
\.
INSERT INTO keyed SELECT k, id + 3 FROM keyed;
INSERT INTO keyed VALUES (1, 1, 'x'), (1, 2, 'y') ON CONFLICT (k, id) DO UPDATE SET v = keyed.v || excluded.v RETURNING *;
INSERT INTO keyed SELECT i % 3, i FROM generate_series(11, 14) i ON CONFLICT DO NOTHING;
SELECT * FROM keyed ORDER BY k, id;

-- case: constraints hold for loads and for packed rows [error]
COPY own (v) FROM STDIN;
bad
\.
INSERT INTO own (v) SELECT 'bad' FROM names;
ALTER TABLE own ADD CHECK (id > 3);
ALTER TABLE facts ALTER s SET NOT NULL;
CREATE UNIQUE INDEX ON facts (k, small);
ALTER TABLE own ADD n int NOT NULL;
ALTER DOMAIN positive ADD CHECK (VALUE < 5);
INSERT INTO facts (id) SELECT k FROM names;

-- case: columns change
ALTER TABLE own ADD a int, ADD b text DEFAULT 'old', ADD c numeric NOT NULL DEFAULT 1.50, ADD d int[] DEFAULT '{1,2}';
ALTER TABLE own ALTER b SET DEFAULT 'young';
INSERT INTO own (id) VALUES (20);
SELECT * FROM own ORDER BY id;
ALTER TABLE own RENAME v TO w;
ALTER TABLE own RENAME b TO v;
ALTER TABLE own DROP a, ADD a text;
SELECT v, sum(c), count(a), max(w) FROM own GROUP BY v ORDER BY v;
ALTER TABLE own ALTER id TYPE bigint USING id * 2;
VACUUM own;
ALTER TYPE mood RENAME VALUE 'sad' TO 'blue';
ALTER TABLE odd DROP x;
ALTER TABLE odd RENAME TO peculiar;
SELECT * FROM own ORDER BY id;
SELECT * FROM peculiar ORDER BY k;

-- case: triggers see writes, and neither packing nor thawing
CREATE TABLE heard (op text);
CREATE FUNCTION hear() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO heard VALUES (TG_OP || ' ' || TG_LEVEL); RETURN NULL; END $$;
CREATE TRIGGER each_row AFTER INSERT OR UPDATE OR DELETE ON own FOR EACH ROW EXECUTE FUNCTION hear();
CREATE TRIGGER once AFTER INSERT OR UPDATE OR DELETE ON own EXECUTE FUNCTION hear();
UPDATE own SET w = 'heard' WHERE id = 2;
VACUUM own;
DELETE FROM own WHERE id = 4;
INSERT INTO own (id) SELECT 50 + k FROM names WHERE k < 2;
SELECT op, count(*) FROM heard GROUP BY op ORDER BY op;

-- case: routines and prepared statements read packed rows
CREATE FUNCTION total(int) RETURNS bigint LANGUAGE sql STABLE RETURN (SELECT sum(id) FROM facts WHERE k = $1);
CREATE FUNCTION owned() RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN RETURN (SELECT count(*) FROM own); END $$;
SELECT total(1), owned();
SELECT k, total(k) FROM names ORDER BY k;
PREPARE q (int, text) AS SELECT count(*), max(id) FROM facts WHERE small = $1 AND s LIKE $2;
EXECUTE q (1, 'a%');
EXECUTE q (NULL, NULL);
CREATE TABLE copied AS SELECT k, id FROM facts;
CREATE MATERIALIZED VIEW summed AS SELECT k, sum(id) FROM facts GROUP BY k;
SELECT count(*), (SELECT sum(sum) FROM summed) FROM copied;

-- case: values keep their meaning when the schema changes
SET default_table_access_method = columnar; -- cluster
CREATE TABLE shape (a int, b int);
CREATE FUNCTION next_of(int) RETURNS int IMMUTABLE RETURN $1 + 1;
CREATE DOMAIN few AS int;
CREATE TABLE shapes AS SELECT (k, 2)::shape AS s, 'shape'::regclass AS r FROM names;
CREATE TABLE nexts (v int, g int GENERATED ALWAYS AS (next_of(v)) STORED, zone text CHECK (zone = current_setting('TimeZone')));
CREATE TABLE fews (k int, n few);
INSERT INTO nexts (v, zone) SELECT k, 'UTC' FROM names;
INSERT INTO fews SELECT k, k FROM names;
ALTER TABLE fews ADD b box DEFAULT '(1,2),(3,4)';
VACUUM shapes, nexts, fews;
ALTER TABLE shape DROP a, ADD z int;
ALTER TABLE shape RENAME TO form;
CREATE OR REPLACE FUNCTION next_of(int) RETURNS int IMMUTABLE RETURN $1 + 100;
ALTER DOMAIN few ADD CHECK (VALUE < 5) NOT VALID;
VACUUM fews;
SET TimeZone = 'Asia/Tokyo';
DELETE FROM nexts WHERE v % 2 = 0;
SELECT (SELECT sum(g) FROM nexts), (SELECT max(r::text) || sum((s).b) FROM shapes), n, b FROM fews WHERE k = 7;

-- case: a partial index, a detached partition and a schema of a tenant [error]
SET default_table_access_method = columnar; -- cluster
CREATE TABLE zeros (k int NOT NULL, v int) PARTITION BY LIST (v);
CREATE TABLE zero PARTITION OF zeros FOR VALUES IN (0);
CREATE TABLE lodger AS SELECT k FROM names;
CREATE SCHEMA columnar_tenant;
SELECT create_distributed_table('zeros', 'k'), citus_schema_distribute('columnar_tenant'); -- cluster
INSERT INTO zeros SELECT k, 0 FROM names;
VACUUM zeros, lodger;
CREATE INDEX ON zero (k) WHERE 1 / v > 0;
ALTER TABLE zeros DETACH PARTITION zero CONCURRENTLY;
VACUUM zero;
ALTER TABLE zero ADD z int;
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT count(*) FROM lodger;
COMMIT;
ALTER TABLE lodger SET SCHEMA columnar_tenant;
SELECT count(*), (SELECT count(*) FROM zero) FROM columnar_tenant.lodger;
SELECT format('ALTER TABLE columnar_tenant.lodger SET SCHEMA %I', current_schema) \gexec
SELECT count(*) FROM lodger;
DROP SCHEMA columnar_tenant;

-- case: a default argument that reads packed rows [may-refuse]
CREATE FUNCTION echo(n bigint DEFAULT owned()) RETURNS bigint RETURN n;
SELECT echo();

-- case: a partition bound that reads packed rows [may-refuse]
CREATE TABLE bounded (n bigint) PARTITION BY LIST (n);
CREATE TABLE bounded_1 PARTITION OF bounded FOR VALUES IN (owned());
SELECT pg_get_expr(relpartbound, oid) FROM pg_class WHERE relname = 'bounded_1';

-- case: arrays under array_nulls [may-refuse]
SET array_nulls = off;
SELECT list[1] IS NULL FROM peculiar ORDER BY k;

-- case: a condition that is not vectorised guards a term
SELECT sum(100 / small) FROM facts WHERE abs(small) > 0;
SELECT 100 / small, count(*) FROM facts WHERE small::text <> '0' GROUP BY 1 ORDER BY 1;

-- case: a few values that lie far apart, equal numerics of two scales, and a constant with a collation
CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE DOMAIN any_case_text AS text COLLATE any_case;
SET default_table_access_method = columnar; -- cluster
CREATE TABLE sparse (k int, at timestamp, n numeric, s text);
RESET default_table_access_method; -- cluster
SELECT create_distributed_table('sparse', 'k'); -- cluster
INSERT INTO sparse SELECT i % 4, CASE i WHEN 1 THEN 'infinity' ELSE timestamp '1999-12-31' + i * interval '7 h' END, (ARRAY[1.0, 1.00, 2])[1 + i % 3], 'a' FROM generate_series(1, 40) i;
SELECT min(at), max(at), count(*) FILTER (WHERE s = upper('a'::any_case_text)) FROM sparse;
SELECT count(DISTINCT (n + 1)::text) FROM sparse GROUP BY n + 1 ORDER BY 1;

-- case: the access method and the distribution change
SELECT alter_table_set_access_method('facts', 'heap'); -- cluster
SELECT count(*), sum(price) FROM facts;
SELECT alter_table_set_access_method('facts', 'columnar'); -- cluster
CALL alter_old_partitions_set_access_method('series', '2030-01-01', 'heap'); -- cluster
SELECT count(*), sum(price), (SELECT sum(n) FROM series) FROM facts;
SELECT alter_distributed_table('facts', 'id'); -- cluster
SELECT count(*), sum(price) FROM facts WHERE id = 77;
VACUUM facts;
SELECT undistribute_table('facts'); -- cluster
SELECT count(*), sum(price) FROM facts;
VACUUM facts;
SELECT create_reference_table('facts'); -- cluster
SELECT count(*), sum(price) FROM facts;
SELECT create_distributed_table('own', 'id'); -- cluster
SELECT * FROM own WHERE id = 6;

-- case: arrays and lists of constants
SELECT count(*) FILTER (WHERE small = ANY ('{1,2}')), count(*) FILTER (WHERE small <> ALL ('{}')), count(*) FILTER (WHERE NOT small = ANY ('{1,NULL}')),
    count(*) FILTER (WHERE small <> ALL (NULL::int[])), count(*) FILTER (WHERE small = ANY ('{{0,1},{3,70000}}'::int8[])), count(*) FILTER (WHERE small IN (1.0, 2.5, '3')) FROM facts;
SELECT count(*) FILTER (WHERE price = ANY ('{2.5,-3.75,5,0.001}')), count(*) FILTER (WHERE price NOT IN (0, 1, 2, 3, 4, 5, 6, 7, 10)), count(*) FILTER (WHERE price <> ALL ('{0.001}')) FROM facts;
SELECT count(*) FILTER (WHERE s = ANY (ARRAY['é', ''])), count(*) FILTER (WHERE s <> ALL ('{}')), count(*) FILTER (WHERE at = ANY (ARRAY['2000-01-01'::date])) FROM facts;
SELECT id FROM facts WHERE id IN (3, 1, 4, 15, 9, 2, 6, 5, 301) ORDER BY 1;
SELECT id FROM facts WHERE id IN (2, 7, 18, 28, 45, 90, 52, 35, 36, 302) ORDER BY 1;
SELECT count(*) FROM facts WHERE price = ANY ('{NaN,5}') OR free = ANY ('{3,1.00}');

-- case: a subquery gives several columns
BEGIN;
UPDATE keyed k SET (id, v) = (SELECT max(f.id), min(s) FROM facts f WHERE f.k = k.id) WHERE id < 3;
INSERT INTO names VALUES (1, 'again') ON CONFLICT (k) DO UPDATE SET (k, name) = (SELECT k, s FROM facts WHERE id = 301);
SELECT * FROM keyed WHERE id > 12 ORDER BY id, k;
SELECT * FROM names WHERE k = 1;
ROLLBACK;
