-- Corners of the planner: shapes where a plausible plan gives a wrong answer.
CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad');
CREATE TYPE point2 AS (x int, y float8);
CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
CREATE TABLE a (k int, id int, v int, t text, PRIMARY KEY (k, id));
CREATE TABLE b (k int, id int, w numeric(6,2), m mood, p point2, tags text[], doc json, n positive, PRIMARY KEY (k, id));
CREATE TABLE c (id bigint PRIMARY KEY, k int, name varchar(8), doc json);
CREATE TABLE r (id int PRIMARY KEY, label text);
CREATE TABLE l (id int, note text);
SELECT create_distributed_table('a', 'k'); -- cluster
SELECT create_distributed_table('b', 'k', colocate_with => 'a'); -- cluster
SELECT create_distributed_table('c', 'id'); -- cluster
SELECT create_reference_table('r'); -- cluster
INSERT INTO a SELECT i % 9, i, nullif(i * 7 % 11, 3), 't' || i % 4 FROM generate_series(1, 40) i;
INSERT INTO b SELECT i % 12, i, i * 1.25, (enum_range(NULL::mood))[1 + i % 4], CASE WHEN i % 5 > 0 THEN ROW(nullif(i % 3, 0), nullif(i % 3, 0) / 3.0)::point2 END,
  ARRAY['x' || i % 2, NULL], json_build_object('i', i), i FROM generate_series(1, 30) i;
INSERT INTO c SELECT i, nullif(i % 14, 5), 'c' || i, json_build_array(i) FROM generate_series(1, 20) i;
INSERT INTO r SELECT i, 'r' || i FROM generate_series(0, 14, 2) i;
INSERT INTO l VALUES (1, 'one'), (2, 'two'), (NULL, 'none');

-- case: statements of one shape with other literals
SELECT k, count(*) FROM a WHERE v > 2 GROUP BY 1 ORDER BY 1 LIMIT 3;
SELECT k, count(*) FROM a WHERE v > 7 GROUP BY 1 ORDER BY 2, 1 LIMIT 4;
SELECT v / 2, count(*) FROM a WHERE k <> -1 GROUP BY v / 2 ORDER BY 1;
SELECT v / 5, count(*) FROM a WHERE k <> -2 GROUP BY v / 5 ORDER BY 1;
SELECT t::varchar(1), id FROM a WHERE k = 1 AND id = 1 \gdesc
SELECT t::varchar(1), id, 5 FROM a WHERE k = 1 AND id = 1;
SELECT t::varchar(2), id, 6 FROM a WHERE k = 2 AND id = 2;
SELECT v, 5 FROM a WHERE k = 1 AND id = 1;
SELECT v, 6 FROM a WHERE k = 2 AND id = 2;
SELECT v, 6 FROM a WHERE k = - 2 AND id = - -2;
SELECT DISTINCT ON (1) k, t FROM a ORDER BY 1, 2 DESC;
SELECT DISTINCT ON (2) k, t FROM a ORDER BY 2, 1 DESC;

-- case: a literal that is not valid input fails on a cached plan too [error]
SELECT v FROM a WHERE k = '1' AND id = '1';
SELECT v FROM a WHERE k = '1' AND id = 'one';
SELECT v FROM a WHERE k = 'one' AND id = '1';
SELECT v FROM a WHERE k = '99999999999' AND id = '1';

-- case: user types, arrays and json travel between stages
SELECT b.m, b.p, b.p IS NULL, b.p IS DISTINCT FROM NULL, b.tags, b.doc, c.doc, pg_typeof(b.n) FROM b JOIN c ON c.k = b.id ORDER BY b.id, c.id;
SELECT m, max(tags), count(p), sum((p).y) > 0 FROM b GROUP BY m ORDER BY m;
SELECT p, count(*) FROM b GROUP BY p ORDER BY p;

-- case: a domain that forbids NULL is NULL under an outer join
SELECT c.id, b.n FROM c LEFT JOIN b ON b.k = c.k AND b.id < 5 ORDER BY 1, 2;
SELECT a.id, b.n FROM a LEFT JOIN b ON b.k = a.k AND b.id < 5 ORDER BY 1, 2 LIMIT 12;

