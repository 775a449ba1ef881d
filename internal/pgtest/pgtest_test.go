package pgtest_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestPostgresGivesFreshDatabasesOnOneServer(t *testing.T) {
	a, b := pgtest.Postgres(t), pgtest.Postgres(t)
	require.NotEqual(t, pgtest.Value(t, a, "SELECT current_database()"), pgtest.Value(t, b, "SELECT current_database()"))
	require.Equal(t, pgtest.Value(t, a, "SHOW port"), pgtest.Value(t, b, "SHOW port"))
}

func TestServersAreFitToBeNodes(t *testing.T) {
	const verifier = "SELECT rolpassword FROM pg_authid WHERE rolname = current_user"
	a, b := pgtest.Server(t), pgtest.Server(t)
	require.NotEqual(t, pgtest.Value(t, a, "SHOW port"), pgtest.Value(t, b, "SHOW port"))
	require.Equal(t, pgtest.Value(t, a, verifier), pgtest.Value(t, b, verifier))
	require.Equal(t, pgtest.Value(t, a, "SHOW max_connections"), pgtest.Value(t, a, "SHOW max_prepared_transactions"))
}
