package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
)

// insertUnder plans an INSERT into a view as one into what the view reads. The
// coordinator must fill in a key or a serial column, which it cannot name through a view that hides it.
func (p *planner) insertUnder(tree *bind.Tree) *Task {
	view := tree.Root.Target.Relation
	refusal := pgerr.Unsupported("cannot insert through view %q, which hides the distribution column or a serial column", view.Name).
		WithDetail("That takes a view with no CHECK OPTION, and the same rights on its table as its owner has.").WithHint("Insert into the table.")
	p.fail(p.check(tree.Root.Node))
	p.spellOut(tree.Root, func(column int, _ catalog.Column) bool { return view.Columns[column].Default != "" })
	if tree = p.bind(tree.Root.Node); p.err != nil {
		return &Task{}
	}
	q, stmt := tree.Root, tree.Root.Node.GetInsertStmt()
	shown, base := q.Target.Sub.Outputs, q.Target.Sub.From[0]
	right := !view.Checked && !q.Unclear && (view.Invoker || view.Owner == p.env.Role() || !base.Relation.RowSecurity)

	// PostgreSQL has made sure that each column which is written is one of the table's.
	rename := func(name *string) {
		if i := view.Column(*name); i >= 0 && shown[i].Var.Plain() {
			*name = shown[i].Var.Definition().Name
		} else {
			right = false
		}
	}
	translate := func(value *pg.Node) *pg.Node {
		return bind.Rewrite(value, func(n *pg.Node) *pg.Node {
			v := tree.Var(n)
			if v.Item == nil || v.Item.Query != q {
				return nil
			}
			if right = right && v.Plain(); !right {
				return nil
			}
			return bind.Rewrite(shown[v.Column].Expr, func(n *pg.Node) *pg.Node {
				if own := tree.Var(n); own.Item == base && own.Plain() {
					return bind.ColumnRef(v.Item.Name, own.Definition().Name)
				}
				return nil
			})
		})
	}

	for _, column := range p.listed(q).columns[len(stmt.Cols):] {
		stmt.Cols = append(stmt.Cols, pg.MakeResTargetNodeWithName(view.Columns[column].Name, -1))
	}
	for _, n := range slices.Concat(stmt.Cols, stmt.OnConflictClause.GetTargetList()) {
		rename(&n.GetResTarget().Name)
		n.GetResTarget().Val = translate(n.GetResTarget().Val)
	}
	if conflict := stmt.OnConflictClause; conflict != nil {
		conflict.WhereClause, right = translate(conflict.WhereClause), right && conflict.Infer.GetWhereClause() == nil
		for _, n := range conflict.Infer.GetIndexElems() {
			rename(&n.GetIndexElem().Name)
		}
	}
	stmt.ReturningList = nil
	for _, o := range q.Outputs {
		stmt.ReturningList = append(stmt.ReturningList, target(o.Name, translate(o.Expr)))
	}
	stmt.Relation = pg.MakeFullRangeVarNode(base.Relation.Schema, base.Relation.Name, q.Target.Name, -1).GetRangeVar()
	if p.err == nil && (!right || p.check(q.Node) != nil) {
		p.fail(refusal)
	}
	return p.statement(q.Node)
}
