CREATE SCHEMA "Billing";
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE DOMAIN email AS text CHECK (VALUE LIKE '%@%');
CREATE TABLE plans (id serial PRIMARY KEY, name text UNIQUE);
CREATE TABLE teams (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, plan int REFERENCES plans, owner email, mood mood DEFAULT 'glad');
CREATE TABLE events (team bigint REFERENCES teams ON DELETE CASCADE, at date, n float8, twice float8 GENERATED ALWAYS AS (n * 2) STORED, PRIMARY KEY (team, at))
    PARTITION BY RANGE (at);
CREATE TABLE events_old PARTITION OF events FOR VALUES FROM (MINVALUE) TO ('2024-01-10');
CREATE TABLE events_new PARTITION OF events DEFAULT;
CREATE INDEX ON events (n) WHERE n > 1;
CREATE TABLE "Billing"."Invoices" ("Code" text PRIMARY KEY, body bytea);
CREATE TABLE versions (version text PRIMARY KEY);
CREATE TABLE whole (note text);
CREATE SCHEMA acme;
CREATE TABLE acme.users (id serial PRIMARY KEY, plan int REFERENCES plans);
SELECT create_reference_table('plans'), create_distributed_table('teams', 'id', shard_count => 6); -- cluster
SELECT create_distributed_table('events', 'team', colocate_with => 'teams'), create_distributed_table('whole', NULL); -- cluster
SELECT create_distributed_table('"Billing"."Invoices"', 'Code', colocate_with => 'none'), citus_schema_distribute('acme'); -- cluster
CREATE FUNCTION cheer() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.mood := 'glad'; RETURN NEW; END $$;
INSERT INTO plans (name) VALUES ('free'), (E'tab\there');
INSERT INTO teams (plan, owner, mood) SELECT i % 2 + 1, i || '@example.com', 'sad' FROM generate_series(1, 12) i;
INSERT INTO events SELECT i % 12 + 1, date '2024-01-01' + i, i / 7.0 FROM generate_series(1, 30) i;
INSERT INTO "Billing"."Invoices" SELECT 'c' || i, sha256(i::text::bytea) FROM generate_series(1, 9) i;
INSERT INTO versions VALUES ('1');
INSERT INTO whole VALUES (NULL), ('x');
INSERT INTO acme.users (plan) VALUES (1);
CREATE TRIGGER cheer BEFORE INSERT ON teams FOR EACH ROW EXECUTE FUNCTION cheer();
ALTER TABLE teams ENABLE ROW LEVEL SECURITY;
CREATE POLICY paying ON teams USING (plan > 1);
CREATE VIEW busy AS SELECT team, count(*) FROM events GROUP BY 1;
CREATE MATERIALIZED VIEW totals AS SELECT plan, count(*) FROM teams GROUP BY 1;
CREATE STATISTICS team_stats ON plan, mood FROM teams;
COMMENT ON COLUMN teams.owner IS 'who pays';
GRANT SELECT ON teams TO PUBLIC;
