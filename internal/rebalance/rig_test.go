package rebalance_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
	"sherd/internal/server"
)

// homeVariable makes the test binary a coordinator, on the socket that it inherits.
const homeVariable = "SHERD_TEST_HOME"

func TestMain(m *testing.M) {
	home := os.Getenv(homeVariable)
	if home == "" {
		clustertest.Main(m)
	}
	go func() { // it must not outlive a test that crashes
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	for err == nil {
		// The home node may be down.
		if s, down := server.New(context.Background(), server.Config{HomeURL: home, Logger: slog.New(slog.DiscardHandler)}); down == nil {
			err = s.Serve(context.Background(), listener)
		}
		time.Sleep(10 * time.Millisecond)
	}
	fmt.Fprintln(os.Stderr, "coordinator:", err)
	os.Exit(1)
}

// patience bounds every wait for a condition.
const patience = 40 * time.Second

// rig is a schema of a cluster.
type rig struct {
	*clustertest.Cluster
	t      *testing.T
	schema string
	conn   *pgx.Conn
}

// shared returns a new schema on a cluster with the workers 1 and 2. Its tests take turns, as their jobs would.
func shared(t *testing.T) *rig { return newRig(t, clustertest.Shared(t, 2)) }

func newRig(t *testing.T, c *clustertest.Cluster) *rig {
	r := &rig{Cluster: c, t: t, schema: c.NewSchema(t)}
	r.conn = r.connect(c.URL)
	return r
}

func (r *rig) connect(address string) *pgx.Conn {
	return pgtest.Connect(r.t, clustertest.InSchema(address, r.schema))
}

func (r *rig) run(statements ...string) {
	r.t.Helper()
	run(r.t, r.conn, statements...)
}

func (r *rig) value(format string, args ...any) string {
	r.t.Helper()
	return value(r.t, r.conn, fmt.Sprintf(format, args...))
}

// moveKey returns the statement that moves a key's shard from one of the workers 1 and 2 to the other.
func moveKey(table string, key any) string {
	return fmt.Sprintf(`SELECT citus_move_shard_placement(shardid, groupid, 3 - groupid) FROM pg_dist_placement
		WHERE shardid = get_shard_id_for_distribution_column('%s', %v)`, table, key)
}

// nodeOf returns the id of the node that has a key's shard.
func (r *rig) nodeOf(table string, key any) int {
	r.t.Helper()
	return int(r.value("SELECT groupid FROM pg_dist_placement WHERE shardid = get_shard_id_for_distribution_column('%s', %v)", table, key)[0] - '0')
}

// awaitMessage returns when a job says that it is waiting for something.
func (r *rig) awaitMessage(part string) {
	r.t.Helper()
	await(r.t, "a job says "+part, func() bool {
		return strings.Contains(r.value("SELECT max(message) FROM sherd.jobs WHERE finished_at IS NULL"), part)
	})
}

// requireTidy checks that no job has left anything on these nodes.
func (r *rig) requireTidy(nodes ...string) {
	r.t.Helper()
	require.Equal(r.t, "0", r.value("SELECT count(*) FROM sherd.ranges WHERE transit IS NOT NULL"))
	for _, node := range append(nodes, r.HomeURL) {
		await(r.t, "nothing is prepared", func() bool { return pgtest.Value(r.t, node, "SELECT count(*) FROM pg_prepared_xacts") == "0" })
		require.Equal(r.t, "0 0", pgtest.Value(r.t, node, `SELECT (SELECT count(*) FROM pg_class WHERE relname LIKE 'sherd\_move%') || ' ' ||
			(SELECT count(*) FROM pg_proc, unnest(substring(prosrc FROM '{.*}')::int8multirange) hashes WHERE proname LIKE 'owned\_%' AND lower(hashes) > 2147483647)`))
	}
	await(r.t, "no debt is left", func() bool { return pgtest.Value(r.t, r.HomeURL, "SELECT count(*) FROM sherd.debts") == "0" })
}

func parse(t testing.TB, address string) *url.URL {
	t.Helper()
	u, err := url.Parse(address)
	require.NoError(t, err)
	return u
}

// at returns a node's host and port as arguments.
func at(t testing.TB, address string) string {
	u := parse(t, address)
	return fmt.Sprintf("'%s', %s", u.Hostname(), u.Port())
}

func query(conn *pgx.Conn, sql string) ([]*pgconn.Result, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return conn.PgConn().Exec(ctx, sql).ReadAll()
}

func try(conn *pgx.Conn, sql string) error {
	_, err := query(conn, sql)
	return err
}

func run(t testing.TB, conn *pgx.Conn, statements ...string) {
	t.Helper()
	for _, sql := range statements {
		require.NoError(t, try(conn, sql), sql)
	}
}

// later runs sql in the background.
func later(conn *pgx.Conn, sql string) <-chan error {
	done := make(chan error, 1)
	go func() { done <- try(conn, sql) }()
	return done
}

// value returns the first column of the last result's one row.
func value(t testing.TB, conn *pgx.Conn, sql string) string {
	t.Helper()
	results, err := query(conn, sql)
	require.NoError(t, err, sql)
	rows := results[len(results)-1].Rows
	require.Len(t, rows, 1, sql)
	return string(rows[0][0])
}

func requireCode(t testing.TB, code string, err error) (message string) {
	t.Helper()
	var e *pgconn.PgError
	require.ErrorAs(t, err, &e)
	require.Equal(t, code, e.Code, e.Message)
	return e.Message
}

func await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "still waiting until "+what)
	}
}
