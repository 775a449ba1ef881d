package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// normalize removes the names that tie a subquery to its surroundings, so that it
// can be planned on its own: CTEs become subqueries or inputs, and so do the views
// that the nodes cannot each compute their share of.
func (p *planner) normalize(tree *bind.Tree) *bind.Tree {
	needsOpening := func(view *bind.Item) bool {
		return view.Sub.Uses(catalog.Distributed) && (len(p.spreadItem(tree, view)) == 0 || view.Sub.Effects.Has(catalog.UsesHome) ||
			failsLate(tree, view) && !view.Relation.Barrier && !p.needsOwner(tree, view) && expandError(tree, view) == nil)
	}
	for p.err == nil && (p.expandViews(tree, needsOpening) || p.hashFullJoins(tree) || p.isolateWrites(tree) || p.lowerLocks(tree) || p.expandCTE(tree) ||
		dropUnused(tree) || lowerHaving(tree) || p.lowerFilters(tree) || p.peel(tree) || p.lowerLimits(tree) || p.pageFirst(tree) ||
		p.decorrelate(tree) || restoreOrder(tree, isOrderedForEachRow) || p.joinRanges(tree) || p.openRecords(tree)) {
		p.edited = true
		tree = p.bind(tree.Root.Node)
	}
	return tree
}

// dropUnused blanks the outputs of subqueries that nothing reads, as
// PostgreSQL's planner does. They are then neither computed nor moved.
func dropUnused(tree *bind.Tree) (changed bool) {
	// Unused columns need their privileges too.
	if slices.ContainsFunc(tree.Queries, func(q *bind.Query) bool {
		return q.View == nil && slices.ContainsFunc(q.Leaves(), func(item *bind.Item) bool {
			return item.Relation != nil && !item.Relation.Readable && len(item.Used)+len(item.System) > 0
		})
	}) {
		return false
	}
	for _, q := range tree.Queries {
		for _, link := range q.Sublinks {
			if sub := link.Query; q.View == nil && link.Link.SubLinkType == pg.SubLinkType_EXISTS_SUBLINK && onlyFilters(sub) &&
				len(sub.Select.TargetList) > 0 {
				if list := pg.MakeListNode(sub.Select.TargetList); !tree.Inspect(list).ReturnsSet && !aggregatesOutside(tree, list, sub) {
					sub.Select.TargetList, changed = nil, true
				}
			}
		}
	}
	for _, item := range items(tree) {
		q := item.Sub
		if q == nil || item.Range != nil || q.Left != nil || q.Unclear || q.Distinct() || len(q.Select.GetTargetList()) == 0 || groupsTwins(tree, q) {
			continue
		}
		keys := slices.Concat(q.GroupBy, q.OrderBy)
		for i, o := range q.Outputs {
			facts := tree.Inspect(o.Expr)
			// Without GROUP BY, an aggregate is what makes the level one row.
			blank := expr("NULL")
			if len(q.GroupBy) == 0 && sql.Contains(o.Expr, func(n *pg.Node) bool { return tree.Aggregates(n, q) }) {
				blank = expr("pg_catalog.count(*)")
			}
			// A reference to the outer row is what makes a volatile subquery run again for each.
			reruns := tree.Root.Effects.Has(catalog.Volatile) && q.Correlated && refersOutside(tree, o.Expr, q)
			if item.Used[i] || reruns || facts.ReturnsSet || facts.Has(catalog.Volatile) || sql.Equal(o.Expr, blank) || aggregatesOutside(tree, o.Expr, q) ||
				// A key can name several outputs, as long as they are equal.
				slices.ContainsFunc(keys, func(k bind.Key) bool {
					return k.Output == i || k.Output >= 0 && k.Node.GetColumnRef() != nil && q.Outputs[k.Output].Name == o.Name
				}) {
				continue
			}
			q.Outputs[i].Expr, changed = blank, true
			spellOutStars(q)
		}
	}
	return changed
}

// aggregatesOutside reports whether value holds an aggregate of a level around q. It may be all that makes that level one row.
func aggregatesOutside(tree *bind.Tree, value *pg.Node, q *bind.Query) bool {
	for level := q.Parent; level != nil; level = level.Parent {
		if level.Aggregated && (level.Unclear && tree.Inspect(value).Aggregate || sql.Contains(value, func(n *pg.Node) bool { return tree.Aggregates(n, level) })) {
			return true
		}
	}
	return false
}
