CREATE TYPE status AS ENUM ('new', 'paid', 'shipped');
CREATE TABLE products (id int PRIMARY KEY, name text NOT NULL, price numeric(8, 2) NOT NULL);
CREATE TABLE shops (id int PRIMARY KEY, name text NOT NULL, balance numeric(10, 2) NOT NULL DEFAULT 100 CHECK (balance >= 0));
CREATE TABLE orders (
    shop_id int NOT NULL,
    id bigserial,
    product_id int NOT NULL,
    quantity int NOT NULL,
    status status NOT NULL DEFAULT 'new',
    placed timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (shop_id, id)
);
SELECT create_reference_table('products');
SELECT create_distributed_table('shops', 'id');
SELECT create_distributed_table('orders', 'shop_id', colocate_with => 'shops');
ALTER TABLE orders ADD FOREIGN KEY (shop_id) REFERENCES shops ON DELETE CASCADE, ADD FOREIGN KEY (product_id) REFERENCES products;
INSERT INTO products VALUES (1, 'tea', 3.5), (2, 'café', 4.25), (3, 'cocoa', 5);
