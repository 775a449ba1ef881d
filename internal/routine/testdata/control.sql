-- Loops and branches.
DO $$ DECLARE n int := 0; r record; a int; b text;
BEGIN
  <<outer_loop>> FOR i IN REVERSE 9..1 BY 3 LOOP
    FOR j IN 1..i LOOP
      CONTINUE WHEN j = 1; CONTINUE outer_loop WHEN j = 3; EXIT outer_loop WHEN i = 3;
      RAISE NOTICE '% %', i, j;
    END LOOP;
  END LOOP outer_loop;
  WHILE n < 3 LOOP n := n + 1; END LOOP;
  LOOP n := n * 2; EXIT WHEN n > 20; END LOOP;
  <<b>> BEGIN EXIT b; n := 0; END;
  FOR i IN 1..0 LOOP END LOOP; RAISE NOTICE '% %', n, found;
  FOR r IN SELECT * FROM t ORDER BY v DESC LOOP EXIT WHEN r.id < 10; END LOOP; RAISE NOTICE '% %', r, found;
  FOR a, b IN UPDATE t SET v = v WHERE id = 2 RETURNING v, s LOOP RAISE NOTICE '% %', a, b; END LOOP;
  FOR r IN EXECUTE 'SELECT id FROM t WHERE id < $1 ORDER BY 1' USING 3 LOOP RAISE NOTICE '%', r.id; END LOOP;
  FOR i IN 1..4 LOOP
    CASE i WHEN 1, 2 THEN RAISE NOTICE 'low'; WHEN n / 8 THEN RAISE NOTICE 'three'; ELSE NULL; END CASE;
    IF i = 1 THEN NULL; ELSIF NULL THEN RAISE NOTICE 'null'; ELSEIF (SELECT count(*) > i * 4 FROM t) THEN RAISE NOTICE 'few'; ELSE RAISE NOTICE 'else'; END IF;
  END LOOP;
  IF count(*) = 12 FROM t THEN RETURN; END IF;
  RAISE NOTICE 'not reached';
END $$;
DO $$ BEGIN CASE WHEN false THEN NULL; END CASE; END $$; -- error
DO $$ BEGIN FOR i IN 1..NULL LOOP END LOOP; END $$; -- error
DO $$ BEGIN FOR i IN 1..2 BY 0 LOOP END LOOP; END $$; -- error
DO $$ BEGIN IF true THEN END; END $$; -- error
-- Statements.
DO $$ DECLARE a int; b int; n bigint;
BEGIN
  SELECT id INTO a, b FROM t ORDER BY id DESC; GET DIAGNOSTICS n = ROW_COUNT; RAISE NOTICE '% % %', a, b, n;
  PERFORM FROM t WHERE id > 9; GET DIAGNOSTICS n := ROW_COUNT; RAISE NOTICE '% %', found, n;
  EXECUTE 'SELECT 1 WHERE false' INTO a; RAISE NOTICE '% %', found, a;
  EXECUTE 'UPDATE t SET v = v WHERE id > $1; SELECT $2' INTO b USING 10, 8; RAISE NOTICE '%', b;
  INSERT INTO log (k, note) VALUES (1, 'x') RETURNING log.n INTO a; RAISE NOTICE '% %', a, lastval();
  FOR i IN 1..3 LOOP
    UPDATE t SET v = v + 1 WHERE k = 1 AND id = 1; SELECT v INTO a FROM t WHERE k = 1 AND id = 1; UPDATE t SET v = a WHERE k = 1 AND id = 6;
    INSERT INTO log (k, note) VALUES (1, i); INSERT INTO log (k, note) VALUES (i, found); DELETE FROM t WHERE k = 1 AND id = 0;
    RAISE NOTICE '% %', a, found;
  END LOOP;
END $$;
SELECT * FROM log ORDER BY n;
DO $$ DECLARE a int; BEGIN SELECT id INTO STRICT a FROM t; END $$; -- error
DO $$ DECLARE a int; BEGIN EXECUTE 'SELECT id FROM t WHERE false' INTO STRICT a; END $$; -- error
DO $$ DECLARE a int; BEGIN UPDATE t SET v = 0 RETURNING id INTO a; END $$; -- error
DO $$ DECLARE a int; BEGIN a := id FROM t; END $$; -- error
DO $$ BEGIN SELECT 1; END $$; -- error
DO $$ BEGIN EXECUTE NULL; END $$; -- error
DO $$ BEGIN PERFORM FROM missing; END $$; -- error
DO $$ DECLARE wanted int := 2; n int;
BEGIN
  CREATE TEMP TABLE picked ON COMMIT DROP AS SELECT * FROM t WHERE k = wanted;
  EXECUTE format('ALTER TABLE %I ADD IF NOT EXISTS extra int DEFAULT 4', 'log');
  SELECT sum(extra) + (SELECT count(*) FROM picked) INTO n FROM log; RAISE NOTICE '%', n;
