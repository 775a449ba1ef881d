package placement_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/cluster"
	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

// fixture is a schema of its own in the shared cluster.
type fixture struct {
	t       *testing.T
	cluster *clustertest.Cluster
	schema  string
	conn    *pgx.Conn
}

func newFixture(t *testing.T, script string) *fixture {
	f := &fixture{t: t, cluster: clustertest.Shared(t, 2)}
	f.schema = f.cluster.NewSchema(t)
	f.conn = pgtest.Connect(t, f.at(f.cluster.URL))
	f.exec(script)
	return f
}

func (f *fixture) at(url string) string { return clustertest.InSchema(url, f.schema) }

func (f *fixture) exec(script string) {
	f.t.Helper()
	_, err := f.conn.Exec(f.t.Context(), script)
	require.NoError(f.t, err, script)
}

func (f *fixture) value(query string) string { return pgtest.Value(f.t, f.at(f.cluster.URL), query) }

// counts returns how many of a table's rows the home node has, and how many the workers have.
func (f *fixture) counts(table string) (counts [2]int) {
	for i, url := range append([]string{f.cluster.HomeURL}, f.cluster.WorkerURLs...) {
		n, err := strconv.Atoi(pgtest.Value(f.t, f.at(url), "SELECT count(*) FROM "+table))
		require.NoError(f.t, err)
		counts[min(i, 1)] += n
	}
	return counts
}

func failure(t *testing.T, conn *pgx.Conn, script string) *pgconn.PgError {
	t.Helper()
	_, err := conn.Exec(t.Context(), script)
	e, ok := errors.AsType[*pgconn.PgError](err)
	require.True(t, ok, "%s: %v", script, err)
	return e
}

const shop = `
	CREATE TYPE mood AS ENUM ('sad', 'glad');
	CREATE TABLE r (id int PRIMARY KEY);
	CREATE TABLE l (id int PRIMARY KEY);
	CREATE TABLE a (k int, id int, span int4range, PRIMARY KEY (k, id));
	CREATE TABLE b (k int, id int);
	CREATE TABLE apart (k int, id int);
	CREATE TABLE e (k mood);
	CREATE TABLE v (k varchar(5), n numeric);
	CREATE TABLE p (k int, id int) PARTITION BY RANGE (id);
	CREATE TABLE lp (k int, id int) PARTITION BY RANGE (id);
	SELECT create_reference_table('r'), create_distributed_table('apart', 'k', colocate_with => 'none');
	SELECT create_distributed_table(t, 'k') FROM unnest('{a, b, e, v, p}'::regclass[]) t;
	INSERT INTO a VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 5), (6, 6);
	INSERT INTO v VALUES ('a'), ('b'), ('c')`

func TestRefusesWhatNoNodeCanEnforce(t *testing.T) {
	f := newFixture(t, shop)
	for ddl, cause := range map[string]string{
		"CREATE UNIQUE INDEX ON a (id)":                                         "must include the distribution column",
		"CREATE UNIQUE INDEX ON a (id) INCLUDE (k)":                             "must include the distribution column",
		"CREATE UNIQUE INDEX ON a ((k + 1))":                                    "must include the distribution column",
		"ALTER TABLE a ADD EXCLUDE USING gist (span WITH &&)":                   "must include the distribution column",
		"CREATE TABLE p1 PARTITION OF p (UNIQUE (id)) DEFAULT":                  "must include the distribution column",
		"ALTER TABLE b ADD FOREIGN KEY (id) REFERENCES l":                       "to local table",
		"ALTER TABLE r ADD FOREIGN KEY (id) REFERENCES l":                       "to local table",
		"ALTER TABLE r ADD FOREIGN KEY (id, id) REFERENCES a":                   "to distributed table",
		"ALTER TABLE b ADD FOREIGN KEY (id, k) REFERENCES a":                    "must join their distribution columns",
		"ALTER TABLE apart ADD FOREIGN KEY (k, id) REFERENCES a":                "co-located",
		"ALTER TABLE b ADD FOREIGN KEY (k, id) REFERENCES a ON DELETE SET NULL": "to NULL or its default",
		"ALTER TABLE b ADD FOREIGN KEY (k) REFERENCES r ON UPDATE SET DEFAULT":  "to NULL or its default",
		"CREATE TABLE heir () INHERITS (b)":                                     "inherit",
		"ALTER TABLE r SET UNLOGGED":                                            "cannot be unlogged",
		"ALTER TABLE r INHERIT l":                                               "inherit",
		"ALTER TABLE b DROP k":                                                  "distribution column",
		"DROP TYPE mood CASCADE":                                                "distribution column",
		"ALTER TABLE lp ATTACH PARTITION b DEFAULT":                             "placed differently",
	} {
		e := failure(t, f.conn, ddl)
		require.Equal(t, pgerrcode.FeatureNotSupported, e.Code, "%s: %v", ddl, e)
		require.Contains(t, e.Message, cause, ddl)
		require.NotEmpty(t, e.Hint, ddl)
	}
}

