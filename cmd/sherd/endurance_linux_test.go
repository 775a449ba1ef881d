//go:build soak

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"sherd/internal/pgtest"
)

var (
	endurance = flag.Duration("endure", time.Hour, "how long TestEndurance runs")
	thinkTime = flag.Duration("think", 50*time.Millisecond, "how long each of its clients pauses")
)

// mixedLoad leaves the user's tables at one size. %[1]d is a key, %[2]d a greater one, and %[3]d a number that does not come again.
var mixedLoad = []string{
	"SELECT balance FROM accounts WHERE id = %[1]d",
	"SELECT balance AS c%[3]d FROM accounts WHERE id = %[1]d",
	"BEGIN; UPDATE accounts SET balance = balance - 1 WHERE id = %[1]d; UPDATE accounts SET balance = balance + 1 WHERE id = %[2]d; COMMIT",
	"BEGIN; SET LOCAL app.tenant = '%[3]d'; SAVEPOINT s%[3]d; UPDATE accounts SET balance = 7 WHERE id = %[1]d; ROLLBACK",
	"SELECT 1 / (1 - abs(sign(sum(balance)))) FROM accounts",
	"SELECT count(*) FROM accounts a JOIN accounts b ON a.balance = b.id WHERE a.id < %[1]d",
	"INSERT INTO notes (account) VALUES (%[1]d), (%[2]d); UPDATE notes SET account = -%[3]d WHERE account = %[1]d; DELETE FROM notes WHERE account IN (-%[3]d, %[2]d)",
	"UPDATE rates SET rate = %[3]d WHERE id = 1 + %[1]d %% 5",
	"COPY (SELECT * FROM accounts WHERE id BETWEEN %[1]d AND %[2]d) TO STDOUT",
	"BEGIN; DECLARE c CURSOR FOR SELECT * FROM accounts ORDER BY balance; FETCH 3 FROM c; COMMIT",
	"PREPARE p%[3]d AS SELECT count(*) FROM notes; EXECUTE p%[3]d; DEALLOCATE p%[3]d",
	"LISTEN news; NOTIFY news, '%[3]d'", "UNLISTEN news",
	"SET search_path = public, s%[3]d; SELECT count(*) FROM rates; RESET search_path",
	"SELECT url, count(*) FROM visits WHERE site < %[1]d GROUP BY 1",
	"SELECT missing%[3]d FROM accounts",
	"SET LOCAL statement_timeout = 5; SELECT pg_sleep(1) FROM accounts WHERE id = %[1]d",
}

// chores are rare, and one client takes them in turn.
var chores = []string{
	"CREATE TABLE d%[3]d (k int PRIMARY KEY); SELECT create_distributed_table('d%[3]d', 'k', colocate_with => 'none'); COMMIT; DROP TABLE d%[3]d",
	"CREATE TEMP TABLE mine AS SELECT * FROM accounts; DISCARD TEMP",
	"SELECT citus_move_shard_placement(shardid, groupid, 3 - groupid) FROM pg_dist_placement JOIN pg_dist_shard USING (shardid) WHERE logicalrelid = 'accounts'::regclass AND shardminvalue = '-2147483648'",
	"TRUNCATE visits; INSERT INTO visits SELECT i %% 100, '/' || i %% 7 FROM generate_series(1, 20000) i",
}

// sendFor has a client send what next gives it until ctx ends. It connects anew now and then.
func sendFor(ctx context.Context, url string, pause time.Duration, sent *atomic.Int64, next func() string) error {
	for ctx.Err() == nil {
		conn, err := pgconn.Connect(context.Background(), url)
		for range 100 {
			if err != nil || ctx.Err() != nil {
				break
			}
			key := 1 + rand.IntN(900)
			text := fmt.Sprintf("/* %d %d %d */ "+next(), key, key+1+rand.IntN(99), sent.Add(1))
			err = conn.Exec(context.Background(), text).Close()
			if e, ok := errors.AsType[*pgconn.PgError](err); ok && slices.Contains([]string{"42703", "57014", "40001", "40P01"}, e.Code) {
				err = conn.Exec(context.Background(), "ROLLBACK").Close()
			} else if err != nil {
				err = fmt.Errorf("%s: %w", text, err)
			}
			time.Sleep(pause)
		}
		if err != nil {
			return err
		}
		_ = conn.Close(context.Background())
	}
	return nil
}

