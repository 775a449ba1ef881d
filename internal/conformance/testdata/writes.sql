-- A storefront platform: writes that touch many shops, and what they leave behind.
-- CSV input uses \copy, which sends COPY FROM STDIN: a psql older than 18 cannot end inline CSV data on PostgreSQL 18.
CREATE TABLE currencies (code text PRIMARY KEY, rate numeric(8,4) NOT NULL);
CREATE TABLE shops (shop_id int PRIMARY KEY, name text NOT NULL, currency text NOT NULL, balance numeric(12,2) NOT NULL DEFAULT 0 CHECK (balance >= 0));
CREATE TABLE orders (shop_id int, id int, buyer_id int, total numeric(10,2) NOT NULL DEFAULT 0 CHECK (total >= 0),
  status text NOT NULL DEFAULT 'cart', placed date DEFAULT '2024-01-01', note text, PRIMARY KEY (shop_id, id));
CREATE TABLE items (shop_id int, order_id int, n int, sku text, qty int, PRIMARY KEY (shop_id, order_id, n),
  FOREIGN KEY (shop_id, order_id) REFERENCES orders ON DELETE CASCADE);
CREATE TABLE buyers (buyer_id int PRIMARY KEY, spent numeric(12,2) NOT NULL DEFAULT 0, banned bool NOT NULL DEFAULT false);
CREATE TABLE daily (shop_id int, day date, orders int, revenue numeric(12,2), PRIMARY KEY (shop_id, day));
CREATE TABLE imports (line int, body text, shop_id int, qty int DEFAULT 1, tag text DEFAULT 'none');
CREATE TABLE outbox (id int PRIMARY KEY, shop_id int, message text);
SELECT create_reference_table('currencies'); -- cluster
SELECT create_distributed_table('shops', 'shop_id'); -- cluster
SELECT create_distributed_table('orders', 'shop_id', colocate_with => 'shops'); -- cluster
SELECT create_distributed_table('items', 'shop_id', colocate_with => 'shops'); -- cluster
SELECT create_distributed_table('daily', 'shop_id', colocate_with => 'shops'); -- cluster
SELECT create_distributed_table('imports', 'shop_id', colocate_with => 'shops'); -- cluster
SELECT create_distributed_table('buyers', 'buyer_id', colocate_with => 'none'); -- cluster
INSERT INTO currencies VALUES ('eur', 1.1), ('gbp', 1.25), ('usd', 1);
INSERT INTO shops SELECT s, 'shop ' || s, (ARRAY['eur', 'gbp', 'usd'])[s % 3 + 1], s * 10 FROM generate_series(1, 16) s;
INSERT INTO orders SELECT s, o, (s * 5 + o * 3) % 13 + 1, (s * 37 + o * 53) % 200 + 0.25, (ARRAY['cart', 'paid', 'sent'])[(s + o) % 3 + 1], date '2024-01-01' + o % 3
FROM generate_series(1, 16) s, generate_series(1, 8) o;
INSERT INTO items SELECT shop_id, id, n, 'sku' || (shop_id + id * n) % 7, (shop_id + n) % 4 + 1 FROM orders, generate_series(1, 3) n WHERE n <= (shop_id + id) % 4;
INSERT INTO buyers SELECT b, 0, b % 5 = 0 FROM generate_series(1, 12) b;

-- case: multi-row INSERT across shops returns rows in the order written
BEGIN;
INSERT INTO orders (id, shop_id, total, status) VALUES (20, 9, 1.005, DEFAULT), (21, 2, DEFAULT, 'paid'), (22, '14', 3, 'sent'), (23, 2 + 4, 4, DEFAULT), (24, 1, 5, DEFAULT), (25, 9, 6, DEFAULT) RETURNING *;
SELECT id FROM orders WHERE shop_id = 14 AND id > 8;
SELECT id FROM orders WHERE shop_id = 6 AND id > 8;
ROLLBACK;

-- case: the key is routed by its stored value, after defaults and rounding
CREATE TABLE hits (shop_id int DEFAULT 11, what text);
SELECT create_distributed_table('hits', 'shop_id'); -- cluster
INSERT INTO hits (what) VALUES ('default');
INSERT INTO hits VALUES (2.6, 'rounded'), (DEFAULT, 'keyword'), (length('abcdef'), 'function'), (8::bigint, 'wide');
SELECT what FROM hits WHERE shop_id = 11 ORDER BY what;
SELECT what FROM hits WHERE shop_id = 3;
SELECT what FROM hits WHERE shop_id = 6;
SELECT what FROM hits WHERE shop_id = 8;

