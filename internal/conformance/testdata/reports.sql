-- What reports count on: the order of a subquery's rows, pivots, and values that are awkward to send between nodes.
CREATE EXTENSION tablefunc;
CREATE TABLE seller (id int PRIMARY KEY, region varchar(8), name text COLLATE "C", rating float8, mentor int);
CREATE TABLE sale (id int PRIMARY KEY, seller int, month int, amount numeric(8, 2), note text COLLATE "POSIX");
SELECT create_distributed_table('seller', 'id'), create_distributed_table('sale', 'id'); -- cluster
INSERT INTO seller SELECT i, 'r' || i % 3, 'n' || i * 7 % 13, i / 4.0, nullif(i / 2, 0) FROM generate_series(1, 12) i;
INSERT INTO sale SELECT i, i * 5 % 11, i % 3, i * 1.5, 'note' || i % 4 FROM generate_series(1, 40) i;
CREATE VIEW ranking AS SELECT * FROM seller ORDER BY name DESC;
CREATE VIEW pivot AS SELECT * FROM crosstab('SELECT seller, month, sum(amount) FROM sale GROUP BY 1, 2 ORDER BY 1', 'VALUES (0), (1), (2)')
    AS (seller int, jan numeric, feb numeric, mar numeric);

-- case: a subquery's aggregate keeps the order of the rows around it
SELECT id, (SELECT count(*) FROM sale WHERE seller = page.id) FROM (SELECT * FROM seller ORDER BY name DESC LIMIT 8) page;
SELECT *, (SELECT count(*) FROM sale WHERE seller = ranking.id), (SELECT max(amount) FROM sale WHERE month = mentor) FROM ranking;
SELECT id FROM ranking WHERE (SELECT sum(amount) FROM sale WHERE seller = ranking.id) > 100 LIMIT 4;
SELECT to_json(page), (SELECT count(*) FROM sale WHERE seller = page.id) FROM (SELECT id FROM seller ORDER BY name) page;
SELECT id, best.*, (SELECT count(*) FROM sale WHERE seller = ranking.id)
FROM ranking LEFT JOIN LATERAL (SELECT amount FROM sale WHERE seller = ranking.id ORDER BY 1 DESC LIMIT 1) best ON true;
SELECT json_agg(id) FROM ranking WHERE (SELECT count(*) FROM sale WHERE seller = ranking.id) > 3;
SELECT json_agg(r) FROM (SELECT id, (SELECT count(*) FROM sale WHERE seller = ranking.id) FROM ranking) r;
SELECT n, (SELECT count(*) FROM sale WHERE amount >= n AND amount < n + 5) FROM generate_series(60, 0, -5) n;
WITH RECURSIVE chain AS (SELECT * FROM seller WHERE id = 11 UNION ALL SELECT seller.* FROM seller JOIN chain ON seller.id = chain.mentor)
SELECT id, (SELECT count(*) FROM sale WHERE seller = chain.id) FROM chain;

-- case: it keeps the order of each outer row's list
SELECT id, (SELECT json_agg(r) FROM (
    SELECT latest.id, (SELECT count(*) FROM seller peer WHERE peer.mentor = latest.month)
    FROM (SELECT * FROM sale WHERE seller = s.id ORDER BY id DESC LIMIT 3) latest) r) FROM seller s ORDER BY 1;
SELECT id, ARRAY(SELECT (SELECT sum(amount) FROM sale WHERE seller = n) FROM generate_series(s.id, 1, -1) n) FROM seller s ORDER BY 1;

-- case: a limit over a union prefers its first arm
SELECT id FROM (SELECT id FROM seller WHERE name = 'n7' UNION ALL SELECT id FROM seller WHERE name = 'n1') found LIMIT 1;
SELECT id FROM (SELECT id FROM seller WHERE name = 'n1' UNION ALL SELECT id FROM seller WHERE name = 'n7') found LIMIT 1;
WITH found AS (SELECT id FROM seller WHERE name = 'n8' UNION ALL SELECT id FROM seller WHERE name = 'n2') SELECT * FROM found LIMIT 1;

-- case: a crosstab sees every node
SELECT * FROM pivot JOIN seller ON id = seller ORDER BY id;
SELECT * FROM crosstab($$SELECT region, month, amount FROM sale JOIN seller s ON s.id = seller ORDER BY 1, 3; $$)
    AS (region varchar(8), least numeric(8, 2), next numeric(8, 2));
SELECT * FROM crosstab('SELECT region, id, id FROM seller WHERE id < 0 -- none') AS (region varchar, id int);

-- case: a crosstab's query can be computed
BEGIN;
CREATE FUNCTION firsts(since int) RETURNS TABLE (month int, a int, b int) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT * FROM crosstab(format('SELECT month, 0, id FROM sale WHERE id > %s ORDER BY 1, 3', since)) AS (m int, a int, b int);
END $$;
SELECT * FROM firsts(7);
ROLLBACK;

-- case: other functions that are given a query
SELECT t, query_to_xml('SELECT count(*), NULL AS "a b" FROM ' || t, true, true, '') FROM unnest(ARRAY['seller', 'sale']) t;
SELECT * FROM ts_stat('SELECT to_tsvector(''simple'', note) FROM sale') ORDER BY 1;
SELECT ts_rewrite('a & b', 'SELECT ''a''::tsquery, name::tsquery FROM seller WHERE id = 3');
SELECT id, ts_rewrite('a & b', 'a', name::tsquery) FROM seller ORDER BY 1;

-- case: a given query can fail [error]
SELECT * FROM ts_stat('SELECT to_tsvector((1 / (id - 7))::text) FROM sale');

-- case: a lock or a notification in a CTE
WITH locked AS (SELECT pg_advisory_xact_lock(5)) SELECT * FROM locked, seller ORDER BY id;
WITH told AS (SELECT id, pg_notify('sellers', name) FROM seller) SELECT count(*) FROM told JOIN sale ON seller = told.id;

-- case: an average of floats overflows with their squares [error]
SELECT avg(rating * 1e200) FROM seller;

-- case: an average of floats is never minus zero
SELECT region, avg(rating * -0.0::float8), avg(rating::real), avg(rating) FILTER (WHERE id > 99), count(DISTINCT mentor) FROM seller GROUP BY 1 ORDER BY 1;

-- case: an arm's COLLATE prevails over the other arm's collation
SELECT name COLLATE "C" FROM seller UNION SELECT note FROM sale ORDER BY 1;
SELECT name FROM seller EXCEPT SELECT upper(note COLLATE "POSIX") FROM sale ORDER BY 1;

-- case: a whole row beside a system column [unordered]
SELECT s.xmin::text <> '', to_json(s), s.*, sale.id FROM seller s FULL JOIN sale ON seller = s.id;

-- case: the session's temporary schema is on the path of every row
CREATE TEMPORARY TABLE scratch ();
SELECT id, current_schemas(true)::text LIKE '%pg_temp%' FROM seller ORDER BY 1;
