-- Joins, subqueries, CTEs and set operations over every kind of table.
-- accounts, members and events are co-located. invoices has another key. quotas has the same key but other
-- shard boundaries. plans and countries are reference tables. targets is an ordinary table.
CREATE TABLE accounts (account_id int PRIMARY KEY, name text, plan_id int, country text, parent_id int);
CREATE TABLE members (account_id int, member_id int, role text, country text, PRIMARY KEY (account_id, member_id));
CREATE TABLE events (account_id int, event_id int, member_id int, at timestamp, payload jsonb);
CREATE TABLE invoices (invoice_id bigint PRIMARY KEY, account_id int, amount numeric(8,2), country text);
CREATE TABLE quotas (account_id int, seats int);
CREATE TABLE plans (plan_id int PRIMARY KEY, plan text, low numeric, high numeric);
CREATE TABLE countries (country text PRIMARY KEY, continent text);
CREATE TABLE targets (account_id int, goal int);
SELECT create_distributed_table('accounts', 'account_id', shard_count => 8); -- cluster
SELECT create_distributed_table('members', 'account_id', colocate_with => 'accounts'); -- cluster
SELECT create_distributed_table('events', 'account_id', colocate_with => 'accounts'); -- cluster
SELECT create_distributed_table('invoices', 'invoice_id', shard_count => 5); -- cluster
SELECT create_distributed_table('quotas', 'account_id', shard_count => 3); -- cluster
SELECT create_reference_table('plans'); -- cluster
SELECT create_reference_table('countries'); -- cluster

INSERT INTO plans VALUES (1, 'free', 0, 20), (2, 'team', 20, 90), (3, 'business', 80, 200), (4, 'legacy', 500, 900), (5, 'trial', NULL, NULL);
INSERT INTO countries VALUES ('de', 'Europe'), ('fr', 'Europe'), ('jp', 'Asia'), ('br', 'America'), ('aq', NULL);
INSERT INTO accounts
SELECT i, 'acct' || lpad(i::text, 2, '0'), CASE WHEN i % 7 = 0 THEN NULL WHEN i = 11 THEN 9 ELSE 1 + i * i / 2 % 3 END,
       (ARRAY['de', 'de', 'fr', 'jp', NULL, 'xx'])[1 + i % 6], nullif(i / 3, 0)
FROM generate_series(1, 20) i;
-- Some accounts have no members, and some members have no account.
INSERT INTO members
SELECT CASE WHEN i % 3 = 0 THEN 1 ELSE 2 + i * i % 29 END, i, (ARRAY['admin', 'editor', 'viewer', 'viewer', NULL])[1 + i % 5],
       (ARRAY['de', 'fr', 'jp', 'br', 'de', 'de', NULL])[1 + i % 7]
FROM generate_series(1, 60) i;
INSERT INTO events
SELECT CASE WHEN m % 3 = 0 THEN 1 ELSE 2 + m * m % 29 END, i, CASE WHEN i % 29 <> 0 THEN m END,
       timestamp '2024-01-01' + (m % 4 * 5 + i * i / 7 % 3 * (i % 11)) * interval '1 day' + i * interval '47 seconds',
       jsonb_build_object('type', (ARRAY['view', 'view', 'view', 'signup', 'cart', 'cart', 'buy'])[1 + (i + i / 9) % 7],
                          'page', CASE WHEN i % 13 <> 0 THEN '/p' || i % 6 END,
                          'items', CASE WHEN i % 4 = 0 THEN jsonb_build_array(jsonb_build_object('sku', i % 5, 'n', 1 + i % 3),
                                                                              jsonb_build_object('sku', i % 3, 'n', 2))
                                        ELSE '[]' END)
FROM generate_series(1, 500) i, LATERAL (SELECT 1 + (i * i + i / 3) % 47 AS m) pick;
INSERT INTO invoices
SELECT 100 + i, CASE WHEN i % 11 = 0 THEN NULL WHEN i % 4 = 0 THEN 2 ELSE 1 + i * 5 % 26 / 2 * 2 END,
       CASE WHEN i % 9 <> 0 THEN i * 37 % 40 * 5.25 END, (ARRAY['de', 'jp', 'br', NULL, 'jp'])[1 + i % 5]
