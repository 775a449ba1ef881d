package main

import (
	"encoding/json"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
	"sherd/internal/status"
)

func TestStatusLogsAndDraining(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	with := func(environment []string, args ...string) *process {
		cmd := exec.Command(program(t), args...)
		cmd.Env = append(cmd.Environ(), append(environment, "SHERD_DIR="+dir)...)
		return launch(t, cmd)
	}
	bad := with([]string{"SHERD_PORT=many"}, "up")
	require.Equal(t, 1, bad.wait())
	require.Contains(t, bad.output(), "SHERD_PORT: invalid argument")

	up := with([]string{"SHERD_PORT=1", "SHERD_WORKERS=1", "SHERD_SLOW_STATEMENT=150ms", "SHERD_LOG_JSON=true"}, "up", "--port", "0", "--http", "127.0.0.1:0")
	console := up.awaitOutput(`"url":"(http://[^"]+)"`)
	up.awaitOutput(`(Sherd is ready)`)
	url := strings.TrimSpace(read(t, dir, "url"))
	pgtest.Exec(t, url, "CREATE TABLE t (k int)", "SELECT create_distributed_table('t', 'k')", "SELECT pg_sleep(0.2), 'hush'")
	require.Equal(t, "SELECT pg_sleep($1), $2", up.awaitOutput(`"msg":"slow statement".*"statement":"(SELECT pg_sleep[^"]*)"`))

	text, asJSON := with(nil, "status"), with([]string{"SHERD_URL=postgres://nobody@127.0.0.1:1", "SHERD_JSON=true"}, "status", "--dir", dir)
	require.Zero(t, text.wait(), text.output())
	require.Regexp(t, `\n1 +127.0.0.1:\d+ +up +32 `, text.output())
	require.Zero(t, asJSON.wait(), asJSON.output())
	var summary struct{ Nodes []struct{ Reachable bool } }
	require.NoError(t, json.Unmarshal([]byte(asJSON.output()), &summary))
	require.Equal(t, []struct{ Reachable bool }{{true}, {true}}, summary.Nodes)
	check := with(nil, "check", "--json")
	require.Zero(t, check.wait(), check.output())
	var found status.Findings
	require.NoError(t, json.Unmarshal([]byte(check.output()), &found))
	require.Equal(t, status.Findings{Checks: map[string]int{"placement": 2, "schema": 2}, Problems: []status.Problem{}}, found)

	code := func(path string) int {
		response, err := http.Get(console + path)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.StatusCode
	}
	require.Equal(t, http.StatusOK, code("/readyz"))
	busy, idle := pgtest.Connect(t, url), pgtest.Connect(t, url)
	_, err := busy.Exec(t.Context(), "BEGIN; INSERT INTO t VALUES (1)")
	require.NoError(t, err)
	require.NoError(t, up.cmd.Process.Signal(syscall.SIGTERM))
	_, err = idle.WaitForNotification(t.Context())
	require.ErrorContains(t, err, "57P01")
	require.Equal(t, []int{http.StatusServiceUnavailable, http.StatusOK}, []int{code("/readyz"), code("/healthz")})
	for _, statement := range []string{"INSERT INTO t VALUES (2)", "COMMIT"} {
		_, err = busy.Exec(t.Context(), statement)
		require.NoError(t, err)
	}
	require.Zero(t, up.wait())
	_, url = ready(t, dir)
	require.Equal(t, "3", pgtest.Value(t, url, "SELECT sum(k) FROM t"))
}