-- case: multi-shop upsert, and the same row hit twice [error]
BEGIN;
INSERT INTO shops VALUES (1, 'one', 'usd', 5), (30, 'thirty', 'eur', 7), (2, 'two', 'usd', 9), (31, 'x', 'gbp', 1), (6, 'six', 'usd', 2)
ON CONFLICT (shop_id) DO UPDATE SET balance = shops.balance + excluded.balance;
SELECT * FROM shops WHERE shop_id IN (1, 2, 6, 30, 31) ORDER BY 1;
INSERT INTO shops VALUES (3, 'a', 'usd'), (4, 'b', 'usd'), (3, 'c', 'usd') ON CONFLICT (shop_id) DO UPDATE SET name = excluded.name;
ROLLBACK;

-- case: bulk insert from parallel arrays and from a JSON payload
BEGIN;
INSERT INTO orders (shop_id, id, total) SELECT * FROM unnest('{1,2,3,6,9}'::int[], '{50,51,52,53,54}'::int[], '{1.5,2.5,3.5,4.5,5.5}'::numeric[]);
INSERT INTO orders (shop_id, id, note) SELECT * FROM jsonb_to_recordset('[{"s": 12, "i": 60, "n": "gift"}, {"s": 5, "i": 61}]') AS r (s int, i int, n text);
SELECT s.name, o.id, o.total, o.note FROM orders o JOIN shops s USING (shop_id) WHERE id >= 50 ORDER BY o.id;
ROLLBACK;

-- case: serial counts 1, 2, 3 across shops, with currval and lastval
CREATE TABLE coupons (id serial, shop_id int, code text, PRIMARY KEY (shop_id, id));
SELECT create_distributed_table('coupons', 'shop_id'); -- cluster
INSERT INTO coupons (shop_id, code) VALUES (1, 'a') RETURNING id;
INSERT INTO coupons (shop_id, code) VALUES (2, 'b') RETURNING id;
INSERT INTO coupons (shop_id, code) VALUES (6, 'c'), (3, 'd'), (9, 'e'), (1, 'f');
SELECT currval('coupons_id_seq'), lastval(), currval(pg_get_serial_sequence('coupons', 'id'));
INSERT INTO coupons (shop_id, code) SELECT shop_id, name FROM shops WHERE shop_id > 12 ORDER BY shop_id DESC;
SELECT * FROM coupons ORDER BY id;

-- case: setval after an import, and rollback does not return numbers
CREATE TABLE refunds (id bigserial, shop_id int);
SELECT create_distributed_table('refunds', 'shop_id'); -- cluster
INSERT INTO refunds SELECT s * 10, s FROM generate_series(1, 12) s;
SELECT setval('refunds_id_seq', (SELECT max(id) FROM refunds));
BEGIN;
INSERT INTO refunds (shop_id) VALUES (2) RETURNING id;
ROLLBACK;
INSERT INTO refunds (shop_id) VALUES (3) RETURNING id;
SELECT setval('refunds_id_seq', max(id) + 100, false) FROM refunds;
INSERT INTO refunds (shop_id) VALUES (6) RETURNING id;

-- case: ALTER SEQUENCE RESTART and INCREMENT
CREATE TABLE receipts (id bigserial, shop_id int);
SELECT create_distributed_table('receipts', 'shop_id'); -- cluster
INSERT INTO receipts (shop_id) VALUES (1), (2);
ALTER SEQUENCE receipts_id_seq RESTART WITH 1000 INCREMENT BY 5;
INSERT INTO receipts (shop_id) VALUES (3), (6), (9);
SELECT * FROM receipts ORDER BY id;

-- case: identity columns, OVERRIDING and the ALWAYS guard [error]
CREATE TABLE labels (shop_id int, id bigint GENERATED ALWAYS AS IDENTITY (START WITH 100), name text);
SELECT create_distributed_table('labels', 'shop_id'); -- cluster
INSERT INTO labels (shop_id, name) VALUES (1, 'a'), (2, 'b'), (6, 'c');
INSERT INTO labels VALUES (3, 7, 'refused');
INSERT INTO labels OVERRIDING SYSTEM VALUE VALUES (3, 7, 'forced');
INSERT INTO labels OVERRIDING USER VALUE VALUES (9, 8, 'ignored');
UPDATE labels SET id = 1 WHERE shop_id = 1;
SELECT * FROM labels ORDER BY id;

