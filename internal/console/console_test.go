package console_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"html"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/console"
	"sherd/internal/pgtest"
	"sherd/internal/server"
)

var screenshot = flag.String("screenshot", "", "`file` for a picture of the console")

func TestMain(m *testing.M) { clustertest.Main(m) }

// rig is a cluster with a second coordinator, which has the console. The clients are mostly the first's.
type rig struct {
	*clustertest.Cluster
	t                 *testing.T
	secondURL, webURL string
}

func newRig(t *testing.T) *rig {
	listen := func() net.Listener {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		return l
	}
	c, clients, web := clustertest.New(t, 2, 0), listen(), &console.Console{Listener: listen()}
	s, err := server.New(t.Context(), server.Config{HomeURL: c.HomeURL, Operation: server.Operation{Observers: []server.Observer{web.Serve}}})
	require.NoError(t, err)
	served := make(chan error)
	go func() { served <- s.Serve(t.Context(), clients) }()
	t.Cleanup(func() { require.NoError(t, <-served) })
	second := parse(t, c.URL)
	second.Host = clients.Addr().String()
	pgtest.Exec(t, c.URL, "CREATE TABLE orders (shop text, id int, total int)", "SELECT create_distributed_table('orders', 'shop')",
		"INSERT INTO orders SELECT 'shop ' || i % 20, i, 0 FROM generate_series(1, 100) i", "CREATE ROLE clerk LOGIN PASSWORD 'pw'", "GRANT ALL ON orders TO clerk")
	return &rig{c, t, second.String(), "http://" + web.Listener.Addr().String()}
}

func parse(t *testing.T, address string) *url.URL {
	u, err := url.Parse(address)
	require.NoError(t, err)
	return u
}

func (r *rig) asClerk(address string) string {
	u := parse(r.t, address)
	u.User = url.UserPassword("clerk", "pw")
	return u.String()
}

func (r *rig) value(query string, args ...any) string {
	r.t.Helper()
	return pgtest.Value(r.t, r.secondURL, fmt.Sprintf(query, args...))
}

// shopOn returns one that a worker owns.
func (r *rig) shopOn(node int) string {
	return r.value("SELECT min('shop ' || i) FROM generate_series(0, 19) i, pg_dist_placement WHERE shardid = get_shard_id_for_distribution_column('orders', 'shop ' || i) AND groupid = %d", node)
}

func run(t *testing.T, conn *pgx.Conn, statement string, args ...any) {
	t.Helper()
	_, err := conn.Exec(t.Context(), statement, args...)
	require.NoError(t, err, statement)
}

// block has a client of one coordinator, which holds a row on node 1, wait on node 2 for a client of the other.
func (r *rig) block() (holder, waiter *pgx.Conn, outcome chan error) {
	holder, waiter, outcome = pgtest.Connect(r.t, r.secondURL), pgtest.Connect(r.t, r.URL), make(chan error, 1)
	update := func(node, total int) string {
		return fmt.Sprintf("UPDATE orders SET total = %d WHERE shop = '%s'", total, r.shopOn(node))
	}
	run(r.t, holder, "BEGIN; "+update(2, 1)+"; SELECT 'at lunch'")
	run(r.t, waiter, "BEGIN; "+update(1, 2))
	blocked := update(2, 3)
	go func() {
		_, err := waiter.Exec(context.Background(), blocked)
		outcome <- err
	}()
	require.Eventually(r.t, func() bool { return r.value("SELECT count(*) FROM citus_lock_waits") == "1" }, time.Minute, 20*time.Millisecond)
	return holder, waiter, outcome
}

const hotTenant = "<b>big</b> shop"

func (r *rig) work() {
	for _, address := range []string{r.URL, r.secondURL} {
		conn := pgtest.Connect(r.t, address)
		var batch pgx.Batch
		for i := range 20 {
			run(r.t, conn, fmt.Sprintf("SELECT * FROM orders WHERE shop = '%s' AND id = %d", hotTenant, i))
			run(r.t, conn, "SELECT * FROM orders WHERE shop = $1", fmt.Sprint("shop ", i))
			batch.Queue("INSERT INTO orders VALUES ($1, $2, 0)", hotTenant, i)
		}
		require.NoError(r.t, conn.SendBatch(r.t.Context(), &batch).Close())
		run(r.t, conn, "SELECT sum(total) FROM orders WHERE id > 5")
	}
}

