package reference_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

// pair is the same schema in a cluster and in plain PostgreSQL.
type pair struct {
	t            *testing.T
	cluster      *clustertest.Cluster
	schema       string
	tables       []string
	sherd, plain *pgx.Conn
	// These are only read through, so they keep their default settings.
	oracle, coordinator *pgx.Conn
	nodes               []*pgx.Conn
}

// newPair runs ddl on both sides, and places the cluster's tables by their first letters.
func newPair(t *testing.T, ddl string) *pair {
	p := &pair{t: t, cluster: clustertest.Shared(t, 2)}
	p.schema = p.cluster.NewSchema(t)
	connect := func(url string) *pgx.Conn { return pgtest.Connect(t, clustertest.InSchema(url, p.schema)) }
	plainURL := pgtest.Postgres(t)
	pgtest.Exec(t, plainURL, "CREATE SCHEMA "+p.schema)
	p.sherd, p.coordinator, p.plain, p.oracle = connect(p.cluster.URL), connect(p.cluster.URL), connect(plainURL), connect(plainURL)
	for _, url := range append([]string{p.cluster.HomeURL}, p.cluster.WorkerURLs...) {
		p.nodes = append(p.nodes, connect(url))
	}
	for _, conn := range []*pgx.Conn{p.plain, p.sherd} {
		_, err := conn.Exec(t.Context(), strings.ReplaceAll(ddl, "@schema", p.schema))
		require.NoError(t, err)
	}
	p.tables = column(t, p.oracle, "SELECT relname::text FROM pg_class WHERE relkind = 'r' AND relnamespace = current_schema::regnamespace ORDER BY oid")
	for _, table := range p.tables {
		if call := map[byte]string{'r': "create_reference_table($1)", 'd': "create_distributed_table($1, 'k')"}[table[0]]; call != "" {
			_, err := p.sherd.Exec(t.Context(), "SELECT "+call, table)
			require.NoError(t, err)
		}
	}
	return p
}

func (p *pair) run(statement string) {
	p.t.Helper()
	require.Equal(p.t, outcome(p.t, p.plain, statement), outcome(p.t, p.sherd, statement), statement)
}

// requireSame compares every table, and every copy of each reference table.
func (p *pair) requireSame(after string) {
	p.t.Helper()
	for _, table := range p.tables {
		query := "SELECT ROW(t.*)::text FROM " + table + " t"
		want := column(p.t, p.oracle, query)
		require.ElementsMatch(p.t, want, column(p.t, p.coordinator, query), "%s after %s", table, after)
		for i, conn := range p.nodes {
			if table[0] == 'r' {
				require.ElementsMatch(p.t, want, column(p.t, conn, query), "%s on node %d after %s", table, i, after)
			}
		}
	}
}

// outcome returns a statement's command tag or SQLSTATE.
func outcome(t *testing.T, conn *pgx.Conn, statement string) string {
	tag, err := conn.Exec(t.Context(), statement)
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	require.NoError(t, err)
	return tag.String()
}

func column(t *testing.T, conn *pgx.Conn, query string) []string {
	rows, _ := conn.Query(t.Context(), query, pgx.QueryExecModeSimpleProtocol)
	values, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(t, err, query)
	return values
}