-- case: anonymous records
SELECT (k, v) FROM a ORDER BY id LIMIT 3;
SELECT s.x FROM (SELECT (k, v) AS x, id FROM a ORDER BY id LIMIT 3) s JOIN c USING (id) ORDER BY id;
SELECT s FROM (SELECT k, count(*) FROM a GROUP BY k) s ORDER BY k;
SELECT array_agg((k, id) ORDER BY id) FROM a WHERE id < 4;
SELECT json_agg(s ORDER BY id) FROM (SELECT id, v FROM a ORDER BY id LIMIT 3) s;
WITH x AS MATERIALIZED (SELECT id, (k, v) AS pair FROM a ORDER BY id LIMIT 3) SELECT * FROM x p JOIN x q USING (id) ORDER BY id;

-- case: json beside a grouped primary key
SELECT c.id, c.doc, count(*) FROM c JOIN a ON a.k = c.k GROUP BY c.id ORDER BY 1;
SELECT c.id, c.doc, c.name, string_agg(a.t, '' ORDER BY a.id) FROM c JOIN a ON a.k = c.k GROUP BY c.id ORDER BY 1;
SELECT r.id, r.label, count(*) FROM r JOIN a ON a.v = r.id GROUP BY r.id ORDER BY 1;
SELECT r.id, r.label, array_agg(a.id ORDER BY a.id) FROM r JOIN a ON a.v = r.id GROUP BY r.id ORDER BY 1;

-- case: a subquery's order reaches the query around it
SELECT array_agg(id) FROM (SELECT id FROM a ORDER BY v, id) s;
SELECT id, row_number() OVER () FROM (SELECT id FROM a ORDER BY id DESC) s LIMIT 3;
SELECT ARRAY(SELECT id FROM c ORDER BY name DESC LIMIT 4);

-- case: distinct keys beside grouping sets
SELECT t, count(DISTINCT k), sum(DISTINCT k) FROM a GROUP BY ROLLUP (t) ORDER BY 1;
SELECT count(DISTINCT k), count(DISTINCT v), avg(DISTINCT k) FROM a;

-- case: bare constants in the arms of a set operation
SELECT v FROM a WHERE id < 3 UNION SELECT NULL FROM c ORDER BY 1;
SELECT w FROM b WHERE id < 3 UNION ALL SELECT '1.5' FROM c WHERE id < 3 ORDER BY 1;
SELECT m FROM b UNION SELECT 'ok' FROM c ORDER BY 1;

-- case: functions in FROM whose columns are not known
SELECT key, value::text, id FROM b, json_each(doc) ORDER BY id LIMIT 3;
SELECT * FROM c, json_array_elements_text(doc) ORDER BY 1 LIMIT 3;
SELECT count(*) FROM a WHERE EXISTS (SELECT FROM json_each('{"id": 1}') WHERE key = 'id' AND id > 30);
SELECT u, count(*) FROM b, unnest(tags) u GROUP BY u ORDER BY u;
SELECT (p).*, id FROM b ORDER BY id LIMIT 4;
SELECT ROW(a.*)::text FROM a JOIN c ON c.k = a.v ORDER BY a.id, c.id LIMIT 2;

-- case: joins with aliases and USING aliases
SELECT j.k, count(*) FROM (a JOIN b USING (k)) j GROUP BY 1 ORDER BY 1;
SELECT u.k, count(*) FROM a FULL JOIN b USING (k) AS u GROUP BY 1 ORDER BY 1;
SELECT id, count(*) FROM a FULL JOIN c USING (id) WHERE id = 3 GROUP BY 1;
SELECT * FROM a JOIN c USING (id, k) ORDER BY 1;
SELECT * FROM (SELECT k, k FROM a) s ORDER BY 1 LIMIT 2;
SELECT j FROM (a JOIN r USING (id)) j ORDER BY id LIMIT 2;

-- case: recursion that never ends by itself, under a LIMIT
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i, (SELECT count(*) FROM a WHERE k = i) FROM n LIMIT 3;

-- case: recursion with SEARCH and CYCLE, and a CTE that reads another
WITH RECURSIVE seeds AS (SELECT id, k FROM c WHERE id < 3),
  walk AS (SELECT id, k FROM seeds UNION ALL SELECT c.id, c.k FROM c JOIN walk w ON c.id = w.k + 3) CYCLE id SET looped USING path
SELECT id, looped, cardinality(path) FROM walk ORDER BY 3, 1 LIMIT 6;
SELECT id, (WITH mine AS (SELECT * FROM c WHERE c.k = a.v) SELECT count(*) FROM mine x, mine y) FROM a ORDER BY id LIMIT 5;

