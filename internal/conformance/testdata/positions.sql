-- Calls of routines that span nodes, from each position in a statement.
CREATE TABLE t (k int, id int, v int, PRIMARY KEY (k, id));
CREATE TABLE u (k int PRIMARY KEY, n int);
CREATE TABLE r (id int PRIMARY KEY, n int);
CREATE TABLE l (id int PRIMARY KEY, n int);
SELECT create_distributed_table('t', 'k'), create_distributed_table('u', 'k'), create_reference_table('r'); -- cluster
INSERT INTO t SELECT i % 6, i, i FROM generate_series(1, 18) i;
INSERT INTO u SELECT i, i FROM generate_series(0, 5) i;
INSERT INTO r SELECT i, i FROM generate_series(1, 3) i;
INSERT INTO l SELECT i, i FROM generate_series(1, 3) i;
CREATE FUNCTION above(int) RETURNS int STABLE SET search_path FROM CURRENT LANGUAGE sql AS 'SELECT count(*)::int FROM t WHERE v > $1';
CREATE FUNCTION bump(int) RETURNS int LANGUAGE plpgsql AS $$
BEGIN UPDATE t SET v = v + 1 WHERE id = $1; RETURN (SELECT sum(v) FROM t); END $$;
CREATE FUNCTION rows_of(int) RETURNS SETOF t STABLE LANGUAGE sql AS 'SELECT * FROM t WHERE id <= $1 ORDER BY id';
CREATE FUNCTION pair(int, OUT a int, OUT b jsonb) STABLE LANGUAGE sql AS 'SELECT count(*)::int, jsonb_agg(id ORDER BY id) FROM t WHERE id <= $1';

-- case: ON CONFLICT DO UPDATE SET
BEGIN;
INSERT INTO u VALUES (1, 5), (2, 6), (9, 7) ON CONFLICT (k) DO UPDATE SET n = above(excluded.n + u.n);
SELECT * FROM u ORDER BY k;
ROLLBACK;

-- case: ON CONFLICT with a constant call
BEGIN;
INSERT INTO u VALUES (1, 5), (2, 6), (9, 7) ON CONFLICT (k) DO UPDATE SET n = above(3) WHERE above(4) > 0;
INSERT INTO l VALUES (1, 5) ON CONFLICT (id) DO UPDATE SET n = above(3);
SELECT * FROM u, l ORDER BY k, id;
ROLLBACK;

-- case: ON CONFLICT on a local table
BEGIN;
INSERT INTO l VALUES (1, 5), (7, 7) ON CONFLICT (id) DO UPDATE SET n = above(excluded.n);
SELECT * FROM l ORDER BY 1;
ROLLBACK;

-- case: MERGE source
BEGIN;
MERGE INTO u USING (SELECT id + 3 AS id, above(id) AS a FROM l) s ON k = id WHEN MATCHED THEN UPDATE SET n = a WHEN NOT MATCHED THEN INSERT VALUES (id, a);
MERGE INTO l USING rows_of(4) s ON l.id = s.id WHEN MATCHED THEN UPDATE SET n = v * 2 WHEN NOT MATCHED THEN INSERT VALUES (s.id, v);
SELECT * FROM u, l ORDER BY k, id;
ROLLBACK;

-- case: MERGE clauses on source columns
BEGIN;
MERGE INTO u USING (VALUES (1), (2), (8)) s (x) ON k = x WHEN MATCHED AND above(x) > 16 THEN UPDATE SET n = above(x) WHEN NOT MATCHED THEN INSERT VALUES (x, above(x));
SELECT * FROM u ORDER BY k;
ROLLBACK;

-- case: MERGE clauses on target columns
BEGIN;
MERGE INTO u USING (VALUES (1), (2), (8)) s (x) ON k = x WHEN MATCHED THEN UPDATE SET n = above(n + x);
SELECT * FROM u ORDER BY k;
ROLLBACK;

