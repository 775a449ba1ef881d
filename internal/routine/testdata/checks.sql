-- PL/pgSQL's optional checks.
SET plpgsql.extra_warnings = 'too_many_rows, strict_multi_assignment';
DO $$ DECLARE a int; b int; whole t; r record;
BEGIN
  SELECT id INTO a FROM t ORDER BY id;
  SELECT id INTO a, b FROM t WHERE id = 1;
  SELECT id INTO a, b FROM t WHERE id = 0;
  SELECT k, id INTO whole FROM t WHERE id = 1;
  SELECT k, id INTO r FROM t WHERE id = 1;
  EXECUTE 'SELECT id FROM t ORDER BY id' INTO a;
END $$;
SET plpgsql.extra_errors = 'all';
DO $$ DECLARE a int; BEGIN SELECT id INTO a FROM t; END $$; -- error
DO $$ DECLARE a int; BEGIN SELECT k, id INTO a FROM t WHERE id = 1; END $$; -- error
RESET plpgsql.extra_errors;
RESET plpgsql.extra_warnings;

-- A row variable that is NULL adds a row of NULLs to a set.
CREATE FUNCTION blanks(way int) RETURNS SETOF t LANGUAGE plpgsql AS $$ DECLARE whole t; r record;
BEGIN
  CASE way WHEN 1 THEN RETURN NEXT whole; WHEN 2 THEN RETURN NEXT r; END CASE;
END $$;
SELECT blanks(1);
SELECT blanks(2); -- error
CREATE FUNCTION no_row() RETURNS t LANGUAGE plpgsql AS $$ BEGIN RETURN 1; END $$;
SELECT no_row(); -- error

DO $$ BEGIN COMMIT; EXCEPTION WHEN division_by_zero THEN NULL; END $$; -- error
