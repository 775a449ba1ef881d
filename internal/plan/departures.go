package plan

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// missedRows returns the query that fails if another transaction has moved a row to
// another node while a task ran, and the task would have changed or locked the row
// there. It returns nil for a task that waits for no row. See node/64_departures.sql.
func (p *planner) missedRows(tree *bind.Tree) *Template {
	var checks []*pg.Node
	portal := p.marker(Hole{Kind: PortalHole, Type: pgtype.BoolOID})
	for _, q := range tree.Queries {
		for _, item := range q.Leaves() {
			if item.Relation == nil || (item != q.Target || q.Node.GetInsertStmt() != nil) && !waitsFor(item) {
				continue
			}
			for _, table := range tablesOf(item) {
				r := table.Relation
				if r.Placement != catalog.Distributed || isInput(table) || len(r.Group.Nodes) == 1 {
					continue
				}
				schema, name := pg.MakeAConstStrNode(r.Schema, -1), pg.MakeAConstStrNode(r.Name, -1)
				rows := expr("sherd.departed($1, $2, $3)", schema, name, portal)
				filters := ownFilters(tree, item, lockConditions(item))
				if table == item && q.View == nil && filters != nil {
					rows = expr("sherd.departed_rows($1, $2, $3, $4)", p.cast(expr("NULL"), r.SQL()), schema, name, portal)
				} else {
					filters = nil
				}
				function := &pg.RangeFunction{Functions: []*pg.Node{pg.MakeListNode([]*pg.Node{rows, {}})}, Alias: &pg.Alias{Aliasname: item.Name}}
				if filters != nil {
					function.Alias.Colnames = item.Range.Alias.GetColnames()
				}
				check := newSelect(nil, &pg.Node{Node: &pg.Node_RangeFunction{RangeFunction: function}})
				check.WhereClause = and(filters...)
				checks = append(checks, exists(check))
			}
		}
	}
	if checks == nil || p.err != nil {
		return nil
	}
	query := newSelect(nil)
	query.WhereClause = expr("CASE WHEN $1 THEN sherd.missed_row() END", combine(pg.BoolExprType_OR_EXPR, checks))
	return p.generate(selectNode(sql.Clone(query)))
}

// waitsFor reports whether a locking clause covers item that does not skip locked rows.
func waitsFor(item *bind.Item) bool {
	for ; item != nil; item = holder(item.Query) {
		if slices.ContainsFunc(ownLocks(item), func(n *pg.Node) bool { return !skipsLocked(n) }) {
			return true
		}
	}
	return false
}

// lockConditions returns conditions that a row of item must meet to be changed or locked.
func lockConditions(item *bind.Item) []*pg.Node {
	if merge := item.Query.Node.GetMergeStmt(); merge != nil && !mergesBySource(merge) {
		return conjuncts(merge.JoinCondition)
	}
	return conditionsOn(item)
}
