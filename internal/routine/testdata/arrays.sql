-- Arrays that the coordinator takes apart, and those that it leaves to a node.
CREATE FUNCTION probe(a anyarray) RETURNS text LANGUAGE plpgsql AS $$ DECLARE seen text := ''; e text; nowhere int;
BEGIN
  FOR i IN -1..coalesce(cardinality(a), 0) + 1 LOOP
    seen := seen || quote_nullable(a[i]);
    e := a[i + 1];
    seen := seen || quote_nullable(e);
  END LOOP;
  RAISE NOTICE '% % % % %', cardinality(a), array_length(a, 1), array_upper(a, 1), array_length(a, 2), a[nowhere];
  IF a IS NOT NULL THEN
    FOREACH e IN ARRAY a LOOP seen := seen || quote_nullable(e); END LOOP;
  END IF;
  RETURN seen;
END $$;
SELECT probe('{1,NULL,-3}'::int[]), probe('{}'::int[]), probe(NULL::int[]), probe('[0:2]={1,2,3}'::int[]), probe('{{1,2},{3,4}}'::int[]);
SELECT probe(ARRAY['', 'NULL', NULL, 'null', 'a b', '"', '\', '{', '}', ',', 'é', E'\n', '\"']), probe(ARRAY['x"']::varchar[]);
SELECT probe(ARRAY[1.50, 'NaN']), probe(ARRAY[true, false]), probe(ARRAY[box '(1,1),(0,0)', box '(2,2),(0,0)']), probe(ARRAY[date '2020-01-01']);
DO $$ DECLARE a text[]; b int[] := '{}'; c varchar(3)[]; d numeric(4,1)[]; e text; n int := 0; big bigint := 1;
BEGIN
  FOREACH e IN ARRAY ARRAY['', 'NULL', NULL, 'nUll', 'a b', '"', '\', '{', '}', ',', 'é', E'\t', 'plain'] LOOP
    n := n + 1; a[n] := e;
  END LOOP;
  a[2] := 7; b[1] := 1.6; b[2] := NULL; b[big] := 5; RAISE NOTICE '% % %', a, b, b[big];
  b[5] := 9; b[0] := 0; b[1] := 8; c[1] := 'ab   '; d[1] := 1.26; RAISE NOTICE '% % % %', b, c, d, b[big];
  FOR i IN 1..2 LOOP
    SELECT count(*) INTO n FROM t WHERE k = b[i] OR s = c[i] GROUP BY b[i] ORDER BY b[i];
    RAISE NOTICE '%', n;
  END LOOP;
END $$;
DO $$ DECLARE a int[] := '{1}'; i int; BEGIN a[i] := 1; END $$; -- error
DO $$ DECLARE a int[] := '{1}'; i bigint := 5000000000; BEGIN RAISE NOTICE '%', a[i]; END $$; -- error
CREATE FUNCTION cardinality(int[]) RETURNS int RETURN 42;
DO $$ DECLARE a int[] := '{1}'; BEGIN RAISE NOTICE '%', cardinality(a); END $$;
