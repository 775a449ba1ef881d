package exec_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
)

func TestSealedViewShowsOnlyItsRows(t *testing.T) {
	owner := connect(t, "CREATE TABLE hush (k int, word text)", "SELECT create_distributed_table('hush', 'k')",
		"INSERT INTO hush SELECT i, 'private' || i FROM generate_series(1, 9) i",
		"CREATE VIEW twins AS SELECT count(*) AS n FROM hush a JOIN hush b USING (word)",
		"CREATE VIEW broken AS SELECT sum(1 / (a.k - b.k)) AS n FROM hush a JOIN hush b USING (word)",
		"DROP ROLE IF EXISTS loan_reader", "CREATE ROLE loan_reader", "GRANT SELECT ON twins, broken TO loan_reader")
	schema := column[string](t, owner, "SELECT current_schema::text")[0]
	run(t, owner, "GRANT USAGE ON SCHEMA "+schema+" TO loan_reader")

	var heard []string
	config := owner.Config()
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { heard = append(heard, fmt.Sprintf("%+v", *n)) }
	conn, err := pgx.ConnectConfig(t.Context(), config)
	require.NoError(t, err)
	defer func() { _ = conn.Close(t.Context()) }()
	run(t, conn, "SET ROLE loan_reader", "SET log_parameter_max_length_on_error = -1")
	failure := func(statement string) *pgconn.PgError {
		_, err := conn.Exec(t.Context(), statement)
		var e *pgconn.PgError
		require.ErrorAs(t, err, &e, statement)
		return e
	}

	e := failure("SELECT * FROM broken")
	require.Equal(t, "22012", e.Code)
	require.Empty(t, e.Where)
	for _, options := range []string{"VERBOSE", "VERBOSE, ANALYZE", "VERBOSE, ANALYZE, FORMAT json"} {
		shown := strings.Join(column[string](t, conn, "EXPLAIN ("+options+") SELECT * FROM twins"), "\n")
		require.Contains(t, shown, "as the owner of twins")
		require.NotRegexp(t, "private|[0-9a-f]{64}", shown)
	}
	require.Equal(t, []int{9}, column[int](t, conn, "SELECT n FROM twins WHERE NOT EXISTS (SELECT FROM pg_cursors WHERE statement ~ '[0-9a-f]{64}')"))
	require.Equal(t, "42501", failure("SELECT * FROM sherd.lent_rows(repeat('0', 70)) r (word text)").Code)

	// The first run has cached the plan, so only the stages are printed.
	run(t, conn, "SELECT * FROM twins", "SET client_min_messages = log", "SET debug_print_plan = on")
	heard = nil
	run(t, conn, "SELECT * FROM twins")
	require.NotEmpty(t, heard)
	require.NotContains(t, strings.Join(heard, "\n"), "aliasname lent")

	run(t, conn, "RESET debug_print_plan", "SET search_path = "+schema+", pg_catalog")
	require.Equal(t, "0A000", failure("SELECT * FROM twins").Code)
}

func TestUpsertDrawsForARowThatCameMeanwhile(t *testing.T) {
	conn := connect(t, "CREATE TABLE versions (k int PRIMARY KEY, v bigint)", "SELECT create_distributed_table('versions', 'k')", "CREATE SEQUENCE versions_seq START 7")
	other := another(t, conn)
	run(t, conn, "BEGIN", "INSERT INTO versions VALUES (1, 0)")
	done := blocked(t, other, "INSERT INTO versions VALUES (1, 0) ON CONFLICT (k) DO UPDATE SET v = nextval('versions_seq')")
	run(t, conn, "COMMIT")
	require.NoError(t, (<-done).err)
	require.Equal(t, []int{7}, column[int](t, conn, "SELECT v FROM versions"))
}
