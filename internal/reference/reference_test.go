package reference_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

// Tables named r* are reference tables, and those named d* are distributed by k.
var scenarios = map[string]struct{ schema, writes string }{
	"no key and duplicates": {
		`CREATE TABLE r (a int, j json, f float8)`,
		`INSERT INTO r VALUES (1, '{"a": 1}', 0.1), (1, '{"a": 1}', 0.1), (1, '{"a":1}', 0.1), (NULL, NULL, NULL), (2, '[]', 'NaN')
		UPDATE r SET a = 5 WHERE ctid = '(0,1)'
		UPDATE r SET a = a + 1
		DELETE FROM r WHERE a IS NULL
		INSERT INTO r SELECT * FROM r
		DELETE FROM r WHERE ctid = (SELECT min(ctid) FROM r)`,
	},
	"cascades into a distributed table": {
		`CREATE TABLE r (id int PRIMARY KEY);
		CREATE TABLE d (k int, a int REFERENCES r ON UPDATE CASCADE ON DELETE CASCADE, b int REFERENCES r ON UPDATE CASCADE ON DELETE SET NULL)`,
		`INSERT INTO r SELECT generate_series(5, 1, -1)
		INSERT INTO d VALUES (1, 1, 2), (2, 2, 3), (3, 3, 4), (4, 4, 5), (5, 5, 1), (6, 1, 1)
		UPDATE r SET id = id + 1
		DELETE FROM r WHERE id = 3`,
	},
	"a key that another row takes over": {
		`CREATE TABLE r (id int PRIMARY KEY, v text); CREATE TABLE d (k int, id int REFERENCES r)`,
		`INSERT INTO r SELECT generate_series(3, 1, -1)
		INSERT INTO d VALUES (1, 2), (2, 3), (3, 3)
		UPDATE r SET id = id + 1
		WITH gone AS (DELETE FROM r RETURNING id) INSERT INTO r SELECT id, 'again' FROM gone
		DELETE FROM r WHERE id = 3
		UPDATE r SET id = 9 WHERE id = 2`,
	},
	"cascades between reference tables": {
		`CREATE TABLE r (id int PRIMARY KEY, parent int REFERENCES r ON UPDATE CASCADE ON DELETE CASCADE);
		CREATE TABLE r2 (id int PRIMARY KEY REFERENCES r ON UPDATE CASCADE ON DELETE CASCADE);
		CREATE TABLE l (id int REFERENCES r2 ON UPDATE CASCADE ON DELETE CASCADE);
		CREATE TABLE d (k int, id int REFERENCES r2 ON UPDATE CASCADE ON DELETE CASCADE)`,
		`INSERT INTO r VALUES (1, 1), (2, 1), (3, 2), (4, 3), (5, NULL)
		INSERT INTO r2 VALUES (2), (4), (5)
		INSERT INTO l VALUES (2), (5)
		INSERT INTO d VALUES (1, 2), (2, 4), (3, 5)
		UPDATE r SET id = id + 10
		DELETE FROM r WHERE id = 13`,
	},
	"upserts and deferrable keys": {
		`CREATE TABLE r (id int PRIMARY KEY, n int UNIQUE DEFERRABLE); CREATE TABLE r2 (id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, v text)`,
		`INSERT INTO r VALUES (1, 1), (3, 3)
		INSERT INTO r SELECT i, i * 10 FROM generate_series(1, 4) i ON CONFLICT (id) DO UPDATE SET n = excluded.n + r.n
		UPDATE r SET n = CASE n WHEN 20 THEN 40 WHEN 40 THEN 20 ELSE n END
		MERGE INTO r USING (VALUES (1), (2), (7)) s (id) ON r.id = s.id WHEN MATCHED AND r.id = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET id = 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 0)
		BEGIN
		INSERT INTO r2 VALUES (1, 'a'), (1, 'b')
		UPDATE r2 SET id = 2 WHERE v = 'b'
		COMMIT
		INSERT INTO r2 VALUES (2, 'clash')`,
	},
	"identity, generated and dropped columns": {
		`CREATE TABLE r (x int, id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, s serial, "a%s b" text, g int GENERATED ALWAYS AS (id * 2) STORED);
		ALTER TABLE r DROP x`,
		`INSERT INTO r ("a%s b") VALUES ('a'), (E'"(\\,\n'), (''), (NULL)
		UPDATE r SET id = DEFAULT WHERE s = 2
		UPDATE r SET id = 9
		ALTER TABLE r ADD later int DEFAULT 7
		UPDATE r SET s = -s`,
	},
	"triggers fire once, in any order": {
		`CREATE TABLE r (id int PRIMARY KEY, n int DEFAULT 0); CREATE TABLE r2 (what text);
		CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			UPDATE r SET n = n + 1 WHERE id >= NEW.id; INSERT INTO r2 VALUES (NEW.id); RETURN NEW; END $$;
		CREATE TRIGGER a AFTER INSERT ON r FOR EACH ROW EXECUTE FUNCTION bump();
		CREATE TRIGGER b BEFORE INSERT ON r FOR EACH ROW EXECUTE FUNCTION bump()`,
		`INSERT INTO r VALUES (1), (3), (2)
		ALTER TABLE r DISABLE TRIGGER ALL
		INSERT INTO r VALUES (4)
		BEGIN
		ALTER TABLE r ENABLE TRIGGER ALL
		ALTER TABLE r ENABLE TRIGGER USER
		INSERT INTO r VALUES (0)
		COMMIT
		SET session_replication_role = replica
		INSERT INTO r VALUES (5)`,
	},
	"savepoints and immediate constraints": {
		`CREATE TABLE r (id int PRIMARY KEY)`,
		`BEGIN
		SET CONSTRAINTS ALL IMMEDIATE
		INSERT INTO r VALUES (1)
		SAVEPOINT s
		UPDATE r SET id = 2
		INSERT INTO r VALUES (2)
		ROLLBACK TO s
		INSERT INTO r VALUES (3)
		COMMIT
		BEGIN ISOLATION LEVEL REPEATABLE READ
		UPDATE r SET id = 4 WHERE id = 3
		COMMIT
		BEGIN
		DELETE FROM r
		ROLLBACK`,
	},
	"session settings": {
		`CREATE TABLE r (t timestamptz, d date, i interval, f float8, b bytea, a text[], s text, n int)`,
		`INSERT INTO r VALUES ('2024-02-03 04:05:06.789+00', '2024-02-03', '-1 day +2 hours', 0.1::float8 + 0.2, '\x00ff', '{NULL,"NULL"}', '漢', 0)
		SET datestyle = 'SQL, DMY'; SET timezone = 'Asia/Kolkata'; SET intervalstyle = sql_standard; SET extra_float_digits = -3
		SET bytea_output = escape; SET array_nulls = off; SET client_encoding = LATIN1
		INSERT INTO r SELECT * FROM r
		UPDATE r SET n = n + 1
		RESET client_encoding`,
	},
	"a role with few rights": {
		`CREATE TABLE r (id int PRIMARY KEY, open text, hidden text DEFAULT 'h'); CREATE TABLE r2 (open text, hidden text DEFAULT 'h');
		CREATE ROLE clerk; GRANT USAGE ON SCHEMA @schema TO clerk; GRANT SELECT (id), INSERT (id), UPDATE (open) ON r TO clerk; GRANT ALL ON r2 TO clerk;
		ALTER TABLE r2 ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
		CREATE POLICY blind ON r2 FOR INSERT WITH CHECK (true); CREATE POLICY edit ON r2 FOR UPDATE USING (true)`,
		`SET ROLE clerk
		INSERT INTO r (id) VALUES (1), (2)
		UPDATE r SET open = 'o' WHERE id = 1
		DELETE FROM r
		INSERT INTO r2 VALUES ('a'), ('a')
		UPDATE r2 SET open = 'b'`,
	},
	"more than one batch": {
		`CREATE TABLE r (id int UNIQUE DEFERRABLE, pad text)`,
		`INSERT INTO r SELECT i, repeat('x', 1000) FROM generate_series(1, 2000) i
		UPDATE r SET id = 2001 - id
		UPDATE r SET id = id + 1`,
	},
}

