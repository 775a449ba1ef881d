package plan

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// Turns has the nodes of an input's task, each of which locks its rows in order, keep that order among themselves.
type Turns struct {
	// AtOnce is the same input with NOWAIT.
	AtOnce *Input
	// Order has each row's key, in order, and takes no locks.
	Order *Input
}

// takeTurns gives Turns to an input whose task runs locking. order selects the keys of its rows, which are of group.
func (p *planner) takeTurns(in *Input, locking, order *pg.SelectStmt, group *catalog.Group) {
	if p.err != nil || group.Keyless || len(group.Nodes) == 1 || len(locking.LockingClause) == 0 {
		return
	}
	locking = sql.Clone(cmp.Or(in.Task.guarded.GetSelectStmt(), locking))
	for _, n := range locking.LockingClause {
		if n.GetLockingClause().WaitPolicy != pg.LockWaitPolicy_LockWaitBlock {
			return
		}
		n.GetLockingClause().WaitPolicy = pg.LockWaitPolicy_LockWaitError
	}
	atOnce := *in.Task
	atOnce.Query = p.generate(selectNode(locking))
	in.Turns = &Turns{AtOnce: p.keepWhole(&atOnce, in.Columns), Order: p.input(selectNode(sql.Clone(order)), nil, group, 0)}
	in.Turns.Order.Dealt = true
}

// lockInOrder has the nodes take turns at in, the partial result, if it locks rows for an ORDER BY.
func (s *splitter) lockInOrder(in *Input) {
	q := s.q
	if !s.finished || len(q.OrderBy) == 0 || q.Effects.Has(catalog.Volatile) {
		return
	}
	for _, item := range q.Leaves() {
		for column, name := range item.Columns {
			if s.layout.isKey(bind.Var{Item: item, Column: column}) && (item.Used[column] || item.Relation != nil && item.Relation.Readable) {
				order := newSelect([]*pg.Node{named(0, bind.ColumnRef(item.Name, name))}, q.Select.FromClause...)
				order.WhereClause, order.SortClause = q.Where, sortByValues(q, func(value *pg.Node) *pg.Node { return value })
				if !slices.ContainsFunc(q.OrderBy, func(k bind.Key) bool { return k.Expr.GetAConst() != nil }) && item.Name != "" && visible(item) {
					s.takeTurns(in, s.partial, order, s.layout.group)
				}
				return
			}
		}
	}
}