-- case: scalar aggregates correlated off the key
SELECT id FROM a WHERE v > (SELECT avg(v) FROM a p WHERE p.t = a.t) ORDER BY id;
SELECT id, (SELECT count(*) FROM c WHERE c.k = a.v), (SELECT coalesce(max(id), -1) + 1 FROM c WHERE k = v AND name > 'c1') FROM a ORDER BY id;
SELECT id FROM c WHERE 1 < (SELECT count(*) + 1 FROM a JOIN b USING (k) WHERE a.v = c.k AND b.id = c.id) ORDER BY id;
SELECT k, (SELECT sum(id) FROM c WHERE c.k = a.k) FROM a GROUP BY k ORDER BY k;
SELECT * FROM r WHERE id < (SELECT max(v) FROM a WHERE a.v = r.id + 1) ORDER BY id;

-- case: a sample of everything and of nothing
SELECT count(*) FROM a TABLESAMPLE BERNOULLI (100) JOIN c ON c.k = a.v;
SELECT count(*) FROM a TABLESAMPLE SYSTEM (0) JOIN r TABLESAMPLE SYSTEM (100) USING (id);

-- case: catalog tables and home functions beside distributed rows
SELECT relname, count(*) FROM pg_class JOIN a ON a.t || '' = 't1' WHERE oid = 'r'::regclass GROUP BY 1;
SELECT id, format_type(23, NULL) FROM a WHERE k = 1 ORDER BY id;
SELECT count(*) FROM a WHERE has_table_privilege('r', 'SELECT') AND v > 3;

-- case: nextval is drawn once for each row of a read
CREATE SEQUENCE counter;
SELECT nextval('counter'), id FROM a WHERE id < 5 ORDER BY id;
SELECT currval('counter'), lastval(), count(*) FROM a WHERE id <= currval('counter');
SELECT id FROM a WHERE k = currval('counter') ORDER BY id;

-- case: nextval in UPDATE and MERGE
CREATE TABLE tickets (k int, id int, number bigserial, PRIMARY KEY (k, id));
SELECT create_distributed_table('tickets', 'k'); -- cluster
INSERT INTO tickets SELECT k, id FROM a WHERE id <= 6 ORDER BY id;
UPDATE tickets SET number = nextval('tickets_number_seq') WHERE k = 2 AND id = 2 RETURNING *;
UPDATE tickets SET number = DEFAULT WHERE id > 3;
MERGE INTO tickets t USING (VALUES (1, 1), (7, 7)) s (k, id) ON t.k = s.k AND t.id = s.id
WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.id);
SELECT count(DISTINCT number), min(number), max(number), currval('tickets_number_seq') FROM tickets;

-- case: MERGE whose key is a constant, an expression or absent from ON
BEGIN;
MERGE INTO a USING (SELECT 100 AS id) s ON a.k = 3 AND a.id = s.id WHEN NOT MATCHED THEN INSERT VALUES (3, s.id, 1, 'new');
MERGE INTO a USING c ON a.k = c.k + 20 AND a.id = c.id WHEN NOT MATCHED AND c.k IS NOT NULL THEN INSERT VALUES (c.k + 20, c.id);
MERGE INTO a USING r ON a.id = r.id AND a.k < 20 WHEN MATCHED THEN UPDATE SET t = label;
MERGE INTO a USING r ON a.id = r.id AND a.k < 20 WHEN MATCHED THEN UPDATE SET v = 0 WHEN NOT MATCHED THEN INSERT VALUES (r.id + 50, r.id);
MERGE INTO a USING (c JOIN l USING (id)) ON a.k = c.id AND a.id = 77 WHEN NOT MATCHED THEN INSERT VALUES (c.id, 77, 0, note);
SELECT * FROM a ORDER BY 1, 2;
ROLLBACK;

-- case: changing the key of a row that others could refer to [error]
CREATE TABLE parents (k int PRIMARY KEY, name text);
CREATE TABLE children (k int REFERENCES parents ON DELETE CASCADE, n int);
SELECT create_distributed_table('parents', 'k'); -- cluster
SELECT create_distributed_table('children', 'k'); -- cluster
INSERT INTO parents SELECT i, 'p' || i FROM generate_series(1, 8) i;
INSERT INTO children VALUES (1, 1), (2, 2);
UPDATE parents SET k = k + 100 WHERE k > 2;
UPDATE parents SET k = k + 200 WHERE k = 1;
UPDATE children SET k = n + 102;
UPDATE children SET k = 999 WHERE n = 1;
SELECT * FROM parents LEFT JOIN children USING (k) ORDER BY 1;

