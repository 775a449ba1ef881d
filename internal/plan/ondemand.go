package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// An input is always computed, but PostgreSQL runs a subquery only once something reads it. One that
// calls a routine which may write must therefore stay in the query that reads it, as a correlated one does.

// writesOnDemand reports whether q has such a call, and may never be read. A sequence counts only where
// the query chooses whether to read q, so that one number for all of its rows does not bring them to one node.
func writesOnDemand(tree *bind.Tree, q *bind.Query) bool {
	return (callsWriter(tree, q) || q.Effects.Has(catalog.UsesSequences) && isAlternative(q)) && mayGoUnread(tree, q)
}

// isAlternative reports whether q is in a CASE of the level around it, or in a later argument of COALESCE.
func isAlternative(q *bind.Query) bool {
	if q.Select == nil || q.Parent == nil {
		return false
	}
	level := q.Parent.Node
	if level == nil {
		level = selectNode(q.Parent.Select)
	}
	return sql.Contains(level, func(n *pg.Node) bool {
		choice := n.GetCaseExpr() != nil
		if first := n.GetCoalesceExpr(); first != nil {
			n, choice = pg.MakeListNode(first.Args[1:]), true
		}
		return choice && sql.Contains(n, func(n *pg.Node) bool { return n.GetSelectStmt() == q.Select })
	})
}

func callsWriter(tree *bind.Tree, q *bind.Query) bool {
	return q.Select != nil && q.Effects.Has(catalog.Volatile) && sql.Contains(selectNode(q.Select), func(n *pg.Node) bool {
		r := tree.Routine(n) // the analysis of one that spans nodes has stopped short
		return r.Has(catalog.Volatile) && (r.Spans || r.Has(catalog.WritesTables))
	})
}

func mayGoUnread(tree *bind.Tree, q *bind.Query) bool {
	parent := q.Parent
	if parent == nil {
		return false
	}
	if i := slices.IndexFunc(parent.CTEs, func(cte *bind.CTE) bool { return cte.Query == q }); i >= 0 {
		return !slices.ContainsFunc(parent.CTEs[i].Refs, func(ref *bind.Item) bool { return !isGated(tree, ref.Query) && !mayGoUnread(tree, ref.Query) })
	}
	if parent.Target != nil && !computesAtHome(parent, q) {
		return false
	}
	if i := slices.IndexFunc(parent.Sublinks, func(l *bind.Sublink) bool { return l.Query == q }); i >= 0 {
		return !comesFirst(parent, parent.Sublinks[i].Link) || mayGoUnread(tree, parent)
	}
	return isGated(tree, parent) || q == parent.Right && parent.Limited() || mayGoUnread(tree, parent)
}

// computesAtHome reports whether q is in a part of a write that writeByIdentity can make part of a query.
func computesAtHome(write, q *bind.Query) bool {
	parts := slices.DeleteFunc(slices.Clone(write.Node.GetUpdateStmt().GetTargetList()), func(n *pg.Node) bool { return assignedValue(n.GetResTarget()) == nil })
	return write.Target.Sub == nil && write.Node.GetMergeStmt() == nil &&
		sql.Contains(pg.MakeListNode(append(parts, write.Where)), func(n *pg.Node) bool { return n.GetSelectStmt() == q.Select })
}

// isGated reports whether level q has a condition that is tested once, before any row is read.
func isGated(tree *bind.Tree, q *bind.Query) bool {
	return slices.ContainsFunc(conjuncts(q.Where), func(condition *pg.Node) bool {
		facts := tree.Inspect(condition)
		return !facts.Has(catalog.Volatile) && !slices.ContainsFunc(facts.Vars, func(v bind.Var) bool { return v.Item.Query == q })
	})
}

// comesFirst reports whether link is a condition of level q, or an operand of one. A scan needs its value to start.
func comesFirst(q *bind.Query, link *pg.SubLink) bool {
	return slices.ContainsFunc(conjuncts(q.Where), func(c *pg.Node) bool {
		return slices.ContainsFunc([]*pg.Node{c, c.GetAExpr().GetLexpr(), c.GetAExpr().GetRexpr()}, func(n *pg.Node) bool { return uncast(n).GetSubLink() == link })
	})
}
