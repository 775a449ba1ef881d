package columnar_test

import (
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

// newTable returns the URL of a new schema, whose table t has ten packed rows. A role of the schema's name may use it.
func newTable(t *testing.T, distributed bool) (url string) {
	url, _ = newSchema(t)
	role := pgtest.Value(t, url, "SELECT current_schema")
	pgtest.Exec(t, url, "CREATE TABLE t (k int, n int) USING columnar; CREATE ROLE "+role+"; GRANT ALL ON SCHEMA "+role+" TO "+role+"; GRANT ALL ON t TO "+role)
	if distributed {
		pgtest.Exec(t, url, "SELECT create_distributed_table('t', 'k', shard_count => 2)")
	}
	pgtest.Exec(t, url, "INSERT INTO t SELECT i, i FROM generate_series(1, 10) i")
	return url
}

// behind returns the rows or the error of a statement that waits for holder's transaction, which it commits after the rest.
func behind(t *testing.T, url string, holder, waiting *pgx.Conn, statement string, rest ...string) string {
	outcome := make(chan string, 1)
	go func() {
		result, err := lines(t, waiting, statement)
		if err != nil {
			result = err.Error()
		}
		outcome <- result
	}()
	require.Eventually(t, func() bool {
		return pgtest.Value(t, url, "SELECT bool_or(result = 't') FROM run_command_on_all_nodes('SELECT bool_or(NOT granted) FROM pg_locks JOIN pg_class c ON c.oid = relation "+
			"WHERE relnamespace = ''' || current_schema || '''::regnamespace')") == "t"
	}, time.Minute, 10*time.Millisecond)
	run(t, holder, append(rest, "COMMIT")...)
	return <-outcome
}

func TestSchemaChangeBehindAConversion(t *testing.T) {
	t.Parallel()
	url := newTable(t, true)
	first, second := pgtest.Connect(t, url), pgtest.Connect(t, url)
	run(t, first, "ALTER TABLE t SET ACCESS METHOD heap", "SELECT count(*) FROM t", "BEGIN", "ALTER TABLE t SET ACCESS METHOD columnar")
	require.Regexp(t, "23514|40001", behind(t, url, first, second, "ALTER TABLE t ADD CHECK (n < 5)"))
}

func TestSchemaChangeMissesNoChunk(t *testing.T) {
	t.Parallel()
	const begin = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t"
	for _, distributed := range []bool{false, true} {
		url := newTable(t, distributed)
		conn := pgtest.Connect(t, url)
		for _, change := range []string{"ADD c int DEFAULT 3", "RENAME n TO m", "ADD CHECK (n < 100)", "ALTER n TYPE text", "SET ACCESS METHOD heap"} {
			run(t, conn, begin, "ALTER TABLE t "+change, "ROLLBACK", begin)
			pgtest.Exec(t, url, "INSERT INTO t SELECT i, 0 FROM generate_series(1, 10) i")
			refused(t, conn, "ALTER TABLE t "+change, "40001")
			run(t, conn, "ROLLBACK")
		}
		require.Equal(t, "20:60 20:300 \n", run(t, conn, begin, "ALTER TABLE t ADD c int DEFAULT 5", "ALTER TABLE t ALTER n TYPE int2", "COMMIT", "SELECT count(*), sum(c) FROM t"))
	}
}

func TestStatementsFollowASchemaChange(t *testing.T) {
	t.Parallel()
	const load, count = "INSERT INTO t SELECT 1, i FROM generate_series(1, 2) i", "SELECT count(*) FROM t"
	const hide = "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (n < 4)"
	for _, c := range []struct{ name, before, change, statement, want string }{
		{"type", "", "ALTER TABLE t ALTER n TYPE real", "SELECT sum(n) FROM t", ":55 "},
		{"key", "", "CREATE UNIQUE INDEX ON t (k)", load, "23505"},
		{"row security", "", hide, count, "20:3 "},
		{"policy", hide, "ALTER POLICY p ON t USING (n < 3)", count, "20:2 "},
		{"trigger", "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE check_violation; END'",
			"CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()", load, "23514"},
	} {
		t.Run(c.name, func(t *testing.T) {
			url := newTable(t, true)
			owner, waiting, old := pgtest.Connect(t, url), pgtest.Connect(t, url), pgtest.Connect(t, url)
			become := "SET ROLE " + pgtest.Value(t, url, "SELECT current_schema")
			run(t, owner, "SELECT;"+c.before)
			run(t, old, become, "BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT count(*) FROM pg_am")
			run(t, waiting, become, "BEGIN", c.statement, "ROLLBACK") // so that it has a plan
			run(t, owner, "BEGIN", c.change)
			require.Contains(t, behind(t, url, owner, waiting, c.statement), c.want)
			refused(t, old, c.statement, "40001")
		})
	}
}

func TestLoadWritesNoRowThatAnIndexRejects(t *testing.T) {
	t.Parallel()
	conn := pgtest.Connect(t, newTable(t, true))
	run(t, conn, "CREATE INDEX i ON t ((10 / n))")
	refused(t, conn, "INSERT INTO t SELECT i, 0 FROM generate_series(1, 2) i", "22012")
	run(t, conn, "DROP INDEX i", "ALTER TABLE t ADD s text", "CREATE INDEX ON t (s)")
	refused(t, conn, "INSERT INTO t SELECT 1, 1, string_agg(md5(i::text), '') FROM generate_series(1, 200) i", "54000")
	_, err := conn.PgConn().CopyFrom(t.Context(), strings.NewReader("1\t1\tshort\n"), "COPY t FROM STDIN")
	require.NoError(t, err)
	require.Equal(t, "20:11 \n", run(t, conn, "WITH gone AS (DELETE FROM t RETURNING 1) SELECT count(*) FROM gone"))
}

// The writer must keep its plans, since the change locks the table on the home node. So no other test runs beside this one.
func TestSchemaChangeWaitsForAWriterBeforeItThaws(t *testing.T) {
	const load, update = "INSERT INTO t SELECT i, 0 FROM generate_series(11, 20) i", "UPDATE t SET n = 1"
	for _, c := range []struct{ first, change string }{
		{"INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)", "ALTER TABLE t SET ACCESS METHOD heap"},
		{"INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)", "CREATE INDEX ON t ((n + 1))"},
		{"INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)", "SELECT undistribute_table('t')"},
		{"SELECT count(*) FROM t", "ALTER TABLE t ADD CHECK (n >= 0)"},
	} {
		url := newTable(t, true)
		writer, owner := pgtest.Connect(t, url), pgtest.Connect(t, url)
		run(t, writer, "BEGIN", load, update, "ROLLBACK", "BEGIN", c.first)
		require.NotContains(t, behind(t, url, writer, owner, c.change, load, update), "ERROR", c.change)
		require.Equal(t, "20:20 23:1 \n", run(t, owner, "SELECT count(DISTINCT k), max(n) FROM t"), c.change)
	}
}
