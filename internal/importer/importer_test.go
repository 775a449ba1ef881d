package importer_test

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sherd/internal/advise"
	"sherd/internal/importer"
	"sherd/internal/pgtest"
	"sherd/internal/remote"
)

func TestLive(t *testing.T) {
	server := logicalServer(t)
	for name, test := range map[string]func(*testing.T, string){
		"pgbench": testPgbench, "awkward": testAwkward, "failures": testFailures, "advice": testAdvice, "meaning": testMeaning,
	} {
		t.Run(name, func(t *testing.T) { test(t, newDatabase(t, server)) })
	}
}

func testPgbench(t *testing.T, source string) {
	pgbench := pgtest.Programs(t).Path("pgbench")
	out, err := exec.Command(pgbench, "-i", "--foreign-keys", source).CombinedOutput()
	require.NoError(t, err, "%s", out)
	f := newFixture(t, source, newTarget(t))

	var complaints strings.Builder
	load := exec.CommandContext(t.Context(), pgbench, "-n", "-c", "4", "-R", "300", "-T", "600", source)
	load.Stderr = &complaints
	require.NoError(t, load.Start())
	// Each stage has changes of its own to catch up with.
	f.onSay = func(line string) {
		if strings.HasPrefix(line, "Copied") || strings.HasPrefix(line, "Row counts") {
			const count = "SELECT count(*) FROM pgbench_history"
			before := pgtest.Value(t, source, count)
			assert.Eventually(t, func() bool { return pgtest.Value(t, source, count) != before }, time.Minute, 10*time.Millisecond)
		}
	}
	require.NoError(t, f.run(t.Context()))
	require.Error(t, load.Wait())
	require.Contains(t, complaints.String(), "this database has moved to Sherd")
	require.NotContains(t, complaints.String(), "deadlock")

	f.requireEqual()
	require.Contains(t, f.output.String(), "with equal checksums")
	require.Equal(t, "true", pgtest.Value(t, f.target, "SELECT ((SELECT sum(abalance) FROM pgbench_accounts) = (SELECT sum(delta) FROM pgbench_history))::text"))
	require.Equal(t, "aid", pgtest.Value(t, f.target, "SELECT distribution_column FROM citus_tables WHERE table_name = 'pgbench_accounts'::regclass"))
}

// writes are statements on testdata/awkward.sql, with # for a random digit.
var writes = []string{
	`INSERT INTO parents VALUES (#, 'new##') ON CONFLICT DO NOTHING`,
	`DELETE FROM parents WHERE id = # AND # < 3`,
	`UPDATE parents SET id = 1# WHERE id = #`,
	`UPDATE parents SET name = NULL WHERE name = 'p1'; UPDATE parents SET name = 'p1' WHERE id = #`,
	`INSERT INTO children (parent, n) SELECT id, # FROM parents LIMIT 2`,
	`UPDATE children SET n = n + 1, id = DEFAULT WHERE n % 10 = #`,
	`UPDATE documents SET n = # WHERE id % 5 = #`,
	`UPDATE documents SET n = 1, id = id + 1000 WHERE id % 10 = #`,
	`UPDATE documents SET n = 2, body = bulky(##) WHERE id % 10 = #; UPDATE documents SET n = 3 WHERE id % 3 = 0 AND n >= 0`,
	`UPDATE documents SET n = 4, appendix = nullif(repeat('x', # / 5), 'x') WHERE id % 10 = # AND # < 2`,
	`INSERT INTO documents VALUES (1##, 0, bulky(#), bulky(#)); UPDATE documents SET n = 5 WHERE n = 0`,
	`INSERT INTO log SELECT #, '{"a":  1}', nullif(bulky(0), bulky(# / 5)), 1 / 3.0 FROM generate_series(1, 3)`,
	`DELETE FROM log WHERE ctid = (SELECT ctid FROM log WHERE user_id = # LIMIT 1)`,
	`UPDATE log SET user_id = # WHERE ctid = (SELECT ctid FROM log WHERE user_id = # LIMIT 1)`,
	`UPDATE events SET day = # WHERE id = #`,
	`INSERT INTO events VALUES (1##, #, '')`,
	`UPDATE readings SET day = # % 2 WHERE device_id = #`,
	`INSERT INTO readings VALUES (#, 0), (#, NULL)`,
	`UPDATE seats SET id = 9 - id`,
	`UPDATE "Odd Schema"."a ""b"" %s" SET "K" = upper("K"), f = 'glad', t = now() WHERE "K" = 'key#'`,
	`INSERT INTO base VALUES (#); UPDATE base SET id = id + 1 WHERE id = #`,
	`INSERT INTO cache VALUES (###)`,
	`INSERT INTO audit (what) VALUES ('never'); SELECT 1 / 0`,
	`SAVEPOINT s; DELETE FROM documents; ROLLBACK TO s; INSERT INTO nothing DEFAULT VALUES`,
}

