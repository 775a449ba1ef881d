-- Subqueries and views whose outputs fail on rows that the statement does not ask for.
CREATE TABLE a(k int, id int, n int, s text, PRIMARY KEY(k,id));
CREATE TABLE c(k int PRIMARY KEY, n int);
CREATE TABLE txt(s text NOT NULL, n int);
CREATE TABLE loc(k int);
SELECT create_distributed_table('a','k'), create_distributed_table('c','k'), create_distributed_table('txt','s'); -- cluster
INSERT INTO a SELECT i%10,i,i%10,CASE WHEN i%10=0 THEN 'x' ELSE (i%10)::text END FROM generate_series(1,100) i;
INSERT INTO c SELECT i,i FROM generate_series(1,5) i;
INSERT INTO txt SELECT CASE WHEN i=0 THEN 'x' ELSE i::text END,i FROM generate_series(0,9) i;
INSERT INTO loc VALUES (1),(2);
ANALYZE a,c,txt,loc;
CREATE VIEW plainv AS SELECT k, id, 10/n AS q, s FROM a;
CREATE VIEW joinv AS SELECT a.k, a.id, a.s::int AS q, txt.n, 'z' z FROM a JOIN txt USING (s);
CREATE VIEW cov AS SELECT a.k, a.id, 10/a.n AS q, b.id bid FROM a JOIN a b ON b.k=a.k AND b.id<30;
CREATE VIEW grp AS SELECT n, 10/min(n) q FROM a GROUP BY n;
CREATE VIEW win AS SELECT n, id, 10/min(n) OVER (PARTITION BY n) q FROM a;

-- case: a join drops the bad rows
SELECT sum(q) FROM c JOIN (SELECT k, id, 10/n AS q FROM a) t ON t.id=c.n;
SELECT sum(q) FROM loc JOIN (SELECT k, id, 10/n AS q FROM a) t ON t.id=loc.k;
SELECT sum(q) FROM c JOIN (SELECT a.k, id, a.s::int AS q FROM a JOIN txt USING (s)) t ON t.id=c.n;
SELECT sum(q) FROM c JOIN (SELECT a.k, id, a.s::int AS q FROM a JOIN txt USING (s)) t ON t.k=c.k;
SELECT sum(q) FROM c JOIN (SELECT a.k, id, a.s::int AS q FROM a WHERE k IN (SELECT n FROM txt WHERE txt.s=a.s)) t ON t.k=c.k;
SELECT sum(q) FROM c JOIN (SELECT a.k, (SELECT x.id FROM a x WHERE x.n=a.n AND (x.id<10 OR x.n=0)) AS q FROM a) t ON t.k=c.k;
SELECT sum(q) FROM c LEFT JOIN (SELECT k, id, 10/n AS q FROM a) t ON t.id=c.n;
WITH t AS (SELECT k, id, 10/n AS q FROM a) SELECT sum(q) FROM c JOIN t ON t.id=c.n;
SELECT count(*) FROM (SELECT k, id, 10/n AS q FROM a) t JOIN c ON t.id=c.n;
SELECT sum(q) FROM c LEFT JOIN plainv t ON t.id=c.n;
SELECT sum(q), min(z) FROM c LEFT JOIN joinv t ON t.id=c.n;
SELECT sum(q) FROM c LEFT JOIN cov t ON t.id=c.n AND t.bid>10;
SELECT sum(q) FROM loc LEFT JOIN cov t ON t.id=loc.k;
SELECT sum(q) FROM cov WHERE id IN (SELECT n FROM c);
SELECT sum(q) FROM c JOIN (SELECT a.id, (SELECT x.id FROM a x WHERE x.n=a.n AND (x.id<10 OR x.n=0)) AS q FROM a JOIN txt USING (s)) t ON t.id=c.n;

-- case: a filter drops the bad groups
SELECT count(*) FROM (SELECT n, 10/min(n) q FROM a GROUP BY n) t JOIN c USING (n);
SELECT q FROM (SELECT n, 10/min(n) q FROM a GROUP BY n) t WHERE n>0 ORDER BY 1;
SELECT q FROM (SELECT n, 10/min(n) q FROM a GROUP BY n) t, c WHERE t.n>0 AND t.n=c.n ORDER BY 1;
SELECT q FROM grp WHERE n BETWEEN 1 AND 3 ORDER BY 1;
SELECT sum(q) FROM win WHERE n IN (2,3);
SELECT * FROM (SELECT n+1 m, 10/min(n) q FROM a GROUP BY 1) t WHERE m>7 ORDER BY 1;
SELECT * FROM (SELECT n FROM a GROUP BY n HAVING n>0) t WHERE 10/n>4 ORDER BY 1;
SELECT * FROM (SELECT DISTINCT ON (n) n, id FROM a ORDER BY n, id DESC) t WHERE id<95 AND n>1 ORDER BY 1;

-- case: in a write
BEGIN;
UPDATE c SET n = t.q FROM (SELECT id, 10/n q FROM a) t WHERE t.id=c.n;
TABLE c ORDER BY 1;
ROLLBACK;
