package conformance

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
	"sherd/internal/status"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

// hangLimit is how long a program may run before it counts as stuck.
const hangLimit = 2 * time.Minute

// skippedTiers are the values of sherd.skip_tiers that reading cases also run with.
var skippedTiers = []string{"routed", "routed,scatter", "routed,scatter,staged"}

func TestCases(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/*.sql")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	runFiles(t, clustertest.New(t, 2, 0).URL, paths, false)
}

func TestCasesOnColumnarTables(t *testing.T) {
	t.Parallel()
	runFiles(t, clustertest.New(t, 2, 0).URL, []string{"testdata/tenant.sql", "testdata/aggregates.sql", "testdata/joins.sql", "testdata/writes.sql"}, true)
}

func runFiles(t *testing.T, cluster string, paths []string, columnar bool) {
	plain := pgtest.Postgres(t)
	t.Cleanup(func() { // whatever the cases have done, the nodes agree
		conn, err := pgx.Connect(context.Background(), cluster)
		require.NoError(t, err)
		found, err := status.Check(context.Background(), conn)
		require.NoError(t, errors.Join(err, conn.Close(context.Background())))
		assert.Empty(t, found.Problems)
	})
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".sql")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			schema := "c_" + regexp.MustCompile(`\W`).ReplaceAllString(name, "_")
			runFile(t, path, target{cluster, schema}, target{plain, schema}, columnar)
		})
	}
}

func runFile(t *testing.T, path string, cluster, plain target, columnar bool) {
	for _, side := range []target{cluster, plain} {
		pgtest.Exec(t, side.url, "DROP SCHEMA IF EXISTS "+side.schema+" CASCADE", "CREATE SCHEMA "+side.schema)
	}
	setup, cases := readCases(t, path)
	const pack = `SELECT 'VACUUM ' || string_agg(oid::regclass::text, ',') FROM pg_class WHERE relkind = 'r' AND relnamespace = current_schema::regnamespace \gexec`
	if columnar {
		setup.lines = slices.Insert(setup.lines, 0, "SET default_table_access_method = columnar; -- cluster")
	}
	setup.judge(t, plain.psql(t, setup.script(false)), cluster.psql(t, setup.script(true)))
	for i, c := range cases {
		if columnar && (i == 0 || !cases[i-1].onlyReads()) {
			require.Equal(t, "VACUUM\n", cluster.psql(t, pack))
		}
		t.Run(c.name, func(t *testing.T) {
			want := plain.psql(t, c.script(false))
			c.judge(t, want, cluster.psql(t, c.script(true)))
			if columnar || !c.onlyReads() || c.has("all-tiers") {
				return
			}
			// One psql serves all the passes, because starting it costs more than most cases do.
			const separator = "-- next pass --"
			var script string
			for _, tiers := range skippedTiers {
				script += "\\set QUIET on\nSET sherd.skip_tiers = '" + tiers + "';\n\\set QUIET off\n" + c.script(true) + "\\echo " + separator + "\n"
			}
			outputs := strings.Split(cluster.psql(t, script), separator+"\n")
			for i, tiers := range skippedTiers {
				t.Run("without "+tiers, func(t *testing.T) { c.judge(t, want, outputs[i]) })
			}
		})
	}
}

// target is a schema on a server.
type target struct{ url, schema string }

func (side target) psql(t *testing.T, script string) string {
	t.Helper()
	cmd := program(t, "psql", "-X", "-A", "-P", "null=<null>", "-v", "VERBOSITY=sqlstate", "-d", side.url)
	cmd.Env = append(cmd.Env, "PGOPTIONS=-c search_path="+side.schema+",public -c client_min_messages=error")
	cmd.Stdin = strings.NewReader(script)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

// program prepares to run one of PostgreSQL's programs.
func program(t *testing.T, name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), hangLimit)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, pgtest.Programs(t).Path(name), args...)
	cmd.Env = append(os.Environ(), "PGCLIENTENCODING=UTF8", "PGTZ=UTC", "LC_ALL=C")
	return cmd
}