func TestWritesMatchPostgres(t *testing.T) {
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, s.schema)
			for statement := range strings.Lines(s.writes) {
				p.run(statement)
				if p.sherd.PgConn().TxStatus() == 'I' {
					p.requireSame(statement)
				}
			}
		})
	}
}

func TestVirtualColumnsAreNotComputed(t *testing.T) {
	p := newPair(t, "CREATE TABLE r (id int PRIMARY KEY, n int)")
	if pgtest.Value(t, p.cluster.URL, "SHOW server_version_num") < "180000" {
		t.Skip("virtual columns are new in PostgreSQL 18")
	}
	for _, statement := range []string{
		"ALTER TABLE r ADD share int GENERATED ALWAYS AS (100 / n) VIRTUAL", "INSERT INTO r VALUES (1, 0), (2, 0)",
		"ALTER TABLE r ADD note text, ALTER id TYPE bigint", "DELETE FROM r WHERE id = 1", "UPDATE r SET n = 4, note = 'x'",
	} {
		p.run(statement)
	}
	p.requireSame("the last write")
}

func TestRandomWritesMatchPostgres(t *testing.T) {
	p := newPair(t, `CREATE TABLE r (id int PRIMARY KEY, u int UNIQUE, up int REFERENCES r ON UPDATE CASCADE ON DELETE SET NULL);
		CREATE TABLE r2 (id int REFERENCES r ON UPDATE CASCADE ON DELETE CASCADE);
		CREATE TABLE d (k int, id int REFERENCES r ON UPDATE CASCADE ON DELETE CASCADE)`)
	forms := []string{
		"INSERT INTO r VALUES (%d, %d) ON CONFLICT (id) DO UPDATE SET u = excluded.u",
		"INSERT INTO r SELECT i, NULL, i FROM generate_series(%d, %d) i ON CONFLICT DO NOTHING",
		"UPDATE r SET id = %d WHERE id = %d",
		"UPDATE r SET up = %d WHERE id > %d",
		"DELETE FROM r WHERE id IN (%d, %d)",
		"INSERT INTO r2 SELECT id FROM r WHERE id BETWEEN %d AND %d",
		"INSERT INTO d VALUES (%d, %d)",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 200 {
		p.run(fmt.Sprintf(forms[random.IntN(len(forms))], random.IntN(12), random.IntN(12)))
		if i%20 == 19 {
			p.requireSame(fmt.Sprint("step ", i))
		}
	}
}

func TestDirectWritesFail(t *testing.T) {
	p := newPair(t, "CREATE TABLE r (id int); INSERT INTO r VALUES (1)")
	for _, url := range []string{p.cluster.HomeURL, p.cluster.WorkerURLs[0]} {
		conn := pgtest.Connect(t, clustertest.InSchema(url, p.schema))
		for _, write := range []string{"INSERT INTO r VALUES (2)", "UPDATE r SET id = 2", "SET session_replication_role = replica; DELETE FROM r"} {
			require.Equal(t, pgerrcode.FeatureNotSupported, outcome(t, conn, write), write)
		}
	}
	p.requireSame("direct writes")
}

func TestCopiesTakeTheHomeNodesNumbers(t *testing.T) {
	p := newPair(t, "CREATE TABLE r (id int PRIMARY KEY, n bigint); INSERT INTO r VALUES (1, 0), (2, 0)")
	p.run("ALTER TABLE r ADD y oid DEFAULT 'r'::regclass::oid")
	p.run("ALTER TABLE r ALTER n TYPE bigint USING tableoid::bigint")
	const query = "SELECT ROW(r.*)::text FROM r"
	for _, worker := range p.nodes[1:] {
		require.ElementsMatch(t, column(t, p.nodes[0], query), column(t, worker, query))
	}
}
