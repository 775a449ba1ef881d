CREATE TABLE plans (id int PRIMARY KEY);
CREATE TABLE shops (k int PRIMARY KEY, plan int REFERENCES plans ON DELETE CASCADE ON UPDATE CASCADE, v int);
CREATE TABLE counts (k int PRIMARY KEY, n int);
CREATE TABLE log (n serial, note text);
SELECT create_reference_table('plans'), create_distributed_table('shops', 'k'), create_distributed_table('counts', 'k'); -- cluster
INSERT INTO plans VALUES (1), (2);
INSERT INTO shops SELECT i, i % 2 + 1, i FROM generate_series(1, 8) i;
INSERT INTO counts SELECT k, 0 FROM shops;
CREATE FUNCTION counted() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE counts SET n = n + 1 WHERE k = OLD.k; RETURN NULL; END $$;
CREATE FUNCTION logged() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO log (note) VALUES (concat(TG_NAME, TG_OP, OLD, NEW)); RETURN NULL; END $$;
CREATE TRIGGER counted AFTER UPDATE OR DELETE ON shops FOR EACH ROW EXECUTE FUNCTION counted();
CREATE FUNCTION stamp(at timestamptz DEFAULT now()) RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN at; END $$;
CREATE VIEW stamped AS SELECT stamp() FROM (SELECT count(*) FROM log) l;
CREATE FUNCTION stamp_at_home() RETURNS timestamptz LANGUAGE plpgsql AS $$ BEGIN PERFORM FROM log; RETURN stamp(); END $$;

-- case: a reference table's cascade fires triggers on the nodes and in the coordinator
BEGIN;
UPDATE plans SET id = 3 WHERE id = 1;
CREATE TRIGGER each_row AFTER DELETE ON shops FOR EACH ROW EXECUTE FUNCTION logged();
CREATE TRIGGER once AFTER DELETE ON shops EXECUTE FUNCTION logged();
DELETE FROM plans WHERE id = 2;
SELECT * FROM counts ORDER BY k;
SELECT note FROM log ORDER BY note;
ROLLBACK;

-- case: a write through a view fires the BEFORE statement triggers of its table
BEGIN;
CREATE VIEW renamed AS SELECT k, plan AS v, v AS amount FROM shops;
CREATE TRIGGER early BEFORE INSERT OR UPDATE OF v ON shops EXECUTE FUNCTION logged();
UPDATE renamed SET v = 1;
UPDATE renamed SET amount = 1;
INSERT INTO renamed VALUES (20, 1, 1), (21, 1, 1);
SELECT note FROM log ORDER BY n;
ROLLBACK;

-- case: the home node's views and routines get the time that a worker has used
BEGIN;
SELECT now() IS NULL FROM shops WHERE k = 1;
SELECT stamp = now() FROM stamped;
SELECT stamp_at_home() = now();
ROLLBACK;

-- case: an empty tsquery travels [all-tiers]
CREATE TABLE searches (k int, q tsquery);
SELECT create_distributed_table('searches', 'k'); -- cluster
INSERT INTO searches SELECT i, CASE WHEN i > 2 THEN 'a & b' ELSE '' END::tsquery FROM generate_series(1, 6) i;
SELECT a.k, b.q FROM searches a JOIN searches b ON a.k = b.k + 1 ORDER BY 1;
