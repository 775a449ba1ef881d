-- Inserts that run on the home node, and whose rows then go to their owners.
CREATE SEQUENCE ids;
CREATE TABLE settings (prefix text, issued int);
CREATE TABLE shops (id bigint PRIMARY KEY, name text CHECK (name <> 'bad'), code text, twice int GENERATED ALWAYS AS (length(name) * 2) STORED);
CREATE TABLE orders (shop bigint REFERENCES shops, n serial, label text, at timestamptz DEFAULT now(), PRIMARY KEY (shop, n));
CREATE TABLE totals (shop bigint PRIMARY KEY, orders int);
CREATE TABLE plain (k int PRIMARY KEY, n serial, v int);
CREATE TABLE single (id int, v text);
SELECT create_distributed_table('shops', 'id'), create_distributed_table('orders', 'shop'), create_distributed_table('totals', 'shop'); -- cluster
SELECT create_distributed_table('plain', 'k'), create_distributed_table('single', NULL); -- cluster
INSERT INTO settings VALUES ('S', 0);
CREATE FUNCTION number() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF NEW.name = 'skip' THEN RETURN NULL; END IF;
  NEW.id := coalesce(NEW.id, nextval('ids'));
  SELECT prefix || NEW.id INTO NEW.code FROM settings;
  RETURN NEW;
END $$;
CREATE FUNCTION label() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  UPDATE settings SET issued = issued + 1 RETURNING prefix || issued INTO NEW.label;
  RETURN NEW;
END $$;
CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO totals VALUES (NEW.shop, 1) ON CONFLICT (shop) DO UPDATE SET orders = totals.orders + 1;
  RETURN NEW;
END $$;
CREATE TRIGGER number BEFORE INSERT ON shops FOR EACH ROW EXECUTE FUNCTION number();
CREATE TRIGGER tally AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION tally();
CREATE TRIGGER label BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION label();
INSERT INTO shops (name) SELECT 'shop ' || i FROM generate_series(1, 12) i;

-- case: a trigger takes the key from a sequence
INSERT INTO shops (name) VALUES ('a'), ('skip'), ('b') RETURNING *;
INSERT INTO shops VALUES (100, 'given');
SELECT currval('ids'), lastval();
SELECT * FROM shops ORDER BY id;
SELECT count(*) FROM generate_series(1, 100) i, LATERAL (SELECT FROM shops WHERE id = i) s;
SELECT name FROM shops WHERE id = 13;
SELECT name FROM shops WHERE id = 14;

-- case: a trigger counts in a local table, and another in a co-located one
INSERT INTO orders (shop) SELECT id FROM shops, generate_series(1, 2) WHERE id < 7 ORDER BY id;
INSERT INTO orders (shop) VALUES (3) RETURNING n, label, at = now(), (SELECT name FROM shops WHERE id = shop), (SELECT count(*) FROM orders);
SELECT shop, n, label FROM orders ORDER BY n;
SELECT * FROM totals ORDER BY 1;
TABLE settings;

-- case: a duplicate key on the row's node [error]
INSERT INTO shops VALUES (5, 'again');

-- case: a foreign key that fails there [error]
INSERT INTO orders (shop) VALUES (1), (77);

-- case: a check that fails [error]
INSERT INTO shops VALUES (60, 'good'), (61, 'bad');

-- case: a rollback undoes both sides
BEGIN;
INSERT INTO orders (shop) VALUES (1), (2), (6);
SAVEPOINT s;
INSERT INTO orders (shop) VALUES (3), (4);
ROLLBACK TO s;
COMMIT;
SELECT shop, label, orders, issued FROM orders JOIN totals USING (shop), settings ORDER BY n;

-- case: in WITH, through a view, prepared, and in a routine
WITH s AS (INSERT INTO shops (name) VALUES ('with') RETURNING id), o AS (INSERT INTO orders (shop) SELECT id FROM s RETURNING shop, label) TABLE o;
WITH s AS (INSERT INTO shops VALUES (50, 'keyed') RETURNING *) SELECT code FROM s;
CREATE VIEW names AS SELECT name FROM shops;
INSERT INTO names VALUES ('view');
PREPARE add (text) AS INSERT INTO shops (name) VALUES ($1) RETURNING id;
EXECUTE add('one');
EXECUTE add('two');
CREATE FUNCTION sell(s bigint) RETURNS text LANGUAGE sql AS $$ INSERT INTO orders (shop) VALUES (s) RETURNING label $$;
SELECT sell(1), sell(6);
SELECT * FROM shops WHERE id > 12 ORDER BY id;