func testAwkward(t *testing.T, source string) {
	script, err := os.ReadFile("testdata/awkward.sql")
	require.NoError(t, err)
	pgtest.Exec(t, source, string(script))
	f := newFixture(t, source, newTarget(t))
	before := f.schema(source)

	conn := pgtest.Connect(t, source)
	random := rand.New(rand.NewPCG(1, 2))
	write := func() {
		for range 300 {
			statement := strings.Map(func(r rune) rune {
				if r == '#' {
					return '0' + random.Int32N(10)
				}
				return r
			}, writes[random.IntN(len(writes))])
			if _, err := conn.Exec(t.Context(), "BEGIN; "+statement+"; COMMIT"); err != nil {
				assert.True(t, remote.Failed(err, pgerrcode.UniqueViolation, pgerrcode.DivisionByZero), "%s: %s", statement, err)
				_, _ = conn.Exec(t.Context(), "ROLLBACK")
			}
		}
	}
	f.onSay = func(line string) {
		// A lock on the target holds the copy back, so that tables are rewritten after its snapshot.
		if strings.HasPrefix(line, "Created the schema") {
			holder := pgtest.Connect(t, f.target)
			_, err := holder.Exec(t.Context(), "BEGIN; LOCK log")
			assert.NoError(t, err)
			go func() {
				assert.Eventually(t, func() bool {
					return pgtest.Value(t, source, "SELECT count(confirmed_flush_lsn) FROM pg_replication_slots WHERE database = current_database()") == "1"
				}, time.Minute, 10*time.Millisecond)
				pgtest.Exec(t, source, "UPDATE seats SET who = 'x'", "TRUNCATE seats", "INSERT INTO seats SELECT generate_series(0, 9)",
					"DELETE FROM log WHERE user_id = 0", "VACUUM FULL log")
				_, err := holder.Exec(t.Context(), "COMMIT")
				assert.NoError(t, err)
			}()
		}
		if strings.HasPrefix(line, "Copied") && !strings.Contains(f.output.String(), "Copied") {
			write()
			pgtest.Exec(t, source, "TRUNCATE readings, children RESTART IDENTITY", "VACUUM FULL documents")
			write()
		}
	}
	// A writer that is under way holds the cut-over off, and loses nothing.
	slow := pgtest.Connect(t, source)
	f.atCutOver = func() bool {
		write()
		_, err := slow.Exec(t.Context(), "BEGIN; INSERT INTO audit (what) VALUES ('slow')")
		f.onSay = func(line string) {
			if strings.Contains(line, "still holds public.audit") {
				_, err := slow.Exec(t.Context(), "COMMIT")
				assert.NoError(t, err)
			}
		}
		return assert.NoError(t, err)
	}
	require.NoError(t, f.run(t.Context()))
	f.requireEqual()
	require.Equal(t, "1", pgtest.Value(t, f.target, "SELECT count(*) FROM audit WHERE what = 'slow'"))
	require.Equal(t, before, f.schema(f.target))
	require.Contains(t, f.output.String(), "public.seats was truncated or rewritten")

	app := strings.Replace(f.target, f.target[:strings.Index(f.target, "@")], "postgres://shop_app:app-secret", 1)
	require.Equal(t, "10", pgtest.Value(t, app, `SELECT count(*) FROM "a ""b"" %s"`))

	for _, statement := range []string{"DELETE FROM events", "DELETE FROM events_late", "TRUNCATE log", "SET session_replication_role = replica; DELETE FROM audit"} {
		_, err := conn.Exec(t.Context(), statement)
		require.True(t, remote.Failed(err, pgerrcode.ReadOnlySQLTransaction), "%s: %v", statement, err)
	}
	f.onSay = nil
	require.ErrorContains(t, f.run(t.Context()), "--clean")
	require.NoError(t, importer.Clean(t.Context(), f.options))
	require.Equal(t, before, f.schema(source))
	f.requireEqual()
}

