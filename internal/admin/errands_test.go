package admin_test

import (
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestRunCommand(t *testing.T) {
	conn, _, _ := connect(t)
	run(t, conn, `CREATE TABLE a (k int); CREATE TABLE r (k int); SELECT create_distributed_table('a', 'k', shard_count => 6), create_reference_table('r');
		INSERT INTO a SELECT generate_series(1, 100); INSERT INTO r VALUES (1)`)
	for query, want := range map[string]string{
		"SELECT array_agg(result = nodeport::text) FROM run_command_on_workers('SHOW port')":                                                               "{t,t}",
		"SELECT sum(result::int) || ' ' || count(*) FROM run_command_on_all_nodes('SELECT count(*) FROM a')":                                               "100 3",
		"SELECT array_agg(c ORDER BY n) FROM generate_series(1, 2) n, run_command_on_coordinator('SELECT ' || n) c":                                        `{"(0,t,1)","(0,t,2)"}`,
		"SELECT DISTINCT concat(success, result) FROM run_command_on_all_nodes('SELECT 1 / 0')":                                                            "fERROR:  division by zero",
		"SELECT DISTINCT concat(success, result) FROM run_command_on_workers('SELECT 1, 2')":                                                               "fexpected a single column in query result",
		"SELECT DISTINCT concat(success, result) FROM run_command_on_workers('VACUUM a')":                                                                  "tVACUUM",
		"SELECT bool_or(success) FROM run_command_on_all_nodes('COMMIT')":                                                                                  "f",
		"SELECT sum(result::int) || ' ' || count(*) FROM run_command_on_shards('a', 'SELECT count(*) FROM %s')":                                            "100 6",
		"SELECT array_agg(result) FROM run_command_on_placements('r', $$SELECT count(*) FROM %s$$)":                                                        "{1,1,1}",
		"SELECT count(*) FILTER (WHERE result) FROM citus_check_cluster_node_health()":                                                                     "9",
		"SELECT array_agg(citus_check_connection_to_node(nodename, nodeport)) FROM pg_dist_node":                                                           "{t,t,t}",
		"SELECT count(DISTINCT nodeid) FROM citus_stat_activity":                                                                                           "3",
		"SELECT shardid = get_shard_id_for_distribution_column('a', 7) FROM run_command_on_shards('a', 'SELECT k FROM %s WHERE k = 7') WHERE result = '7'": "t",
	} {
		require.Equal(t, want, value(t, conn, query), query)
	}
	require.Equal(t, pgerrcode.FeatureNotSupported, failure(t, conn, "SELECT run_command_on_shards('a', $$SELECT pg_table_size('%s')$$)").Code)

	// What Rails's execute_on_all_nodes sends must neither wait for its own transaction nor end it.
	run(t, conn, "BEGIN; CREATE TYPE mood AS ENUM ('sad')")
	require.Equal(t, `ERROR:  type "mood" already exists`, value(t, conn, "SELECT DISTINCT result FROM run_command_on_workers($$CREATE TYPE mood AS ENUM ('sad')$$)"))
	run(t, conn, "SELECT run_command_on_all_nodes('SET work_mem = 77'); ALTER TABLE a ADD m mood; COMMIT")
	require.NotEqual(t, "77kB", value(t, conn, "SELECT current_setting('work_mem') FROM a WHERE k = 1 AND m IS NULL"))
}

func TestGlobalPids(t *testing.T) {
	c := clustertest.Shared(t, 2)
	url := clustertest.InSchema(c.URL, c.NewSchema(t))
	holder, waiter, watcher := pgtest.Connect(t, url), pgtest.Connect(t, url), pgtest.Connect(t, url)
	run(t, holder, "CREATE TABLE a (k int, n int); SELECT create_distributed_table('a', 'k'); INSERT INTO a VALUES (1, 0)")
	run(t, holder, "BEGIN; UPDATE a SET n = 1 WHERE k = 1")
	done := make(chan error, 1)
	go func() {
		_, err := waiter.Exec(t.Context(), "UPDATE a SET n = 2 WHERE k = 1")
		done <- err
	}()
	for value(t, watcher, "SELECT count(*) FROM citus_lock_waits JOIN citus_stat_activity ON global_pid = waiting_gpid WHERE waiting_nodeid > 0") == "0" {
		time.Sleep(10 * time.Millisecond)
	}
	require.Equal(t, "t", value(t, watcher, "SELECT pg_cancel_backend(waiting_gpid) FROM citus_lock_waits"))
	require.ErrorContains(t, <-done, pgerrcode.QueryCanceled)
	var signalled bool
	require.NoError(t, watcher.QueryRow(t.Context(), "SELECT pg_terminate_backend($1)", 1).Scan(&signalled))
	require.False(t, signalled)
}

func TestSettings(t *testing.T) {
	conn, _, _ := connect(t)
	require.Equal(t, "32", value(t, conn, "SHOW citus.shard_count"))
	run(t, conn, "BEGIN; SET LOCAL citus.multi_shard_modify_mode TO 'sequential'")
	var mode string
	require.NoError(t, conn.QueryRow(t.Context(), "SHOW citus.multi_shard_modify_mode").Scan(&mode))
	require.Equal(t, "sequential", mode)
	run(t, conn, "COMMIT")
	require.Equal(t, "parallel", value(t, conn, "SHOW citus.multi_shard_modify_mode"))
	require.Equal(t, pgerrcode.InvalidParameterValue, failure(t, conn, "SET citus.shard_count = 64001").Code)
	run(t, conn, "SET citus.shard_replication_factor = 2; CREATE TABLE a (k int)")
	require.Equal(t, pgerrcode.FeatureNotSupported, failure(t, conn, "SELECT create_distributed_table('a', 'k')").Code)
}
