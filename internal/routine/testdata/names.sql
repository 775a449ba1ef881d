-- A name that is a variable, and may be a column of a function too.
CREATE TYPE pair AS (a int, b varchar(3));
CREATE FUNCTION keyed(value text, key text) RETURNS SETOF text LANGUAGE sql
  AS 'SELECT key || value FROM t, jsonb_each_text(jsonb_build_object(s, id)) ORDER BY 1';
SELECT keyed('x', 'y');
CREATE FUNCTION listed(value text, j jsonb) RETURNS SETOF int LANGUAGE sql
  AS 'SELECT id FROM t, jsonb_array_elements_text(j) WHERE k = value::int ORDER BY 1';
SELECT listed('1', '[2, 3, 4]');
CREATE FUNCTION outside(id int, j jsonb) RETURNS SETOF int LANGUAGE sql
  AS 'SELECT k FROM t WHERE EXISTS (SELECT FROM jsonb_array_elements_text(j) WHERE value::int = id) ORDER BY 1';
SELECT outside(1, '[2, 3]');
CREATE FUNCTION unnested(a int, ordinality int, other int, ps pair[]) RETURNS SETOF text LANGUAGE sql
  AS 'SELECT concat(''é'', other, a, ordinality, other) FROM unnest(ps) WITH ORDINALITY WHERE EXISTS (SELECT FROM t)';
SELECT unnested(7, 8, 9, ARRAY[(3, 'a')::pair]);
CREATE FUNCTION starred(a int, p pair) RETURNS SETOF int LANGUAGE sql AS 'SELECT a FROM (SELECT (p).*) q WHERE EXISTS (SELECT FROM t)';
SELECT starred(7, (1, 'a'));
DO $$ DECLARE ps pair[] := ARRAY[(1, 'a'), (2, 'b')]; n int := 2; m int := 5; r record;
BEGIN
  FOR r IN SELECT n, m, ps[n], b FROM unnest(ps) WHERE n > a ORDER BY m LOOP RAISE NOTICE '%', to_json(r); END LOOP;
  RAISE NOTICE '%', xmlforest(n, m);
END $$;
DO $$ DECLARE key text; BEGIN FOR key IN SELECT key FROM jsonb_each('{"a": 1}') LOOP END LOOP; END $$; -- error
DO $$ DECLARE id int; BEGIN INSERT INTO t VALUES (1, 1) ON CONFLICT (k, id) DO NOTHING; END $$; -- error

-- The settings that choose between a variable and a column.
CREATE FUNCTION chosen(id int) RETURNS int LANGUAGE plpgsql SET plpgsql.variable_conflict = use_column AS $$ BEGIN RETURN (SELECT max(id) FROM t); END $$;
SELECT chosen(77);
SET plpgsql.variable_conflict = use_variable;
DO $$ DECLARE id int := 77; BEGIN RAISE NOTICE '%', (SELECT max(id) FROM t); END $$;
RESET plpgsql.variable_conflict;

-- Variables with the names of keywords.
CREATE FUNCTION worded() RETURNS SETOF int LANGUAGE plpgsql AS $$ DECLARE query text := 'SELECT id FROM t ORDER BY 1'; next int := 3;
BEGIN RETURN QUERY EXECUTE query; RETURN NEXT next; END $$;
SELECT * FROM worded();

-- A variable with a modifier, in expressions that must match.
DO $$ DECLARE m varchar(3) := 'x'; r record;
BEGIN
  FOR r IN SELECT DISTINCT m AS a, k FROM t ORDER BY m, k LOOP RAISE NOTICE '%', r; END LOOP;
  FOR r IN SELECT m AS a, upper(m), count(*) FROM t GROUP BY ROLLUP (m) ORDER BY 1 LOOP RAISE NOTICE '%', r; END LOOP;
END $$;

-- Overloads whose outputs stand in different places.
CREATE PROCEDURE twin(a int, OUT b int) LANGUAGE plpgsql AS $$ BEGIN b := a + 1; END $$;
CREATE PROCEDURE twin(OUT b text, a text) LANGUAGE plpgsql AS $$ BEGIN b := a || '1'; END $$;
DO $$ DECLARE x int := 1; y int; u text := '5'; w text; BEGIN CALL twin(x, y); CALL twin(w, u); RAISE NOTICE '% % % %', x, y, u, w; END $$;
