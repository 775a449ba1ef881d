package columnar_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

// run returns what the last of some statements does, all of which must succeed.
func run(t *testing.T, conn *pgx.Conn, statements ...string) (result string) {
	t.Helper()
	for _, statement := range statements {
		var err error
		result, err = lines(t, conn, statement)
		require.NoError(t, err, statement)
	}
	return result
}

func TestLoadLeavesACursorItsRows(t *testing.T) {
	t.Parallel()
	url, _ := newSchema(t)
	conn := pgtest.Connect(t, url)
	const load = "INSERT INTO t SELECT i, 0 FROM generate_series(1, 10000) i ON CONFLICT DO NOTHING"
	run(t, conn, "CREATE TABLE t (k int, n int) USING columnar", "INSERT INTO t SELECT -i, i FROM generate_series(1, 3) i",
		"BEGIN", "DECLARE c CURSOR FOR SELECT n FROM t FOR UPDATE", "FETCH c", load, "UPDATE t SET n = 10 WHERE CURRENT OF c")
	require.Equal(t, "23:2 \n23:3 \n", run(t, conn, "FETCH ALL c"))
	require.Equal(t, "20:15 \n", run(t, conn, "SELECT sum(n) FROM t"))
	require.Equal(t, "1700:10003 \n", run(t, conn, "ROLLBACK", "BEGIN", load, "SELECT sum(row_count) FROM columnar.stripe WHERE relation = 't'::regclass"))
}

func TestConversionKeepsRowsBeyondItsSnapshot(t *testing.T) {
	t.Parallel()
	url, _ := newSchema(t)
	conn := pgtest.Connect(t, url)
	run(t, conn, "CREATE TABLE t (k int) USING columnar", "INSERT INTO t VALUES (1)", "BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT count(*) FROM pg_am")
	pgtest.Exec(t, url, "INSERT INTO t VALUES (2)")
	require.Equal(t, "20:3 \n", run(t, conn, "ALTER TABLE t SET ACCESS METHOD columnar", "COMMIT", "SELECT sum(k) FROM t"))
}

func TestOnlyCollationsThatOrderByCodePointAreBytewise(t *testing.T) {
	t.Parallel()
	_, worker := newSchema(t)
	conn := pgtest.Connect(t, worker)
	require.Equal(t, "16:t 16:t \n16:f 16:f \n", run(t, conn, `SELECT sherd.orders_code_points(c), sherd.bytewise(c) FROM unnest(ARRAY['"C"', '"und-x-icu"']::regcollation[]) c`))
	require.Empty(t, run(t, conn, "SELECT collname FROM pg_collation WHERE collcollate = 'C.utf8' AND sherd.bytewise(oid) <> sherd.orders_code_points(oid)"))
}
