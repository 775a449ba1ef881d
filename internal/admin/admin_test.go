package admin_test

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

func run(t *testing.T, conn *pgx.Conn, script string) {
	t.Helper()
	_, err := conn.Exec(t.Context(), script)
	require.NoError(t, err, script)
}

func value(t *testing.T, conn *pgx.Conn, query string) string {
	t.Helper()
	results, err := conn.PgConn().Exec(t.Context(), query).ReadAll()
	require.NoError(t, err, query)
	require.Len(t, results[0].Rows, 1, query)
	return string(results[0].Rows[0][0])
}

func failure(t *testing.T, conn *pgx.Conn, script string) *pgconn.PgError {
	t.Helper()
	_, err := conn.Exec(t.Context(), script)
	e, ok := errors.AsType[*pgconn.PgError](err)
	require.True(t, ok, "%s: %v", script, err)
	return e
}