FROM generate_series(1, 45) i;
INSERT INTO quotas SELECT 1 + i * 3 % 24 + i / 9, nullif(i % 6, 0) FROM generate_series(1, 16) i;
INSERT INTO quotas VALUES (4, 1), (4, 1);
INSERT INTO targets VALUES (1, 10), (2, 3), (2, 3), (7, NULL), (15, 2), (99, 5), (NULL, 1);

-- case: co-located join of three tables grouped off the key
SELECT a.country, m.role, count(*), count(DISTINCT m.member_id)
FROM accounts a JOIN members m ON m.account_id = a.account_id
JOIN events e ON e.account_id = m.account_id AND e.member_id = m.member_id
GROUP BY 1, 2 ORDER BY 1, 2;

-- case: a key filter in a LEFT JOIN's ON clause does not restrict the outer side
SELECT a.account_id, count(m.member_id) FROM accounts a LEFT JOIN members m ON m.account_id = a.account_id AND m.account_id = 3 GROUP BY 1 ORDER BY 1;
SELECT count(*), count(m.member_id) FROM accounts a LEFT JOIN members m ON m.account_id = a.account_id AND a.account_id = 3;

-- case: the null-extended key forms one group across shards
SELECT m.account_id, count(*) FROM accounts a LEFT JOIN members m ON m.account_id = a.account_id GROUP BY m.account_id ORDER BY 1;

-- case: a window over the null-extended key forms one partition
SELECT a.account_id, count(*) OVER (PARTITION BY m.account_id)
FROM accounts a LEFT JOIN members m ON m.account_id = a.account_id AND m.role = 'admin' ORDER BY 1, 2;

-- case: co-located FULL JOIN merges the USING column
SELECT account_id, count(a.name), count(m.member_id) FROM accounts a FULL JOIN members m USING (account_id) GROUP BY account_id ORDER BY account_id;

-- case: co-located tables joined off the key
SELECT a.country, count(*), sum(m.member_id) FROM accounts a JOIN members m ON m.country = a.country GROUP BY 1 ORDER BY 1;

-- case: key equality under OR does not make a join co-located
SELECT count(*), sum(m.member_id) FROM accounts a JOIN members m ON m.account_id = a.account_id OR m.account_id = a.parent_id;

-- case: a join on an expression of the key is not co-located
SELECT a.account_id, count(*) FROM accounts a JOIN members m ON m.account_id = a.account_id + 1 GROUP BY 1 ORDER BY 1;

-- case: the same key with different shard boundaries
SELECT account_id, a.name, q.seats FROM accounts a JOIN quotas q USING (account_id) ORDER BY 1, 3;

-- case: each side of a join pinned to a different key
SELECT a.name, m.member_id FROM accounts a, members m WHERE a.account_id = 2 AND m.account_id = 3 ORDER BY 2;

-- case: a filter on a reference table's column of the same name does not pick a shard
CREATE TABLE flagged (account_id int, plan_id int);
SELECT create_reference_table('flagged'); -- cluster
INSERT INTO flagged VALUES (1, 3), (2, 1);
SELECT a.account_id FROM accounts a JOIN flagged f USING (plan_id) WHERE f.account_id = 1 ORDER BY 1;
DROP TABLE flagged;

-- case: distributed LEFT JOIN reference
SELECT p.plan, c.continent, count(*) FROM accounts a LEFT JOIN plans p USING (plan_id) LEFT JOIN countries c USING (country) GROUP BY 1, 2 ORDER BY 1, 2;

-- case: reference LEFT JOIN distributed keeps each unmatched row once
SELECT p.plan, count(*), count(a.account_id) FROM plans p LEFT JOIN accounts a USING (plan_id) GROUP BY 1 ORDER BY 1;

