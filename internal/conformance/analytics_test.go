package conformance

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

// extended returns the URLs of a cluster of the test's own and of a plain server, which both have the extensions at hand.
func extended(t *testing.T, extensions ...string) (cluster, plain string) {
	plain = pgtest.Postgres(t)
	for _, name := range extensions {
		if pgtest.Value(t, plain, "SELECT count(*) FROM pg_available_extensions WHERE name = '"+name+"'") == "0" {
			t.Skip("PostgreSQL lacks the extension", name)
		}
	}
	return clustertest.New(t, 2, 0).URL, plain
}

func explain(t *testing.T, conn *pgx.Conn, query string) string {
	rows, _ := conn.Query(t.Context(), "EXPLAIN "+query, pgx.QueryExecModeSimpleProtocol)
	lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(t, err)
	return strings.Join(lines, "\n")
}

// requireSplit wants a query to give the plain server's rows, with partial among what the nodes compute.
func requireSplit(t *testing.T, cluster, plain, query, partial string) {
	t.Helper()
	require.Equal(t, target{plain, "public"}.psql(t, query+";"), target{cluster, "public"}.psql(t, query+";"), query)
	require.Regexp(t, `Input 1: .*\n.*Query: SELECT .*`+partial, explain(t, pgtest.Connect(t, cluster), query))
}

func TestSketches(t *testing.T) {
	t.Parallel()
	cluster, plain := extended(t, "hll", "tdigest")
	for _, url := range []string{cluster, plain} {
		pgtest.Exec(t, url, `CREATE EXTENSION hll; CREATE EXTENSION tdigest;
			CREATE TABLE t AS SELECT i % 50 AS k, i % 3 AS g, i % 5003 AS u, (i % 1000)::float8 AS ms FROM generate_series(1, 30000) i;
			CREATE AGGREGATE total(int8) (sfunc = int8pl, stype = int8);
			CREATE FUNCTION label(int8) RETURNS text RETURN '#' || $1;
			CREATE AGGREGATE labelled(int8) (sfunc = int8pl, stype = int8, finalfunc = label)`)
	}
	pgtest.Exec(t, cluster, "SELECT create_distributed_table('t', 'k')")
	const labelled = "SELECT g, labelled(u) FILTER (WHERE k > 3), count(DISTINCT u) FROM t GROUP BY ROLLUP (g) ORDER BY 1"
	requireSplit(t, cluster, plain, labelled, `\bu AS`)
	pgtest.Exec(t, cluster, "SELECT sherd_split_aggregate('labelled(int8)', 'total(int8)', 'total(int8)', 'label(int8)')")
	for query, partial := range map[string]string{
		labelled: `total\(u\)`,
		"SELECT labelled(u), count(DISTINCT u) FROM t":                                                         `total\(u\)`,
		"SELECT g, md5(hll_add_agg(hll_hash_integer(u), 12)::text) FROM t GROUP BY g ORDER BY g":               "hll_add_agg",
		"SELECT hll_add_agg(hll_hash_integer(u)), tdigest_percentile(ms, 100, 0.5) FROM t WHERE u < 0":         "hll_add_agg",
		"SELECT round(tdigest_percentile(ms, 200, 0.9) / 100), round(tdigest_avg(ms, 200, 0, 1) / 100) FROM t": `tdigest\(ms, 200\)`,
		"SELECT tdigest_percentile(ms, 100, ARRAY[0, 1]::float8[]) FILTER (WHERE g = 1) FROM t":                `tdigest\(ms, 100\) FILTER`,
	} {
		requireSplit(t, cluster, plain, query, partial)
	}

	conn := pgtest.Connect(t, cluster)
	_, err := conn.Exec(t.Context(), "SELECT sherd_split_aggregate('labelled(int8)', 'total(int8)')")
	require.ErrorContains(t, err, "combine must take one argument of type text")
	var sketch string
	var distinct, none int
	require.NoError(t, conn.QueryRow(t.Context(), "SELECT hll_add_agg(hll_hash_integer(g)) FROM t").Scan(&sketch))
	require.NoError(t, conn.QueryRow(t.Context(), "SELECT (#(hll_add_agg(hll_hash_integer(g + 1)) || $1::hll))::int FROM t", sketch).Scan(&distinct))
	require.Equal(t, 4, distinct)

	const counted, top = "SELECT count(DISTINCT u), count(DISTINCT u) FILTER (WHERE u < 0) FROM t", "SELECT u, count(*) FROM t GROUP BY u ORDER BY min(ms), u LIMIT 3"
	require.NotContains(t, explain(t, conn, counted)+explain(t, conn, top), "hll")
	_, err = conn.Exec(t.Context(), "SET citus.count_distinct_error_rate = 0.01; SET citus.limit_clause_row_fetch_count = 100")
	require.NoError(t, err)
	require.Contains(t, explain(t, conn, counted), "hll_add_agg")
	require.NoError(t, conn.QueryRow(t.Context(), counted).Scan(&distinct, &none))
	require.InEpsilon(t, 5003, distinct, 0.03)
	require.Zero(t, none)
	require.Regexp(t, `Input 1: .*\n.*LIMIT .*100`, explain(t, conn, top))
	require.NoError(t, conn.QueryRow(t.Context(), top).Scan(&distinct, nil))
	require.Equal(t, pgtest.Value(t, plain, "SELECT u FROM ("+top+") s LIMIT 1"), fmt.Sprint(distinct))
}

