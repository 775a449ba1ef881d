-- Writes through views that the nodes cannot each make as they stand.
DROP ROLE IF EXISTS c_through_clerk;
CREATE ROLE c_through_clerk;
GRANT USAGE ON SCHEMA c_through TO c_through_clerk;
CREATE TABLE stock (shop int, id int, n int, note text, PRIMARY KEY (shop, id));
CREATE TABLE counts (shop int, n int);
CREATE TABLE tickets (shop int DEFAULT current_setting('app.shop')::int, id int GENERATED ALWAYS AS IDENTITY, body text);
CREATE TABLE open_shops (shop int PRIMARY KEY, visits int);
CREATE TABLE sizes (n int PRIMARY KEY, label text);
SELECT create_distributed_table('stock', 'shop'), create_distributed_table('counts', 'shop'); -- cluster
SELECT create_distributed_table('tickets', 'shop'), create_reference_table('sizes'); -- cluster
INSERT INTO stock SELECT i, i, i FROM generate_series(1, 8) i;
INSERT INTO counts SELECT i, i - 2 FROM generate_series(4, 10) i;
INSERT INTO open_shops SELECT i, 0 FROM generate_series(2, 6) i;
INSERT INTO sizes SELECT i, 's' FROM generate_series(1, 9) i;
CREATE FUNCTION is_open(int) RETURNS boolean STABLE LANGUAGE sql RETURN EXISTS (SELECT FROM open_shops WHERE shop = $1);
CREATE VIEW on_sale AS SELECT shop, id, n AS amount, n * 2 AS twice FROM stock WHERE shop IN (SELECT shop FROM open_shops);
CREATE VIEW counted AS SELECT * FROM stock WHERE id IN (SELECT n FROM counts);
CREATE VIEW by_call AS SELECT * FROM stock WHERE is_open(shop);
CREATE VIEW guarded WITH (security_barrier) AS SELECT * FROM stock WHERE shop IN (SELECT shop FROM open_shops);
CREATE VIEW checked AS SELECT * FROM stock WHERE shop IN (SELECT shop FROM open_shops) WITH CHECK OPTION;
CREATE VIEW my_tickets AS SELECT body FROM tickets WHERE shop = current_setting('app.shop')::int AND body <> '' WITH CHECK OPTION;
CREATE VIEW inbox AS SELECT shop, body FROM tickets;
GRANT ALL ON inbox, my_tickets, on_sale TO c_through_clerk;

-- case: MERGE into a view that reads a local table [unordered]
SELECT current_setting('server_version_num')::int >= 170000 AS merges_more \gset
\if :merges_more
BEGIN;
MERGE INTO on_sale s USING counts c ON s.shop = c.shop
    WHEN MATCHED AND twice = 8 THEN DELETE
    WHEN MATCHED THEN UPDATE SET amount = twice + n
    WHEN NOT MATCHED THEN INSERT VALUES (c.shop, 100, n);
MERGE INTO on_sale s USING counts c ON s.shop = c.shop WHEN NOT MATCHED BY SOURCE THEN UPDATE SET amount = -amount;
TABLE stock;
ROLLBACK;
\endif

-- case: MERGE into a view that reads other keys [unordered]
SELECT current_setting('server_version_num')::int >= 170000 AS merges_more \gset
\if :merges_more
BEGIN;
MERGE INTO counted s USING counts c ON s.shop = c.shop WHEN MATCHED THEN UPDATE SET note = 'seen';
TABLE stock;
ROLLBACK;
\endif

-- case: MERGE into such a view that is a barrier [unordered] [may-refuse]
SELECT current_setting('server_version_num')::int >= 170000 AS merges_more \gset
\if :merges_more
BEGIN;
MERGE INTO guarded s USING counts c ON s.shop = c.shop WHEN MATCHED THEN DELETE;
ROLLBACK;
\endif

-- case: a view whose condition calls a function that reads a local table [unordered]
BEGIN;
UPDATE by_call SET note = 'open' RETURNING shop;
DELETE FROM by_call WHERE shop = 3;
TABLE stock;
ROLLBACK;

-- case: a DELETE has no new row to check [unordered]
BEGIN;
DELETE FROM checked WHERE n > 3 RETURNING *;
ROLLBACK;

-- case: a view of another owner, for a role that has rights on its tables [unordered]
BEGIN;
GRANT ALL ON stock, open_shops TO c_through_clerk;
SET ROLE c_through_clerk;
UPDATE on_sale SET amount = twice RETURNING *;
ROLLBACK;

-- case: views of local and reference tables that read distributed ones [unordered]
BEGIN;
CREATE VIEW busy AS SELECT * FROM open_shops WHERE shop IN (SELECT shop FROM counts);
CREATE VIEW used AS SELECT * FROM sizes WHERE n IN (SELECT n FROM counts);
UPDATE busy SET visits = visits + 1 RETURNING *;
INSERT INTO busy VALUES (9, 9);
UPDATE used SET label = 'used';
DELETE FROM used WHERE n > 6;
SELECT * FROM stock JOIN sizes USING (n);
TABLE open_shops;
ROLLBACK;

-- case: a sequence in an update through a view
BEGIN;
CREATE SEQUENCE numbers;
CREATE VIEW plain AS SELECT shop, n FROM stock;
UPDATE plain SET n = n + nextval('numbers') WHERE shop = 5 RETURNING *;
ROLLBACK;

-- case: inserts through views that hide the key or a serial column, with no right on the table [error]
BEGIN;
SET LOCAL app.shop = 3;
SET ROLE c_through_clerk;
INSERT INTO my_tickets VALUES ('a'), ('b') RETURNING *;
INSERT INTO inbox SELECT i, 'c' FROM generate_series(1, 6) i RETURNING *;
RESET ROLE;
SELECT * FROM tickets ORDER BY id;
SELECT * FROM tickets WHERE shop = 3 ORDER BY id;
INSERT INTO my_tickets VALUES ('');
ROLLBACK;

-- case: inserts under a check option that reads a local table [error]
BEGIN;
INSERT INTO checked SELECT shop, 50, n FROM counts WHERE shop < 7;
SELECT * FROM stock WHERE id = 50 ORDER BY shop;
INSERT INTO checked VALUES (7, 50);
ROLLBACK;

-- case: the trigger of a view further down [unordered] [may-refuse]
BEGIN;
CREATE VIEW lower_view AS TABLE stock;
CREATE VIEW upper_view AS TABLE lower_view;
CREATE FUNCTION visit() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN UPDATE open_shops SET visits = visits + 1; RETURN NEW; END$$;
CREATE TRIGGER visit INSTEAD OF UPDATE ON lower_view FOR EACH ROW EXECUTE FUNCTION visit();
UPDATE upper_view SET n = 0 WHERE shop = 2;
TABLE open_shops;
ROLLBACK;

-- case: the rule of a view further down [unordered] [may-refuse]
BEGIN;
CREATE VIEW lower_view AS TABLE open_shops;
CREATE VIEW upper_view AS TABLE lower_view;
CREATE RULE pass AS ON UPDATE TO lower_view DO INSTEAD UPDATE stock SET n = NEW.visits WHERE shop = OLD.shop;
UPDATE upper_view SET visits = 77;
TABLE stock;
ROLLBACK;
