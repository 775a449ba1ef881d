-- The arguments of EXECUTE, and cursors.
CREATE TABLE events (k int PRIMARY KEY, given timestamptz, made timestamptz DEFAULT now());
SELECT create_distributed_table('events', 'k'); -- cluster
INSERT INTO events (k) SELECT generate_series(1, 9);
CREATE TABLE tickets (n int);
CREATE FUNCTION ticket(n int) RETURNS int LANGUAGE sql AS 'INSERT INTO tickets VALUES (n) RETURNING n';

-- case: the arguments fail with their statement [error]
PREPARE add (int) AS INSERT INTO events (k) VALUES ($1);
EXECUTE add (ticket(1));
SELECT count(*) FROM tickets;

-- case: the arguments have their statement's time
PREPARE stamp (int, timestamptz) AS INSERT INTO events (k, given) VALUES ($1, $2) RETURNING given = made;
EXECUTE stamp (11, now());
EXECUTE stamp (12, current_timestamp);
EXECUTE stamp (13, 'now');
DELETE FROM events WHERE k > 10;

-- case: and share its local settings
PREPARE tenant (text) AS SELECT DISTINCT $1, current_setting('app.tenant') FROM events;
EXECUTE tenant (set_config('app.tenant', 'seven', true));
SELECT current_setting('app.tenant');

-- case: a plain cursor goes back
BEGIN;
DECLARE one CURSOR FOR SELECT k FROM events WHERE k = 4;
DECLARE "cursor" INSENSITIVE CURSOR WITH HOLD FOR SELECT k FROM events WHERE k = 5 ORDER BY k;
DECLARE each CURSOR FOR SELECT 1 FROM events;
FETCH ALL FROM one;
FETCH PRIOR FROM one;
MOVE 5 IN each;
MOVE BACKWARD ALL IN each;
FETCH "cursor";
COMMIT;
FETCH FIRST FROM "cursor";

-- case: unless it is told not to [error]
BEGIN;
DECLARE one NO SCROLL CURSOR FOR SELECT k FROM events WHERE k = 4;
FETCH ALL FROM one;
FETCH PRIOR FROM one;
ROLLBACK;