-- case: changing the key with a row subquery and with a join
BEGIN;
UPDATE a SET (k, t) = (SELECT c.id + 30, name FROM c WHERE c.id = a.id) WHERE id < 4;
UPDATE a SET k = r.id + 40 FROM r WHERE r.id = a.id AND a.id = 6 RETURNING a.k, a.t;
SELECT * FROM a WHERE id < 7 ORDER BY id;
ROLLBACK;

-- case: writes through views
CREATE VIEW small AS SELECT id AS number, k AS tenant, v FROM a WHERE v < 5 WITH CHECK OPTION;
BEGIN;
INSERT INTO small VALUES (101, 1, 1), (102, 2, 2), (103, 6, 3) RETURNING *;
INSERT INTO small SELECT id + 200, id, 0 FROM c WHERE id < 4;
UPDATE small SET v = 4 WHERE number > 100;
DELETE FROM small USING c WHERE c.k = small.v AND number < 20;
SELECT * FROM a ORDER BY id, k;
ROLLBACK;

-- case: a view's check option holds across nodes [error]
CREATE VIEW tiny AS SELECT * FROM a WHERE v < 2 WITH CHECK OPTION;
INSERT INTO tiny VALUES (1, 301, 0), (2, 302, 9);
UPDATE tiny SET v = 9;

-- case: upserts return their rows in order, without those that were skipped
BEGIN;
INSERT INTO a VALUES (6, 60), (1, 1), (2, 60), (3, 3), (1, 60), (6, 61) ON CONFLICT DO NOTHING RETURNING k, id;
INSERT INTO a VALUES (6, 70), (1, 1), (2, 70), (3, 3), (1, 70), (6, 71) ON CONFLICT DO NOTHING RETURNING id;
INSERT INTO a (id, k) SELECT id + 500, id FROM c ORDER BY name RETURNING id;
WITH made AS (INSERT INTO a VALUES (6, 80), (1, 81), (2, 82) RETURNING id) SELECT * FROM made;
ROLLBACK;

-- case: the update-or-insert idiom, and one table written twice
BEGIN;
WITH u AS (UPDATE a SET v = 0 WHERE id = 999 RETURNING 1) INSERT INTO a SELECT 4, 999 WHERE NOT EXISTS (SELECT FROM u);
WITH d AS (DELETE FROM a WHERE id < 5 RETURNING *) INSERT INTO a SELECT k + 1, id FROM d;
WITH i AS (INSERT INTO a VALUES (1, 998), (2, 997) RETURNING id) UPDATE a SET t = 'seen' WHERE id > (SELECT min(id) - 990 FROM i);
SELECT * FROM a ORDER BY id;
ROLLBACK;

-- case: keys that only a node can hash
CREATE TABLE days (day timestamptz, n int);
CREATE TABLE moods (m mood, n int);
CREATE TABLE prices (p numeric(4,1), n int);
CREATE TABLE codes (code char(4), n int);
SELECT create_distributed_table('days', 'day'), create_distributed_table('moods', 'm'), create_distributed_table('prices', 'p'), create_distributed_table('codes', 'code'); -- cluster
SET timezone = 'Asia/Tokyo';
INSERT INTO days VALUES ('2024-01-01', 1), ('January 2 2024', 2), ('2024-01-03 00:00+09', 3), (date '2024-01-04', 4);
INSERT INTO moods VALUES ('sad', 1), ('ok', 2), ('glad', 3);
INSERT INTO prices VALUES (1.04, 1), ('2.55', 2), (3, 3);
INSERT INTO prices SELECT i + 0.06, i FROM generate_series(4, 9) i;
INSERT INTO codes VALUES ('a', 1), ('b  ', 2), ('c'::text, 3);
SELECT n FROM days WHERE day IN ('2024-01-02', '2024-01-03', '2024-01-04') ORDER BY n;
SELECT n FROM days WHERE day = date '2024-01-01';
SELECT n FROM moods WHERE m = 'glad' OR m = 'ok' ORDER BY n;
SELECT n FROM prices WHERE p IN (1, 2.6, 3.00, 7.1) ORDER BY n;
SELECT n FROM codes WHERE code = 'b' OR code = 'c   ' ORDER BY n;

-- case: removing duplicates by ctid within a key
CREATE TABLE twice (k int, v int);
SELECT create_distributed_table('twice', 'k'); -- cluster
INSERT INTO twice SELECT i % 6, i % 2 FROM generate_series(1, 30) i;
DELETE FROM twice x USING twice y WHERE x.k = y.k AND x.v = y.v AND x.ctid < y.ctid;
SELECT count(*) FROM twice;