func TestHintsSpellOutTheFix(t *testing.T) {
	f := newFixture(t, shop+"; CREATE TABLE parent (k int, id int PRIMARY KEY); CREATE TABLE child (k int, parent int REFERENCES parent)")
	require.Contains(t, failure(t, f.conn, "CREATE UNIQUE INDEX ON a (id, lower(span))").Hint, "(k, id, lower(span))")
	require.Contains(t, failure(t, f.conn, "SELECT create_distributed_table('parent', 'k')").Hint, "(k, id)")
	require.Regexp(t, `FOREIGN KEY \(k, parent\) REFERENCES \S*parent \(k, id\)`,
		failure(t, f.conn, "SELECT create_distributed_table('child', 'k'), create_distributed_table('parent', 'k')").Hint)
}

func TestAllowsWhatEachNodeCanEnforce(t *testing.T) {
	f := newFixture(t, shop)
	f.exec(`CREATE UNIQUE INDEX ON b (id, k);
		ALTER TABLE b ADD EXCLUDE (k WITH =, id WITH =);
		ALTER TABLE b ADD FOREIGN KEY (k, id) REFERENCES a ON UPDATE CASCADE ON DELETE SET NULL (id);
		ALTER TABLE apart ADD FOREIGN KEY (id) REFERENCES r ON DELETE SET NULL;
		ALTER TABLE l ADD FOREIGN KEY (id) REFERENCES r;
		ALTER TYPE mood ADD VALUE 'calm';
		ALTER TABLE a RENAME k TO tenant;
		ALTER TABLE a ALTER tenant TYPE bigint;
		ALTER TABLE v ALTER k TYPE text`)
	f.exec("INSERT INTO a VALUES (5000000000, 1), (7, 7); INSERT INTO v VALUES ('longer than five')")
	require.Equal(t, "3", f.value("SELECT id FROM a WHERE tenant = 3"))
	require.Equal(t, "b", f.value("SELECT k FROM v WHERE k = 'b'"))
	require.Equal(t, [2]int{0, 8}, f.counts("a"))
}

func TestGuardsKeepEachKeyOnOneNode(t *testing.T) {
	f := newFixture(t, shop+"; CREATE TABLE p1 PARTITION OF p DEFAULT; ALTER TABLE b DISABLE TRIGGER ALL")
	var nodes []*pgx.Conn
	for _, url := range append([]string{f.cluster.HomeURL}, f.cluster.WorkerURLs...) {
		nodes = append(nodes, pgtest.Connect(t, f.at(url)))
	}
	for _, table := range []string{"b", "p"} {
		for _, conn := range nodes {
			require.Equal(t, "sherd_key_not_null", failure(t, conn, "INSERT INTO "+table+" VALUES (NULL, 1)").ConstraintName)
			for k := range 20 {
				_, _ = conn.Exec(t.Context(), fmt.Sprintf("SET session_replication_role = replica; INSERT INTO %s VALUES (%d, 1)", table, k))
			}
		}
		require.Equal(t, [2]int{0, 20}, f.counts(table))
		for k := range 20 {
			require.Equal(t, "1", f.value(fmt.Sprintf("SELECT count(*) FROM %s WHERE k = %d", table, k)))
		}
		require.Equal(t, pgerrcode.FeatureNotSupported, failure(t, nodes[1], "UPDATE "+table+" SET k = k + 100").Code)
	}
	require.Equal(t, pgerrcode.FeatureNotSupported, failure(t, nodes[1], "INSERT INTO l VALUES (1)").Code)
}

func TestGuardSeesAKeyThatATriggerChanges(t *testing.T) {
	f := newFixture(t, shop+`;
		CREATE FUNCTION shift() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.k := NEW.k + 1; RETURN NEW; END $$;
		CREATE TRIGGER shift BEFORE INSERT OR UPDATE ON a FOR EACH ROW EXECUTE FUNCTION shift()`)
	// Each would look for rows of the new key on the old node.
	for _, write := range []string{
		"INSERT INTO a (k, id) SELECT i, 0 FROM generate_series(1, 20) i ON CONFLICT DO NOTHING",
		"UPDATE a SET span = NULL RETURNING (SELECT count(*) FROM b WHERE b.k = a.k)",
	} {
		require.Equal(t, pgerrcode.FeatureNotSupported, failure(t, f.conn, write).Code, write)
	}
	require.Equal(t, "21", f.value("SELECT sum(k) FROM a"))
}

