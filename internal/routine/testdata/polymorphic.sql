CREATE FUNCTION ends(span anyrange) RETURNS anyarray LANGUAGE plpgsql AS $$ BEGIN RETURN ARRAY[lower(span), upper(span)]; END $$;
SELECT ends(int8range(1, 5)), ends(numrange(v, v + 1)) FROM t WHERE id = 1;
CREATE FUNCTION pair(a anycompatible, b anycompatible, c anyelement) RETURNS anycompatiblearray LANGUAGE plpgsql AS $$ BEGIN RETURN ARRAY[a, b]; END $$;
SELECT pair(1, 2.5, true), pair(1, '2', 3.5), pair(s, 'longer than s'::text, 1) FROM t WHERE id = 1;
SELECT p.* FROM t, LATERAL (SELECT pair(t.id + 1, t.v, 1)) p WHERE id = 1;

CREATE FUNCTION which(VARIADIC int[]) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN 'many'; END $$;
CREATE FUNCTION which(int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN 'one'; END $$;
SELECT which(1), which(1, 2), which(VARIADIC ARRAY[1]);
UPDATE t SET s = which(id + 1) WHERE id = 1 RETURNING s;

-- An argument of type record.
CREATE FUNCTION shown(r record) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN r.id || to_json(r)::text; END $$;
SELECT shown(t) FROM t WHERE id = 2;
DO $$ DECLARE whole t; BEGIN SELECT * INTO whole FROM t WHERE id = 3; RAISE NOTICE '%', shown(whole); END $$;
SELECT shown(q) FROM (SELECT v, k FROM t WHERE id = 2) q (v, id);
CREATE FUNCTION keys(r anyelement) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN to_json(r); END $$;
DO $$ DECLARE r record;
BEGIN
  FOR r IN SELECT id, s, v FROM t WHERE id < 3 ORDER BY id LOOP RAISE NOTICE '% %', shown(r), keys(r); END LOOP;
  SELECT 7 AS id, NULL::date AS day INTO r;
  PERFORM shown(r);
  RAISE NOTICE '%', shown(r);
END $$;
