package conformance

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

const (
	clients      = 4
	transactions = 25 // of each client, in each run
)

var (
	// byOwnKey makes most transactions span nodes.
	byOwnKey = []string{
		"SELECT create_distributed_table('pgbench_accounts', 'aid')",
		"SELECT create_distributed_table('pgbench_history', 'aid')",
		"SELECT create_distributed_table('pgbench_tellers', 'tid')",
		"SELECT create_distributed_table('pgbench_branches', 'bid')",
	}
	// withReferences allows pgbench's foreign keys.
	withReferences = append([]string{
		"SELECT create_reference_table('pgbench_branches')",
		"SELECT create_reference_table('pgbench_tellers')",
	}, byOwnKey[:2]...)
)

func TestPgbench(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t, 2, 0)
	var urls []string
	for _, setup := range []struct {
		name, before, after string // pgbench's steps before and after the tables are distributed
		distribute          []string
	}{
		{"rows from the client", "dt", "gvp", byOwnKey},
		{"rows from the server, and foreign keys", "dt", "Gvpf", withReferences},
	} {
		url := clustertest.InSchema(c.URL, c.NewSchema(t))
		urls = append(urls, url)
		t.Run(setup.name, func(t *testing.T) {
			pgbench(t, url, "--initialize", "--init-steps", setup.before)
			pgtest.Exec(t, url, setup.distribute...)
			pgbench(t, url, "--initialize", "--init-steps", setup.after)
			for i, mode := range []string{"simple", "extended", "prepared"} {
				transact(t, url, mode)
				requireBalanced(t, url, i+1)
			}
		})
	}

	c.RestartCoordinator(t)
	for _, url := range urls {
		requireBalanced(t, url, 3)
	}
	c.StopCoordinator(t)
	for _, node := range append([]string{c.HomeURL}, c.WorkerURLs...) {
		c.KillNode(t, node)
		c.StartNode(t, node)
	}
	c.StartCoordinator(t)
	for _, url := range urls {
		requireBalanced(t, url, 3)
		transact(t, url, "prepared")
		requireBalanced(t, url, 4)
	}
}

func pgbench(t *testing.T, url string, args ...string) {
	t.Helper()
	output, err := program(t, "pgbench", append(args, url)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

// transact runs the standard transaction. --no-vacuum keeps the history of earlier runs.
func transact(t *testing.T, url, mode string) {
	t.Helper()
	pgbench(t, url, "--no-vacuum", "--protocol", mode, "--client", strconv.Itoa(clients), "--transactions", strconv.Itoa(transactions))
}

func requireBalanced(t *testing.T, url string, runs int) {
	t.Helper()
	require.Equal(t, "100000", pgtest.Value(t, url, "SELECT count(*) FROM pgbench_accounts"))
	require.Equal(t, strconv.Itoa(runs*clients*transactions), pgtest.Value(t, url, "SELECT count(*) FROM pgbench_history"))
	for table, letter := range map[string]string{"accounts": "a", "tellers": "t", "branches": "b"} {
		const list = "SELECT string_agg(id || '=' || total, ',' ORDER BY id) FROM (SELECT %sid, sum(%s) FROM pgbench_%s %s) s (id, total) WHERE total <> 0"
		require.Equal(t,
			pgtest.Value(t, url, fmt.Sprintf(list, letter, "delta", "history", "GROUP BY 1")),
			pgtest.Value(t, url, fmt.Sprintf(list, letter, letter+"balance", table, "WHERE "+letter+"balance <> 0 GROUP BY 1")), table)
	}
}
