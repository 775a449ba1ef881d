-- A multi-tenant application whose deeper tables lack the tenant.
CREATE TABLE schema_migrations (version varchar PRIMARY KEY);
CREATE TABLE plans (id bigserial PRIMARY KEY, name text NOT NULL UNIQUE);
CREATE TABLE accounts (id bigserial PRIMARY KEY, subdomain text NOT NULL UNIQUE, plan_id bigint REFERENCES plans, owner_id bigint);
CREATE TABLE users (id bigserial PRIMARY KEY, account_id integer NOT NULL REFERENCES accounts, email text NOT NULL, deleted_at timestamp);
CREATE UNIQUE INDEX index_users_on_email ON users (lower(email)) INCLUDE (id) WHERE deleted_at IS NULL;
ALTER TABLE accounts ADD FOREIGN KEY (owner_id) REFERENCES users;
CREATE TABLE projects (id bigserial PRIMARY KEY, account_id bigint REFERENCES accounts ON DELETE CASCADE, template_id bigint REFERENCES projects);
CREATE TABLE tasks (id bigserial PRIMARY KEY, project_id bigint NOT NULL REFERENCES projects ON DELETE CASCADE,
    assignee_id bigint REFERENCES users ON DELETE SET NULL, parent_id bigint REFERENCES tasks, touched int NOT NULL DEFAULT 0);
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'the back-fill fired a trigger'; END$$;
CREATE TRIGGER touch BEFORE UPDATE ON tasks FOR EACH ROW EXECUTE FUNCTION touch();
CREATE TABLE comments (id bigserial PRIMARY KEY, task_id bigint, body text);
CREATE TABLE bookings (id bigserial PRIMARY KEY, account_id bigint NOT NULL, during int4range NOT NULL, EXCLUDE USING gist (during WITH &&));
CREATE TABLE visits (id bigserial PRIMARY KEY, user_id bigint REFERENCES users, path text);
INSERT INTO schema_migrations VALUES ('20240101');
INSERT INTO plans (name) VALUES ('free'), ('paid');
INSERT INTO accounts (subdomain, plan_id) SELECT 'a' || i, 1 + i % 2 FROM generate_series(1, 10) i;
INSERT INTO users (account_id, email) SELECT i, i || '@example.com' FROM generate_series(1, 10) i;
UPDATE accounts SET owner_id = id;
INSERT INTO projects (account_id, template_id) SELECT i, 1 FROM generate_series(1, 10) i;
INSERT INTO tasks (project_id, assignee_id) SELECT 1 + i % 10, 1 + i % 10 FROM generate_series(1, 50) i;
INSERT INTO comments (task_id) SELECT 1 + i % 50 FROM generate_series(1, 100) i;
INSERT INTO bookings (account_id, during) SELECT i, int4range(i, i + 1) FROM generate_series(1, 10) i;
INSERT INTO visits (user_id) VALUES (1), (NULL);
