-- An OID from a catalog means something only on the home node.
CREATE TABLE notes (k int, body text);
SELECT create_distributed_table('notes', 'k'); -- cluster
CREATE TEMP TABLE only_at_home (n int);
CREATE TABLE topics (n int);
CREATE DOMAIN topic AS int;
INSERT INTO notes SELECT generate_series(1, 12), 'topics';

-- case: a catalog's OID is named beside distributed rows
SELECT k, c.oid::regclass::text || k FROM notes, pg_class c WHERE c.oid = 'topics'::regclass ORDER BY k;
SELECT k, t.oid::regtype::text || k FROM notes, pg_type t WHERE t.oid = 'topic'::regtype AND k = 3;
SELECT count(*) FROM notes WHERE (SELECT oid FROM pg_class WHERE oid = 'topics'::regclass)::regclass::text = body;
SELECT count(*) FROM notes JOIN pg_class c ON c.oid::regclass::text = body;

-- case: and stored by its name
INSERT INTO notes SELECT k + 20, c.oid::regclass::text || k FROM notes, pg_class c WHERE c.oid = 'topics'::regclass;
UPDATE notes SET body = (SELECT oid FROM pg_class WHERE oid = 'topics'::regclass)::regclass::text || '!' WHERE k < 9;
SELECT * FROM notes ORDER BY k;
