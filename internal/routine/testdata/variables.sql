-- Types, assignments and expressions.
CREATE TYPE pair AS (a int, b text);
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
DO $$ DECLARE a int := 7; b smallint = 2; c bigint DEFAULT 3000000000; n numeric(6,2) := 1.005; m numeric := -0.50; f float8 := 1 / 3.0; s text;
BEGIN
  RAISE NOTICE '% % % % % %', a / b, -a % b, c * a, n, n * m, f;
  RAISE NOTICE '% % % %', n + a, m - m, s IS NULL AND NULL, coalesce(s, 'x') || a || n;
  a := 2.5; b := '12'; n := a * 1.255; s := n; c := m;
  RAISE NOTICE '% % % % % %%', a, b, n, s, c;
  RAISE NOTICE '% % %', a > n OR NULL, NOT (a <> 3), s = '3.77';
END $$;
DO $$ DECLARE a int := 2147483647; BEGIN a := a + 1; END $$; -- error
DO $$ DECLARE a smallint; BEGIN a := 40000; END $$; -- error
DO $$ DECLARE a int := 0; BEGIN a := 1 / a; END $$; -- error
DO $$ DECLARE n numeric(3,1); BEGIN n := 99.96; END $$; -- error
DO $$ DECLARE s varchar(3); BEGIN s := 'ab   '; RAISE NOTICE '[%]', s; s := 'abcd'; END $$; -- error
DO $$ DECLARE s char(4) := 'é'; b bool := 1; i int := '0'::text; BEGIN RAISE NOTICE '[%] % %', s, b, i; b := 2; END $$; -- error
DO $$ DECLARE p positive := 1; BEGIN p := p - 1; END $$; -- error
DO $$ DECLARE a int NOT NULL := 1; BEGIN a := NULL; END $$; -- error
DO $$ DECLARE m mood := 'sad'; d date := '2020-02-28'; at timestamptz := '2020-01-01 00:00+00'; j jsonb := '{"a": 1}'; b bytea := 'a\000';
BEGIN
  d := d + 2; j['b'] := '[2]'; j := j || jsonb_build_object('m', m);
  SET LOCAL timezone = 'Asia/Tokyo';
  RAISE NOTICE '% % % % %', m < 'glad', d, at, j, b;
END $$;
DO $$ DECLARE f float8; at timestamptz;
BEGIN
  SET LOCAL extra_float_digits = -8; SET LOCAL datestyle = 'SQL, DMY'; SET LOCAL timezone = 'Asia/Kolkata';
  f := 1 / 3::float8; at := '2020-03-04 05:06+00';
  RAISE NOTICE '% % % %', f, f * 3 = 1, at, extract(epoch FROM at);
END $$;
DO $$ DECLARE xs int[] := '{1,2}'; grid text[][]; x int; line int[]; p pair; a int; b text;
BEGIN
  xs[4] := 9.6; grid[1][1] := 'a b';
  FOREACH x IN ARRAY xs LOOP RAISE NOTICE '%', x; END LOOP;
  FOREACH line SLICE 1 IN ARRAY ARRAY[[1, 2], [3, 4]] LOOP RAISE NOTICE '% %', line, line[2]; END LOOP;
  FOREACH p IN ARRAY ARRAY[(1, 'x'), NULL]::pair[] LOOP RAISE NOTICE '% %', p, p.b; END LOOP;
  FOREACH a, b IN ARRAY ARRAY[(1, 'x "y"')]::pair[] LOOP RAISE NOTICE '% %', a, b; END LOOP;
  RAISE NOTICE '% % %', grid, xs[2:], found;
