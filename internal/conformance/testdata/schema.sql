-- A project tracker's migrations, in the shapes Rails, Django, Prisma and Flyway send, and the catalog
-- queries they rely on. Cases that commit work on tables of their own.
CREATE TYPE stage AS ENUM ('todo', 'doing', 'done');
CREATE TABLE colors (id int PRIMARY KEY, name text NOT NULL);
CREATE TABLE teams (id bigint PRIMARY KEY, name varchar(40) NOT NULL);
CREATE TABLE tasks (
  team_id bigint NOT NULL, id bigserial, title varchar(80) NOT NULL, stage stage NOT NULL DEFAULT 'todo', points int,
  cost numeric(8,2) DEFAULT 0, color_id int, due timestamp(6), extra text,
  CONSTRAINT tasks_pkey PRIMARY KEY (team_id, id), CONSTRAINT tasks_points_ok CHECK (points >= 0),
  CONSTRAINT tasks_team_fk FOREIGN KEY (team_id) REFERENCES teams ON DELETE CASCADE);
CREATE INDEX tasks_open ON tasks (team_id, due DESC) WHERE stage <> 'done';
CREATE INDEX tasks_title ON tasks (lower(title)) INCLUDE (points);
COMMENT ON COLUMN tasks.points IS 'story points';
CREATE TABLE schema_migrations (version varchar PRIMARY KEY);
SELECT create_reference_table('colors'); -- cluster
SELECT create_distributed_table('teams', 'id'); -- cluster
SELECT create_distributed_table('tasks', 'team_id', colocate_with => 'teams'); -- cluster
INSERT INTO colors VALUES (1, 'red'), (2, 'green'), (3, 'blue');
INSERT INTO teams SELECT t, 'team ' || t FROM generate_series(1, 12) t;
INSERT INTO tasks SELECT i % 12 + 1, i, 'task ' || i, (enum_range(NULL::stage))[i / 5 % 3 + 1], nullif(i * 7 % 9, 8), i * 1.25, i / 7 % 3 + 1,
  timestamp '2024-01-01 08:00' + i * interval '1 day', '{"n": ' || i % 5 || '}' FROM generate_series(1, 72) i;
INSERT INTO schema_migrations VALUES ('20240101000000');

-- case: Rails creates, distributes and fills a table in one transaction
BEGIN;
CREATE TABLE "comments" ("id" bigserial NOT NULL, "team_id" bigint NOT NULL, "body" text, "created_at" timestamp(6) NOT NULL, PRIMARY KEY ("team_id", "id"));
SELECT create_distributed_table('comments', 'team_id', colocate_with => 'teams'); -- cluster
CREATE INDEX "index_comments_on_team_id_and_created_at" ON "comments" ("team_id", "created_at");
INSERT INTO "comments" ("team_id", "body", "created_at") SELECT id, 'hello ' || name, '2024-02-01' FROM teams ORDER BY id;
INSERT INTO "schema_migrations" ("version") VALUES ('20240201000000') RETURNING "version";
COMMIT;
SELECT c.id, c.body FROM comments c JOIN teams t ON t.id = c.team_id ORDER BY c.id;
DELETE FROM schema_migrations WHERE version = '20240201000000';

-- case: a rolled-back migration leaves nothing and can run again
BEGIN;
CREATE TABLE drafts (team_id bigint, body text);
SELECT create_distributed_table('drafts', 'team_id'); -- cluster
INSERT INTO drafts SELECT id, name FROM teams;
ALTER TABLE tasks ADD COLUMN rank int DEFAULT 3, DROP COLUMN extra;
SELECT sum(rank) FROM tasks;
ROLLBACK;
SELECT to_regclass('drafts'), count(extra) FROM tasks;
CREATE TABLE drafts (n int, team_id bigint);
SELECT create_distributed_table('drafts', 'team_id'); -- cluster
INSERT INTO drafts SELECT id * 2, id FROM teams;
SELECT count(*), sum(n) FROM drafts;

