package rebalance_test

import (
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/cluster"
	"sherd/internal/rebalance"
	"sherd/internal/shard"
)

func TestSampleSizesSlices(t *testing.T) {
	const firstRows = 4096
	r := shared(t)
	r.run(`CREATE TABLE a (k int); SELECT create_distributed_table('a', 'k', shard_count => 1, colocate_with => 'none');
		INSERT INTO a SELECT generate_series(1, 12000)`)
	integer := func(format string, args ...any) int32 {
		n, err := strconv.ParseInt(r.value(format, args...), 10, 32)
		require.NoError(t, err)
		return int32(n)
	}
	c, err := cluster.Open(r.HomeURL, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(c.Close)
	all := shard.Range{Min: math.MinInt32, Max: math.MaxInt32}
	cutter := rebalance.NewCutter(c.Opened(c.Pools.Service().Database),
		integer("SELECT group_id FROM sherd.tables WHERE relation = 'a'::regclass"), int32(r.nodeOf("a", 1)), all)
	cut := func(first int32, overran bool) rebalance.Cut {
		s, err := cutter.Cut(t.Context(), first, overran)
		require.NoError(t, err)
		return s
	}
	rows := func(s rebalance.Cut) int32 {
		return integer("SELECT count(*) FROM a WHERE hashint4(k) BETWEEN %d AND %d", s.Min, s.Max)
	}
	require.NoError(t, cutter.Sample(t.Context()))
	estimated := cut(all.Min, false)
	require.True(t, estimated.Full)
	require.InDelta(t, firstRows, rows(estimated), 0.7*firstRows) // over five standard deviations
	require.EqualValues(t, firstRows, rows(cut(all.Min, true)), "after an overrun the rows are counted")
	require.Equal(t, estimated, cut(all.Min, false), "a sample that agrees with the count is kept")

	last := integer("SELECT k FROM a ORDER BY hashint4(k) DESC LIMIT 1")
	hash := integer("SELECT hashint4(%d)", last)
	r.run(fmt.Sprintf("INSERT INTO a SELECT %d FROM generate_series(1, 6000)", last))
	require.NoError(t, cutter.Sample(t.Context()))
	require.False(t, cut(hash, false).Full, "a job that tries again keeps its sample, which has not seen the tenant grow")
	tenant := rebalance.Cut{Range: shard.Range{Min: hash, Max: hash}, Full: true, Ahead: true}
	require.Equal(t, tenant, cut(hash, true))
	require.Equal(t, tenant, cut(hash, false), "the stale sample is dropped")
	require.NoError(t, cutter.Sample(t.Context()))
	require.Equal(t, tenant, cut(hash, false), "a new one shows the tenant")
}

// The job samples the source while the transaction that loads the tenant is open. One row is too slow for any slice with a time limit.
func TestTenantThatGrewAfterTheSampleMoves(t *testing.T) {
	r := shared(t)
	r.run(`CREATE TABLE a (k int, n int);
		SELECT create_distributed_table('a', 'k', shard_count => 1, colocate_with => 'none'); INSERT INTO a SELECT generate_series(1, 1000), 0`)
	r.onArrival("PERFORM pg_sleep(0.5) WHERE r.n = 1")
	loader, target := r.connect(r.URL), r.WorkerURLs[2-r.nodeOf("a", 1)]
	early := r.connect(r.URL)
	run(t, early, "BEGIN", "DELETE FROM a WHERE k = 1 AND false")
	moved := later(r.connect(r.URL), moveKey("a", 1))
	r.awaitMessage("began before the job")
	run(t, loader, "BEGIN", "INSERT INTO a SELECT 1, generate_series(1, 6000)")
	run(t, early, "COMMIT")
	r.awaitMessage("writes the shard")
	run(t, loader, "COMMIT")
	require.NoError(t, <-moved)
	const contents = "SELECT count(*) || ' ' || count(DISTINCT (k, n)) FROM a"
	require.Equal(t, "7000 7000", value(t, r.connect(target), contents))
	require.Equal(t, "7000 7000", r.value(contents))
	r.requireTidy(r.WorkerURLs...)
}
