CREATE TABLE moments (k int, at timestamptz, a text, b text, c text, d text, e text, f text, g text, h text);
CREATE TABLE copied (n int, a text);
SELECT create_distributed_table('moments', 'k'), create_reference_table('copied'); -- cluster
INSERT INTO moments SELECT generate_series(1, 20);
INSERT INTO copied VALUES (1), (2);
CREATE FUNCTION quoted(int) RETURNS timestamptz LANGUAGE plpgsql AS 'BEGIN RETURN now(); END';
CREATE FUNCTION standard(int) RETURNS timestamptz STABLE LANGUAGE sql RETURN CURRENT_TIMESTAMP;
CREATE FUNCTION atomically(int) RETURNS timestamptz STABLE LANGUAGE sql BEGIN ATOMIC SELECT 1; SELECT now(); END;
CREATE FUNCTION unsaid(k int, at timestamptz DEFAULT now()) RETURNS timestamptz STABLE LANGUAGE sql AS 'SELECT at';
SELECT count(DISTINCT standard(k)), count(DISTINCT atomically(k)), count(DISTINCT unsaid(k)) FROM moments;
ALTER TABLE moments ALTER a TYPE timestamptz USING quoted(k), ALTER b TYPE timestamptz USING standard(k), ALTER c TYPE timestamptz USING unsaid(k), ALTER d TYPE timestamptz USING 'now', ALTER e TYPE text USING coalesce(at, 'now'), ALTER f TYPE timestamptz USING 'now'::text::timestamptz, ALTER g TYPE tstzrange USING '[now,)', ALTER h TYPE char(9) USING concat('now', ' ', 'today');
SELECT count(DISTINCT (a, b, c, d, e, f, g)), bool_and(a = d AND b = f AND c = lower(g) AND a = b), min(h) FROM moments;
ALTER TABLE copied ALTER a TYPE timestamptz USING 'now';
ALTER TABLE moments ALTER h TYPE timestamptz USING coalesce(nothing, 'now');
ALTER TABLE moments ADD i timestamptz DEFAULT quoted(1), ADD j timestamptz DEFAULT now() + floor(random()) * interval '1 day', ADD l timestamptz DEFAULT least(clock_timestamp(), 'now');
SELECT count(DISTINCT (i, j, l)), bool_and(i = j AND j = l) FROM moments;
