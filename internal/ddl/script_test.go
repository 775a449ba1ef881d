package ddl_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

// outcome is all that a client learns from a statement.
type outcome struct {
	Rows, Tag, Code, Message, Hint string
	Position                       int32
	Notices                        []string
}

// session returns a function that runs statements on one connection.
func session(t *testing.T, url string) func(sql string) outcome {
	t.Helper()
	var last outcome
	config, err := pgconn.ParseConfig(url)
	require.NoError(t, err)
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { last.Notices = append(last.Notices, n.Message) }
	conn, err := pgconn.ConnectConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Conn().Close() })
	return func(sql string) outcome {
		last = outcome{}
		results, err := conn.Exec(t.Context(), sql).ReadAll()
		if e, ok := errors.AsType[*pgconn.PgError](err); ok {
			last.Code, last.Message, last.Hint, last.Position = e.Code, e.Message, e.Hint, e.Position
			return last
		}
		require.NoError(t, err, sql)
		last.Rows, last.Tag = fmt.Sprintf("%q", results[0].Rows), results[0].CommandTag.String()
		return last
	}
}

func TestScripts(t *testing.T) {
	c := clustertest.Shared(t, 2)
	scripts, err := filepath.Glob("testdata/*.sql")
	require.NoError(t, err)
	for _, path := range scripts {
		t.Run(filepath.Base(path), func(t *testing.T) {
			script, err := os.ReadFile(path)
			require.NoError(t, err)
			schema := c.NewSchema(t)
			sherd, postgres := session(t, clustertest.InSchema(c.URL, schema)), session(t, clustertest.InSchema(pgtest.Postgres(t), schema))
			postgres("CREATE SCHEMA " + schema)
			runScript(t, string(script), sherd, postgres)
			requireNodesAgree(t, c, schema)
		})
	}
}

// runScript runs each line on a cluster and on one PostgreSQL. A line that ends in "-- cluster" or "-- refused" runs on the cluster only.
func runScript(t *testing.T, script string, sherd, postgres func(string) outcome) {
	t.Helper()
	for line := range strings.Lines(script) {
		switch got := sherd(line); {
		case strings.HasSuffix(line, "-- cluster\n"):
			require.Empty(t, got.Message, line)
		case strings.HasSuffix(line, "-- refused\n"):
			require.Equal(t, "0A000", got.Code, "%s%s", line, got.Message)
			require.NotEmpty(t, got.Hint, line)
		default:
			require.Equal(t, postgres(line), got, line)
		}
	}
}

const schemaQuery = `
	SELECT coalesce(string_agg(line, E'\n' ORDER BY line), '') FROM pg_class c, LATERAL (
		SELECT concat_ws(' ', relname, relkind, relpersistence, reloptions, relacl, pg_get_expr(relpartbound, c.oid), pg_get_indexdef(c.oid), pg_get_viewdef(c.oid))
		UNION ALL
		SELECT concat_ws(' ', relname, polname, pg_get_expr(polqual, c.oid), pg_get_expr(polwithcheck, c.oid)) FROM pg_policy WHERE polrelid = c.oid
		UNION ALL
		SELECT concat_ws(' ', relname, attname, format_type(atttypid, atttypmod), attcollation, attnotnull, pg_get_expr(adbin, adrelid))
		FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE attrelid = c.oid AND attnum > 0
		UNION ALL
		SELECT concat_ws(' ', relname, conname, pg_get_constraintdef(oid)) FROM pg_constraint WHERE conrelid = c.oid) l (line)
	WHERE relnamespace = current_schema()::regnamespace`

// requireNodesAgree checks that every node has the same definitions and reference rows.
func requireNodesAgree(t *testing.T, c *clustertest.Cluster, schema string) {
	t.Helper()
	home := clustertest.InSchema(c.HomeURL, schema)
	copies := pgtest.Value(t, home, `
		SELECT concat('SELECT concat(''''', string_agg(format(', ARRAY(SELECT t::text FROM %s t ORDER BY 1)', relation), ''), ')')
		FROM sherd.tables JOIN pg_class ON oid = relation WHERE group_id IS NULL AND relnamespace = current_schema()::regnamespace`)
	for _, query := range []string{schemaQuery, copies} {
		for _, worker := range c.WorkerURLs {
			require.Equal(t, pgtest.Value(t, home, query), pgtest.Value(t, clustertest.InSchema(worker, schema), query))
		}
	}
}