-- case: distributed RIGHT JOIN reference on the key
SELECT p.plan_id, m.member_id FROM members m RIGHT JOIN plans p ON m.account_id = p.plan_id AND m.role = 'admin' ORDER BY 1, 2;

-- case: reference LEFT JOIN on the key with a null in the reference column
CREATE TABLE watchlist (account_id int, note text);
SELECT create_reference_table('watchlist'); -- cluster
INSERT INTO watchlist VALUES (3, 'known'), (77, 'unknown'), (NULL, 'blank'), (NULL, 'blank');
SELECT w.note, a.name FROM watchlist w LEFT JOIN accounts a ON a.account_id = w.account_id ORDER BY 1;
DROP TABLE watchlist;

-- case: reference FULL JOIN distributed
SELECT c.country, a.country, count(*) FROM countries c FULL JOIN accounts a ON a.country = c.country GROUP BY 1, 2 ORDER BY 1, 2;

-- case: a nested outer join under a reference table
SELECT p.plan, count(a.account_id), count(m.member_id), count(*)
FROM plans p LEFT JOIN (accounts a JOIN members m ON m.account_id = a.account_id AND m.role = 'editor') ON a.plan_id = p.plan_id
GROUP BY 1 ORDER BY 1;

-- case: a constant from the nullable side becomes null
SELECT c.country, seen.mark, seen.role, count(*)
FROM countries c LEFT JOIN (SELECT country, 'yes' AS mark, coalesce(role, 'none') AS role FROM members WHERE member_id < 12) seen USING (country)
GROUP BY 1, 2, 3 ORDER BY 1, 2, 3;

-- case: range join with a reference table
SELECT p.plan, count(*), sum(i.amount) FROM invoices i JOIN plans p ON i.amount >= p.low AND i.amount < p.high GROUP BY 1 ORDER BY 1;

-- case: ordinary table joined to a distributed table
SELECT a.name, t.goal FROM targets t JOIN accounts a USING (account_id) ORDER BY 1, 2;
SELECT t.account_id, t.goal, count(m.member_id) FROM targets t LEFT JOIN members m USING (account_id) GROUP BY 1, 2 ORDER BY 1, 2;

-- case: FULL JOIN of ordinary, distributed and reference tables
SELECT t.goal, p.plan, count(*), count(a.name)
FROM targets t FULL JOIN accounts a USING (account_id) FULL JOIN plans p USING (plan_id) GROUP BY 1, 2 ORDER BY 1, 2;

-- case: inner join of tables with different keys
SELECT a.name, count(*), sum(i.amount), avg(i.amount) FROM accounts a JOIN invoices i USING (account_id) GROUP BY 1 ORDER BY 3 DESC NULLS LAST, 1 LIMIT 6;

-- case: LEFT JOIN of tables with different keys
SELECT a.account_id, count(i.invoice_id), sum(i.amount) FROM accounts a LEFT JOIN invoices i ON i.account_id = a.account_id AND i.amount > 50 GROUP BY 1 ORDER BY 1;

-- case: FULL JOIN where neither column is a key and both have nulls
SELECT a.country, i.country, count(*) FROM accounts a FULL JOIN invoices i ON i.country = a.country GROUP BY 1, 2 ORDER BY 1, 2;

-- case: a join that matches nulls to nulls
SELECT a.country, count(*) FROM accounts a JOIN invoices i ON i.country IS NOT DISTINCT FROM a.country GROUP BY 1 ORDER BY 1;

-- case: NATURAL JOIN uses every shared column and lists them first
SELECT * FROM accounts NATURAL JOIN members ORDER BY member_id LIMIT 6;
SELECT * FROM (members JOIN accounts USING (country, account_id)) AS j (place, id) ORDER BY member_id DESC LIMIT 3;

-- case: self join from child to parent
SELECT child.name, parent.name, grand.name FROM accounts child JOIN accounts parent ON parent.account_id = child.parent_id
LEFT JOIN accounts grand ON grand.account_id = parent.parent_id ORDER BY 1;

