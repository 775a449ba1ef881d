package exec_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

func connect(t *testing.T, statements ...string) *pgx.Conn {
	return connectTo(t, clustertest.Shared(t, 2), statements...)
}

func connectTo(t *testing.T, cluster *clustertest.Cluster, statements ...string) *pgx.Conn {
	conn := cluster.Connect(t)
	for _, statement := range append([]string{
		"CREATE TABLE t (k int PRIMARY KEY, v int)",
		"SELECT create_distributed_table('t', 'k')",
		"INSERT INTO t SELECT i, i % 10 FROM generate_series(1, 1000) i",
	}, statements...) {
		_, err := conn.Exec(t.Context(), statement)
		require.NoError(t, err, statement)
	}
	return conn
}

func column[T any](t *testing.T, conn *pgx.Conn, query string, args ...any) []T {
	rows, _ := conn.Query(t.Context(), query, args...)
	values, err := pgx.CollectRows(rows, pgx.RowTo[T])
	require.NoError(t, err, query)
	return values
}

// Each of these inputs is 80 MB, which is too much for parameters.
func TestLargeInputs(t *testing.T) {
	const wide = "(SELECT k, v, repeat(chr(65 + v), 80000) AS text FROM t ORDER BY k DESC)"
	conn := connect(t, "CREATE TABLE copies (v int, k int, text text)", "SELECT create_distributed_table('copies', 'v')", "BEGIN READ ONLY")
	require.Equal(t, []string{"1000 1 80000000"}, column[string](t, conn,
		"SELECT concat_ws(' ', (array_agg(k))[1], (array_agg(k))[1000], sum(length(text))) FROM "+wide+" s"))
	require.Equal(t, []int{900 * 80000}, column[int](t, conn,
		"SELECT sum(length(s.text) * (left(s.text, 1) = chr(65 + s.v))::int) FROM t JOIN "+wide+" s ON s.k = t.k + t.v * 0 AND t.v > 0"))
	for _, statement := range []string{"COMMIT", "INSERT INTO copies SELECT 7, k, text FROM " + wide + " s"} {
		_, err := conn.Exec(t.Context(), statement)
		require.NoError(t, err)
	}
	require.Equal(t, []int{1000}, column[int](t, conn, "SELECT count(DISTINCT k) FROM copies WHERE v = 7 AND text = repeat(chr(65 + k % 10), 80000)"))
}

func TestNodesUseParallelQuery(t *testing.T) {
	conn := connect(t, "SET max_parallel_workers_per_gather = 2", "SET parallel_leader_participation = off",
		"SET parallel_setup_cost = 0", "SET parallel_tuple_cost = 0", "SET min_parallel_table_scan_size = 0", "ANALYZE t")
	// An error's context says where the row was computed.
	for _, query := range []string{
		"SELECT k FROM t WHERE 1 / v > 0",
		"SELECT v, sum(1 / v) FROM t GROUP BY v",
		"SELECT count(*) FROM t WHERE 1 / v < (SELECT max(k) FROM t)",
	} {
		_, err := conn.Exec(t.Context(), query)
		failure, ok := errors.AsType[*pgconn.PgError](err)
		require.True(t, ok, query)
		require.Contains(t, failure.Where, "parallel worker", query)
	}
}

func TestListsOfKeysReachOnlyTheirOwners(t *testing.T) {
	conn := connect(t)
	nodes := func(query string, args ...any) (count int) {
		for _, line := range column[string](t, conn, "EXPLAIN "+query, args...) {
			if strings.HasPrefix(strings.TrimSpace(line), "Node ") {
				count++
			}
		}
		return count
	}
	// Keys 1 and 3 share a worker, and 6 is on the other.
	require.Equal(t, 1, nodes("SELECT * FROM t WHERE k = ANY ($1)", []int32{1, 3}))
	require.Equal(t, 2, nodes("SELECT * FROM t WHERE k = ANY ($1)", []int32{1, 6}))
	require.Equal(t, 1, nodes("UPDATE t SET v = 0 WHERE k IN ($1, $2) OR k = 1", 1, 3))
	require.ElementsMatch(t, []int{1, 6}, column[int](t, conn, "SELECT k FROM t WHERE k = ANY ($1)", []int32{1, 6, -5}))
}