-- case: a batch picked by ctid across nodes
BEGIN;
DELETE FROM a WHERE ctid IN (SELECT ctid FROM a ORDER BY id LIMIT 5);
UPDATE a SET t = 'batch' WHERE ctid = ANY (ARRAY(SELECT ctid FROM a WHERE v > 2 ORDER BY id LIMIT 5 FOR UPDATE));
DELETE FROM a WHERE ctid NOT IN (SELECT DISTINCT ON (v) ctid FROM a x ORDER BY v, id);
SELECT id, t FROM a ORDER BY id;
ROLLBACK;

-- case: locking rows under a join off the key
BEGIN;
SELECT a.id FROM a JOIN c ON c.k = a.v ORDER BY 1 LIMIT 3 FOR UPDATE OF a;
SELECT c.id FROM a JOIN c ON c.k = a.v ORDER BY 1 LIMIT 3 FOR UPDATE OF c;
SELECT a.id, c.id FROM a JOIN c ON c.k = a.v ORDER BY 1, 2 LIMIT 3 FOR UPDATE;
SELECT a.id FROM a JOIN l USING (id) ORDER BY 1 FOR SHARE;
COMMIT;

-- case: a case-insensitive collation joins unequal bytes
CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TABLE names (name text, n int);
CREATE TABLE shouts (id int, name text COLLATE any_case);
SELECT create_distributed_table('names', 'name'), create_distributed_table('shouts', 'id'); -- cluster
INSERT INTO names SELECT 'n' || i, i FROM generate_series(1, 9) i;
INSERT INTO shouts SELECT i, 'N' || i FROM generate_series(1, 9) i;
SELECT count(*) FROM names JOIN shouts s ON s.name = names.name;
SELECT n FROM names JOIN shouts s ON s.name = names.name WHERE s.name = 'N4';
SELECT n FROM names WHERE name = 'N5' COLLATE any_case;

-- case: a view with its owner's rights aggregates across nodes
BEGIN;
CREATE ROLE c_planner_reader;
CREATE VIEW per_t AS SELECT t, count(*) AS n FROM a JOIN c ON c.k = a.v GROUP BY t;
GRANT USAGE ON SCHEMA c_planner TO c_planner_reader;
GRANT SELECT ON per_t TO c_planner_reader;
SET LOCAL ROLE c_planner_reader;
SELECT * FROM per_t ORDER BY t;
ROLLBACK;

-- case: functions that hide a distributed table are never answered from one node [may-refuse]
CREATE FUNCTION total(int, int) RETURNS bigint LANGUAGE sql STABLE AS 'SELECT count(*) FROM a';
CREATE OPERATOR ### (FUNCTION = total, LEFTARG = int, RIGHTARG = int);
CREATE FUNCTION size(r) RETURNS bigint LANGUAGE sql STABLE RETURN total(1, 1);
CREATE VIEW totals AS SELECT total(1, 2);
SELECT 1 ### 2;
SELECT r.size FROM r WHERE id = 2;
SELECT * FROM totals;
SELECT query_to_xml('SELECT count(*) FROM a', false, false, '');

-- case: a distinct constant over no rows
SELECT sum(DISTINCT 1), count(DISTINCT 1), count(*) FROM a WHERE v > 99;
SELECT sum(DISTINCT 1), count(DISTINCT 1), count(*) FROM a;

-- case: an output that nothing reads is not computed
SELECT n FROM (SELECT (SELECT id FROM c) AS many, count(*) AS n FROM a) s JOIN c ON c.id < n AND c.id > 18;
SELECT count(*) FROM (SELECT 1 / (v - v), max(id) FROM a GROUP BY v) s;

-- case: changing the key and returning what other tables hold [unordered]
BEGIN;
UPDATE a SET k = r.id + 40 FROM r WHERE r.id = a.id AND a.id < 9 RETURNING a.k, r.label || a.t, (SELECT count(*) FROM a x WHERE x.k = a.k - 40);
UPDATE a SET k = k + 1 WHERE id > 36 RETURNING k, (SELECT count(*) FROM a x WHERE x.k = a.k);
ROLLBACK;

-- case: a whole row beside an aggregate that cannot be split
SELECT a.k, count(b.*), percentile_disc(0.5) WITHIN GROUP (ORDER BY a.v) FROM a LEFT JOIN b ON b.k = a.k AND b.id < 4 GROUP BY ROLLUP (a.k) ORDER BY 1;

