package rebalance_test

import (
	"context"
	"log/slog"
	"syscall"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/stretchr/testify/require"

	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/pgtest"
	"sherd/internal/rebalance"
	"sherd/internal/txn"
)

// The table is too large to scan for each slice. Its first row takes longer to insert than any slice with a time limit may.
func TestRangeMovesAtOnceUnlessSomeoneWaits(t *testing.T) {
	r := shared(t)
	r.run("CREATE TABLE a (k int PRIMARY KEY, n int, pad char(1000) DEFAULT '')",
		"SELECT create_distributed_table('a', 'k', shard_count => 1, colocate_with => 'none')", "INSERT INTO a SELECT generate_series(1, 20000), 0")
	r.onArrival("PERFORM pg_sleep(1) WHERE r.k = 1")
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

// largeShard makes a table that is too large to scan for each slice, and quick to move.
func (r *rig) largeShard() {
	r.run("CREATE TABLE a (k int, n int, pad char(1000) DEFAULT '') WITH (fillfactor = 10)",
		"SELECT create_distributed_table('a', 'k', shard_count => 1, colocate_with => 'none')", "INSERT INTO a SELECT generate_series(1, 2500), 0")
}

// Each row takes longer to arrive than the test may.
func TestMoveAtOnceReportsAndStops(t *testing.T) {
	r := shared(t)
	r.largeShard()
	r.onArrival("PERFORM pg_sleep(3600)")
	source := r.nodeOf("a", 1)
	moved := later(r.connect(r.URL), moveKey("a", 1))
	await(t, "the job counts the rows that are on their way", func() bool {
		return r.value("SELECT bool_or(message ~ 'one transaction: [1-9][0-9,]* rows') FROM pg_dist_background_task") == "t"
	})
	r.run("SELECT citus_job_cancel(max(job_id)) FROM citus_job_list()")
	requireCode(t, pgerrcode.ObjectNotInPrerequisiteState, <-moved)
	require.Equal(t, source, r.nodeOf("a", 1))
	require.Equal(t, "2500", r.value("SELECT count(*) FROM a"))
	r.requireTidy(r.WorkerURLs...)
}

// The coordinator stalls with its locks taken. Its hold on the job is ended, as a time-out would after ten seconds.
func TestStalledMoverIsCutOff(t *testing.T) {
	t.Parallel()
	r, proxies := proxiedRig(t)
	r.largeShard()
	r.StopCoordinator(t)
	stalled := startCoordinator(t, r.Cluster, r.HomeURL)
	r.conn = r.connect(stalled.url)
	source := r.nodeOf("a", 1)
	reached, release := hold(proxies[source-1], "TO STDOUT", 0)
	defer release()
	later(r.connect(stalled.url), moveKey("a", 1))
	<-reached
	require.NoError(t, stalled.cmd.Process.Signal(syscall.SIGSTOP))
	defer stalled.kill()
	pgtest.Exec(t, r.HomeURL, "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE (locktype, classid, objid) = ('advisory', 1936221554, 5)")

	r.conn = r.connect(startCoordinator(t, r.Cluster, r.HomeURL).url)
	r.run("UPDATE a SET n = 1 WHERE k = 1", "SELECT citus_job_wait(max(job_id), 'finished') FROM citus_job_list()")
	require.Equal(t, 3-source, r.nodeOf("a", 1))
	require.Equal(t, "2500 2500 1", r.value("SELECT concat_ws(' ', count(*), count(DISTINCT k), sum(n)) FROM a"))
	r.requireTidy(r.SpareURLs...)
}

func TestCancelReachesALateStatement(t *testing.T) {
	nodes, err := cluster.Open(shared(t).HomeURL, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(nodes.Close)
	login := nodes.Pools.Service()
	c := cluster.NewClient(nodes.Opened(login.Database), login.Role, nil)
	c.Txn.Settings = node.NewSettings(nil)
	defer c.Txn.Rollback()
	view, err := c.View()
	require.NoError(t, err)
	conn, err := c.Txn.Conn(view.Map.Home(), txn.Read)
	require.NoError(t, err)
	c.Txn.StartStatement()
	defer c.Txn.EndStatement()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	rebalance.CancelAfter(ctx, c, 0)
	await(t, "the first cancel has found nothing to do", func() bool { return c.Txn.Canceled() != nil })
	_, err = conn.Query("SELECT pg_sleep(30)")
	require.True(t, pgerr.Is(err, pgerrcode.QueryCanceled), err)
}
