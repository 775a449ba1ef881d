package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
)

// writeThrough plans a write to a view that the nodes cannot each make as it stands. It becomes one to what the view
// reads, where the view's subqueries can have inputs and its hidden columns can be named. It returns nil for any other.
func (p *planner) writeThrough(tree *bind.Tree) *Task {
	q := tree.Root
	table, hidden := written(q.Target)
	insert := q.Node.GetInsertStmt() != nil
	hides := inserts(q) && (table.Key < 0 || slices.ContainsFunc(hidden, p.homeDefault))
	required := table.Placement != catalog.Distributed || p.readsAway(tree, q, false) || insert && (hides || p.insertsAtHome(q))
	wanted := hides || !p.nodesFindRows(tree) || tree.Inspect(q.Node).Has(catalog.UsesHome) || slices.ContainsFunc(usedDefaults(q), p.homeDefault)
	if !required && (insert || !wanted) {
		return nil
	}
	switch cause := p.restate(tree); {
	case cause == "":
		return p.statement(q.Node)
	case p.canInsertAtHome(tree):
		return p.insertAtHome(tree)
	case required || !inserts(q) && !p.nodesFindRows(tree):
		p.fail(cannotWriteThrough(table, cause))
		return &Task{}
	}
	return nil
}

// restateInsert is restate where nothing else will do.
func (p *planner) restateInsert(tree *bind.Tree) {
	if cause := p.restate(tree); cause != "" {
		p.fail(cannotWriteThrough(tree.Root.Target.Relation, cause))
	}
}

func cannotWriteThrough(view *catalog.Relation, cause string) error {
	return pgerr.Unsupported("cannot write through view %q across nodes", view.Name).WithDetail("%s", cause).WithHint("Write to its table.")
}

// nodesFindRows reports whether each node can tell by itself which of its rows a write's target has.
func (p *planner) nodesFindRows(tree *bind.Tree) bool {
	for view := tree.Root.Target; view.Sub != nil && len(view.Sub.From) == 1; view = view.Sub.From[0] {
		parts := conjuncts(view.Sub.Where)
		for i, o := range view.Sub.Outputs {
			if view.Used[i] || view.WholeRow {
				parts = append(parts, o.Expr)
			}
		}
		if tree.Inspect(pg.MakeListNode(parts)).Has(catalog.UsesHome) {
			return false
		}
	}
	return clean(p.spreadItem(tree, tree.Root.Target)) != nil
}

// redirection returns the first view, from a write's target down to its table, that has a trigger or a rule. It is nil if there is none.
func redirection(item *bind.Item) *bind.Item {
	switch {
	case item.Sub == nil || item.Relation == nil:
		return nil
	case item.Relation.Triggers || item.Relation.Rules:
		return item
	case len(item.Sub.From) != 1:
		return nil
	}
	return redirection(item.Sub.From[0])
}
