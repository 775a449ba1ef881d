package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// A table has another OID on each node. Only as a regclass does it travel by name.

func isTableOID(tree *bind.Tree, n *pg.Node) bool {
	v := tree.Var(n)
	return v.Column == bind.SystemColumn && v.Item.Placement() != catalog.Local && bind.OutputName(n) == "tableoid"
}

// castToRegclass returns the operand of such a cast, or nil.
func castToRegclass(n *pg.Node) *pg.Node {
	if to := n.GetTypeCast().GetTypeName(); to != nil && slices.Contains(bind.Names(to.Names), "regclass") {
		return n.GetTypeCast().Arg
	}
	return nil
}

// holdsTableOID reports whether value is made from a tableoid that is still a number.
func holdsTableOID(tree *bind.Tree, value *pg.Node) (holds bool) {
	sql.Walk(value, func(n *pg.Node) bool {
		if v := tree.Var(n); v.Plain() && v.Item.Sub != nil && v.Item.Sub.Left == nil && v.Column < len(v.Item.Sub.Outputs) {
			holds = holds || holdsTableOID(tree, v.Item.Sub.Outputs[v.Column].Expr)
		}
		holds = holds || isTableOID(tree, n)
		return castToRegclass(n) == nil
	})
	return holds
}

// checkTableOIDs refuses to look one node's OID up on another.
func (p *planner) checkTableOIDs(tree *bind.Tree) {
	travels := len(tree.Root.Tables) > 1 || p.options.Skip&Scatter != 0 || slices.ContainsFunc(tree.Queries, func(q *bind.Query) bool {
		return q.Aggregated || q.Distinct() || len(q.Partitions) > 0 || q != tree.Root && q.Limited()
	})
	sql.Walk(tree.Root.Node, func(n *pg.Node) bool {
		if cast := n.GetTypeCast(); cast != nil && castToRegclass(n) == nil && holdsTableOID(tree, cast.Arg) && p.castBase(n) == "regclass" {
			cast.Arg, p.edited = expr("$1::pg_catalog.regclass", cast.Arg), true // which a cast to its domain implies
		}
		if isTableOID(tree, n) && tree.Root.Uses(catalog.Local) {
			p.fail(pgerr.Unsupported("the tableoid of %q cannot be used with the home node's tables", tree.Var(n).Item.Name).
				WithHint("Select tableoid::regclass in a statement of its own."))
		} else if arg := castToRegclass(n); arg != nil && travels && !isTableOID(tree, arg) && holdsTableOID(tree, arg) {
			p.fail(pgerr.Unsupported("a tableoid cannot be cast to regclass after it has left its node").WithHint("Cast tableoid itself."))
		}
		return true
	})
}