func TestTheViewsFindTheTrouble(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.work()
	require.Equal(t, hotTenant+" 80 40", r.value(`SELECT concat_ws(' ', tenant_attribute, query_count_in_this_period + query_count_in_last_period,
		read_count_in_this_period + read_count_in_last_period) FROM citus_stat_tenants LIMIT 1`))
	require.Equal(t, "SELECT sum(total) FROM orders WHERE id > $1|2|2|Nothing holds orders.shop to one value, so every node runs it.",
		r.value("SELECT concat_ws('|', query, calls, rows, hint) FROM citus_stat_statements WHERE tier = 'scatter' AND query LIKE 'SELECT sum%%'"))

	holder, waiter, outcome := r.block()
	held, waiting := holder.PgConn().PID(), waiter.PgConn().PID()
	require.Equal(t, fmt.Sprint(waiting, " ", held, " 2 idle in transaction SELECT 'at lunch'"),
		r.value("SELECT concat_ws(' ', waiting_gpid, blocking_gpid, waiting_nodeid, blocking_state, trim(current_statement_in_blocking_process)) FROM citus_lock_waits"))
	require.Equal(t, "0 f active Lock, 1 t idle in transaction Client, 2 t active Lock",
		r.value("SELECT string_agg(concat_ws(' ', nodeid, is_worker_query, state, wait_event_type), ', ' ORDER BY nodeid) FROM citus_stat_activity WHERE global_pid = %d", waiting))
	var own uint32
	require.NoError(t, holder.QueryRow(t.Context(), "SELECT pg_backend_pid()").Scan(&own))
	require.Equal(t, held, own)
	require.NoError(t, holder.QueryRow(t.Context(), "SELECT max(pg_backend_pid()) FROM orders").Scan(&own))
	require.Equal(t, held, own)

	clerk := pgtest.Connect(t, r.asClerk(r.secondURL))
	for statement, reason := range map[string]string{
		fmt.Sprintf("SELECT pg_cancel_backend(%d)", waiting): "permission denied to cancel", fmt.Sprintf("SELECT pg_terminate_backend(%d)", held): "permission denied to terminate",
		"TABLE citus_stat_tenants": "permission denied", "SELECT citus_stat_statements_reset()": "must be superuser", "SELECT sherd.check_cluster()": "must be superuser",
	} {
		_, err := clerk.Exec(t.Context(), statement)
		require.ErrorContains(t, err, reason)
	}
	seen := pgtest.Value(t, r.asClerk(r.secondURL), `SELECT concat((SELECT json_agg(a) FROM citus_stat_activity a), (SELECT json_agg(s) FROM citus_stat_statements s),
		(SELECT json_agg(w) FROM citus_lock_waits w), current_setting('sherd.answers'))`)
	require.Contains(t, seen, "insufficient privilege")
	require.NotRegexp(t, "lunch|orders", seen)
	require.Equal(t, "t", pgtest.Value(t, r.asClerk(r.URL), fmt.Sprintf("SELECT pg_terminate_backend(%d)", clerk.PgConn().PID())))
	_, err := clerk.WaitForNotification(t.Context())
	require.ErrorContains(t, err, "57P01")

	var signalled bool
	require.NoError(t, holder.QueryRow(t.Context(), "SELECT pg_cancel_backend($1)", int32(waiting)).Scan(&signalled))
	require.True(t, signalled)
	require.ErrorContains(t, <-outcome, "57014")
	require.Equal(t, "{t}", pgtest.Value(t, r.URL, "SELECT array_agg(pg_terminate_backend(pid)) FROM citus_dist_stat_activity WHERE state = 'idle in transaction'"))
	_, err = holder.WaitForNotification(t.Context())
	require.ErrorContains(t, err, "57P01")

	pgtest.Exec(t, r.URL, "SELECT citus_stat_tenants_reset(), citus_stat_statements_reset()")
	require.Equal(t, "0 0", r.value("SELECT count(*) || ' ' || (SELECT count(*) FROM citus_stat_statements WHERE query ~ 'orders') FROM citus_stat_tenants"))
	r.KillNode(t, r.WorkerURLs[1])
	require.Equal(t, "{t,t,f}", r.value("SELECT array_agg(reachable) FROM sherd_nodes"))
}

func TestTheViewsAnswerBehindAMigration(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	pgtest.Exec(t, r.URL, "CREATE DATABASE old ENCODING 'LATIN1' TEMPLATE template0 LOCALE 'C'")
	migration, driver, outcome := pgtest.Connect(t, r.URL), pgtest.Connect(t, r.URL), make(chan error)
	run(t, migration, "BEGIN; ALTER TABLE orders ADD 語 int")
	const blocked = "SELECT total FROM orders WHERE id = $1"
	go func() {
		_, err := driver.Prepare(t.Context(), "", blocked)
		outcome <- err
	}()
	require.Eventually(t, func() bool {
		return r.value("SELECT concat(max(blocked_statement)) FROM citus_lock_waits") == blocked
	}, time.Minute, 20*time.Millisecond)
	require.Equal(t, "32", r.value("SELECT count(shard_size) FROM citus_shards"))
	old := parse(t, r.secondURL)
	old.Path, old.RawQuery = "/old", "client_encoding=UTF8"
	require.Contains(t, pgtest.Value(t, old.String(), "SELECT query FROM citus_dist_stat_activity WHERE state = 'idle in transaction'"), "ADD ? int")
	run(t, migration, "COMMIT")
	require.NoError(t, <-outcome)
}

