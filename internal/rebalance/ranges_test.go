package rebalance_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func planOf(t *testing.T, url, query string) string {
	rows, _ := pgtest.Connect(t, url).Query(t.Context(), "EXPLAIN "+query, pgx.QueryExecModeSimpleProtocol)
	lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(t, err)
	return strings.Join(lines, "\n")
}

func refused(t *testing.T, url, statement, reason string) {
	t.Helper()
	_, err := pgtest.Connect(t, url).Exec(t.Context(), statement)
	require.ErrorContains(t, err, reason, statement)
}

func TestRangesAreCreatedSplitAndMovedUnderLoad(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Shared(t, 2)
	url := clustertest.InSchema(cluster.URL, cluster.NewSchema(t))
	pgtest.Exec(t, url, "CREATE TABLE r (k int PRIMARY KEY, n int NOT NULL)", "SELECT create_distributed_table('r', 'k', 'range')")
	refused(t, url, "INSERT INTO r VALUES (1, 0)", `no range of table "r" covers`)
	pgtest.Exec(t, url, "SELECT sherd_create_range('r', 0, 1000, 1), sherd_create_range('r', 1000, 2000, 2)", "INSERT INTO r SELECT i, 0 FROM generate_series(0, 1999) i")
	refused(t, url, "SELECT sherd_create_range('r', 1999, 3000)", "overlap")
	refused(t, url, "SELECT sherd_create_range('r', 5000, 4000)", "is empty")
	refused(t, url, "SELECT sherd_split_range('r', 1000)", "is empty")
	refused(t, url, "UPDATE r SET k = -1 WHERE k = 1", "covers")
	refused(t, url, "UPDATE pg_dist_shard SET shardmaxvalue = 1500 WHERE shardid = get_shard_id_for_distribution_column('r', 1000)", "no range covers")
	refused(t, url, "SELECT sherd_drop_shard(get_shard_id_for_distribution_column('r', 1))", "no range covers")
	for query, nodes := range map[string]int{"k < 1000": 1, "k <= 1000": 2, "k > 999 + 1": 1, "k BETWEEN 5 AND 10": 1, "k < 5 OR k > 1500": 2} {
		require.Equal(t, nodes, strings.Count(planOf(t, url, "SELECT * FROM r WHERE "+query), "Node "), query)
	}

	var done atomic.Bool
	var added atomic.Int64
	var clients sync.WaitGroup
	for client := range 3 {
		conn := pgtest.Connect(t, url)
		clients.Go(func() {
			for i := client; !done.Load(); i += 37 {
				tag, err := conn.Exec(t.Context(), "UPDATE r SET n = n + 1 WHERE k = $1", i%2000)
				var count int
				if !assert.NoError(t, err) || !assert.NoError(t, conn.QueryRow(t.Context(), "SELECT count(*) FROM r WHERE k >= 400 AND k < 900").Scan(&count)) {
					return
				}
				added.Add(1)
				assert.Equal(t, [2]int{1, 500}, [2]int{int(tag.RowsAffected()), count})
			}
		})
	}
	pgtest.Exec(t, url, "SELECT sherd_split_range('r', 500, 2)", "SELECT sherd_create_range('r', 2000, NULL)", "SELECT isolate_tenant_to_new_shard('r', 700)",
		"SELECT citus_move_shard_placement(get_shard_id_for_distribution_column('r', 700), 2, 1)",
		"SELECT citus_split_shard_by_split_points(get_shard_id_for_distribution_column('r', 1000), '{1200,1400}', '{1,2,1}')")
	done.Store(true)
	clients.Wait()
	const layout = "SELECT string_agg(range || nodeid, ' ' ORDER BY min_value::int, range DESC) FROM sherd_ranges WHERE table_name = 'r'::regclass AND max_value IS NOT NULL"
	require.Equal(t, "[0,500)1 [500,700)2 [700,700]1 (700,1000)2 [1000,1200]1 (1200,1400]2 (1400,2000)1", pgtest.Value(t, url, layout))
	require.Equal(t, fmt.Sprint("2000 ", added.Load()), pgtest.Value(t, url, "SELECT count(*) || ' ' || sum(n) FROM r"))

	// New bounds take rows to where they now belong.
	pgtest.Exec(t, url, `UPDATE pg_dist_shard SET shardminvalue = replace(shardminvalue, '500', '300'), shardmaxvalue = replace(shardmaxvalue, '500', '299')
		WHERE logicalrelid = 'r'::regclass`, "SELECT sherd_drop_shard(get_shard_id_for_distribution_column('r', 2000))")
	require.Equal(t, "200", pgtest.Value(t, url, "SELECT count(*) FROM r WHERE k >= 300 AND k < 500"))
	pgtest.Exec(t, url, "ALTER TABLE r ALTER k TYPE bigint", "BEGIN", "SELECT sherd_create_range('r', 2000, NULL)", "INSERT INTO r SELECT k + 5e9, 0 FROM r", "COMMIT",
		"SELECT sherd_split_range('r', 5000001000)")
	require.Contains(t, pgtest.Value(t, url, "SELECT string_agg(s, '') FROM sherd_distribution() s"), "'700'::text, '1000'::text, bounds => '()'")
}

