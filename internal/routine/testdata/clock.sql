-- statement_timestamp() is that of the client's statement, whatever the routine runs.
CREATE TABLE stamps (k int, at timestamptz);
CREATE PROCEDURE stamp() LANGUAGE plpgsql AS $$ DECLARE start timestamptz := statement_timestamp(); r record;
BEGIN
  PERFORM pg_sleep(0.002);
  EXECUTE 'SELECT statement_timestamp()' INTO r;
  INSERT INTO stamps SELECT k, statement_timestamp() FROM t;
  RAISE NOTICE '% % %', start = now(), start = r.statement_timestamp, start = ALL (SELECT at FROM stamps);
  COMMIT;
  RAISE NOTICE '% %', start = statement_timestamp(), start < now();
END $$;
CALL stamp();

-- 'now' is the start of the transaction on every node.
DO $$ DECLARE a timestamptz; b timestamp; word text := 'now';
BEGIN
  UPDATE t SET s = s WHERE now() IS NULL OR id > 0;
  a := 'now';
  b := word;
  RAISE NOTICE '% % %', a = now(), b = localtimestamp, (SELECT bool_and('now'::text::timestamptz = now() + id * interval '0') FROM t);
END $$;
CREATE FUNCTION began(int) RETURNS timestamptz LANGUAGE plpgsql AS 'begin return ''now''::text::timestamptz; end';
SELECT bool_and(began(id) = now()) FROM t;

-- So is now() in a block that needs only the home node.
BEGIN;
SELECT count(set_config('app.began', now()::text, true)) FROM (SELECT now() FROM t WHERE id = 1) s;
DO 'begin raise notice ''%'', now() = current_setting(''app.began'')::timestamptz; end';
COMMIT;
