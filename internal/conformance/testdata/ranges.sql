-- Range and append distribution.
CREATE TABLE orders (shop int, id int, total numeric(8,2), PRIMARY KEY (shop, id));
CREATE TABLE lines (shop int, id int, item text, FOREIGN KEY (shop, id) REFERENCES orders ON UPDATE CASCADE);
CREATE TYPE tier AS ENUM ('low', 'mid', 'high');
CREATE TABLE tiers (t tier NOT NULL, n int);
CREATE TABLE names (name varchar(10) COLLATE "und-x-icu" PRIMARY KEY, n int);
CREATE TABLE ticks (at timestamptz NOT NULL, price numeric NOT NULL) PARTITION BY RANGE (price);
CREATE TABLE ticks_low PARTITION OF ticks FOR VALUES FROM (MINVALUE) TO (10);
CREATE TABLE ticks_high PARTITION OF ticks DEFAULT;
CREATE TABLE prices (price numeric PRIMARY KEY);
CREATE TABLE logs (id serial, day date, level int NOT NULL DEFAULT 1 CHECK (level < 9), twice int GENERATED ALWAYS AS (level * 2) STORED);
CREATE INDEX ON logs (level);
INSERT INTO prices SELECT i / 4.0 FROM generate_series(-8, 8) i;
SELECT create_distributed_table('orders', 'shop', 'range'), create_distributed_table('lines', 'shop', 'range', colocate_with => 'orders'); -- cluster
SELECT master_create_empty_shard('orders') FROM generate_series(1, 3); -- cluster
UPDATE pg_dist_shard s SET shardminvalue = i * 10 - 9, shardmaxvalue = i * 10 FROM (SELECT shardid, row_number() OVER (ORDER BY shardid) i FROM pg_dist_shard WHERE logicalrelid = 'orders'::regclass) n WHERE n.shardid = s.shardid; -- cluster
SELECT create_distributed_table('tiers', 't', 'range'), create_distributed_table('names', 'name', 'range'), create_distributed_table('ticks', 'at', 'range'); -- cluster
SELECT sherd_create_value_range('tiers', 'low'), sherd_create_range('tiers', 'mid', NULL); -- cluster
SELECT sherd_create_range('names', NULL, 'b'), sherd_create_range('names', 'b', 'C'), sherd_create_range('names', 'C', NULL); -- cluster
SELECT sherd_create_range('ticks', NULL, '2020-01-02'), sherd_create_range('ticks', '2020-01-02', '2020-01-03'), sherd_create_range('ticks', '2020-01-03', NULL); -- cluster
SELECT create_distributed_table('prices', 'price', 'range'); -- cluster
SELECT sherd_split_range('prices', 0.50, 2); -- cluster
SELECT create_distributed_table('logs', 'day', 'append'); -- cluster
INSERT INTO orders SELECT i % 30 + 1, i, i * 1.5 FROM generate_series(1, 90) i;
INSERT INTO lines SELECT shop, id, 'item ' || id % 4 FROM orders;
INSERT INTO tiers VALUES ('low', 1), ('mid', 2), ('high', 3);
COPY names FROM STDIN;
a	1
B	2
b	3
c	4
C	5
é	6
\.
INSERT INTO ticks SELECT '2020-01-01'::timestamptz + i * interval '6 hours', i FROM generate_series(0, 15) i;
COPY logs (day, level) FROM STDIN;
2020-01-01	1
2020-01-03	2
\.
COPY logs (day) FROM STDIN;
2020-01-02
2020-01-05
\N
\.
COPY logs (day, level) FROM STDIN;
2020-01-03	3
\.
INSERT INTO logs (day) VALUES ('2020-01-03');

-- case: inequalities find their rows at every bound
SELECT i, (SELECT count(*) FROM orders WHERE shop < i) FROM generate_series(9, 12) i ORDER BY 1;
SELECT count(*) FROM orders WHERE shop > 10 AND shop <= 20;
SELECT count(*) FROM orders WHERE shop >= 10 AND 11 > shop;
SELECT count(*) FROM orders WHERE shop BETWEEN 20 AND 21;
SELECT count(*) FROM orders WHERE shop > 5000000000 OR shop < 2;
SELECT count(*) FROM orders WHERE shop < 10.5;
SELECT count(*) FROM orders WHERE shop > NULL;
SELECT count(*), max(id) FROM orders WHERE shop = 99;
SELECT * FROM tiers WHERE t > 'low' ORDER BY t;
SELECT * FROM tiers WHERE t = 'high';
SELECT * FROM names WHERE name >= 'b' AND name < 'C' ORDER BY name;
SELECT * FROM names WHERE name < 'b' COLLATE "C" ORDER BY name;
SELECT * FROM names WHERE name IN ('B', 'é', 'C') ORDER BY name;
SELECT sum(price) FROM ticks WHERE at >= '2020-01-02' AND at < '2020-01-03 00:00+00';
SELECT sum(price) FROM ticks WHERE at <= '2020-01-02'::date;
SELECT sum(price) FROM ticks WHERE at > now() - interval '100 years';
SELECT * FROM prices WHERE price BETWEEN 0.25 AND 0.5 ORDER BY 1;
SELECT * FROM prices WHERE price = 0.500;

