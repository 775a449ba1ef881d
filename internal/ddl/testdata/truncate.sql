CREATE TABLE kinds (id int PRIMARY KEY);
CREATE TABLE parts (k int, id serial, kind int);
CREATE TABLE notes (kind int);
CREATE TABLE journal (entry text);
SELECT create_reference_table('kinds'), create_distributed_table('parts', 'k'); -- cluster
ALTER TABLE parts ADD FOREIGN KEY (kind) REFERENCES kinds;
ALTER TABLE notes ADD FOREIGN KEY (kind) REFERENCES kinds;
INSERT INTO kinds VALUES (1);
INSERT INTO parts (k, kind) SELECT generate_series(1, 12), 1;
INSERT INTO notes VALUES (1);
TRUNCATE kinds;
BEGIN;
TRUNCATE kinds CASCADE;
SELECT (SELECT count(*) FROM parts), (SELECT count(*) FROM notes);
ROLLBACK;
CREATE FUNCTION record() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO journal VALUES (TG_TABLE_NAME); RETURN NULL; END $$;
CREATE TRIGGER record AFTER TRUNCATE ON journal EXECUTE FUNCTION record();
CREATE TRIGGER record AFTER TRUNCATE ON kinds EXECUTE FUNCTION record();
TRUNCATE journal, parts RESTART IDENTITY;
INSERT INTO parts (k) VALUES (5) RETURNING id;
TRUNCATE kinds CASCADE;
SELECT * FROM journal ORDER BY 1;
CREATE TRIGGER record AFTER TRUNCATE ON parts EXECUTE FUNCTION record(); -- refused
CREATE TRIGGER record AFTER INSERT ON parts FOR EACH ROW EXECUTE FUNCTION record(); -- refused
CREATE TRIGGER record AFTER TRUNCATE ON notes EXECUTE FUNCTION record();
TRUNCATE kinds CASCADE; -- refused
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.id := -NEW.k; RETURN NEW; END $$;
CREATE TRIGGER stamp BEFORE INSERT ON parts FOR EACH ROW EXECUTE FUNCTION stamp();
INSERT INTO parts (k) SELECT generate_series(1, 12);
SELECT sum(id) FROM parts;
LOCK parts;
BEGIN;
LOCK nothing;
ROLLBACK;