-- case: DDL that one tenant's data rejects is undone everywhere [error]
CREATE TABLE estimates (team_id bigint, hours text);
SELECT create_distributed_table('estimates', 'team_id'); -- cluster
INSERT INTO estimates SELECT id, CASE id WHEN 9 THEN 'many' WHEN 4 THEN NULL ELSE id::text END FROM teams;
ALTER TABLE estimates ALTER hours TYPE int USING hours::int;
ALTER TABLE estimates ALTER hours SET NOT NULL;
INSERT INTO estimates SELECT id, NULL FROM teams;
SELECT pg_typeof(hours), count(*), max(hours) FROM estimates GROUP BY 1;

-- case: Django adds a NOT NULL column, drops its default and indexes it
BEGIN;
ALTER TABLE "tasks" ADD COLUMN "slug" varchar(50) DEFAULT 'none' NOT NULL;
ALTER TABLE "tasks" ALTER COLUMN "slug" DROP DEFAULT;
ALTER TABLE "tasks" ADD COLUMN "weight" integer DEFAULT 2 NOT NULL CHECK ("weight" >= 0);
CREATE INDEX "tasks_slug_5f1c9a2e_like" ON "tasks" ("slug" varchar_pattern_ops);
UPDATE "tasks" SET "slug" = replace("title", ' ', '-') WHERE "points" > 3;
SELECT count(*), sum(weight) FROM tasks WHERE slug LIKE 'task-%';
ROLLBACK;

-- case: Django backfills, then adds a deferred foreign key to a reference table [error]
BEGIN;
UPDATE "tasks" SET "color_id" = 1 WHERE "points" IS NULL;
ALTER TABLE "tasks" ADD CONSTRAINT "tasks_color_id_8d3b_fk_colors_id" FOREIGN KEY ("color_id") REFERENCES "colors" ("id") DEFERRABLE INITIALLY DEFERRED;
UPDATE "tasks" SET "color_id" = 4 WHERE "points" = 1;
INSERT INTO "colors" VALUES (4, 'gray');
SET CONSTRAINTS "tasks_color_id_8d3b_fk_colors_id" IMMEDIATE;
SELECT c.name, count(*) FROM tasks t JOIN colors c ON c.id = t.color_id GROUP BY 1 ORDER BY 1;
DELETE FROM "colors" WHERE "id" = 4;
ROLLBACK;

-- case: Prisma sends several changes in one ALTER TABLE
BEGIN;
CREATE TYPE "Visibility" AS ENUM ('PRIVATE', 'TEAM');
ALTER TABLE "tasks" DROP COLUMN "extra", ADD COLUMN "visibleTo" "Visibility" NOT NULL DEFAULT 'TEAM', ALTER COLUMN "title" SET DATA TYPE TEXT,
  ALTER COLUMN "cost" SET NOT NULL, ADD CONSTRAINT "tasks_cost_check" CHECK ("cost" >= 0);
SELECT * FROM "tasks" WHERE "id" <= 6 ORDER BY "id";
ROLLBACK;

-- case: Prisma's foreign key with ON UPDATE CASCADE on the key
BEGIN;
CREATE TABLE "Board" ("teamId" BIGINT NOT NULL, "id" TEXT NOT NULL, CONSTRAINT "Board_pkey" PRIMARY KEY ("teamId", "id"));
SELECT create_distributed_table('"Board"', 'teamId', colocate_with => 'teams'); -- cluster
ALTER TABLE "Board" ADD CONSTRAINT "Board_teamId_fkey" FOREIGN KEY ("teamId") REFERENCES "teams"("id") ON DELETE CASCADE ON UPDATE CASCADE;
INSERT INTO "Board" SELECT id, 'b' || id FROM teams;
DELETE FROM teams WHERE id % 3 = 0;
SELECT * FROM "Board" ORDER BY 1;
ROLLBACK;

