-- Syntax that the deparser's library does not print as it is.
CREATE TABLE item (id int PRIMARY KEY, kind int);
SELECT create_distributed_table('item', 'id'); -- cluster
INSERT INTO item SELECT i, i % 3 FROM generate_series(1, 8) i;

-- case: NULLIF in FROM
SELECT n, count(*) FROM item, LATERAL nullif(kind, 0) n GROUP BY 1 ORDER BY 1;

-- case: a function of a number, written as its field
SELECT sum(id) FROM item WHERE id > (5).abs;
SELECT sum(id) FROM item WHERE id > (6).abs;
