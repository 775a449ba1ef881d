//go:build soak

package agent_test

import (
	"cmp"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

// Each round destroys every primary once during a move, and once while it has a prepared transaction.
func TestFailoverSoak(t *testing.T) {
	rounds, err := strconv.Atoi(cmp.Or(os.Getenv("SHERD_SOAK_ROUNDS"), "5"))
	require.NoError(t, err)
	c, b := replicated(t, 30_000)
	var longest time.Duration
	for round := range rounds {
		nodes := append([]string{c.HomeURL}, c.WorkerURLs...)
		swapShards(t, c, round%2+1)
		for _, node := range nodes {
			longest = max(longest, destroy(t, c, b, node))
		}
		finishMoves(t, c)
		pgtest.Exec(t, c.URL, "SELECT citus_set_node_property(nodename, nodeport, 'shouldhaveshards', true) FROM pg_dist_node WHERE nodeid IN (1, 2)",
			"SELECT rebalance_table_shards(rebalance_strategy => 'by_shard_count')")
		for i, node := range nodes {
			c.AwaitStandby(t, node)
			worker := pgtest.Connect(t, nodes[max(i, 1)])
			for prepared := false; !prepared; {
				require.NoError(t, worker.QueryRow(t.Context(), "SELECT EXISTS (SELECT FROM pg_prepared_xacts)").Scan(&prepared))
			}
			c.DestroyPrimary(t, node)
			longest = max(longest, b.AwaitProgress(10))
		}
	}
	b.Check(c.URL, c.WorkerURLs...)
	t.Logf("the longest pause of %d failovers took %v", 6*rounds, longest)
	require.Less(t, longest, 5*time.Second)
}
