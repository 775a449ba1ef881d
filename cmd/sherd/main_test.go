package main

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sherd/internal/server"
)

// asProgram makes the test binary act as sherd, which saves building it.
const asProgram = "SHERD_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// process is a running sherd.
type process struct {
	t    *testing.T
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

func sherd(t *testing.T, args ...string) *process {
	t.Helper()
	return launch(t, exec.Command(program(t), args...))
}

func program(t *testing.T) string {
	path, err := os.Executable()
	require.NoError(t, err)
	return path
}

// launch starts any program, and ends it with the test.
func launch(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t, cmd, filepath.Join(t.TempDir(), "output"), make(chan struct{})}
	log, err := os.Create(p.log)
	require.NoError(t, err)
	p.cmd.Stdout, p.cmd.Stderr = log, log
	p.cmd.Env = append(cmd.Environ(), asProgram+"=1")
	require.NoError(t, p.cmd.Start())
	require.NoError(t, log.Close())
	go func() {
		_ = p.cmd.Wait()
		close(p.done)
	}()
	t.Cleanup(func() { p.end(syscall.SIGTERM) })
	return p
}

func (p *process) output() string { return read(p.t, p.log) }

// wait returns the process's exit code.
func (p *process) wait() int {
	<-p.done
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) end(sig os.Signal) int {
	_ = p.cmd.Process.Signal(sig) // It may have ended already.
	return p.wait()
}

// await waits for a condition, which must come about before the process ends.
func (p *process) await(condition func() bool) {
	p.t.Helper()
	for limit := time.After(3 * time.Minute); !condition(); {
		select {
		case <-p.done:
			p.t.Fatalf("sherd ended:\n%s", p.output())
		case <-limit:
			p.t.Fatalf("sherd is stuck:\n%s", p.output())
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// awaitOutput waits for output that matches pattern, and returns its first group.
func (p *process) awaitOutput(pattern string) string {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	p.await(func() bool { return re.MatchString(p.output()) })
	return re.FindStringSubmatch(p.output())[1]
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

func TestBadArguments(t *testing.T) {
	t.Setenv("SHERD_HOME", "")
	dir := t.TempDir()
	up := func(args ...string) []string { return append([]string{"up", "--dir", dir, "--port", "0"}, args...) }
	for want, args := range map[string][]string{
		"number of workers must be":  up("--workers", "-1"),
		"number of spares must be":   up("--spare", "1000"),
		"port must be":               up("--port", "70000"),
		"needs a folder":             up("--dir", ""),
		"does not hold PostgreSQL's": up("--pg-bin", dir),
		"missing [tls-key]":          up("--tls-cert", "a.crt"),
		"load the TLS certificate":   up("--tls-cert", "a.crt", "--tls-key", "a.key"),
		"--home or SHERD_HOME":       {"serve", "--listen", "127.0.0.1:0"},
		"must be on loopback":        up("--pprof", ":0"),
		"percent-encoded":            {"serve", "--listen", "127.0.0.1:0", "--home", "postgres://127.0.0.1:1/hush@127.0.0.1:1/db"},
		"must have the form":         {"serve", "--listen", "127.0.0.1:0", "--home", "host=127.0.0.1 password=hush"},
		"sslmode is invalid":         {"serve", "--listen", "127.0.0.1:0", "--home", "postgres://127.0.0.1:1/db?sslmode=no&password=hush"},
		"sslpassword would show":     {"serve", "--listen", "127.0.0.1:0", "--home", "postgres://127.0.0.1:1/db?sslpassword=hush"},
		"no cluster is running":      {"demo", "--dir", dir},
	} {
		p := sherd(t, args...)
		require.Equal(t, 1, p.wait(), args)
		require.Contains(t, p.output(), want)
		require.NotContains(t, p.output(), "hush")
	}
}

func TestACoordinatorBeyondLoopbackOffersTLS(t *testing.T) {
	for address, offered := range map[string]bool{"127.0.0.1": false, "::1": false, "::": true, "192.0.2.1": true} {
		var cfg server.Config
		require.NoError(t, secure(&cfg, &net.TCPAddr{IP: net.ParseIP(address)}))
		require.Equal(t, offered, cfg.TLS != nil, address)
	}
}
