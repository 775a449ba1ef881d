package ddl_test

import (
	"fmt"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func nodeURLs(c *clustertest.Cluster) []string { return append([]string{c.HomeURL}, c.WorkerURLs...) }

// onEachNode returns a query's value on each node, the home node first.
func onEachNode(t *testing.T, c *clustertest.Cluster, query string) (values []string) {
	t.Helper()
	for _, node := range nodeURLs(c) {
		values = append(values, pgtest.Value(t, node, query))
	}
	return values
}

func changeURL(t *testing.T, base string, change func(*url.URL)) string {
	t.Helper()
	u, err := url.Parse(base)
	require.NoError(t, err)
	change(u)
	return u.String()
}

func inDatabase(t *testing.T, base, name string) string {
	t.Helper()
	return changeURL(t, base, func(u *url.URL) { u.Path = "/" + name })
}

func asRole(t *testing.T, base, name, password string) string {
	t.Helper()
	return changeURL(t, base, func(u *url.URL) { u.User = url.UserPassword(name, password) })
}

func TestFailedConcurrentIndexIsRepairedByDropAndRetry(t *testing.T) {
	c := clustertest.Shared(t, 2)
	schema := c.NewSchema(t)
	inSchema := clustertest.InSchema(c.URL, schema)
	pgtest.Exec(t, inSchema, "CREATE TABLE t (k int, copy bool)", "SELECT create_distributed_table('t', 'k')",
		"INSERT INTO t SELECT generate_series(1, 30), false")
	run := session(t, inSchema)
	valid := fmt.Sprintf("SELECT coalesce(string_agg(indisvalid::text, ' '), '') FROM pg_index WHERE indrelid = '%s.t'::regclass", schema)
	// The duplicate is put on each node that has rows in turn.
	for _, key := range onEachNode(t, c, fmt.Sprintf("SELECT coalesce(min(k), 1)::text FROM %s.t", schema)) {
		pgtest.Exec(t, inSchema, "INSERT INTO t VALUES ("+key+", true)")
		require.Equal(t, "23505", run("CREATE UNIQUE INDEX CONCURRENTLY ON t (k)").Code)
		require.Equal(t, "false", pgtest.Value(t, c.URL, valid))
		const duplicate = "BEGIN; INSERT INTO t SELECT generate_series(1, 30), true; ROLLBACK"
		pgtest.Exec(t, inSchema, duplicate)
		require.NotEmpty(t, run("REINDEX INDEX t_k_idx").Code)
		require.Equal(t, "false", pgtest.Value(t, c.URL, valid))
		pgtest.Exec(t, inSchema, duplicate, "DELETE FROM t WHERE copy", "REINDEX INDEX t_k_idx")
		require.Equal(t, []string{"true", "true", "true"}, onEachNode(t, c, valid))
		require.Equal(t, "23505", run("INSERT INTO t VALUES ("+key+")").Code)
		pgtest.Exec(t, inSchema, "DROP INDEX t_k_idx", "CREATE UNIQUE INDEX CONCURRENTLY ON t (k)")
		require.Equal(t, []string{"true", "true", "true"}, onEachNode(t, c, valid))
		pgtest.Exec(t, inSchema, "DROP INDEX CONCURRENTLY t_k_idx")
	}
}

func TestLockReachesWorkersOnlyForTheirRows(t *testing.T) {
	c := clustertest.Shared(t, 2)
	schema := c.NewSchema(t)
	inSchema := clustertest.InSchema(c.URL, schema)
	pgtest.Exec(t, inSchema, "CREATE TABLE near (k int)", "CREATE TABLE far (k int)", "SELECT create_distributed_table('far', 'k')",
		"CREATE VIEW window_on_far AS TABLE far")
	run := session(t, inSchema)
	locked := fmt.Sprintf(`SELECT coalesce(string_agg(relname, ' ' ORDER BY relname), '') FROM pg_locks JOIN pg_class c ON c.oid = relation
		WHERE mode = 'ShareLock' AND relkind = 'r' AND relnamespace = '%s'::regnamespace`, schema)
	run("BEGIN")
	require.Equal(t, "LOCK TABLE", run("LOCK near, window_on_far IN SHARE MODE").Tag)
	require.Equal(t, []string{"far near", "far", "far"}, onEachNode(t, c, locked))
	run("ROLLBACK")
}

func TestPasswordHasOneVerifier(t *testing.T) {
	c := clustertest.Shared(t, 2)
	schema := c.NewSchema(t)
	pgtest.Exec(t, clustertest.InSchema(c.URL, schema), "CREATE ROLE password LOGIN PASSWORD 'it''s first'",
		"CREATE TABLE t (k int)", "SELECT create_distributed_table('t', 'k')", "INSERT INTO t SELECT generate_series(1, 9)",
		"GRANT USAGE ON SCHEMA "+schema+" TO password", "GRANT SELECT ON t TO password")
	requireLogin := func(password string) {
		t.Helper()
		require.Len(t, slices.Compact(onEachNode(t, c, "SELECT rolpassword FROM pg_authid WHERE rolname = 'password'")), 1)
		require.Equal(t, "9", pgtest.Value(t, asRole(t, c.URL, "password", password), "SELECT count(*)::text FROM "+schema+".t"))
	}
	requireLogin("it's first")

	own := session(t, asRole(t, c.URL, "password", "it's first"))
	require.Equal(t, "ALTER ROLE", own("ALTER ROLE CURRENT_USER ENCRYPTED PASSWORD $$second$$").Tag)
	require.Equal(t, `[["9"]]`, own("SELECT count(*) FROM "+schema+".t").Rows)
	requireLogin("second")

	pgtest.Exec(t, c.URL, "BEGIN", "ALTER ROLE password PASSWORD 'third'", "ROLLBACK", "ALTER ROLE password SET work_mem = '7MB'")
	requireLogin("second")
	require.Equal(t, "7MB", pgtest.Value(t, asRole(t, c.URL, "password", "second"), "SELECT DISTINCT current_setting('work_mem') FROM "+schema+".t"))
}

func TestDatabaseLifeCycle(t *testing.T) {
	c := clustertest.Shared(t, 2)
	run := session(t, c.URL)
	listed := "SELECT coalesce(string_agg(datname, ' ' ORDER BY datname), '') FROM pg_database WHERE datname ~ '^shop'"
	pgtest.Exec(t, c.URL, "CREATE DATABASE shop", "CREATE ROLE stranger LOGIN PASSWORD 'x'")
	pgtest.Exec(t, inDatabase(t, c.URL, "shop"), "CREATE TABLE t (k int)", "SELECT create_distributed_table('t', 'k')",
		"INSERT INTO t SELECT generate_series(1, 30)")
	require.NotEqual(t, "0", pgtest.Value(t, inDatabase(t, c.WorkerURLs[1], "shop"), "SELECT count(*)::text FROM t"))
	require.Equal(t, "42P04", run("CREATE DATABASE shop").Code)

	pgtest.Exec(t, c.URL, "CREATE DATABASE shop_copy TEMPLATE shop", "ALTER DATABASE shop_copy RENAME TO shop_two")
	require.Equal(t, "30", pgtest.Value(t, inDatabase(t, c.URL, "shop_two"), "SELECT count(*)::text FROM t"))

	// A refused DROP leaves the database's sessions alone, and FORCE does not wait for them.
	idle := pgtest.Connect(t, inDatabase(t, c.URL, "shop"))
	require.Equal(t, "42501", session(t, asRole(t, c.URL, "stranger", "x"))("DROP DATABASE shop (FORCE)").Code)
	require.Equal(t, "55006", run("DROP DATABASE shop").Code)
	_, err := idle.Exec(t.Context(), "SELECT count(*) FROM t", pgx.QueryExecModeSimpleProtocol)
	require.NoError(t, err)
	pgtest.Exec(t, c.URL, "DROP DATABASE shop (FORCE)", "DROP DATABASE shop_two", "DROP DATABASE IF EXISTS shop")
	require.Equal(t, []string{"", "", ""}, onEachNode(t, c, listed))

	// A worker's own database of the same name stops CREATE, and is not the cluster's to drop.
	pgtest.Exec(t, c.WorkerURLs[1], "CREATE DATABASE shop")
	require.Equal(t, "42P04", run("CREATE DATABASE shop").Code)
	pgtest.Exec(t, c.URL, "DROP DATABASE IF EXISTS shop")
	require.Equal(t, []string{"", "", "shop"}, onEachNode(t, c, listed))
}

func TestAlterSystemReachesEveryNode(t *testing.T) {
	c := clustertest.Shared(t, 2)
	stored := "SELECT count(*)::text FROM pg_file_settings WHERE name = 'geqo_effort'"
	pgtest.Exec(t, c.URL, "ALTER SYSTEM SET geqo_effort = 6")
	require.Equal(t, []string{"1", "1", "1"}, onEachNode(t, c, stored))
	pgtest.Exec(t, c.URL, "ALTER SYSTEM RESET geqo_effort")
	require.Equal(t, []string{"0", "0", "0"}, onEachNode(t, c, stored))
}

func TestTableClausesOfPostgres18(t *testing.T) {
	c := clustertest.Shared(t, 2)
	inSchema := clustertest.InSchema(c.URL, c.NewSchema(t))
	run := session(t, inSchema)
	const create = `CREATE TABLE t (k int, during int4range, v int, twice int GENERATED ALWAYS AS (k * 2), NOT NULL k, CHECK (k < 0) NOT ENFORCED)`
	if pgtest.Value(t, c.URL, "SHOW server_version_num") < "180000" {
		require.Equal(t, "42601", run(create).Code)
		return
	}
	pgtest.Exec(t, inSchema, create, "INSERT INTO t VALUES (1), (2), (3)", "SELECT create_distributed_table('t', 'k')",
		"INSERT INTO t SELECT generate_series(4, 6)", "ALTER TABLE t ADD CONSTRAINT n NOT NULL v NOT VALID, ADD thrice int GENERATED ALWAYS AS (k * 3) VIRTUAL")
	require.Equal(t, "105", pgtest.Value(t, inSchema, "SELECT sum(twice + thrice) FROM t"))
	pgtest.Exec(t, inSchema, "SELECT undistribute_table('t')", "SELECT create_distributed_table('t', 'k')")
	require.Equal(t, "23502", run("INSERT INTO t VALUES (7)").Code)
	pgtest.Exec(t, inSchema, "UPDATE t SET v = 10 WHERE k = 1")
	require.Equal(t, "10", pgtest.Value(t, inSchema, "SELECT avg(v)::int FROM t"), "the older rows still have NULLs")
	require.Equal(t, "0A000", run("ALTER TABLE t ADD n serial, ADD NOT NULL during NOT VALID").Code)
	pgtest.Exec(t, inSchema, "ALTER TABLE t ADD n serial", "ALTER TABLE t ADD NOT NULL during NOT VALID")
	require.Equal(t, "6", pgtest.Value(t, inSchema, "SELECT count(DISTINCT n) FROM t"))
	require.Equal(t, "23502", run("INSERT INTO t (k, v) VALUES (7, 7)").Code)
	require.Equal(t, "0A000", run("ALTER TABLE t ADD at timestamptz DEFAULT now(), ALTER v TYPE text USING now(), ADD CHECK (k < 0) NOT ENFORCED").Code)
}

func TestFilledTablesAreAttachedInADistributedSchema(t *testing.T) {
	c := clustertest.Shared(t, 2)
	tenant, other := c.NewSchema(t), c.NewSchema(t)
	inSchema := clustertest.InSchema(c.URL, c.NewSchema(t))
	run := session(t, inSchema)
	pgtest.Exec(t, inSchema, fmt.Sprintf(`SELECT citus_schema_distribute('%[1]s'), citus_schema_distribute('%[2]s');
		CREATE TABLE %[1]s.users (id int PRIMARY KEY); CREATE TABLE %[1]s.visits (id int REFERENCES %[1]s.users, day int) PARTITION BY LIST (day);
		INSERT INTO %[1]s.users VALUES (1);
		CREATE TABLE near AS SELECT 1 AS id, 1 AS day; CREATE TABLE %[2]s.far AS SELECT 1 AS id, 2 AS day; CREATE TABLE wrong AS SELECT 2 AS id, 3 AS day`, tenant, other))
	attach := "ALTER TABLE " + tenant + ".visits ATTACH PARTITION "
	pgtest.Exec(t, inSchema, attach+"near FOR VALUES IN (1)", attach+other+".far FOR VALUES IN (2)")
	require.Equal(t, "23503", run(attach+"wrong FOR VALUES IN (3)").Code)
	require.Equal(t, "3", pgtest.Value(t, inSchema, "SELECT sum(day) FROM "+tenant+".visits"))
	require.Equal(t, "23503", run("DELETE FROM "+tenant+".users").Code)
}

func TestOldSnapshotHidesNoDefinition(t *testing.T) {
	c := clustertest.Shared(t, 2)
	inSchema := clustertest.InSchema(c.URL, c.NewSchema(t))
	run := session(t, inSchema)
	const distribute = "SELECT create_distributed_table('t', 'k')"
	for _, step := range []struct{ before, meanwhile, own, code string }{
		{"SELECT", "CREATE UNIQUE INDEX ON t (v)", distribute, "40001"},
		{distribute, "SELECT alter_distributed_table('t', 'v')", "CREATE UNIQUE INDEX ON t (k)", "40001"},
		{distribute, "CREATE TABLE other ()", "ALTER TABLE t ADD PRIMARY KEY (k)", ""},
		{distribute, "TRUNCATE t", "TRUNCATE t", ""},
		{"INSERT INTO t SELECT generate_series(1, 20)", distribute, "TRUNCATE t", ""},
	} {
		pgtest.Exec(t, inSchema, "DROP TABLE IF EXISTS t", "CREATE TABLE t (k int, v int)", step.before)
		run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
		pgtest.Exec(t, inSchema, step.meanwhile)
		require.Equal(t, step.code, run(step.own).Code, step)
		run("COMMIT")
		require.Equal(t, "0", pgtest.Value(t, inSchema, "SELECT count(*) FROM t"), step)
	}
}

func TestChangeYieldsToAReader(t *testing.T) {
	c := clustertest.Shared(t, 2)
	schema := c.NewSchema(t)
	inSchema := clustertest.InSchema(c.URL, schema)
	pgtest.Exec(t, inSchema, "CREATE TABLE t (k int) PARTITION BY LIST (k)", "CREATE TABLE part PARTITION OF t FOR VALUES IN (2)",
		"SELECT create_distributed_table('t', 'k')", "CREATE VIEW v AS TABLE t")
	reader, owner := session(t, inSchema), session(t, inSchema)
	waiting := fmt.Sprintf("SELECT count(*)::text FROM pg_locks JOIN pg_class c ON c.oid = relation WHERE NOT granted AND relnamespace = '%s'::regnamespace", schema)
	for _, change := range []string{"CREATE OR REPLACE VIEW v AS SELECT k, 1 AS one FROM t", "ALTER TABLE t DETACH PARTITION part CONCURRENTLY"} {
		reader("BEGIN; SELECT FROM v WHERE k = 2")
		done := make(chan outcome, 1)
		go func() { done <- owner(change) }()
		require.Eventually(t, func() bool { return slices.Contains(onEachNode(t, c, waiting), "1") }, time.Minute, 10*time.Millisecond)
		require.Empty(t, reader("SELECT count(*) FROM v; COMMIT").Message, change)
		require.Empty(t, (<-done).Message, change)
	}
}