func TestLoginAndMetrics(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.work()
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	browser := &http.Client{Jar: jar}
	ask := func(path string, form url.Values) string {
		request, err := http.NewRequest(map[bool]string{true: http.MethodGet, false: http.MethodPost}[form == nil], r.webURL+path, strings.NewReader(form.Encode()))
		require.NoError(t, err)
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		response, err := browser.Do(request)
		require.NoError(t, err)
		defer func() { require.NoError(t, response.Body.Close()) }()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return fmt.Sprint(response.StatusCode, " ", string(body))
	}
	as := func(password string) url.Values {
		return url.Values{"role": {"clerk"}, "password": {password}, "database": {"postgres"}}
	}
	require.Contains(t, ask("/api/login", as("guess")), "401 password authentication failed")
	require.Contains(t, ask("/api/pulse", nil), "401 ")
	require.Equal(t, "200 ", ask("/api/login", as("pw")))
	require.Contains(t, ask("/api/tenants", nil), "503 permission denied")
	require.NotContains(t, ask("/api/statements", nil), "orders")
	require.Contains(t, ask("/api/shards", nil), `"table_name":"public.orders"`)

	metrics := ask("/metrics", nil)
	require.Contains(t, metrics, `sherd_statement_duration_seconds_count{tier="routed"} 60`)
	require.Contains(t, metrics, `sherd_errors_total{class="42"} 1`)
	require.NotRegexp(t, `(?m)^[a-rt-z]`, metrics)
	r.KillNode(t, r.HomeURL)
	require.Regexp(t, `sherd_node_up\{.*node="0"\} 0`, ask("/metrics", nil))
	require.Regexp(t, `"nodeid":0,"address":"[^"]+","problem":"[^"]`, ask("/api/pulse", nil))
	require.Contains(t, ask("/readyz", nil), "200 ")
	ask("/api/logout", url.Values{})
	require.Contains(t, ask("/api/pulse", nil), "401 ")
}

// look logs in with Chromium, by way of a proxy that adds a script to fill in the form, and returns the text of the page.
func (r *rig) look(more ...string) string {
	proxy := httputil.NewSingleHostReverseProxy(parse(r.t, r.webURL))
	proxy.ModifyResponse = func(response *http.Response) error {
		if response.Request.URL.Path == "/" {
			response.Header.Del("Content-Length")
			response.Body = io.NopCloser(io.MultiReader(response.Body, strings.NewReader(`<script src="user.js"></script>`)))
		}
		return nil
	}
	user := parse(r.t, r.URL).User
	password, _ := user.Password()
	mux := http.NewServeMux()
	mux.Handle("/", proxy)
	mux.HandleFunc("/user.js", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `const form = document.forms.login, typing = setInterval(() => {
			if (form.hidden) return;
			clearInterval(typing); form.elements.role.value = %q; form.elements.password.value = %q; form.querySelector("button").click(); }, 50)`, user.Username(), password)
	})
	front := httptest.NewServer(mux)
	defer front.Close()
	ctx, cancel := context.WithTimeout(r.t.Context(), 2*time.Minute)
	defer cancel()
	args := append([]string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--user-data-dir=" + r.t.TempDir(), "--virtual-time-budget=1500", "--window-size=1400,1100", "--dump-dom", front.URL,
	}, more...)
	if os.Getuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, "chromium", args...)
	cmd.Stderr = &complaints
	page, err := cmd.Output()
	require.NoError(r.t, err, &complaints)
	require.Contains(r.t, string(page), `<div id="console">`)
	return html.UnescapeString(regexp.MustCompile(`(<[^>]*>|\s)+`).ReplaceAllString(string(page), " "))
}

func TestThePageFindsTheTrouble(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("chromium"); err != nil {
		t.Skip("Chromium is not installed")
	}
	r := newRig(t)
	r.work()
	holder, waiter, outcome := r.block()
	page := r.look()
	require.Regexp(t, "Time "+hotTenant+` node \d 80 50%`, page)
	require.Regexp(t, fmt.Sprintf(`node 2 UPDATE orders SET total = 3 .* pid %d SELECT 'at lunch' pid %d, idle in transaction`, waiter.PgConn().PID(), holder.PgConn().PID()), page)
	require.Contains(t, page, "Nothing holds orders.shop to one value")
	run(t, holder, "ROLLBACK")
	require.NoError(t, <-outcome)

	r.KillNode(t, r.WorkerURLs[1])
	var more []string
	if *screenshot != "" {
		more = []string{"--screenshot=" + *screenshot}
	}
	page = r.look(more...)
	require.Contains(t, page, "Down: node 2")
	require.Regexp(t, `node 1 [\d.:]+ · [\d.]+ ms Up 16 shards .* node 2 [\d.:]+ Down`, page)
}