END $$;
-- Errors.
DO $$ DECLARE a text; b text; c text; n int := 0;
BEGIN
  BEGIN
    n := 1; DELETE FROM t; SET LOCAL work_mem = '77kB';
    RAISE unique_violation USING DETAIL = n, HINT = 'h', COLUMN = 'c';
  EXCEPTION WHEN division_by_zero THEN NULL; WHEN integrity_constraint_violation OR SQLSTATE '22012' THEN
    GET STACKED DIAGNOSTICS a = PG_EXCEPTION_DETAIL, b = PG_EXCEPTION_HINT, c = COLUMN_NAME;
    RAISE WARNING '% % % % % % %', SQLSTATE, SQLERRM, a, b, c, n, (SELECT count(*) FROM t) USING HINT = current_setting('work_mem') = '77kB';
  END;
  BEGIN
    BEGIN UPDATE t SET v = 1 / (id - 7); EXCEPTION WHEN others THEN RAISE INFO '%', SQLERRM; RAISE; END;
  EXCEPTION WHEN data_exception THEN RAISE NOTICE SQLSTATE '01ABC';
  END;
  RAISE DEBUG 'hidden'; RAISE NOTICE USING MESSAGE = '', ERRCODE = 'no_data_found';
  ASSERT n = 1;
  BEGIN ASSERT n = 2, 'n is ' || n; EXCEPTION WHEN others THEN NULL; END;
END $$; -- error
DO $$ BEGIN RAISE 'plain %', NULL; END $$; -- error
DO $$ BEGIN RAISE; END $$; -- error
DO $$ BEGIN RAISE USING ERRCODE = 'no_such_condition'; END $$; -- error
DO $$ BEGIN RAISE 'x' USING MESSAGE = 'y'; END $$; -- error
-- Cursors.
DO $$ DECLARE c refcursor; bound SCROLL CURSOR (low int, high int) FOR SELECT id FROM t WHERE id BETWEEN low AND high ORDER BY id; a int; r record; n int;
BEGIN
  OPEN c FOR SELECT * FROM t ORDER BY id; FETCH c INTO r; MOVE FORWARD 3 IN c; GET DIAGNOSTICS n = ROW_COUNT; FETCH NEXT FROM c INTO a; CLOSE c;
  RAISE NOTICE '% % %', r.s, n, a;
  OPEN bound (high := 6, low := 3); FETCH LAST FROM bound INTO a; RAISE NOTICE '%', a;
  FETCH RELATIVE -n FROM bound INTO a; RAISE NOTICE '%', a; FETCH PRIOR FROM bound INTO a; RAISE NOTICE '% %', a, found; CLOSE bound;
  FOR x IN bound (1, 2) LOOP RAISE NOTICE '%', x; END LOOP;
  OPEN c FOR EXECUTE 'SELECT $1 + count(*) FROM t' USING 5; FETCH c INTO a; RAISE NOTICE '%', a;
END $$;
DO $$ DECLARE c CURSOR FOR SELECT id FROM t WHERE id > 10 FOR UPDATE;
BEGIN FOR r IN c LOOP UPDATE t SET s = 'at' || r.id WHERE CURRENT OF c; END LOOP; END $$;
SELECT id, s FROM t WHERE id > 9 ORDER BY 1;
DO $$ DECLARE c refcursor; a int; BEGIN FETCH c INTO a; END $$; -- error
-- Transactions.
CREATE PROCEDURE batch(n int, INOUT total int, OUT note text) LANGUAGE plpgsql AS $$
DECLARE r record;
BEGIN
  FOR r IN SELECT id FROM t WHERE id <= n ORDER BY id LOOP
    INSERT INTO log (k, note) VALUES (r.id, 'batch');
    IF r.id = 2 THEN ROLLBACK; ELSE COMMIT AND CHAIN; END IF;
  END LOOP;
  SELECT total + count(*), 'done' INTO total, batch.note FROM log WHERE log.note = 'batch';
END $$;
CALL batch(3, 100, NULL);
DO $$ DECLARE a bigint := 5; b int := 1; s text; BEGIN CALL batch(total => b, n => 1, note => s); RAISE NOTICE '% %', b, s; COMMIT; DELETE FROM log; RAISE 'late'; END $$; -- error
SELECT count(*) FROM log;
BEGIN;
CALL batch(1, 1, NULL); -- error
ROLLBACK;
DO $$ BEGIN BEGIN DELETE FROM log; EXCEPTION WHEN others THEN NULL; END; ROLLBACK; END $$;
CREATE FUNCTION commits() RETURNS void LANGUAGE plpgsql AS $$ BEGIN COMMIT; END $$;
SELECT commits(); -- error
SELECT count(*) FROM log;
