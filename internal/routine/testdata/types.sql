-- What a value keeps of its type: the collation, the modifier, the fields and the object that it names.
CREATE TABLE words (k int, w text COLLATE "en-x-icu", c char(3));
INSERT INTO words VALUES (1, 'a', 'x');
DO $$ DECLARE x interval year := '1'; y interval minute to second; z interval day[] := '{1}'; s text := '2'; r record;
BEGIN
  y := '1:2'; RAISE NOTICE '% % %', x, y, z;
  x := s; RAISE NOTICE '%', x;
  SELECT '3' INTO x; RAISE NOTICE '%', x;
  x := ('4'); RAISE NOTICE '%', x;
  SELECT x AS f INTO r; r.f := '5'; RAISE NOTICE '%', r;
  z[2] := '3';  RAISE NOTICE '%', z;
END $$;
DO $$ DECLARE r record; n numeric(4,1) := 1;
BEGIN
  SELECT v, s INTO r FROM t WHERE id = 1; r.v := 1.23456; RAISE NOTICE '%', r;
  SELECT n AS f INTO r; r.f := 1.2345; RAISE NOTICE '%', r;
  r := ROW(n, 1); r.f1 := 1.2345; RAISE NOTICE '%', r;
END $$;
DO $$ DECLARE r record; q record;
BEGIN
  SELECT v, s INTO r FROM t WHERE id = 1; SELECT r.v, r.s INTO q; q.v := 1.23456; RAISE NOTICE '%', q;
  q.s := 'too long';
END $$; -- error
DO $$ DECLARE r record; BEGIN SELECT 1 AS sherd_record, 2 AS b INTO r; RAISE NOTICE '%', to_json(r); END $$;
DO $$ DECLARE d date := '2020-01-02'; i interval := '1 day 2 hours'; b bytea := 'ab'; f float8 := 1/3.0; a timestamptz[] := '{2020-01-02 03:04+00}'; r record;
BEGIN
  SELECT d, i, a INTO r;
  SET LOCAL DateStyle = 'German'; RAISE NOTICE '% %', d, r;
  SET LOCAL DateStyle = 'ISO'; SET LOCAL IntervalStyle = iso_8601; RAISE NOTICE '% %', i, r;
  SET LOCAL bytea_output = escape; RAISE NOTICE '%', b;
  SET LOCAL TimeZone = 'Asia/Tokyo'; RAISE NOTICE '%', a;
  SET LOCAL extra_float_digits = -3; RAISE NOTICE '%', f;
END $$;
DO $$ DECLARE d date; a date[]; r record; i interval; ts tstzrange;
BEGIN
  SET LOCAL DateStyle = 'SQL, DMY'; SET LOCAL IntervalStyle = sql_standard;
  d := '2020-01-02'; a := ARRAY[d]; i := '-1 day -2 hours'; SELECT d, a, ARRAY[i] AS i INTO r;
  SET LOCAL DateStyle = 'ISO, MDY'; SET LOCAL IntervalStyle = postgres; RAISE NOTICE '% % % % %', d, a, r, a[1] + 1, i;
END $$;
DO $$ BEGIN RAISE SQLSTATE '39004'; EXCEPTION WHEN null_value_not_allowed THEN RAISE NOTICE '%', SQLSTATE; END $$;
DO $$ BEGIN RAISE SQLSTATE '22004'; EXCEPTION WHEN null_value_not_allowed THEN RAISE NOTICE '%', SQLSTATE; END $$;
DO $$ DECLARE r record; x words; BEGIN SELECT * INTO r FROM words; RAISE NOTICE '%', (SELECT count(*) FROM words WHERE words = r); END $$;
DO $$ DECLARE r record; x words; BEGIN SELECT * INTO r FROM words; x := r; RAISE NOTICE '%', x = r; END $$;
DO $$ DECLARE c CURSOR FOR SELECT w FROM words; d refcursor; r record;
BEGIN
  OPEN c; FETCH c INTO r; RAISE NOTICE '%', r.w < 'B';
  OPEN d FOR EXECUTE 'SELECT w FROM words'; FETCH d INTO r; RAISE NOTICE '%', r.w < 'B';
