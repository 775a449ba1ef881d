package routine

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// hideValues keeps a node's planner from computing with an expression's parameters. PL/pgSQL plans
// an expression without their values. With them, "f() OR done" would lose its call, and a branch that
// is not taken could fail.
func (k *linker) hideValues() error {
	tree, err := k.frame.bind(k.tree)
	if err != nil {
		return err
	}
	var params, kept []*pg.Node
	sql.Walk(k.tree, func(n *pg.Node) bool {
		if n.GetSubLink() != nil || slices.Contains(kept, n) {
			return false
		} else if n.GetParamRef() != nil {
			params = append(params, n)
		}
		// The coordinator reads the arguments of these, to route the call or to follow its effects.
		if r := tree.Routine(n); r.Spans || r.Has(catalog.Volatile|catalog.UsesHome) {
			for _, arg := range n.GetFuncCall().GetArgs() {
				if tree.Inspect(arg).Constant() && !sql.Contains(arg, func(n *pg.Node) bool { return n.GetCaseExpr() != nil }) {
					kept = append(kept, arg)
				}
			}
		}
		return true
	})
	for _, n := range params {
		hidden, err := bind.Expression("coalesce((SELECT $1))", &pg.Node{Node: n.Node}) // ANY would take a bare subquery for its rows
		if err != nil {
			return err
		}
		n.Node = hidden.Node
	}
	return nil
}
