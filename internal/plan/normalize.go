package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// normalize removes the names that tie a subquery to its surroundings, so that it
// can be planned on its own: CTEs become subqueries or inputs, and so do the views
// that the nodes cannot each compute their share of.
func (p *planner) normalize(tree *bind.Tree) *bind.Tree {
	needsOpening := func(view *bind.Item) bool {
		return view.Sub.Uses(catalog.Distributed) && (len(p.spreadItem(tree, view)) == 0 || view.Sub.Effects.Has(catalog.UsesHome))
	}
	for p.err == nil && (p.expandViews(tree, needsOpening) || p.hashFullJoins(tree) || p.isolateWrites(tree) || p.expandCTE(tree) ||
		dropUnused(tree) || p.lowerLimits(tree) || p.pageFirst(tree) || p.lowerLocks(tree) || p.decorrelate(tree)) {
		p.edited = true
		tree = p.bind(tree.Root.Node)
	}
	return tree
}

// items returns the FROM items of the statement's own text.
func items(tree *bind.Tree) []*bind.Item {
	var all []*bind.Item
	for _, q := range tree.Queries {
		if q.View == nil {
			all = append(all, slices.DeleteFunc(q.Leaves(), func(item *bind.Item) bool { return item == q.Target })...)
		}
	}
	return all
}

// expandViews replaces the views that want picks by their queries.
func (p *planner) expandViews(tree *bind.Tree, want func(view *bind.Item) bool) (changed bool) {
	for _, item := range items(tree) {
		if item.Relation == nil || item.Sub == nil || !want(item) {
			continue
		}
		needsOwner := p.needsOwner(tree, item)
		if needsOwner || !item.Relation.Readable {
			p.checkRights(item)
		}
		if changed = true; needsOwner {
			p.seal(tree, item)
		} else {
			p.inline(tree, item)
		}
	}
	return changed
}

// inline replaces a view by its query.
func (p *planner) inline(tree *bind.Tree, item *bind.Item) {
	p.fail(expandError(tree, item))
	definition := item.Sub.Node
	qualifyCalls(tree, definition)
	if item.Relation.Barrier {
		fence := newSelect(star(), subselect(definition, item.Name, nil))
		fence.LimitOffset, fence.LimitOption = integer(0), pg.LimitOption_LIMIT_OPTION_COUNT
		definition = selectNode(fence)
	}
	item.Node.Node = subselect(definition, item.Name, item.Columns).Node
	p.detach(tree, item)
}

// qualifyCalls keeps the session's search path from changing what a view's query calls.
// It is printed with every name qualified but pg_catalog's.
func qualifyCalls(tree *bind.Tree, definition *pg.Node) {
	sql.Walk(definition, func(n *pg.Node) bool {
		var name *[]*pg.Node
		if call := n.GetFuncCall(); call != nil {
			name = &call.Funcname
		} else if e := n.GetAExpr(); e != nil && e.Kind <= pg.A_Expr_Kind_AEXPR_OP_ALL {
			name = &e.Name
		}
		if name != nil && len(*name) == 1 && tree.MayBeUsers(n) {
			*name = slices.Insert(*name, 0, pg.MakeStrNode("pg_catalog"))
		}
		return true
	})
}

// expandError says why a view's query, under the session's search path, would not give what the view does.
func expandError(tree *bind.Tree, item *bind.Item) error {
	for _, q := range tree.Queries {
		if under(q, item.Sub) && slices.ContainsFunc(q.Leaves(), joinsOddly) {
			return pgerr.Unsupported("view %q joins with USING on a type for which a user has defined another =", item.Relation.Name).WithHint("Join with ON.")
		}
	}
	return nil
}

// joinsOddly reports whether item is in a join whose USING would mean what the search path says.
func joinsOddly(item *bind.Item) bool {
	return item.Parent != nil && (joinsOddly(item.Parent) || slices.ContainsFunc(item.Parent.Using, func(pair [2]bind.Var) bool {
		c := pair[0].Definition()
		return c != nil && c.Type.OddEquality
	}))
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
				len(sub.Select.TargetList) > 0 && !tree.Inspect(pg.MakeListNode(sub.Select.TargetList)).ReturnsSet {
				sub.Select.TargetList, changed = nil, true
			}
		}
	}
	for _, item := range items(tree) {
		q := item.Sub
		if q == nil || item.Range != nil || q.Left != nil || q.Unclear || q.Distinct() || len(q.Select.GetTargetList()) == 0 {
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
			if item.Used[i] || facts.ReturnsSet || facts.Has(catalog.Volatile) || sql.Equal(o.Expr, blank) ||
				slices.ContainsFunc(keys, func(k bind.Key) bool { return k.Output == i }) {
				continue
			}
			q.Outputs[i].Expr, changed = blank, true
			spellOutStars(q)
		}
	}
	return changed
}

