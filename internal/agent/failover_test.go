package agent_test

import (
	"log/slog"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/stretchr/testify/require"

	"sherd/internal/agent"
	"sherd/internal/banktest"
	"sherd/internal/cluster"
	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
	"sherd/internal/remote"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

// replicated starts a cluster of two workers, in which each node has a standby, and a bank on it.
func replicated(t *testing.T, accounts int) (*clustertest.Cluster, *banktest.Bank) {
	cfg := clustertest.Config(t, 2)
	cfg.Standbys = new(1)
	c := clustertest.Start(t, cfg)
	return c, banktest.Open(t, banktest.Config{Accounts: accounts}, c.URL)
}

// destroy loses a node's primary, and returns how long the bank stood still.
func destroy(t *testing.T, c *clustertest.Cluster, b *banktest.Bank, node string) time.Duration {
	c.AwaitStandby(t, node)
	b.AwaitProgress(10)
	was := pgtest.Value(t, node, "SHOW port")
	c.DestroyPrimary(t, node)
	pause := b.AwaitProgress(10)
	c.AwaitStandby(t, node)
	require.NotEqual(t, was, pgtest.Value(t, node, "SHOW port"))
	return pause
}

// swapShards starts a slow job that takes all shards from one worker, and returns when rows have moved.
func swapShards(t *testing.T, c *clustertest.Cluster, to int) {
	pgtest.Exec(t, c.URL, "SET sherd.move_rate = '200kB'",
		"SELECT citus_set_node_property(nodename, nodeport, 'shouldhaveshards', nodeid = "+strconv.Itoa(to)+") FROM pg_dist_node WHERE nodeid IN (1, 2)",
		"SELECT citus_rebalance_start('by_shard_count')")
	require.Eventually(t, func() bool {
		return pgtest.Value(t, c.URL, "SELECT coalesce((details -> 'rows_moved')::int, 0) > 0 FROM citus_rebalance_status()") == "t"
	}, time.Minute, 10*time.Millisecond)
}

func finishMoves(t *testing.T, c *clustertest.Cluster) {
	pgtest.Exec(t, c.URL, "SELECT citus_rebalance_wait()")
	require.Equal(t, "finished", pgtest.Value(t, c.URL, "SELECT state::text FROM citus_rebalance_status()"))
}

func TestDestroyedPrimariesLoseNothing(t *testing.T) {
	t.Parallel()
	c, b := replicated(t, 6000)
	destroy(t, c, b, c.HomeURL)
	swapShards(t, c, 2)
	destroy(t, c, b, c.WorkerURLs[1])
	finishMoves(t, c)
	// The catalog names servers that are gone, or are standbys now.
	c.RestartCoordinator(t)
	b.AwaitProgress(10)
	b.Check(c.URL, c.WorkerURLs...)
}

func TestSwitchoverShowsClientsNoError(t *testing.T) {
	t.Parallel()
	c, b := replicated(t, 1000)
	outside, err := cluster.Open(c.HomeURL, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	defer outside.Close()
	servers, _, err := outside.Servers()
	require.NoError(t, err)
	for i, url := range slices.Concat([]string{c.HomeURL}, c.WorkerURLs[:1]) {
		b.AwaitProgress(10)
		was := pgtest.Value(t, url, "SHOW port")
		_, err := agent.Switchover(t.Context(), servers[i].Pool, servers[i].Database, 20*time.Second)
		require.NoError(t, err)
		require.NotEqual(t, was, pgtest.Value(t, url, "SHOW port"))
		c.AwaitStandby(t, url)
	}
	b.AwaitProgress(10)
	b.Check(c.URL, c.WorkerURLs...)
	require.Empty(t, b.Errors())

	conn := pgtest.Connect(t, c.URL)
	_, err = conn.Exec(t.Context(), "SET citus.use_secondary_nodes = always")
	require.NoError(t, err)
	var onStandby, onStandbys bool
	require.NoError(t, conn.QueryRow(t.Context(), "SELECT current_setting('in_hot_standby') = 'on' FROM accounts WHERE id = 1").Scan(&onStandby))
	require.NoError(t, conn.QueryRow(t.Context(), "SELECT count(*) = 1000 FROM accounts").Scan(&onStandbys))
	require.True(t, onStandby && onStandbys)
	_, err = conn.Exec(t.Context(), "UPDATE accounts SET balance = 0 WHERE id = 1")
	require.True(t, remote.Failed(err, pgerrcode.ReadOnlySQLTransaction), "%v", err)
}