func TestPartitionsFollowTheirParent(t *testing.T) {
	f := newFixture(t, shop+`;
		CREATE TABLE old (id int, k int) PARTITION BY RANGE (k);
		CREATE TABLE old1 PARTITION OF old DEFAULT;
		INSERT INTO old SELECT 1, generate_series(1, 50);
		ALTER TABLE p ATTACH PARTITION old FOR VALUES FROM (0) TO (10);
		ALTER TABLE p ATTACH PARTITION b FOR VALUES FROM (10) TO (20)`)
	require.Equal(t, [2]int{0, 50}, f.counts("p"))
	f.exec("INSERT INTO p VALUES (1, 11); ALTER TABLE p DETACH PARTITION old; ALTER TABLE p DETACH PARTITION b; DROP TABLE p")
	require.Equal(t, "50", f.value("SELECT count(*) FROM old"))
	require.Equal(t, "1", f.value("SELECT count(*) FROM old1 WHERE k = 7"))
	require.Equal(t, "11", f.value("SELECT id FROM b WHERE k = 1"))
}

func TestDroppedTablesAreForgotten(t *testing.T) {
	f := newFixture(t, "SELECT")
	state := "SELECT (SELECT count(*) FROM pg_dist_shard) || ' ' || (SELECT count(*) FROM pg_dist_colocation)"
	functions := "SELECT count(*) FROM pg_proc WHERE pronamespace = 'sherd'::regnamespace"
	before, functionsBefore := f.value(state), pgtest.Value(t, f.cluster.WorkerURLs[0], functions)
	f.exec(shop)
	require.NotEqual(t, before, f.value(state))
	f.exec("DROP SCHEMA " + f.schema + " CASCADE")
	require.Equal(t, before, f.value(state))
	require.Equal(t, functionsBefore, pgtest.Value(t, f.cluster.WorkerURLs[0], functions))
}

func TestGuardsAreHidden(t *testing.T) {
	f := newFixture(t, shop)
	require.Equal(t, "0", f.value("SELECT count(*) FROM information_schema.triggers WHERE trigger_schema = current_schema"))
	dump, err := exec.Command(pgtest.Programs(t).Path("pg_dump"), "--schema-only", "--exclude-schema=sherd", f.cluster.HomeURL).CombinedOutput()
	require.NoError(t, err, "%s", dump)
	require.Contains(t, string(dump), f.schema+".apart")
	require.NotRegexp(t, "sherd|citus|pg_dist", string(dump))
}

func TestOldSnapshotCannotMistakeATableForLocal(t *testing.T) {
	f := newFixture(t, "CREATE TABLE late (k int)")
	f.exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM pg_class")
	pgtest.Exec(t, f.at(f.cluster.URL), "SELECT create_distributed_table('late', 'k')")
	require.Equal(t, pgerrcode.SerializationFailure, failure(t, f.conn, "ALTER TABLE late ADD v int").Code)
}

