-- Statements that give rows the keys of other nodes.
CREATE TABLE shops (k int PRIMARY KEY, name text);
CREATE TABLE orders (k int REFERENCES shops ON UPDATE CASCADE ON DELETE CASCADE, id int GENERATED ALWAYS AS IDENTITY, tags text[], at timestamptz,
  total float8, twice float8 GENERATED ALWAYS AS (total * 2) STORED, PRIMARY KEY (k, id));
CREATE TABLE items (k int REFERENCES shops ON UPDATE CASCADE, id int, n int, PRIMARY KEY (k, id, n), FOREIGN KEY (k, id) REFERENCES orders ON UPDATE CASCADE);
CREATE TABLE plain (k int, id int, v int, PRIMARY KEY (k, id));
CREATE TABLE other (k int, w int);
SELECT create_distributed_table('shops', 'k'), create_distributed_table('orders', 'k'), create_distributed_table('items', 'k'); -- cluster
SELECT create_distributed_table('plain', 'k'), create_distributed_table('other', 'k'); -- cluster
INSERT INTO shops SELECT i, 's' || i FROM generate_series(1, 8) i;
INSERT INTO orders (k, tags, at, total) SELECT 1 + i % 8, ARRAY['a', NULL], '2020-01-02 03:04:05.678+00', i / 3.0 FROM generate_series(1, 16) i;
INSERT INTO items SELECT k, id, n FROM orders, generate_series(1, 2) n;
INSERT INTO plain SELECT i, i, i * 2 FROM generate_series(1, 12) i;
INSERT INTO other SELECT i, i * 10 FROM generate_series(1, 40) i;
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF TG_OP <> 'UPDATE' THEN RAISE 'unexpected %', TG_OP; END IF;
  NEW.tags := NEW.tags || format('%s to %s', OLD.k, NEW.k);
  RETURN NEW;
END $$;

-- case: a cascade takes children and grandchildren along
BEGIN;
SET LOCAL extra_float_digits = -5;
SET LOCAL DateStyle = SQL;
UPDATE shops SET k = k + 100 WHERE k > 1;
SET LOCAL extra_float_digits = 1;
SELECT * FROM orders ORDER BY id;
SELECT k, (SELECT count(*) FROM items i WHERE i.k = s.k) FROM shops s ORDER BY 1;
UPDATE orders SET k = 1 WHERE id < 9;
SELECT * FROM items WHERE k = 1 ORDER BY id, n;
ROLLBACK;

-- case: the new node checks foreign and unique keys, and nothing is left of a failure [error]
UPDATE orders SET k = k + 4;
UPDATE plain SET k = 1, id = 1 WHERE k > 6;
UPDATE items SET k = 1 + k % 8;
SELECT sum(k * id) FROM orders;
SELECT sum(k * id) FROM plain;

-- case: triggers see an update, once
BEGIN;
CREATE TRIGGER stamp BEFORE INSERT OR UPDATE OR DELETE ON orders FOR EACH ROW EXECUTE FUNCTION stamp();
CREATE TRIGGER after AFTER INSERT OR DELETE ON orders FOR EACH ROW EXECUTE FUNCTION stamp();
WITH moved AS (UPDATE orders SET k = 1 + k % 8 RETURNING *) SELECT * FROM moved ORDER BY id;
UPDATE shops SET k = k + 50;
SELECT * FROM orders ORDER BY id;
SELECT count(*) FROM items JOIN orders USING (k, id);
ROLLBACK;

-- case: foreign keys are checked past an insert trigger [error]
BEGIN;
CREATE TRIGGER stamp BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION stamp();
SAVEPOINT s;
UPDATE orders SET k = 21 WHERE k = 1;
ROLLBACK TO s;
UPDATE orders SET k = 22 WHERE k = 1;
ROLLBACK TO s;
UPDATE orders SET k = 23 WHERE k = 1;
ROLLBACK TO s;
UPDATE orders SET k = 1;
INSERT INTO orders (k) VALUES (1);
ROLLBACK;

-- case: past an insert trigger, a foreign key has the collation of what it refers to
BEGIN;
CREATE TABLE labels (k int, name text COLLATE "C", PRIMARY KEY (k, name));
CREATE TABLE labelled (k int, name text COLLATE "POSIX", FOREIGN KEY (k, name) REFERENCES labels);
SELECT create_distributed_table('labels', 'k'), create_distributed_table('labelled', 'k'); -- cluster
CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER pass BEFORE INSERT ON labelled FOR EACH ROW EXECUTE FUNCTION pass();
INSERT INTO labels SELECT i, 'a' FROM generate_series(1, 9) i;
INSERT INTO labelled SELECT i, 'a' FROM generate_series(1, 8) i;
UPDATE labelled SET k = k + 1;
SELECT * FROM labelled ORDER BY k;
ROLLBACK;