-- case: cross join of two distributed tables
SELECT count(*), sum(a.account_id * q.seats) FROM accounts a CROSS JOIN quotas q;

-- case: inequality join of a table with itself
SELECT a.invoice_id, count(*) FROM invoices a JOIN invoices b ON b.amount > a.amount GROUP BY 1 ORDER BY 2, 1 LIMIT 6;

-- case: LATERAL top rows for each key
SELECT a.account_id, last.event_id FROM accounts a
LEFT JOIN LATERAL (SELECT event_id FROM events e WHERE e.account_id = a.account_id ORDER BY at DESC, event_id LIMIT 2) last ON true
WHERE a.account_id < 9 ORDER BY 1, 2;

-- case: LATERAL top rows for each reference row
SELECT c.country, top.invoice_id, top.amount FROM countries c,
LATERAL (SELECT * FROM invoices i WHERE i.country = c.country ORDER BY amount DESC NULLS LAST, invoice_id LIMIT 2) top ORDER BY 1, 2;

-- case: EXISTS and NOT EXISTS on the key
SELECT account_id FROM accounts a
WHERE EXISTS (SELECT FROM members m WHERE m.account_id = a.account_id)
  AND NOT EXISTS (SELECT FROM members m WHERE m.account_id = a.account_id AND role = 'admin') ORDER BY 1;

-- case: a semi join off the key does not repeat rows
SELECT account_id FROM accounts a WHERE EXISTS (SELECT FROM invoices i WHERE i.account_id = a.account_id) ORDER BY 1;

-- case: an anti join from a reference table
SELECT country FROM countries c WHERE NOT EXISTS (SELECT FROM accounts a WHERE a.country = c.country) ORDER BY 1;

-- case: NOT IN sees a null that lives on another shard
SELECT count(*) FROM accounts WHERE account_id NOT IN (SELECT account_id FROM invoices);
SELECT count(*) FROM accounts WHERE account_id NOT IN (SELECT account_id FROM invoices WHERE account_id IS NOT NULL);
SELECT count(*) FROM accounts WHERE account_id NOT IN (SELECT nullif(account_id, 3) FROM members);
SELECT count(*) FROM accounts WHERE parent_id NOT IN (SELECT account_id FROM members WHERE member_id < 0);

-- case: IN, ALL and row comparison as three-valued outputs
SELECT account_id, account_id IN (SELECT account_id FROM invoices) AS billed,
       account_id > ALL (SELECT seats FROM quotas) AS above,
       (account_id, country) IN (SELECT account_id, country FROM members) AS at_home
FROM accounts WHERE account_id <= 8 ORDER BY 1;

-- case: an uncorrelated subquery sees all shards from a query pinned to one key
SELECT name, (SELECT count(*) FROM members), (SELECT max(amount) FROM invoices), ARRAY(SELECT DISTINCT seats FROM quotas ORDER BY 1)
FROM accounts WHERE account_id = 3;
SELECT count(*) FROM members WHERE account_id = 3 AND member_id > (SELECT avg(member_id) / 2 FROM members WHERE account_id = 1);

-- case: subqueries with no output columns
SELECT count(*) FROM accounts WHERE EXISTS (SELECT FROM members WHERE member_id = 1);
SELECT count(*) FROM (SELECT FROM members LIMIT 25) s;

-- case: an unqualified column binds to the innermost table that has it
SELECT count(*) FROM accounts WHERE EXISTS (SELECT 1 FROM members WHERE account_id = 3);
SELECT count(*) FROM accounts a WHERE EXISTS (SELECT 1 FROM members a WHERE a.account_id = a.account_id AND a.member_id = 1);
SELECT count(*) FROM accounts WHERE plan_id IN (SELECT plan_id FROM countries WHERE continent = 'Asia');

