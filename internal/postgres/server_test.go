package postgres_test

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
	"sherd/internal/postgres"
	"sherd/internal/scram"
)

func configFor(t *testing.T, dir string) postgres.Config {
	t.Helper()
	port, err := postgres.FreePort()
	require.NoError(t, err)
	return postgres.Config{Dir: dir, Port: port, Settings: postgres.Settings{"fsync": "off"}, LogFile: dir + ".log"}
}

// clone returns a new server's configuration and URL.
func clone(t *testing.T) (postgres.Config, string) {
	t.Helper()
	template, password := pgtest.Template(t)
	cfg := configFor(t, pgtest.Folder(t))
	require.NoError(t, postgres.Clone(template, cfg.Dir))
	return cfg, postgres.URL(cfg.Port, password, postgres.Superuser)
}

func start(t *testing.T, cfg postgres.Config) *postgres.Server {
	t.Helper()
	s, err := pgtest.Programs(t).Start(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(s.Abort)
	return s
}

func TestInitUnderAPrivateFolder(t *testing.T) {
	t.Setenv("LC_ALL", "xx_XX.UTF-8")
	private := filepath.Join(t.TempDir(), "only 'mine'")
	require.NoError(t, os.Mkdir(private, 0o700))
	const password = "p@ss/word"
	parsed, _, err := scram.NewVerifier(password)
	require.NoError(t, err)
	verifier := parsed.String()
	cfg := configFor(t, filepath.Join(private, "data"))
	require.NoError(t, pgtest.Programs(t).Init(t.Context(), cfg.Dir, postgres.InitOptions{Password: verifier, NoSync: true}))
	require.NoFileExists(t, cfg.Dir+".password")
	s := start(t, cfg)

	url := postgres.URL(cfg.Port, password, postgres.Superuser)
	for sql, want := range map[string]string{
		"SELECT rolpassword FROM pg_authid WHERE rolname = current_user":      verifier,
		"SELECT datcollate FROM pg_database WHERE datname = 'postgres'":       "C.UTF-8",
		"SELECT string_agg(DISTINCT auth_method, ',') FROM pg_hba_file_rules": "scram-sha-256",
		"SHOW server_encoding":         "UTF8",
		"SHOW listen_addresses":        "127.0.0.1",
		"SHOW unix_socket_directories": "",
	} {
		require.Equal(t, want, pgtest.Value(t, url, sql), sql)
	}
	_, err = pgx.Connect(t.Context(), postgres.URL(cfg.Port, "wrong", postgres.Superuser))
	require.ErrorContains(t, err, "28P01")

	require.NoError(t, s.Stop())
	info, err := os.Stat(private)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o700), info.Mode().Perm())
}

func TestSettingsAreTextAndYieldToAlterSystem(t *testing.T) {
	cfg, url := clone(t)
	const awkward = `it's a \ #test`
	cfg.Settings["log_line_prefix"], cfg.Settings["work_mem"] = awkward, "5MB"
	s := start(t, cfg)
	require.Equal(t, awkward, pgtest.Value(t, url, "SHOW log_line_prefix"))
	require.Equal(t, "5MB", pgtest.Value(t, url, "SHOW work_mem"))

	pgtest.Exec(t, url, "ALTER SYSTEM SET work_mem = '7MB'")
	require.NoError(t, s.Stop())
	start(t, cfg)
	require.Equal(t, "7MB", pgtest.Value(t, url, "SHOW work_mem"))
}

func TestStartSaysWhyItFailed(t *testing.T) {
	cfg, _ := clone(t)
	l, err := net.Listen("tcp", postgres.Address(cfg.Port))
	require.NoError(t, err)
	_, err = pgtest.Programs(t).Start(t.Context(), cfg)
	require.ErrorIs(t, err, postgres.ErrPortTaken)
	require.NoError(t, l.Close())

	cfg.Settings["no_such_setting"] = "on"
	_, err = pgtest.Programs(t).Start(t.Context(), cfg)
	require.ErrorContains(t, err, `unrecognized configuration parameter "no_such_setting"`)
}

func TestStartAfterTheProcessIDWasReused(t *testing.T) {
	cfg, url := clone(t)
	other, _ := clone(t)
	pid := []byte(strconv.Itoa(start(t, other).PID()) + "\n")
	pidFile := filepath.Join(cfg.Dir, "postmaster.pid")

	// A live process that Start never recorded may be somebody's server.
	require.NoError(t, os.WriteFile(pidFile, pid, 0o644))
	require.NoError(t, os.Chmod(pidFile, 0o644)) // The server's account reads it, whatever the umask.
	_, err := pgtest.Programs(t).Start(t.Context(), cfg)
	require.ErrorContains(t, err, `lock file "postmaster.pid" already exists`)

	require.NoError(t, os.WriteFile(filepath.Join(cfg.Dir, "sherd.lock"), pid, 0o600))
	start(t, cfg)
	require.Equal(t, strconv.Itoa(cfg.Port), pgtest.Value(t, url, "SHOW port"))
}