-- case: the key itself is a serial, and a child row uses currval
CREATE TABLE signups (id bigserial PRIMARY KEY, name text);
CREATE TABLE signup_steps (signup_id bigint, step text);
SELECT create_distributed_table('signups', 'id'); -- cluster
SELECT create_distributed_table('signup_steps', 'signup_id', colocate_with => 'signups'); -- cluster
INSERT INTO signups (name) SELECT 'n' || i FROM generate_series(1, 10) i;
INSERT INTO signups DEFAULT VALUES RETURNING id;
INSERT INTO signup_steps VALUES (currval('signups_id_seq'), 'welcome');
SELECT name FROM signups WHERE id = 7;
SELECT * FROM signups s JOIN signup_steps t ON t.signup_id = s.id;

-- case: a random uuid key is stored where it is later looked for
CREATE TABLE carts (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), n int);
SELECT create_distributed_table('carts', 'id'); -- cluster
INSERT INTO carts (n) SELECT generate_series(1, 40);
INSERT INTO carts (n) VALUES (41), (42);
INSERT INTO carts (n) VALUES (43) RETURNING id AS fresh \gset
SELECT n FROM carts WHERE id = :'fresh';
SELECT id AS older FROM carts WHERE n = 17 \gset
UPDATE carts SET n = 170 WHERE id = :'older' RETURNING n;
SELECT count(DISTINCT id), sum(n) FROM carts;

-- case: stored generated columns follow INSERT, UPDATE and COPY
CREATE TABLE prices (net numeric(8,2), gross numeric(8,2) GENERATED ALWAYS AS (net * 1.2) STORED, shop_id int);
SELECT create_distributed_table('prices', 'shop_id'); -- cluster
INSERT INTO prices (shop_id, net) SELECT shop_id, balance FROM shops WHERE shop_id < 7;
INSERT INTO prices VALUES (9.99, DEFAULT, 9) RETURNING *;
COPY prices FROM STDIN;
2.50	13
\.
UPDATE prices SET net = net + 1 WHERE shop_id % 2 = 0;
SELECT * FROM prices ORDER BY shop_id;

-- case: co-located INSERT SELECT from the table being written
BEGIN;
INSERT INTO orders (shop_id, id, total, note) SELECT shop_id, id + 100, total * c.rate, c.code FROM orders JOIN shops s USING (shop_id) JOIN currencies c ON c.code = s.currency WHERE status = 'sent';
SELECT note, status, count(*), sum(total) FROM orders WHERE id > 100 GROUP BY 1, 2 ORDER BY 1;
ROLLBACK;

-- case: INSERT SELECT that moves rows to other shops reads only the old rows
BEGIN;
INSERT INTO orders (shop_id, id, total) SELECT shop_id % 16 + 1, id + 100, total FROM orders;
SELECT s.shop_id, count(*), sum(total) FROM orders o JOIN shops s USING (shop_id) WHERE id > 100 GROUP BY 1 ORDER BY 1;
ROLLBACK;

-- case: repartitioned upsert from shops to buyers
BEGIN;
INSERT INTO buyers (buyer_id, spent) SELECT buyer_id, sum(total) FROM orders WHERE status <> 'cart' GROUP BY 1
ON CONFLICT (buyer_id) DO UPDATE SET spent = excluded.spent WHERE NOT buyers.banned;
SELECT * FROM buyers ORDER BY 1;
SELECT spent FROM buyers WHERE buyer_id = 13;
ROLLBACK;

-- case: incremental rollup upsert run twice
BEGIN;
INSERT INTO daily SELECT shop_id, placed, count(*), sum(total) FROM orders WHERE id <= 2 GROUP BY 1, 2;
INSERT INTO daily AS d SELECT shop_id, placed, count(*), sum(total) FROM orders WHERE id > 2 GROUP BY 1, 2
ON CONFLICT (shop_id, day) DO UPDATE SET orders = d.orders + excluded.orders, revenue = d.revenue + excluded.revenue;
SELECT day, count(*), sum(orders) AS orders, sum(revenue) AS revenue FROM daily GROUP BY 1 ORDER BY 1;
ROLLBACK;