func testFailures(t *testing.T, source string) {
	pgtest.Exec(t, source, `CREATE SCHEMA app; CREATE TYPE app.pair AS (a int); CREATE FUNCTION f(app.pair) RETURNS int RETURN 1;
		CREATE TABLE app.items (id serial PRIMARY KEY, n int); CREATE TABLE log (item_id int NOT NULL); CREATE STATISTICS s ON id, n FROM app.items;
		INSERT INTO app.items (n) SELECT generate_series(1, 100); INSERT INTO log VALUES (1), (1)`)
	target := newTarget(t)
	f := newFixture(t, source, target)
	sourceBefore, targetBefore := f.schema(source), f.schema(target)
	after := func(f *fixture, prefix string, do func()) {
		f.onSay = func(line string) {
			if strings.HasPrefix(line, prefix) {
				do()
			}
		}
	}
	noSlots := func() bool { return pgtest.Value(t, source, "SELECT count(*) FROM pg_replication_slots") == "0" }
	for message, arrange := range map[string]func(f *fixture, interrupt func()){
		"stopped, as answered": func(f *fixture, _ func()) { f.atCutOver = func() bool { return false } },
		"interrupted":          func(f *fixture, interrupt func()) { after(f, "Copied", interrupt) },
		"schema has changed during the import (app.items)": func(f *fixture, _ func()) {
			// This rewrites the rows, and the stream says nothing of it.
			after(f, "Row counts", func() { pgtest.Exec(t, source, "ALTER TABLE app.items ALTER n TYPE int USING n + 1") })
		},
		"app.items differs": func(f *fixture, _ func()) {
			after(f, "Copied", func() { pgtest.Exec(t, target, "UPDATE app.items SET n = 0 WHERE id = 5") })
		},
		"the target lacks rows": func(f *fixture, _ func()) {
			after(f, "Row counts", func() {
				pgtest.Exec(t, target, "DELETE FROM app.items WHERE id = 5")
				pgtest.Exec(t, source, "UPDATE app.items SET n = 0 WHERE id = 5")
			})
		},
		"must include the distribution column": func(f *fixture, _ func()) {
			f.options.Distribution = "SELECT create_distributed_table('app.items', 'n')"
		},
		"some rows break the foreign key": func(f *fixture, _ func()) {
			f.options.Distribution = "ALTER TABLE app.items ADD FOREIGN KEY (n) REFERENCES app.items"
			after(f, "Copied", func() { pgtest.Exec(t, source, "UPDATE app.items SET n = -1 WHERE id = 6") })
		},
	} {
		f := newFixture(t, source, target)
		ctx, interrupt := context.WithCancel(t.Context())
		arrange(f, interrupt)
		require.ErrorContains(t, f.run(ctx), message)
		interrupt()
		require.Equal(t, sourceBefore, f.schema(source), message)
		require.Equal(t, targetBefore, f.schema(target), message)
		require.Eventually(t, noSlots, time.Minute, 10*time.Millisecond)
	}

	// A killed import leaves the source working, and the next starts again.
	program, err := os.Executable()
	require.NoError(t, err)
	killed := exec.CommandContext(t.Context(), program)
	killed.Env = append(os.Environ(), fmt.Sprintf("%s=%s %s", doomed, source, target))
	out, err := killed.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, killed.Start())
	lines := bufio.NewScanner(out)
	for lines.Scan() && !isCutOver(lines.Text()) {
		t.Log(lines.Text())
	}
	require.True(t, isCutOver(lines.Text()))
	require.NoError(t, killed.Process.Kill())
	require.Error(t, killed.Wait())
	require.Eventually(t, noSlots, time.Minute, 10*time.Millisecond)
	pgtest.Exec(t, source, "UPDATE log SET item_id = 2")

	pgtest.Exec(t, target, "CREATE TABLE mine ()")
	require.ErrorContains(t, f.run(t.Context()), "the target is not empty: it has table public.mine;")
	pgtest.Exec(t, target, "DROP TABLE mine", "CREATE SCHEMA other CREATE TABLE mine ()")
	require.NoError(t, f.run(t.Context()))
	f.requireEqual()
	pgtest.Exec(t, target, "DROP TABLE other.mine; DROP SCHEMA other")
	require.Equal(t, sourceBefore, f.schema(target))
}

