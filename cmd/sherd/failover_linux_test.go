//go:build soak

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/banktest"
	"sherd/internal/pgtest"
	"sherd/internal/postgres"
)

const password = "secret"

func freePort(t *testing.T) int {
	port, err := postgres.FreePort()
	require.NoError(t, err)
	return port
}

func execute(t *testing.T, line string, args ...any) {
	t.Helper()
	words := strings.Fields(fmt.Sprintf(line, args...))
	output, err := exec.Command(words[0], words[1:]...).CombinedOutput()
	require.NoError(t, err, "%s: %s", words, output)
}

// openFolder returns a folder that the servers' account can use.
func openFolder(t *testing.T) string {
	dir := t.TempDir()
	execute(t, "chmod 777 %s %s", dir, filepath.Dir(dir))
	return dir
}

func startEtcd(t *testing.T, host string) (address string) {
	address = fmt.Sprintf("%s:%d", host, freePort(t))
	launch(t, exec.Command("etcd", "--data-dir", filepath.Join(t.TempDir(), "etcd"), "--listen-peer-urls", "http://"+postgres.Address(freePort(t)),
		"--listen-client-urls", "http://"+address, "--advertise-client-urls", "http://"+address))
	return address
}

// pair is the host:port of a node's two servers.
type pair [2]string

func (p pair) url() string {
	return fmt.Sprintf("postgres://postgres:%s@%s,%s/postgres?sslmode=disable&connect_timeout=1&target_session_attrs=primary", password, p[0], p[1])
}

// awaitStandby returns which server is the primary, once its commits wait for the other.
func (p pair) awaitStandby(t *testing.T) (primary int) {
	t.Helper()
	require.Eventually(t, func() bool {
		conn, err := pgx.Connect(t.Context(), p.url())
		if err != nil {
			return false
		}
		defer func() { _ = conn.Close(t.Context()) }()
		if primary = 0; conn.PgConn().Conn().RemoteAddr().String() == p[1] {
			primary = 1
		}
		return conn.QueryRow(t.Context(), "SELECT FROM pg_stat_replication WHERE sync_state = 'sync' AND backend_start < now() - interval '3s'").Scan() == nil
	}, 2*time.Minute, 100*time.Millisecond)
	return primary
}

// serveBank runs a coordinator over a home node and a worker, which share the bank's rows.
func serveBank(t *testing.T, home, worker pair) (*banktest.Bank, string) {
	home.awaitStandby(t)
	port, first := freePort(t), worker.awaitStandby(t)
	sherd(t, "serve", "--home", home.url(), "--listen", postgres.Address(port)).awaitOutput(`msg=ready address=(\S+)`)
	url := postgres.URL(port, password, postgres.Superuser)
	at := func(server string) string { return "'" + strings.Replace(server, ":", "', ", 1) }
	pgtest.Exec(t, url, "SELECT citus_add_node("+at(worker[first])+")", "SELECT citus_add_secondary_node("+at(worker[1-first])+", "+at(worker[first])+")",
		"SELECT citus_set_node_property(nodename, nodeport, 'shouldhaveshards', true) FROM pg_dist_node WHERE nodeid = 0")
	return banktest.Open(t, banktest.Config{Accounts: 1000}, url), url
}

