package introspect_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

func program(t *testing.T, input, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), pgtest.Programs(t).Path(name), args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func psql(t *testing.T, url, script string) string {
	t.Helper()
	return program(t, script, "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", "-d", url)
}

var databases atomic.Int64

// newDatabase creates a database beside url's, which is postgres, and returns its URL.
func newDatabase(t *testing.T, url string) string {
	name := fmt.Sprint("db", databases.Add(1))
	pgtest.Exec(t, url, "CREATE DATABASE "+name)
	return strings.Replace(url, "/postgres?", "/"+name+"?", 1)
}

// newApp returns a database with testdata/app.sql on a cluster, and one on plain PostgreSQL.
func newApp(t *testing.T) (cluster, plain string) {
	script, err := os.ReadFile("testdata/app.sql")
	require.NoError(t, err)
	cluster, plain = newDatabase(t, clustertest.Shared(t, 2).URL), newDatabase(t, pgtest.Postgres(t))
	psql(t, cluster, string(script))
	psql(t, plain, regexp.MustCompile(`(?m)^.*-- cluster$`).ReplaceAllString(string(script), ""))
	return cluster, plain
}

func TestCatalogsShowOnlyTheUsersSchema(t *testing.T) {
	cluster, plain := newApp(t)
	const system = " NOT IN ('pg_catalog', 'information_schema', 'pg_toast')"
	for _, query := range []string{
		`\dn+`, `\d`, `\d teams`, `\d+ events`, `\d+ busy`, `\d totals`, `\d plans`, `\di`, `\ds`, `\df`, `\dT`, `\dD`, `\dx`, `\dp`, `\dy`, `\dX`, `\dP`, `\drds`,
		`\dt sher*.*`, `\df sher*.*`, `\dT sher*.*`, `\dv sher*.*`,
		"SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_.*' ORDER BY 1",
		"SELECT schema_name FROM information_schema.schemata WHERE schema_name !~ '^pg_' ORDER BY 1",
		"SELECT table_schema, table_name FROM information_schema.tables WHERE table_schema" + system + " ORDER BY 1, 2",
		"SELECT count(*) FROM information_schema.columns c WHERE table_schema" + system + " OR false",
		"SELECT routine_name FROM information_schema.routines WHERE routine_schema NOT IN ('pg_catalog', 'information_schema')",
		"SELECT trigger_name FROM information_schema.triggers UNION SELECT sequence_name FROM information_schema.sequences ORDER BY 1",
		"SELECT tablename FROM pg_tables WHERE schemaname" + system + " UNION ALL SELECT relname FROM pg_stat_user_tables ORDER BY 1",
		"SELECT c.relname, count(t.oid) FROM pg_class c LEFT JOIN pg_trigger t ON tgrelid = c.oid AND tgconstraint = 0 WHERE relnamespace = 2200 GROUP BY c.oid ORDER BY 1",
		"SELECT relname FROM pg_class c FULL JOIN pg_namespace n ON n.oid = relnamespace WHERE coalesce(nspname, '')" + system + " ORDER BY 1",
		"SELECT tableoid::regclass, xmin IS NULL, * FROM pg_namespace WHERE oid = 11",
		"WITH pg_class AS (SELECT 1 AS one) SELECT * FROM pg_class",
		"SELECT tgname FROM pg_trigger WHERE NOT tgisinternal", "SELECT rulename FROM pg_rules ORDER BY 1", "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'",
		"SELECT DISTINCT application_name FROM pg_stat_activity WHERE datname = current_database() AND application_name NOT IN ('', 'psql')",
		"SELECT attrelid::regclass FROM pg_attribute WHERE attname = 'group_id'",
		"SELECT (SELECT count(*) FROM pg_attrdef), (SELECT count(*) FROM pg_sequence), (SELECT count(*) FROM pg_policy)",
		`CREATE VIEW listed (name) AS SELECT tablename FROM pg_tables WHERE schemaname` + system + `; CREATE VIEW counted AS SELECT count(*) FROM listed;
		SELECT * FROM listed l (x) ORDER BY x; WITH pg_tables AS (SELECT) SELECT c.count FROM counted c, teams WHERE id = 1`,
		`CREATE FUNCTION tables() RETURNS SETOF name LANGUAGE sql AS $$SELECT tablename FROM pg_tables WHERE schemaname` + system + ` ORDER BY 1$$; SELECT tables()`,
		`DO $$BEGIN RAISE NOTICE '%', (SELECT count(*) FROM information_schema.sequences); END$$`,
	} {
		require.Equal(t, psql(t, plain, query), psql(t, cluster, query), query)
	}
}

// dump returns the sorted lines of a database's dump, since rows come in any order.
func dump(t *testing.T, url string) []string {
	lines := strings.Split(program(t, "", "pg_dump", "-d", url), "\n")
	slices.Sort(lines)
	return slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, "restrict ") })
}

// TestDumpAndRestore follows the steps in docs/tables.md.
func TestDumpAndRestore(t *testing.T) {
	cluster, plain := newApp(t)
	want := dump(t, plain)
	require.Equal(t, want, dump(t, cluster))

	archive, restored := filepath.Join(t.TempDir(), "dump"), newDatabase(t, clustertest.Shared(t, 2).URL)
	program(t, "", "pg_dump", "-Fd", "--jobs=2", "-f", archive, "-d", cluster)
	distribution := psql(t, cluster, "SELECT sherd_distribution()")
	program(t, "", "pg_restore", "--exit-on-error", "--section=pre-data", "-d", restored, archive)
	psql(t, restored, distribution)
	program(t, "", "pg_restore", "--exit-on-error", "--section=data", "--section=post-data", "--jobs=2", "-d", restored, archive)

	require.Equal(t, want, dump(t, restored))
	const placement = `SELECT table_name::text, citus_table_type, distribution_column, shard_count, min(table_name::text) OVER (PARTITION BY colocation_id)
		FROM citus_tables ORDER BY 1; TABLE totals ORDER BY 1`
	require.Equal(t, psql(t, cluster, placement), psql(t, restored, placement))
}

func TestDumpIsConsistentUnderWrites(t *testing.T) {
	url := newDatabase(t, clustertest.Shared(t, 2).URL)
	psql(t, url, `CREATE TABLE a (k int, n int); CREATE TABLE z (k int, n int); CREATE TABLE l (k int, n int);
		SELECT create_distributed_table('a', 'k'), create_distributed_table('z', 'k');
		INSERT INTO a SELECT generate_series(1, 8), 0; INSERT INTO z TABLE a; INSERT INTO l VALUES (1, 0)`)
	var done atomic.Bool
	var writer errgroup.Group
	conn := pgtest.Connect(t, url)
	writer.Go(func() (err error) {
		for err == nil && !done.Load() {
			_, err = conn.Exec(t.Context(), "UPDATE a SET n = n + 1; UPDATE l SET n = n + 1; UPDATE z SET n = n + 1")
		}
		return err
	})
	for round := range 4 {
		var counts []string
		archive := filepath.Join(t.TempDir(), "dump")
		program(t, "", "pg_dump", "-a", "-Fd", fmt.Sprint("--jobs=", 1+round%2*2), "-f", archive, "-d", url)
		for _, row := range regexp.MustCompile(`(?m)^\d\t(\d+)$`).FindAllStringSubmatch(program(t, "", "pg_restore", "-f", "-", archive), -1) {
			counts = append(counts, row[1])
		}
		assert.Len(t, counts, 17)
		assert.Len(t, slices.Compact(counts), 1)
	}
	done.Store(true)
	require.NoError(t, writer.Wait())
}
