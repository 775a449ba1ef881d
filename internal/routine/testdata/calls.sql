-- Arguments and results.
CREATE TYPE pair AS (a int, b text);
CREATE FUNCTION above(n numeric DEFAULT 9, OUT rows bigint, OUT top text) LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN SELECT count(*), max(s) INTO rows, top FROM t WHERE v > n; END $$;
SELECT above(), above(NULL), (above(n => 3)).rows, row_to_json(above(17));
SELECT (above(1)).*;
SELECT * FROM above(NULL), above(15) WITH ORDINALITY x (n);
CREATE FUNCTION kind(int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN 'int ' || $1; END $$;
CREATE FUNCTION kind(text) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN 'text ' || $1; END $$;
CREATE FUNCTION kind(numeric, VARIADIC rest int[]) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN rest; END $$;
SELECT kind(1), kind('1'), kind(2::smallint), kind(1, 2, 3), kind(1, VARIADIC ARRAY[4]);
SELECT kind(id), kind(s), kind(k + 1) FROM t WHERE id < 3 ORDER BY id;
CREATE FUNCTION second(xs anyarray, otherwise anyelement) RETURNS anyelement LANGUAGE plpgsql AS $$
DECLARE result ALIAS FOR $0; spare otherwise%TYPE := otherwise; BEGIN result := coalesce(xs[2], spare); RETURN result; END $$;
SELECT second(ARRAY[1], 5), second(ARRAY['a', 'b'], 'c'), second(ARRAY[date '2020-01-01'], NULL);
CREATE FUNCTION swap(p pair) RETURNS pair LANGUAGE plpgsql AS $$ BEGIN RETURN (length(p.b), p.a::text); END $$;
SELECT swap((1, 'a "b"')), swap(NULL), (swap(swap((22, 'x')))).b;
CREATE FUNCTION wrong() RETURNS pair LANGUAGE plpgsql AS $$ BEGIN RETURN (1, 2); END $$;
SELECT wrong(); -- error
CREATE FUNCTION nothing(n int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN IF n > 0 THEN RETURN '4'; END IF; END $$;
SELECT nothing(1);
SELECT nothing(0); -- error
CREATE FUNCTION fib(n int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN RETURN CASE WHEN n < 2 THEN n ELSE fib(n - 1) + fib(n - 2) END; END $$;
SELECT fib(7);
CREATE FUNCTION ids(top int) RETURNS SETOF int LANGUAGE plpgsql AS $$
BEGIN RETURN NEXT 0; RETURN QUERY SELECT id FROM t WHERE id <= top ORDER BY 1; RETURN QUERY EXECUTE 'SELECT -$1' USING top; RETURN; END $$;
SELECT ids(2), generate_series(1, 2);
SELECT x, y FROM ids(1) x LEFT JOIN LATERAL ids(x) y ON y > 0;
CREATE FUNCTION rows_of(key int) RETURNS TABLE (i int, text varchar) LANGUAGE plpgsql AS $$
BEGIN RETURN QUERY SELECT id, s FROM t WHERE k = key ORDER BY 1; i := -1; RETURN NEXT; END $$;
SELECT * FROM rows_of(2);
SELECT rows_of(3);
CREATE FUNCTION mismatch() RETURNS TABLE (i bigint) LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY SELECT id FROM t; END $$;
SELECT mismatch(); -- error
CREATE FUNCTION anonymous() RETURNS SETOF record LANGUAGE plpgsql AS $$ DECLARE r record; BEGIN FOR r IN SELECT id, v FROM t ORDER BY 1 LIMIT 2 LOOP RETURN NEXT r; END LOOP; END $$;
SELECT * FROM anonymous() AS (id int, v numeric(8,2));
-- SQL functions.
CREATE FUNCTION best() RETURNS t LANGUAGE sql STABLE AS 'SELECT * FROM t ORDER BY v DESC';
CREATE FUNCTION whole(id int) RETURNS SETOF t LANGUAGE sql STABLE AS 'SELECT t FROM t WHERE id < whole.id ORDER BY id';
CREATE FUNCTION total(k int, OUT sum int, OUT n text) LANGUAGE sql AS 'UPDATE t SET v = v WHERE k > $1; SELECT sum(id), count(*) FROM t WHERE k > $1';
CREATE FUNCTION share(n int) RETURNS numeric LANGUAGE sql STABLE RETURN round(n / (SELECT sum(v) FROM t), 3);
CREATE FUNCTION absent() RETURNS int LANGUAGE sql AS 'SELECT id FROM t WHERE v < 0';
CREATE FUNCTION note(text text) RETURNS void LANGUAGE sql AS 'INSERT INTO log (note) VALUES ($1)';
SELECT best(), (best()).s, share(10), absent(), note('a') IS NULL;
SELECT * FROM whole(3), total(2);
-- Every position in a query.
CREATE FUNCTION rank_of(n numeric) RETURNS int LANGUAGE sql STABLE AS 'SELECT count(*) FROM t WHERE v <= n';
CREATE FUNCTION tick(n int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN INSERT INTO log (k, note) VALUES (n, 'tick'); RETURN n; END $$;
CREATE FUNCTION inverse(n int) RETURNS numeric LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN round(1.0 / n, 2); END $$;
CREATE VIEW ranked AS SELECT id, rank_of(v) AS rank FROM t;
SELECT rank_of(k) AS r, count(*), sum(rank_of(v)) FROM t WHERE rank_of(id) > 1 GROUP BY rank_of(k) HAVING rank_of(max(v)) > 9 ORDER BY rank_of(min(id)), 1;
SELECT a.id, b.id FROM t a LEFT JOIN t b ON b.id = rank_of(a.id) + 8 WHERE a.id IN (SELECT rank FROM ranked WHERE rank < 9) ORDER BY 1 LIMIT rank_of(11);
SELECT id, (SELECT max(rank_of(x.v + t.k)) FROM t x WHERE x.id < t.id), sum(rank_of(v)) OVER (ORDER BY id) FROM t WHERE id < 5 ORDER BY 1;
SELECT id, CASE WHEN rank_of(k) > 0 THEN inverse(k) END, CASE WHEN id < 0 THEN inverse(0) END FROM t ORDER BY 1;
SELECT inverse(k) FROM t; -- error
WITH RECURSIVE r (n) AS (SELECT 30 UNION ALL SELECT rank_of(n) FROM r WHERE n > 0) SELECT * FROM r;
TRUNCATE log RESTART IDENTITY;
SELECT tick(1), tick(1), CASE WHEN tick(2) = 3 THEN tick(4) ELSE tick(tick(5) + 1) END;
SELECT g FROM generate_series(10, 20) g WHERE tick(g) > 11 LIMIT 1;
SELECT tick(id) FROM t ORDER BY id DESC LIMIT 2;
SELECT tick((random() * 1000)::int + 1000) > 0, note('void');
SELECT n, least(k, 1000), note FROM log ORDER BY n;
SELECT tick(k) FROM log WHERE k = 1;
-- And in a write.
INSERT INTO log (k, note) VALUES (tick(30), 'outer') RETURNING n, rank_of(k);
INSERT INTO loc (n) SELECT rank_of(g) FROM generate_series(1, 4) g RETURNING *;
INSERT INTO loc (n) VALUES (tick(7)), (rank_of(3));
UPDATE loc SET n = rank_of(n * 4) WHERE rank_of(id) > 0;
DELETE FROM loc WHERE rank_of(n) = 0;
SELECT * FROM loc ORDER BY id;
UPDATE t SET s = rank_of(v) WHERE rank_of(id) % 2 = 0;
DELETE FROM t WHERE rank_of(v) > 11 RETURNING id, inverse(id);
INSERT INTO t SELECT k + 1, id + 20, rank_of(v) FROM t WHERE id < 3;
SELECT * FROM t ORDER BY id;
-- Settings.
CREATE FUNCTION zoned() RETURNS text LANGUAGE plpgsql SET timezone = 'Asia/Tokyo' AS $$
BEGIN PERFORM set_config('app.kept', 'yes', false); RETURN timestamptz '2020-01-01 00:00+00'; END $$;
SET timezone = 'UTC';
SELECT zoned(), current_setting('timezone');
SHOW app.kept;
CREATE FUNCTION sneaks() RETURNS int LANGUAGE plpgsql STABLE AS $$ BEGIN DELETE FROM t; RETURN 1; END $$;
SELECT sneaks(); -- error
CREATE FUNCTION rows_seen() RETURNS bigint STABLE LANGUAGE plpgsql AS $$
DECLARE n bigint := 0;
BEGIN
  FOR i IN 0..4 LOOP n := n + (SELECT count(*) FROM log WHERE k = i AND note = 'seen'); END LOOP;
  BEGIN PERFORM 1 / (k - k) FROM t; EXCEPTION WHEN division_by_zero THEN n := n + 100; END;
  RETURN n + (SELECT count(*) FROM log l JOIN t ON t.id = l.k + 1 WHERE note = 'seen');
END $$;
CREATE FUNCTION add_seen() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN INSERT INTO log (k, note) SELECT generate_series(0, 4), 'seen'; RETURN rows_seen(); END $$;
SELECT rows_seen(), add_seen(), rows_seen() FROM generate_series(1, 2);
BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT add_seen(), rows_seen(); COMMIT;
BEGIN; SELECT rows_seen(), count(*) FROM pg_cursors; SELECT count(*) FROM pg_cursors; COMMIT;
