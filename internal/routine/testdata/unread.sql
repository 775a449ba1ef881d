-- A subquery that is never read does not call its routine.
CREATE FUNCTION spanning(a int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN INSERT INTO log (note) VALUES (a); RETURN a; END $$;
CREATE FUNCTION at_home(a int) RETURNS int LANGUAGE plpgsql AS 'begin insert into loc (n) values (a); return a; end';
SELECT coalesce(id, (SELECT spanning(1)), (SELECT at_home(1))) FROM t ORDER BY 1;
CREATE FUNCTION indirect() RETURNS int LANGUAGE plpgsql AS $$ BEGIN RETURN spanning(2); END $$;
SELECT coalesce(id, (SELECT indirect())) FROM t ORDER BY 1;
SELECT CASE WHEN count(*) = 0 THEN (SELECT spanning(max(id)) FROM t) END FROM t;
SELECT id FROM t WHERE id = 1 UNION ALL SELECT spanning(id) FROM t WHERE id = 2 LIMIT 1;
WITH old AS (SELECT id FROM t WHERE id = 1), new AS (SELECT spanning(3)) TABLE old UNION ALL SELECT * FROM new WHERE NOT EXISTS (TABLE old);
UPDATE t SET v = coalesce(v, (SELECT spanning(4)), (SELECT at_home(4)));
UPDATE t SET v = (SELECT spanning(5)) WHERE id = 0;
INSERT INTO t VALUES (1, 100) ON CONFLICT (k, id) DO UPDATE SET v = (SELECT spanning(6));

-- One that is read calls it once.
SELECT id, (SELECT spanning(7)), (SELECT at_home(7)) FROM t ORDER BY id;
WITH old AS (SELECT id FROM t WHERE id = 0), new AS (SELECT spanning(8)) TABLE old UNION ALL SELECT * FROM new WHERE NOT EXISTS (TABLE old);
UPDATE t SET v = (SELECT spanning(9)) + (SELECT at_home(9));
DELETE FROM t WHERE id = 1 OR id = (SELECT spanning(10));
SELECT note FROM log ORDER BY n;
SELECT n FROM loc ORDER BY id;
SELECT id, v FROM t ORDER BY id;