func TestPartitionedPrimarySoak(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("network namespaces take root")
	}
	// The addresses are of the range for tests. Each server has a namespace, and a cable to a bridge.
	const network = "198.18.77."
	name, dir := fmt.Sprintf("sherd%d", os.Getpid()), openFolder(t)
	execute(t, "ip link add %s up type bridge", name)
	t.Cleanup(func() { execute(t, "ip link delete %s", name) })
	execute(t, "ip address add %s9/24 dev %s", network, name)
	etcd := startEtcd(t, network+"9")
	t.Setenv(passwordVariable, password)
	var nodes [2]pair
	for i := range 4 {
		space, host := fmt.Sprint(name, "-", i), fmt.Sprint(network, i+1)
		execute(t, "ip netns add %s", space)
		t.Cleanup(func() { execute(t, "ip netns delete %s", space) })
		execute(t, "ip link add %s up master %s type veth peer name eth0 netns %[1]s", space, name)
		execute(t, "ip -n %s address add %s/24 dev eth0", space, host)
		execute(t, "ip -n %s link set eth0 up", space)
		execute(t, "ip -n %s link set lo up", space)
		launch(t, exec.Command("ip", "netns", "exec", space, program(t), "node", "--dir", filepath.Join(dir, space), "--group", fmt.Sprint("node-", i/2),
			"--etcd", "http://"+etcd, "--host", host, "--set", "shared_buffers=32MB", fmt.Sprint("--init=", i%2 == 0)))
		nodes[i/2][i%2] = host + ":5432"
	}
	b, url := serveBank(t, nodes[0], nodes[1])
	for round := range 4 {
		node := nodes[round%2]
		was := node.awaitStandby(t)
		b.AwaitProgress(20)
		cable := fmt.Sprint(name, "-", round%2*2+was)
		execute(t, "ip link set %s nomaster", cable)
		pause := b.AwaitProgress(10)
		t.Logf("the bank went on %v after the primary of node %d was cut off", pause, round%2)
		require.Less(t, pause, 5*time.Second)

		host, _, _ := strings.Cut(node[was], ":")
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		err := exec.CommandContext(ctx, "ip", "netns", "exec", cable, pgtest.Programs(t).Path("psql"), pair{host + ":5432", host + ":5432"}.url(), "-c", "CREATE TABLE split ()").Run()
		cancel()
		require.Error(t, err, "the old primary has committed")
		execute(t, "ip link set %s master %s", cable, name)
		require.NotEqual(t, was, node.awaitStandby(t))
	}
	b.Check(url, nodes[0].url(), nodes[1].url())
}

func TestPatroniSoak(t *testing.T) {
	etcd, dir := startEtcd(t, postgres.Host), openFolder(t)
	var nodes [2]pair
	var agents [4]*process
	var controls [4]string
	start := func(i int) {
		type object = map[string]any
		login, server := object{"username": "postgres", "password": password}, nodes[i/2][i%2]
		config, err := json.Marshal(object{
			"scope": fmt.Sprint("node-", i/2), "name": fmt.Sprint("server-", i), "etcd3": object{"host": etcd},
			"restapi": object{"listen": controls[i], "connect_address": controls[i]},
			"bootstrap": object{
				"initdb": []any{object{"encoding": "UTF8"}, "data-checksums"}, "pg_hba": []string{"host all,replication all 127.0.0.1/32 scram-sha-256"},
				"dcs": object{"loop_wait": 1, "ttl": 20, "retry_timeout": 5, "synchronous_mode": true,
					"postgresql": object{"use_pg_rewind": true, "parameters": object{"max_prepared_transactions": 300, "max_connections": 300}}},
			},
			"postgresql": object{
				"listen": server, "connect_address": server, "data_dir": filepath.Join(dir, fmt.Sprint(i)), "bin_dir": pgtest.Programs(t).Dir,
				"pgpass": filepath.Join(dir, fmt.Sprint(i, ".pgpass")), "parameters": object{"unix_socket_directories": dir},
				"authentication": object{"superuser": login, "replication": object{"username": "replicator", "password": password}},
			},
		})
		require.NoError(t, err)
		cmd := exec.Command("patroni")
		if os.Geteuid() == 0 {
			cmd = exec.Command("setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups", "patroni")
		}
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "PATRONI_CONFIGURATION="+string(config))
		agents[i] = launch(t, cmd)
	}
	for i := range agents {
		nodes[i/2][i%2], controls[i] = postgres.Address(freePort(t)), postgres.Address(freePort(t))
		start(i)
	}
	b, url := serveBank(t, nodes[0], nodes[1])
	// Patroni promotes only a standby that it has listed as synchronous.
	leader := func(n int) int {
		i := 2*n + nodes[n].awaitStandby(t)
		require.Eventually(t, func() bool {
			reply, err := http.Get("http://" + controls[i^1] + "/sync")
			return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
		}, time.Minute, 100*time.Millisecond)
		return i
	}
	for n := range nodes {
		was := leader(n)
		b.AwaitProgress(20)
		reply, err := http.Post("http://"+controls[was]+"/switchover", "application/json", strings.NewReader(fmt.Sprintf(`{"leader": "server-%d"}`, was)))
		require.NoError(t, err)
		require.NoError(t, reply.Body.Close())
		require.Equal(t, http.StatusOK, reply.StatusCode)
		b.AwaitProgress(20)

		was = leader(n)
		agents[was].end(syscall.SIGTERM)
		b.AwaitProgress(20)
		start(was)
		require.NotEqual(t, was, leader(n))
	}
	b.Check(url, nodes[0].url(), nodes[1].url())
}
