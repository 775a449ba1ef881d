package txn_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/banktest"
	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

// readAccountOf returns a query that needs only this worker.
func readAccountOf(t *testing.T, workerURL string) string {
	return "SELECT id FROM accounts WHERE id = " + pgtest.Value(t, workerURL, "SELECT min(id) FROM accounts")
}

func TestANodeRunsOutOfDisk(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("mounting a small file system takes root")
	}
	cfg := clustertest.Config(t, 2)
	cfg.Settings["wal_recycle"] = "off" // so that the log needs new space too
	c := clustertest.Start(t, cfg)
	full := c.WorkerURLs[0]
	dir, saved := pgtest.Value(t, full, "SHOW data_directory"), filepath.Join(t.TempDir(), "saved")
	c.KillNode(t, full)
	require.NoError(t, exec.Command("cp", "-a", dir, saved).Run())
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=150m"); errors.Is(err, syscall.EPERM) {
		t.Skip("this process may not mount")
	} else {
		require.NoError(t, err)
	}
	t.Cleanup(func() { require.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	require.NoError(t, exec.Command("cp", "-a", saved+"/.", dir).Run())
	c.StartNode(t, full)

	bank := banktest.Open(t, banktest.Config{Accounts: 1000, Seed: 1}, c.URL)
	bank.AwaitProgress(20)
	elsewhere, ballast := readAccountOf(t, c.WorkerURLs[1]), filepath.Join(dir, "ballast")
	pgtest.Exec(t, c.URL, "CREATE TABLE filler (k int, pad text)", "SELECT create_distributed_table('filler', 'k')")
	require.ErrorIs(t, os.WriteFile(ballast, make([]byte, 150<<20), 0o600), syscall.ENOSPC)

	// A table cannot grow.
	_, err := pgtest.Connect(t, c.URL).Exec(t.Context(), "INSERT INTO filler SELECT i, repeat('x', 500) FROM generate_series(1, 5000) i")
	failure, _ := errors.AsType[*pgconn.PgError](err)
	require.NotNil(t, failure, err)
	require.Contains(t, []string{"53100", "08006"}, failure.Code, failure.Message)
	// Nor can the log, which stops the node.
	require.Eventually(t, func() bool {
		conn, err := pgx.Connect(t.Context(), full)
		if err == nil {
			_, _ = conn.Exec(t.Context(), "SELECT pg_logical_emit_message(true, 'fill', repeat('x', 40000000))")
			err = conn.Close(t.Context())
		}
		return err != nil
	}, time.Minute, 10*time.Millisecond)
	require.NotEmpty(t, pgtest.Value(t, c.URL, elsewhere))

	require.NoError(t, os.Remove(ballast))
	bank.AwaitProgress(20)
	require.Equal(t, "0", pgtest.Value(t, c.URL, "SELECT count(*) FROM filler"))
	bank.Check(c.URL, append(c.WorkerURLs, c.HomeURL)...)
}

func TestANodeRunsOutOfConnections(t *testing.T) {
	cfg := clustertest.Config(t, 2)
	cfg.Settings["max_connections"] = "40"
	c := clustertest.Start(t, cfg)
	bank := banktest.Open(t, banktest.Config{Accounts: 1000, Seed: 2}, c.URL)
	bank.AwaitProgress(20)
	full := c.WorkerURLs[0]
	there, elsewhere := readAccountOf(t, full), readAccountOf(t, c.WorkerURLs[1])

	// Other clients take the place of each of the coordinator's connections.
	intruder := pgtest.Connect(t, full)
	others := []*pgx.Conn{}
	require.Eventually(t, func() bool {
		conn, err := pgx.Connect(t.Context(), full+"&application_name=other")
		if err == nil {
			others = append(others, conn)
			return false
		}
		var ended int
		require.NoError(t, intruder.QueryRow(t.Context(), `SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
			WHERE backend_type = 'client backend' AND application_name <> 'other' AND pid <> pg_backend_pid()`).Scan(&ended))
		return ended == 0 && len(others) == 39
	}, time.Minute, time.Millisecond)

	var failure *pgconn.PgError
	await(t, "the coordinator knows that its last connection has ended", func() bool {
		_, err := pgtest.Connect(t, c.URL).Exec(t.Context(), there)
		failure, _ = errors.AsType[*pgconn.PgError](err)
		require.NotNil(t, failure, err)
		return failure.Code != "08006"
	})
	require.Equal(t, "53300", failure.Code, failure.Message)
	require.Contains(t, failure.Message, intruder.PgConn().Conn().RemoteAddr().String())
	require.NotEmpty(t, pgtest.Value(t, c.URL, elsewhere))

	for _, conn := range others {
		require.NoError(t, conn.Close(context.Background()))
	}
	bank.AwaitProgress(20)
	bank.Check(c.URL, append(c.WorkerURLs, c.HomeURL)...)
}
