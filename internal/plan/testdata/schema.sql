CREATE TABLE shops (shop int PRIMARY KEY, name text, plan int);
CREATE TABLE orders (shop int, id bigserial, buyer int, total numeric, status text, at timestamptz DEFAULT now(), PRIMARY KEY (shop, id));
CREATE TABLE items (shop int, order_id bigint, sku int, qty int);
CREATE TABLE daily (shop int, day date, revenue numeric, PRIMARY KEY (shop, day));
CREATE TABLE buyers (buyer int PRIMARY KEY, country text, spent numeric);
CREATE TABLE plans (plan int PRIMARY KEY, label text);
CREATE TABLE notes (shop int, note text);
SELECT create_distributed_table('shops', 'shop');
SELECT create_distributed_table(t, 'shop', colocate_with => 'shops') FROM unnest('{orders,items,daily}'::regclass[]) t;
SELECT create_distributed_table('buyers', 'buyer', colocate_with => 'none');
SELECT create_reference_table('plans');
CREATE VIEW revenue AS SELECT shop, sum(total) AS total FROM orders GROUP BY shop;
CREATE VIEW by_status AS SELECT status, count(*) AS n FROM orders JOIN plans ON plan = 1 GROUP BY status;
CREATE FUNCTION order_count() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM orders';
INSERT INTO shops SELECT i, 'shop', i % 3 FROM generate_series(1, 50) i;
INSERT INTO orders (shop, buyer, total) SELECT i % 50, i % 200, i FROM generate_series(1, 10000) i;
INSERT INTO items SELECT i % 50, i, i % 7, 1 FROM generate_series(1, 10000) i;
INSERT INTO buyers SELECT i, 'c' || i % 5 FROM generate_series(1, 200) i;
ANALYZE shops, orders, items, daily, buyers, plans, notes