-- case: Prisma replaces an enum type
BEGIN;
CREATE TYPE "stage_new" AS ENUM ('done', 'doing', 'todo');
DROP INDEX "tasks_open";
ALTER TABLE "tasks" ALTER COLUMN "stage" DROP DEFAULT;
ALTER TABLE "tasks" ALTER COLUMN "stage" TYPE "stage_new" USING ("stage"::text::"stage_new");
ALTER TYPE "stage" RENAME TO "stage_old";
ALTER TYPE "stage_new" RENAME TO "stage";
DROP TYPE "stage_old";
SELECT stage, count(*) FROM tasks GROUP BY 1 ORDER BY 1;
ROLLBACK;

-- case: Flyway's idempotent DO block runs DDL and a backfill [may-refuse]
BEGIN;
DO $$
BEGIN
  FOR i IN 1..2 LOOP
    IF NOT EXISTS (SELECT FROM information_schema.columns WHERE table_schema = current_schema() AND table_name = 'tasks' AND column_name = 'size') THEN
      ALTER TABLE tasks ADD COLUMN size int;
      UPDATE tasks SET size = points * i;
    END IF;
    BEGIN
      EXECUTE format('ALTER TABLE %I ADD CONSTRAINT size_ok CHECK (size < 100)', 'tasks');
    EXCEPTION WHEN duplicate_object THEN NULL;
    END;
  END LOOP;
END $$;
CREATE TABLE IF NOT EXISTS tasks (other int);
ALTER TABLE tasks ADD COLUMN IF NOT EXISTS size text;
SELECT count(size), sum(size) FROM tasks;
ROLLBACK;

-- case: new columns with volatile, stable and generated values
BEGIN;
ALTER TABLE tasks ADD COLUMN uid uuid NOT NULL DEFAULT gen_random_uuid();
ALTER TABLE tasks ADD COLUMN seen timestamptz NOT NULL DEFAULT now();
ALTER TABLE tasks ADD COLUMN double_points int GENERATED ALWAYS AS (points * 2) STORED;
SELECT count(DISTINCT uid) AS uids, count(DISTINCT seen) AS times, sum(double_points) FROM tasks;
ROLLBACK;

-- case: a volatile column added to a reference table agrees on every copy
BEGIN;
ALTER TABLE colors ADD COLUMN uid uuid NOT NULL DEFAULT gen_random_uuid();
SELECT c.name, count(*), count(DISTINCT c.uid) AS versions FROM tasks t JOIN colors c ON c.id = t.color_id GROUP BY 1 ORDER BY 1;
ROLLBACK;

-- case: a serial column added to a filled table numbers every row once
BEGIN;
ALTER TABLE teams ADD COLUMN number bigserial;
SELECT count(DISTINCT number), min(number), max(number) FROM teams;
INSERT INTO teams (id, name) VALUES (50, 'late') RETURNING number;
ROLLBACK;

-- case: retype columns with USING
BEGIN;
ALTER TABLE tasks ALTER extra TYPE jsonb USING extra::jsonb, ALTER cost DROP DEFAULT, ALTER cost TYPE bigint USING cost * 100, ALTER due TYPE timestamptz USING due AT TIME ZONE 'Europe/Paris';
SELECT extra -> 'n' AS n, sum(cost), min(due) FROM tasks GROUP BY 1 ORDER BY 1;
ROLLBACK;

-- case: widen a serial id and then the key from int to bigint
CREATE TABLE votes (team_id int, id serial, PRIMARY KEY (team_id, id));
SELECT create_distributed_table('votes', 'team_id'); -- cluster
INSERT INTO votes (team_id) SELECT generate_series(-6, 6);
BEGIN;
ALTER TABLE votes ALTER id TYPE bigint;
ALTER SEQUENCE votes_id_seq AS bigint;
ALTER TABLE votes ALTER team_id TYPE bigint;
COMMIT;
INSERT INTO votes (team_id) VALUES (6000000000) RETURNING *;
SELECT id, pg_typeof(id), pg_typeof(team_id) FROM votes WHERE team_id IN (-5, 2, 6000000000) ORDER BY id;

