package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// hoistHomeCalls makes a subquery of each call that needs the home node and has one value for all the rows of a distributed target.
func (p *planner) hoistHomeCalls(tree *bind.Tree) *bind.Tree {
	if p.err != nil || !tree.Root.Effects.Has(catalog.UsesHome) || !slices.ContainsFunc(tablesOf(tree.Root.Target), isSpread) {
		return tree
	}
	q, merge, changed := tree.Root, tree.Root.Node.GetMergeStmt(), false
	visit := func(n *pg.Node) bool {
		if n.GetFuncCall() == nil {
			return n.GetSubLink() == nil && n.GetJsonArrayQueryConstructor() == nil
		}
		if facts := tree.Inspect(n); !facts.Constant() || !facts.Has(catalog.UsesHome) {
			return true
		}
		query := newSelect([]*pg.Node{target("", &pg.Node{Node: n.Node})})
		if !slices.ContainsFunc(p.describe(selectNode(query)), func(c catalog.Column) bool { return !c.Type.Binary }) { // which could hold an OID
			n.Node, changed = expr("coalesce($1)", scalar(query)).Node, true // ANY would take a bare subquery for a list
		}
		return false
	}
	parts := append(slices.Concat(assignments(q)...), q.Where, merge.GetJoinCondition(), q.Node.GetInsertStmt().GetOnConflictClause().GetWhereClause())
	for _, n := range merge.GetMergeWhenClauses() {
		parts = append(parts, n.GetMergeWhenClause().Condition)
	}
	for _, part := range parts {
		if !tree.Inspect(part).Has(catalog.Volatile) { // otherwise the home node may have to compute it whole
			sql.Walk(part, visit)
		}
	}
	if !changed {
		return tree
	}
	p.edited = true
	return p.bind(q.Node)
}
