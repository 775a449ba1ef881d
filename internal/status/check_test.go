package status

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/banktest"
	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

func TestCheckFindsDamageAndNothingElse(t *testing.T) {
	c := clustertest.New(t, 2, 0)
	conn := pgtest.Connect(t, c.URL)
	problems := func() (all []string) {
		found, err := Check(t.Context(), conn)
		require.NoError(t, err)
		for _, p := range found.Problems {
			all = append(all, fmt.Sprint(p.Object, " on ", p.Node, ": ", p.Problem))
		}
		return all
	}
	bank := banktest.Open(t, banktest.Config{Accounts: 600}, c.URL)
	pgtest.Exec(t, c.URL, "CREATE TABLE own (k int)", "CREATE TABLE plain (k int, n int)", "SELECT create_distributed_table('plain', 'k')", "CREATE INDEX by_n ON plain (n)",
		"CREATE FUNCTION clocks() RETURNS text LANGUAGE sql AS 'SELECT concat(NOW( ), pg_catalog.transaction_timestamp(), current_date, LocalTime (2))'",
		"SELECT citus_set_node_property(nodename, nodeport, 'shouldhaveshards', true) FROM pg_dist_node WHERE nodeid = 0", "SELECT citus_rebalance_start()")
	for range 8 {
		require.Empty(t, problems())
		bank.AwaitProgress(3)
	}
	bank.Close()
	pgtest.Exec(t, c.URL, "SELECT citus_rebalance_wait()")

	pgtest.Exec(t, c.WorkerURLs[1], "SET session_replication_role = replica", "ALTER TABLE plain DISABLE TRIGGER ALL; ALTER TABLE branches DISABLE TRIGGER ALL; ALTER TABLE own DISABLE TRIGGER ALL",
		"INSERT INTO plain VALUES ("+pgtest.Value(t, c.URL, `SELECT min(k) FROM generate_series(1, 99) k, pg_dist_placement
			WHERE shardid = get_shard_id_for_distribution_column('plain', k) AND groupid = 1`)+")",
		"INSERT INTO own VALUES (1), (2)", "UPDATE branches SET visits = -1 WHERE id = 0", "DROP INDEX by_n", "ALTER TABLE plain ALTER n SET DEFAULT 1")
	require.Equal(t, []string{
		"public.branches on 2: it differs from the home node's: 5 rows here, and 5 there",
		"public.own on 2: 2 of its rows here belong on another node", "public.plain on 2: 1 of its rows here belong on another node",
		"column n of public.plain on 2: it differs from the home node's", "index public.by_n on 2: it is missing",
	}, problems())
}
