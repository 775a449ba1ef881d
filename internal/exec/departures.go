package exec

import (
	"slices"
	"strconv"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/plan"
	"sherd/internal/txn"
)

// A task that changes or locks rows on several nodes must not miss one that moves between them meanwhile.

var watchStatement = node.Prepared("SELECT sherd.watch_departures($1)")

// maxMisses bounds how often a statement that is a transaction of its own starts again for that.
const maxMisses = 200

// watchDepartures must precede the snapshot that t finds its rows by.
func (x *run) watchDepartures(t *plan.Task, nodes []*catalog.Node) error {
	if t.Missed == nil || len(nodes) < 2 || x.dry || x.Txn.KeepsSnapshot() {
		return nil
	}
	for _, n := range nodes {
		if slices.Contains(x.watched, n) {
			continue
		}
		conn, err := x.Txn.Conn(n, txn.Read)
		if err != nil {
			return err
		}
		conn.Queue(watchStatement.With(strconv.FormatBool(x.portal)))
		x.watched = append(x.watched, n)
	}
	return nil
}

// missedStatement returns the check that follows t on one of several nodes, or nil.
func (x *run) missedStatement(t *plan.Task, n *catalog.Node, shares int) (*node.Statement, error) {
	if t.Missed == nil || shares < 2 || !slices.Contains(x.watched, n) {
		return nil, nil
	}
	stmt, err := x.statement(t.Missed, nil, n)
	if err != nil {
		return nil, err
	}
	check := &node.Statement{ID: t.Missed.ID, SQL: stmt.SQL, ParamTypes: slices.Clone(stmt.ParamTypes), ParamFormats: slices.Clone(stmt.ParamFormats)}
	for _, value := range stmt.Params {
		check.Params = append(check.Params, slices.Clone(value))
	}
	return check, nil
}

// checkMissed makes those checks in a round trip of their own.
func (x *run) checkMissed(t *plan.Task, b batch) error {
	for _, s := range b.shares {
		check, err := x.missedStatement(t, s.node, len(b.shares))
		if check != nil {
			_, err = s.conn.Run(check)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func missedRow(err error) bool { return pgerr.From(err).ConstraintName == "sherd_row_moved" }
