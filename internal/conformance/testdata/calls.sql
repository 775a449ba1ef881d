-- Calls of functions: their defaults, their overloads, and their rows and columns in FROM.

CREATE TABLE t (k int, id int, v int, PRIMARY KEY (k, id));
CREATE TABLE u (k int, id int, w int, PRIMARY KEY (k, id));
CREATE TABLE r (id int);
SELECT create_distributed_table('t', 'k'), create_distributed_table('u', 'k'), create_reference_table('r'); -- cluster
INSERT INTO t SELECT i % 7, i, i % 5 FROM generate_series(1, 14) i;
INSERT INTO u SELECT i % 6, i, i % 3 FROM generate_series(1, 6) i;
INSERT INTO r VALUES (1), (2);
CREATE FUNCTION ids(x int) RETURNS TABLE (id int) LANGUAGE sql STABLE AS 'SELECT id FROM t WHERE v = x ORDER BY 1';
CREATE FUNCTION rows_of(x int) RETURNS SETOF t LANGUAGE sql STABLE AS 'SELECT * FROM t WHERE v = x ORDER BY id';
CREATE FUNCTION pair(x int) RETURNS TABLE (t int, u int) LANGUAGE sql IMMUTABLE AS 'SELECT x, x + 1';

-- case: a call that writes is made once, though its statement uses the time
CREATE TABLE visits (k int, at timestamptz);
SELECT create_distributed_table('visits', 'k'); -- cluster
CREATE FUNCTION began() RETURNS timestamptz LANGUAGE sql STABLE RETURN (SELECT max(now()) FROM t);
CREATE FUNCTION visit(at timestamptz DEFAULT now()) RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO visits SELECT i, at FROM generate_series(1, 3) i;
    RETURN at = began();
END $$;
CREATE VIEW visiting AS SELECT visit();
SELECT visit(now());
SELECT visit();
SELECT * FROM visiting;
SELECT count(*) FROM visits;

-- case: the default of an argument draws on the one sequence, once
CREATE SEQUENCE tickets;
CREATE FUNCTION by_key(x int, n bigint DEFAULT nextval('tickets')) RETURNS bigint LANGUAGE sql AS 'SELECT n * 100 + count(*) FROM t WHERE k = x';
CREATE FUNCTION by_value(x int, n bigint DEFAULT nextval('tickets'), tag uuid DEFAULT gen_random_uuid()) RETURNS bigint LANGUAGE sql
    AS 'SELECT n * 100 + count(*) FROM t WHERE v = x';
CREATE FUNCTION around(x int) RETURNS bigint LANGUAGE sql AS 'SELECT by_key(x)';
SELECT by_key(1);
SELECT by_key(2);
SELECT by_key(x => 3);
SELECT around(4);
SELECT by_value(i) FROM generate_series(1, 2) i;
SELECT currval('tickets');

-- case: the default of an argument is the same time on all nodes
CREATE FUNCTION stamp(x int, at timestamptz DEFAULT now()) RETURNS timestamptz LANGUAGE sql STABLE AS 'SELECT at';
SELECT count(DISTINCT stamp(k)), bool_and(stamp(x => k) = now()) FROM t;

-- case: an argument that is too long for its domain is not cut short [error]
CREATE DOMAIN code AS varchar(3);
CREATE FUNCTION coded(c code) RETURNS text LANGUAGE sql STABLE AS 'SELECT c || count(*) FROM t';
SELECT coded('abc');
SELECT coded('abcd');

-- case: overloads are told apart by preferred types, strings and arrays
CREATE FUNCTION which(varchar) RETURNS text LANGUAGE sql STABLE AS $$SELECT 'varchar' || count(*) FROM t$$;
CREATE FUNCTION which(float8) RETURNS text LANGUAGE sql STABLE AS $$SELECT 'float8' || count(*) FROM t$$;
CREATE FUNCTION which(numeric) RETURNS text LANGUAGE sql STABLE AS $$SELECT 'numeric' || count(*) FROM t$$;
CREATE FUNCTION which(timestamp) RETURNS text LANGUAGE sql STABLE AS $$SELECT 'timestamp' || count(*) FROM t$$;
CREATE FUNCTION which(timestamptz) RETURNS text LANGUAGE sql STABLE AS $$SELECT 'timestamptz' || count(*) FROM t$$;
CREATE FUNCTION which(anyarray, int) RETURNS text LANGUAGE sql STABLE AS $$SELECT 'array' || count(*) FROM t$$;
CREATE FUNCTION which(bigint, bigint) RETURNS text LANGUAGE sql STABLE AS $$SELECT 'bigint' || count(*) FROM t$$;
SELECT which('a'), which(1), which(1.5), which(date '2020-01-01'), which(1, 1), which(ARRAY[1], 1);