-- case: volatile calls in MERGE and ON CONFLICT are made once
BEGIN;
MERGE INTO u USING (VALUES (1), (2), (3), (8)) s (x) ON k = x WHEN MATCHED THEN UPDATE SET n = bump(n) * 0 + x WHEN NOT MATCHED THEN INSERT VALUES (x, bump(x) * 0);
INSERT INTO u VALUES (1, 5), (2, 6), (3, 1), (9, 7) ON CONFLICT (k) DO UPDATE SET n = sign(bump(excluded.n)) WHERE bump(u.n) > 0;
MERGE INTO r USING l ON l.id = r.id WHEN MATCHED THEN UPDATE SET n = sign(bump(l.n));
SELECT * FROM t JOIN u USING (k), r ORDER BY t.id, r.id;
ROLLBACK;

-- case: a volatile call sees the rows that its statement has written [may-refuse]
BEGIN;
CREATE FUNCTION next_id() RETURNS int LANGUAGE sql AS 'SELECT max(id) + 1 FROM t';
INSERT INTO t VALUES (1, next_id(), next_id()) RETURNING *;
INSERT INTO t VALUES (1, next_id()), (2, next_id()) RETURNING *;
ROLLBACK;

-- case: a volatile call reads other columns than its statement writes
BEGIN;
CREATE FUNCTION rank_of(int) RETURNS int LANGUAGE sql AS 'SELECT count(*) FROM t WHERE id >= $1';
UPDATE t SET v = rank_of(id);
INSERT INTO t VALUES (1, rank_of(0) + 100, rank_of(1));
SELECT * FROM t ORDER BY id;
ROLLBACK;

-- case: COPY takes such a default [may-refuse]
BEGIN;
CREATE TABLE d (k int, n int DEFAULT above(2));
SELECT create_distributed_table('d', 'k'); -- cluster
COPY d (k) FROM STDIN;
1
\.
SELECT * FROM d;
ROLLBACK;

-- case: column default
BEGIN;
CREATE TABLE d (k int, n int DEFAULT above(2));
INSERT INTO d (k) VALUES (1);
SELECT create_distributed_table('d', 'k'); -- cluster
INSERT INTO d (k) VALUES (2), (3);
INSERT INTO d SELECT 4;
UPDATE d SET n = DEFAULT WHERE k = 1;
SELECT * FROM d ORDER BY k;
ROLLBACK;

-- case: operator [may-refuse]
BEGIN;
CREATE FUNCTION between_(int, int) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT count(*) FROM t WHERE v BETWEEN $1 AND $2';
CREATE OPERATOR ### (FUNCTION = between_, LEFTARG = int, RIGHTARG = int);
SELECT k, k ### 9 FROM u ORDER BY 1;
ROLLBACK;

-- case: field notation [may-refuse]
BEGIN;
CREATE FUNCTION size(u) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT count(*) FROM t WHERE v > $1.n';
SELECT k, u.size, size(u) FROM u ORDER BY 1;
ROLLBACK;

-- case: clauses of a query
SELECT above(n), count(*) FROM u GROUP BY 1 HAVING above(count(*)::int) > 0 ORDER BY 1;
SELECT k FROM u ORDER BY above(n) LIMIT above(16) OFFSET above(17);
SELECT k, sum(above(n)) OVER (PARTITION BY above(k) % 2 ORDER BY above(n) ROWS above(17) PRECEDING) FROM u ORDER BY 1;
SELECT DISTINCT ON (above(n) % 2) k FROM u ORDER BY above(n) % 2, k;
SELECT u.k, l.id FROM u LEFT JOIN l ON above(u.n) = l.id + 14 ORDER BY 1, 2;
SELECT sum(above(v)) FILTER (WHERE above(id) > 3), array_agg(id ORDER BY above(id)) FROM t;
VALUES (above(1)), (above(2)) UNION ALL SELECT above(n) FROM r ORDER BY 1;
WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 5 FROM c WHERE above(n) > 3) SELECT * FROM c;
SELECT k, (SELECT max(above(v + u.n)) FROM t WHERE t.k = u.k) FROM u ORDER BY 1;
SELECT u.k, x.id, x.ordinality FROM u LEFT JOIN LATERAL rows_of(u.n) WITH ORDINALITY x ON x.id > 3 ORDER BY 1, 2;
SELECT (rows_of(k)).id, k FROM u WHERE k < 3 ORDER BY 2, 1;