-- case: from another table's trigger
CREATE FUNCTION open_shop() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO shops VALUES (NEW.shop, 'opened'); RETURN NULL; END $$;
BEGIN;
DROP TRIGGER tally ON orders;
CREATE TRIGGER open_shop AFTER INSERT ON totals FOR EACH ROW EXECUTE FUNCTION open_shop();
INSERT INTO totals VALUES (21, 0), (22, 0), (26, 0);
SELECT * FROM shops WHERE id > 12 ORDER BY id;
ROLLBACK;

-- case: updates, deletes and new keys leave it alone
UPDATE shops SET id = id + 100, name = 'moved' WHERE id BETWEEN 9 AND 12;
DELETE FROM shops WHERE id = 8;
SELECT *, (SELECT last_value FROM ids) FROM shops ORDER BY id;

-- case: COPY fires it
ALTER SEQUENCE ids RESTART 200;
COPY shops (name) FROM STDIN;
x
skip
y
\.
COPY orders (shop) FROM STDIN;
200
201
1
\.
SELECT currval('ids'), s.*, label, orders FROM shops s JOIN orders ON shop = id JOIN totals USING (shop) ORDER BY n;

-- case: a single-shard table
CREATE FUNCTION give_id() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.id := nextval('ids'); RETURN NEW; END $$;
CREATE TRIGGER give_id BEFORE INSERT ON single FOR EACH ROW EXECUTE FUNCTION give_id();
INSERT INTO single (v) VALUES ('a'), ('b');
SELECT * FROM single ORDER BY 1;

-- case: through views that show the key
CREATE VIEW every_shop AS SELECT * FROM shops;
CREATE VIEW named_shop AS SELECT id, name, code FROM every_shop WHERE name IS NOT NULL WITH CHECK OPTION;
INSERT INTO every_shop VALUES (301, 'a') RETURNING *;
INSERT INTO every_shop (name) VALUES ('b'), ('c'), ('d') RETURNING *;
INSERT INTO named_shop SELECT id + 400, name FROM shops WHERE id < 4 ORDER BY id RETURNING *;
WITH s AS (INSERT INTO named_shop VALUES (302, 'e') RETURNING code) TABLE s;
CREATE FUNCTION open_by_view(k bigint) RETURNS text LANGUAGE sql AS $$ INSERT INTO every_shop VALUES (k, 'f') RETURNING code $$;
SELECT open_by_view(303);

-- case: an upsert through a view [may-refuse]
BEGIN;
INSERT INTO every_shop VALUES (304, 'again') ON CONFLICT (id) DO NOTHING RETURNING code;
ROLLBACK;

-- case: a deferrable foreign key
CREATE TABLE visits (shop bigint REFERENCES shops DEFERRABLE INITIALLY DEFERRED, id int);
SELECT create_distributed_table('visits', 'shop'); -- cluster
CREATE TRIGGER give_id BEFORE INSERT ON visits FOR EACH ROW EXECUTE FUNCTION give_id();
INSERT INTO visits VALUES (1), (2), (6) RETURNING *;

-- case: such a table as a partition [may-refuse]
BEGIN;
CREATE TABLE all_visits (shop bigint, id int) PARTITION BY RANGE (id);
SELECT create_distributed_table('all_visits', 'shop'); -- cluster
ALTER TABLE all_visits ATTACH PARTITION visits DEFAULT;
COMMIT;

-- case: it still takes rows
INSERT INTO visits VALUES (3) RETURNING *;

-- case: an upsert [may-refuse]
BEGIN;
INSERT INTO shops VALUES (5, 'again') ON CONFLICT (id) DO UPDATE SET name = 'changed';
SELECT * FROM shops WHERE id = 5;
ROLLBACK;

-- case: a MERGE [may-refuse]
BEGIN;
MERGE INTO shops USING (VALUES (5), (50)) v (k) ON id = k WHEN NOT MATCHED THEN INSERT VALUES (k, 'merged');
SELECT * FROM shops ORDER BY id;
ROLLBACK;

-- case: another BEFORE trigger that reads co-located rows [may-refuse]
BEGIN;
CREATE FUNCTION check_shop() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN SELECT name INTO NEW.label FROM shops WHERE id = NEW.shop; RETURN NEW; END $$;
CREATE TRIGGER zcheck BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION check_shop();
INSERT INTO orders (shop) VALUES (1) RETURNING label;
ROLLBACK;

-- case: COPY from a program on the server
COPY plain (k) FROM PROGRAM 'seq 1 40';
COPY shops (name) FROM PROGRAM 'echo far';
SELECT k, n, (SELECT code FROM shops WHERE name = 'far') FROM plain ORDER BY k;
SELECT n FROM plain WHERE k = 6;

-- case: COPY with a condition that needs the home node
TRUNCATE plain;
COPY plain (k, v) FROM STDIN WHERE v < extract(year FROM now()) AND nextval('ids') % 2 = 0;
1	1
2	2
6	3
7	9999
\.
SELECT * FROM plain ORDER BY k;