-- case: multi-shard UPDATE joined to co-located and reference tables [unordered]
BEGIN;
UPDATE orders o SET total = o.total * c.rate, note = s.name FROM shops s JOIN currencies c ON c.code = s.currency
WHERE s.shop_id = o.shop_id AND o.id = 1 RETURNING o.shop_id, o.total, o.note, c.code;
UPDATE shops s SET (balance, name) = (SELECT sum(total), 'top ' || max(total) FROM orders o WHERE o.shop_id = s.shop_id) RETURNING *;
ROLLBACK;

-- case: UPDATE and DELETE joined off the key
BEGIN;
UPDATE orders o SET status = 'held' FROM buyers b WHERE b.buyer_id = o.buyer_id AND b.banned;
DELETE FROM buyers b USING orders o WHERE o.buyer_id = b.buyer_id AND o.total > 190;
SELECT status, count(*) FROM orders GROUP BY 1 ORDER BY 1;
SELECT array_agg(buyer_id ORDER BY buyer_id) FROM buyers;
ROLLBACK;

-- case: UPDATE against a global aggregate of the same table
BEGIN;
UPDATE orders SET total = (SELECT round(avg(total), 2) FROM orders) WHERE total > (SELECT avg(total) FROM orders);
SELECT max(total), sum(total) FROM orders;
ROLLBACK;

-- case: batched purge with a global LIMIT, cascading to items
BEGIN;
DELETE FROM orders WHERE (shop_id, id) IN (SELECT shop_id, id FROM orders ORDER BY total, shop_id, id LIMIT 25);
DELETE FROM orders o WHERE NOT EXISTS (SELECT FROM items i WHERE i.shop_id = o.shop_id AND i.order_id = o.id);
SELECT (SELECT count(*) FROM orders) AS orders, (SELECT min(total) FROM orders) AS smallest, (SELECT count(*) FROM items) AS items;
ROLLBACK;

-- case: bulk UPDATE from a VALUES list
BEGIN;
UPDATE orders o SET note = v.note FROM (VALUES (1, 2, 'a'), (2, 3, 'b'), (6, 1, 'c'), (13, 8, 'd'), (99, 1, 'e')) v (shop, id, note) WHERE (o.shop_id, o.id) = (v.shop, v.id);
SELECT shop_id, id, note FROM orders WHERE note IS NOT NULL ORDER BY 1;
ROLLBACK;

-- case: UPDATE with volatile and stable functions of each row
BEGIN;
UPDATE orders SET note = to_char(placed, 'Mon DD') || ' ' || gen_random_uuid(), placed = coalesce(placed, current_date);
SELECT left(note, 6) AS day, count(*), count(DISTINCT note) AS notes FROM orders GROUP BY 1 ORDER BY 1;
ROLLBACK;

-- case: changing the key of one row, then of every row
BEGIN;
INSERT INTO imports (line, shop_id) SELECT i, i % 12 + 1 FROM generate_series(1, 36) i;
UPDATE imports SET shop_id = 2, body = 'moved' WHERE shop_id = 1 AND line = 12 RETURNING *;
UPDATE imports SET shop_id = shop_id + 1, qty = qty + 1;
SELECT line, body, qty FROM imports WHERE shop_id = 3 ORDER BY line;
SELECT s.shop_id, sum(i.line) FROM imports i JOIN shops s USING (shop_id) GROUP BY 1 ORDER BY 1;
ROLLBACK;

-- case: saving a whole row writes the key unchanged, and a colliding key is rejected [error]
BEGIN;
UPDATE shops SET shop_id = 4, name = 'saved', currency = 'eur', balance = 1 WHERE shop_id = 4 RETURNING *;
UPDATE shops SET shop_id = 2 WHERE shop_id = 1;
ROLLBACK;
SELECT * FROM shops WHERE shop_id IN (1, 2, 4) ORDER BY 1;

-- case: co-located MERGE that updates, deletes and inserts
BEGIN;
INSERT INTO daily SELECT shop_id, '2024-01-02', 0, 0 FROM shops WHERE shop_id % 2 = 0;
MERGE INTO daily d USING (SELECT shop_id, placed, count(*) AS n, sum(total) AS t FROM orders WHERE placed = '2024-01-02' GROUP BY 1, 2) s
ON d.shop_id = s.shop_id AND d.day = s.placed
WHEN MATCHED AND s.t < 280 THEN DELETE WHEN MATCHED THEN UPDATE SET orders = s.n, revenue = s.t
WHEN NOT MATCHED THEN INSERT VALUES (s.shop_id, s.placed, -s.n, s.t);
SELECT * FROM daily ORDER BY 1;
ROLLBACK;

