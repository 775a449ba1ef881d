package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// The parts of a statement are its writing CTEs and its main query. In PostgreSQL no part
// sees what another writes, and foreign keys act and are checked once all have run.

// isolateWrites prepares such a statement to run as one statement for each part.
// Whatever one reads of what another may change is read before any of them runs.
func (p *planner) isolateWrites(tree *bind.Tree) (changed bool) {
	order := orderParts(tree)
	if len(order) == 1 || p.turns != nil {
		return false
	}
	p.turns = map[*pg.CommonTableExpr]int{}
	for _, cte := range tree.Root.CTEs {
		p.turns[cte.Def] = slices.Index(order, cte.Query) - slices.Index(order, tree.Root)
	}
	// earlier returns the writes that run before the part which level q is in.
	earlier := func(q *bind.Query) []*bind.Query {
		for !slices.Contains(order, q) {
			if slices.ContainsFunc(tree.Root.CTEs, func(c *bind.CTE) bool { return c.Query == q }) {
				q = order[len(order)-1] // any part may read a CTE
			} else {
				q = q.Parent
			}
		}
		return slices.DeleteFunc(slices.Clone(order[:slices.Index(order, q)]), func(w *bind.Query) bool { return w.Target == nil })
	}
	var edits []func()
	for _, w := range order {
		if w.Target == nil || w.Node.GetInsertStmt() != nil {
			continue
		}
		if slices.ContainsFunc(earlier(w), func(first *bind.Query) bool { return cascadesTo(first, w.Target) }) {
			p.fail(pgerr.Unsupported("a statement that spans nodes cannot change %q after a part whose foreign keys cascade to it", w.Target.Relation.Name).
				WithHint("Change it in a statement of its own, first."))
		}
		if slices.ContainsFunc(earlier(w), func(first *bind.Query) bool {
			return overlap(first.Target, w.Target) || first.Effects.Has(catalog.WritesTables) && tellsRowsApart(w)
		}) {
			edits = append(edits, p.keepToOldRows(tree, w))
		}
	}
	var reads []obstacle
	for _, item := range items(tree) {
		if item.Relation != nil && slices.ContainsFunc(earlier(item.Query), func(w *bind.Query) bool {
			return overlap(w.Target, item) || cascadesTo(w, item) || w.Effects.Has(catalog.WritesTables)
		}) {
			reads = append(reads, obstacle{item: item})
		}
	}
	p.stage(tree, reads)
	for _, edit := range edits {
		edit()
	}
	return len(reads)+len(edits) > 0
}

// orderParts returns the parts in the order in which they run. That is PostgreSQL's,
// unless a foreign key would then fail or act too soon.
func orderParts(tree *bind.Tree) (order []*bind.Query) {
	var read, unread []*bind.Query
	for _, cte := range tree.Root.CTEs {
		if cte.Query.Target != nil && len(cte.Refs) > 0 {
			read = append(read, cte.Query)
		} else if cte.Query.Target != nil {
			unread = slices.Insert(unread, 0, cte.Query)
		}
	}
	parts := slices.Concat(read, []*bind.Query{tree.Root}, unread)
	var waiting []*bind.Query
	var place func(q *bind.Query)
	place = func(q *bind.Query) {
		if slices.Contains(order, q) || slices.Contains(waiting, q) {
			return
		}
		waiting = append(waiting, q)
		for _, other := range parts {
			if readsPart(tree, q, other) || goesFirst(other, q) && !slices.ContainsFunc(waiting, func(w *bind.Query) bool { return readsPart(tree, other, w) }) {
				place(other)
			}
		}
		waiting, order = waiting[:len(waiting)-1], append(order, q)
	}
	for _, q := range parts {
		place(q)
	}
	return order
}

// readsPart reports whether part q needs what another returns, directly or through other CTEs.
func readsPart(tree *bind.Tree, q, other *bind.Query) bool {
	ctes := tree.Root.CTEs
	readers := []*bind.Query{other}
	for next := 0; next < len(readers); next++ {
		for _, cte := range ctes {
			for i := 0; cte.Query == readers[next] && i < len(cte.Refs); i++ {
				reader := tree.Root
				if in := slices.IndexFunc(ctes, func(c *bind.CTE) bool { return under(cte.Refs[i].Query, c.Query) }); in >= 0 {
					reader = ctes[in].Query
				}
				if !slices.Contains(readers, reader) {
					readers = append(readers, reader)
				}
			}
		}
	}
	return slices.Contains(readers[1:], q)
}