func TestMapKnowsOfEveryMove(t *testing.T) {
	f := newFixture(t, shop)
	observer, err := cluster.Open(f.cluster.HomeURL, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	defer observer.Close()
	db, err := observer.Database(observer.Pools.Service().Database)
	require.NoError(t, err)
	client := cluster.NewClient(db, observer.Pools.Service().Role, nil)
	for _, move := range [][2]string{
		{"b", "SELECT undistribute_table('b'); SELECT create_distributed_table('b', 'k')"},
		{"l", "SELECT create_reference_table('l'); SELECT undistribute_table('l')"},
		{"lp", "ALTER TABLE p ATTACH PARTITION lp DEFAULT"},
	} {
		before, err := client.View()
		require.NoError(t, err)
		relation, err := before.Relation(f.schema, move[0])
		require.NoError(t, err)
		require.False(t, before.Map.Moved(relation))
		f.exec(move[1])
		after, err := client.View()
		require.NoError(t, err)
		require.True(t, after.Map.Moved(relation), move[1])
	}
}

// An INSERT trigger makes Sherd check the foreign keys of arriving rows itself. A local table shows what PostgreSQL says.
func TestArrivingRowViolatesAForeignKeyAsInPostgreSQL(t *testing.T) {
	f := newFixture(t, "CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'")
	role := f.schema + "_writer"
	f.exec(fmt.Sprintf("CREATE ROLE %s; GRANT USAGE ON SCHEMA %s TO %[1]s", role, f.schema))
	f.exec(`CREATE SCHEMA ` + f.schema + `_local; GRANT USAGE ON SCHEMA ` + f.schema + `_local TO PUBLIC`)
	schemas := []string{f.schema + "_local", f.schema}
	for _, schema := range schemas {
		f.exec(fmt.Sprintf(`
			CREATE TABLE %[1]s."P" (k int, "A b" bool, PRIMARY KEY (k, "A b"));
			CREATE TABLE %[1]s.c (k int, "A b" bool, FOREIGN KEY (k, "A b") REFERENCES %[1]s."P" MATCH FULL);
			CREATE TRIGGER pass AFTER INSERT ON %[1]s.c FOR EACH ROW EXECUTE FUNCTION pass();
			GRANT UPDATE ON %[1]s.c TO %[2]s;
			INSERT INTO %[1]s."P" VALUES (1, true); INSERT INTO %[1]s.c VALUES (1, true)`, schema, role))
	}
	f.exec(`SELECT create_distributed_table('"P"', 'k'), create_distributed_table('c', 'k')`)
	away := f.value(`SELECT min(k) FROM generate_series(2, 99) k, citus_shards a, citus_shards b
		WHERE a.shardid = get_shard_id_for_distribution_column('c', 1) AND b.shardid = get_shard_id_for_distribution_column('c', k) AND a.nodeport <> b.nodeport`)
	for _, step := range []struct{ change, set string }{
		{"GRANT SELECT (k) ON %s.c TO %s", ""},
		{`GRANT SELECT ("A b") ON %s.c TO %s`, ""},
		{"GRANT SELECT ON %s.c TO %s", `, "A b" = NULL`},
		{"ALTER TABLE %s.c ENABLE ROW LEVEL SECURITY; CREATE POLICY open ON %[1]s.c TO %[2]s USING (true)", ""},
	} {
		var got []string
		for _, schema := range schemas {
			f.exec(fmt.Sprintf(step.change, schema, role))
			e := failure(t, f.conn, fmt.Sprintf("SET LOCAL ROLE %s; UPDATE %s.c SET k = %s%s", role, schema, away, step.set))
			got = append(got, fmt.Sprintln(e.Code, e.Message, e.Detail))
		}
		require.Equal(t, got[0], got[1], step.change)
	}
}

func TestDroppingOldShardsIgnoresTheBoundsOfOtherTables(t *testing.T) {
	f := newFixture(t, `CREATE TABLE names (k text); CREATE TABLE log (day date);
		SELECT create_distributed_table('names', 'k', 'range'), create_distributed_table('log', 'day', 'append')`)
	f.exec("SELECT sherd_create_range('names', 'a'::text, 'm')")
	for _, day := range []string{"2020-01-01", "2024-01-01"} {
		_, err := f.conn.PgConn().CopyFrom(t.Context(), strings.NewReader(day), "COPY log FROM STDIN")
		require.NoError(t, err)
	}
	f.exec("SET enable_nestloop = off")
	f.exec("SELECT sherd_drop_old_shards('log', date '2022-01-01')")
	require.Equal(t, "2024-01-01", f.value("SELECT string_agg(day::text, ' ') FROM log"))
}

func TestCopiesAreDroppedWhateverTheColumnsAreCalled(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (n int, i int, r int, c int, g int, t int, content int, place int);
		INSERT INTO t (n) VALUES (1), (1), (1), (2)`)
	home := pgtest.Connect(t, f.at(f.cluster.HomeURL))
	_, err := home.Exec(t.Context(), "SELECT sherd.drop_copies('t', ARRAY['(1,,,,,,,)', '(1,,,,,,,)'])")
	require.NoError(t, err)
	require.Equal(t, "{1,2}", f.value("SELECT array_agg(n ORDER BY n) FROM t"))
}

func TestTheShardOfAValueDoesNotDependOnHowItIsShown(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (k timestamptz); SELECT create_distributed_table('t', 'k', colocate_with => 'none')")
	f.exec("SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata'") // it is written IST, which reads back as Israel's
	const lookups = "SELECT array_agg(get_shard_id_for_distribution_column('t', to_timestamp(1e9 + i)))::text FROM generate_series(0, 9) i"
	var shards, isolated string
	require.NoError(t, f.conn.QueryRow(t.Context(), lookups).Scan(&shards))
	require.Equal(t, f.value(lookups), shards)
	require.NoError(t, f.conn.QueryRow(t.Context(), "SELECT isolate_tenant_to_new_shard('t', to_timestamp(1e9))::text").Scan(&isolated))
	require.Equal(t, isolated, f.value("SELECT shardid FROM pg_dist_shard WHERE logicalrelid = 't'::regclass AND shardminvalue = worker_hash(to_timestamp(1e9))::text AND shardmaxvalue = shardminvalue"))
}
