package rebalance_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/progress"
)

func TestRebalancer(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t, 1, 1)
	r := newRig(t, c)
	// One of the eight shards is as large as all the others together.
	r.run(`CREATE TABLE a (k int, v text); CREATE TABLE b (k int); SELECT create_distributed_table('a', 'k', shard_count => 8), create_distributed_table('b', 'k', shard_count => 8);
		INSERT INTO a SELECT i, repeat('x', 100) FROM generate_series(1, 4000) i; INSERT INTO a SELECT 1, repeat('x', 100) FROM generate_series(1, 3000)`,
		"SELECT citus_add_node("+at(t, c.SpareURLs[0])+")")
	large := r.value("SELECT get_shard_id_for_distribution_column('a', 1)")
	plan := func(args string) string {
		return r.value("SELECT count(*) || ' ' || count(*) FILTER (WHERE shardid = %s) FROM get_rebalance_table_shards_plan(%s) WHERE table_name = 'a'::regclass", large, args)
	}
	require.Equal(t, "4 0", plan("rebalance_strategy => 'by_shard_count'"), "the smallest shards move")
	require.Equal(t, "4 0", plan(""))
	require.Equal(t, "2 0", plan("threshold => 0.55"))
	require.Equal(t, "1 0", plan("'b', max_shard_moves => 1"))
	require.Equal(t, "0 0", plan("drain_only => true"))
	require.Equal(t, "1 1", plan(fmt.Sprintf("excluded_shard_list => ARRAY(SELECT shardid FROM pg_dist_shard WHERE logicalrelid = 'a'::regclass AND shardid <> %s)", large)))
	r.run("SET citus.rebalancer_by_disk_size_base_cost = 0")
	require.Equal(t, "1 1", plan(""))

	r.run(fmt.Sprintf(`CREATE FUNCTION by_id(node int) RETURNS real RETURN 2 * node - 1;
		CREATE FUNCTION apart(shard bigint, node int) RETURNS boolean RETURN (shard = %s) = (node = 2);
		SELECT citus_add_rebalance_strategy('roomy', 'citus_shard_cost_1', 'by_id', 'citus_shard_allowed_on_node_true', 0),
			citus_add_rebalance_strategy('apart', 'citus_shard_cost_by_disk_size', 'citus_node_capacity_1', 'apart', 0)`, large))
	require.Equal(t, "6 0", plan("rebalance_strategy => 'roomy'"))
	require.Equal(t, "1 1", plan("rebalance_strategy => 'apart'"))
	requireCode(t, pgerrcode.InvalidParameterValue, try(r.conn, "SELECT citus_add_rebalance_strategy('bad', 'by_id', 'by_id', 'apart', 0)"))
	requireCode(t, pgerrcode.NullValueNotAllowedDataException, try(r.conn, `CREATE FUNCTION unknown(bigint) RETURNS real RETURN NULL::real;
		SELECT citus_add_rebalance_strategy('vague', 'unknown', 'by_id', 'apart', 0); SELECT get_rebalance_table_shards_plan(rebalance_strategy => 'vague')`))
	requireCode(t, pgerrcode.UndefinedObject, try(r.conn, "SELECT citus_rebalance_start('none')"))
	requireCode(t, pgerrcode.ObjectNotInPrerequisiteState, try(r.conn, "SELECT citus_rebalance_stop()"))
	requireCode(t, pgerrcode.InvalidParameterValue, try(r.conn, "SET LOCAL sherd.move_rate = 'fast'; SELECT citus_rebalance_start()"))
	requireCode(t, pgerrcode.FeatureNotSupported, try(r.conn, "SELECT citus_rebalance_start(); SELECT citus_rebalance_wait()"))

	// At this rate it stands still after its first slice.
	r.run("SELECT citus_set_default_rebalance_strategy('roomy')", "SET sherd.move_rate = '10 bytes'")
	job := r.value("SELECT citus_rebalance_start()")
	await(t, "rows have moved", func() bool {
		return r.value("SELECT (details -> 'rows_moved')::int > 0 FROM citus_rebalance_status()") == "t"
	})
	require.Equal(t, "running 1 t", r.value(`SELECT concat_ws(' ', state, details #> '{task_state_counts,done}',
		(details -> 'bytes_moved')::int > 40000 AND (details -> 'progress')::float8 BETWEEN 0.1 AND 0.25 AND details ->> 'seconds_left' IS NOT NULL) FROM citus_job_status(%s)`, job))
	require.Equal(t, `"running"`, r.value("SELECT details #> '{tasks,0,state}' FROM citus_job_status(%s)", job))
	require.Equal(t, "12 2", r.value("SELECT count(*) || ' ' || count(*) FILTER (WHERE progress = 2) FROM get_rebalance_progress()"))
	requireCode(t, pgerrcode.ObjectInUse, try(r.conn, "SELECT citus_rebalance_start()"))
	r.run("SELECT citus_rebalance_stop()", "SELECT citus_job_wait("+job+")")
	require.Equal(t, `{"done": 1, "cancelled": 5}`, r.value("SELECT details -> 'task_state_counts' FROM citus_rebalance_status() WHERE state = 'cancelled'"))
	requireCode(t, pgerrcode.ObjectNotInPrerequisiteState, try(r.conn, "SELECT citus_job_wait("+job+", 'finished')"))

	var shown strings.Builder
	require.NoError(t, progress.Rebalance(t.Context(), c.URL, progress.Options{Rate: "50MB"}, &shown))
	require.Regexp(t, `\[#+\] 100%  [\d,]+ rows, \d+ KiB\n$`, shown.String())
	r.run("RESET sherd.move_rate")
	require.Equal(t, "0 0", plan(""))
	require.Empty(t, r.value("SELECT citus_rebalance_start()"))
	// With no worker to take them, the shards go to the home node.
	r.run("SELECT citus_set_default_rebalance_strategy('by_disk_size')", "SELECT citus_drain_node("+at(t, c.SpareURLs[0])+")", "SELECT citus_drain_node("+at(t, c.WorkerURLs[0])+")")
	require.Equal(t, "7000", value(t, r.connect(c.HomeURL), "SELECT count(*) FROM a"))
	r.run("SELECT citus_set_node_property("+at(t, c.SpareURLs[0])+", 'shouldhaveshards', true)", "SELECT rebalance_table_shards('a')")
	require.Equal(t, "7000", value(t, r.connect(c.SpareURLs[0]), "SELECT count(*) FROM a"))
	r.requireTidy(c.WorkerURLs[0], c.SpareURLs[0])
}
