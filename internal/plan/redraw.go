package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// ON CONFLICT and MERGE decide on a worker which rows they update, and nextval works only on the home
// node. So those rows are first found and locked, a value is drawn for each, and the update looks it up.

// drawnAssignments returns those of a SET list that need the home node, and nothing of any row.
func (p *planner) drawnAssignments(tree *bind.Tree, table *catalog.Relation, list []*pg.Node) (drawn []int) {
	for i, n := range list {
		assignment := n.GetResTarget()
		c, facts := table.Columns[table.Column(assignment.Name)], tree.Inspect(assignment.Val)
		if assignment.Val.GetMultiAssignRef() == nil && len(assignment.Indirection) == 0 && !c.Always &&
			(assignment.Val.GetSetToDefault() != nil && p.homeDefault(c) || facts.Closed() && facts.Has(catalog.UsesSequences) && !facts.Has(catalog.Interpreted)) {
			drawn = append(drawn, i)
		}
	}
	return drawn
}

// drawFor makes the drawn ones of list look up their values by tag, a text that tells apart the
// rows of query. The values are drawn in the given order.
func (p *planner) drawFor(query *pg.SelectStmt, tag, order *pg.Node, table *catalog.Relation, list []*pg.Node, drawn []int) {
	query.TargetList = []*pg.Node{named(0, tag), named(1, order)}
	sorted := newSelect(star(), p.input(selectNode(sql.Clone(query)), nil, nil, 0).from(rowsAlias))
	sorted.SortClause = sortBy(shippedColumn(1))
	draws := newSelect([]*pg.Node{named(0, shippedColumn(0))}, subselect(selectNode(sorted), rowsAlias, nil))
	// PostgreSQL evaluates a row in the table's order.
	column := func(i int) int { return table.Column(list[i].GetResTarget().Name) }
	slices.SortFunc(drawn, func(a, b int) int { return column(a) - column(b) })
	for _, i := range drawn {
		c, value := table.Columns[column(i)], list[i].GetResTarget().Val
		if value.GetSetToDefault() != nil {
			value = p.stored(c.Default)
		}
		draws.TargetList = append(draws.TargetList, named(len(draws.TargetList), expr("sherd.portable($1)", p.assigned(value, c.Type, nil))))
	}
	values := p.input(selectNode(sql.Clone(draws)), nil, nil, 0)
	for position, i := range drawn {
		const alias = "sherd_drawn"
		byTag := expr("pg_catalog.jsonb_object_agg($1, $2)", bind.ColumnRef(alias, ColumnName(0)), bind.ColumnRef(alias, ColumnName(position+1)))
		value := expr("sherd.drawn($1, $2)", scalar(newSelect([]*pg.Node{target("", byTag)}, values.from(alias))), sql.Clone(tag))
		list[i].GetResTarget().Val = p.assigned(value, table.Columns[column(i)].Type, nil)
	}
}

// drawForConflicts serves ON CONFLICT DO UPDATE, once the INSERT's own defaults are spelled out. It reports
// false if there is nothing to draw, or if it cannot tell beforehand which rows will conflict.
func (p *planner) drawForConflicts(tree *bind.Tree, in insertion) bool {
	q, stmt := tree.Root, tree.Root.Node.GetInsertStmt()
	conflict := stmt.OnConflictClause
	drawn := p.drawnAssignments(tree, in.table, conflict.GetTargetList())
	if drawn == nil || !foreseesConflicts(tree, in) {
		return false
	}
	in = p.listed(q)
	p.standAlone(tree, in)
	in = newInsertionOver(in, stmt)
	rows := p.input(stmt.SelectStmt, nil, nil, 0)
	if p.err != nil {
		return true
	}
	stmt.SelectStmt = selectNode(newSelect(star(), rows.from(rowsAlias)))
	excluded := newSelect([]*pg.Node{target("sherd_number", expr("pg_catalog.row_number() OVER ()"))}, rows.from(rowsAlias))
	for i, column := range in.columns {
		c := in.table.Columns[column]
		excluded.TargetList = append(excluded.TargetList, target(c.Name, p.cast(shippedColumn(i), c.Type.SQL)))
	}
	query := newSelect(nil, rangeNode(stmt.Relation), subselect(selectNode(excluded), "excluded", nil))
	conditions, tag := conjuncts(conflict.WhereClause), expr("pg_catalog.jsonb_build_array()")
	for _, n := range conflict.Infer.IndexElems {
		proposed := bind.ColumnRef("excluded", n.GetIndexElem().Name)
		conditions = append(conditions, expr("$1 = $2", bind.ColumnRef(q.Target.Name, n.GetIndexElem().Name), proposed))
		tag.GetFuncCall().Args = append(tag.GetFuncCall().Args, proposed)
	}
	query.WhereClause, query.LockingClause = and(conditions...), lockForUpdate(q.Target)
	p.drawFor(query, expr("$1::pg_catalog.text", tag), bind.ColumnRef("excluded", "sherd_number"), in.table, conflict.TargetList, drawn)
	return true
}