// expandCTE replaces one CTE that depends on nothing around it.
func (p *planner) expandCTE(tree *bind.Tree) (changed bool) {
	for _, q := range tree.Queries {
		for _, cte := range q.CTEs {
			if q.View != nil || cte.Query.Correlated && len(cte.Refs) > 0 || isBareRecursion(q) {
				continue
			}
			if cte.Query.Correlated && cte.Query.Target != nil {
				continue
			}
			// A table's name must not come to mean a CTE where the text is moved to.
			for _, item := range items(tree) {
				if item.Relation != nil {
					item.Range.Schemaname = item.Relation.Schema
				}
			}
			body := p.cteBody(tree, cte)
			for _, ref := range cte.Refs {
				if !slices.ContainsFunc(ref.Query.Leaves(), func(item *bind.Item) bool { return item.Name == "" }) {
					unlock(ref) // FOR UPDATE passes over a CTE, but not over a subquery
				}
				names := bind.Names(ref.Range.Alias.GetColnames())
				own := bind.Names(cte.Def.Aliascolnames)
				ref.Node.Node = subselect(sql.Clone(body), ref.Name, append(names, own[min(len(names), len(own)):]...)).Node
			}
			with := withClause(q)
			if (*with).Ctes = slices.DeleteFunc((*with).Ctes, func(n *pg.Node) bool { return n.GetCommonTableExpr() == cte.Def }); len((*with).Ctes) == 0 {
				*with = nil
			}
			return true
		}
	}
	return false
}

// cteBody returns the query that stands for a CTE at each of its references.
func (p *planner) cteBody(tree *bind.Tree, cte *bind.CTE) *pg.Node {
	q, body := cte.Query, cte.Def.Ctequery
	if cte.Recursive {
		wrapper := newSelect(star(), pg.MakeSimpleRangeVarNode(cte.Def.Ctename, -1))
		wrapper.WithClause = &pg.WithClause{Recursive: true, Ctes: []*pg.Node{{Node: &pg.Node_CommonTableExpr{CommonTableExpr: cte.Def}}}}
		body = selectNode(wrapper)
	}
	if q.Target == nil {
		again := p.spreadsCleanly(tree, q)
		if cte.Recursive { // it may have no end but its readers'
			again = slices.ContainsFunc(cte.Refs, func(ref *bind.Item) bool { return ref.Query.Select.GetLimitCount() != nil || p.mayStopEarly(ref.Query) })
		}
		once := q.Effects.Has(catalog.Volatile) || q.Locks
		if len(cte.Refs) == 0 || !once && (len(cte.Refs) == 1 || again || slices.ContainsFunc(p.describe(body), isPseudo)) {
			return body
		}
	}
	in := p.input(body, nil, nil, 0)
	if q.Target != nil {
		p.schedule(in, cte)
	}
	return selectNode(in.reader(len(in.Columns)))
}

// isBareRecursion recognises the wrapper that cteBody makes.
func isBareRecursion(q *bind.Query) bool {
	return len(q.CTEs) == 1 && q.CTEs[0].Recursive && len(q.From) == 1 && q.From[0].CTE == q.CTEs[0] && q.From[0].Range.Location == -1
}

func withClause(q *bind.Query) **pg.WithClause {
	switch stmt := q.Node.GetNode().(type) {
	case *pg.Node_InsertStmt:
		return &stmt.InsertStmt.WithClause
	case *pg.Node_UpdateStmt:
		return &stmt.UpdateStmt.WithClause
	case *pg.Node_DeleteStmt:
		return &stmt.DeleteStmt.WithClause
	case *pg.Node_MergeStmt:
		return &stmt.MergeStmt.WithClause
	}
	return &q.Select.WithClause
}