-- case: MERGE from a source with another key, and into a reference table
BEGIN;
MERGE INTO buyers b USING (SELECT buyer_id, max(total) AS t FROM orders GROUP BY 1) s ON b.buyer_id = s.buyer_id
WHEN MATCHED AND b.banned THEN DO NOTHING WHEN MATCHED THEN UPDATE SET spent = s.t WHEN NOT MATCHED THEN INSERT (buyer_id, spent) VALUES (s.buyer_id, s.t);
SELECT * FROM buyers ORDER BY 1;
MERGE INTO currencies c USING (VALUES ('eur', 1.2), ('chf', 1.15)) v (code, rate) ON c.code = v.code
WHEN MATCHED THEN UPDATE SET rate = v.rate WHEN NOT MATCHED THEN INSERT VALUES (v.code, v.rate);
SELECT c.code, c.rate, count(*) FROM shops CROSS JOIN currencies c GROUP BY 1, 2 ORDER BY 1;
ROLLBACK;

-- case: data-modifying CTEs insert a parent with its children and archive rows
BEGIN;
WITH o AS (INSERT INTO orders (shop_id, id) VALUES (3, 70), (2, 71), (9, 72) RETURNING shop_id, id)
INSERT INTO items SELECT shop_id, id, n, 'new', n FROM o, generate_series(1, 2) n;
WITH gone AS (DELETE FROM items WHERE sku = 'new' OR qty = 4 RETURNING *), kept AS (INSERT INTO imports (shop_id, line, body, qty) SELECT shop_id, order_id, sku, qty FROM gone RETURNING body, qty)
SELECT body, count(*), sum(qty) FROM kept GROUP BY 1 ORDER BY 1;
ROLLBACK;

-- case: the outer query does not see what its CTE wrote
BEGIN;
WITH paid AS (UPDATE shops SET balance = balance + 1000 RETURNING balance)
SELECT (SELECT sum(balance) FROM paid) AS after, (SELECT sum(balance) FROM shops) AS before;
WITH unread AS (DELETE FROM items WHERE qty = 1) SELECT count(*) AS still_visible FROM items;
SELECT count(*) FROM items;
ROLLBACK;

-- case: reference rows with serial and stable defaults agree on every copy
CREATE TABLE carriers (id serial PRIMARY KEY, name text, added timestamptz DEFAULT now());
SELECT create_reference_table('carriers'); -- cluster
INSERT INTO carriers (name) VALUES ('post'), ('bike');
INSERT INTO carriers (name) SELECT 'van ' || code FROM currencies ORDER BY code;
UPDATE carriers SET added = now() WHERE id = 2;
SELECT c.id, c.name, count(*) AS shops, count(DISTINCT c.added) AS versions FROM shops CROSS JOIN carriers c GROUP BY 1, 2 ORDER BY 1;

-- case: reference rows with volatile values agree on every copy
CREATE TABLE hooks (id int PRIMARY KEY, secret uuid DEFAULT gen_random_uuid(), at timestamptz DEFAULT clock_timestamp());
SELECT create_reference_table('hooks'); -- cluster
INSERT INTO hooks (id) VALUES (1), (2);
INSERT INTO hooks (id) SELECT generate_series(3, 4);
SELECT h.id, count(DISTINCT secret) AS secrets, count(DISTINCT at) AS times FROM shops CROSS JOIN hooks h GROUP BY 1 ORDER BY 1;
UPDATE hooks SET secret = gen_random_uuid(), at = clock_timestamp();
SELECT count(*), count(DISTINCT secret) AS secrets, count(DISTINCT (h.id, at)) AS times FROM shops CROSS JOIN hooks h;

-- case: reference table updated from distributed data
BEGIN;
UPDATE currencies c SET rate = s.n FROM (SELECT currency, sum(shop_id) AS n FROM shops GROUP BY 1) s WHERE s.currency = c.code;
SELECT s.shop_id, c.rate FROM shops s JOIN currencies c ON c.code = s.currency ORDER BY 1;
ROLLBACK;

