package clustertest

import (
	"fmt"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

var schemas atomic.Int64

// Connect returns a connection to the coordinator, in a fresh schema. For more
// connections to the same schema, use NewSchema, InSchema and pgtest.Connect.
func (c *Cluster) Connect(t testing.TB) *pgx.Conn {
	t.Helper()
	return pgtest.Connect(t, InSchema(c.URL, c.NewSchema(t)))
}

// NewSchema creates an empty schema and returns its name, which needs no quotes.
// The schema lasts as long as the cluster.
func (c *Cluster) NewSchema(t testing.TB) string {
	t.Helper()
	name := fmt.Sprintf("test_%d", schemas.Add(1))
	conn := pgtest.Connect(t, c.URL)
	_, err := conn.Exec(t.Context(), "CREATE SCHEMA "+name)
	require.NoError(t, err)
	require.NoError(t, conn.Close(t.Context()))
	return name
}

// InSchema returns one of a Cluster's URLs with its search path set to schema,
// then public. Both pgx and libpq's programs understand it.
func InSchema(clusterURL, schema string) string {
	return clusterURL + "&options=" + url.QueryEscape("-csearch_path="+schema+",public")
}