// runTutorial runs the manual's with that many events, and more that arrive while two sessions roll up.
func runTutorial(t *testing.T, events int) {
	cluster, _ := extended(t, "hll", "tdigest")
	page, err := os.ReadFile("../../docs/dashboard.md")
	require.NoError(t, err)
	conn := pgtest.Connect(t, cluster)
	for _, block := range regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		_, err := conn.Exec(t.Context(), strings.ReplaceAll(block[1], "10000000", fmt.Sprint(events)))
		require.NoError(t, err, block[1])
	}
	const more, totals = 200, `SELECT concat_ws(' ', (SELECT sum(views) FROM hours), (SELECT count(*) FROM events) = (SELECT sum(views) FROM minutes), (SELECT count(*) FROM time_partitions))`
	require.Equal(t, fmt.Sprint(events, " t 3"), pgtest.Value(t, cluster, totals))
	require.InEpsilon(t, events/200, parseFloat(t, pgtest.Value(t, cluster, "SELECT #hll_union_agg(visitors) FROM hours")), 0.06)

	done := make(chan error)
	for _, statement := range []string{"INSERT INTO inbox SELECT i, '2030-01-06', i, '{\"ms\": 1}' FROM generate_series(1, 10) i", "CALL roll_up()", "CALL roll_up()"} {
		session := pgtest.Connect(t, cluster)
		go func() {
			var err error
			for i := 0; i < more/10 && (err == nil || strings.Contains(err.Error(), "40P01")); i++ {
				_, err = session.Exec(t.Context(), statement)
			}
			done <- err
		}()
	}
	for range 3 {
		if err := <-done; err != nil {
			require.ErrorContains(t, err, "40P01")
		}
	}
	pgtest.Exec(t, cluster, "CALL roll_up()")
	require.Equal(t, fmt.Sprint(events+more, " t 3"), pgtest.Value(t, cluster, totals))
}

func parseFloat(t *testing.T, text string) (value float64) {
	_, err := fmt.Sscan(text, &value)
	require.NoError(t, err)
	return value
}

func TestTutorial(t *testing.T) {
	t.Parallel()
	runTutorial(t, 20_000)
}

