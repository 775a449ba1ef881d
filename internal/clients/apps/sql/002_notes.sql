ALTER TABLE orders ADD tags text[] NOT NULL DEFAULT '{}', ADD details jsonb;
ALTER TABLE shops ALTER name TYPE varchar(40);
CREATE INDEX ON orders (shop_id, status);
CREATE VIEW takings AS
SELECT s.name, count(*) AS orders, sum(quantity * price) AS total
FROM shops s JOIN orders o ON o.shop_id = s.id JOIN products p ON p.id = product_id GROUP BY s.id;
