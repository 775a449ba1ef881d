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
	// Under root, a private folder gives the backends a capability as well.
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

func TestServerIsUnprivilegedWhereItCanBe(t *testing.T) {
	cfg, _ := clone(t)
	for _, dir := range []string{os.TempDir(), pgtest.Programs(t).Dir} {
		for ; dir != "/"; dir = filepath.Dir(dir) {
			if info, err := os.Stat(dir); err == nil && info.Mode()&0o001 == 0 {
				t.Skipf("%s is private", dir)
			}
		}
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", start(t, cfg).PID()))
	require.NoError(t, err)
	require.Contains(t, string(status), "CapEff:\t0000000000000000")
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
