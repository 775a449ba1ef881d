package columnar_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

// newSchema returns the URLs of a new schema on the shared cluster, and on its first worker.
func newSchema(t *testing.T) (url, worker string) {
	c := clustertest.Shared(t, 2)
	schema := c.NewSchema(t)
	return clustertest.InSchema(c.URL, schema), clustertest.InSchema(c.WorkerURLs[0], schema)
}

func packed(t *testing.T, url, table string) string {
	return pgtest.Value(t, url, "SELECT coalesce(sum(row_count), 0) FROM columnar.stripe WHERE relation = '"+table+"'::regclass")
}

func lines(t *testing.T, conn *pgx.Conn, query string) (string, error) {
	results, err := conn.PgConn().Exec(t.Context(), query).ReadAll()
	if err != nil {
		return "", err
	}
	var text strings.Builder
	last := results[len(results)-1]
	for _, row := range last.Rows {
		for i, value := range row {
			if fmt.Fprintf(&text, "%d:%s", last.FieldDescriptions[i].DataTypeOID, value); value == nil {
				text.WriteString("NULL")
			}
			text.WriteByte(' ')
		}
		text.WriteByte('\n')
	}
	return text.String(), nil
}

func refused(t *testing.T, conn *pgx.Conn, statement, reason string) {
	t.Helper()
	_, err := lines(t, conn, statement)
	require.ErrorContains(t, err, reason, statement)
}

func TestLoadsWriteChunksAndSmallInsertsFollow(t *testing.T) {
	t.Parallel()
	url, _ := newSchema(t)
	pgtest.Exec(t, url, "CREATE TABLE t (k int, n int) USING columnar WITH (columnar.stripe_row_limit = 1000)", "SELECT create_distributed_table('t', 'k', shard_count => 2)",
		"INSERT INTO t SELECT i, i FROM generate_series(1, 20000) i")
	conn := pgtest.Connect(t, url)
	_, err := conn.PgConn().CopyFrom(t.Context(), strings.NewReader("1\t0\n2\t0\n"), "COPY t FROM STDIN")
	require.NoError(t, err)
	require.Equal(t, "20002", packed(t, url, "t"))
	plan, err := lines(t, conn, "EXPLAIN ANALYZE SELECT count(*) FROM t WHERE n BETWEEN 5100 AND 5200")
	require.NoError(t, err)
	require.Contains(t, plan, "1 of 2 columns, 2 conditions, grouped; 2 chunks read")
	plan, err = lines(t, conn, "EXPLAIN SELECT name, avg(k) FROM t JOIN (VALUES (1, 'one')) d (n, name) USING (n) GROUP BY name")
	require.NoError(t, err)
	require.Contains(t, plan, "grouped")

	pgtest.Exec(t, url, "INSERT INTO t VALUES (3, 0)", "BEGIN", "INSERT INTO t SELECT * FROM t", "ROLLBACK")
	require.Eventually(t, func() bool { return packed(t, url, "t") == "20003" }, time.Minute, 300*time.Millisecond)
	for range 10 {
		pgtest.Exec(t, url, "INSERT INTO t SELECT generate_series(1, 20), -1", "VACUUM t")
	}
	require.Equal(t, "20203 t", pgtest.Value(t, url, "SELECT concat_ws(' ', count(*), (SELECT count(*) < 32 FROM columnar.stripe WHERE relation = 't'::regclass)) FROM t"))
}

func TestOptions(t *testing.T) {
	t.Parallel()
	url, _ := newSchema(t)
	conn := pgtest.Connect(t, url)
	const options = "SELECT concat_ws(' ', chunk_group_row_limit, stripe_row_limit, compression, compression_level) FROM columnar.options WHERE relation = 't'::regclass"
	for _, step := range [][2]string{
		{"SET columnar.compression_level = 5; CREATE TABLE t (k int) USING columnar", "10000 150000 zstd 5"},
		{"ALTER TABLE t SET (columnar.compression = none, columnar.stripe_row_limit = 2000, fillfactor = 90)", "10000 2000 none 5"},
		{"ALTER TABLE t RESET (columnar.compression)", "10000 2000 zstd 5"},
		{"SELECT alter_columnar_table_set('t', chunk_group_row_limit => 5000)", "5000 2000 zstd 5"},
		{"SELECT alter_columnar_table_reset('t', stripe_row_limit => true, compression_level => true)", "5000 150000 zstd 3"},
	} {
		pgtest.Exec(t, url, step[0])
		require.Equal(t, step[1], pgtest.Value(t, url, options), step[0])
	}
	refused(t, conn, "ALTER TABLE t SET (columnar.compression = gzip)", "compression must be")
	refused(t, conn, "ALTER TABLE t SET (columnar.speed = 1)", `unrecognized parameter "columnar.speed"`)
	refused(t, conn, "SELECT ctid FROM t", "no system column")
	pgtest.Exec(t, url, "CREATE TABLE parent (k int PRIMARY KEY)", "INSERT INTO parent VALUES (1)", "INSERT INTO t SELECT 1 FROM generate_series(1, 9)", "ALTER TABLE t ADD FOREIGN KEY (k) REFERENCES parent")
	require.Contains(t, pgtest.Value(t, url, "SELECT not_packed_because FROM sherd_columnar WHERE table_name = 't'::regclass"), "foreign key")
	refused(t, conn, "DELETE FROM parent", "violates foreign key")
}

