-- Tenants with no table of their own, partitions, and tables that can only be local.
CREATE TABLE devices (tenant_id int NOT NULL, id int NOT NULL, PRIMARY KEY (tenant_id, id));
CREATE TABLE events (id bigint NOT NULL, at date NOT NULL, tenant_id int NOT NULL, device int NOT NULL, ref text,
    PRIMARY KEY (id, at), FOREIGN KEY (tenant_id, device) REFERENCES devices) PARTITION BY RANGE (at);
CREATE TABLE events_2024 PARTITION OF events FOR VALUES FROM ('2024-01-01') TO ('2025-01-01') PARTITION BY HASH (id);
CREATE TABLE events_2024_0 PARTITION OF events_2024 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE TABLE events_rest PARTITION OF events DEFAULT;
CREATE UNIQUE INDEX events_ref ON events (ref, id, at);
CREATE UNIQUE INDEX events_rest_ref ON events_rest (ref);
CREATE TABLE notes (event bigint NOT NULL, at date NOT NULL, FOREIGN KEY (event, at) REFERENCES events) PARTITION BY RANGE (at);
CREATE TABLE notes_all PARTITION OF notes DEFAULT;
CREATE TABLE metrics (at timestamptz NOT NULL, id bigint NOT NULL, PRIMARY KEY (at, id)) PARTITION BY RANGE (at);
CREATE TABLE metrics_all PARTITION OF metrics DEFAULT;
CREATE TABLE animals (id int PRIMARY KEY);
CREATE TABLE cats () INHERITS (animals);
CREATE TABLE collars (id int PRIMARY KEY, animal int REFERENCES animals);
CREATE TABLE audited (id int PRIMARY KEY, rel regclass);
CREATE TABLE nothing ();
CREATE UNLOGGED TABLE cache (name text PRIMARY KEY);
INSERT INTO devices SELECT i, 1 FROM generate_series(1, 10) i;
INSERT INTO events SELECT i, date '2024-12-20' + i, 1 + i % 10, 1, i FROM generate_series(1, 30) i;
INSERT INTO notes SELECT id, at FROM events;
