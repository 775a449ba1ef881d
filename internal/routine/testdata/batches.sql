-- Statements that wait for their neighbours. Each is run again, since its first run starts a batch.
CREATE FUNCTION first_error(n int) RETURNS text LANGUAGE plpgsql AS $$ DECLARE a int := 0; b int := 0;
BEGIN
  SELECT id INTO STRICT a FROM t WHERE k = 1 AND id = n;
  INSERT INTO t VALUES (1, 100 + n);
  b := 1;
  RETURN 'done';
EXCEPTION WHEN others THEN RETURN concat_ws(' ', sqlstate, a, b);
END $$;
INSERT INTO t VALUES (1, 102);
SELECT first_error(1), first_error(1), first_error(2), first_error(6);
CREATE FUNCTION fill(lo int, hi int, divisor int) RETURNS int LANGUAGE plpgsql AS $$ DECLARE n int := 0;
BEGIN
  FOR i IN lo..hi LOOP
    INSERT INTO t VALUES (i % 5, i);
    n := n + 10 / divisor;
    IF i % 100 = 0 THEN RAISE NOTICE 'at %', i; END IF;
  END LOOP;
  RETURN n;
END $$;
SELECT fill(1001, 1950, 1);
SELECT fill(790, 1200, 1); -- error
SELECT fill(1950, 1960, 0); -- error
SELECT fill(1951, 1960, 0); -- error
SELECT k, count(*), sum(id) FROM t GROUP BY 1 ORDER BY 1;
DO $$ DECLARE seen text := ''; n int; r record;
BEGIN
  FOR i IN 1..4 LOOP
    UPDATE t SET v = v + 1 WHERE k = 1 AND id = i * 3;
    IF found THEN seen := seen || i; END IF;
    DELETE FROM t WHERE k = i AND id > 1940;
    GET DIAGNOSTICS n = ROW_COUNT;
    UPDATE t SET v = 0 WHERE k = 1 AND id = 0;
    found := true;
    seen := seen || ',' || n || found;
    FOR j IN 1..2 LOOP DELETE FROM t WHERE k = 1 AND id = 0; END LOOP;
    seen := seen || found;
    SELECT id, v INTO r FROM t WHERE k = i AND id = i;
    UPDATE t SET s = r.id WHERE k = i AND id = i;
    SELECT s, v INTO r FROM t WHERE k = i AND id = i;
    SELECT count(*) INTO n FROM t WHERE k = i AND s = r.s;
    seen := seen || upper(r.s) || n;
  END LOOP;
  RAISE NOTICE '%', seen;
END $$;
-- A handler sees the variables as they were at the failure.
DO $$ DECLARE reached int; id_now int;
BEGIN
  FOREACH id_now IN ARRAY ARRAY[200, 201, 202, 1, 203, 204] LOOP
    INSERT INTO t VALUES (1, id_now);
    reached := id_now;
  END LOOP;
EXCEPTION WHEN unique_violation THEN RAISE NOTICE '% %', reached, id_now;
END $$;
-- No sequence advances for a statement that is not reached.
CREATE PROCEDURE note(n int) LANGUAGE plpgsql AS $$ DECLARE a int;
BEGIN
  INSERT INTO t VALUES (0, n);
  INSERT INTO log (note) VALUES ('first');
  SELECT id INTO STRICT a FROM loc WHERE id < 2 AND note.n < 302;
  INSERT INTO loc (n) VALUES (0);
END $$;
INSERT INTO loc (n) VALUES (0);
CALL note(300);
CALL note(300); -- error
CALL note(302); -- error
CALL note(301);
SELECT (SELECT array_agg(n ORDER BY n) FROM log), (SELECT array_agg(id ORDER BY id) FROM loc);
-- A result that takes a node to convert is stored although the next statement fails.
CREATE FUNCTION converted(n int) RETURNS text LANGUAGE plpgsql AS $$ DECLARE a float8;
BEGIN
  SELECT v INTO a FROM t WHERE k = 2 AND id = 7;
  INSERT INTO t VALUES (2, n);
  RETURN 'done';
EXCEPTION WHEN others THEN RETURN concat_ws(' ', sqlstate, a);
END $$;
SELECT converted(400), converted(400);
DO $$ DECLARE padded char(4) := ' a'; blank char(2) := ''; a text := padded; b varchar(2) := padded; c text := blank;
BEGIN RAISE NOTICE '[%] [%] [%]', a, b, c; END $$;
