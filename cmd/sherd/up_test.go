package main

import (
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

const psqlLine = `(?m)^    (.*psql.*)\n`

// ready runs `sherd up` and returns it with the cluster's URL once it is ready.
func ready(t *testing.T, dir string, args ...string) (*process, string) {
	t.Helper()
	p := sherd(t, append([]string{"up", "--dir", dir, "--port", "0"}, args...)...)
	p.awaitOutput(psqlLine)
	return p, strings.TrimSpace(read(t, dir, "url"))
}

func glob(t *testing.T, pattern ...string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(pattern...))
	require.NoError(t, err)
	return paths
}

func TestUpAndServe(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "it's mine")
	up, clusterURL := ready(t, dir, "--workers", "1", "--spare", "1")
	homeURL := strings.TrimSpace(read(t, dir, "home-url"))
	parsed, err := url.Parse(clusterURL)
	require.NoError(t, err)
	password, _ := parsed.User.Password()
	// at returns the superuser's URL at another address.
	at := func(address string) string { return strings.Replace(clusterURL, parsed.Host, address, 1) }
	verified := func(url string) string {
		return strings.Replace(url, "disable", "verify-full", 1) + "&sslrootcert=" +
			strings.NewReplacer(" ", "%20", "'", "%27").Replace(filepath.Join(dir, "tls.crt"))
	}

	t.Run("secrets are private", func(t *testing.T) {
		for _, name := range []string{"url", "home-url", "cluster.json", "tls.key"} {
			info, err := os.Stat(filepath.Join(dir, name))
			require.NoError(t, err)
			require.Equal(t, os.FileMode(0o600), info.Mode(), name)
		}
		require.NotContains(t, up.output(), password)
	})
	t.Run("the psql line works", func(t *testing.T) {
		out, err := exec.Command("sh", "-c", up.awaitOutput(psqlLine)+" -XAtc 'SELECT 6 * 7'").Output()
		require.NoError(t, err)
		require.Equal(t, "42\n", string(out))
	})
	t.Run("TLS is offered", func(t *testing.T) {
		require.Equal(t, "1", pgtest.Value(t, verified(clusterURL), "SELECT 1"))
	})
	t.Run("a spare is fit to join", func(t *testing.T) {
		spare := at(strings.TrimSpace(read(t, dir, "spares")))
		const verifier = "SELECT rolpassword FROM pg_authid WHERE rolname = current_user"
		const identifier = "SELECT system_identifier FROM pg_control_system()"
		require.Equal(t, pgtest.Value(t, homeURL, verifier), pgtest.Value(t, spare, verifier))
		require.NotEqual(t, pgtest.Value(t, homeURL, identifier), pgtest.Value(t, spare, identifier))
		require.Equal(t, "on", pgtest.Value(t, spare, "SHOW fsync"))
	})
	t.Run("a second up is refused", func(t *testing.T) {
		second := sherd(t, "up", "--dir", dir, "--port", "0")
		require.Equal(t, 1, second.wait())
		require.Contains(t, second.output(), "already running")
	})
	t.Run("a second coordinator serves the demo's data", func(t *testing.T) {
		demo := sherd(t, "demo", "--dir", dir)
		require.Equal(t, 0, demo.wait(), demo.output())

		t.Setenv("SHERD_HOME", homeURL)
		serve := sherd(t, "serve", "--listen", "127.0.0.1:0", "--pprof", "127.0.0.1:0",
			"--tls-cert", filepath.Join(dir, "tls.crt"), "--tls-key", filepath.Join(dir, "tls.key"))
		address := serve.awaitOutput(`msg=ready address=(\S+) `)
		require.Equal(t, "100", pgtest.Value(t, verified(at(address)), "SELECT count(*) FROM sherd_demo.stores"))

		profiles := serve.awaitOutput(`url=(\S+)\n`)
		for path, status := range map[string]int{"heap": http.StatusOK, "cmdline": http.StatusNotFound} {
			response, err := http.Get(profiles + path)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			require.Equal(t, status, response.StatusCode, path)
		}
		require.Equal(t, 0, serve.end(syscall.SIGTERM))
		require.NotContains(t, serve.output(), password)
	})

	require.Equal(t, 0, up.end(syscall.SIGINT), up.output())
	require.Empty(t, glob(t, dir, "nodes", "*", "postmaster.pid"))
}

func TestUpResumesAfterBeingKilled(t *testing.T) {
	dir := t.TempDir()
	// Twice in the middle of the first set-up: once interrupted, once killed.
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGKILL} {
		up := sherd(t, "up", "--dir", dir, "--port", "0")
		up.await(func() bool { return len(glob(t, dir, "nodes", "*", "PG_VERSION")) > 0 })
		up.end(sig)
	}

	up, url := ready(t, dir)
	pgtest.Exec(t, url, "CREATE TABLE t (id int PRIMARY KEY)", "SELECT create_distributed_table('t', 'id')",
		"INSERT INTO t VALUES (1), (2), (3), (4)")
	up.end(syscall.SIGKILL)

	up, url = ready(t, dir)
	pgtest.Exec(t, url, "INSERT INTO t VALUES (5), (6), (7), (8)")
	// Frozen, sherd cannot restart the nodes before its own turn comes.
	require.NoError(t, up.cmd.Process.Signal(syscall.SIGSTOP))
	pidFiles := glob(t, dir, "nodes", "[a-z]*", "postmaster.pid")
	for _, path := range pidFiles {
		if pid, err := strconv.Atoi(strings.Fields(read(t, path))[0]); err == nil {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	up.end(syscall.SIGKILL)
	require.Len(t, pidFiles, 3)

	up, url = ready(t, dir)
	require.Equal(t, "36", pgtest.Value(t, url, "SELECT sum(id) FROM t"))
	require.Equal(t, 0, up.end(syscall.SIGTERM), up.output())
	require.Empty(t, glob(t, dir, "nodes", ".*"))
}