-- case: through a view, with its check option [error]
BEGIN;
CREATE VIEW small AS SELECT k AS shop, id FROM plain WHERE k < 30 WITH CHECK OPTION;
UPDATE small SET shop = shop + 13;
SELECT * FROM plain ORDER BY id;
UPDATE small SET shop = shop + 13;
ROLLBACK;

-- case: with an element, from MERGE and from ON CONFLICT
BEGIN;
UPDATE orders SET tags[2] = 'b', k = 1 + k % 8;
SELECT k, id, tags FROM orders ORDER BY id;
MERGE INTO plain p USING other o ON o.k = p.k WHEN MATCHED AND p.k < 9 THEN UPDATE SET k = o.w + 100 WHEN MATCHED THEN DELETE
  WHEN NOT MATCHED AND o.k < 20 THEN INSERT VALUES (o.k, 0, 0);
INSERT INTO plain VALUES (13, 0, 1), (14, 0, 1), (15, 0, 1), (3, 3, 3) ON CONFLICT (k, id) DO UPDATE SET k = plain.k + 50 RETURNING *;
INSERT INTO plain VALUES (16, 0, 1) ON CONFLICT (k, id) DO UPDATE SET k = excluded.k + 51;
INSERT INTO plain SELECT k, 0, 0 FROM other WHERE k IN (17, 18, 19) ON CONFLICT (k, id) DO UPDATE SET k = excluded.k + 60;
SELECT k, (SELECT v FROM plain x WHERE x.k = p.k) FROM plain p ORDER BY 1;
ROLLBACK;

-- case: RETURNING looks rows up by the new values [unordered]
BEGIN;
UPDATE plain SET k = k + 20 RETURNING k, (SELECT w FROM other o WHERE o.k = plain.k);
UPDATE plain SET v = 7 WHERE k = 21 AND v = 2 RETURNING (SELECT w FROM other o WHERE o.k = plain.v);
UPDATE plain SET v = 8 WHERE k = 21 AND v = 7 RETURNING (SELECT w FROM other o WHERE o.k = plain.v);
UPDATE plain SET v = k WHERE k > 21;
UPDATE plain SET v = id WHERE v = k RETURNING id, (SELECT w FROM other o WHERE o.k = plain.v);
ROLLBACK;

-- case: to another partition too
BEGIN;
CREATE TABLE parted (k text, day int, PRIMARY KEY (k, day)) PARTITION BY RANGE (day);
CREATE TABLE early PARTITION OF parted FOR VALUES FROM (0) TO (10);
CREATE TABLE late PARTITION OF parted DEFAULT;
SELECT create_distributed_table('parted', 'k'); -- cluster
INSERT INTO parted SELECT 'k' || i, i FROM generate_series(1, 12) i;
UPDATE parted SET k = k || '''', day = day + 5;
SELECT tableoid::regclass, * FROM parted ORDER BY day;
SELECT count(*) FROM parted WHERE k IN ('k1''', 'k6''', 'k7''');
ROLLBACK;

-- case: by a role that may only update, under a policy [error]
BEGIN;
CREATE ROLE rekeyer;
GRANT USAGE ON SCHEMA c_rekey TO rekeyer;
GRANT SELECT (k, id), UPDATE (k) ON plain TO rekeyer;
ALTER TABLE plain ENABLE ROW LEVEL SECURITY;
CREATE POLICY low ON plain USING (id < 9) WITH CHECK (k < 40);
SET LOCAL ROLE rekeyer;
UPDATE plain SET k = k + 20;
RESET ROLE;
SELECT k, (SELECT v FROM plain x WHERE x.k = p.k) FROM plain p ORDER BY 1;
SET LOCAL ROLE rekeyer;
UPDATE plain SET k = k + 15;
ROLLBACK;

-- case: a deferred key is checked at commit on the new node [error]
CREATE TABLE later (k int REFERENCES shops DEFERRABLE INITIALLY DEFERRED, id int, UNIQUE (k, id) DEFERRABLE INITIALLY DEFERRED);
SELECT create_distributed_table('later', 'k'); -- cluster
INSERT INTO later SELECT i, 0 FROM generate_series(1, 8) i;
BEGIN;
UPDATE later SET k = 77;
UPDATE later SET k = 2;
COMMIT;
BEGIN;
UPDATE later SET k = k + 8;
UPDATE later SET k = 17 - k;
COMMIT;
SELECT count(*), sum(k) FROM later;