-- case: joins, on the key and off it
SELECT o.shop, count(*), sum(total) FROM orders o JOIN lines l USING (shop, id) WHERE o.shop BETWEEN 9 AND 12 GROUP BY 1 ORDER BY 1;
SELECT n.name, count(*) FROM names n JOIN orders o ON o.shop = n.n * 5 GROUP BY 1 ORDER BY 1;
SELECT t.t, o.id FROM tiers t LEFT JOIN orders o ON o.shop = t.n ORDER BY 1, 2;

-- case: a key changes its range
BEGIN;
UPDATE orders SET shop = shop + 10 WHERE shop IN (5, 15);
SELECT * FROM lines WHERE shop IN (5, 15, 25) ORDER BY 1, 2;
UPDATE ticks SET at = at + interval '1 day', price = price + 5;
SELECT * FROM ticks WHERE at >= '2020-01-03' ORDER BY 1;
ROLLBACK;

-- case: the shards of an append-distributed table overlap
SELECT * FROM logs ORDER BY id;
SELECT day, count(*), count(DISTINCT level) FROM ONLY logs GROUP BY 1 ORDER BY 1;
SELECT a.id, b.id FROM logs a JOIN logs b USING (day) ORDER BY 1, 2;
SELECT id FROM logs WHERE day = '2020-01-03' ORDER BY 1;
SELECT id FROM logs WHERE day IS NULL;
SELECT count(DISTINCT day) FROM logs;

-- case: it is written and altered like any other [unordered]
BEGIN;
UPDATE logs SET level = level + 1 WHERE day > '2020-01-02' RETURNING *;
DELETE FROM logs WHERE id IN (SELECT min(id) FROM logs GROUP BY day HAVING count(*) > 1);
MERGE INTO logs USING (VALUES (1), (77)) v (n) ON id = n WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id) VALUES (n);
ALTER TABLE logs DROP twice, ADD note text DEFAULT 'n';
ALTER TABLE logs ADD twice int;
ALTER TABLE logs RENAME level TO grade;
CREATE INDEX ON logs (note);
COPY logs TO STDOUT;
SELECT undistribute_table('logs'); -- cluster
TABLE logs;
ROLLBACK;

-- case: a load obeys the table's constraints [error]
COPY logs (day, level) FROM STDIN;
2020-02-01	9
\.

-- case: TRUNCATE and DROP take the shards along
BEGIN;
TRUNCATE logs;
TABLE logs;
ROLLBACK;
BEGIN;
DROP TABLE logs, lines, orders, tiers;
ROLLBACK;

-- case: keys that are drawn or computed
CREATE TABLE tickets (id serial PRIMARY KEY, note text);
CREATE TABLE days (day date NOT NULL DEFAULT current_date, n int);
SELECT create_distributed_table('tickets', 'id', 'range'), create_distributed_table('days', 'day', 'range'); -- cluster
SELECT sherd_create_range('tickets', NULL, 4), sherd_create_range('tickets', 4, 9), sherd_create_range('tickets', 9, NULL); -- cluster
SELECT sherd_create_range('days', NULL, current_date - 3), sherd_create_range('days', current_date - 3, current_date + 3), sherd_create_range('days', current_date + 3, NULL); -- cluster
INSERT INTO tickets (note) VALUES ('a') RETURNING id;
INSERT INTO tickets (note) VALUES ('b'), ('c'), ('d'), ('e'), ('f') RETURNING id;
INSERT INTO tickets (note) VALUES ('g'), ('h') ON CONFLICT (id) DO UPDATE SET note = 'again';
INSERT INTO tickets (note) SELECT 'i' FROM generate_series(1, 3);
COPY tickets (note) FROM STDIN;
j
k
\.
INSERT INTO tickets VALUES (length('B'::text) - 5, 'l'), (nextval('tickets_id_seq') + 20, 'm'), ((random() * 0)::int, 'n');
MERGE INTO tickets USING (VALUES ('o')) v (note) ON false WHEN NOT MATCHED THEN INSERT (note) VALUES (v.note);
UPDATE tickets SET id = nextval('tickets_id_seq') WHERE id = 1;
SELECT * FROM tickets ORDER BY id;
INSERT INTO days (n) VALUES (1);
INSERT INTO days VALUES (DEFAULT, 2), (current_date - 9, 3), (current_date + 9, 4), (to_date('2001', 'YYYY'), 5);
SELECT array_agg(n ORDER BY n) FROM days WHERE day BETWEEN current_date - 1 AND current_date + 1;
SELECT count(*) FROM days;
DROP TABLE tickets, days;
