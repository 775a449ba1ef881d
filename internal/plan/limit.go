package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// PostgreSQL stops a subquery once a LIMIT above it has its rows. An input is computed
// whole, so it needs that LIMIT itself.

// lowerLimits copies one level's LIMIT to the subquery or the arms that it takes its rows from.
func (p *planner) lowerLimits(tree *bind.Tree) (changed bool) {
	for _, q := range tree.Queries {
		s := q.Select
		if q.View != nil || s.GetLimitCount() == nil || q.Open || !tree.Inspect(s.LimitCount).Constant() || !tree.Inspect(s.LimitOffset).Constant() {
			continue
		}
		var below []*bind.Query
		var order []*pg.Node
		if q.Left != nil {
			below, order = limitedArms(q)
		} else {
			below, order = p.limitedSubquery(tree, q)
		}
		for _, sub := range below {
			if sub.Limited() || sub.Correlated || !sub.Uses(catalog.Distributed) || len(sub.Select.ValuesLists) > 0 ||
				order != nil && (len(sub.OrderBy)+len(sub.DistinctOn) > 0 || sub.Locks || sub.Effects.Has(catalog.Volatile)) {
				continue
			}
			if sub.Select.LimitCount, sub.Select.LimitOption, changed = sql.Clone(rowsNeeded(s)), s.LimitOption, true; order != nil {
				sub.Select.SortClause = sql.Clone(pg.MakeListNode(order)).GetList().Items
			}
		}
		if changed {
			return true
		}
	}
	return false
}

// pageFirst copies the statement's LIMIT to the table that it sorts and filters by, if each row of that gives at least
// one of the result, and the rest would have a large table sent to it. Only the page's rows are then joined.
func (p *planner) pageFirst(tree *bind.Tree) (changed bool) {
	q, s := tree.Root, tree.Root.Select
	if s.GetLimitCount() == nil || len(q.From) != 1 || q.From[0].Kind != bind.Join && len(q.Sublinks) == 0 || !keepsRows(q) || q.Unclear || q.Locks || p.picking || returnsSets(tree, q) ||
		p.options.Skip&(Scatter|Staged) != 0 || !tree.Inspect(s.LimitCount).Constant() || !tree.Inspect(s.LimitOffset).Constant() {
		return false
	}
	item := q.From[0]
	for item.Join.GetJointype() == pg.JoinType_JOIN_LEFT {
		item = item.Left
	}
	if !isSpread(item) || !item.Relation.Readable || item.Volatile || len(item.System) > 0 {
		return false
	}
	page, whole := newSelect(star(), sql.Clone(item.Node)), true
	own := func(value *pg.Node) *pg.Node {
		restated, ok := restriction(tree, item, value)
		whole = whole && ok
		return restated
	}
	page.SortClause, page.LimitCount, page.LimitOption = sortByValues(q, own), sql.Clone(rowsNeeded(s)), s.LimitOption
	if q.Where != nil {
		page.WhereClause = own(q.Where)
	}
	if !whole || !p.sendsMuch(tree, item) {
		return false
	}
	item.Node.Node = subselect(selectNode(page), item.Name, nil).Node
	p.detach(tree, item)
	return true
}

// sendsMuch reports whether a large table of the statement is not where the rows of anchor are.
func (p *planner) sendsMuch(tree *bind.Tree, anchor *bind.Item) bool {
	pins := findPins(tree, tree.Root, nil, nil)
	return slices.ContainsFunc(p.around(tree, tree.Root, anchor, p.spreadItem(tree, anchor)[0]).obstacles, func(o obstacle) bool {
		if o.query != nil || !isSpread(o.item) && o.item.Placement() != catalog.Local {
			return false
		}
		p.plan.Estimated = true
		return p.estimate(tree, pins, o) >= minReduced
	})
}

