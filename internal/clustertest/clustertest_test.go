package clustertest_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

func TestSharedClusterKeepsTestsApart(t *testing.T) {
	c := clustertest.Shared(t, 1)
	require.Same(t, c, clustertest.Shared(t, 1))
	for range 2 {
		_, err := c.Connect(t).Exec(t.Context(), "CREATE TABLE same_name (id int)")
		require.NoError(t, err)
	}
}

func TestURLsOutlastRestarts(t *testing.T) {
	c := clustertest.New(t, 1, 1)
	require.Len(t, c.SpareURLs, 1)
	pgtest.Exec(t, c.URL, "CREATE TABLE t (id int)", "SELECT create_distributed_table('t', 'id')", "INSERT INTO t VALUES (7)")

	c.StopCoordinator(t)
	c.KillNode(t, c.WorkerURLs[0])
	for _, url := range []string{c.URL, c.WorkerURLs[0]} {
		_, err := pgx.Connect(t.Context(), url)
		require.Error(t, err)
	}
	c.StartNode(t, c.WorkerURLs[0])
	c.StartCoordinator(t)
	c.RestartCoordinator(t)
	require.Equal(t, "7", pgtest.Value(t, c.URL, "SELECT id FROM t"))
}
