package admin_test

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

// at returns a node's host and port as arguments.
func at(t *testing.T, nodeURL string) string {
	u := parse(t, nodeURL)
	return fmt.Sprintf("'%s', %s", u.Hostname(), u.Port())
}

func TestNodesComeAndGo(t *testing.T) {
	c := clustertest.New(t, 2, 1)
	conn, first, second, spare := pgtest.Connect(t, c.URL), at(t, c.WorkerURLs[0]), at(t, c.WorkerURLs[1]), at(t, c.SpareURLs[0])
	run(t, conn, `CREATE TABLE r (id int PRIMARY KEY); CREATE TABLE a (k int PRIMARY KEY, r int REFERENCES r); CREATE TABLE b (k int REFERENCES a);
		SELECT create_reference_table('r'), create_distributed_table('a', 'k'), create_distributed_table('b', 'k');
		INSERT INTO r VALUES (1); INSERT INTO a SELECT i, 1 FROM generate_series(1, 100) i; INSERT INTO b SELECT k FROM a;
		SET citus.enable_schema_based_sharding = on;
		CREATE SCHEMA s1 CREATE TABLE t (n int); CREATE SCHEMA s2 CREATE TABLE t (n int); CREATE SCHEMA s3;
		INSERT INTO s1.t VALUES (1); INSERT INTO s2.t VALUES (2)`)
	shardIDs := value(t, conn, "SELECT array_agg(shardid ORDER BY shardid) FROM pg_dist_shard")
	check := func(shards string) {
		t.Helper()
		require.Equal(t, shards, value(t, conn, `SELECT array_agg(n ORDER BY n) FROM (
			SELECT count(*) FROM citus_shards WHERE table_name = 'a'::regclass GROUP BY nodeport) s (n)`))
		require.Equal(t, "5050 7 3", value(t, conn, `SELECT concat_ws(' ', (SELECT sum(k) FROM a JOIN b USING (k) JOIN r ON id = r),
			(SELECT k FROM b WHERE k = 7), (SELECT x.n + y.n FROM s1.t x, s2.t y))`))
		require.Equal(t, shardIDs, value(t, conn, "SELECT array_agg(shardid ORDER BY shardid) FROM pg_dist_shard"))
	}

	id := value(t, conn, "SELECT citus_add_inactive_node("+spare+")")
	require.Equal(t, "f", value(t, conn, "SELECT isactive FROM pg_dist_node WHERE nodeid = "+id))
	require.Equal(t, id, value(t, conn, "SELECT master_activate_node("+spare+")"))
	check("{16,16}")
	run(t, conn, "SELECT rebalance_table_shards()")
	check("{10,11,11}")

	require.Equal(t, pgerrcode.ObjectNotInPrerequisiteState, failure(t, conn, "SELECT citus_remove_node("+first+")").Code)
	run(t, conn, "SELECT citus_drain_node("+first+")")
	check("{16,16}")
	require.Equal(t, "0", pgtest.Value(t, c.WorkerURLs[0], "SELECT count(*) FROM a"))
	c.KillNode(t, c.WorkerURLs[0])
	run(t, conn, "SELECT citus_disable_node("+first+")")
	run(t, conn, "INSERT INTO r VALUES (2); ALTER TABLE a ADD note text")
	require.Equal(t, "f", value(t, conn, "SELECT isactive FROM pg_dist_node WHERE (nodename, nodeport) = ("+first+")"))
	run(t, conn, "SELECT citus_remove_node("+first+")")
	require.Equal(t, "2", value(t, conn, "SELECT count(*) FROM master_get_active_worker_nodes()"))
	require.Equal(t, pgerrcode.NoDataFound, failure(t, conn, "SELECT citus_remove_node("+first+")").Code)

	c.StartNode(t, c.WorkerURLs[0])
	pgtest.Exec(t, c.WorkerURLs[0], "CREATE TABLE mine (n int)")
	require.Contains(t, failure(t, conn, "SELECT citus_add_node("+first+")").Message, "after it left")
	// The cluster that this one was restored from may still keep rows there.
	pgtest.Exec(t, c.WorkerURLs[0], "DROP TABLE mine; UPDATE pg_trigger SET tgenabled = 'D' WHERE tgrelid = 'b'::regclass; INSERT INTO b VALUES (1)")
	require.Contains(t, failure(t, conn, "SELECT citus_add_node("+first+")").Message, "holds rows of table public.b")
	pgtest.Exec(t, c.WorkerURLs[0], "DELETE FROM b")
	run(t, conn, "SELECT citus_add_node("+first+")")
	require.Equal(t, "2", pgtest.Value(t, c.WorkerURLs[0], "SELECT count(*) FROM r"))
	run(t, conn, "SELECT rebalance_table_shards()")
	check("{10,11,11}")

	run(t, conn, "SELECT citus_set_node_property("+second+", 'shouldhaveshards', false)")
	run(t, conn, "SELECT rebalance_table_shards('b')")
	check("{16,16}")
}