// foreseesConflicts reports whether the values that an INSERT lists decide which rows its ON CONFLICT updates.
func foreseesConflicts(tree *bind.Tree, in insertion) bool {
	q, stmt := tree.Root, tree.Root.Node.GetInsertStmt()
	infer, facts := stmt.OnConflictClause.Infer, tree.Inspect(stmt.OnConflictClause.WhereClause)
	given := func(column int) bool {
		return slices.Contains(in.columns, column) && !in.table.Columns[column].Generated
	}
	return len(infer.IndexElems) > 0 && infer.WhereClause == nil && q.Target.Sub == nil && !in.table.SkipsInserts &&
		!facts.Unbound && len(facts.Subqueries) == 0 && !facts.Has(catalog.Volatile) &&
		!slices.ContainsFunc(facts.Vars, func(v bind.Var) bool { return v.Item != q.Target && !given(v.Column) }) &&
		!slices.ContainsFunc(stmt.Cols, func(n *pg.Node) bool { return len(n.GetResTarget().Indirection) > 0 }) &&
		!slices.ContainsFunc(infer.IndexElems, func(n *pg.Node) bool {
			return !given(in.table.Column(n.GetIndexElem().Name)) || len(n.GetIndexElem().Collation) > 0
		})
}

// drawnInMerge returns the drawn assignments of each clause of a MERGE that has some, by its position.
func (p *planner) drawnInMerge(tree *bind.Tree) map[int][]int {
	q, found := tree.Root, map[int][]int{}
	for i, n := range q.Node.GetMergeStmt().MergeWhenClauses {
		clause := n.GetMergeWhenClause()
		if clause.MatchKind != pg.MergeMatchKind_MERGE_WHEN_MATCHED {
			continue
		}
		if q.Target.Sub != nil || !q.Target.Relation.Readable || tree.Inspect(clause.Condition).Has(catalog.Volatile) {
			break
		}
		if drawn := p.drawnAssignments(tree, q.Target.Relation, clause.TargetList); drawn != nil {
			found[i] = drawn
		}
	}
	return found
}

// drawForMatches serves those clauses. matched is the condition that a source row's matches are locked.
func (m *mergeSplit) drawForMatches(drawn map[int][]int, matched *pg.Node) {
	item := m.tree.Root.Target
	conditions := append(conjuncts(m.stmt.JoinCondition), matched)
	for i, n := range m.stmt.MergeWhenClauses {
		clause := n.GetMergeWhenClause()
		if clause.MatchKind != pg.MergeMatchKind_MERGE_WHEN_MATCHED {
			continue
		}
		if drawn[i] != nil {
			query := newSelect(nil, rangeNode(m.stmt.Relation), m.source.from(rowsAlias))
			query.WhereClause, query.LockingClause = and(slices.Concat(conditions, conjuncts(clause.Condition))...), lockForUpdate(item)
			tag := expr("pg_catalog.jsonb_build_array()")
			tag.GetFuncCall().Args = m.rowIdentity(item)
			m.drawFor(query, expr("$1::pg_catalog.text", tag), shippedColumn(0), m.table, clause.TargetList, drawn[i])
		}
		if clause.Condition != nil {
			conditions = append(conditions, expr("$1 IS NOT TRUE", clause.Condition))
		}
	}
}
