package pgtest_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func query(t *testing.T, url, sql string) (value string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	require.NoError(t, conn.QueryRow(t.Context(), sql).Scan(&value))
	require.NoError(t, conn.Close(t.Context()))
	return value
}

func TestPostgresGivesFreshDatabasesOnOneServer(t *testing.T) {
	a, b := pgtest.Postgres(t), pgtest.Postgres(t)
	require.NotEqual(t, query(t, a, "SELECT current_database()"), query(t, b, "SELECT current_database()"))
	require.Equal(t, query(t, a, "SHOW port"), query(t, b, "SHOW port"))
}

func TestServersAreFitToBeNodes(t *testing.T) {
	const verifier = "SELECT rolpassword FROM pg_authid WHERE rolname = current_user"
	a, b := pgtest.Server(t), pgtest.Server(t)
	require.NotEqual(t, query(t, a, "SHOW port"), query(t, b, "SHOW port"))
	require.Equal(t, query(t, a, verifier), query(t, b, verifier))
	require.Equal(t, query(t, a, "SHOW max_connections"), query(t, a, "SHOW max_prepared_transactions"))
}
