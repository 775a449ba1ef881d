package importer_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/importer"
	"sherd/internal/pgtest"
	"sherd/internal/postgres"
	"sherd/internal/remote"
)

// doomed makes the test binary run an import that waits at the cut-over, to be killed there.
const doomed = "SHERD_TEST_DOOMED_IMPORT"

func TestMain(m *testing.M) {
	if urls := strings.Fields(os.Getenv(doomed)); len(urls) > 0 {
		source, _ := remote.Parse(urls[0])
		target, _ := remote.Parse(urls[1])
		fmt.Println(importer.Run(context.Background(), importer.Options{Source: source, Target: target, Jobs: 1, Out: os.Stdout, Ask: func(question string) bool {
			if fmt.Println(question); isCutOver(question) {
				select {}
			}
			return true
		}}))
		return
	}
	clustertest.Main(m)
}

func isCutOver(question string) bool { return strings.HasPrefix(question, "Cut over") }

var databases atomic.Int64

// newDatabase creates a database beside the one at url.
func newDatabase(t *testing.T, url string) string {
	t.Helper()
	name := fmt.Sprintf("import_%d", databases.Add(1))
	pgtest.Exec(t, url, "CREATE DATABASE "+name)
	return strings.Replace(url, "/postgres?", "/"+name+"?", 1)
}

// logicalServer starts a server that has a change stream.
func logicalServer(t *testing.T) string {
	t.Helper()
	template, password := pgtest.Template(t)
	dir := pgtest.Folder(t)
	require.NoError(t, postgres.Clone(template, dir))
	settings := pgtest.Settings()
	settings["wal_level"], settings["DateStyle"], settings["extra_float_digits"] = "logical", "German", "-3"
	for {
		port, err := postgres.FreePort()
		require.NoError(t, err)
		server, err := pgtest.Programs(t).Start(t.Context(), postgres.Config{Dir: dir, Port: port, Settings: settings, LogFile: dir + ".log"})
		if err == nil {
			t.Cleanup(server.Abort)
			return postgres.URL(port, password, postgres.Superuser)
		}
		require.ErrorIs(t, err, postgres.ErrPortTaken)
	}
}

// fixture is a source and a target.
type fixture struct {
	t              *testing.T
	source, target string
	options        importer.Options
	output         strings.Builder
	// These run when the import says something, and before it may cut over.
	onSay     func(line string)
	atCutOver func() bool
}

func newFixture(t *testing.T, source, target string) *fixture {
	t.Helper()
	f := &fixture{t: t, source: source, target: target}
	f.options = importer.Options{Source: f.parse(source), Target: f.parse(target), Jobs: 2, Out: f, Ask: func(question string) bool {
		return !isCutOver(question) || f.atCutOver == nil || f.atCutOver()
	}}
	return f
}

func newTarget(t *testing.T) string { return newDatabase(t, clustertest.Shared(t, 2).URL) }

func (f *fixture) parse(url string) *remote.Database {
	db, err := remote.Parse(url)
	require.NoError(f.t, err)
	return db
}

func (f *fixture) Write(line []byte) (int, error) {
	if f.onSay != nil {
		f.onSay(string(line))
	}
	return f.output.Write(line)
}

func (f *fixture) run(ctx context.Context) error {
	err := importer.Run(ctx, f.options)
	said := fmt.Sprint(f.output.String(), err)
	f.t.Log(said)
	_, password := pgtest.Template(f.t)
	require.NotContains(f.t, said, password)
	require.NotContains(f.t, said, "SCRAM-SHA-256$")
	return err
}

func (f *fixture) lines(url, query string) []string {
	f.t.Helper()
	conn, err := f.parse(url).Connect(f.t.Context())
	require.NoError(f.t, err)
	defer remote.Close(conn)
	rows, _ := conn.Query(f.t.Context(), query)
	lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(f.t, err, query)
	return lines
}

// requireEqual compares all rows and sequences, by other means than the import's.
func (f *fixture) requireEqual() {
	f.t.Helper()
	for _, query := range f.lines(f.source, `
		SELECT format(CASE relkind WHEN 'S' THEN 'SELECT (last_value, is_called)::text FROM %s'
		              ELSE 'SELECT md5(coalesce(string_agg(r, chr(10) ORDER BY r), '''')) FROM (SELECT ROW(t.*)::text COLLATE "C" r FROM ONLY %s t) rows' END, oid::regclass)
		FROM pg_class WHERE relkind IN ('r', 'S', 'm') AND oid >= 16384`) {
		require.Equal(f.t, f.lines(f.source, query), f.lines(f.target, query), query)
	}
}

// schema returns a database's definition.
func (f *fixture) schema(url string) string {
	f.t.Helper()
	dump, err := exec.Command(pgtest.Programs(f.t).Path("pg_dump"), "--schema-only", url).Output()
	require.NoError(f.t, err)
	return postgres.WithoutRestriction(string(dump))
}
