package catalog_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sherd/internal/catalog"
	"sherd/internal/clustertest"
	"sherd/internal/node"
	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

func TestAMapFromItsChangesEqualsAWholeOne(t *testing.T) {
	cluster := clustertest.Shared(t, 2)
	pools, err := node.NewPools(cluster.HomeURL)
	require.NoError(t, err)
	defer pools.Close()
	home, err := pools.Home().AcquireService(pools.Service().Database)
	require.NoError(t, err)
	defer home.Release()
	load := func(older *catalog.Map) *catalog.Map {
		m, err := catalog.LoadMap(home, pools, older)
		require.NoError(t, err)
		return m
	}
	r, conn, maps := rand.New(rand.NewPCG(1, 2)), pgtest.Connect(t, cluster.URL), []*catalog.Map{load(nil)}
	changes := []string{
		"CREATE TABLE t%d (k int); SELECT create_distributed_table('t%[1]d', 'k', shard_count => 2)",
		"CREATE TABLE t%d (k int); SELECT create_distributed_table('t%[1]d', 'k', 'range'); SELECT sherd_create_range('t%[1]d', 1, 5)",
		"CREATE TABLE t%d (k int); SELECT create_reference_table('t%[1]d')",
		"CREATE SCHEMA s%d; SELECT citus_schema_distribute('s%[1]d'); CREATE TABLE s%[1]d.t (k int)",
		"DROP TABLE t%d", "DROP SCHEMA s%d CASCADE", "SELECT undistribute_table('t%d')",
		"SELECT alter_distributed_table('t%d', shard_count => 3)", "SELECT isolate_tenant_to_new_shard('t%d', 3, 'CASCADE')",
		"SELECT citus_move_shard_placement(min(shardid), 1, 2) FROM pg_dist_shard WHERE logicalrelid = 't%d'::regclass",
	}
	for done := 0; done < 30; {
		if _, err := conn.Exec(t.Context(), fmt.Sprintf(changes[r.IntN(len(changes))], r.IntN(4))); err != nil {
			continue // it does not fit the table as it is
		}
		if done++; done%8 == 0 {
			require.NoError(t, maps[len(maps)-2].ClearChanges(home))
		}
		whole, previous := load(nil), load(maps[len(maps)-1])
		for _, m := range []*catalog.Map{previous, load(maps[r.IntN(len(maps))])} {
			require.Equal(t, catalog.Contents(whole), catalog.Contents(m))
		}
		maps = append(maps, previous)
	}
	require.Eventually(t, func() bool {
		require.NoError(t, load(nil).ClearChanges(home))
		return pgtest.Value(t, cluster.HomeURL, "SELECT count(*) FROM sherd.map_edits") == "1"
	}, 10*time.Second, 50*time.Millisecond)
}
