package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// A write through a view evaluates parts of the view for each new row, on the node that writes it: the
// conditions under a CHECK OPTION, and the columns that it returns. Pins speak only of the rows that were there.

// readsAway reports whether such a part may need rows that this node lacks.
func (p *planner) readsAway(tree *bind.Tree, q *bind.Query, routed bool) bool {
	if q.Target.Sub == nil || !inserts(q) && !updates(q) || !p.nodes.Divided() {
		return false
	}
	checked, returns := false, len(q.Outputs) > 0 || q.Node.GetInsertStmt().GetOnConflictClause() != nil
	named := tree.Inspect(q.Node).Vars // by way of excluded, old or new too
	for view := q.Target; view.Sub != nil && len(view.Sub.From) == 1 && view.Sub.From[0].Relation != nil; view = view.Sub.From[0] {
		var parts []*pg.Node
		for i, o := range view.Sub.Outputs {
			used := view.Used[i] || view.WholeRow || slices.ContainsFunc(named, func(v bind.Var) bool {
				return view == q.Target && (v.Item.Version || v.Item.Name == "excluded") && (v.Column == i || !v.Plain())
			})
			if (checked || returns) && used {
				parts = append(parts, o.Expr)
			}
		}
		if checked = checked || view.Relation.Checked; checked {
			parts = append(parts, conjuncts(view.Sub.Where)...)
		}
		for _, part := range parts {
			renewed := slices.ContainsFunc(tree.Inspect(part).Vars, func(v bind.Var) bool { return v.Item == view.Sub.From[0] && renews(q, v) })
			if (renewed || inserts(q) && !routed) && !staysWithRow(tree, q, view.Sub, part) {
				return true
			}
		}
	}
	return false
}

// renews reports whether a write may give a new value to a column under its view.
func renews(q *bind.Query, v bind.Var) bool {
	if v = underViews(v); inserts(q) || !v.Plain() || v.Definition().Generated || v.Item.Relation.Triggers {
		return true
	}
	return slices.ContainsFunc(slices.Concat(assignments(q)...), func(n *pg.Node) bool {
		return underViews(bind.Var{Item: q.Target, Column: q.Target.Relation.Column(n.GetResTarget().Name)}) == v
	})
}

// underViews returns the table's column that a view's column shows. It is not plain if there is none.
func underViews(v bind.Var) bind.Var {
	for v.Plain() && v.Item.Sub != nil {
		v = v.Item.Sub.Outputs[v.Column].Var
	}
	return v
}

// staysWithRow reports whether a part of a view's level reads only what is on the node that writes the row.
func staysWithRow(tree *bind.Tree, q, level *bind.Query, part *pg.Node) bool {
	table, _ := written(level.From[0])
	if table.Placement != catalog.Distributed {
		return true
	}
	seed := pinSet{}
	if key := (bind.Var{Item: level.From[0], Column: table.Key}); key.Plain() && !changesKey(tree, q) {
		if t, ok := comparedAs(key); ok {
			seed[key] = pin{exact: true, typ: t}
		}
	}
	search := obstacleSearch{pins: findPins(tree, level, level.From[0], seed), group: table.Group}
	return !tree.Inspect(part).Has(catalog.UsesHome) && !sql.Contains(part, func(n *pg.Node) bool {
		return n.GetSubLink() != nil && slices.ContainsFunc(tree.Subquery(n.GetSubLink()).Tables, search.lacks)
	})
}
