-- Everything that a change stream makes hard.
CREATE ROLE shop_owner;
CREATE ROLE shop_app LOGIN PASSWORD 'app-secret' IN ROLE shop_owner;
ALTER ROLE shop_app SET search_path = "Odd Schema", public;
CREATE EXTENSION citext;
CREATE SCHEMA "Odd Schema" AUTHORIZATION shop_owner;
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE DOMAIN feeling AS mood;
CREATE FUNCTION bulky(seed int) RETURNS text LANGUAGE sql RETURN (SELECT string_agg(md5(seed || '.' || i), '') FROM generate_series(1, 200) i);

CREATE TABLE parents (id int PRIMARY KEY, name text UNIQUE);
CREATE TABLE children (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, parent int NOT NULL REFERENCES parents ON DELETE CASCADE ON UPDATE CASCADE,
    n int NOT NULL, twice int GENERATED ALWAYS AS (n * 2) STORED);
CREATE TABLE documents (id int PRIMARY KEY, n int, body text, appendix text);
CREATE TABLE log (user_id int NOT NULL, what json, body text, f float8, doubled int GENERATED ALWAYS AS (user_id * 2) STORED);
CREATE TABLE audit (id serial PRIMARY KEY, what text);
CREATE TABLE events (id int, day int, v text, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE events_early PARTITION OF events FOR VALUES FROM (0) TO (5);
CREATE TABLE events_late PARTITION OF events DEFAULT;
CREATE TABLE readings (device_id int NOT NULL, day int) PARTITION BY LIST (day);
CREATE TABLE readings_0 PARTITION OF readings FOR VALUES IN (0);
CREATE TABLE readings_rest PARTITION OF readings DEFAULT;
ALTER TABLE readings_0 REPLICA IDENTITY NOTHING;
CREATE TABLE seats (id int PRIMARY KEY DEFERRABLE, who text);
CREATE TABLE "Odd Schema"."a ""b"" %s" ("K" citext, f feeling, c char(3), t timestamptz, b bytea, m money, i interval, PRIMARY KEY ("K", f, c));
ALTER TABLE "Odd Schema"."a ""b"" %s" OWNER TO shop_owner;
CREATE TABLE base (id int);
CREATE TABLE derived (more int) INHERITS (base);
CREATE UNLOGGED TABLE cache (id int PRIMARY KEY);
CREATE TABLE nothing ();
CREATE SEQUENCE unused START 7;

CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN INSERT INTO public.audit (what) VALUES (TG_OP); RETURN NULL; END$$;
CREATE TRIGGER note AFTER INSERT OR DELETE ON children FOR EACH ROW EXECUTE FUNCTION note();
CREATE TRIGGER note AFTER INSERT ON events FOR EACH ROW EXECUTE FUNCTION note();
ALTER TABLE children ENABLE ALWAYS TRIGGER note;
ALTER TABLE events_late DISABLE TRIGGER note;

INSERT INTO parents SELECT i, 'p' || i FROM generate_series(0, 9) i;
INSERT INTO children (parent, n) SELECT i % 10, i FROM generate_series(1, 30) i;
INSERT INTO documents SELECT i, -1, bulky(i), bulky(-i) FROM generate_series(0, 9) i;
ALTER TABLE documents ADD CONSTRAINT positive CHECK (n >= 0) NOT VALID;
INSERT INTO log SELECT i % 3, '{"a":  1}', bulky(i % 2), 0.1 FROM generate_series(1, 12) i;
INSERT INTO events SELECT i, i, E'tab\t\\.\n' FROM generate_series(0, 9) i;
INSERT INTO readings SELECT i % 4, i % 2 FROM generate_series(0, 9) i;
INSERT INTO seats SELECT i, 'w' || i FROM generate_series(0, 9) i;
INSERT INTO "Odd Schema"."a ""b"" %s" SELECT 'Key' || i, 'sad', 'a', now(), '\x00ff', 1.5, '1 day' FROM generate_series(0, 9) i;
INSERT INTO derived VALUES (1, 1);
INSERT INTO cache VALUES (-1);
INSERT INTO nothing DEFAULT VALUES;
CREATE MATERIALIZED VIEW totals AS SELECT count(*) FROM seats;
