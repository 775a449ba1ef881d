CREATE TABLE colors (id int PRIMARY KEY, name text);
CREATE TABLE things (k int PRIMARY KEY, color int, note text);
CREATE TABLE settings (zone text);
CREATE TABLE twins (n int);
SELECT create_reference_table('colors'), create_reference_table('twins'), create_distributed_table('things', 'k'); -- cluster
INSERT INTO colors VALUES (1, 'red'), (2, 'it''s \ green'), (3, NULL);
INSERT INTO twins VALUES (1), (1);
INSERT INTO things SELECT i, i % 3 + 1 FROM generate_series(1, 30) i;
INSERT INTO settings VALUES ('north');
CREATE FUNCTION zone() RETURNS text STABLE LANGUAGE sql AS 'SELECT zone FROM settings';
CREATE FUNCTION any_zone() RETURNS text VOLATILE LANGUAGE sql AS 'SELECT zone FROM settings';
CREATE FUNCTION in_zone(text) RETURNS bool IMMUTABLE LANGUAGE sql AS 'SELECT EXISTS (SELECT FROM settings)';
CREATE FUNCTION total() RETURNS bigint STABLE LANGUAGE sql AS 'SELECT count(*) FROM things';
CREATE DOMAIN moment AS timestamptz DEFAULT now();
ALTER TABLE things ADD a timestamptz NOT NULL DEFAULT now(), ADD b timestamp DEFAULT CURRENT_TIMESTAMP(5), ADD c moment, ADD d text DEFAULT zone();
SELECT count(DISTINCT a), count(DISTINCT b), count(DISTINCT c), count(c), min(d), count(d) FROM things;
ALTER TABLE things ADD e timestamptz DEFAULT statement_timestamp(), ADD f uuid DEFAULT gen_random_uuid(), ADD g timestamptz, ALTER g SET DEFAULT now();
SELECT count(DISTINCT e), count(DISTINCT f), count(g) FROM things;
ALTER TABLE things ALTER note TYPE timestamptz USING now();
SELECT count(DISTINCT note) FROM things;
ALTER TABLE things ADD number bigserial, ADD serial int GENERATED ALWAYS AS IDENTITY (START 100 INCREMENT 10);
SELECT count(DISTINCT number), min(number), max(number), count(DISTINCT serial), min(serial), max(serial) FROM things;
ALTER TABLE things ADD IF NOT EXISTS number bigserial;
INSERT INTO things (k, d) VALUES (31, '') RETURNING number, serial;
CREATE SEQUENCE tickets;
SELECT setval('tickets', 500);
ALTER TABLE things ADD ticket text COLLATE "C" DEFAULT 'T' || nextval('tickets');
SELECT count(DISTINCT ticket), min(ticket), max(ticket) FROM things;
SELECT nextval('tickets');
ALTER SEQUENCE tickets MINVALUE 400 START 400;
ALTER TABLE things ALTER serial SET MINVALUE 300 SET START 300;
ALTER TABLE things ADD h text DEFAULT any_zone(); -- refused
ALTER TABLE things ADD h bigint DEFAULT total(); -- refused
ALTER TABLE settings ADD h bigint DEFAULT total(); -- refused
ALTER TABLE things ALTER d TYPE text USING zone(); -- refused
ALTER TABLE things ADD CHECK (in_zone(d)); -- refused
CREATE INDEX ON things (in_zone(d)); -- refused
ALTER DOMAIN moment ADD CHECK (in_zone(VALUE::text)); -- refused
ALTER DOMAIN moment ADD CONSTRAINT late CHECK (VALUE > '2000-01-01Z') NOT VALID;
ALTER DOMAIN moment VALIDATE CONSTRAINT late;
ALTER TABLE things ADD h int DEFAULT 1 / 0;
ALTER TABLE things ADD h varchar(2) DEFAULT zone();
ALTER TABLE colors ADD uid uuid NOT NULL UNIQUE DEFAULT gen_random_uuid(), ADD at timestamptz DEFAULT now(), ADD n serial, ADD z text DEFAULT any_zone();
ALTER TABLE colors ADD r int, ADD s text;
ALTER TABLE colors ALTER r TYPE float8 USING random(), ALTER s TYPE text[] USING ARRAY[name, clock_timestamp()::text];
SELECT count(DISTINCT c.uid), count(DISTINCT c.at), count(DISTINCT c.n), count(DISTINCT c.r), count(DISTINCT c.s), count(c.z) FROM things t JOIN colors c ON c.id = t.color;
ALTER TABLE twins ADD r float8 DEFAULT random(); -- refused
ALTER TABLE things ADD FOREIGN KEY (color) REFERENCES things; -- refused
CREATE TABLE events (k int, at timestamptz) PARTITION BY RANGE (at);
SELECT create_distributed_table('events', 'k'); -- cluster
CREATE TABLE past PARTITION OF events FOR VALUES FROM (MINVALUE) TO (now());
CREATE TABLE future (LIKE events);
ALTER TABLE events ATTACH PARTITION future FOR VALUES FROM (clock_timestamp()) TO (MAXVALUE);
ALTER TABLE events DETACH PARTITION future CONCURRENTLY;
REINDEX TABLE events;
CREATE TABLE labels (k int, name int, since int);
SELECT create_distributed_table('labels', 'k'); -- cluster
INSERT INTO labels SELECT i, i FROM generate_series(1, 12) i;
ALTER TABLE labels ALTER name TYPE text COLLATE "C" USING name || ', ' || now(), /* , */ ADD EXCLUDE (k WITH =) INCLUDE (since) WHERE (k > 0), ADD added timestamptz DEFAULT now(), ADD id serial;
SELECT count(DISTINCT split_part(name, ',', 2)), count(DISTINCT added), count(DISTINCT id), collation for (min(name)) FROM labels;