func TestTimePartitions(t *testing.T) {
	t.Parallel()
	c := clustertest.Shared(t, 2)
	schema := c.NewSchema(t)
	conn := pgtest.Connect(t, clustertest.InSchema(c.URL, schema))
	for _, c := range []struct{ zone, column, calls, want string }{
		{"UTC", "date", "create_time_partitions('t', '1 month', '2030-03-01', '2030-01-31')", "t_p2030_01 2030-01-01, t_p2030_02 2030-02-01"},
		{"UTC", "date", "create_time_partitions('t', '3 months', '2030-04-02', '2030-02-10')", "t_p2030q1 2030-01-01, t_p2030q2 2030-04-01"},
		{"Asia/Tokyo", "date", "create_time_partitions('t', '1 week', '2030-01-08', '2030-01-02')", "t_p2030w01 2029-12-31, t_p2030w02 2030-01-07"},
		{"UTC", "date", "create_time_partitions('t', '3 days', '2030-01-11', '2030-01-10'), create_time_partitions('t', '3 days', '2030-01-11', '2030-01-05')",
			"t_p2030_01_04 2030-01-04, t_p2030_01_07 2030-01-07, t_p2030_01_10 2030-01-10"},
		{"Europe/Paris", "timestamptz", "create_time_partitions('t', '1 day', '2030-04-01 01:00', '2030-03-31 12:00')", "t_p2030_03_31 2030-03-31 00:00:00+01, t_p2030_04_01 2030-04-01 00:00:00+02"},
		{"Europe/Paris", "timestamptz", "create_time_partitions('t', '1 hour', '2030-10-27 03:00+01', '2030-10-27 01:30+02')",
			"t_p2030_10_27_0100 2030-10-27 01:00:00+02, t_p2030_10_27_0200 2030-10-27 02:00:00+02, t_p2030_10_27_0200b 2030-10-27 02:00:00+01"},
		{"Europe/Paris", "timestamp", "create_time_partitions('t', '1 hour', '2030-03-31 03:30', '2030-03-31 01:30')",
			"t_p2030_03_31_0100 2030-03-31 01:00:00, t_p2030_03_31_0200 2030-03-31 02:00:00, t_p2030_03_31_0300 2030-03-31 03:00:00"},
		{"UTC", "date", "create_time_partitions('t', '1 day', '2030-01-03', '2030-01-02'), create_time_partitions('t', '1 hour', '2030-01-03')", "must be whole days"},
		{"UTC", "date", "create_time_partitions('t', '1 day', '2030-01-03', '2030-01-02'), create_time_partitions('t', '1 week', '2030-01-09', '2030-01-01')", "would overlap"},
		{"UTC", "date", "create_time_partitions('t', '1 day', 'infinity')", "more than 10000"},
		{"UTC", "date", "create_time_partitions('t', '0', '2999-01-01')", "must be a positive"},
		{"UTC", "int", "create_time_partitions('t', '1 day', '2999-01-01')", "is not partitioned by"},
	} {
		_, err := conn.Exec(t.Context(), fmt.Sprintf(`BEGIN; SET LOCAL TimeZone = '%s'; CREATE TABLE t (k int, at %s) PARTITION BY RANGE (at);
			SELECT create_distributed_table('t', 'k'); SELECT %s`, c.zone, c.column, c.calls))
		if !strings.HasPrefix(c.want, "t_p") {
			require.ErrorContains(t, err, c.want)
		} else {
			require.NoError(t, err, c.calls)
			var found, zone string
			require.NoError(t, conn.QueryRow(t.Context(), `SELECT string_agg(partition || ' ' || from_value, ', ' ORDER BY partition::text COLLATE "C"), current_setting('TimeZone')
				FROM time_partitions WHERE parent_table = 't'::regclass`, pgx.QueryExecModeSimpleProtocol).Scan(&found, &zone))
			require.Equal(t, []string{c.want, c.zone}, []string{found, zone})
			_, err = conn.Exec(t.Context(), "INSERT INTO t SELECT i, from_value::"+c.column+" FROM time_partitions, generate_series(1, 9) i WHERE parent_table = 't'::regclass")
			require.NoError(t, err)
		}
		_, err = conn.Exec(t.Context(), "ROLLBACK")
		require.NoError(t, err)
	}
}