-- case: rename the key, a column and the table, then keep working
BEGIN;
ALTER TABLE tasks RENAME COLUMN team_id TO workspace_id;
ALTER TABLE tasks RENAME COLUMN color_id TO team_id;
ALTER TABLE tasks RENAME TO issues;
ALTER INDEX tasks_pkey RENAME TO issues_pkey;
ALTER TABLE tasks_id_seq RENAME TO issues_id_seq;
INSERT INTO issues (workspace_id, id, title, team_id) VALUES (2, 500, 'renamed', 1);
SELECT id, title FROM issues WHERE workspace_id = 2 ORDER BY id;
SELECT count(*), count(DISTINCT workspace_id) AS workspaces FROM issues WHERE team_id = 1;
ROLLBACK;

-- case: rename a constraint, tune a column and drop two indexes
BEGIN;
ALTER TABLE tasks RENAME CONSTRAINT tasks_pkey TO tasks_pk;
ALTER TABLE tasks ALTER points SET STATISTICS 500, ALTER extra SET STORAGE EXTERNAL, SET (fillfactor = 80);
DROP INDEX tasks_open, tasks_title;
INSERT INTO tasks (team_id, id, title) VALUES (2, 1, 'again'), (3, 2, 'again') ON CONFLICT ON CONSTRAINT tasks_pk DO UPDATE SET title = excluded.title;
SELECT indexname FROM pg_indexes WHERE schemaname = current_schema() AND tablename = 'tasks';
ROLLBACK;

-- case: dropping a column before the key keeps positional writes routed
CREATE TABLE pins (legacy int, label text, team_id bigint);
SELECT create_distributed_table('pins', 'team_id', colocate_with => 'teams'); -- cluster
ALTER TABLE pins DROP COLUMN legacy;
ALTER TABLE pins ADD COLUMN legacy int;
INSERT INTO pins VALUES ('a', 1, 2), ('b', 2, 1), ('c', 6, 3);
COPY pins FROM STDIN;
d	9	1
e	3	2
\.
SELECT p.*, t.name FROM pins p JOIN teams t ON t.id = p.team_id ORDER BY label;

-- case: CREATE INDEX CONCURRENTLY, then ADD CONSTRAINT USING INDEX [error]
CREATE TABLE members (team_id bigint NOT NULL, mail text NOT NULL);
SELECT create_distributed_table('members', 'team_id'); -- cluster
INSERT INTO members SELECT id, 'm' || m FROM teams, generate_series(1, 2) m;
CREATE UNIQUE INDEX CONCURRENTLY members_mail_idx ON members (team_id, mail);
ALTER TABLE members ADD CONSTRAINT members_mail_key UNIQUE USING INDEX members_mail_idx;
INSERT INTO members VALUES (9, 'm1');
INSERT INTO members VALUES (1, 'm1'), (2, 'm2'), (6, 'm3') ON CONFLICT ON CONSTRAINT members_mail_key DO NOTHING RETURNING *;
SELECT indexrelid::regclass, indisvalid FROM pg_index WHERE indrelid = 'members'::regclass;

-- case: a failed concurrent index is invalid, dropped and built again [error]
CREATE TABLE badges (team_id bigint, code int);
SELECT create_distributed_table('badges', 'team_id'); -- cluster
INSERT INTO badges SELECT id, 1 FROM teams UNION ALL SELECT 9, 1;
CREATE UNIQUE INDEX CONCURRENTLY badges_code ON badges (team_id, code);
SELECT indisvalid FROM pg_index WHERE indrelid = 'badges'::regclass;
DROP INDEX CONCURRENTLY IF EXISTS badges_code;
DELETE FROM badges WHERE team_id = 9;
CREATE UNIQUE INDEX CONCURRENTLY badges_code ON badges (team_id, code);
REINDEX INDEX CONCURRENTLY badges_code;
SELECT indisvalid FROM pg_index WHERE indrelid = 'badges'::regclass;
INSERT INTO badges SELECT id, 1 FROM teams ON CONFLICT DO NOTHING;