-- case: equal subqueries that differ in the next statement [unordered]
SELECT format_type(23, NULL), (SELECT count(*) FROM b WHERE b.k = a.k AND id > 5), (SELECT count(*) FROM b WHERE b.k = a.k AND id > 5) FROM a WHERE id < 4;
SELECT format_type(23, NULL), (SELECT count(*) FROM b WHERE b.k = a.k AND id > 5), (SELECT count(*) FROM b WHERE b.k = a.k AND id > 20) FROM a WHERE id < 4;

-- case: rows that name the same sequence and then different ones
CREATE SEQUENCE odd INCREMENT 2;
CREATE SEQUENCE even START 100 INCREMENT 2;
BEGIN;
INSERT INTO a VALUES (1, 200, nextval('odd')), (6, 201, nextval('odd')) RETURNING v;
INSERT INTO a VALUES (1, 202, nextval('odd')), (6, 203, nextval('even')) RETURNING v;
SELECT currval('odd'), lastval();
ROLLBACK;

-- case: a view's now() is the transaction's
CREATE VIEW stamped AS SELECT k, now() AS at FROM a;
SELECT count(DISTINCT at), bool_and(at = now()) FROM stamped;
BEGIN;
SELECT DISTINCT at AS first FROM stamped WHERE k = 1 \gset
SELECT DISTINCT at = :'first' FROM stamped WHERE k = 6;
COMMIT;

-- case: a CTE adds the reference row that the statement refers to
CREATE TABLE labelled (k int, label int REFERENCES r);
SELECT create_distributed_table('labelled', 'k'); -- cluster
BEGIN;
WITH made AS (INSERT INTO r VALUES (77, 'new') RETURNING id) INSERT INTO labelled SELECT k, id FROM made, generate_series(1, 6) k;
ROLLBACK;
DROP TABLE labelled;

-- case: changing a text key
CREATE TABLE pages (slug text, tags text[]);
SELECT create_distributed_table('pages', 'slug'); -- cluster
INSERT INTO pages SELECT 'p' || i, ARRAY['t' || i] FROM generate_series(1, 8) i;
UPDATE pages SET slug = slug || '!';
SELECT tags FROM pages WHERE slug IN ('p1!', 'p2!', 'p3!') ORDER BY 1;

-- case: a filtered reference table is written from a distributed one
BEGIN;
DELETE FROM r USING a WHERE r.id = a.v AND r.label = 'r4';
ROLLBACK;

-- case: distinct integers are counted exactly at the edges of their range
CREATE TABLE edges (k int, small smallint, big bigint, f float8);
SELECT create_distributed_table('edges', 'k'); -- cluster
INSERT INTO edges SELECT k, s, b, k FROM generate_series(1, 6) k,
  (VALUES (-32768, -9223372036854775808), (-65, -64), (-1, -1), (0, 0), (63, 63), (64, 64), (32767, 9223372036854775807), (NULL, NULL)) v (s, b) WHERE (k + coalesce(s, 0)) % 3 <> 0;
SELECT count(DISTINCT small) FROM edges;
SELECT count(DISTINCT big), count(DISTINCT big) FILTER (WHERE k = 2), count(*), avg(k), max(small), round(var_pop(f)::numeric, 6) FROM edges;
SELECT small < 0, count(DISTINCT big), sum(k) FROM edges GROUP BY 1 ORDER BY 1;
SELECT count(DISTINCT big), count(*) FROM edges WHERE k > 99;

-- case: equal subqueries stay equal where they are matched with each other
SELECT string_agg(DISTINCT t || (SELECT max(name) FROM c), ',' ORDER BY t || (SELECT max(name) FROM c)) FROM a;
SELECT DISTINCT ON (v + (SELECT min(id) FROM c)) id FROM a ORDER BY v + (SELECT min(id) FROM c), id;
SELECT count(*) FROM a WHERE id > (SELECT min(id) FROM c WHERE id > 3) AND v > (SELECT min(id) FROM c WHERE id > 3);
SELECT count(*) FROM a WHERE id > (SELECT min(id) FROM c WHERE id > 19) AND v > (SELECT min(id) FROM c WHERE id > 3);
SELECT count(DISTINCT x) FROM (SELECT (SELECT random() FROM c LIMIT 1) x UNION ALL SELECT (SELECT random() FROM c LIMIT 1)) s;

