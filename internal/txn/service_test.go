package txn_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"sync"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/stretchr/testify/require"

	"sherd/internal/cluster"
	"sherd/internal/pgtest"
	"sherd/internal/server"
)

// complaints keeps the lines of a log.
type complaints struct {
	sync.Mutex
	lines []string
}

func (c *complaints) Write(line []byte) (int, error) {
	c.Lock()
	defer c.Unlock()
	c.lines = append(c.lines, string(line))
	return len(line), nil
}

func TestAServiceRoleThatIsNoSuperuser(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	pgtest.Exec(t, r.URL, "CREATE ROLE service LOGIN PASSWORD 'service'")
	home := parse(t, r.HomeURL)
	home.User = url.UserPassword("service", "service")
	var log complaints
	config := server.Config{HomeURL: home.String(), Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))}
	_, err := server.New(t.Context(), config)
	require.ErrorContains(t, err, "sherd grant")

	admin, err := cluster.Open(r.HomeURL, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	require.ErrorContains(t, admin.GrantService("nobody"), "does not exist")
	require.NoError(t, admin.GrantService("service"))
	admin.Close()
	pgtest.Exec(t, r.URL, "CREATE DATABASE later", "REVOKE CONNECT ON DATABASE later FROM public")
	r.StopCoordinator(t)

	// A superuser's transactions are in doubt when it starts.
	require.NoError(t, r.halfCommit(t, 1)("COMMIT"))
	require.NoError(t, r.halfCommit(t, 2)("ROLLBACK"))
	ctx, stop := context.WithCancel(context.Background())
	s, err := server.New(ctx, config)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	served := make(chan error)
	go func() { served <- s.Serve(ctx, listener) }()
	t.Cleanup(func() {
		stop()
		require.NoError(t, <-served)
		for _, line := range log.lines {
			require.NotContains(t, line, pgerrcode.InsufficientPrivilege)
		}
	})
	r.URL = via(t, r.URL, listener.Addr())
	require.Equal(t, 2, r.entries(t, 1))
	require.Zero(t, r.entries(t, 2))

	t.Run("it ends a stalled decider, and keeps no role", func(t *testing.T) {
		finish := r.halfCommit(t, 3)
		r.awaitSettled(t)
		require.Error(t, finish("COMMIT"))
		await(t, "the role is given back", func() bool {
			return r.everywhere(t, "SELECT count(*) FROM pg_auth_members WHERE member = 'service'::regrole AND roleid <> 'pg_read_all_stats'::regrole") == 0
		})
	})
	t.Run("it serves clients", func(t *testing.T) {
		conn := r.connect(t)
		run(t, conn, r.transfer(0, 1), "UPDATE branches SET visits = 1", "LISTEN news", "NOTIFY news",
			"CREATE TABLE own (k serial PRIMARY KEY, v int)", "INSERT INTO own (v) SELECT 1 FROM accounts", "SELECT create_distributed_table('own', 'k')", "ANALYZE own")
		require.Equal(t, total, value(t, conn, "SELECT sum(balance) FROM accounts"))
		require.Equal(t, accounts, value(t, conn, "SELECT reltuples::int FROM pg_class WHERE relname = 'own'"))
		later := parse(t, r.URL)
		later.Path = "/later"
		pgtest.Exec(t, later.String(), "CREATE TABLE t AS SELECT generate_series(1, 9) k", "SELECT create_distributed_table('t', 'k')")
		require.Equal(t, "45", pgtest.Value(t, later.String(), "SELECT sum(k) FROM t"))
	})
	t.Run("it ends deadlocks", func(t *testing.T) {
		a, b := r.connect(t), r.connect(t)
		run(t, a, "BEGIN", add(r.ids[0][0], 0))
		run(t, b, "BEGIN", add(r.ids[1][0], 0))
		waiting := later(a, add(r.ids[1][0], 0))
		requireCode(t, pgerrcode.DeadlockDetected, try(b, add(r.ids[0][0], 0)))
		require.NoError(t, <-waiting)
	})
	t.Run("it reads no table, and leaves installing to a superuser", func(t *testing.T) {
		requireCode(t, pgerrcode.InsufficientPrivilege, try(pgtest.Connect(t, home.String()), "TABLE branches"))
		conn := pgtest.Connect(t, r.URL)
		for _, statement := range []string{
			"CREATE DATABASE never", "DROP DATABASE later", "ALTER SYSTEM RESET ALL", fmt.Sprintf("SELECT citus_add_node('127.0.0.1', %s)", parse(t, r.SpareURLs[0]).Port()),
		} {
			require.Contains(t, requireCode(t, pgerrcode.InsufficientPrivilege, try(conn, statement)), "service role")
		}
	})
}