-- case: ROWS FROM
SELECT * FROM ROWS FROM (rows_of(2), generate_series(1, 3), above(1));

-- case: record with JSON
SELECT pair(k), (pair(k)).b, to_jsonb(pair(2)) FROM u ORDER BY k;

-- case: FOR UPDATE
BEGIN;
SELECT k, above(n) FROM u WHERE above(n) > 15 ORDER BY 1 FOR UPDATE;
ROLLBACK;

-- case: writes
BEGIN;
UPDATE u SET n = above(n) WHERE above(k) > 15 RETURNING k * 0, above(0);
UPDATE r SET n = bump(id) WHERE id = 2;
DELETE FROM u WHERE above(k) = 14;
INSERT INTO u VALUES (above(0), bump(1)), (above(1), bump(2)) RETURNING *;
WITH x AS (UPDATE l SET n = above(n) RETURNING n) SELECT sum(n) FROM x;
SELECT * FROM u, r ORDER BY k, id;
ROLLBACK;

-- case: through a view [may-refuse]
BEGIN;
CREATE VIEW uv AS SELECT k, n, above(n) AS a FROM u;
SELECT * FROM uv ORDER BY k;
UPDATE uv SET n = 0 WHERE a = 16;
SELECT * FROM uv ORDER BY k;
ROLLBACK;

-- case: write through a plain view
BEGIN;
CREATE VIEW pv AS SELECT k, n FROM u;
UPDATE pv SET n = above(n);
SELECT * FROM u ORDER BY k;
ROLLBACK;

-- case: utility statements
BEGIN;
CREATE TABLE c AS SELECT k, above(n) AS a FROM u;
COPY (SELECT *, above(k) FROM c ORDER BY 1) TO STDOUT;
DECLARE cur CURSOR FOR SELECT above(k) FROM u ORDER BY k;
FETCH 2 cur;
PREPARE p(int) AS SELECT above($1);
EXECUTE p(above(3));
ROLLBACK;

-- case: check constraint [may-refuse]
BEGIN;
CREATE TABLE ck (n int CHECK (above(n) > 0));
INSERT INTO ck VALUES (1);
ROLLBACK;

-- case: policy [may-refuse]
BEGIN;
CREATE ROLE c_pos_app;
GRANT USAGE ON SCHEMA c_positions TO c_pos_app;
GRANT SELECT ON t, u TO c_pos_app;
CREATE FUNCTION mine() RETURNS int STABLE SECURITY DEFINER LANGUAGE sql AS 'SELECT k FROM u WHERE n = 2';
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY p ON t USING (k = mine());
SET LOCAL ROLE c_pos_app;
SELECT count(*) FROM t;
ROLLBACK;

-- case: policy by the row's key
BEGIN;
CREATE ROLE c_pos_app;
GRANT USAGE ON SCHEMA c_positions TO c_pos_app;
GRANT SELECT ON t TO c_pos_app;
CREATE FUNCTION may(x int) RETURNS bool STABLE SECURITY DEFINER LANGUAGE sql AS 'SELECT EXISTS (SELECT FROM u WHERE k = x AND n < 3)';
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY p ON t USING (may(k));
SET LOCAL ROLE c_pos_app;
SELECT count(*) FROM t;
SELECT count(*) FROM t WHERE k = 1;
ROLLBACK;

