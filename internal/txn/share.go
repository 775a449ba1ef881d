package txn

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// An exported snapshot's name lists each node's own, as in 0:00000003-0000001B-1,1:00000004-00000002-1.
// So no coordinator keeps anything, and any can import it.

var exportStatement = node.Prepared("SELECT pg_catalog.pg_export_snapshot()")

// ExportSnapshot is pg_export_snapshot for every node.
func (t *Txn) ExportSnapshot() (string, error) {
	t.Begin()
	nodes := t.Map.Nodes
	for _, n := range nodes { // whatever can wait for long comes before the gate
		if _, err := t.Conn(n, Read); err != nil {
			return "", err
		}
	}
	var results []node.Result
	err := t.Together(nodes, Patience, func() (err error) {
		results, err = t.Everywhere(nodes, Read, &exportStatement)
		return err
	}, func() error { return nil })
	names := make([]string, len(results))
	for i, result := range results {
		names[i] = fmt.Sprintf("%d:%s", nodes[i].ID, result.Value())
	}
	return strings.Join(names, ","), err
}

// ImportSnapshot is SET TRANSACTION SNAPSHOT. load reads the map on a connection to the home node.
func (t *Txn) ImportSnapshot(name string, load func(*node.Conn) (*catalog.Map, error)) error {
	switch {
	case t.snapshot != nil:
		return pgerr.New(pgerrcode.ActiveSQLTransaction, "SET TRANSACTION SNAPSHOT must be called before any query")
	case !t.KeepsSnapshot():
		return pgerr.Unsupported("a snapshot-importing transaction must have isolation level SERIALIZABLE or REPEATABLE READ")
	}
	nodes, names, err := t.readSnapshotName(name)
	if err != nil {
		return err
	}
	t.Begin()
	for i, n := range nodes {
		if err := t.importOn(n, names[i]); err != nil {
			return err
		}
	}
	// Rows move in the same transactions as the map changes, so the snapshot shows its own map.
	then, err := load(t.part(catalog.HomeID).conn)
	if err != nil {
		return err
	}
	t.keepSnapshot(nodes, func(n *catalog.Node) error {
		return pgerr.New(pgerrcode.SerializationFailure, "node %s was added after the snapshot was exported", n.Pool.Address())
	})
	t.snapshot.nodes, t.snapshot.exact = then, true
	return nil
}

func (t *Txn) readSnapshotName(name string) (nodes []*catalog.Node, names []string, err error) {
	for item := range strings.SplitSeq(name, ",") {
		number, own, found := strings.Cut(item, ":")
		id, err := strconv.ParseInt(number, 10, 32)
		if !found || err != nil || len(nodes) == 0 && id != catalog.HomeID {
			return nil, nil, pgerr.New(pgerrcode.InvalidParameterValue, "invalid snapshot identifier: %q", name)
		}
		n := t.Map.Node(int32(id))
		if n == nil {
			return nil, nil, pgerr.New(pgerrcode.SerializationFailure, "node %d was removed after the snapshot was exported", id)
		}
		nodes, names = append(nodes, n), append(names, own)
	}
	return nodes, names, nil
}

// importOn applies the session's settings before the block begins, since that takes a query.
func (t *Txn) importOn(n *catalog.Node, name string) error {
	p, err := t.enlist(n)
	if err != nil {
		return err
	}
	if !p.begun {
		if err := p.conn.ApplyNow(t.Settings); err != nil {
			return err
		}
		if err := t.ready(p); err != nil {
			return err
		}
	}
	_, err = p.conn.Run(&node.Statement{SQL: "SET TRANSACTION SNAPSHOT " + sql.QuoteLiteral(name)})
	return err
}
