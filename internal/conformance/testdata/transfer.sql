-- Values that a node has stored, but that another would not accept as they are.
CREATE DOMAIN email AS varchar(20);
CREATE DOMAIN work_email AS email;
CREATE DOMAIN due AS timestamptz CHECK (VALUE > now());
CREATE DOMAIN short AS int CHECK (VALUE < coalesce(nullif(current_setting('app.most', true), '')::int, 100));
CREATE TABLE users (id int PRIMARY KEY, boss int, mail email, work work_email, size short, expires due, tags text[]);
SELECT create_distributed_table('users', 'id'); -- cluster
INSERT INTO users SELECT i, 13 - i, 'u' || i, 'w' || i % 3, i, 'infinity', ARRAY['a', NULL] FROM generate_series(1, 12) i;
ALTER DOMAIN email ADD CHECK (VALUE LIKE '%@%') NOT VALID;

-- case: values from before a NOT VALID constraint can be read
SELECT mail FROM users ORDER BY mail LIMIT 3;
SELECT DISTINCT work FROM users ORDER BY 1;
SELECT u.id, b.mail, upper(b.work) FROM users u JOIN users b ON b.id = u.boss ORDER BY 1;
BEGIN;
SELECT id, (SELECT b.mail FROM users b WHERE b.boss = u.id) FROM users u ORDER BY 1;
UPDATE users u SET size = length(b.mail) FROM users b WHERE b.id = u.boss;
SELECT sum(size) FROM users;
ROLLBACK;

-- case: so can those of a check that is not immutable
SET app.most = 3;
SELECT size, expires FROM users ORDER BY size::float8 DESC LIMIT 3;

-- case: a statement that asks for the domain gets it
SELECT pg_typeof(size), pg_typeof(expires) FROM (SELECT size, expires FROM users ORDER BY id LIMIT 1) s;

-- case: array_nulls does not matter without NULLs
SET array_nulls = off;
BEGIN;
SELECT u.id, b.size FROM users u JOIN users b ON b.id = u.boss ORDER BY 1;
ROLLBACK;

-- case: a NULL in an array stays one under array_nulls [may-refuse]
SET array_nulls = off;
SELECT tags FROM users ORDER BY id::float8 LIMIT 2;

-- case: and so does a NULL in a transaction block [may-refuse]
SET array_nulls = off;
BEGIN;
SELECT u.id, b.note FROM users u JOIN (SELECT id, nullif(id::text, '1') AS note FROM users ORDER BY id LIMIT 2) b ON b.id = u.boss ORDER BY 1;
ROLLBACK;

-- case: only what a statement does with a domain asks for it
SELECT mail AS array_name, 'pg_typeof' AS "pg_typeof" FROM users WHERE size = ANY (ARRAY[1, 2, 3]) ORDER BY id::float8;
SELECT u.id, b.mail FROM users u JOIN users b ON b.id = u.boss WHERE u.size = ANY (ARRAY[1, 2]) AND cardinality(u.tags) = array_length(b.tags, 1) ORDER BY 1;
SELECT pg_typeof(ARRAY[size]) FROM (SELECT size FROM users ORDER BY id LIMIT 1) s;

-- case: a column's collation prevails over its domain's
CREATE DOMAIN swedish AS text COLLATE "sv-x-icu";
CREATE TABLE words (id int, own swedish, english swedish COLLATE "en-x-icu");
SELECT create_distributed_table('words', 'id'); -- cluster
INSERT INTO words SELECT i, word, word FROM unnest('{arm,äpple,zon,öra}'::text[]) WITH ORDINALITY w (word, i);
SELECT string_agg(own, ' ' ORDER BY own), string_agg(english, ' ' ORDER BY english) FROM words;

-- case: fragments of XML travel under any xmloption
CREATE DOMAIN snippet AS xml;
CREATE TABLE pages (id int, body xml, note snippet);
SELECT create_distributed_table('pages', 'id'); -- cluster
INSERT INTO pages SELECT i, (' text <b>' || i || '</b> ')::xml, CASE i WHEN 1 THEN xml '<?xml version="1.1"?><a/>' WHEN 2 THEN xml 'note' END FROM generate_series(1, 20) i;
SET xmloption = document;
INSERT INTO pages SELECT id + 20, body, note FROM pages;
SELECT xmlagg(body ORDER BY id) FROM pages WHERE id % 20 < 3;
SELECT p.id, (SELECT q.note FROM pages q WHERE q.id = p.id + 20) FROM pages p WHERE id < 4 ORDER BY 1;
