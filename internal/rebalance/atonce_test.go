package rebalance_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

// The table is too large to scan for each slice. Its first row takes longer to insert than any slice with a time limit may.
func TestRangeMovesAtOnceUnlessSomeoneWaits(t *testing.T) {
	r := shared(t)
	r.run("CREATE TABLE a (k int PRIMARY KEY CHECK (k <> 1 OR pg_sleep(1) IS NOT NULL), n int, pad char(1000) DEFAULT '')",
		"SELECT create_distributed_table('a', 'k', shard_count => 1, colocate_with => 'none')", "INSERT INTO a SELECT generate_series(1, 20000), 0")
	move := func(meanwhile func()) (transactions string) {
		target := r.WorkerURLs[2-r.nodeOf("a", 1)]
		moved := later(r.connect(r.URL), moveKey("a", 1))
		await(t, "the first row arrives", func() bool {
			return pgtest.Value(t, target, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND application_name = 'sherd move'") == "1"
		})
		meanwhile()
		require.NoError(t, <-moved)
		r.requireTidy(r.WorkerURLs...)
		require.Equal(t, "20000", value(t, r.connect(target), "SELECT count(*) FROM a"))
		return value(t, r.connect(target), "SELECT count(DISTINCT xmin::text) FROM a WHERE n = 0")
	}
	// A reader is no reason to slice. A node that is slow to answer is one, so there may be more than one try.
	await(t, "one transaction moves it all", func() bool {
		return move(func() { require.Equal(t, "0", r.value("SELECT n FROM a WHERE k = 2")) }) == "1"
	})

	source := r.WorkerURLs[r.nodeOf("a", 1)-1]
	require.NotEqual(t, "1", move(func() {
		r.run("UPDATE a SET n = 1 WHERE k = 2")
		require.Equal(t, "1", value(t, r.connect(source), "SELECT count(*) FROM a WHERE k = 1"), "the writer has not waited for the move")
	}))
	require.Equal(t, "20000 1", r.value("SELECT count(*) || ' ' || sum(n) FROM a"))
}
