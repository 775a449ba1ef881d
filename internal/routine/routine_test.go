package routine_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

// session keeps all that a client learns.
type session struct {
	conn *pgconn.PgConn
	log  strings.Builder
}

func connect(t *testing.T, url string) *session {
	config, err := pgconn.ParseConfig(url)
	require.NoError(t, err)
	s := &session{}
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) {
		fmt.Fprintln(&s.log, n.Severity, n.Code, n.Message, n.Detail, n.Hint)
	}
	s.conn, err = pgconn.ConnectConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.conn.Conn().Close() })
	return s
}

func (s *session) run(t *testing.T, statement string) string {
	s.log.Reset()
	results, err := s.conn.Exec(t.Context(), statement).ReadAll()
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return fmt.Sprintln(s.log.String(), "ERROR", e.Code, e.Message)
	}
	require.NoError(t, err)
	for _, r := range results {
		for _, f := range r.FieldDescriptions {
			fmt.Fprintf(&s.log, "%s:%d ", f.Name, min(f.DataTypeOID, 16384))
		}
		for _, row := range r.Rows {
			s.log.WriteString("\n")
			for _, value := range row {
				fmt.Fprintf(&s.log, "%q(%t) ", value, value != nil)
			}
		}
		fmt.Fprintln(&s.log, "\n", r.CommandTag)
	}
	return s.log.String()
}

const tables = `CREATE TABLE t (k int, id int, v numeric(8,2), s varchar(5), PRIMARY KEY (k, id));
	INSERT INTO t SELECT i % 5, i, i * 1.5, 's' || i FROM generate_series(1, 12) i;
	CREATE TABLE log (n serial, k int NOT NULL DEFAULT 0, note text);
	CREATE TABLE loc (id serial PRIMARY KEY, n int)`

var body = regexp.MustCompile(`(?s)\$\$\s*((?:DECLARE|BEGIN|<<).*?)\$\$`)

// TestBodies runs each statement of testdata/*.sql on plain PostgreSQL and on a cluster. A statement
// ends where a line does with a semicolon outside $$. Each PL/pgSQL body first gets a cursor over
// a whole distributed table, so that the cluster must interpret it.
func TestBodies(t *testing.T) {
	files, err := filepath.Glob("testdata/*.sql")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	cluster := clustertest.Shared(t, 2)
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			native, interpreted := connect(t, pgtest.Postgres(t)), connect(t, clustertest.InSchema(cluster.URL, cluster.NewSchema(t)))
			require.Equal(t, native.run(t, tables), interpreted.run(t, tables))
			require.NotContains(t, interpreted.run(t, "SELECT create_distributed_table('t', 'k'), create_distributed_table('log', 'k')"), "ERROR")
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			statement := ""
			for line := range strings.Lines(string(text)) {
				if statement += line; strings.Count(statement, "$$")%2 == 1 || !strings.HasSuffix(line, ";\n") && !strings.HasSuffix(line, "-- error\n") {
					continue
				}
				statement = body.ReplaceAllString(statement, "$$$$ DECLARE spans CURSOR FOR SELECT FROM t; BEGIN $1; END $$$$")
				want, got := native.run(t, statement), interpreted.run(t, statement)
				if want != got || strings.Contains(want, "ERROR") != strings.HasSuffix(line, "-- error\n") {
					t.Errorf("%s\npostgres: %s\nsherd:    %s", statement, want, got)
				}
				statement = ""
			}
		})
	}
}

func TestRecordsInAnEncodingWithBackslashesInsideCharacters(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Shared(t, 2)
	schema := cluster.NewSchema(t)
	sherd, plain := connect(t, clustertest.InSchema(cluster.URL, schema)), connect(t, pgtest.Postgres(t))
	const table = "CREATE TABLE t (k int, a text, b text); "
	sherd.run(t, table+"SELECT create_distributed_table('t', 'k')")
	plain.run(t, table)
	for _, statement := range []string{"SET client_encoding = sjis", `DO $$
		DECLARE r record; whole t;
		BEGIN
			PERFORM count(*) FROM t;
			SELECT chr(34920) AS a, chr(65393) || '\' || chr(34920) AS b INTO r;
			whole := (SELECT ROW(1, r.a, r.b)::t);
			RAISE NOTICE '% % % %', r, whole.a, whole.b, length(whole.b);
		END $$`} {
		require.Equal(t, plain.run(t, statement), sherd.run(t, statement))
	}
}