-- case: NOT VALID guards new rows, and VALIDATE checks every tenant [error]
CREATE TABLE budgets (team_id bigint, amount int);
SELECT create_distributed_table('budgets', 'team_id', colocate_with => 'teams'); -- cluster
INSERT INTO budgets SELECT t, 11 - t FROM generate_series(1, 13) t;
ALTER TABLE budgets ADD CONSTRAINT budgets_positive CHECK (amount >= 0) NOT VALID;
ALTER TABLE budgets ADD CONSTRAINT budgets_team FOREIGN KEY (team_id) REFERENCES teams NOT VALID;
INSERT INTO budgets VALUES (2, -1);
ALTER TABLE budgets VALIDATE CONSTRAINT budgets_team;
DELETE FROM budgets WHERE team_id = 13;
ALTER TABLE budgets VALIDATE CONSTRAINT budgets_team;
ALTER TABLE budgets VALIDATE CONSTRAINT budgets_positive;
SELECT conname, convalidated FROM pg_constraint WHERE conrelid = 'budgets'::regclass ORDER BY 1;
DROP TABLE budgets;

-- case: enum ADD VALUE and RENAME VALUE
CREATE TYPE mood AS ENUM ('bad', 'good');
CREATE TABLE checkins (team_id bigint, mood mood);
SELECT create_distributed_table('checkins', 'team_id'); -- cluster
INSERT INTO checkins SELECT id, (enum_range(NULL::mood))[id % 2 + 1] FROM teams;
ALTER TYPE mood ADD VALUE 'okay' BEFORE 'good';
ALTER TYPE mood ADD VALUE IF NOT EXISTS 'okay';
ALTER TYPE mood RENAME VALUE 'bad' TO 'awful';
UPDATE checkins SET mood = 'okay' WHERE team_id % 3 = 0;
SELECT mood, count(*) FROM checkins GROUP BY 1 ORDER BY 1;

-- case: DROP is refused with dependents and CASCADE removes them [error]
BEGIN;
CREATE VIEW team_sizes AS SELECT t.name, count(*) FROM teams t JOIN tasks k ON k.team_id = t.id GROUP BY 1;
SAVEPOINT s;
DROP TABLE teams;
ROLLBACK TO s;
DROP TABLE teams CASCADE;
DROP TYPE stage CASCADE;
INSERT INTO tasks (team_id, id, title) VALUES (77, 1, 'orphan') RETURNING *;
SELECT to_regclass('team_sizes'), count(*) FROM tasks;
ROLLBACK;

-- case: a materialized view is a snapshot until refreshed [may-refuse]
BEGIN;
CREATE MATERIALIZED VIEW velocity AS SELECT team_id, sum(points) AS points FROM tasks GROUP BY 1;
CREATE UNIQUE INDEX ON velocity (team_id);
UPDATE tasks SET points = points + 1;
SELECT sum(points) FROM velocity;
REFRESH MATERIALIZED VIEW CONCURRENTLY velocity;
SELECT t.name, v.points FROM velocity v JOIN teams t ON t.id = v.team_id ORDER BY t.id;
ROLLBACK;

-- case: CREATE TABLE AS, SELECT INTO and LIKE, then swap the tables
BEGIN;
CREATE TABLE stage_totals AS SELECT stage, count(*) AS n, sum(cost) AS cost FROM tasks GROUP BY 1;
SELECT team_id, id INTO big_tasks FROM tasks WHERE points = 7;
CREATE TABLE tasks_next (LIKE tasks INCLUDING ALL);
SELECT create_distributed_table('tasks_next', 'team_id', colocate_with => 'teams'); -- cluster
INSERT INTO tasks_next SELECT t.* FROM tasks t JOIN big_tasks USING (team_id, id);
ALTER TABLE tasks RENAME TO tasks_before;
ALTER TABLE tasks_next RENAME TO tasks;
SELECT * FROM stage_totals ORDER BY 1;
SELECT team_id, id FROM tasks ORDER BY id;
ROLLBACK;

