package txn

import (
	"log/slog"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/stretchr/testify/require"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/pgtest"
)

// The detector works from what it saw a moment ago, while the transaction goes on.
func TestDetectorRaces(t *testing.T) {
	t.Parallel()
	url := pgtest.Postgres(t)
	pools, err := node.NewPools(url)
	require.NoError(t, err)
	t.Cleanup(pools.Close)
	home := &catalog.Node{Pool: pools.Home()}
	txn := NewManager(pools.Service().Database, "secret", slog.New(slog.DiscardHandler)).New(pools.Service().Role, nil)

	// start begins a transaction whose statement waits until release.
	holder := pgtest.Connect(t, url)
	start := func(t *testing.T) (finish func() error) {
		_, err := holder.Exec(t.Context(), "SELECT pg_advisory_lock(1)")
		require.NoError(t, err)
		txn.StartStatement()
		txn.Begin()
		conn, err := txn.Conn(home, Write)
		require.NoError(t, err)
		require.NoError(t, conn.Start(&node.Statement{SQL: "SELECT pg_advisory_xact_lock(1)"}))
		require.Eventually(t, func() bool {
			var waits bool
			return holder.QueryRow(t.Context(), "SELECT pg_blocking_pids($1) <> '{}'", conn.PID()).Scan(&waits) == nil && waits
		}, time.Minute, 5*time.Millisecond)
		return func() error {
			defer txn.Rollback()
			_, err := holder.Exec(t.Context(), "SELECT pg_advisory_unlock(1)")
			require.NoError(t, err)
			return conn.Drain()
		}
	}
	end := func(victim *waiter) { deadlock{victim, []*waiter{victim}}.end() }

	t.Run("a victim that still waits is ended", func(t *testing.T) {
		finish := start(t)
		end(txn.describe())
		require.True(t, pgerr.Is(finish(), pgerrcode.DeadlockDetected))
	})
	t.Run("a look between transactions does not age the next", func(t *testing.T) {
		require.Nil(t, txn.describe())
		finish := start(t)
		require.True(t, txn.describe().Fresh)
		require.NoError(t, finish())
	})
	t.Run("a victim's next statement is spared", func(t *testing.T) {
		finish := start(t)
		victim := txn.describe()
		txn.StartStatement()
		end(victim)
		require.NoError(t, finish())
	})
	t.Run("and so is its commit", func(t *testing.T) {
		finish := start(t)
		victim := txn.describe()
		require.NoError(t, txn.enterCommit())
		end(victim)
		require.NoError(t, finish())
	})
}
