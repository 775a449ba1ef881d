// Package columnar keeps the rows of columnar tables in chunks.
//
// Such a table is an ordinary one on each node, which holds its recent rows. The others lie in a side table, as chunks of
// up to 131,072 rows of one shard, with each column encoded by itself (package chunk). So transactions, replication
// and backups need to know nothing of them. A chunk never changes: it is deleted, and others are inserted.
//
// PostgreSQL cannot see into chunks, so the planner gives a statement that reads them their rows, or their groups (scan.go).
// Before a write, the rows that it may touch are thawed: they go back to the ordinary table (thaw.go), and none is packed
// until its transaction ends. Rows are packed (pack.go) after a load, and in the background (compact.go).
//
// The SQL is in package catalog: node/50_columnar.sql, node/51_packing.sql and home/78_columnar.sql.
package columnar

import (
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/txn"
	"sherd/internal/vector"
	"sherd/internal/wire"
)

// leaf is a table with a side table, on one node, in a client's transaction. The client's settings are shielded.
type leaf struct {
	*catalog.Relation
	client *cluster.Client
	node   *catalog.Node
}

func findLeaf(c *cluster.Client, n *catalog.Node, schema, name string) (*leaf, error) {
	view, err := c.AnyView()
	if err != nil {
		return nil, err
	}
	r, err := view.Relation(schema, name)
	if err == nil && (r == nil || r.Columnar == nil) {
		err = catalog.Altered(name)
	}
	return &leaf{r, c, n}, err
}

// eachLeaf calls use for each table under r that has a side table, on each of nodes.
func eachLeaf(c *cluster.Client, r *catalog.Relation, nodes []*catalog.Node, use func(*leaf) error) error {
	for _, n := range nodes {
		for _, name := range r.Columnar.Leaves {
			l, err := findLeaf(c, n, name.Schema, name.Name)
			if err == nil {
				err = use(l)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// call runs one of Sherd's functions, whose first arguments are the secret and the table's name.
func (l *leaf) call(s node.Statement, args ...string) (node.Result, error) {
	return l.run(l.statement(s, args...))
}

func (l *leaf) statement(s node.Statement, args ...string) *node.Statement {
	return cluster.WithSecret(l.client, s, append([]string{l.SQL()}, args...)...)
}

func (l *leaf) run(s *node.Statement) (node.Result, error) {
	conn, err := l.client.Txn.Conn(l.node, txn.Write)
	if err != nil {
		return node.Result{}, err
	}
	result, err := conn.Run(s)
	return result, cluster.Redact(err)
}

// withBinary adds parameters in binary format to a statement that has only text ones.
func withBinary(s *node.Statement, values ...[]byte) *node.Statement {
	s.ParamFormats = make(wire.Formats, len(s.Params), len(s.Params)+len(values))
	for _, value := range values {
		s.Params, s.ParamFormats = append(s.Params, value), append(s.ParamFormats, wire.Binary)
	}
	return s
}

// stored returns the SQL for a value as chunks hold it. Its result must be asked for in binary format.
func stored(value string, t catalog.Type) string {
	if vector.IsBinary(t.Base) {
		return value
	}
	return "CASE WHEN pg_catalog.num_nulls(" + value + ") OPERATOR(pg_catalog.=) 0 THEN pg_catalog.format('%s', " + value + ") END"
}

// definitions returns the list that a function which returns these columns needs.
func definitions(columns []catalog.Column) string {
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = sql.QuoteIdent(c.Name) + " " + c.Type.SQL
	}
	return strings.Join(list, ", ")
}

func storedList(columns []catalog.Column) string {
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = stored(sql.QuoteIdent(c.Name), c.Type)
	}
	return strings.Join(list, ", ")
}

// damaged returns the error that a client gets for one of package chunk, or nil.
func damaged(err error, table string, c catalog.Column) error {
	if err == nil {
		return nil
	}
	return pgerr.New(pgerrcode.DataCorrupted, "a chunk of column %q of table %s is damaged: %v", c.Name, table, err).WithHint("Restore the table from a backup.")
}