-- case: time partitions are created, written through and dropped [error]
CREATE TABLE activity (team_id bigint, day date, n int, PRIMARY KEY (team_id, day)) PARTITION BY RANGE (day);
CREATE TABLE activity_01 PARTITION OF activity FOR VALUES FROM ('2024-01-01') TO ('2024-02-01');
SELECT create_distributed_table('activity', 'team_id'); -- cluster
CREATE TABLE activity_02 PARTITION OF activity FOR VALUES FROM ('2024-02-01') TO ('2024-03-01');
INSERT INTO activity SELECT id, date '2024-01-10' + d * 15, id + d FROM teams, generate_series(0, 2) d;
INSERT INTO activity VALUES (1, '2024-03-05', 0);
UPDATE activity SET day = '2024-02-20' WHERE day = '2024-01-10' AND team_id <= 6;
SELECT (SELECT count(*) FROM activity_01) AS january, (SELECT count(*) FROM activity_02) AS february;
DROP TABLE activity_01;
SELECT day, sum(n) FROM activity GROUP BY 1 ORDER BY 1;

-- case: attach a filled table as a partition and detach another
CREATE TABLE usage (team_id bigint, day date, n int) PARTITION BY RANGE (day);
CREATE TABLE usage_2023 PARTITION OF usage FOR VALUES FROM ('2023-01-01') TO ('2024-01-01');
SELECT create_distributed_table('usage', 'team_id'); -- cluster
INSERT INTO usage SELECT id, '2023-06-01', id FROM teams;
CREATE TABLE usage_2024 (LIKE usage);
INSERT INTO usage_2024 SELECT t, '2024-06-01', t * 100 FROM generate_series(1, 12) t;
ALTER TABLE usage ATTACH PARTITION usage_2024 FOR VALUES FROM ('2024-01-01') TO ('2025-01-01');
SELECT day, n FROM usage WHERE team_id = 6 ORDER BY day;
ALTER TABLE usage DETACH PARTITION usage_2023;
SELECT (SELECT sum(n) FROM usage) AS attached, (SELECT sum(n) FROM usage_2023) AS detached;

-- case: distribute a table that already has rows, an index, a sequence and a view
CREATE TABLE files (junk int, id bigserial, team_id bigint, name text, UNIQUE (team_id, name));
ALTER TABLE files DROP COLUMN junk;
INSERT INTO files (team_id, name) SELECT i % 12 + 1, 'f' || i FROM generate_series(1, 60) i;
CREATE VIEW file_counts AS SELECT team_id, count(*) FROM files GROUP BY 1;
SELECT create_distributed_table('files', 'team_id', colocate_with => 'teams'); -- cluster
INSERT INTO files (team_id, name) VALUES (2, 'f1'), (6, 'new') ON CONFLICT DO NOTHING RETURNING *;
DELETE FROM files WHERE id <= 3;
SELECT * FROM file_counts ORDER BY 1;

-- case: undistribute_table keeps rows, sequence and views, and lifts the limits [error]
CREATE TABLE invites (id bigserial, team_id bigint, code text);
SELECT create_distributed_table('invites', 'team_id'); -- cluster
INSERT INTO invites (team_id, code) SELECT t, 'c' || t FROM generate_series(1, 12) t;
CREATE VIEW invite_codes AS SELECT id, code FROM invites;
DELETE FROM invites WHERE team_id < 4;
SELECT undistribute_table('invites'); -- cluster
CREATE UNIQUE INDEX ON invites (code);
INSERT INTO invites (team_id, code) VALUES (NULL, 'open');
INSERT INTO invites (team_id, code) VALUES (1, 'c9');
SELECT * FROM invite_codes ORDER BY id;

-- case: alter_distributed_table changes the shard count, the key and the co-location
CREATE TABLE watches (task_id bigint, team_id bigint, n int DEFAULT 5);
SELECT create_distributed_table('watches', 'task_id', colocate_with => 'none'); -- cluster
INSERT INTO watches SELECT id, team_id FROM tasks;
SELECT alter_distributed_table('watches', shard_count => 5); -- cluster
SELECT * FROM watches WHERE task_id = 17;
SELECT alter_distributed_table('watches', distribution_column => 'team_id', colocate_with => 'teams'); -- cluster
INSERT INTO watches VALUES (17, 2);
SELECT * FROM watches WHERE task_id = 17 ORDER BY team_id;
SELECT t.name, sum(w.n) FROM teams t LEFT JOIN watches w ON w.team_id = t.id GROUP BY t.id ORDER BY t.id;