-- case: a correlated count on the key is zero for no match
SELECT account_id, (SELECT count(*) FROM members m WHERE m.account_id = a.account_id),
       (SELECT max(member_id) FROM members m WHERE m.account_id = a.account_id)
FROM accounts a ORDER BY 1;

-- case: a correlated count off the key is zero for no match
SELECT account_id FROM accounts a WHERE (SELECT count(*) FROM invoices i WHERE i.account_id = a.account_id) < 2 ORDER BY 1;

-- case: rows above the average of their own group
SELECT invoice_id, amount FROM invoices i WHERE amount > (SELECT avg(amount) FROM invoices peer WHERE peer.country = i.country) ORDER BY 1;

-- case: an aggregate in a subquery that belongs to the outer query
SELECT (SELECT sum(m.member_id) FROM plans WHERE plan_id = 1) FROM members m;

-- case: a scalar subquery with one row on each of two shards [error]
SELECT name FROM accounts WHERE account_id = (SELECT account_id FROM members WHERE member_id IN (1, 3));

-- case: joining two grouped subqueries
SELECT country, m.n, i.total FROM (SELECT country, count(*) AS n FROM members GROUP BY 1) m
FULL JOIN (SELECT country, sum(amount) AS total FROM invoices GROUP BY 1) i USING (country) ORDER BY 1, 2, 3;

-- case: a limited subquery joined on the key is limited once
SELECT a.account_id, count(*) FROM (SELECT account_id FROM accounts ORDER BY name DESC LIMIT 8) a JOIN members USING (account_id) GROUP BY 1 ORDER BY 1;

-- case: a materialized CTE used twice
WITH sizes (id, n) AS MATERIALIZED (SELECT account_id, count(*) FROM members GROUP BY 1)
SELECT a.name, s.n, (SELECT count(*) FROM sizes bigger WHERE bigger.n > s.n) FROM sizes s JOIN accounts a ON a.account_id = s.id ORDER BY 1;

-- case: a CTE named like a table
WITH members AS (SELECT member_id AS account_id FROM members WHERE role = 'admin'),
     plans AS (SELECT * FROM accounts JOIN members USING (account_id))
SELECT account_id, name FROM plans ORDER BY 1;
SELECT (WITH accounts AS (SELECT 1) SELECT count(*) FROM accounts), count(*) FROM accounts;

-- case: schema-qualified names and aliases named like other tables
WITH accounts AS (SELECT 5 AS account_id) SELECT count(*), max(c_joins.accounts.name) FROM c_joins.accounts;
SELECT members.name, count(accounts.member_id) FROM accounts members JOIN members accounts USING (account_id) GROUP BY 1 ORDER BY 1 LIMIT 4;

-- case: a recursive CTE walks across shards
WITH RECURSIVE tree AS (
    SELECT account_id, 0 AS depth, ARRAY[account_id] AS path FROM accounts WHERE account_id = 1
    UNION ALL
    SELECT a.account_id, depth + 1, path || a.account_id FROM accounts a JOIN tree ON a.parent_id = tree.account_id
)
SELECT * FROM tree ORDER BY path;

-- case: a recursive CTE with no table joins a distributed table
WITH RECURSIVE powers (n) AS (VALUES (1) UNION SELECT n * 2 FROM powers WHERE n < 32)
SELECT n, count(member_id) FROM powers LEFT JOIN members ON account_id = n GROUP BY n ORDER BY n;

-- case: a volatile CTE is evaluated once
WITH token AS (SELECT gen_random_uuid() AS value) SELECT count(*), count(DISTINCT value) FROM members, token;
WITH draw AS (SELECT member_id, random() AS r FROM members) SELECT count(*) FROM draw a JOIN draw b USING (member_id, r);

-- case: a volatile subquery or function in FROM is evaluated once
SELECT count(DISTINCT r) FROM (SELECT (SELECT random()) AS r FROM members) s;
SELECT count(DISTINCT r) FROM members, random() r;
SELECT count(DISTINCT r) FROM (SELECT random() AS r FROM members) s;

