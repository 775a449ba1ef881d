CREATE TABLE teams (id int PRIMARY KEY, name text)
CREATE TABLE plans (id serial PRIMARY KEY, name text)
CREATE TABLE colors (id serial PRIMARY KEY, name text)
DO $$ BEGIN IF NOT EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = 'teams'::regclass) THEN CREATE INDEX ON teams (name); DROP INDEX teams_name_idx; PERFORM create_distributed_table('teams', 'id'); END IF; EXECUTE format('SELECT create_reference_table(%L)', 'colors'); END $$ -- cluster
DO $$ BEGIN FOR i IN 1..9 LOOP INSERT INTO teams VALUES (i, 'team ' || i); INSERT INTO colors (name) VALUES ('c' || i); INSERT INTO plans (name) SELECT name FROM teams WHERE id = i; END LOOP; END $$
SELECT * FROM teams JOIN colors USING (id) JOIN plans USING (id) ORDER BY id
DO $$ BEGIN CREATE TYPE mood AS ENUM ('sad'); EXCEPTION WHEN duplicate_object THEN RAISE NOTICE 'there: %', SQLERRM; END $$
DO $$ BEGIN CREATE TYPE mood AS ENUM ('sad'); EXCEPTION WHEN duplicate_object THEN RAISE NOTICE 'there: %', SQLERRM; END $$;
DO $$ BEGIN CREATE TYPE mood AS ENUM ('sad'); END $$
DO LANGUAGE plpgsql $do$ BEGIN ALTER TABLE "teams" ADD COLUMN "mood" mood DEFAULT 'sad'; DROP TABLE IF EXISTS nothing; RAISE NOTICE 'done'; END; $do$
DO $$ BEGIN CREATE TABLE undone (n int); ALTER TABLE teams ADD mood mood; EXCEPTION WHEN OTHERS THEN CREATE TABLE handled (n int); END $$
SELECT to_regclass('undone'), to_regclass('handled')
DO $$ BEGIN CREATE TABLE undone (n int); RAISE EXCEPTION 'stop %', 1 USING HINT = 'here', ERRCODE = '22012'; END $$
DO $$ BEGIN CREATE TABLE early (n int); RETURN; CREATE TABLE undone (n int); END $$
SELECT to_regclass('undone'), to_regclass('early')
DO $$ <<top>> DECLARE r record; n int := 0; BEGIN FOR r IN SELECT tablename FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1 LOOP n := n + 1; EXECUTE format('ALTER TABLE %I ADD rank int DEFAULT %s', r.tablename, n); END LOOP; UPDATE teams SET name = r.tablename || top.n WHERE id = n; END top $$
SELECT * FROM teams ORDER BY id
DO $$ DECLARE t text; BEGIN FOREACH t IN ARRAY ARRAY['teams', 'plans', 'colors'] LOOP EXECUTE format('ALTER TABLE %I ADD slug text', t); EXECUTE format('UPDATE %I SET slug = $1 || $2 || id', t) USING t, '''s '; EXECUTE format('ALTER TABLE %I ALTER slug SET NOT NULL', t); END LOOP; END $$
SELECT t.slug, c.slug, p.slug FROM teams t JOIN colors c USING (id) JOIN plans p USING (id) ORDER BY id
DO $$ BEGIN PERFORM 1 FROM pg_type WHERE typname = 'nowhere'; IF NOT FOUND THEN ALTER TABLE teams ADD seen bool; UPDATE teams SET seen = id > 4; END IF; END $$
SELECT count(*) FILTER (WHERE seen) FROM teams
DO $$ DECLARE p plans; BEGIN SELECT * INTO p FROM plans WHERE id = 2; CREATE TABLE copied AS SELECT p.name, t.id FROM teams t WHERE t.id <= p.id; CASE p.id WHEN 1 THEN NULL; ELSE DELETE FROM teams WHERE id > p.id * 4; END CASE; END $$
SELECT *, (SELECT count(*) FROM teams) FROM copied ORDER BY id
DO $$ DECLARE id int := 1; BEGIN UPDATE teams SET name = 'x' WHERE id = id; END $$
DO $$ BEGIN UPDATE teams SET missing = 1; EXCEPTION WHEN undefined_column THEN COMMENT ON TABLE teams IS 'fine'; END $$
SELECT obj_description('teams'::regclass)
DO $$ BEGIN ALTER TABLE teams ADD CHECK (id < 3); EXCEPTION WHEN duplicate_object THEN NULL; END $$
DO $$ BEGIN SET LOCAL lock_timeout = '7s'; PERFORM set_config('app.step', 'one', false); PERFORM setval('plans_id_seq', 50); CREATE FUNCTION two() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 2 END; END; END $$
SELECT current_setting('lock_timeout'), current_setting('app.step'), nextval('plans_id_seq'), two() FROM teams WHERE id = 1
DO $$ DECLARE n int; BEGIN EXECUTE 'SELECT count(*) FROM pg_class WHERE relname = $1' INTO n USING 'nowhere'; IF n = 0 THEN EXECUTE 'CREATE TEMP TABLE scratch (n int); INSERT INTO scratch VALUES (1)'; END IF; END $$
SELECT * FROM scratch
DO $$ BEGIN CREATE EXTENSION nowhere; EXCEPTION WHEN OTHERS THEN RAISE NOTICE 'without it'; END $$
DO $$ DECLARE r record; n int; BEGIN FOR r IN (SELECT * FROM pg_tables WHERE schemaname ~ '^sher') LOOP EXECUTE 'TRUNCATE sherd.' || r.tablename; END LOOP; SELECT count(*) INTO STRICT n FROM pg_namespace WHERE nspname ~ '^sher'; ASSERT n = 0; EXECUTE (SELECT coalesce(max('DROP SCHEMA ' || nspname), 'SELECT') FROM pg_namespace WHERE nspname ~ '^sher'); END $$
DO $$ BEGIN EXECUTE 'SET LOCAL work_mem = 99; INSERT INTO teams (id, slug) VALUES (50, '''')'; EXCEPTION WHEN OTHERS THEN NULL; END $$
CREATE SEQUENCE numbers
DO $$ BEGIN CREATE TABLE numbered AS SELECT nextval('numbers') FROM generate_series(1, 2); ALTER TABLE plans ADD n bigint DEFAULT nextval('numbers'); END $$
SELECT (SELECT min(nextval) FROM numbered), min(n), nextval('numbers') FROM plans
DO $$ DECLARE code varchar(3); BEGIN CREATE TABLE coded AS SELECT code; END $$
DO $$ BEGIN CREATE FUNCTION sets() RETURNS text RETURN set_config('app.lost', 'y', false); PERFORM sets(); END $$
BEGIN
DO $$ BEGIN ALTER TABLE teams DROP slug; END $$
ROLLBACK
SELECT min(slug) FROM teams
DO $$ BEGIN IF EXISTS (SELECT FROM teams) THEN DROP TABLE early; END IF; END $$
CREATE TABLE early (n int)
DO $$ DECLARE n int; BEGIN EXECUTE 'SELECT count(*) FROM teams' INTO n; IF n = 0 THEN DROP TABLE early; END IF; END $$
DO $$ DECLARE n int; BEGIN EXECUTE 'SELECT min(id) FROM teams' INTO n; ASSERT n = 1; EXCEPTION WHEN OTHERS THEN NULL; END $$
DO $$ DECLARE n int; BEGIN ALTER TABLE teams RENAME TO crews; SELECT count(*) INTO n FROM crews; RAISE 'has %', n; END $$
DO $$ BEGIN DELETE FROM plans; IF EXISTS (SELECT FROM plans) THEN DROP TABLE early; END IF; END $$
DO $$ BEGIN UPDATE teams SET name = ''; IF NOT FOUND THEN DROP TABLE early; END IF; END $$
DO $$ DECLARE n int; BEGIN UPDATE teams SET name = ''; GET DIAGNOSTICS n = ROW_COUNT; END $$
DO $$ DECLARE n int; BEGIN INSERT INTO early VALUES (1) RETURNING 1 INTO n; DROP TABLE handled; END $$
DO $$ DECLARE n int; BEGIN EXECUTE 'INSERT INTO early VALUES (1) RETURNING 1' INTO n; END $$
DO $$ BEGIN INSERT INTO teams (id, slug) VALUES (1, ''); EXCEPTION WHEN unique_violation THEN NULL; END $$
DO $$ BEGIN EXECUTE 'PREPARE leaked AS SELECT'; END $$
DO $$ BEGIN DROP TABLE early; COMMIT; END $$
SELECT to_regclass('early'), (SELECT count(*) FROM plans), (SELECT max(name) FROM teams)
