package local_test

import (
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/local"
	"sherd/internal/pgtest"
	"sherd/internal/postgres"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func config(t *testing.T, workers int) local.Config {
	t.Helper()
	template, password := pgtest.Template(t)
	return local.Config{
		Dir:      t.TempDir(),
		Workers:  &workers,
		Settings: pgtest.Settings(),
		Template: &local.Template{Dir: template, Password: password},
		Logger:   slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
}

// start returns a cluster and the function that stops it before the test ends.
func start(t *testing.T, cfg local.Config) (*local.Cluster, func()) {
	t.Helper()
	c, err := local.Start(t.Context(), cfg)
	require.NoError(t, err)
	stop := sync.OnceFunc(func() { require.NoError(t, c.Stop()) })
	t.Cleanup(stop)
	return c, stop
}

func refused(t *testing.T, cfg local.Config, reason string) {
	t.Helper()
	c, err := local.Start(t.Context(), cfg)
	if err == nil {
		require.NoError(t, c.Stop())
	}
	require.ErrorContains(t, err, reason)
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

func TestResumeKeepsAndGrowsTheCluster(t *testing.T) {
	t.Parallel()
	cfg := config(t, 1)
	cfg.Spares = 1
	first, stop := start(t, cfg)
	require.Equal(t, first.URL+"\n", read(t, cfg.Dir, "url"))
	require.Equal(t, first.Home.URL()+"\n", read(t, cfg.Dir, "home-url"))
	require.Equal(t, first.Spares[0].Address()+"\n", read(t, cfg.Dir, "spares"))
	pgtest.Exec(t, first.URL, "CREATE TABLE t (id int PRIMARY KEY)", "SELECT create_distributed_table('t', 'id')",
		"INSERT INTO t VALUES (1), (2), (3)")
	certificate := read(t, cfg.Dir, "tls.crt")
	refused(t, cfg, "already running")
	require.FileExists(t, local.URLFile(cfg.Dir))
	stop()
	require.NoFileExists(t, local.URLFile(cfg.Dir))

	cfg.Workers = new(0)
	refused(t, cfg, "cannot start with 0")

	cfg.Workers, cfg.Spares = new(2), 0
	second, stop := start(t, cfg)
	require.Len(t, second.Workers, 2)
	require.Equal(t, first.Home.URL(), second.Home.URL())
	require.Equal(t, first.Workers[0].URL(), second.Workers[0].URL())
	require.Equal(t, first.Spares[0].URL(), second.Spares[0].URL())
	require.Equal(t, certificate, read(t, cfg.Dir, "tls.crt"))
	require.Equal(t, "6", pgtest.Value(t, second.URL, "SELECT sum(id) FROM t"))
	stop()

	cfg.Workers = nil
	third, _ := start(t, cfg)
	require.Len(t, third.Workers, 2)
}

func TestDeadNodeIsRestarted(t *testing.T) {
	t.Parallel()
	cfg := config(t, 1)
	c, _ := start(t, cfg)
	worker := c.Workers[0]
	const started = "SELECT pg_postmaster_start_time()::text"
	before := pgtest.Value(t, worker.URL(), started)

	pid, err := strconv.Atoi(strings.Fields(read(t, cfg.Dir, "nodes", worker.Name, "postmaster.pid"))[0])
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	require.Eventually(t, func() bool {
		conn, err := pgx.Connect(t.Context(), worker.URL())
		if err != nil {
			return false
		}
		defer func() { _ = conn.Close(t.Context()) }()
		var after string
		return conn.QueryRow(t.Context(), started).Scan(&after) == nil && after != before
	}, time.Minute, 20*time.Millisecond)
}

func TestResumeNeverReplacesWhatIsLost(t *testing.T) {
	t.Parallel()
	cfg := config(t, 0)
	c, stop := start(t, cfg)
	pgtest.Exec(t, c.URL, "CREATE TABLE t (id int)", "INSERT INTO t VALUES (7)")
	stop()

	for name, reason := range map[string]string{"cluster.json": "restore that file", "nodes/home": "is missing"} {
		path := filepath.Join(cfg.Dir, name)
		require.NoError(t, os.Rename(path, path+".away"))
		refused(t, cfg, reason)
		require.NoError(t, os.Rename(path+".away", path))
	}
	l, err := net.Listen("tcp", c.Home.Address())
	require.NoError(t, err)
	refused(t, cfg, c.Home.Address()+": "+postgres.ErrPortTaken.Error())
	require.NoError(t, l.Close())

	c, _ = start(t, cfg)
	require.Equal(t, "7", pgtest.Value(t, c.URL, "SELECT id FROM t"))
}

func TestTakenPortCreatesNothing(t *testing.T) {
	t.Parallel()
	l, err := net.Listen("tcp", postgres.Address(0))
	require.NoError(t, err)
	defer func() { _ = l.Close() }()
	cfg := config(t, 1)
	cfg.Port = l.Addr().(*net.TCPAddr).Port
	refused(t, cfg, "already in use")
	entries, err := os.ReadDir(cfg.Dir)
	require.NoError(t, err)
	require.Empty(t, entries)
}

func TestDamagedStateIsRefused(t *testing.T) {
	t.Parallel()
	cfg := config(t, 0)
	for _, text := range []string{"", "{", "null", `{"format": 2, "home": {}}`, `{"format": 1, "home": {}, "workers": [null]}`} {
		require.NoError(t, os.WriteFile(filepath.Join(cfg.Dir, "cluster.json"), []byte(text), 0o600))
		refused(t, cfg, "cluster.json")
		require.Equal(t, text, read(t, cfg.Dir, "cluster.json"))
	}
}
