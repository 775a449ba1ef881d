package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// runGivenQueries has the coordinator run each query that crosstab or the like is given as text.
// The call gets one that spells out those rows instead (26_given.sql).
func (p *planner) runGivenQueries(tree *bind.Tree) *bind.Tree {
	if tree.Root.Effects.Refusal == "" || !p.nodes.Divided() {
		return tree
	}
	for p.err == nil && p.expandViews(tree, func(view *bind.Item) bool { return view.Sub.Effects.Refusal != "" && !p.needsOwner(tree, view) }) {
		p.edited, tree = true, p.bind(tree.Root.Node)
	}
	if p.err != nil {
		return tree
	}
	var edits []func()
	sql.Walk(tree.Root.Node, func(n *pg.Node) bool {
		queries, _ := bind.GivenQueries(n, tree.Routine(n))
		for _, query := range queries {
			wanted := p.wantedTypes(tree, n)
			edits = append(edits, func() {
				query.Node = expr("sherd."+bind.TextOf+"(sherd.quoting_query($1, $2::pg_catalog.text[]))", &pg.Node{Node: query.Node}, wanted).Node
			})
		}
		return true
	})
	for _, edit := range slices.Backward(edits) {
		edit()
	}
	p.edited = true
	return p.bind(tree.Root.Node)
}

// wantedTypes returns an array of the types that a call demands of its query's columns. A crosstab
// without a query of categories demands those of its own first two, with their modifiers.
func (p *planner) wantedTypes(tree *bind.Tree, call *pg.Node) *pg.Node {
	var types []string
	args := call.GetFuncCall().Args
	for _, q := range tree.Queries {
		site := bind.Site{Node: call, Query: q}
		if fromItem(site) == nil || len(args) > 1 && args[1].GetAConst().GetIval() == nil {
			continue
		}
		if columns := columnDefinitions(site); len(columns) > 1 {
			name := func(i int) string { return p.castType(columns[i].GetColumnDef().TypeName, false).SQL }
			types = []string{name(0), "pg_catalog.void", name(1)}
		}
	}
	return pg.MakeAConstStrNode(catalog.ArrayLiteral(types), -1)
}
