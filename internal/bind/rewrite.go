package bind

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/sql"
)

// Rewrite returns a copy of expr. It calls replace for the nodes of the original,
// outer first, and where that returns a node, it stands in the copy for the whole subtree.
func Rewrite(expr *pg.Node, replace func(original *pg.Node) *pg.Node) *pg.Node {
	if expr == nil {
		return nil
	}
	var replacements []*pg.Node
	sql.Walk(expr, func(n *pg.Node) bool {
		replacement := replace(n)
		replacements = append(replacements, replacement)
		return replacement == nil
	})
	clone, next := sql.Clone(expr), 0
	sql.Walk(clone, func(n *pg.Node) bool {
		replacement := replacements[next]
		if next++; replacement != nil {
			n.Node = replacement.Node
		}
		return replacement == nil
	})
	return clone
}

// Substitute returns a copy of expr with args for its parameters.
func Substitute(expr *pg.Node, args []*pg.Node) *pg.Node {
	return Rewrite(expr, func(n *pg.Node) *pg.Node {
		if param := n.GetParamRef(); param != nil {
			return args[param.Number-1]
		}
		return nil
	})
}
