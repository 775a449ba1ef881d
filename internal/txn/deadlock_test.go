package txn_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

// ring has each session lock an account and then wait for the next one's. It returns the victims.
func ring(t *testing.T, conns []*pgx.Conn, ids []int) (victims []int) {
	t.Helper()
	for i, conn := range conns {
		run(t, conn, "BEGIN", add(ids[i], 1))
	}
	var done []<-chan error
	for i, conn := range conns {
		done = append(done, later(conn, add(ids[(i+1)%len(ids)], -1)+"; COMMIT"))
	}
	for i, conn := range conns {
		if err := <-done[i]; err != nil {
			requireCode(t, pgerrcode.DeadlockDetected, err)
			run(t, conn, "ROLLBACK")
			victims = append(victims, i)
		}
	}
	require.Equal(t, total, value(t, conns[0], scatter))
	return victims
}

func TestDeadlocks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	second, _ := r.another(t)
	a, b, c := r.ids[0][0], r.ids[1][0], r.ids[2][0]
	one, two, far := r.connect(t), r.connect(t), pgtest.Connect(t, asTeller(t, second))

	t.Run("across nodes the youngest loses", func(t *testing.T) {
		require.Equal(t, []int{1}, ring(t, []*pgx.Conn{one, two}, []int{a, b}))
	})
	t.Run("across coordinators", func(t *testing.T) {
		require.Equal(t, []int{1}, ring(t, []*pgx.Conn{one, far}, []int{a, b}))
		require.Equal(t, []int{2}, ring(t, []*pgx.Conn{one, far, two}, []int{a, b, c}))
	})
	t.Run("within a node only the node acts", func(t *testing.T) {
		run(t, one, "BEGIN", add(b, 0))
		run(t, far, "BEGIN", add(c, 0))
		require.Len(t, ring(t, []*pgx.Conn{one, far}, r.ids[0][:2]), 1)
	})
	t.Run("one that only queues is spared", func(t *testing.T) {
		run(t, one, "BEGIN", add(a, 0))
		run(t, two, "BEGIN", add(b, 0))
		run(t, far, "BEGIN", add(c, 0))
		queued := later(far, add(a, 0)+"; COMMIT")
		r.awaitWaiters(t, 1)
		older, younger := later(one, add(b, 0)+"; COMMIT"), later(two, add(a, 0)+"; COMMIT")
		requireCode(t, pgerrcode.DeadlockDetected, <-younger)
		require.NoError(t, <-older)
		require.NoError(t, <-queued)
		run(t, two, "ROLLBACK")
	})
	t.Run("a schema change lets a writer finish", func(t *testing.T) {
		owner := pgtest.Connect(t, r.URL)
		run(t, owner, "BEGIN", "CREATE TABLE beside (k int)", "SELECT create_distributed_table('beside', 'k')", "INSERT INTO beside VALUES (1)")
		run(t, one, "BEGIN", add(a, 1))
		altering := later(owner, "ALTER TABLE accounts ADD yielded int")
		r.awaitWaiters(t, 1)
		run(t, one, add(b, -1), "COMMIT")
		require.NoError(t, <-altering)
		require.Equal(t, 1, value(t, owner, "SELECT count(*) + (SELECT count(yielded) FROM accounts) FROM beside"))
		run(t, owner, "ROLLBACK")
	})
	t.Run("a schema change gets through a stream of writers", func(t *testing.T) {
		var done atomic.Bool
		var wg sync.WaitGroup
		for i := range 10 {
			conn := pgtest.Connect(t, asTeller(t, []string{r.URL, second}[i%2]))
			wg.Go(func() {
				for !done.Load() {
					assert.NoError(t, try(conn, "BEGIN;"+add(r.ids[i%3][i/3], 0)+"; SELECT pg_sleep(0.02);"+add(r.ids[(i+1)%3][4+i/3], 0)+"; COMMIT"))
				}
			})
		}
		await(t, "the writers are at work", func() bool {
			return r.everywhere(t, "SELECT count(*) FROM pg_locks WHERE relation = 'accounts'::regclass") >= 6
		})
		assert.NoError(t, try(pgtest.Connect(t, r.URL), "BEGIN; ALTER TABLE accounts ADD yielded int; ROLLBACK"))
		done.Store(true)
		wg.Wait()
	})
	t.Run("an autocommit victim starts again", func(t *testing.T) {
		run(t, one, "BEGIN", add(a, 0))
		both := later(two, fmt.Sprintf("UPDATE accounts SET branch = branch WHERE id IN (%d, %d)", a, b))
		r.awaitWaiters(t, 1)
		run(t, one, add(b, 0), "COMMIT")
		require.NoError(t, <-both)
	})
	t.Run("through an advisory lock of the session", func(t *testing.T) {
		holder := r.connect(t)
		run(t, holder, "SELECT pg_advisory_lock(3)")
		run(t, one, "BEGIN", add(a, 0))
		locking := later(one, "SELECT pg_advisory_xact_lock(3); COMMIT")
		requireCode(t, pgerrcode.DeadlockDetected, try(holder, add(a, 0)))
		run(t, holder, "SELECT pg_advisory_unlock(3)")
		require.NoError(t, <-locking)
	})
	t.Run("through a question to the home node", func(t *testing.T) {
		owner := pgtest.Connect(t, r.URL)
		run(t, owner, "BEGIN")
		run(t, owner, "LOCK branches")
		run(t, one, "BEGIN", add(a, 0))
		// A statement that is new is described on the home node, on a connection of its own.
		asking := later(one, "SELECT visits AS never_asked_before FROM branches")
		run(t, owner, add(a, 0), "COMMIT")
		requireCode(t, pgerrcode.DeadlockDetected, <-asking)
		run(t, one, "ROLLBACK")
	})
	t.Run("through a write to a reference table", func(t *testing.T) {
		const visit = "UPDATE branches SET visits = visits WHERE id = 0"
		run(t, one, "BEGIN", visit)
		run(t, two, "BEGIN", add(a, 0))
		younger := later(two, visit)
		run(t, one, add(a, 0), "COMMIT")
		requireCode(t, pgerrcode.DeadlockDetected, <-younger)
		run(t, two, "ROLLBACK")
	})
	t.Run("in deferred checks", func(t *testing.T) {
		pgtest.Exec(t, r.URL, deferKey)
		run(t, one, "BEGIN", entry(a, 1))
		run(t, two, "BEGIN", entry(a, 1), add(b, 0))
		committing := later(two, "COMMIT")
		run(t, one, add(b, 0), "COMMIT")
		requireCode(t, pgerrcode.DeadlockDetected, <-committing)
	})
	t.Run("whole-table updates all succeed, as on one server", func(t *testing.T) {
		const rounds = 10
		before := value(t, one, "SELECT branch FROM accounts WHERE id = %d", a)
		failures := make(chan error, 3*rounds)
		var wg sync.WaitGroup
		for _, conn := range []*pgx.Conn{one, two, far} {
			wg.Go(func() {
				for range rounds {
					failures <- try(conn, fmt.Sprintf("UPDATE accounts SET branch = branch + 1 WHERE id IN (%d, %d, %d)", a, b, c))
				}
			})
		}
		wg.Wait()
		for range cap(failures) {
			err := <-failures
			require.NoError(t, err, "%#v", err)
		}
		require.Equal(t, before+3*rounds, value(t, one, "SELECT branch FROM accounts WHERE id = %d", a))
	})
}
