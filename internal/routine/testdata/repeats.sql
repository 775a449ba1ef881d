-- An expression is planned without the values of its variables.
CREATE FUNCTION bump(a int) RETURNS bool LANGUAGE plpgsql AS 'begin update t set v = v + 1 where k = a; return true; end';
CREATE FUNCTION bump_all(a int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN UPDATE t SET v = v + 1 WHERE id = a; RETURN 1; END $$;
DO $$ DECLARE done bool := false; total int; x text := 'a'; n int := 0; list int[] := '{1,2}';
BEGIN
  FOR i IN 1..3 LOOP
    done := bump(i) OR done;
    total := total + bump_all(i);
    RAISE NOTICE '% % %', CASE WHEN now() IS NULL THEN x::int END, now() IS NOT NULL OR 1 / n > 0, i = ANY (list);
    done := bump(CASE WHEN now() IS NULL THEN x::int ELSE i END);
  END LOOP;
END $$;
SELECT id, v FROM t ORDER BY id;

-- A cursor that is open.
DO $$ DECLARE c CURSOR FOR SELECT 1; BEGIN c := 'mine'; OPEN c; FOR r IN c LOOP END LOOP; END $$; -- error
DO $$ DECLARE c CURSOR FOR SELECT 1; BEGIN c := 'mine'; FOR r IN c LOOP OPEN c; END LOOP; END $$; -- error
DO $$ DECLARE c CURSOR FOR SELECT 1; BEGIN OPEN c; CLOSE c; FOR r IN c LOOP RAISE NOTICE '%', r; END LOOP; OPEN c; END $$;

-- RETURN QUERY tells a domain from its base type.
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE FUNCTION positives(way int, given positive) RETURNS TABLE (a positive) LANGUAGE plpgsql AS $$
BEGIN
  CASE way WHEN 1 THEN RETURN QUERY SELECT 1;
  WHEN 2 THEN RETURN QUERY EXECUTE 'SELECT id FROM t';
  ELSE RETURN QUERY SELECT given; RETURN QUERY SELECT id::positive FROM t ORDER BY id;
  END CASE;
END $$;
SELECT positives(1, 1); -- error
SELECT positives(2, 1); -- error
SELECT positives(3, 1);

-- Records whose fields the caller does not name.
CREATE FUNCTION anything(way int) RETURNS record LANGUAGE plpgsql AS $$ DECLARE r record;
BEGIN
  CASE way WHEN 1 THEN RETURN NULL;
  WHEN 2 THEN SELECT 1 AS a, 'x"y' AS b, '{"a": null}'::jsonb AS c, ROW(1, true) AS d INTO r;
  WHEN 3 THEN SELECT * INTO r FROM t WHERE id = 2;
  ELSE RETURN (1, 'a'::text);
  END CASE;
  RETURN r;
END $$;
SELECT anything(i), to_json(anything(i)) FROM generate_series(1, 4) i;
CREATE FUNCTION pairs() RETURNS SETOF record LANGUAGE sql AS 'SELECT k, id FROM t ORDER BY id';
CREATE FUNCTION first_row() RETURNS record LANGUAGE sql AS 'SELECT t FROM t ORDER BY id';
SELECT pairs(), first_row();

-- A constant without a type takes the preferred one of its kind.
CREATE FUNCTION kind(a int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN 'int'; END $$;
CREATE FUNCTION kind(a float8) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN 'float8'; END $$;
SELECT kind('1'), kind(a => NULL);