-- case: the whole row of a function of one column is that column
SELECT x, x + 1 FROM ids(1) x;
SELECT json_agg(x), json_agg(x.*) FROM ids(1) x (a);
SELECT r.id, x FROM r LEFT JOIN LATERAL ids(r.id * 4) x ON true ORDER BY 1, 2;
SELECT DISTINCT g FROM t, unnest(ARRAY[random() * 0]) g (a);

-- case: the whole row of a function keeps its type
SELECT pg_typeof(x), to_json(x), x.* FROM rows_of(1) x (a, b);

-- case: MERGE stores the whole row of a function
CREATE TABLE notes (k int PRIMARY KEY, note text);
SELECT create_distributed_table('notes', 'k'); -- cluster
MERGE INTO notes USING generate_series(1, 3) g (a) ON k = a WHEN NOT MATCHED THEN INSERT VALUES (a, to_json(g));
MERGE INTO notes USING jsonb_to_recordset('[{"a": 3}, {"a": 4}]') j (a int) ON note = a::text WHEN NOT MATCHED THEN INSERT VALUES (a, to_json(j));
MERGE INTO notes USING r ON k = r.id WHEN MATCHED THEN UPDATE SET note = note || (r.ctid IS NULL);
SELECT * FROM notes ORDER BY k;

-- case: a function's column hides a table of its name [unordered]
SELECT t + 1, u FROM t JOIN u ON t.id = u.w, pair(t.v);
SELECT value FROM t value JOIN u ON value.id = u.w, jsonb_each_text('{"a": 1}') WHERE value = '1';

-- case: a function's column hides an argument of its name
CREATE FUNCTION hidden(u int) RETURNS bigint LANGUAGE sql STABLE AS 'SELECT count(*) FROM t, pair(t.v) WHERE k = u';
SELECT hidden(0), hidden(1);

-- case: a session's advisory lock beside a call is taken once [may-refuse]
SELECT (SELECT count(*) FROM ids(id)), pg_try_advisory_lock(id + 770) FROM r ORDER BY id;
SELECT pg_advisory_unlock(771), pg_advisory_unlock(771);

-- case: a table can have the alias that the planner gives its inputs
SELECT v, (SELECT max(id) FROM r sherd_rows WHERE sherd_rows.id < t.v) FROM t GROUP BY v ORDER BY v;
BEGIN;
SELECT sherd_rows FROM t sherd_rows ORDER BY id LIMIT 2 FOR UPDATE OF sherd_rows;
MERGE INTO t sherd_rows USING u ON u.id + 12 = sherd_rows.id WHEN MATCHED THEN UPDATE SET v = sherd_rows.v + w WHEN NOT MATCHED THEN INSERT VALUES (u.k, u.id + 20);
SELECT * FROM t WHERE id > 12 ORDER BY id;
ROLLBACK;

-- case: a JSON aggregate of whole rows under GROUP BY
SELECT v, json_agg(t ORDER BY id) FROM t GROUP BY v ORDER BY v;
SELECT t.id, t.v, jsonb_agg(t), jsonb_agg(u ORDER BY u.id) FROM t JOIN u ON u.w = t.id GROUP BY t.k, t.id ORDER BY t.id;
SELECT current_setting('server_version_num')::int >= 160000 AS has_sql_json \gset
\if :has_sql_json
SELECT t.*, json_arrayagg(t), json_objectagg(t.v: u.w), json_arrayagg(u ORDER BY u.id) FROM u JOIN t ON u.w = t.id GROUP BY t.k, t.id ORDER BY t.id;
SELECT u.*, json_arrayagg(ROW(u.*) RETURNING jsonb), ROW(u.*) FROM u JOIN t ON u.w = t.id GROUP BY u.k, u.id ORDER BY u.id;
\endif

-- case: PostgREST's count of inserted rows, where nothing reads them [may-refuse]
BEGIN;
WITH source AS (
    INSERT INTO t SELECT i, i FROM generate_series(1, 9) i
    WHERE set_config('pgrst.inserted', (coalesce(nullif(current_setting('pgrst.inserted', true), '')::int, 0) + 1)::text, true) <> '0'
    ON CONFLICT (k, id) DO UPDATE SET v = 9
    WHERE set_config('pgrst.inserted', (coalesce(nullif(current_setting('pgrst.inserted', true), '')::int, 0) - 1)::text, true) <> '-1'
    RETURNING *)
SELECT count(x), nullif(current_setting('pgrst.inserted', true), '')::int FROM (SELECT * FROM source WHERE false) x;
ROLLBACK;