-- case: a write under NOT IN of another table's key, correlated off the key
BEGIN;
UPDATE a SET v = 0 WHERE k NOT IN (SELECT x.id FROM a y JOIN a x USING (k) WHERE y.k >= a.v);
UPDATE a SET v = 1 WHERE v IS NULL OR k IN (SELECT id FROM c WHERE c.k = a.v);
ROLLBACK;

-- case: a parameter of a domain among the rows of an upsert
PREPARE numbered AS INSERT INTO b (k, id, n) SELECT k, id, $1 FROM a WHERE id < 4 ORDER BY id ON CONFLICT DO NOTHING RETURNING id, n;
BEGIN;
DELETE FROM b WHERE id < 3;
EXECUTE numbered(7);
ROLLBACK;

-- case: a full join with no equality, which PostgreSQL makes a left join
SELECT count(*), sum(s.k) FROM (SELECT a.k FROM a FULL JOIN (SELECT sum(id) OVER () AS n FROM c) w ON a.v > 4) s JOIN c ON c.k = s.k;
SELECT count(*) FROM a FULL JOIN c ON a.v < c.k WHERE a.id > 3;

-- case: a full join with no equality, which PostgreSQL refuses [error]
SELECT count(*) FROM a FULL JOIN c ON a.v < c.k;

-- case: a subquery that is not needed cannot fail
SELECT CASE WHEN (SELECT count(*) FROM a WHERE v > 99) > 0 THEN (SELECT 1 / count(*) FROM a WHERE v > 99) ELSE -1 END;
SELECT id, coalesce(id, (SELECT sum(1 / (k - k)) FROM a), (SELECT id FROM b)) FROM c ORDER BY 1;
BEGIN;
SELECT id FROM c WHERE id > 0 OR id IN (SELECT x.t::int FROM a x JOIN b ON b.id = x.v) ORDER BY 1;
UPDATE c SET k = coalesce(id, (SELECT 1 / (k - k) FROM a LIMIT 1));
SELECT sum(k) FROM c;
ROLLBACK;

-- case: a subquery that is needed fails as it would have [error]
SELECT CASE WHEN id > 3 THEN (SELECT sum(1 / (k - k)) FROM a) END FROM c;
SELECT count(*) FROM c WHERE EXISTS (SELECT FROM a WHERE t::int > 0 LIMIT 3);
INSERT INTO c (id) SELECT t::int FROM a;
BEGIN;
UPDATE c SET k = (SELECT id FROM a);
SELECT 1;
ROLLBACK;

-- case: subqueries correlated off the key look their rows up
SELECT id, (SELECT row(b.m, b.p, b.tags, b.doc, b.n, b.w, b.t)::text FROM (SELECT *, 'x'::char(3) AS t FROM b) b WHERE b.id = c.k) FROM c ORDER BY 1;
SELECT id, (SELECT concat(b.m, b.p, b.tags, b.doc, b.n, b.w, pg_typeof(b.n)) FROM b WHERE b.id = c.k) FROM c ORDER BY 1;
SELECT c.id, s.* FROM c LEFT JOIN LATERAL (SELECT id, v FROM a WHERE a.v = c.k ORDER BY id DESC LIMIT 2) s ON true ORDER BY 1, 2;
SELECT id, ARRAY(SELECT x.id FROM a x WHERE x.t = a.t AND x.id < a.id ORDER BY 1) FROM a ORDER BY 1;
SELECT k, count(*), (SELECT string_agg(t, '' ORDER BY id) FROM a WHERE a.v = c.k) FROM c GROUP BY k ORDER BY 1;
SELECT c.id, (SELECT max(t || name) FROM a WHERE a.v = c.k) FROM c JOIN r ON r.id = c.k GROUP BY c.id ORDER BY 1;
BEGIN;
UPDATE c SET name = (SELECT t FROM a WHERE v = c.k ORDER BY id LIMIT 1);
SELECT id, name FROM c ORDER BY 1;
ROLLBACK;

-- case: merges in the coordinator sort and add as PostgreSQL does
SELECT x FROM (SELECT CASE id WHEN 1 THEN 'NaN' WHEN 2 THEN 'Infinity' WHEN 3 THEN '-Infinity' WHEN 5 THEN NULL
  ELSE (id - 20) * 10.0 ^ (id % 13 - 7) END AS x FROM a) s ORDER BY x DESC;