END $$;
DO $$ DECLARE r record; q record;
BEGIN
  SELECT 1 AS a, ROW(2, 'x') AS b INTO r; RAISE NOTICE '% %', r, to_json(r);
END $$;
DO $$ DECLARE r record; q record;
BEGIN
  SELECT 1 AS a, 'x' AS b INTO q; SELECT 1 AS a, q INTO r; RAISE NOTICE '% % %', r, to_json(r), to_json(r.q);
END $$;
DO $$ DECLARE r record; q record;
BEGIN
  SELECT 1 AS a, x INTO r FROM (SELECT id, s FROM t WHERE id = 1) x; RAISE NOTICE '%', r; RAISE NOTICE '%', to_json(r);
END $$;
DO $$ DECLARE r record; q record;
BEGIN
  r := ROW(1, ROW(2, 'x')); RAISE NOTICE '% %', r, to_json(r);
END $$;
DO $$ DECLARE r record; q record;
BEGIN
  SELECT x INTO r FROM (SELECT id, s FROM t WHERE id = 1) x; q := r.x; RAISE NOTICE '%', to_json(q);
END $$;
DO $$ DECLARE r record;
BEGIN
  SELECT ARRAY[ROW(1, 2)] AS x INTO r; RAISE NOTICE '%', r;
END $$;
DO $$ DECLARE x int; BEGIN FOR x IN SELECT 1 / (100 - i) FROM generate_series(1, 200) i LOOP EXIT; END LOOP; RAISE NOTICE '%', x; END $$;
DO $$ DECLARE x int; BEGIN FOR x IN SELECT 1 / (12 - id) FROM t ORDER BY id LOOP EXIT; END LOOP; RAISE NOTICE '%', x; END $$; -- error
DO $$ DECLARE x int; BEGIN FOR x IN SELECT 1 / (12 - id) FROM (SELECT id FROM t ORDER BY id OFFSET 0) q LOOP EXIT; END LOOP; RAISE NOTICE '%', x; END $$;
DO $$ DECLARE c regclass := 'words'; o oid;
BEGIN
  o := c; SET LOCAL search_path = pg_catalog; RAISE NOTICE '% %', c::oid = o, c::text LIKE '%.words';
END $$;
DO $$ DECLARE c regclass := 'words';
BEGIN
  ALTER TABLE words RENAME TO terms; RAISE NOTICE '%', c; EXECUTE format('ALTER TABLE %s RENAME TO words', c);
END $$;
DO $$ DECLARE c regclass;
BEGIN
  CREATE TABLE gone (); c := 'gone'; DROP TABLE gone; RAISE NOTICE '%', c::text ~ '^\d+$';
END $$;
DO $$ DECLARE r record; q record;
BEGIN
  FOR i IN 1..3 LOOP
    SELECT CASE WHEN i > 1 THEN i END AS a INTO q; SELECT q, ROW(1, NULL, 'a "b"') AS p INTO r; SELECT r INTO r;
    RAISE NOTICE '% %', r, to_json(r);
  END LOOP;
  SELECT ROW(1) AS f INTO r; r.f := q; RAISE NOTICE '%', to_json(r);
  EXECUTE 'SELECT to_json($1) AS j' INTO q USING r; RAISE NOTICE '%', q;
END $$;
DO $$ DECLARE c CURSOR FOR SELECT x FROM (SELECT w FROM words) x; r record; BEGIN OPEN c; FETCH c INTO r; RAISE NOTICE '%', to_json(r); END $$;
DO $$ DECLARE r record; n int; BEGIN SELECT * INTO r FROM words; EXECUTE 'SELECT count(*) FROM words WHERE words = $1' INTO n USING r; RAISE NOTICE '%', n; END $$;
CREATE TYPE period AS (since date, length interval year);
DO $$ DECLARE p period; a period[];
BEGIN
  SET LOCAL DateStyle = 'SQL, DMY'; p := (SELECT ROW(date '2020-01-02', '1')::period); a := ARRAY[p]; a[1].length := '2';
  SET LOCAL DateStyle = 'ISO, MDY'; RAISE NOTICE '% %', p, a;
