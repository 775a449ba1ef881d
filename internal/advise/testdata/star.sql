-- Facts and dimensions, one of them large, with and without declared foreign keys.
CREATE TABLE dim_date (date_key int PRIMARY KEY, day date NOT NULL UNIQUE);
CREATE TABLE category (id int PRIMARY KEY);
CREATE TABLE product (id int PRIMARY KEY, category_id int NOT NULL REFERENCES category);
CREATE TABLE store (id int PRIMARY KEY);
CREATE TABLE customer (id int PRIMARY KEY);
CREATE TABLE currency (code char(3) PRIMARY KEY);
CREATE TABLE sales (id bigint PRIMARY KEY, date_key int NOT NULL, product_id int NOT NULL REFERENCES product,
    store_id int NOT NULL REFERENCES store, customer_id int NOT NULL REFERENCES customer, amount numeric);
CREATE TABLE stock (date_key int NOT NULL, product_id int NOT NULL REFERENCES product, store_id int NOT NULL REFERENCES store,
    PRIMARY KEY (date_key, product_id, store_id));
INSERT INTO dim_date VALUES (1, '2024-01-01');
INSERT INTO category VALUES (1);
INSERT INTO product SELECT i, 1 FROM generate_series(1, 50) i;
INSERT INTO store VALUES (1), (2);
INSERT INTO customer SELECT generate_series(1, 100000);
INSERT INTO sales SELECT i, 1, 1 + i % 50, 1, i FROM generate_series(1, 500) i;
INSERT INTO stock SELECT 1, p.id, s.id FROM product p, store s;
