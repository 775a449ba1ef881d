CREATE TABLE sales (k int, item text COLLATE "C", price numeric(6, 2));
CREATE TABLE rates (item text, rate int);
SELECT create_distributed_table('sales', 'k'), create_reference_table('rates'); -- cluster
INSERT INTO sales SELECT i, 'i' || i % 3, i FROM generate_series(1, 20) i;
INSERT INTO rates VALUES ('i0', 1), ('i1', 2);
CREATE TABLE totals (name) WITH (fillfactor = 70) AS SELECT item, sum(price), extract(year FROM date '2020-01-01'), 'x' AS x FROM sales GROUP BY 1 WITH DATA /* c */;
SELECT * FROM totals ORDER BY 1;
CREATE TABLE IF NOT EXISTS totals AS SELECT 1;
CREATE TABLE totals AS SELECT 1;
CREATE TABLE shell AS TABLE sales WITH NO DATA;
CREATE TABLE listed AS VALUES (1, 'a'), (2, 'b');
CREATE TABLE bare AS SELECT FROM generate_series(1, 2);
CREATE TABLE broken AS SELECT nothing FROM sales;
CREATE TABLE broken AS SELECT 1 / (k - 7) FROM sales;
SELECT to_regclass('broken');
SELECT k INTO UNLOGGED united FROM sales WHERE k < 3 UNION SELECT 99 ORDER BY 1;
SELECT * FROM united ORDER BY 1;
CREATE TABLE moved AS WITH gone AS (DELETE FROM listed RETURNING *) SELECT * FROM gone;
SELECT (SELECT count(*) FROM listed), (SELECT count(*) FROM moved);
CREATE MATERIALIZED VIEW rated AS SELECT name, rate AS sales FROM totals JOIN rates ON item = name;
CREATE UNIQUE INDEX ON rated (name);
UPDATE rates SET rate = rate * 10;
SELECT * FROM rated ORDER BY 1;
REFRESH MATERIALIZED VIEW CONCURRENTLY rated;
SELECT * FROM rated ORDER BY 1;
CREATE VIEW all_sales AS SELECT * FROM sales;
CREATE MATERIALIZED VIEW frozen AS SELECT count(*) FROM all_sales;
CREATE MATERIALIZED VIEW later AS SELECT count(*) FROM shell;
SELECT create_distributed_table('shell', 'k'); -- cluster
REFRESH MATERIALIZED VIEW later;
REFRESH MATERIALIZED VIEW later WITH NO DATA;
CREATE TABLE arrivals (k int);
SELECT create_distributed_table('arrivals', 'k'); -- cluster
WITH added AS (INSERT INTO arrivals VALUES (1), (6) RETURNING k) SELECT * INTO receipts FROM added;
SELECT * FROM arrivals JOIN receipts USING (k) ORDER BY 1;