END $$;
CREATE FUNCTION same(c regclass) RETURNS regclass LANGUAGE plpgsql SET search_path = pg_catalog AS $f$
BEGIN EXECUTE format('SELECT FROM %s', c); RETURN c; END $f$;
SELECT same('t'), same('words');
DO $$ DECLARE r record; a regtype[] := '{period,int4}'; none regclass := 0;
BEGIN
  ALTER TYPE period RENAME TO span; RAISE NOTICE '% % %', a, a[1], none;
  CREATE TABLE one (); CREATE TABLE two ();
  FOR r IN SELECT unnest('{one,two}'::regclass[]) AS c LOOP
    RAISE NOTICE '%', r; ALTER TABLE IF EXISTS two RENAME TO three;
  END LOOP;
  FOR r IN SELECT unnest('{abs(int),now()}'::regprocedure[])::regproc AS p LOOP RAISE NOTICE '%', r.p; END LOOP;
END $$;
CREATE FUNCTION until(bad int, last int) RETURNS int LANGUAGE plpgsql AS $$ DECLARE x int;
BEGIN
  FOR x IN SELECT i + 0 / (bad - i) FROM generate_series(1, 200) i LOOP
    IF x = last THEN RETURN x; END IF;
  END LOOP;
EXCEPTION WHEN division_by_zero THEN RETURN -coalesce(x, 0);
END $$;
SELECT until(10, 1), until(11, 10), until(11, 11), until(60, 11), until(61, 60), until(150, 200);
DO $$ DECLARE x int; BEGIN FOR x IN SELECT 1 / (3 - i) FROM generate_series(1, 5) i LOOP INSERT INTO log (k) VALUES (x); COMMIT; EXIT; END LOOP; END $$; -- error
DO $$ DECLARE c CURSOR FOR SELECT 1 / (3 - i) AS x FROM generate_series(1, 5) i; BEGIN FOR r IN c LOOP INSERT INTO log (k) VALUES (r.x); EXIT WHEN r.x = 1; END LOOP; END $$;
SELECT k FROM log ORDER BY k;
DO $$ DECLARE r record; n numeric(4,1) := 1; z varchar(3) := 'abc'; c char(3) := 'a';
BEGIN
  SELECT z, c, coalesce(n, n) AS n, count(*) INTO r FROM t GROUP BY z, c, coalesce(n, n); r.n := 1.26; r.c := 'b'; RAISE NOTICE '%', r;
  SELECT DISTINCT z INTO r FROM t ORDER BY z; UPDATE t SET v = v WHERE id = 1 RETURNING n INTO r; r.n := 1.26; RAISE NOTICE '%', r;
  SELECT ROW(t.*) AS a, ROW(1, ROW(2, ROW('x'))) AS b INTO r FROM t ORDER BY id; RAISE NOTICE '%', to_json(r);
  SELECT ROW(k, count(*)) AS a INTO r FROM t GROUP BY k ORDER BY 1; RAISE NOTICE '%', to_json(r);
  SELECT (SELECT ROW(1, 2)) AS a INTO r; RAISE NOTICE '%', r;
  SELECT tableoid::regclass AS a INTO r FROM t WHERE k = 1; RAISE NOTICE '% %', r, r.a::oid = 't'::regclass::oid;
  PERFORM ROW(1, 2) FROM t;
END $$;
DO $$ DECLARE r record; x t;
BEGIN
  SELECT t.* INTO x FROM t ORDER BY id; SELECT o.*, 1 AS one INTO r FROM t o ORDER BY id; RAISE NOTICE '% %', x, r;
  UPDATE t SET v = v WHERE id = 2 RETURNING t.* INTO r; RAISE NOTICE '%', r;
  SELECT (o).* INTO r FROM t o ORDER BY id; RAISE NOTICE '%', r;