func TestUpdateNode(t *testing.T) {
	c := clustertest.New(t, 1, 1)
	conn, port := pgtest.Connect(t, c.URL), parse(t, c.WorkerURLs[0]).Port()
	run(t, conn, "CREATE TABLE a (k int); SELECT create_distributed_table('a', 'k'); INSERT INTO a VALUES (1)")
	require.Contains(t, failure(t, conn, "SELECT citus_update_node(1, "+at(t, c.SpareURLs[0])+")").Message, "is not node 1")
	c.KillNode(t, c.SpareURLs[0])
	run(t, conn, "BEGIN; SELECT citus_update_node(1, "+at(t, c.SpareURLs[0])+", true, 10); ROLLBACK")
	require.Equal(t, "1", value(t, conn, "SELECT k FROM a"))

	run(t, conn, "SELECT citus_add_secondary_node('localhost', "+port+", "+at(t, c.WorkerURLs[0])+")")
	require.Equal(t, "{primary,secondary}", value(t, conn, "SELECT array_agg(noderole) FROM pg_dist_node WHERE groupid = 1"))
	run(t, conn, "SELECT citus_update_node(1, 'localhost', "+port+")")
	require.Equal(t, "{localhost}", value(t, conn, "SELECT array_agg(nodename) FROM pg_dist_node WHERE groupid = 1"))
	require.Equal(t, "1", value(t, conn, "SELECT k FROM a"))
}

func TestManagementNeedsPrivileges(t *testing.T) {
	c := clustertest.Shared(t, 2)
	schema := c.NewSchema(t)
	role, worker := schema+"_guest", at(t, c.WorkerURLs[0])
	run(t, pgtest.Connect(t, clustertest.InSchema(c.URL, schema)), fmt.Sprintf(`CREATE ROLE %s LOGIN PASSWORD 'guest'; GRANT ALL ON SCHEMA %s TO %[1]s;
		CREATE TABLE theirs (k int); CREATE TABLE loose (k int); GRANT ALL ON theirs, loose TO %[1]s;
		SELECT create_distributed_table('theirs', 'k', colocate_with => 'none')`, role, schema))
	asGuest := parse(t, c.URL)
	asGuest.User = url.UserPassword(role, "guest")
	guest := pgtest.Connect(t, clustertest.InSchema(asGuest.String(), schema))
	run(t, guest, `CREATE TABLE mine (k int); SELECT create_distributed_table('mine', 'k', colocate_with => 'theirs'); INSERT INTO mine VALUES (1), (2), (3)`)
	for _, call := range []string{
		"create_distributed_table('loose', NULL)", "create_reference_table('loose')", "citus_add_local_table_to_metadata('loose')",
		"undistribute_table('theirs')", "alter_distributed_table('theirs', shard_count => 3)", "update_distributed_table_colocation('theirs', 'none')",
		"alter_distributed_table('mine', shard_count => 3, cascade_to_colocated => true)", "rebalance_table_shards('theirs')",
		"citus_schema_distribute('" + schema + "')", "citus_schema_undistribute('" + schema + "')", "rebalance_table_shards()",
		"citus_add_node(" + worker + ")", "master_add_inactive_node(" + worker + ")", "citus_activate_node(" + worker + ")",
		"citus_add_secondary_node(" + worker + ", " + worker + ")", "citus_disable_node(" + worker + ")", "citus_remove_node(" + worker + ")",
		"citus_drain_node(" + worker + ")", "citus_update_node(1, " + worker + ")", "citus_set_coordinator_host(" + worker + ")",
		"citus_set_node_property(" + worker + ", 'shouldhaveshards', false)", "replicate_reference_tables()", "run_command_on_workers('SELECT 1')",
	} {
		require.Equal(t, pgerrcode.InsufficientPrivilege, failure(t, guest, "SELECT "+call).Code, call)
	}
	run(t, guest, "SELECT alter_distributed_table('mine', shard_count => 3, cascade_to_colocated => false)")
	require.Equal(t, "6", value(t, guest, "SELECT sum(k) FROM mine"))
}

func TestExtensionIsListedOnceCreated(t *testing.T) {
	conn, _, _ := connect(t)
	const version = "SELECT max(extversion) FROM pg_extension WHERE extname = 'citus'"
	run(t, conn, "BEGIN; CREATE EXTENSION IF NOT EXISTS citus; CREATE EXTENSION IF NOT EXISTS citus; COMMENT ON EXTENSION citus IS 'x'")
	require.Equal(t, "14.0-1", value(t, conn, version))
	run(t, conn, "ALTER EXTENSION citus UPDATE; DROP EXTENSION citus CASCADE")
	require.Empty(t, value(t, conn, version))
	run(t, conn, "COMMIT")
}

func TestNewNodeTakesWhatADumpAloneCannotRestore(t *testing.T) {
	c := clustertest.New(t, 0, 1)
	conn := pgtest.Connect(t, c.URL)
	run(t, conn, `CREATE TABLE rates (n int); INSERT INTO rates VALUES (3); SELECT create_reference_table('rates');
		CREATE FUNCTION scaled(k int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT k * n FROM rates';
		CREATE TABLE a (k int, g int GENERATED ALWAYS AS (scaled(k)) STORED);
		CREATE ROLE monitor; GRANT SELECT ON citus_tables TO monitor; REVOKE EXECUTE ON FUNCTION citus_version() FROM PUBLIC;
		CREATE EXTENSION citus`)
	run(t, conn, "DO $$ BEGIN EXECUTE 'CREATE TABLE b (k int)'; PERFORM create_distributed_table('b', 'k'); INSERT INTO b VALUES (1); END $$")
	run(t, conn, "SELECT citus_add_node("+at(t, c.SpareURLs[0])+")")
	run(t, conn, "SELECT create_distributed_table('a', 'k', colocate_with => 'none'); INSERT INTO a VALUES (2)")
	require.Equal(t, "6", pgtest.Value(t, c.SpareURLs[0], "SELECT g FROM a"))
	require.Equal(t, "t", pgtest.Value(t, c.SpareURLs[0], "SELECT proconfig IS NULL FROM pg_proc WHERE proname = 'scaled'"))
	require.Equal(t, "1", value(t, conn, "SELECT k FROM b"))
}
