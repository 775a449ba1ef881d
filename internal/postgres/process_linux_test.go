package postgres_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
	"sherd/internal/postgres"
)

func TestStartEndsBackendsThatOutlivedTheirPostmaster(t *testing.T) {
	cfg, url := clone(t)
	private := filepath.Join(t.TempDir(), "data")
	require.NoError(t, os.Rename(cfg.Dir, private))
	cfg.Dir = private
	s := start(t, cfg)
	pgtest.Exec(t, url, "CREATE TABLE kept AS SELECT 42 AS answer")

	// A backend that is busy computing never looks whether its postmaster lives.
	busy := pgtest.Connect(t, url+"&statement_timeout=1min").PgConn()
	_ = busy.Exec(t.Context(), "DO $$ BEGIN RAISE NOTICE 'begun'; LOOP END LOOP; END $$")
	_, err := busy.Frontend().Receive()
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(s.PID(), syscall.SIGKILL))
	require.Error(t, s.Wait())

	start(t, cfg)
	_, err = busy.Frontend().Receive()
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.Equal(t, "42", pgtest.Value(t, url, "SELECT answer FROM kept"))
}

func TestServerInAPrivateFolderIsUnprivileged(t *testing.T) {
	cfg, url := clone(t)
	private := t.TempDir()
	require.NoError(t, os.Chmod(private, 0o700))
	require.NoError(t, os.Rename(cfg.Dir, filepath.Join(private, "data")))
	cfg.Dir = filepath.Join(private, "data")
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", start(t, cfg).PID()))
	require.NoError(t, err)
	require.Contains(t, string(status), "CapEff:\t0000000000000000")
	pgtest.Exec(t, url, "ALTER SYSTEM SET work_mem = '5MB'", "SELECT pg_reload_conf()", "CREATE DATABASE other", "CHECKPOINT")
	if os.Geteuid() == 0 {
		require.NoError(t, os.WriteFile(filepath.Join(private, "note"), nil, 0o644))
		for _, path := range []string{filepath.Join(private, "note"), "../note"} {
			_, err = pgtest.Connect(t, url).Exec(t.Context(), "SELECT pg_read_file($1)", path)
			require.ErrorContains(t, err, "Permission denied")
		}
	}
}

func TestFreePortIsNotEphemeral(t *testing.T) {
	text, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range")
	require.NoError(t, err)
	var low, high int
	_, err = fmt.Sscan(string(text), &low, &high)
	require.NoError(t, err)
	if low <= 10000 && high == 65535 {
		t.Skip("every port is ephemeral")
	}
	for range 50 {
		port, err := postgres.FreePort()
		require.NoError(t, err)
		require.True(t, port < low || port > high, "port %d", port)
	}
}
