package txn_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

func TestNodeFailures(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a, b, c := r.ids[0][0], r.ids[1][0], r.ids[2][0]
	conn, other := r.connect(t), r.connect(t)
	read := func(id int) string { return fmt.Sprint("SELECT balance FROM accounts WHERE id = ", id) }
	pair := fmt.Sprintf("SELECT sum(balance) FROM accounts WHERE id IN (%d, %d)", a, b)

	requireNamed := func(t *testing.T, err error) {
		t.Helper()
		require.Contains(t, requireCode(t, pgerrcode.ConnectionFailure, err), r.proxies[2].Address().String())
	}
	othersGoOn := func(t *testing.T) {
		t.Helper()
		run(t, r.connect(t), read(a), r.transfer(0, 1), pair)
		run(t, other, "BEGIN ISOLATION LEVEL REPEATABLE READ", read(a), read(b))
		requireNamed(t, try(other, read(c)))
		run(t, other, "ROLLBACK")
		requireNamed(t, try(other, read(c)))
		requireNamed(t, try(other, scatter))
	}
	rejoins := func(t *testing.T) {
		t.Helper()
		await(t, "the node is used again", func() bool { return try(conn, read(c)) == nil })
		run(t, conn, r.transfer(2, 0))
		require.Equal(t, total, value(t, conn, scatter))
	}

	t.Run("dead", func(t *testing.T) {
		run(t, conn, "BEGIN", add(r.ids[0][1], 1), add(c, 2))
		r.KillNode(t, r.SpareURLs[2])
		othersGoOn(t)
		requireNamed(t, try(conn, "COMMIT"))
		r.StartNode(t, r.SpareURLs[2])
		r.workers[2] = pgtest.Connect(r.t, r.SpareURLs[2])
		rejoins(t)
	})
	t.Run("locks that are lost fail the commit of what relied on them", func(t *testing.T) {
		for _, lock := range []string{read(c) + " FOR UPDATE", read(c) + " FOR SHARE", "LOCK accounts IN SHARE MODE"} {
			run(t, conn, "BEGIN", lock, add(a, 1))
			run(t, r.workers[2], "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = 'teller'")
			requireNamed(t, try(conn, "COMMIT"))
			require.Equal(t, total, value(t, conn, scatter))
		}
	})
	t.Run("a decider that is lost while the others prepare leaves nothing in doubt", func(t *testing.T) {
		run(t, conn, "BEGIN", add(a, 1), add(c, 2))
		held, release := hold(t, r.proxies[0], saying("PREPARE TRANSACTION"))
		done := later(conn, "COMMIT")
		<-held
		r.KillNode(t, r.SpareURLs[2])
		release()
		requireNamed(t, <-done)
		require.Zero(t, value(t, r.workers[0], "SELECT count(*) FROM pg_prepared_xacts"))
		r.StartNode(t, r.SpareURLs[2])
		r.workers[2] = pgtest.Connect(r.t, r.SpareURLs[2])
		rejoins(t)
	})
	t.Run("restarted between statements", func(t *testing.T) {
		r.KillNode(t, r.SpareURLs[2])
		r.StartNode(t, r.SpareURLs[2])
		require.Equal(t, total, value(t, conn, scatter))
	})
	t.Run("silent", func(t *testing.T) {
		run(t, conn, read(c))
		r.proxies[2].Freeze(true)
		waiting := later(conn, read(c))
		run(t, other, r.transfer(0, 1), pair)
		requireNamed(t, <-waiting)
		othersGoOn(t)
		r.proxies[2].Freeze(false)
		rejoins(t)
	})
}

// A slow statement is not a silent node, and a slow write does not need the gate throughout.
func TestSlowStatements(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const slow = "(SELECT pg_sleep(3) IS NOT NULL)"
	var done []<-chan error
	for _, sql := range []string{
		fmt.Sprint("SELECT pg_sleep(6) FROM accounts WHERE id = ", r.ids[0][0]),
		"UPDATE accounts SET branch = branch WHERE pg_sleep(0.2) IS NOT NULL",
		"DELETE FROM entries WHERE NOT " + slow,
		"INSERT INTO entries SELECT id, 1, count(*) FROM accounts WHERE pg_sleep(0.2) IS NOT NULL GROUP BY id",
		"MERGE INTO entries USING accounts ON account = id AND transfer = 2 WHEN NOT MATCHED AND pg_sleep(0.2) IS NOT NULL THEN INSERT VALUES (id, 2, 0)",
	} {
		done = append(done, later(r.connect(t), inBlock(sql)))
	}
	for i, result := range done {
		require.NoError(t, <-result, i)
	}
	require.Equal(t, 2*accounts, r.everywhere(t, "SELECT count(*) FROM entries"))
}

func TestPoolsDoNotStarve(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.StopCoordinator(t)
	for _, url := range r.SpareURLs[:2] {
		pgtest.Exec(t, url, "ALTER SYSTEM SET max_connections = 20")
		r.KillNode(t, url)
		r.StartNode(t, url)
	}
	r.StartCoordinator(t)

	// There are more sessions than connections, and each holds one node and wants the other.
	const sessions = 48
	conns := make([]*pgx.Conn, sessions)
	for i := range conns {
		conns[i] = r.connect(t)
	}
	failures := make([]error, sessions)
	var wg sync.WaitGroup
	for i, conn := range conns {
		wg.Go(func() {
			first, second := r.ids[i%2][0], r.ids[1-i%2][0]
			failures[i] = try(conn, inBlock(fmt.Sprintf("%s; SELECT pg_sleep(0.3) FROM accounts WHERE id = %d; %s; %s", entry(first, i), first, entry(second, i), scatter)))
		})
	}
	wg.Wait()
	require.Equal(t, make([]error, sessions), failures)
	require.Equal(t, 2*sessions, value(t, conns[0], "SELECT count(*) FROM entries"))
}