-- case: the transaction's timestamp is the same on every shard
SELECT count(DISTINCT stamp), bool_and(stamp = now()) FROM (SELECT account_id, now() AS stamp FROM members OFFSET 0) s;

-- case: UNION removes duplicates across shards and resolves types
SELECT country FROM accounts UNION SELECT country FROM invoices UNION SELECT 'zz' ORDER BY 1;
SELECT seats FROM quotas UNION SELECT amount FROM invoices WHERE amount < 20 AND amount > 5 ORDER BY 1;

-- case: UNION ALL reads reference tables and constants once
SELECT source, count(*) FROM (
    SELECT 'members' AS source FROM members UNION ALL SELECT 'plans' FROM plans UNION ALL SELECT 'targets' FROM targets UNION ALL SELECT 'constant'
) u GROUP BY 1 ORDER BY 1;

-- case: UNION ALL with the key in different positions
SELECT x, count(*) FROM (SELECT account_id AS x, member_id AS y FROM members UNION ALL SELECT parent_id, account_id FROM accounts) u
WHERE x <= 4 GROUP BY x ORDER BY x;

-- case: INTERSECT ALL and EXCEPT ALL count duplicates across shards
SELECT country FROM accounts INTERSECT ALL SELECT country FROM invoices ORDER BY 1;
SELECT country FROM invoices EXCEPT ALL SELECT country FROM members ORDER BY 1;
SELECT country FROM countries EXCEPT SELECT country FROM accounts ORDER BY 1;

-- case: set operation precedence and limits in the branches
(SELECT account_id FROM accounts ORDER BY 1 DESC LIMIT 3)
UNION SELECT account_id FROM members INTERSECT SELECT account_id FROM quotas
EXCEPT (SELECT account_id FROM invoices ORDER BY amount DESC NULLS LAST, invoice_id LIMIT 5)
ORDER BY 1 LIMIT 5 OFFSET 1;

-- case: VALUES and unnest on the outer side
SELECT v.label, a.name FROM (VALUES (1, 'one'), (1, 'again'), (50, 'absent'), (NULL, 'null')) v (id, label) LEFT JOIN accounts a ON a.account_id = v.id ORDER BY 1;
SELECT u.n, a.name FROM unnest(ARRAY[12, 404, 3, 12]) WITH ORDINALITY u (id, n) LEFT JOIN accounts a ON a.account_id = u.id ORDER BY 1;

-- case: a calendar from generate_series fills empty days
SELECT day::date, count(e.event_id), count(DISTINCT e.member_id)
FROM generate_series(timestamp '2023-12-30', '2024-01-08', '1 day') day LEFT JOIN events e ON e.at >= day AND e.at < day + interval '1 day'
GROUP BY 1 ORDER BY 1;

-- case: a function that reads a distributed table is called for each row
CREATE FUNCTION billed(int) RETURNS numeric LANGUAGE plpgsql STABLE AS 'BEGIN RETURN (SELECT sum(amount) FROM c_joins.invoices WHERE account_id = $1); END';
SELECT account_id, billed(account_id) FROM accounts WHERE account_id <= 5 ORDER BY 1;

-- case: views over a join and over an aggregate
CREATE VIEW roster AS SELECT a.account_id, a.name, m.role, m.country FROM accounts a LEFT JOIN members m USING (account_id);
CREATE VIEW role_sizes (role, people) AS SELECT role, count(*) FROM roster GROUP BY role;
SELECT * FROM role_sizes WHERE people > 10 ORDER BY 1;
SELECT r.name, r.role, s.people FROM roster r JOIN role_sizes s USING (role) WHERE r.account_id = 3 ORDER BY 2;
DROP VIEW role_sizes, roster;

-- case: whole-row references
SELECT a, to_jsonb(m), m IS NULL AS no_admin, (a).name
FROM accounts a LEFT JOIN members m ON m.account_id = a.account_id AND m.role = 'admin' WHERE a.account_id BETWEEN 5 AND 9 ORDER BY a.account_id, m.member_id;