-- case: check by the row's key [may-refuse]
BEGIN;
CREATE FUNCTION known(x int) RETURNS bool STABLE LANGUAGE sql AS 'SELECT EXISTS (SELECT FROM u WHERE k = x)';
ALTER TABLE t ADD CHECK (known(k));
INSERT INTO t VALUES (1, 100, 1), (2, 100, 1);
ROLLBACK;

-- case: aggregate with a spanning transition [may-refuse]
BEGIN;
CREATE FUNCTION step(int, int) RETURNS int STABLE LANGUAGE sql AS 'SELECT $1 + above($2)';
CREATE AGGREGATE agg(int) (sfunc = step, stype = int, initcond = 0);
SELECT agg(n) FROM u;
ROLLBACK;

-- case: INSTEAD OF trigger [may-refuse]
BEGIN;
CREATE VIEW j AS SELECT t.k, id, v, n FROM t JOIN u USING (k);
CREATE FUNCTION j_ins() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN INSERT INTO u VALUES (NEW.k, NEW.n) ON CONFLICT DO NOTHING; INSERT INTO t VALUES (NEW.k, NEW.id, NEW.v); RETURN NEW; END $$;
CREATE TRIGGER j INSTEAD OF INSERT ON j FOR EACH ROW EXECUTE FUNCTION j_ins();
INSERT INTO j VALUES (7, 70, 1, 1), (8, 80, 1, 1) RETURNING *;
SELECT count(*) FROM j;
ROLLBACK;

-- case: BEFORE trigger with a sequence
BEGIN;
CREATE SEQUENCE s;
CREATE FUNCTION number() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.id := 100 + nextval('s'); RETURN NEW; END $$;
CREATE TRIGGER number BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION number();
INSERT INTO t (k) VALUES (1), (2), (3) RETURNING *;
ROLLBACK;

-- case: AFTER trigger with COALESCE and TG_OP
BEGIN;
CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE row_ record;
BEGIN
  IF TG_OP = 'DELETE' THEN row_ := OLD; ELSE row_ := NEW; END IF;
  UPDATE u SET n = n + 1 WHERE k = row_.k;
  PERFORM pg_notify('c', row_.k::text);
  RETURN NULL;
END $$;
CREATE TRIGGER tally AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION tally();
DELETE FROM t WHERE id < 8;
UPDATE t SET k = k + 1 WHERE id > 15;
SELECT * FROM u ORDER BY k;
ROLLBACK;

-- case: BEFORE trigger with a variable for the key
BEGIN;
CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE key int := NEW.k;
BEGIN UPDATE u SET n = n + 1 WHERE k = key RETURNING n INTO NEW.v; RETURN NEW; END $$;
CREATE TRIGGER tally BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION tally();
INSERT INTO t VALUES (1, 100), (2, 100), (1, 101) RETURNING *;
ROLLBACK;

-- case: key change with a confined trigger [may-refuse]
BEGIN;
CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN UPDATE u SET n = n - 1 WHERE k = OLD.k; UPDATE u SET n = n + 1 WHERE k = NEW.k; RETURN NULL; END $$;
CREATE TRIGGER tally AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION tally();
UPDATE t SET k = (k + 1) % 6 WHERE id < 5;
SELECT * FROM u ORDER BY k;
ROLLBACK;

-- case: BEFORE trigger on a local table that reads distributed ones [may-refuse]
BEGIN;
CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.n := above(NEW.id); RETURN NEW; END $$;
CREATE TRIGGER fill BEFORE INSERT ON l FOR EACH ROW EXECUTE FUNCTION fill();
INSERT INTO l VALUES (9) RETURNING *;
ROLLBACK;

-- case: function returning an anonymous record [may-refuse]
BEGIN;
CREATE FUNCTION anon() RETURNS record LANGUAGE plpgsql AS $$ DECLARE x record; BEGIN SELECT count(*), max(v) INTO x FROM t; RETURN x; END $$;
SELECT anon();
ROLLBACK;
