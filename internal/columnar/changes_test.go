package columnar_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

func TestVirtualColumnFailsOnlyWhereItIsRead(t *testing.T) {
	t.Parallel()
	url, _ := newSchema(t)
	if pgtest.Value(t, url, "SELECT current_setting('server_version_num')::int < 180000") == "t" {
		t.Skip("virtual columns need PostgreSQL 18")
	}
	pgtest.Exec(t, url, "CREATE TABLE t (k int, q int GENERATED ALWAYS AS (6 / k) VIRTUAL) USING columnar", "SELECT create_distributed_table('t', 'k')",
		"INSERT INTO t SELECT generate_series(0, 20000)", "VACUUM t",
		"CREATE TABLE u (k int) USING columnar", "INSERT INTO u SELECT generate_series(0, 2)", "ALTER TABLE u ADD q int GENERATED ALWAYS AS (6 / k) VIRTUAL")
	require.Equal(t, "20001 3 3", pgtest.Value(t, url, "SELECT concat_ws(' ', count(*), max(q) FILTER (WHERE k = 2), (SELECT count(*) FROM u)) FROM (SELECT k, CASE k WHEN 2 THEN q END q FROM t) s"))
	refused(t, pgtest.Connect(t, url), "SELECT q FROM t WHERE k = 0", "22012")
}

func TestErrorsOfSchemaChanges(t *testing.T) {
	t.Parallel()
	url, _ := newSchema(t)
	pgtest.Exec(t, url, "CREATE TABLE t (k int, n int) USING columnar", "SELECT create_distributed_table('t', 'k')", "INSERT INTO t SELECT i, i FROM generate_series(1, 9) i")
	conn := pgtest.Connect(t, url)
	refused(t, conn, "ALTER TABLE t ADD m money", "has columnar chunks (SQLSTATE 0A000)")
	_, err := lines(t, conn, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
	require.NoError(t, err)
	pgtest.Exec(t, url, "ALTER TABLE t ALTER n TYPE bigint")
	refused(t, conn, "TABLE t", `table "t" was altered after the transaction took its snapshot (SQLSTATE 40001)`)
	pgtest.Exec(t, url, "ALTER TABLE t SET ACCESS METHOD heap", "ALTER TABLE t ADD m money", "ALTER TABLE t SET ACCESS METHOD columnar")
}

func TestWriteThawsOnlyTheRowsInItsList(t *testing.T) {
	t.Parallel()
	url, _ := newSchema(t)
	pgtest.Exec(t, url, "CREATE TABLE t (k int, n numeric(6, 1)) USING columnar", "SELECT create_distributed_table('t', 'k')",
		"INSERT INTO t SELECT i, i FROM generate_series(1, 5000) i", "VACUUM t")
	conn := pgtest.Connect(t, url)
	for _, step := range []struct {
		statement string
		args      []any
	}{
		{"BEGIN", nil},
		{"DELETE FROM t WHERE n = ANY ($1)", []any{[]int{1, 2, 3}}},
		{"DELETE FROM t WHERE n IN (" + strings.Repeat("4, ", 2000) + "5)", nil},
	} {
		_, err := conn.Exec(t.Context(), step.statement, step.args...)
		require.NoError(t, err)
	}
	left, err := lines(t, conn, "SELECT sum(row_count)::int FROM columnar.stripe WHERE relation = 't'::regclass")
	require.NoError(t, err)
	require.Equal(t, "23:4995 \n", left)
}