SELECT id, v FROM a ORDER BY v NULLS FIRST, -id LIMIT 7 OFFSET 2;
SELECT t, timestamp '2000-01-01' + (id - 20) * interval '7 hours' AS at FROM a ORDER BY v > 5 DESC NULLS LAST, at;
SELECT id FROM a ORDER BY md5(id::text)::uuid OFFSET 33;
SELECT id FROM a ORDER BY id LIMIT NULL OFFSET 38;
SELECT id FROM a ORDER BY id LIMIT 0;
SELECT t, count(v), sum(v), min(v), max(-id::int2) FROM a GROUP BY t ORDER BY sum(id) DESC LIMIT 3 OFFSET 1;
SELECT v, nullif(t, 't1'), count(*), sum(v) FROM a GROUP BY 1, 2 ORDER BY min(id);
SELECT count(*), sum(v), max(v) FROM a WHERE id < 0;
SELECT v FROM a GROUP BY v ORDER BY v DESC LIMIT 400;

-- case: a merge's LIMIT and OFFSET are checked [error]
SELECT id FROM a ORDER BY id LIMIT 2 OFFSET -1;
SELECT id FROM a ORDER BY id LIMIT -2;
SELECT v, count(*) FROM a GROUP BY v ORDER BY v LIMIT -1;

-- case: rows are picked and then locked
BEGIN;
SELECT * FROM a ORDER BY v DESC, id LIMIT 3 OFFSET 2 FOR UPDATE;
SELECT a.id, c.name FROM a JOIN c ON c.k = a.v WHERE c.id < 4 ORDER BY 1, 2 FOR SHARE OF a FOR UPDATE OF c SKIP LOCKED;
UPDATE a SET t = 'taken' WHERE id = (SELECT id FROM a WHERE t <> 'taken' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING id;
WITH next AS (SELECT k, id FROM a WHERE t <> 'taken' ORDER BY id LIMIT 2 FOR UPDATE) DELETE FROM a USING next WHERE (a.k, a.id) = (next.k, next.id);
SELECT id, t FROM a ORDER BY id FETCH FIRST 2 ROWS WITH TIES FOR KEY SHARE NOWAIT;
ROLLBACK;

-- case: an insert through a view that hides the serial column and the key [error]
CREATE TABLE hidden (k int DEFAULT 3, id serial, name text, n int DEFAULT 1, UNIQUE (k, name));
SELECT create_distributed_table('hidden', 'k'); -- cluster
CREATE VIEW shown AS SELECT name AS id, k AS shop, n, n * 2 AS twice FROM hidden h WHERE n > 0;
CREATE VIEW names_only AS SELECT id AS name FROM shown;
ALTER VIEW shown ALTER n SET DEFAULT 5;
INSERT INTO shown VALUES ('a', 1), ('b', 2), ('c', 3) RETURNING *;
INSERT INTO shown AS s (shop, id, n) SELECT id, 'b', 7 FROM c WHERE id < 5 ORDER BY id
  ON CONFLICT (shop, id) DO UPDATE SET n = excluded.twice + s.twice WHERE s.id = 'b' RETURNING shop, twice;
INSERT INTO names_only VALUES ('z') RETURNING upper(name);
INSERT INTO shown (twice) VALUES (1);
SELECT * FROM hidden ORDER BY id;

-- case: OVERRIDING USER VALUE with a query
CREATE TABLE numbered (id int GENERATED ALWAYS AS IDENTITY, k int);
SELECT create_distributed_table('numbered', 'k'); -- cluster
INSERT INTO numbered OVERRIDING USER VALUE SELECT -1, id FROM c ORDER BY id LIMIT 5 RETURNING *;

-- case: MERGE returns the rows that it inserts with a serial default [unordered]
SELECT current_setting('server_version_num')::int >= 170000 AS merge_returns \gset
\if :merge_returns
CREATE TABLE merged (id serial, k int, n int);
SELECT create_distributed_table('merged', 'k'); -- cluster
INSERT INTO merged (k, n) VALUES (1, 0), (2, 0), (3, 0);
MERGE INTO merged m USING (SELECT * FROM c WHERE id < 7) s ON m.k = s.id
  WHEN MATCHED AND m.k = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET n = 1
  WHEN NOT MATCHED AND s.id = 4 THEN INSERT (k) VALUES (40) WHEN NOT MATCHED THEN INSERT (k, n) VALUES (s.id, 2)
  RETURNING merge_action(), m.k, m.n, m.id > 3;
SELECT count(DISTINCT id) FROM merged;
\endif