func TestDamagedChunkIsAnError(t *testing.T) {
	t.Parallel()
	url, worker := newSchema(t)
	pgtest.Exec(t, url, "CREATE TABLE t (k int, n int) USING columnar", "SELECT create_distributed_table('t', 'k')", "INSERT INTO t SELECT i, i FROM generate_series(1, 500) i")
	flip := "UPDATE " + pgtest.Value(t, worker, "SELECT sherd.side_table('t'::regclass)") + " SET data = set_byte(data, 12, get_byte(data, 12) # 4) WHERE name = 'n'"
	pgtest.Exec(t, worker, flip)
	conn := pgtest.Connect(t, url)
	for _, statement := range []string{"SELECT sum(n) FROM t", "SELECT * FROM t", "DELETE FROM t WHERE k > 0"} {
		refused(t, conn, statement, `t is damaged: its checksum is wrong (SQLSTATE XX001)`)
	}
	require.Equal(t, "125250", pgtest.Value(t, url, "SELECT sum(k) FROM t"))
	pgtest.Exec(t, worker, flip)
	require.Equal(t, "125250", pgtest.Value(t, url, "SELECT sum(n) FROM t"))
}

func TestGrantsAndPolicies(t *testing.T) {
	t.Parallel()
	url, _ := newSchema(t)
	role := pgtest.Value(t, url, "SELECT current_schema") // roles outlast a test
	pgtest.Exec(t, url, "CREATE TABLE t (k int, n int, secret text) USING columnar", "SELECT create_distributed_table('t', 'k')",
		"INSERT INTO t SELECT i % 10, i, 's' || i FROM generate_series(1, 100) i", "CREATE VIEW few AS SELECT secret FROM t WHERE n = 1", "SELECT count(secret) FROM t",
		"CREATE ROLE "+role, "GRANT ALL ON SCHEMA "+role+" TO "+role)
	conn := pgtest.Connect(t, url)
	expect := func(query, want string) {
		t.Helper()
		got, err := lines(t, conn, query)
		require.NoError(t, err, query)
		require.Equal(t, want, strings.TrimSpace(got), query)
	}
	refused(t, conn, "SELECT 1; COMMIT; SET ROLE "+role+"; COMMIT; SELECT count(*) FROM t", "permission denied for table t")
	refused(t, conn, "DELETE FROM t", "permission denied for table t")
	refused(t, conn, "INSERT INTO t SELECT generate_series(1, 5)", "permission denied for table t")
	refused(t, conn, "SELECT * FROM sherd.read_chunks(repeat('0', 70), '{}')", "only a Sherd coordinator")
	expect("SELECT count(*) FROM columnar.stripe WHERE relation = 't'::regclass", "20:0")

	pgtest.Exec(t, url, "GRANT SELECT (k, n), UPDATE (n), DELETE ON t TO "+role, "GRANT SELECT ON few TO "+role)
	expect("SELECT sum(n) FROM t", "20:5050")
	expect("TABLE few", "25:s1")
	refused(t, conn, "SELECT count(*) FROM t WHERE secret = 's1'", "permission denied for table t")
	refused(t, conn, "SELECT secret, count(*) FROM t GROUP BY 1", "permission denied for table t")
	expect("UPDATE t SET n = 0 WHERE n = 100 RETURNING k", "23:0")

	pgtest.Exec(t, url, "ALTER TABLE t ENABLE ROW LEVEL SECURITY", "CREATE POLICY own ON t USING (k = current_setting('app.tenant')::int AND n <> 13)")
	expect("SET app.tenant = 3; SELECT count(*), sum(n) FROM t", "20:9 20:467")
	expect("SELECT count(*) FROM t WHERE 10 / (n - 4) > 100", "20:0")
	expect("SET app.tenant = 4; SELECT max(n) FROM t WHERE n < 50", "23:44")
	expect("WITH gone AS (DELETE FROM t RETURNING 1) SELECT count(*) FROM gone", "20:10")
	require.Equal(t, "90", pgtest.Value(t, url, "SELECT count(*) FROM t"))
}

