package rebalance_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

func TestColumnAddedJustBeforeACopyAhead(t *testing.T) {
	r := shared(t)
	r.run("CREATE TABLE big (k int, n int); INSERT INTO big SELECT 1, generate_series(1, 20000)",
		"SELECT create_distributed_table('big', 'k', colocate_with => 'none')", "SELECT isolate_tenant_to_new_shard('big', 1)")
	// This holds the move up once it has read the table's definition, and before it has locked it.
	target := r.WorkerURLs[2-r.nodeOf("big", 1)]
	holder := r.connect(target)
	run(t, holder, "BEGIN", `UPDATE pg_proc SET procost = procost WHERE proname LIKE 'owned\_%'`)
	moved := later(r.connect(r.URL), moveKey("big", 1))
	await(t, "the move waits", func() bool {
		return pgtest.Value(t, target, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'transactionid' AND application_name = 'sherd move'") == "1"
	})
	r.run("ALTER TABLE big ADD v int DEFAULT 5; ALTER TABLE big ALTER v DROP DEFAULT")
	run(t, holder, "ROLLBACK")
	require.NoError(t, <-moved)
	require.Equal(t, "100000", value(t, holder, "SELECT sum(v) FROM big"))
	r.requireTidy(r.WorkerURLs...)
}