func TestExplainAnalyze(t *testing.T) {
	conn := connect(t)
	const query = "SELECT v, count(*) FROM t GROUP BY v"
	text := strings.Join(column[string](t, conn, "EXPLAIN ANALYZE "+query), "\n")
	require.Regexp(t, `(?s)^Sherd: scatter\n  Input 1: scatter.*\(rows=20 bytes=\d+ time=.*Seq Scan on t.*  Result: merge.*\(rows=10 .*\nExecution Time: `, text)

	var explained []struct {
		Plan struct {
			Tier   string
			Stages []struct {
				Rows  int     `json:"Actual Rows"`
				Bytes int     `json:"Bytes Moved"`
				Time  float64 `json:"Actual Time"`
				Nodes []struct {
					Plan []struct{ Plan map[string]any }
				}
			}
		}
	}
	require.NoError(t, json.Unmarshal([]byte(column[string](t, conn, "EXPLAIN (ANALYZE, FORMAT json) "+query)[0]), &explained))
	stages := explained[0].Plan.Stages
	require.Equal(t, "scatter", explained[0].Plan.Tier)
	require.Len(t, stages, 2)
	require.Equal(t, []int{20, 10}, []int{stages[0].Rows, stages[1].Rows})
	require.Positive(t, stages[0].Bytes)
	require.Positive(t, stages[1].Time)
	require.Len(t, stages[0].Nodes, 2)
	require.Equal(t, "Aggregate", stages[0].Nodes[0].Plan[0].Plan["Node Type"])
}

func TestExplainWritesOnlyWithAnalyze(t *testing.T) {
	conn := connect(t, "CREATE TABLE u (k int, id serial)", "SELECT create_distributed_table('u', 'k')")
	for _, write := range []string{"INSERT INTO u VALUES (1), (6)", "INSERT INTO u SELECT v FROM t WHERE k < 3"} {
		column[string](t, conn, "EXPLAIN "+write)
		column[string](t, conn, "EXPLAIN ANALYZE "+write)
	}
	require.Equal(t, []int{1, 2, 3, 4}, column[int](t, conn, "SELECT id FROM u ORDER BY id"))
}

func TestArraysOfKeysHeedArrayNulls(t *testing.T) {
	const count = "SELECT count(*) FROM words WHERE k = ANY ('{NULL,null,Null,nULL}')"
	conn := connect(t, "CREATE TABLE words (k text)", "SELECT create_distributed_table('words', 'k')",
		"INSERT INTO words VALUES ('NULL'), ('null'), ('Null'), ('nULL')")
	require.Equal(t, []int{0}, column[int](t, conn, count))
	run(t, conn, "SET array_nulls = off")
	require.Equal(t, []int{4}, column[int](t, conn, count+" AND true"))
}

func TestAKeyIsRoundedByItsParametersDomain(t *testing.T) {
	conn := connect(t, "CREATE DOMAIN tenths AS numeric(5, 1)", "CREATE TABLE n (k numeric PRIMARY KEY)", "SELECT create_distributed_table('n', 'k')",
		"INSERT INTO n SELECT i + 0.6 FROM generate_series(1, 9) i")
	for _, whole := range strings.Fields("1 2 3 4 5 6 7 8 9") {
		require.Equal(t, []string{whole + ".6"}, column[string](t, conn, "SELECT k::text FROM n WHERE $1::tenths > 0 AND k = $1", pgx.QueryExecModeExec, whole+".56"))
	}
}

func TestVoidParametersAreNoArguments(t *testing.T) {
	const void, int4 = 2278, 23
	conn := connect(t, "CREATE FUNCTION above(least_v int, OUT n bigint) LANGUAGE sql AS 'SELECT count(*) FROM t WHERE v > least_v'")
	call := func(query string, value string, oid uint32) string {
		result := conn.PgConn().ExecParams(t.Context(), query, [][]byte{nil, []byte(value)}, []uint32{void, oid}, nil, nil).Read()
		require.NoError(t, result.Err, query)
		return string(result.Rows[0][0])
	}
	require.Equal(t, "200", call("SELECT * FROM above($1, $2) AS result", "7", int4))
	require.Equal(t, "7", call("SELECT * FROM set_config($1, 'app.tenant', $2, false) AS result", "7", 0))
	require.Equal(t, []string{"7"}, column[string](t, conn, "SELECT DISTINCT current_setting('app.tenant') FROM t"))
}
