CREATE TABLE teams (id int PRIMARY KEY, name text)
CREATE TABLE tasks (team int REFERENCES teams, id int GENERATED ALWAYS AS IDENTITY, title text, half int GENERATED ALWAYS AS (id / 2) STORED, PRIMARY KEY (team, id))
SELECT create_distributed_table('teams', 'id', colocate_with => 'none'), create_distributed_table('tasks', 'team', colocate_with => 'teams') -- cluster
INSERT INTO teams SELECT i, 't' || i FROM generate_series(1, 20) i
INSERT INTO tasks (team, title) SELECT i % 20 + 1, 'task ' || i FROM generate_series(1, 60) i
ALTER TABLE teams ALTER id TYPE bigint USING id::bigint
ALTER TABLE tasks ALTER team TYPE bigint
SELECT name, id FROM teams WHERE id = 7
SELECT alter_distributed_table('tasks', shard_count => 7, cascade_to_colocated => false) -- refused
SELECT alter_distributed_table('tasks', shard_count => 7, cascade_to_colocated => true) -- cluster
SELECT t.name, k.* FROM teams t JOIN tasks k ON k.team = t.id WHERE t.id = 7 ORDER BY k.id
ALTER TABLE tasks DROP CONSTRAINT tasks_team_fkey
ALTER TABLE teams ALTER id TYPE uuid USING md5(id::text)::uuid
ALTER TABLE tasks ALTER team TYPE uuid USING md5(team::text)::uuid
ALTER TABLE tasks ADD FOREIGN KEY (team) REFERENCES teams
SELECT t.name, k.* FROM teams t JOIN tasks k ON k.team = t.id WHERE t.id = md5('7')::uuid ORDER BY k.id
INSERT INTO tasks (team) VALUES (md5('3')::uuid), (md5('4')::uuid) RETURNING *
ALTER TABLE tasks DROP CONSTRAINT tasks_team_fkey
ALTER TABLE teams ALTER id TYPE text USING left(id::text, 1)
ALTER TABLE teams ALTER id TYPE text USING name
ALTER TABLE teams ALTER id TYPE text USING id || '!'
SELECT (SELECT name FROM teams WHERE id = 't1!'), (SELECT name FROM teams WHERE id = 't2!'), (SELECT name FROM teams WHERE id = 't3!'), count(*) FROM teams
ALTER TABLE teams ALTER id TYPE text[] USING ARRAY[id] -- refused
SELECT alter_distributed_table('tasks', distribution_column => 'title') -- refused
SELECT alter_distributed_table('tasks', distribution_column => 'id') -- cluster
ALTER TABLE tasks DROP team
SELECT * FROM tasks WHERE id IN (1, 2, 3) ORDER BY id
SELECT count(*), sum(id) FROM tasks
CREATE TYPE zone AS ENUM ('a', 'b', 'c', 'd')
CREATE TABLE visits (zone zone, at numeric(4,2), n int) PARTITION BY LIST (n)
CREATE TABLE visits_1 PARTITION OF visits DEFAULT
INSERT INTO visits SELECT z, n * 1.37, n FROM unnest(enum_range(NULL::zone)) z, generate_series(1, 6) n
SELECT create_distributed_table('visits', 'zone') -- cluster
ALTER TYPE zone RENAME VALUE 'a' TO 'north'
ALTER TYPE zone RENAME VALUE 'b' TO 'south'
ALTER TYPE zone RENAME VALUE 'c' TO 'east'
SELECT (SELECT count(*) FROM visits WHERE zone = 'north'), (SELECT count(*) FROM visits WHERE zone = 'south'), (SELECT count(*) FROM visits WHERE zone = 'east')
SELECT alter_distributed_table('visits', 'at', 3) -- cluster
ALTER TABLE visits ALTER at TYPE numeric(4,0)
SELECT (SELECT count(*) FROM visits WHERE at = 1), (SELECT count(*) FROM visits WHERE at = 3), (SELECT count(*) FROM visits WHERE at = 4), (SELECT count(*) FROM visits WHERE at = 5)
ALTER TABLE visits DETACH PARTITION visits_1 CONCURRENTLY
CREATE TABLE days (k int, at date) PARTITION BY RANGE (at)
CREATE TABLE days_1 PARTITION OF days FOR VALUES FROM ('2024-01-01') TO ('2024-02-01')
SELECT create_distributed_table('days', 'k') -- cluster
INSERT INTO days SELECT generate_series(1, 9), '2024-01-02'
ALTER TABLE days DETACH PARTITION nothing CONCURRENTLY
ALTER TABLE days DETACH PARTITION teams CONCURRENTLY
ALTER TABLE days DETACH PARTITION days_1 CONCURRENTLY
SELECT (SELECT count(*) FROM days), (SELECT count(*) FROM days_1)
INSERT INTO days_1 VALUES (1, '2025-01-01')