func TestRollupsUseParallelWorkers(t *testing.T) {
	t.Parallel()
	cluster, plain := extended(t)
	const rollup = `INSERT INTO r SELECT k, min(v) + $1::int, count(*) FILTER (WHERE now() > $2 AND 'it''s' <> $3)
		FROM t WHERE v > 5 GROUP BY k ON CONFLICT (k) DO UPDATE SET n = r.n + excluded.n`
	for _, url := range []string{cluster, plain} {
		pgtest.Exec(t, url, `CREATE TABLE t AS SELECT i % 50 AS k, i AS v FROM generate_series(1, 3000) i;
			CREATE TABLE r (k int PRIMARY KEY, low int, n bigint)`)
	}
	pgtest.Exec(t, cluster, "SELECT create_distributed_table('t', 'k'), create_distributed_table('r', 'k')")
	for _, url := range []string{cluster, plain} {
		conn := pgtest.Connect(t, url)
		for range 2 {
			_, err := conn.Exec(t.Context(), rollup, 3, "2000-01-01", "x")
			require.NoError(t, err)
		}
	}
	const all = "SELECT string_agg(r::text, '' ORDER BY k) FROM r"
	require.Equal(t, pgtest.Value(t, plain, all), pgtest.Value(t, cluster, all))

	conn := pgtest.Connect(t, cluster)
	_, err := conn.Exec(t.Context(), `CREATE FUNCTION backend(int) RETURNS int STABLE PARALLEL SAFE LANGUAGE internal AS 'pg_backend_pid';
		SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
		SET max_parallel_workers_per_gather = 2; SET parallel_leader_participation = off; TRUNCATE r`)
	require.NoError(t, err)
	var inWorkers bool
	require.NoError(t, conn.QueryRow(t.Context(), "INSERT INTO r (k, low) SELECT k, min(backend(v)) FROM t GROUP BY k RETURNING low <> backend(0)").Scan(&inWorkers))
	require.True(t, inWorkers)
}

func TestSearchesRunOnTheNodes(t *testing.T) {
	t.Parallel()
	cluster, plain := extended(t)
	for _, url := range []string{cluster, plain} {
		pgtest.Exec(t, url, `CREATE TABLE docs AS SELECT i AS k, jsonb_build_object('kind', i % 3, 'tags', jsonb_build_array('t' || i % 5)) AS data,
			to_tsvector('english', 'running dogs ' || repeat('cats ', i % 4)) AS words FROM generate_series(1, 200) i`)
	}
	pgtest.Exec(t, cluster, "SELECT create_distributed_table('docs', 'k')")
	for query, partial := range map[string]string{
		`SELECT data ->> 'kind', count(*) FROM docs WHERE data @> '{"tags": ["t1"]}' AND data @? '$.kind ? (@ > 0)' GROUP BY 1 ORDER BY 1`: `count\(\*\).* WHERE data @>`,
		"SELECT tag, count(*) FROM docs, jsonb_array_elements_text(data -> 'tags') tag GROUP BY 1 ORDER BY 1":                              `count\(\*\).*jsonb_array_elements_text`,
		"SELECT k FROM docs, to_tsquery('english', 'cat & run') q WHERE words @@ q ORDER BY ts_rank(words, q) DESC, k LIMIT 5":             `ts_rank.* WHERE words @@ q .*LIMIT 5`,
	} {
		requireSplit(t, cluster, plain, query, partial)
	}
}

func TestTopN(t *testing.T) {
	t.Parallel()
	cluster, plain := extended(t, "topn")
	for _, url := range []string{cluster, plain} {
		pgtest.Exec(t, url, "CREATE EXTENSION topn; CREATE TABLE t AS SELECT i AS k, floor(sqrt(i))::text AS v FROM generate_series(1, 99) i")
	}
	pgtest.Exec(t, cluster, "SELECT create_distributed_table('t', 'k')")
	requireSplit(t, cluster, plain, "SELECT topn(topn_add_agg(v), 3) FROM t", "topn_add_agg")
}