-- case: a trigger sets the key of new and changed rows
BEGIN;
CREATE TABLE keyed (k int NOT NULL REFERENCES shops, v int, id serial, PRIMARY KEY (k, v));
SELECT create_distributed_table('keyed', 'k'); -- cluster
CREATE FUNCTION set_key() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.k := 1 + NEW.v % 8; RETURN NEW; END $$;
CREATE TRIGGER set_key BEFORE INSERT OR UPDATE ON keyed FOR EACH ROW EXECUTE FUNCTION set_key();
INSERT INTO keyed (v) VALUES (1) RETURNING *;
INSERT INTO keyed (v) VALUES (2);
INSERT INTO keyed VALUES (1, 3), (2, 4), (3, 5), (NULL, 6) RETURNING *;
INSERT INTO keyed (k, v, id) SELECT k, w + k, 0 FROM other;
INSERT INTO keyed (v) SELECT generate_series(1000, 1010) RETURNING *;
COPY keyed (v) FROM STDIN;
2001
2002
2003
\.
UPDATE keyed SET v = v + 3001 WHERE k = 2;
UPDATE keyed SET v = 7001 WHERE k = 3 AND v = 2;
UPDATE keyed SET v = v + 10003;
MERGE INTO keyed t USING other o ON t.k = o.k AND t.v = o.w WHEN NOT MATCHED THEN INSERT VALUES (o.k, o.w, 0);
CREATE FUNCTION add_keyed(int, int) RETURNS void LANGUAGE sql AS 'INSERT INTO keyed VALUES ($1, $2, 0)';
SELECT count(add_keyed(1, i)) FROM generate_series(20001, 20008) i;
SELECT add_keyed(1, 20010), add_keyed(1, 20011);
SELECT k, count(*), sum(v), sum(id) FROM keyed JOIN shops USING (k) GROUP BY 1 ORDER BY 1;
ROLLBACK;

-- case: the owner of a key that a trigger has set checks the row [error]
BEGIN;
CREATE FUNCTION set_key() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.k := NEW.id; RETURN NEW; END $$;
CREATE TRIGGER set_key BEFORE INSERT ON plain FOR EACH ROW EXECUTE FUNCTION set_key();
SAVEPOINT s;
INSERT INTO plain VALUES (1, 2, 0);
ROLLBACK TO s;
INSERT INTO plain VALUES (1, 3, 0);
ROLLBACK TO s;
INSERT INTO plain VALUES (1, 6, 0);
ROLLBACK;

-- case: MERGE assigns what a routine has read on all nodes
BEGIN;
CREATE FUNCTION total() RETURNS bigint LANGUAGE sql STABLE AS 'SELECT count(*) FROM plain';
MERGE INTO plain USING (SELECT max(w) m FROM other) s ON plain.k = s.m % 7 WHEN MATCHED THEN UPDATE SET v = total();
MERGE INTO plain USING other o ON plain.k = o.k + 5 WHEN MATCHED THEN UPDATE SET v = total() + v WHEN NOT MATCHED THEN INSERT VALUES (o.w, 0, total());
SELECT count(*), sum(k * v) FROM plain;
ROLLBACK;

-- case: a policy that reads other rows of the key is not passed on the old node [error] [may-refuse]
BEGIN;
CREATE ROLE barred;
GRANT USAGE ON SCHEMA c_rekey TO barred;
GRANT ALL ON plain, other TO barred;
ALTER TABLE plain ENABLE ROW LEVEL SECURITY;
CREATE POLICY free ON plain USING (true) WITH CHECK (NOT EXISTS (SELECT FROM other WHERE other.k = plain.k));
SET LOCAL ROLE barred;
SAVEPOINT s;
UPDATE plain SET k = k + 1 WHERE k = 1;
ROLLBACK TO s;
UPDATE plain SET k = k + 2 WHERE k = 1;
ROLLBACK;

-- case: a row that changes its partition gets the key that the new one's trigger sets
BEGIN;
CREATE TABLE staged (k int, stage int) PARTITION BY LIST (stage);
CREATE TABLE staged_1 PARTITION OF staged FOR VALUES IN (1);
CREATE TABLE staged_2 PARTITION OF staged FOR VALUES IN (2);
SELECT create_distributed_table('staged', 'k'); -- cluster
CREATE FUNCTION archive_key() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.k := NEW.k + 100; RETURN NEW; END $$;
CREATE TRIGGER a BEFORE INSERT ON staged_2 FOR EACH ROW EXECUTE FUNCTION archive_key();
INSERT INTO staged SELECT i, 1 FROM generate_series(1, 12) i;
UPDATE staged SET stage = 2 WHERE k = 1;
UPDATE staged SET stage = 2 WHERE k < 10;
SELECT k, stage, (SELECT count(*) FROM staged s WHERE s.k = staged.k) FROM staged ORDER BY k;
SELECT stage FROM staged WHERE k = 103;
ROLLBACK;
