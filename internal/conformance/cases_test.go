package conformance

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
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
	cluster, plain := clustertest.Shared(t, 2).URL, pgtest.Postgres(t)
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".sql")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			schema := "c_" + regexp.MustCompile(`\W`).ReplaceAllString(name, "_")
			runFile(t, path, target{cluster, schema}, target{plain, schema})
		})
	}
}

func runFile(t *testing.T, path string, cluster, plain target) {
	for _, side := range []target{cluster, plain} {
		pgtest.Exec(t, side.url, "DROP SCHEMA IF EXISTS "+side.schema+" CASCADE", "CREATE SCHEMA "+side.schema)
	}
	setup, cases := readCases(t, path)
	setup.judge(t, plain.psql(t, setup.script(false)), cluster.psql(t, setup.script(true)))
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			want := plain.psql(t, c.script(false))
			c.judge(t, want, cluster.psql(t, c.script(true)))
			if !c.onlyReads() || c.has("all-tiers") {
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
