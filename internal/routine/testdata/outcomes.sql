-- What handlers catch, and what they find.
CREATE FUNCTION converted(x text) RETURNS int LANGUAGE plpgsql AS $$ BEGIN RETURN x; EXCEPTION WHEN others THEN RETURN -1; END $$;
SELECT converted('a'); -- error
CREATE FUNCTION partial() RETURNS SETOF int LANGUAGE plpgsql AS $$
BEGIN RETURN QUERY SELECT 6 / (3 - i) FROM generate_series(1, 4) i; EXCEPTION WHEN others THEN RETURN NEXT 0; END $$;
SELECT partial();
DO $$ BEGIN RAISE feature_not_supported USING HINT = 'h'; EXCEPTION WHEN others THEN RAISE NOTICE 'caught'; END $$;
DO $$ BEGIN FOR i IN 1..2 LOOP RAISE 'x'; END LOOP; EXCEPTION WHEN others THEN RAISE NOTICE '%', found; END $$;

-- ROW_COUNT and INTO.
DO $$ DECLARE n int; x int;
BEGIN
  CREATE TEMP TABLE copied ON COMMIT DROP AS SELECT * FROM t;
  GET DIAGNOSTICS n = ROW_COUNT; RAISE NOTICE '%', n;
  x := (SELECT 1);
  GET DIAGNOSTICS n = ROW_COUNT; RAISE NOTICE '%', n;
  WITH one AS (SELECT id INTO x FROM t WHERE id = 3) SELECT * FROM one; RAISE NOTICE '%', x;
END $$;

-- A DO block is compiled before any of it runs.
DO $$ BEGIN RETURN 1; END $$; -- error
DO $$ BEGIN RETURN NEXT 1; END $$; -- error
DO $$ BEGIN RAISE NOTICE 'ran'; EXIT nowhere; END $$; -- error
DO $$ BEGIN NULL; EXCEPTION WHEN no_such THEN END $$; -- error

-- Loops over cursors.
DO $$ DECLARE c CURSOR FOR SELECT * FROM t ORDER BY id FOR UPDATE;
BEGIN
  FOR r IN c LOOP RAISE NOTICE '% %', r.id, found; EXECUTE format('UPDATE t SET v = v WHERE CURRENT OF %I', c); MOVE c; END LOOP;
  FOR r IN c LOOP UPDATE t SET v = v WHERE CURRENT OF c; END LOOP;
  FOR r IN c LOOP COMMIT; END LOOP;
END $$;
DO $$ DECLARE r record; BEGIN FOR r IN UPDATE t SET v = v RETURNING id LOOP COMMIT; END LOOP; END $$; -- error
DO $$ DECLARE c CURSOR FOR SELECT FROM t; BEGIN RAISE NOTICE '%', c; END $$;

-- Cursors that the home node opens by itself.
CREATE FUNCTION at_home(c refcursor) RETURNS refcursor LANGUAGE plpgsql
  AS 'begin if c is not null then close c; end if; open c for select 1, 2, 3, 4, 5 union all table loc_rows; return c; end';
CREATE VIEW loc_rows AS SELECT n AS a, n AS b, n AS c, n AS d, n AS e FROM loc;
DO $$ DECLARE c refcursor;
BEGIN
  FOR i IN 1..20 LOOP c := at_home(NULL); END LOOP;
  FOR i IN 1..20 LOOP c := NULL; OPEN c FOR SELECT 1; END LOOP;
END $$;
BEGIN;
DECLARE locking CURSOR FOR SELECT id FROM t FOR UPDATE;
SELECT at_home('locking');
FETCH locking;
COMMIT;

-- A trigger's missing row has the table's type.
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ DECLARE j json;
BEGIN EXECUTE 'SELECT json_build_array(row_to_json($1), ($2).id)' INTO j USING OLD, NEW; RAISE NOTICE '%', j; RETURN NULL; END $$;
CREATE TRIGGER audit AFTER INSERT OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION audit();
INSERT INTO t VALUES (1, 100);
DELETE FROM t WHERE id = 100;

-- The statement after a CALL finds its outputs, also once both have plans.
CREATE PROCEDURE bump(INOUT x int) LANGUAGE plpgsql AS 'begin x := x + 1; end';
CREATE FUNCTION after_call(p int) RETURNS int LANGUAGE plpgsql AS $$ DECLARE x int := p; BEGIN CALL bump(x); x := x * 10; RETURN x; END $$;
SELECT after_call(1);
SELECT after_call(1);
SELECT after_call(1);
