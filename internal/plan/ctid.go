package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// Each node has its own row at any ctid. Together with the row's key, a ctid means something again.

func isCtid(tree *bind.Tree, n *pg.Node) bool {
	v := tree.Var(n)
	return v.Column == bind.SystemColumn && v.Item.Placement() == catalog.Distributed && bind.OutputName(n) == "ctid"
}

// checkRowIdentity refuses to pick rows by ctid across nodes, unless their keys are compared too, or can be.
func (p *planner) checkRowIdentity(tree *bind.Tree) *bind.Tree {
	var harmless []*pg.Node
	for _, o := range tree.Root.Outputs {
		harmless = append(harmless, o.Expr)
	}
	var edits []func()
	sql.Walk(tree.Root.Node, func(n *pg.Node) bool {
		if v := tree.Var(n); v.Column == bind.SystemColumn && v.Item.Placement() != catalog.Local && bind.OutputName(n) == "tableoid" && tree.Root.Uses(catalog.Local) {
			p.fail(pgerr.Unsupported("the tableoid of %q cannot be used with the home node's tables", v.Item.Name).
				WithHint("Select tableoid::regclass in a statement of its own."))
		}
		if own, link := ctidAmong(tree, n); link != nil {
			harmless = append(harmless, own, tree.Subquery(link).Outputs[0].Expr)
			edits = append(edits, func() { compareKeys(tree, n, own, link) })
		}
		if isCtid(tree, n) && !slices.Contains(harmless, n) {
			p.fail(pgerr.Unsupported("ctid does not identify a row across nodes").WithHint("Use the primary key. %s", routeHint))
		}
		e := n.GetAExpr()
		return e == nil || !isCtid(tree, e.Lexpr) || !isCtid(tree, e.Rexpr) || !sameKey(tree, tree.Var(e.Lexpr).Item, tree.Var(e.Rexpr).Item)
	})
	if edits == nil {
		return tree
	}
	for _, edit := range edits {
		edit()
	}
	p.edited = true
	return p.bind(tree.Root.Node)
}

// sameKey reports whether two tables' rows have equal keys, and so are on one node, where their order means something.
func sameKey(tree *bind.Tree, a, b *bind.Item) bool {
	follows := func(from, to *bind.Item) bool {
		_, pinned := findPins(tree, tree.Root, nil, pinSet{from.Key(): pin{exact: true, typ: from.Relation.KeyType()}}).column(to.Key())
		return pinned
	}
	return follows(a, b) || follows(b, a)
}

// ctidAmong recognises ctid IN (SELECT ctid ...) and ctid = ANY (ARRAY(SELECT ctid ...)) on one table.
func ctidAmong(tree *bind.Tree, n *pg.Node) (own *pg.Node, link *pg.SubLink) {
	if e := n.GetAExpr(); e.GetKind() == pg.A_Expr_Kind_AEXPR_OP_ANY && isEquals(e.Name) && e.Rexpr.GetSubLink().GetSubLinkType() == pg.SubLinkType_ARRAY_SUBLINK {
		own, link = e.Lexpr, e.Rexpr.GetSubLink()
	} else if link = n.GetSubLink(); link.GetSubLinkType() == pg.SubLinkType_ANY_SUBLINK && (len(link.OperName) == 0 || isEquals(link.OperName)) {
		own = link.Testexpr
	}
	if !isCtid(tree, own) {
		return nil, nil
	}
	sub, table := tree.Subquery(link), tree.Var(own).Item.Relation
	if picked := sub.Outputs[0].Expr; !isCtid(tree, picked) || tree.Var(picked).Item.Relation != table || sub.Aggregated || table.Keyless() {
		return nil, nil
	}
	return own, link
}

// compareKeys makes n, which ctidAmong has recognised, compare the key too.
func compareKeys(tree *bind.Tree, n, own *pg.Node, link *pg.SubLink) {
	key := func(ctid *pg.Node) *pg.Node {
		item := tree.Var(ctid).Item
		return bind.ColumnRef(item.Name, item.Columns[item.Relation.Key])
	}
	sub := tree.Subquery(link)
	sub.Select.TargetList = append(sub.Select.TargetList, target("sherd_key", key(sub.Outputs[0].Expr)))
	n.Node = isIn(expr("($1, $2)", own, key(own)), sub.Select).Node
}
