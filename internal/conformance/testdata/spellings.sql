-- Statements whose names, types or printed text do not survive a plain rewrite.
CREATE TABLE item (id int PRIMARY KEY, kind int, doc json, tags text[], writer xid, price money);
CREATE TABLE bin (bin int PRIMARY KEY, kind int);
CREATE DOMAIN table_name AS regclass;
SELECT create_distributed_table('item', 'id'), create_distributed_table('bin', 'bin'); -- cluster
INSERT INTO item SELECT i, i % 3, json_build_object('a', i % 2), ARRAY['t' || i % 2, 'u'], (i % 2)::text::xid, i % 3 FROM generate_series(1, 8) i;
INSERT INTO bin SELECT i, i % 4 FROM generate_series(1, 6) i;
CREATE VIEW using_row AS SELECT row_to_json(x.*) FROM item JOIN bin USING (kind) AS x;
CREATE VIEW repeated_names AS SELECT to_jsonb(x) FROM (SELECT count(*), count(nullif(kind, 0)) FROM item) x;
CREATE VIEW numbered_names AS SELECT to_jsonb(x) FROM (SELECT count(*), count(nullif(kind, 0)) AS count_1 FROM item) x;
CREATE VIEW tag_places AS SELECT tag, place, count(*) FROM item, unnest(tags) WITH ORDINALITY t (tag, place) GROUP BY 1, 2;

-- case: a view with the whole row of a USING alias [unordered] [may-refuse]
SELECT * FROM using_row;

-- case: a view with a row that has a name twice [may-refuse]
SELECT * FROM repeated_names;

-- case: a view with the whole row of a join that has gained a column [unordered] [may-refuse]
BEGIN;
CREATE VIEW joined AS SELECT to_jsonb(j) FROM (bin JOIN (SELECT id, kind FROM item) i USING (kind)) j;
ALTER TABLE bin ADD extra int;
SELECT * FROM joined;
ROLLBACK;

-- case: views whose text means what they do [unordered]
SELECT * FROM numbered_names;
SELECT * FROM tag_places;

-- case: a view over ROWS FROM passes over an added column [unordered]
BEGIN;
CREATE FUNCTION bins() RETURNS SETOF bin STABLE LANGUAGE sql AS 'SELECT * FROM bin ORDER BY bin';
CREATE VIEW counted AS SELECT * FROM bins() WITH ORDINALITY;
CREATE VIEW zipped AS SELECT z.* FROM (SELECT array_agg(b ORDER BY bin) AS bins FROM bin b) s,
  ROWS FROM (generate_series(7, 8), unnest(bins), generate_series(1, 2)) WITH ORDINALITY z (a, b, c, d, e);
CREATE VIEW paired AS SELECT z.* FROM (SELECT array_agg(b ORDER BY bin) AS bins FROM bin b) s, unnest(bins, ARRAY[5, 6]) z (a, b, c);
ALTER TABLE bin ADD extra int DEFAULT 70, ADD more int DEFAULT 80;
SELECT * FROM counted;
SELECT * FROM zipped;
SELECT * FROM paired;
ROLLBACK;

-- case: a view over two calls whose rows have gained a column [unordered] [may-refuse]
BEGIN;
CREATE VIEW doubled AS SELECT z.* FROM (SELECT array_agg(b ORDER BY bin) AS bins FROM bin b) s, unnest(bins, bins) z (a, b, c, d);
ALTER TABLE bin ADD extra int DEFAULT 70;
SELECT * FROM doubled;
ROLLBACK;

-- case: a column that depends on the primary key, inside and outside a grouping set [unordered]
SELECT doc ->> 'a', doc::text FROM item GROUP BY id, ROLLUP (doc::text);
SELECT doc, CAST(doc AS text) || '.', grouping(doc::text), max(doc::text) FROM item JOIN bin USING (kind) GROUP BY id, ROLLUP (doc::text) HAVING doc ->> 'a' = '1';
SELECT cardinality(tags), tags[1], (SELECT tags[1]) FROM item GROUP BY id, ROLLUP (2);

-- case: without the primary key it is not grouped [error]
SELECT doc ->> 'a', doc::text FROM item GROUP BY ROLLUP (doc::text);

-- case: a subquery computes a grouping set's expression afresh [unordered]
SELECT kind::text, (SELECT kind::text) FROM item GROUP BY kind, ROLLUP (kind::text);
SELECT id + 1, (SELECT count(*) FROM bin WHERE bin < id + 1), id + 1 IN (SELECT bin FROM bin) FROM item GROUP BY id, ROLLUP (id + 1);

-- case: one grouping set is hashed and another sorted [unordered]
SELECT writer, price, count(*) FROM item GROUP BY GROUPING SETS (writer, price, ());

-- case: locking the rows of a join with an alias
SELECT id, bin FROM (item JOIN bin USING (kind)) j ORDER BY 1, 2 FOR UPDATE;
SELECT j.id FROM (item JOIN bin ON id = bin) j ORDER BY 1 LIMIT 3 FOR SHARE;
SELECT id, bin FROM (item JOIN bin USING (kind)) j ORDER BY 1, 2 LIMIT 3 FOR UPDATE OF bin SKIP LOCKED;

-- case: locking where a join's alias hides a name that comes again [unordered] [may-refuse]
SELECT j.id, item.id FROM (item JOIN bin USING (kind)) j JOIN item ON item.id = j.bin FOR UPDATE OF item;

-- case: a domain over regclass gives the OID that the catalog shows
BEGIN;
DO $$ BEGIN PERFORM lo_unlink(lo_create(0)) FROM generate_series(1, 50); END $$;
CREATE TABLE late (id int);
SELECT create_distributed_table('late', 'id'); -- cluster
COMMIT;
BEGIN;
INSERT INTO late VALUES (1);
SELECT 'late'::table_name::oid AS number \gset
SELECT relname FROM pg_class WHERE oid = :number;
SELECT late.tableoid::table_name, count(*) FROM late JOIN bin ON kind = id GROUP BY 1;
ROLLBACK;
DROP TABLE late;