-- case: a row's type and table are the ones the user named [all-tiers]
SELECT pg_typeof(a)::text, a.tableoid::regclass::text, count(*) FROM accounts a GROUP BY 1, 2;

-- case: whole rows travel through a join off the key
SELECT row_to_json(a), jsonb_agg(i ORDER BY i.invoice_id), count(i.*)
FROM accounts a LEFT JOIN invoices i USING (account_id) WHERE a.account_id BETWEEN 3 AND 5 GROUP BY a.account_id ORDER BY a.account_id;

-- case: quoted mixed-case and reserved names
CREATE TABLE "Accounts" ("Account_Id" int, account_id int, "order" text, "a.b ""c""" int);
SELECT create_distributed_table('"Accounts"', 'Account_Id', colocate_with => 'accounts'); -- cluster
INSERT INTO "Accounts" SELECT i, i % 3, 'o' || i % 2, i * i FROM generate_series(1, 12) i;
SELECT "order", sum("a.b ""c""") AS "Total", max(Accounts.name) FROM "Accounts" JOIN Accounts ON "Account_Id" = ACCOUNTS.Account_Id
WHERE "Accounts".account_id = 1 GROUP BY "order" ORDER BY "Total";
DROP TABLE "Accounts";

-- case: funnel from view to cart to purchase
WITH viewed AS (SELECT account_id, member_id, min(at) AS at FROM events WHERE payload->>'type' = 'view' GROUP BY 1, 2)
SELECT count(*) AS viewed, count(cart.at) AS carted, count(buy.at) AS bought, avg(buy.at - v.at) AS time_to_buy
FROM viewed v
LEFT JOIN LATERAL (SELECT min(at) AS at FROM events e WHERE e.account_id = v.account_id AND e.member_id = v.member_id
                   AND e.payload @> '{"type": "cart"}' AND e.at > v.at) cart ON true
LEFT JOIN LATERAL (SELECT min(at) AS at FROM events e WHERE e.account_id = v.account_id AND e.member_id = v.member_id
                   AND e.payload @> '{"type": "buy"}' AND e.at > cart.at) buy ON true;

-- case: weekly retention by cohort
WITH cohorts AS (SELECT member_id, date_trunc('week', min(at)) AS week FROM events WHERE payload->>'type' = 'signup' GROUP BY 1),
     sizes AS (SELECT week, count(*) AS size FROM cohorts GROUP BY 1)
SELECT c.week::date, (e.at::date - c.week::date) / 7 AS age, round(count(DISTINCT e.member_id)::numeric / s.size, 3) AS kept
FROM cohorts c JOIN sizes s USING (week) JOIN events e ON e.member_id = c.member_id AND e.at >= c.week
GROUP BY c.week, 2, s.size ORDER BY 1, 2;

-- case: visits split at gaps of two hours
WITH gaps AS (
    SELECT *, coalesce(at - lag(at) OVER (PARTITION BY member_id ORDER BY at, event_id) > interval '2 hours', true) AS starts FROM events
), numbered AS (
    SELECT *, count(*) FILTER (WHERE starts) OVER (PARTITION BY member_id ORDER BY at, event_id) AS visit FROM gaps
), visits AS (
    SELECT count(*) AS hits, max(at) - min(at) AS length, bool_or(payload->>'type' = 'buy') AS bought FROM numbered GROUP BY member_id, visit
)
SELECT hits, count(*), max(length), count(*) FILTER (WHERE bought) FROM visits GROUP BY hits ORDER BY hits;

-- case: jsonb line items expanded and joined
SELECT item.sku, p.plan, sum(item.n), count(DISTINCT e.account_id)
FROM events e JOIN accounts a USING (account_id) LEFT JOIN plans p USING (plan_id),
     jsonb_to_recordset(e.payload->'items') AS item (sku int, n int)
WHERE e.payload ? 'page' AND e.payload->>'page' IS NOT NULL GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT 8;