// limitedArms returns the arms of a UNION ALL, if each sorts as the whole does, and that order.
func limitedArms(q *bind.Query) (arms []*bind.Query, order []*pg.Node) {
	appends := func(level *bind.Query) bool {
		return level.Select.Op == pg.SetOperation_SETOP_UNION && level.Select.All
	}
	var visit func(*bind.Query)
	visit = func(arm *bind.Query) {
		if arm == q || appends(arm) && !arm.Limited() {
			visit(arm.Left)
			visit(arm.Right)
		} else {
			arms = append(arms, arm)
		}
	}
	if !appends(q) || slices.ContainsFunc(q.OrderBy, func(k bind.Key) bool { return k.Output < 0 || q.Definition(k.Output) == nil }) {
		return nil, nil
	}
	visit(q)
	return arms, sortByKeys(q, func(k bind.Key) *pg.Node { return integer(k.Output + 1) })
}

// limitedSubquery returns the subquery whose rows q only sorts and cuts, unless the nodes can do that themselves, and that order.
func (p *planner) limitedSubquery(tree *bind.Tree, q *bind.Query) (subquery []*bind.Query, order []*pg.Node) {
	if len(q.From) != 1 || !keepsRows(q) || q.Where != nil || len(q.Select.LockingClause) > 0 || returnsSets(tree, q) {
		return nil, nil
	}
	item := q.From[0]
	// Users count on the first arm's rows coming first.
	byArms := item.Sub != nil && item.Sub.Left != nil && item.Sub.Select.All && len(q.OrderBy) == 0
	if item.Sub == nil || item.Range != nil || !item.Sub.Locks && !byArms && p.spreadsCleanly(tree, item.Sub) || slices.ContainsFunc(q.OrderBy, func(k bind.Key) bool {
		v := tree.Var(k.Expr)
		return item.Open || v.Item != item || !v.Plain()
	}) {
		return nil, nil
	}
	return []*bind.Query{item.Sub}, sortByKeys(q, func(k bind.Key) *pg.Node { return integer(tree.Var(k.Expr).Column + 1) })
}

// spreadsCleanly reports whether the nodes can each compute their share of a level as it stands.
func (p *planner) spreadsCleanly(tree *bind.Tree, q *bind.Query) bool {
	return slices.ContainsFunc(p.spreadResult(tree, q), func(s spread) bool { return len(s.obstacles) == 0 })
}

// mustStream reports whether q may be computed only as far as it is read: its reader may stop early, and its rows have no end or have effects.
func (p *planner) mustStream(tree *bind.Tree, q *bind.Query) bool {
	return (streamsRecursion(q) || tree.Root.Select != nil && !tree.Root.Locks && actsForEachRow(q)) && p.mayStopEarly(q)
}

// actsForEachRow reports whether computing more rows of q could take more locks, draw more values or the like.
func actsForEachRow(q *bind.Query) bool {
	return q.Select != nil && q.Select.LimitCount == nil && !q.Locks &&
		q.Effects.Has(catalog.Volatile) && q.Effects.Has(catalog.UsesHome) && !q.Effects.Has(catalog.Interpreted)
}

func streamsRecursion(q *bind.Query) bool {
	if q.Select == nil || q.Select.LimitCount != nil || q.Aggregated || len(q.OrderBy) > 0 {
		return false
	}
	return q.Left != nil && (streamsRecursion(q.Left) || streamsRecursion(q.Right)) || slices.ContainsFunc(q.Leaves(), func(item *bind.Item) bool {
		return item.Sub != nil && item.Relation == nil && (item.CTE != nil && item.CTE.Recursive || streamsRecursion(item.Sub))
	})
}

// mayStopEarly reports whether something above level q may need only its first rows.
func (p *planner) mayStopEarly(q *bind.Query) bool {
	if q.Parent == nil {
		return p.options.OnNodes
	}
	return p.mayStopReading(q.Parent)
}

// mayStopReading reports whether level q may need only the first rows of what it reads.
func (p *planner) mayStopReading(q *bind.Query) bool {
	return q.Select.GetLimitCount() != nil || p.mayStopEarly(q) || q.Parent != nil && slices.ContainsFunc(q.Parent.Sublinks, func(l *bind.Sublink) bool {
		return l.Query == q && l.Link.SubLinkType == pg.SubLinkType_EXISTS_SUBLINK
	})
}