const ownTables = `SELECT sum((xpath('//n/text()', query_to_xml('SELECT count(*) AS n FROM ' || oid::regclass, false, false, '')))[1]::text::int),
	sum(pg_total_relation_size(oid)), (SELECT count(*) FROM pg_stat_activity), (SELECT count(*) FROM pg_proc WHERE pronamespace = 'sherd'::regnamespace)
	FROM pg_class WHERE relnamespace = 'sherd'::regnamespace AND relkind = 'r' AND relname !~ '^columnar_'`

func TestEndurance(t *testing.T) {
	dir := t.TempDir()
	up, url := ready(t, dir, "--pprof", "127.0.0.1:0")
	profiles := up.awaitOutput(`"serving profiles" url=(\S+)`)
	pgtest.Exec(t, url, "CREATE TABLE accounts (id int PRIMARY KEY, balance int)", "CREATE TABLE notes (account int, id bigserial)",
		"CREATE TABLE rates (id int PRIMARY KEY, rate bigint)", "CREATE TABLE visits (site int, url text) USING columnar",
		"SELECT create_distributed_table('accounts', 'id'), create_distributed_table('notes', 'account'), create_reference_table('rates')",
		"SELECT create_distributed_table('visits', 'site', colocate_with => 'none')",
		"INSERT INTO accounts SELECT i, 0 FROM generate_series(1, 1000) i", "INSERT INTO rates SELECT generate_series(1, 5)")
	home := strings.TrimSpace(read(t, dir, "home-url"))
	var nodes []*pgx.Conn
	for port := range strings.FieldsSeq(pgtest.Value(t, url, "SELECT string_agg(nodeport::text, ' ') FROM pg_dist_node")) {
		nodes = append(nodes, pgtest.Connect(t, regexp.MustCompile(`:\d+/`).ReplaceAllString(home, ":"+port+"/")))
	}
	process, err := procfs.NewProc(up.cmd.Process.Pid)
	require.NoError(t, err)
	profiled := func(page, pattern string) int {
		response, err := http.Get(profiles + page)
		require.NoError(t, err)
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		n, err := strconv.Atoi(regexp.MustCompile(pattern).FindStringSubmatch(string(body))[1])
		require.NoError(t, err)
		return n
	}
	measure := func() map[string]int {
		stat, err := process.Stat()
		require.NoError(t, err)
		files, err := process.FileDescriptorsLen()
		require.NoError(t, err)
		m := map[string]int{
			"resident kB": stat.ResidentMemory() >> 10, "files": files,
			"heap kB": profiled("heap?gc=1&debug=1", `HeapAlloc = (\d+)`) >> 10, "goroutines": profiled("goroutine?debug=1", `total (\d+)`),
		}
		for _, n := range nodes {
			var rows, bytes, backends, functions int
			require.NoError(t, n.QueryRow(t.Context(), ownTables).Scan(&rows, &bytes, &backends, &functions))
			m["own rows"], m["own kB"], m["back ends"], m["own functions"] = m["own rows"]+rows, m["own kB"]+bytes>>10, m["back ends"]+backends, m["own functions"]+functions
		}
		return m
	}

	ctx, cancel := context.WithTimeout(t.Context(), *endurance)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	var sent atomic.Int64
	for range 8 {
		group.Go(func() error {
			return sendFor(ctx, url, *thinkTime, &sent, func() string { return mixedLoad[rand.IntN(len(mixedLoad))] })
		})
	}
	turn := 0
	group.Go(func() error {
		return sendFor(ctx, url, 40**thinkTime, &sent, func() string { turn++; return chores[turn%len(chores)] })
	})
	var samples []map[string]int
	for ctx.Err() == nil {
		samples = append(samples, measure())
		time.Sleep(*endurance / 240)
	}
	require.NoError(t, group.Wait())

	// The first quarter fills pools and caches.
	t.Logf("%d query strings", sent.Load())
	t.Log(pgtest.Value(t, home, `SELECT string_agg(relname || ' ' || n_live_tup, ', ') FROM pg_stat_all_tables WHERE schemaname = 'sherd' AND n_live_tup > 0`))
	median := func(name string, quarter int) int {
		var values []int
		for _, m := range samples[quarter*len(samples)/4 : (quarter+1)*len(samples)/4] {
			values = append(values, m[name])
		}
		return slices.Sorted(slices.Values(values))[len(values)/2]
	}
	for _, name := range slices.Sorted(maps.Keys(samples[0])) {
		t.Logf("%s by quarter: %d, %d, %d, %d", name, median(name, 0), median(name, 1), median(name, 2), median(name, 3))
		assert.LessOrEqual(t, median(name, 3), median(name, 1)*6/5+5, name)
	}
}