-- case: long names that differ only at the end, and maintenance commands
CREATE TABLE notification_delivery_preferences_for_external_collaborators_v1 (team_id bigint PRIMARY KEY, "order" int);
CREATE TABLE notification_delivery_preferences_for_external_collaborators_v2 (team_id bigint PRIMARY KEY, "order" int);
SELECT create_distributed_table('notification_delivery_preferences_for_external_collaborators_v1', 'team_id'); -- cluster
SELECT create_distributed_table('notification_delivery_preferences_for_external_collaborators_v2', 'team_id'); -- cluster
INSERT INTO notification_delivery_preferences_for_external_collaborators_v1 SELECT id, id FROM teams;
INSERT INTO notification_delivery_preferences_for_external_collaborators_v2 SELECT id, id * 10 FROM teams;
VACUUM (ANALYZE) notification_delivery_preferences_for_external_collaborators_v1;
SELECT sum(a."order") AS v1, sum(b."order") AS v2 FROM notification_delivery_preferences_for_external_collaborators_v1 a
JOIN notification_delivery_preferences_for_external_collaborators_v2 b USING (team_id);

-- case: a unique index without the key is enforced across tenants [error] [may-refuse]
BEGIN;
CREATE UNIQUE INDEX tasks_title_key ON tasks (title);
SELECT count(DISTINCT title) FROM tasks;
INSERT INTO tasks (team_id, id, title) VALUES (1, 900, 'task 1');
ROLLBACK;

-- case: a foreign key off the key is enforced across tenants [error] [may-refuse]
BEGIN;
ALTER TABLE tasks ADD COLUMN shared_with bigint;
ALTER TABLE tasks ADD FOREIGN KEY (shared_with) REFERENCES teams;
UPDATE tasks SET shared_with = 1 WHERE team_id = 2 AND id = 1 RETURNING shared_with;
UPDATE tasks SET shared_with = 99 WHERE team_id = 2 AND id = 1;
ROLLBACK;

-- case: information_schema lists the application's tables, columns and keys only
SELECT table_name, table_type FROM information_schema.tables WHERE table_schema = current_schema() AND table_name ~ '^(tasks|teams|colors)' ORDER BY 1;
SELECT column_name, ordinal_position, data_type, udt_name, is_nullable, column_default, character_maximum_length, numeric_scale
FROM information_schema.columns WHERE table_schema = current_schema() AND table_name = 'tasks' ORDER BY ordinal_position;
SELECT c.constraint_name, c.constraint_type, k.column_name FROM information_schema.table_constraints c
JOIN information_schema.key_column_usage k USING (constraint_schema, constraint_name, table_name)
WHERE c.table_schema = current_schema() AND c.table_name = 'tasks' ORDER BY 1, k.ordinal_position;

-- case: a schema dumper reads columns, indexes and constraints from pg_catalog
SELECT a.attname, format_type(a.atttypid, a.atttypmod), pg_get_expr(d.adbin, d.adrelid) AS "default", a.attnotnull, col_description(a.attrelid, a.attnum)
FROM pg_attribute a LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
WHERE a.attrelid = '"tasks"'::regclass AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum;
SELECT i.relname, x.indisunique, x.indkey, pg_get_indexdef(x.indexrelid) FROM pg_index x JOIN pg_class i ON i.oid = x.indexrelid WHERE x.indrelid = 'tasks'::regclass ORDER BY 1;
SELECT conname, pg_get_constraintdef(oid, true) FROM pg_constraint WHERE conrelid = 'tasks'::regclass AND contype IN ('p', 'f', 'c') ORDER BY 1;
SELECT pg_get_serial_sequence('tasks', 'id');

-- case: psql describes distributed and reference tables like any other
\d tasks
\d colors
\d tasks_open

-- case: row estimates after ANALYZE cover every tenant
ANALYZE tasks;
SELECT reltuples FROM pg_class WHERE oid = 'tasks'::regclass;