END $$;
DO $$ DECLARE x int; BEGIN FOREACH x IN ARRAY NULL::int[] LOOP END LOOP; END $$; -- error
-- Rows and records.
DO $$ DECLARE r t%ROWTYPE; q record; p pair; v t.v%TYPE := 1.239; w v%TYPE := 2.001;
BEGIN
  RAISE NOTICE '% % % % %', r, r IS NULL, r.k, v, w;
  r.s := 'a,b'; RAISE NOTICE '% %', r, r IS NULL;
  SELECT * INTO r FROM t WHERE id = 3; q := r; q.v := 7.777;
  RAISE NOTICE '% % % %', r, q, to_jsonb(q), (q).id;
  p := (4.4, 5); RAISE NOTICE '% %', p, row_to_json(p);
  p := '(1,"")'; RAISE NOTICE '% %', p, p.b = '';
  SELECT id AS "Id", s INTO q FROM t WHERE id = 4;
  RAISE NOTICE '% % %', q, q."Id", row_to_json(q);
  SELECT 'x' AS s, p AS nested INTO q; RAISE NOTICE '% %', q.s, (q.nested).a;
  SELECT * INTO q FROM t WHERE false; RAISE NOTICE '% % %', q, q.id, found;
  q := ROW(1, 'z'::text); RAISE NOTICE '%', q.f2;
  r.id := 100; INSERT INTO t VALUES (r.*); r.id := 101; INSERT INTO t SELECT r.*; r.id := 102; INSERT INTO t SELECT (r).*;
  DELETE FROM t WHERE id >= 100; GET DIAGNOSTICS v = ROW_COUNT; RAISE NOTICE '%', v;
  p := NULL; RAISE NOTICE '% %', p, p IS NOT DISTINCT FROM NULL;
END $$;
DO $$ DECLARE q record; BEGIN RAISE NOTICE '%', q.a; END $$; -- error
DO $$ DECLARE q record; BEGIN SELECT 1 AS a INTO q; RAISE NOTICE '%', q.b; END $$; -- error
DO $$ DECLARE q record; BEGIN q := 1; END $$; -- error
DO $$ DECLARE q record; BEGIN FOR i IN 1..2 LOOP
  IF i = 1 THEN SELECT 1 AS a INTO q; ELSE SELECT 2 AS b, 3 AS a INTO q; END IF;
  RAISE NOTICE '%', q.a + 1;
END LOOP; END $$;
-- Names.
DO $$ <<outer_block>> DECLARE x int := 1; "X" int := 5; other ALIAS FOR x;
BEGIN
  DECLARE x int := x + 1; BEGIN outer_block.x := x * 10; RAISE NOTICE '% % % %', x, outer_block.x, "X", other; END;
END outer_block $$;
DO $$ DECLARE id int := 3; n int; BEGIN SELECT count(*) INTO n FROM t WHERE k = id; END $$; -- error
DO $$ <<b>> DECLARE id int := 3; n int; r record;
BEGIN
  SELECT count(*) INTO n FROM t WHERE t.id > b.id; RAISE NOTICE '%', n;
  SELECT n, t.id * -1 AS id FROM t ORDER BY id LIMIT n INTO r; RAISE NOTICE '%', row_to_json(r);
END $$;
CREATE FUNCTION prefers(id int) RETURNS bigint LANGUAGE plpgsql AS '#variable_conflict use_variable
BEGIN RETURN (SELECT count(*) FROM t WHERE k = id % 5 OR t.id = id); END';
CREATE FUNCTION yields(id int) RETURNS bigint LANGUAGE plpgsql AS '#variable_conflict use_column
BEGIN RETURN (SELECT count(*) FROM t WHERE id > $1); END';
SELECT prefers(2), yields(9);
CREATE TYPE inner_part AS (n int, tags text[]);
CREATE TYPE outer_part AS (id int, part inner_part);
CREATE FUNCTION two_outputs(x int, OUT a int, OUT b jsonb) LANGUAGE sql AS 'SELECT x, to_jsonb(x)';
DO $$ DECLARE a int[] := '{1,2,3,4}'; j jsonb := '{}'; o outer_part; os outer_part[]; r record; deep int[];
BEGIN
  j['a']['b'] := '1'; j['c'] := '"it''s"'; j['list'][1] := NULL; a[2:3] := ARRAY[8, 9]; a[:1] := '{0}'; deep[1][1][1][1] := 4;
  o.part.n := 2.6; o.part.tags[2] := 'x y'; os[2].part.n := 3; os[1].part := ROW(1, '{z}'::text[]);
  r := two_outputs(5);
  RAISE NOTICE '% % % % % % % %', j, a, deep, o, os, r, r.a + 1, r.b;
END $$;
DO $$ DECLARE o outer_part; BEGIN o.part.missing := 1; EXCEPTION WHEN undefined_column THEN RAISE NOTICE '%', o; END $$;
