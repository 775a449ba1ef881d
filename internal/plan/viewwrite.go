package plan

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/sql"
)

// canWriteUnder reports whether an UPDATE or a DELETE of a view means the same as one of what the view reads.
func (p *planner) canWriteUnder(q *bind.Query) bool {
	view := q.Target.Relation
	return q.Target.Sub != nil && !view.Checked && !view.Barrier && !p.hasOthersRights(view) && !q.Unclear && !q.Target.WholeRow &&
		!sql.Contains(q.Node, func(n *pg.Node) bool { return n.GetCurrentOfExpr() != nil })
}

// writeUnder plans such a write as one of what the view reads. It serves a view which the nodes cannot each compute their share of.
func (p *planner) writeUnder(tree *bind.Tree) *Task {
	q := tree.Root
	view, definition := q.Target.Relation, q.Target.Sub
	base := definition.From[0]
	p.fail(p.check(q.Node))
	p.mendText(tree, q.Target)
	p.aliases++
	alias := "sherd_target" + ColumnName(p.aliases)
	refuse := func() { p.fail(cannotWriteThrough(view)) }
	fromView := func(n *pg.Node) *pg.Node {
		v := tree.Var(n)
		if v.Item != base {
			return nil
		}
		if !v.Plain() {
			refuse()
			return nil
		}
		return bind.ColumnRef(alias, v.Definition().Name)
	}
	translate := func(value *pg.Node) *pg.Node {
		return bind.Rewrite(value, func(n *pg.Node) *pg.Node {
			switch v := tree.Var(n); {
			case v.Item == nil || v.Item.Query != q:
			case v.Item.Version:
				refuse()
			case v.Item == q.Target && v.Plain():
				return bind.Rewrite(definition.Outputs[v.Column].Expr, fromView)
			case v.Plain() && len(n.GetColumnRef().Fields) == 1 && v.Item.Name != "" && visible(v.Item):
				return reference(v) // the table may have a column of this name that the view hides
			}
			return nil
		})
	}
	table := pg.MakeFullRangeVarNode(base.Relation.Schema, base.Relation.Name, alias, -1).GetRangeVar()
	table.Inh = base.Range.Inh
	where := and(append(conjuncts(bind.Rewrite(definition.Where, fromView)), conjuncts(translate(q.Where))...)...)
	list, _ := returning(q)
	*list = nil
	for _, o := range q.Outputs {
		*list = append(*list, target(o.Name, translate(o.Expr)))
	}
	if update := q.Node.GetUpdateStmt(); update != nil {
		update.Relation, update.WhereClause = table, where
		for _, n := range update.TargetList {
			assignment := n.GetResTarget()
			column := view.Column(assignment.Name)
			if assignedValue(assignment).GetSetToDefault() != nil && view.Columns[column].Default != "" || !definition.Outputs[column].Var.Plain() {
				refuse()
				break
			}
			assignment.Name, assignment.Val = definition.Outputs[column].Var.Definition().Name, translate(assignment.Val)
		}
	} else {
		q.Node.GetDeleteStmt().Relation, q.Node.GetDeleteStmt().WhereClause = table, where
	}
	if p.err != nil {
		return &Task{}
	}
	return p.statement(q.Node)
}