// testAdvice follows the advice that changes the schema, the way that the docs say to.
func testAdvice(t *testing.T, source string) {
	pgtest.Exec(t, source, `CREATE TABLE tenants (id int PRIMARY KEY);
		CREATE TABLE projects (id int PRIMARY KEY, tenant_id int NOT NULL REFERENCES tenants);
		CREATE TABLE tasks (id int PRIMARY KEY, project_id int NOT NULL REFERENCES projects ON DELETE CASCADE);
		INSERT INTO tenants SELECT generate_series(1, 8); INSERT INTO projects SELECT id, id FROM tenants; INSERT INTO tasks SELECT id, id FROM projects`)
	f := newFixture(t, source, newTarget(t))
	follow := func() error {
		advice, err := advise.Advise(t.Context(), f.options.Source, advise.Options{})
		require.NoError(t, err)
		f.options.Distribution = advice.String()
		return f.run(t.Context())
	}
	require.ErrorContains(t, follow(), "adds the column tenant_id to public.tasks")

	pgtest.Exec(t, source, "ALTER TABLE tasks ADD tenant_id int; UPDATE tasks SET tenant_id = project_id")
	f.atCutOver = func() bool {
		pgtest.Exec(t, source, "UPDATE projects SET tenant_id = 9 - id; UPDATE tasks SET tenant_id = 9 - id; DELETE FROM projects WHERE id = 1")
		return true
	}
	require.NoError(t, follow())
	f.requireEqual()
	require.Equal(t, "2", pgtest.Value(t, f.target, "SELECT count(*) FROM citus_tables WHERE distribution_column = 'tenant_id'"))
}

func TestOffline(t *testing.T) {
	source := pgtest.Postgres(t)
	pgtest.Exec(t, source, "CREATE TABLE items (id serial PRIMARY KEY, v text); INSERT INTO items (v) SELECT generate_series(1, 100)")
	f := newFixture(t, source, newTarget(t))
	err := f.run(t.Context())
	require.ErrorContains(t, err, "ALTER SYSTEM SET wal_level = logical")
	require.ErrorContains(t, err, "--offline")

	f.options.Offline = true
	yes := f.options.Ask
	f.options.Ask = func(string) bool { return false }
	require.ErrorIs(t, f.run(t.Context()), importer.ErrDeclined)
	require.Equal(t, "0", pgtest.Value(t, f.target, "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"))

	f.options.Ask = yes
	require.NoError(t, f.run(t.Context()))
	f.requireEqual()
	require.Equal(t, "101", pgtest.Value(t, f.target, "INSERT INTO items DEFAULT VALUES RETURNING id"))
}