// goesFirst reports whether a foreign key wants write a before write b: a adds
// rows that b's may refer to, or changes rows that refer to what b takes away.
func goesFirst(a, b *bind.Query) bool {
	if a.Target == nil || b.Target == nil {
		return false
	}
	refers := func(child *bind.Query, keys []catalog.ForeignKey) bool {
		return slices.ContainsFunc(keys, func(k catalog.ForeignKey) bool { return includes(child.Target, k.Child) })
	}
	adds := a.Node.GetInsertStmt() != nil || a.Node.GetMergeStmt() != nil
	return adds && b.Node.GetDeleteStmt() == nil && refers(b, keysTo(a.Target)) ||
		a.Node.GetInsertStmt() == nil && (refers(a, disturbedKeys(b)) || cascadesTo(b, a.Target))
}

func keysTo(item *bind.Item) (keys []catalog.ForeignKey) {
	for _, table := range tablesOf(item) {
		keys = append(keys, table.Relation.ReferredBy...)
	}
	return keys
}

// disturbedKeys returns the foreign keys whose parent rows a write may take away.
func disturbedKeys(w *bind.Query) []catalog.ForeignKey {
	return slices.DeleteFunc(keysTo(w.Target), func(k catalog.ForeignKey) bool { return !deletes(w) && !assignsAny(w, k.Columns) })
}

// cascadesTo reports whether the actions of foreign keys can carry a write to one of item's tables.
func cascadesTo(w *bind.Query, item *bind.Item) bool {
	return slices.ContainsFunc(keysTo(w.Target), func(k catalog.ForeignKey) bool {
		return (k.OnDelete && deletes(w) || k.OnUpdate && assignsAny(w, k.Columns)) &&
			slices.ContainsFunc(k.Reached, func(root uint32) bool { return includes(item, root) })
	})
}

// writingCTE makes an input of a writing CTE. That is computed in its turn, together with the steps that it takes.
func (p *planner) writingCTE(cte *bind.CTE) *Input {
	before, after := p.plan.Before, p.plan.After
	p.plan.Before, p.plan.After = nil, nil
	in := p.input(cte.Def.Ctequery, nil, nil, 0)
	steps := slices.Concat(p.plan.Before, []*Input{in}, p.plan.After)
	p.plan.Before, p.plan.After = before, after
	for _, step := range steps {
		p.schedule(step, p.turns[cte.Def])
	}
	return in
}

func (p *planner) schedule(in *Input, turn int) {
	list := &p.plan.Before
	if in.turn = turn; turn > 0 {
		list = &p.plan.After
	}
	i := slices.IndexFunc(*list, func(other *Input) bool { return other.turn > in.turn })
	if i < 0 {
		i = len(*list)
	}
	*list = slices.Insert(*list, i, in)
}

// keepToOldRows keeps a write from the rows that earlier parts of its statement add or
// change: those that are the transaction's own, and were not so before the statement.
func (p *planner) keepToOldRows(tree *bind.Tree, q *bind.Query) (edit func()) {
	if !tellsRowsApart(q) {
		p.fail(pgerr.Unsupported("a statement that spans nodes cannot change %q twice in this way", q.Target.Relation.Name).WithHint("Use two statements."))
		return func() {}
	}
	xmin := bind.ColumnRef(q.Target.Name, "xmin")
	own := expr("CASE WHEN pg_catalog.age($1) > 0 THEN false ELSE sherd.is_own($1) END", xmin)
	query := newSelect(nil, rangeNode(q.Target.Range))
	query.WhereClause = and(append(ownFilters(tree, q.Target, conjuncts(q.Where)), expr("sherd.has_written()"), own)...)
	identity := p.rowIdentity(q.Target)
	for i, part := range identity {
		query.TargetList = append(query.TargetList, named(i, part))
	}
	rows := p.input(selectNode(sql.Clone(query)), nil, nil, 0)
	if q.Target.Placement() != catalog.Distributed {
		rows.Task.Target.Place = Home
	}
	row := &pg.Node{Node: &pg.Node_RowExpr{RowExpr: &pg.RowExpr{Args: identity, RowFormat: pg.CoercionForm_COERCE_IMPLICIT_CAST}}}
	return func() {
		*conditionSlot(q.Node) = and(append(conjuncts(q.Where), expr("NOT $1 OR $2", sql.Clone(own), isIn(row, rows.reader(len(identity)))))...)
	}
}

// tellsRowsApart reports whether a write can have a condition on its target's system columns.
func tellsRowsApart(q *bind.Query) bool {
	return q.Target.Sub == nil && q.Node.GetMergeStmt() == nil && q.Target.Relation.Readable
}

// overlap reports whether two tables or views share a table.
func overlap(a, b *bind.Item) bool {
	return slices.ContainsFunc(tablesOf(a), func(x *bind.Item) bool { return includes(b, x.Relation.Root) })
}

// includes reports whether item is, or reads, a table of the partition tree under root.
func includes(item *bind.Item, root uint32) bool {
	return slices.ContainsFunc(tablesOf(item), func(table *bind.Item) bool { return table.Relation.Root == root })
}