END $$;
CREATE FUNCTION rows1() RETURNS SETOF t LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY SELECT o.* FROM t o ORDER BY id LIMIT 2; END $$;
SELECT * FROM rows1();
CREATE FUNCTION rows2() RETURNS SETOF t LANGUAGE sql AS 'SELECT o.* FROM t o ORDER BY id LIMIT 2';
SELECT * FROM rows2();
DO $$ DECLARE x int; BEGIN FOR x IN SELECT 1 / (3 - i) FROM generate_series(1, 5) i LOOP RAISE 'stop'; END LOOP; END $$; -- error
DO $$ DECLARE c "char" := 'x'; b bit(3); g regclass; m name; x xml; f float4; BEGIN b := '101'; g := '1259'; m := 'a'; f := '1.1'; RAISE NOTICE '% % % % %', c, b, g, m, f; END $$;
DO $$ DECLARE n numeric(4,1) := 1; r record; BEGIN CASE n WHEN 1, 2 THEN RAISE NOTICE 'y'; END CASE; FOR r IN VALUES (n) LOOP r.column1 := 1.26; RAISE NOTICE '%', r; END LOOP; END $$;
DO $$ DECLARE r record; BEGIN FOR r IN SELECT 1 AS a, ROW(1, 'x'::text) AS b UNION ALL SELECT 2, ROW(2, 'y'::text, 3) LOOP RAISE NOTICE '%', r; END LOOP; END $$;
DO $$ DECLARE r record; BEGIN FOR r IN SELECT x FROM (SELECT ROW(1) AS x UNION ALL SELECT ROW(2, 3)) v LOOP RAISE NOTICE '%', r; END LOOP; END $$;
CREATE TYPE holder AS (c regclass);
DO $$ DECLARE x holder; BEGIN x := (SELECT ROW('t')::holder); SET LOCAL search_path = pg_catalog; RAISE NOTICE '%', x.c::oid > 0; END $$;
DO $$ DECLARE x int; BEGIN FOR x IN SELECT 0 / (12 - id) FROM t LOOP EXIT; END LOOP; RAISE NOTICE '%', x; END $$;
CREATE FUNCTION keep(n int) RETURNS SETOF int LANGUAGE sql AS 'INSERT INTO loc (n) SELECT generate_series(1, n) RETURNING n';
CREATE FUNCTION first() RETURNS int LANGUAGE plpgsql AS $$ DECLARE x int;
BEGIN
  FOR x IN SELECT * FROM keep(20) LOOP EXIT; END LOOP;
  FOR x IN SELECT nextval('loc_id_seq') FROM generate_series(1, 10) LOOP EXIT; END LOOP;
  RETURN nextval('loc_id_seq');
END $$;
SELECT first();
DO $$ DECLARE x int;
BEGIN
  FOR k IN 20..22 LOOP
    INSERT INTO log VALUES (0, k);
    FOR x IN SELECT 1 / (3 - i) FROM generate_series(1, 5) i LOOP EXIT; END LOOP;
    FOR x IN EXECUTE 'SELECT $1 / (3 - i) FROM generate_series(1, 5) i' USING (SELECT count(*) FROM keep(1)) LOOP EXIT; END LOOP;
  END LOOP;
END $$;
SELECT (SELECT count(*) FROM log), (SELECT count(*) FROM loc);
DO $$ DECLARE x int; BEGIN SELECT 1 / generate_series(1, 0, -1) INTO x; RAISE NOTICE '%', x; END $$;
CREATE FUNCTION spans() RETURNS span[] LANGUAGE plpgsql SET DateStyle = 'SQL, DMY' AS $$ BEGIN RETURN ARRAY[ROW(date '2020-01-02', NULL)::span]; END $$;
SELECT spans();