-- case: local and distributed writes commit and roll back together
CREATE TABLE sent_log (shop_id int, what text);
CREATE TABLE payouts (shop_id int, cents int);
SELECT create_distributed_table('payouts', 'shop_id'); -- cluster
BEGIN;
INSERT INTO payouts SELECT s, s * 100 FROM generate_series(1, 10) s;
INSERT INTO sent_log SELECT shop_id, 'paid ' || cents FROM payouts WHERE cents > 500;
COMMIT;
BEGIN;
DELETE FROM payouts p USING sent_log l WHERE l.shop_id = p.shop_id;
UPDATE sent_log SET what = 'lost';
ROLLBACK;
SELECT p.shop_id, p.cents, l.what FROM payouts p LEFT JOIN sent_log l USING (shop_id) ORDER BY 1;

-- case: savepoints cover shops first touched after them [error]
BEGIN;
UPDATE shops SET balance = 1 WHERE shop_id = 1;
SAVEPOINT a;
UPDATE shops SET balance = balance + 2;
INSERT INTO outbox VALUES (1, 1, 'undone');
SAVEPOINT b;
UPDATE shops SET balance = -1 WHERE shop_id = 2;
ROLLBACK TO b;
SELECT sum(balance) FROM shops;
ROLLBACK TO a;
UPDATE shops SET balance = 3 WHERE shop_id = 6;
RELEASE a;
SELECT shop_id, balance, (SELECT count(*) FROM outbox) AS outbox FROM shops WHERE shop_id <= 6 ORDER BY 1;
ROLLBACK;

-- case: one bad row undoes an autocommit statement in every shop [error]
CREATE TABLE stock (shop_id int PRIMARY KEY, qty int NOT NULL CHECK (qty >= 0));
SELECT create_distributed_table('stock', 'shop_id'); -- cluster
INSERT INTO stock SELECT s, s FROM generate_series(1, 16) s;
UPDATE stock SET qty = qty - 2;
INSERT INTO stock VALUES (20, 1), (21, 1), (22, 1), (23, 1), (9, 1);
INSERT INTO stock SELECT s, nullif(s, 39) FROM generate_series(30, 40) s;
DELETE FROM stock WHERE 10 / (qty - 13) < 100;
SELECT count(*), sum(qty) FROM stock;

-- case: a deferred foreign key failing at COMMIT undoes every shop [error]
CREATE TABLE boxes (shop_id int, id int, PRIMARY KEY (shop_id, id));
CREATE TABLE box_items (shop_id int, box_id int, FOREIGN KEY (shop_id, box_id) REFERENCES boxes DEFERRABLE INITIALLY DEFERRED);
SELECT create_distributed_table('boxes', 'shop_id'); -- cluster
SELECT create_distributed_table('box_items', 'shop_id', colocate_with => 'boxes'); -- cluster
BEGIN;
INSERT INTO box_items SELECT s, 1 FROM generate_series(1, 12) s;
INSERT INTO boxes SELECT s, 1 FROM generate_series(1, 12) s;
COMMIT;
BEGIN;
INSERT INTO box_items SELECT s, 2 FROM generate_series(1, 12) s;
INSERT INTO boxes SELECT s, 2 FROM generate_series(1, 12) s WHERE s <> 9;
COMMIT;
SELECT id, count(*) FROM boxes GROUP BY 1 ORDER BY 1;
SELECT box_id, count(*) FROM box_items GROUP BY 1 ORDER BY 1;

-- case: SET CONSTRAINTS defers a unique check while rows swap places
CREATE TABLE menu (shop_id int, name text, pos int, CONSTRAINT menu_pos UNIQUE (shop_id, pos) DEFERRABLE);
SELECT create_distributed_table('menu', 'shop_id'); -- cluster
INSERT INTO menu SELECT s, chr(96 + p), p FROM generate_series(1, 12) s, generate_series(1, 2) p;
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
UPDATE menu SET pos = 2 WHERE name = 'a';
UPDATE menu SET pos = 1 WHERE name = 'b';
COMMIT;
SELECT name, pos, count(*) FROM menu GROUP BY 1, 2 ORDER BY 1;

