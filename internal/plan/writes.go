package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// hasWrites reports whether any level of a statement is a write.
func hasWrites(tree *bind.Tree) bool {
	return slices.ContainsFunc(tree.Queries, func(q *bind.Query) bool { return q.Target != nil })
}

func hasWritingCTE(q *bind.Query) bool {
	return slices.ContainsFunc(q.CTEs, func(cte *bind.CTE) bool { return cte.Query.Target != nil })
}

func inserts(q *bind.Query) bool {
	return q.Node.GetInsertStmt() != nil || mergesWith(q, pg.CmdType_CMD_INSERT)
}

func deletes(q *bind.Query) bool {
	return q.Node.GetDeleteStmt() != nil || mergesWith(q, pg.CmdType_CMD_DELETE)
}

func updates(q *bind.Query) bool {
	return slices.ContainsFunc(assignments(q), func(list []*pg.Node) bool { return list != nil })
}

// assignments returns the SET lists of a write.
func assignments(q *bind.Query) [][]*pg.Node {
	lists := [][]*pg.Node{q.Node.GetUpdateStmt().GetTargetList(), q.Node.GetInsertStmt().GetOnConflictClause().GetTargetList()}
	for _, n := range q.Node.GetMergeStmt().GetMergeWhenClauses() {
		if clause := n.GetMergeWhenClause(); clause.CommandType == pg.CmdType_CMD_UPDATE {
			lists = append(lists, clause.TargetList)
		}
	}
	return lists
}

// assignsAny reports whether a write may change one of columns, which a view may have renamed.
func assignsAny(w *bind.Query, columns []string) bool {
	return slices.ContainsFunc(slices.Concat(assignments(w)...), func(n *pg.Node) bool {
		return w.Target.Sub != nil || slices.Contains(columns, n.GetResTarget().Name)
	})
}

// mergesWith reports whether q is a MERGE that has a clause with this command.
func mergesWith(q *bind.Query, command pg.CmdType) bool {
	return slices.ContainsFunc(q.Node.GetMergeStmt().GetMergeWhenClauses(), func(n *pg.Node) bool { return n.GetMergeWhenClause().CommandType == command })
}

func mergesBySource(stmt *pg.MergeStmt) bool {
	return slices.ContainsFunc(stmt.MergeWhenClauses, func(clause *pg.Node) bool {
		return clause.GetMergeWhenClause().MatchKind == pg.MergeMatchKind_MERGE_WHEN_NOT_MATCHED_BY_SOURCE
	})
}

func returning(q *bind.Query) (list *[]*pg.Node, verb string) {
	switch stmt := q.Node.Node.(type) {
	case *pg.Node_InsertStmt:
		return &stmt.InsertStmt.ReturningList, "INSERT 0"
	case *pg.Node_UpdateStmt:
		return &stmt.UpdateStmt.ReturningList, "UPDATE"
	case *pg.Node_DeleteStmt:
		return &stmt.DeleteStmt.ReturningList, "DELETE"
	}
	return &q.Node.GetMergeStmt().ReturningList, "MERGE"
}

// keepVerb gives the statement its own command tag, if it is write q and ends in another kind of task.
func (p *planner) keepVerb(q *bind.Query) {
	if q.Node == p.stmt.Tree {
		_, p.plan.Verb = returning(q)
	}
}

// assignedValue returns what SET gives a column. It is nil where that is part of a subquery's row.
func assignedValue(assignment *pg.ResTarget) *pg.Node {
	multiple := assignment.Val.GetMultiAssignRef()
	if multiple == nil {
		return assignment.Val
	}
	if row := multiple.Source.GetRowExpr(); row != nil && len(row.Args) == int(multiple.Ncolumns) {
		return row.Args[multiple.Colno-1]
	}
	return nil
}

// assignedCopies returns assignedValue of list[i] wherever it stands: each column of SET (a, b) = (...) has its own copy of the row.
func assignedCopies(list []*pg.Node, i int) (copies []*pg.Node) {
	assignment := list[i].GetResTarget()
	multiple := assignment.Val.GetMultiAssignRef()
	if multiple == nil || assignedValue(assignment) == nil {
		return []*pg.Node{assignedValue(assignment)}
	}
	for _, other := range list[i+1-int(multiple.Colno):][:multiple.Ncolumns] {
		copies = append(copies, other.GetResTarget().Val.GetMultiAssignRef().Source.GetRowExpr().Args[multiple.Colno-1])
	}
	return copies
}

// copyAssignedRows follows a change to the row of SET (a, b) = (...). Each column has its own copy, and the first is changed first.
func copyAssignedRows(stmt *pg.Node, onlySubqueries bool) {
	sql.Walk(stmt, func(n *pg.Node) bool {
		for _, list := range [][]*pg.Node{n.GetUpdateStmt().GetTargetList(), n.GetInsertStmt().GetOnConflictClause().GetTargetList(), n.GetMergeWhenClause().GetTargetList()} {
			for i, assignment := range list {
				if multiple := assignment.GetResTarget().GetVal().GetMultiAssignRef(); multiple.GetColno() > 1 && (!onlySubqueries || multiple.Source.GetSubLink() != nil) {
					multiple.Source = sql.Clone(list[i-1].GetResTarget().Val.GetMultiAssignRef().Source)
				}
			}
		}
		return true
	})
}

// written returns a write's target as a table. For a view, the columns take their
// defaults from the table under it, and Key is -1 unless the view shows the key.
// It also returns the columns of that table that the view hides.
func written(target *bind.Item) (table *catalog.Relation, hidden []catalog.Column) {
	if target.Sub == nil || len(target.Sub.From) != 1 || target.Sub.From[0].Relation == nil {
		return target.Relation, nil
	}
	base, hidden := written(target.Sub.From[0])
	view := *target.Relation
	view.Columns, view.Placement, view.Group, view.Key = slices.Clone(view.Columns), base.Placement, base.Group, -1
	for column, c := range base.Columns {
		i := shownAt(target, column)
		if i < 0 {
			hidden = append(hidden, c)
			continue
		}
		if column == base.Key {
			view.Key = i
		}
		if view.Columns[i].Default == "" {
			c.Name = view.Columns[i].Name
			view.Columns[i] = c
		}
	}
	return &view, hidden
}

// shownAt returns where a view shows a column of its table, or -1. Of several places, it prefers one that the write names.
func shownAt(view *bind.Item, column int) int {
	found := -1
	for i, o := range view.Sub.Outputs {
		if o.Var == (bind.Var{Item: view.Sub.From[0], Column: column}) && (found < 0 || view.Query.Target == view && setsColumn(view.Query, view.Relation.Columns[i].Name)) {
			found = i
		}
	}
	return found
}

// setsColumn reports whether a write lists a column to insert or assign, outside ON CONFLICT.
func setsColumn(q *bind.Query, name string) bool {
	named := slices.Concat(q.Node.GetInsertStmt().GetCols(), q.Node.GetUpdateStmt().GetTargetList())
	for _, n := range q.Node.GetMergeStmt().GetMergeWhenClauses() {
		named = append(named, n.GetMergeWhenClause().TargetList...)
	}
	return slices.ContainsFunc(named, func(n *pg.Node) bool { return n.GetResTarget().Name == name })
}