func TestLoadsBecomeShards(t *testing.T) {
	t.Parallel()
	cluster := clustertest.New(t, 2, 1)
	url := cluster.URL
	conn := pgtest.Connect(t, url)
	pgtest.Exec(t, url, "CREATE ROLE loader; CREATE TABLE a (k int, v int CHECK (v > 0)); GRANT SELECT, INSERT ON a TO loader", "SELECT create_distributed_table('a', 'k', 'append')")
	load := func(options, lines string) error {
		_, err := conn.PgConn().CopyFrom(t.Context(), strings.NewReader(lines), "COPY a FROM STDIN (FORMAT csv"+options+")")
		return err
	}
	_, err := conn.Exec(t.Context(), "SET ROLE loader")
	require.NoError(t, err)
	for _, lines := range []string{"1,1\n9,1\n", "5,1\n20,1\n", "", "30,1\n"} {
		require.NoError(t, load("", lines))
	}
	require.ErrorContains(t, load("", "1,1\n2,0\n"), `relation "a" violates check constraint "a_v_check"`)
	empty := pgtest.Value(t, url, "SELECT master_create_empty_shard('a')")
	require.NoError(t, load(", append_to_shard "+empty, "40,1\n"))
	require.NoError(t, load(", append_to_shard "+empty, "50,1\n"))
	const shards = "SELECT string_agg(range, ' ' ORDER BY shardid) || ' on ' || count(DISTINCT nodeid) FROM sherd_ranges"
	require.Equal(t, "[1,9] [5,20] [30,30] [40,50] on 2", pgtest.Value(t, url, shards))
	require.Equal(t, 2, strings.Count(planOf(t, url, "SELECT * FROM a WHERE k = 7"), " on load_"))
	refused(t, url, "UPDATE a SET k = 100", "beyond the bounds")
	refused(t, url, "CREATE UNIQUE INDEX ON a (k)", "cannot have a primary key")
	refused(t, url, "ALTER TABLE a ADD id serial", "anything but a constant")
	refused(t, url, "ALTER TABLE a ALTER k TYPE numeric", "key's type")
	refused(t, url, "ALTER TABLE a ADD CHECK (k > 5) NOT VALID", "NOT VALID")
	pgtest.Exec(t, url, "ALTER TABLE a ADD w int DEFAULT 7", "ALTER TABLE ONLY a DROP w", "ALTER TABLE a ADD w int", "CREATE ROLE stranger")
	require.Equal(t, "0", pgtest.Value(t, url, "SELECT count(w) FROM a"))
	var seen int
	_, err = conn.Exec(t.Context(), "RESET ROLE; SET ROLE stranger")
	require.NoError(t, err)
	require.NoError(t, conn.QueryRow(t.Context(), "SELECT count(shardminvalue) FROM pg_dist_shard").Scan(&seen))
	require.Zero(t, seen)
	pgtest.Exec(t, url, "ALTER TABLE a DROP w")

	pgtest.Exec(t, url, "INSERT INTO a VALUES (3, 1)", "BEGIN", "SELECT sherd_drop_old_shards('a', 100)", "ROLLBACK")
	require.Equal(t, "1", pgtest.Value(t, url, "SELECT sherd_drop_old_shards('a', 20)"))
	const rows = "SELECT string_agg(k::text, ' ' ORDER BY k) FROM a"
	require.Equal(t, "3 5 20 30 40 50", pgtest.Value(t, url, rows))
	pgtest.Exec(t, url, "SELECT citus_move_shard_placement(shardid, nodeid, 3 - nodeid) FROM sherd_ranges WHERE min_value = '5'")
	spare, err := pgx.ParseConfig(cluster.SpareURLs[0])
	require.NoError(t, err)
	pgtest.Exec(t, url, fmt.Sprintf("SELECT citus_add_node('%s', %d)", spare.Host, spare.Port))
	for _, call := range []string{"citus_drain_node", "citus_remove_node"} {
		pgtest.Exec(t, url, "SELECT "+call+"(nodename, nodeport) FROM pg_dist_node WHERE nodeid = 1")
	}
	require.Equal(t, "[5,20] [30,30] [40,50] on 2", pgtest.Value(t, url, shards))
	require.Equal(t, "3 5 20 30 40 50", pgtest.Value(t, url, rows))
	pgtest.Exec(t, url, "TRUNCATE a")
	require.Equal(t, "0", pgtest.Value(t, url, "SELECT count(*) FROM pg_dist_shard"))
}