-- case: TRUNCATE cascades, rolls back and restarts identity
BEGIN;
TRUNCATE orders CASCADE;
SELECT (SELECT count(*) FROM orders) AS orders, (SELECT count(*) FROM items) AS items;
ROLLBACK;
SELECT count(*) FROM items;
CREATE TABLE scratch (id bigserial, shop_id int);
SELECT create_distributed_table('scratch', 'shop_id'); -- cluster
INSERT INTO scratch (shop_id) SELECT generate_series(1, 12);
TRUNCATE scratch RESTART IDENTITY;
INSERT INTO scratch (shop_id) VALUES (6), (1);
SELECT * FROM scratch ORDER BY id;

-- case: COPY text with escapes before the key column
BEGIN;
COPY imports FROM STDIN;
1	tab\there	1	5	a
2	line\nbreak	2	\N	\N
3	back\\slash\\	6	7	\\N
4	\N	\063	8	octal key
5	naïve ☃	 9	9	padded key
\.
SELECT line, to_json(body) AS body, s.name, qty, tag FROM imports JOIN shops s USING (shop_id) ORDER BY line;
SELECT line FROM imports WHERE shop_id = 3;
ROLLBACK;

-- case: COPY CSV with a header, quotes and embedded newlines
BEGIN;
\copy imports (body, shop_id, line) FROM PROGRAM 'printf ''body,shop_id,line\n"a, b",1,1\n"say ""hi"",7",2,2\n"first\n9,9,second",6,3\n"","13",4\n,3,5\n''' WITH (FORMAT csv, HEADER)
SELECT line, to_json(body) AS body, s.name, qty, tag FROM imports JOIN shops s USING (shop_id) ORDER BY line;
ROLLBACK;

-- case: COPY CSV with DELIMITER, NULL, QUOTE, FORCE_NULL and FORCE_NOT_NULL
BEGIN;
\copy imports (line, body, tag, shop_id) FROM PROGRAM 'printf ''1;~n/a~;n/a;1\n2;~x;y~;~z~;2\n3;n/a;;6\n4;"plain";q;~9~\n''' WITH (FORMAT csv, DELIMITER ';', NULL 'n/a', QUOTE '~', FORCE_NULL (body), FORCE_NOT_NULL (tag))
SELECT line, body, tag, s.name FROM imports JOIN shops s USING (shop_id) ORDER BY line;
ROLLBACK;

-- case: COPY with WHERE
BEGIN;
\copy imports (shop_id, line, qty) FROM PROGRAM 'printf ''1,1,5\n2,2,0\n3,3,4\n6,4,2\n9,5,-1\n13,6,1\n''' WITH (FORMAT csv) WHERE qty > 0 AND shop_id <> 3
SELECT shop_id, line, qty FROM imports ORDER BY line;
ROLLBACK;

-- case: COPY numbers omitted serials in input order and fails as a whole [error]
CREATE TABLE leads (id bigserial, shop_id int, mail text NOT NULL, source text DEFAULT 'import');
SELECT create_distributed_table('leads', 'shop_id'); -- cluster
\copy leads (mail, shop_id) FROM PROGRAM 'printf ''a,9\nb,1\nc,2\nd,6\ne,1\n''' WITH (FORMAT csv)
\copy leads (mail, shop_id) FROM PROGRAM 'printf ''f,1\ng,2\nh,6\n,3\n''' WITH (FORMAT csv)
\copy leads (mail, shop_id) FROM PROGRAM 'printf ''i,1\nj,two\n''' WITH (FORMAT csv)
SELECT * FROM leads ORDER BY id;

-- case: COPY a table TO STDOUT prints one header [unordered]
COPY shops TO STDOUT WITH (FORMAT csv, HEADER, FORCE_QUOTE (name));
COPY orders (id, note, shop_id) TO STDOUT WITH (DELIMITER '|', NULL '-');
COPY currencies TO STDOUT;

-- case: COPY a query TO STDOUT keeps its order and quoting
COPY (SELECT shop_id, sum(total) AS total, E'a,"b"\n' || count(*) AS text, NULL AS nothing, '' AS empty FROM orders GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5) TO STDOUT WITH (FORMAT csv, HEADER);
COPY (SELECT id, E'x\ty', note FROM orders WHERE shop_id = 2 ORDER BY id DESC LIMIT 3) TO STDOUT;

-- case: a row with a NULL key [may-refuse]
BEGIN;
INSERT INTO imports (line, shop_id) VALUES (1, 1), (2, NULL), (3, 2);
SELECT line FROM imports WHERE shop_id IS NULL;
ROLLBACK;
