CREATE TABLE teams (id int PRIMARY KEY, code varchar(2));
CREATE TABLE tasks (team int CONSTRAINT owned REFERENCES teams);
CREATE TYPE size AS ENUM ('s', 'm', 'l');
CREATE TABLE shirts (size size);
SELECT create_distributed_table('teams', 'id'), create_distributed_table('tasks', 'team'), create_distributed_table('shirts', 'size'); -- cluster
INSERT INTO teams SELECT generate_series(1, 8);
INSERT INTO shirts VALUES ('s'), ('m');
ALTER TABLE tasks DISABLE TRIGGER ALL;
INSERT INTO tasks VALUES (1), (99);
ALTER TABLE tasks ENABLE TRIGGER ALL;
DO $$ BEGIN EXECUTE 'UPDATE pg_catalog.pg_constraint SET convalidated = false WHERE conname = ''owned'' AND connamespace::regnamespace = current_schema()::regnamespace; ALTER TABLE tasks VALIDATE CONSTRAINT owned'; END $$;
DELETE FROM tasks WHERE team = 99;
DO $$ DECLARE n int; name text := 'owned'; BEGIN UPDATE pg_constraint SET convalidated = false WHERE conname = name AND conrelid = 'tasks'::regclass; GET DIAGNOSTICS n = ROW_COUNT; RAISE NOTICE '% %', n, FOUND; END $$;
UPDATE pg_attribute SET atttypmod = 14 WHERE attrelid = 'teams'::regclass AND attname = 'code';
UPDATE teams SET code = 'longer';
DELETE FROM pg_enum WHERE enumlabel = 'l' AND enumtypid = 'size'::regtype;
UPDATE pg_enum SET enumlabel = 'is ' || enumlabel WHERE enumtypid = 'size'::regtype;
SELECT (SELECT count(*) FROM shirts WHERE size = 'is s'), (SELECT count(*) FROM shirts WHERE size = 'is m');
BEGIN;
UPDATE pg_attribute SET atttypmod = 24 WHERE attrelid = 'teams'::regclass AND attname = 'code';
ROLLBACK;
UPDATE teams SET code = 'longer than ten';
UPDATE pg_attribute SET attnotnull = true WHERE attrelid = 123456; -- refused
DO $$ DECLARE t oid := 'teams'::regclass; BEGIN UPDATE pg_class SET relpages = 0 WHERE oid = t; END $$; -- refused
UPDATE pg_class SET relpages = 0 FROM teams WHERE relname = code; -- refused
UPDATE pg_class SET relpages = 0 WHERE relname = 'citus_tables'; -- refused
UPDATE pg_class SET relpages = 0 WHERE false RETURNING oid; -- refused
WITH w AS (UPDATE pg_class SET relpages = 0 WHERE false) SELECT 1; -- refused
EXPLAIN ANALYZE UPDATE pg_class SET relpages = 0 WHERE false; -- refused
CREATE TABLE pg_search_documents (body text);
INSERT INTO pg_search_documents SELECT max(code) FROM teams RETURNING body;