// Writers thaw rows, VACUUM packs them again and shards move, all at once.
func TestTransfersAmongPackingAndMoves(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t, 2, 1)
	const accounts = 2000
	pgtest.Exec(t, c.URL, "CREATE TABLE t (k int PRIMARY KEY, balance int, visits int) USING columnar", "SELECT create_distributed_table('t', 'k', shard_count => 6)",
		fmt.Sprintf("INSERT INTO t SELECT i, 10, 0 FROM generate_series(1, %d) i", accounts), "VACUUM t")
	var done atomic.Bool
	var transfers atomic.Int64
	var clients sync.WaitGroup
	repeat := func(work func(conn *pgx.Conn, i int) error) {
		conn := pgtest.Connect(t, c.URL)
		clients.Go(func() {
			for i := 0; !done.Load(); i++ {
				if err := work(conn, i); err != nil && !assert.ErrorContains(t, err, "40P01") {
					return
				}
			}
		})
	}
	for client := range 2 {
		repeat(func(conn *pgx.Conn, i int) error {
			from := 1 + (i*7+client)%(accounts-50)
			_, err := lines(t, conn, fmt.Sprintf("UPDATE t SET balance = balance - 1, visits = visits + 1 WHERE k = %d; UPDATE t SET balance = balance + 1 WHERE k = %d", from, from+50))
			if err == nil {
				transfers.Add(1)
			}
			return err
		})
	}
	repeat(func(conn *pgx.Conn, _ int) error {
		got, err := lines(t, conn, "SELECT count(*), count(DISTINCT k), sum(balance) FROM t")
		assert.Equal(t, fmt.Sprintf("20:%d 20:%[1]d 20:%d \n", accounts, 10*accounts), got)
		return err
	})
	repeat(func(conn *pgx.Conn, _ int) error {
		_, err := lines(t, conn, "VACUUM t")
		return err
	})
	await := func(n int64) {
		n += transfers.Load()
		assert.Eventually(t, func() bool { return transfers.Load() >= n || t.Failed() }, time.Minute, 10*time.Millisecond)
	}
	spare, err := pgx.ParseConfig(c.SpareURLs[0])
	require.NoError(t, err)
	for _, change := range []string{fmt.Sprintf("SELECT citus_add_node('%s', %d)", spare.Host, spare.Port), "SELECT rebalance_table_shards()",
		"SELECT isolate_tenant_to_new_shard('t', 77)", "SELECT citus_drain_node(nodename, nodeport) FROM pg_dist_node WHERE nodeid = 1"} {
		await(25)
		_, err := pgtest.Connect(t, c.URL).Exec(t.Context(), change)
		assert.NoError(t, err, change)
	}
	await(25)
	done.Store(true)
	clients.Wait()
	pgtest.Exec(t, c.URL, "VACUUM t")
	require.Equal(t, fmt.Sprint(accounts), packed(t, c.URL, "t"))
	require.Equal(t, fmt.Sprint(transfers.Load()), pgtest.Value(t, c.URL, "SELECT sum(visits) FROM t"))
	require.Equal(t, "f", pgtest.Value(t, c.WorkerURLs[0], "SELECT sherd.has_chunks('t'::regclass)"))
	require.Equal(t, "99", pgtest.Value(t, c.URL, "SELECT count(*) FROM generate_series(1, 99) i, LATERAL (SELECT FROM t WHERE k = i OFFSET 0) s"))
}

func TestVacuumPacksAmongSchemaChanges(t *testing.T) {
	t.Parallel()
	url := clustertest.New(t, 1, 0).URL
	pgtest.Exec(t, url, "CREATE TABLE t (k int) USING columnar", "SELECT create_distributed_table('t', 'k', shard_count => 1)")
	other, stopped := pgtest.Connect(t, url), make(chan error)
	var done atomic.Bool
	go func() {
		var err error
		for err == nil && !done.Load() {
			_, err = lines(t, other, "CREATE OR REPLACE VIEW v AS SELECT 1")
		}
		stopped <- err
	}()
	for i := range 8 {
		pgtest.Exec(t, url, "INSERT INTO t VALUES (1)", "VACUUM t")
		assert.Equal(t, fmt.Sprint(i+1), packed(t, url, "t"))
	}
	done.Store(true)
	require.NoError(t, <-stopped)
}
