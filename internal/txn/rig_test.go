package txn_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/faultproxy"
	"sherd/internal/pgtest"
	"sherd/internal/server"
)

// homeVariable makes the test binary a coordinator, on the socket that it inherits.
const homeVariable = "SHERD_TEST_HOME"

func TestMain(m *testing.M) {
	if home := os.Getenv(homeVariable); home != "" {
		go func() { // it must not outlive a test that crashes
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(1)
		}()
		listener, err := net.FileListener(os.NewFile(3, "listener"))
		if err == nil {
			err = serve(context.Background(), home, listener)
		}
		fmt.Fprintln(os.Stderr, "coordinator:", err)
		os.Exit(1)
	}
	clustertest.Main(m)
}

func serve(ctx context.Context, home string, listener net.Listener) error {
	s, err := server.New(ctx, server.Config{HomeURL: home, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	return s.Serve(ctx, listener)
}

const (
	// teller is the role of the tests' sessions, which tells their node connections from the coordinator's own.
	teller   = "teller"
	accounts = 60
	opening  = 100
	total    = accounts * opening
	// patience bounds every wait for a condition.
	patience = time.Minute
)

// rig is a bank on three workers, each behind a proxy.
type rig struct {
	*clustertest.Cluster
	t       *testing.T
	proxies []*faultproxy.Proxy
	workers []*pgx.Conn // straight to the nodes
	// ids holds each worker's accounts.
	ids [][]int
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{Cluster: clustertest.New(t, 0, 3), t: t}
	for _, spare := range r.SpareURLs {
		p := faultproxy.Start(t, parse(t, spare).Host)
		r.proxies = append(r.proxies, p)
		pgtest.Exec(t, r.URL, fmt.Sprintf("SELECT citus_add_node('%s', %d)", p.Address().IP, p.Address().Port))
	}
	pgtest.Exec(t, r.URL, fmt.Sprintf(`
		CREATE ROLE teller LOGIN PASSWORD 'teller';
		CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL, branch int NOT NULL);
		CREATE TABLE entries (account int, transfer bigint, amount bigint, PRIMARY KEY (account, transfer));
		CREATE TABLE branches (id int PRIMARY KEY, visits bigint NOT NULL);
		GRANT ALL ON accounts, entries, branches TO teller;
		GRANT CREATE ON SCHEMA public TO teller;
		SELECT create_distributed_table('accounts', 'id'), create_distributed_table('entries', 'account'), create_reference_table('branches');
		INSERT INTO branches SELECT i, 0 FROM generate_series(0, 4) i;
		INSERT INTO accounts SELECT i, %d, i %% 5 FROM generate_series(1, %d) i`, opening, accounts))
	for _, spare := range r.SpareURLs {
		conn := pgtest.Connect(t, spare)
		var ids []int
		require.NoError(t, conn.QueryRow(t.Context(), "SELECT array_agg(id ORDER BY id) FROM accounts").Scan(&ids))
		r.workers, r.ids = append(r.workers, conn), append(r.ids, ids)
	}
	return r
}

// deferKey makes the key of entries a deferred constraint, which gives every commit a first round.
const deferKey = "ALTER TABLE entries DROP CONSTRAINT entries_pkey, ADD PRIMARY KEY (account, transfer) DEFERRABLE INITIALLY DEFERRED"

func parse(t testing.TB, address string) *url.URL {
	t.Helper()
	u, err := url.Parse(address)
	require.NoError(t, err)
	return u
}

// via returns a URL with another host and port.
func via(t testing.TB, address string, host net.Addr) string {
	t.Helper()
	u := parse(t, address)
	u.Host = host.String()
	return u.String()
}

func asTeller(t testing.TB, address string) string {
	t.Helper()
	u := parse(t, address)
	u.User = url.UserPassword(teller, teller)
	return u.String()
}

func (r *rig) connect(t *testing.T) *pgx.Conn {
	t.Helper()
	return pgtest.Connect(t, asTeller(t, r.URL))
}

// another starts one more coordinator, which reaches the home node through a proxy of its own.
func (r *rig) another(t *testing.T) (address string, home *faultproxy.Proxy) {
	t.Helper()
	home = faultproxy.Start(t, parse(t, r.HomeURL).Host)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	served, homeURL := make(chan error), via(t, r.HomeURL, home.Address())
	go func() { served <- serve(t.Context(), homeURL, listener) }()
	t.Cleanup(func() {
		home.Freeze(false)
		require.NoError(t, <-served)
	})
	return via(t, r.URL, listener.Addr()), home
}

func add(id, amount int) string {
	return fmt.Sprintf("UPDATE accounts SET balance = balance + %d WHERE id = %d", amount, id)
}

// transfer returns a transaction that moves money from one worker to another.
func (r *rig) transfer(from, to int) string {
	return "BEGIN; " + add(r.ids[from][0], -7) + "; " + add(r.ids[to][0], 7) + "; COMMIT"
}

func run(t testing.TB, conn *pgx.Conn, statements ...string) {
	t.Helper()
	for _, sql := range statements {
		require.NoError(t, try(conn, sql), sql)
	}
}

func try(conn *pgx.Conn, sql string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, err := conn.PgConn().Exec(ctx, sql).ReadAll()
	return err
}

// later runs sql in the background.
func later(conn *pgx.Conn, sql string) <-chan error {
	done := make(chan error, 1)
	go func() { done <- try(conn, sql) }()
	return done
}

// sum runs statements, and adds up the first column of all that they return.
func sum(conn *pgx.Conn, sql string) (n int, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	results, err := conn.PgConn().Exec(ctx, sql).ReadAll()
	for _, result := range results {
		for _, row := range result.Rows {
			value, _ := strconv.Atoi(string(row[0]))
			n += value
		}
	}
	return n, err
}

func value(t testing.TB, conn *pgx.Conn, format string, args ...any) int {
	t.Helper()
	n, err := sum(conn, fmt.Sprintf(format, args...))
	require.NoError(t, err, format)
	return n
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

// everywhere adds up a query's answers from each worker.
func (r *rig) everywhere(t testing.TB, sql string) (n int) {
	t.Helper()
	for _, conn := range r.workers {
		n += value(t, conn, "%s", sql)
	}
	return n
}

func (r *rig) awaitSettled(t testing.TB) {
	t.Helper()
	await(t, "nothing is prepared", func() bool { return r.everywhere(t, "SELECT count(*) FROM pg_prepared_xacts") == 0 })
}

func (r *rig) awaitWaiters(t testing.TB, n int) {
	t.Helper()
	await(t, "statements wait for locks", func() bool {
		return r.everywhere(t, "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation IS DISTINCT FROM 'sherd.gate'::regclass") >= n
	})
}

// hold stops the first message to a node for which match is true. held is closed then.
func hold(t testing.TB, p *faultproxy.Proxy, match func(faultproxy.Message) bool) (held <-chan struct{}, release func()) {
	reached, released := make(chan struct{}), make(chan struct{})
	var mu sync.Mutex
	taken := false
	p.SetRule(func(m faultproxy.Message) faultproxy.Action {
		mu.Lock()
		take := !taken && !m.FromServer && match(m)
		taken = taken || take
		if mu.Unlock(); take {
			close(reached)
			<-released
		}
		return faultproxy.Pass
	})
	release = sync.OnceFunc(func() {
		p.SetRule(nil)
		close(released)
	})
	t.Cleanup(release)
	return reached, release
}

func saying(text string) func(faultproxy.Message) bool {
	return func(m faultproxy.Message) bool { return bytes.Contains(m.Body, []byte(text)) }
}
