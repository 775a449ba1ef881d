package plan

import (
	"slices"

	"github.com/jackc/pgerrcode"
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
	for p.err == nil && (p.expandViews(tree, needsOpening) || p.hashFullJoins(tree) || p.isolateWrites(tree) || p.expandCTE(tree) || dropUnused(tree) || p.decorrelate(tree)) {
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
		view := item.Relation
		if view == nil || item.Sub == nil || !want(item) {
			continue
		}
		p.fail(p.expandError(tree, item))
		definition := item.Sub.Node
		if view.Barrier {
			fence := newSelect(star(), subselect(definition, item.Name, nil))
			fence.LimitOffset, fence.LimitOption = integer(0), pg.LimitOption_LIMIT_OPTION_COUNT
			definition = selectNode(fence)
		}
		item.Node.Node = subselect(definition, item.Name, item.Columns).Node
		p.detach(tree, item)
		changed = true
	}
	return changed
}

// expandError says why a view's query, run with the caller's rights, would not give what the view does.
func (p *planner) expandError(tree *bind.Tree, item *bind.Item) error {
	view := item.Relation
	if !view.Readable {
		return pgerr.New(pgerrcode.InsufficientPrivilege, "permission denied for view %s", view.Name)
	}
	if view.Invoker || view.Owner == p.env.Role() {
		return nil
	}
	for _, q := range tree.Queries {
		for _, used := range q.Leaves() {
			if r := used.Relation; r != nil && q.View == view && under(q, item.Sub) && (!r.Readable || r.RowSecurity) {
				return pgerr.Unsupported("view %q needs rows of several nodes and its owner's rights on %q", view.Name, r.Name).
					WithHint("Group or join the view on the distribution column, or restrict it to one value of it.")
			}
		}
	}
	return nil
}

// dropUnused blanks the outputs of subqueries that nothing reads, as
// PostgreSQL's planner does. They are then neither computed nor moved.
func dropUnused(tree *bind.Tree) (changed bool) {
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
		if q == nil || item.Range != nil || q.Left != nil || q.Unclear || q.Distinct() || len(q.Select.GetTargetList()) == 0 ||
			slices.ContainsFunc(q.Tables, func(t *bind.Item) bool { return !t.Relation.Readable }) { // unused columns need their privileges too
			continue
		}
		keys := slices.Concat(q.GroupBy, q.OrderBy)
		for i, o := range q.Outputs {
			facts := tree.Inspect(o.Expr)
			// Without GROUP BY, an aggregate is what makes the level one row.
			blank := expr("NULL")
			if len(q.GroupBy) == 0 && contains(o.Expr, func(n *pg.Node) bool { return tree.Aggregates(n, q) }) {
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
		spread := slices.ContainsFunc(p.spreadResult(tree, q), func(s spread) bool { return len(s.obstacles) == 0 })
		once := q.Effects.Has(catalog.Volatile) || q.Locks
		if len(cte.Refs) == 0 || !once && (len(cte.Refs) == 1 || spread && !cte.Recursive || slices.ContainsFunc(p.describe(body), isPseudo)) {
			return body
		}
	}
	in := p.input(body, nil, nil, 0)
	if q.Target != nil && len(cte.Refs) > 0 {
		p.plan.Before = append(p.plan.Before, in)
	} else if q.Target != nil {
		p.plan.After = slices.Insert(p.plan.After, 0, in) // as PostgreSQL orders them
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

// isolateWrites prepares a statement with writing CTEs to run as one statement for
// each. In PostgreSQL no part sees what another writes, so whatever one reads of
// another's table is read before any of them runs.
func (p *planner) isolateWrites(tree *bind.Tree) (changed bool) {
	var writes, last []*bind.Query
	for _, cte := range tree.Root.CTEs {
		if cte.Query.Target != nil && len(cte.Refs) > 0 {
			writes = append(writes, cte.Query)
		} else if cte.Query.Target != nil {
			last = slices.Insert(last, 0, cte.Query)
		}
	}
	if len(writes)+len(last) == 0 || p.isolated {
		return false
	}
	p.isolated = true
	order := slices.Concat(writes, []*bind.Query{tree.Root}, last)
	// writtenBefore reports whether a part that runs before q's writes one of item's tables.
	writtenBefore := func(q *bind.Query, item *bind.Item) bool {
		for !slices.Contains(order, q) {
			if q.Parent == tree.Root && slices.ContainsFunc(tree.Root.CTEs, func(c *bind.CTE) bool { return c.Query == q }) {
				q = order[len(order)-1] // any part may read a CTE
			} else {
				q = q.Parent
			}
		}
		return slices.ContainsFunc(order[:slices.Index(order, q)], func(w *bind.Query) bool { return w.Target != nil && overlap(w.Target, item) })
	}
	var rewrites []*bind.Query
	for _, w := range order {
		if w.Target != nil && w.Node.GetInsertStmt() == nil && writtenBefore(w, w.Target) {
			rewrites = append(rewrites, w)
		}
	}
	var reads []obstacle
	for _, item := range items(tree) {
		if item.Relation != nil && writtenBefore(item.Query, item) {
			reads = append(reads, obstacle{item: item})
		}
	}
	var edits []func()
	for _, w := range rewrites {
		edits = append(edits, p.keepToOldRows(tree, w))
	}
	p.stage(tree, reads)
	for _, edit := range edits {
		edit()
	}
	return len(reads)+len(rewrites) > 0
}

// keepToOldRows keeps a write from the rows that earlier parts of its statement add
// or change, by locking beforehand the ones that it could touch.
func (p *planner) keepToOldRows(tree *bind.Tree, q *bind.Query) (edit func()) {
	if q.Target.Sub != nil || q.Node.GetMergeStmt() != nil {
		p.fail(pgerr.Unsupported("a statement that spans nodes cannot change %q twice in this way", q.Target.Name).WithHint("Use two statements."))
		return func() {}
	}
	var filters []*pg.Node
	for _, condition := range conjuncts(q.Where) {
		if filter, _ := restriction(tree, q.Target, condition); filter != nil {
			filters = append(filters, filter)
		}
	}
	rows, same := p.lockRows(q.Target, nil, and(filters...), nil)
	old := newSelect(nil, rows.from(rowsAlias))
	old.WhereClause = same
	return func() {
		where := and(append(conjuncts(q.Where), exists(old))...)
		if update := q.Node.GetUpdateStmt(); update != nil {
			update.WhereClause = where
		} else {
			q.Node.GetDeleteStmt().WhereClause = where
		}
	}
}

// overlap reports whether two tables or views share a table.
func overlap(a, b *bind.Item) bool {
	return slices.ContainsFunc(tablesOf(a), func(x *bind.Item) bool {
		return slices.ContainsFunc(tablesOf(b), func(y *bind.Item) bool { return x.Relation.Root == y.Relation.Root })
	})
}

func tablesOf(item *bind.Item) []*bind.Item {
	if item.Sub != nil {
		return item.Sub.Tables
	}
	return []*bind.Item{item}
}
