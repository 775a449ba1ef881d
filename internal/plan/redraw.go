package plan

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// ON CONFLICT and MERGE decide on a worker which rows they update, but sequences and local tables are on the home
// node. So those rows are first found and locked, a value is drawn for each, and the update looks it up.

// drawnAssignments returns those of a SET list that need the home node, and nothing of a row but its columns.
// currval and lastval need it if the rows draw, here or, as advancing says, elsewhere.
func (p *planner) drawnAssignments(tree *bind.Tree, table *catalog.Relation, list []*pg.Node, advancing bool) (drawn []int) {
	var following []int
	for i, n := range list {
		assignment := n.GetResTarget()
		c, facts := table.Columns[table.Column(assignment.Name)], tree.Inspect(assignment.Val)
		switch simple := !facts.Unbound && len(facts.Subqueries) == 0 && !facts.Has(catalog.Interpreted); {
		case assignment.Val.GetMultiAssignRef() != nil || len(assignment.Indirection) > 0 || c.Always:
		case assignment.Val.GetSetToDefault() != nil && p.homeDefault(c) || simple && facts.Has(catalog.UsesSequences):
			drawn = append(drawn, i)
		case simple && usesSequenceState(assignment.Val):
			following = append(following, i)
		case simple && facts.Has(catalog.UsesHome):
			drawn = append(drawn, i)
		}
	}
	if drawn == nil && !advancing {
		return nil
	}
	return append(drawn, following...)
}

// toUpdate returns the tag, a text that tells them apart, and the position of each row of query.
// The columns that the drawn ones of list use follow, and those are made to read them there.
func (p *planner) toUpdate(query *pg.SelectStmt, tag, position *pg.Node, list []*pg.Node, drawn []int) *Input {
	query.TargetList = []*pg.Node{named(0, tag), named(1, position)}
	for _, i := range drawn {
		list[i].GetResTarget().Val = bind.Rewrite(list[i].GetResTarget().Val, func(n *pg.Node) *pg.Node {
			if n.GetColumnRef() == nil {
				return nil
			}
			query.TargetList = append(query.TargetList, named(len(query.TargetList), n))
			return shippedColumn(len(query.TargetList) - 1)
		})
	}
	return p.input(selectNode(sql.Clone(query)), nil, nil, 0)
}

// drawFor makes the drawn ones of list look up their values by tag. rows has the columns of toUpdate, with a null tag
// in any row that is not updated. For each in order, the result has the tag, then first, and then the drawn values.
func (p *planner) drawFor(rows, tag *pg.Node, first []*pg.Node, table *catalog.Relation, list []*pg.Node, drawn []int) *Input {
	sorted := newSelect(star(), rows)
	sorted.SortClause = sortBy(shippedColumn(1))
	draws := newSelect([]*pg.Node{named(0, shippedColumn(0))}, subselect(selectNode(sorted), rowsAlias, nil))
	for _, value := range first {
		draws.TargetList = append(draws.TargetList, named(len(draws.TargetList), value))
	}
	// PostgreSQL evaluates a row in the table's order.
	column := func(i int) int { return table.Column(list[i].GetResTarget().Name) }
	slices.SortFunc(drawn, func(a, b int) int { return column(a) - column(b) })
	for _, i := range drawn {
		c, value := table.Columns[column(i)], list[i].GetResTarget().Val
		if value.GetSetToDefault() != nil {
			value = p.stored(c.Default)
		}
		value = expr("CASE WHEN $1 IS NOT NULL THEN sherd.portable($2) END", shippedColumn(0), p.assigned(value, c.Type, nil))
		draws.TargetList = append(draws.TargetList, named(len(draws.TargetList), value))
	}
	values := p.input(selectNode(sql.Clone(draws)), nil, nil, 0)
	for position, i := range drawn {
		const alias = "sherd_drawn"
		byTag := expr("pg_catalog.jsonb_object_agg($1, $2)", bind.ColumnRef(alias, ColumnName(0)), bind.ColumnRef(alias, ColumnName(1+len(first)+position)))
		all := newSelect([]*pg.Node{target("", byTag)}, values.from(alias))
		all.WhereClause = expr("$1 IS NOT NULL", bind.ColumnRef(alias, ColumnName(0)))
		list[i].GetResTarget().Val = p.assigned(expr("sherd.drawn($1, $2)", scalar(all), sql.Clone(tag)), table.Columns[column(i)].Type, nil)
	}
	return values
}

// drawForConflicts serves ON CONFLICT DO UPDATE, once the INSERT's own defaults are spelled out. It reports
// false if there is nothing to draw, or if it cannot tell beforehand which rows will conflict.
func (p *planner) drawForConflicts(tree *bind.Tree, in insertion) bool {
	q, stmt := tree.Root, tree.Root.Node.GetInsertStmt()
	conflict := stmt.OnConflictClause
	drawn := p.drawnAssignments(tree, in.table, conflict.GetTargetList(), len(in.rows) != 1 && q.Source.Effects.Has(catalog.UsesSequences))
	if drawn == nil {
		return false
	}
	if conflict.Infer.Conname != "" && len(in.table.UniqueKeys) == 1 {
		conflict.Infer.Conname, p.edited = "", true
		for _, name := range in.table.UniqueKeys[0] {
			conflict.Infer.IndexElems = append(conflict.Infer.IndexElems, &pg.Node{Node: &pg.Node_IndexElem{IndexElem: &pg.IndexElem{
				Name: name, Ordering: pg.SortByDir_SORTBY_DEFAULT, NullsOrdering: pg.SortByNulls_SORTBY_NULLS_DEFAULT,
			}}})
		}
	}
	foreseen := tree.Inspect(conflict.WhereClause).Vars
	for _, i := range drawn {
		foreseen = append(foreseen, tree.Inspect(conflict.TargetList[i].GetResTarget().Val).Vars...)
	}
	foreseen = slices.DeleteFunc(foreseen, func(v bind.Var) bool { return v.Item == q.Target || v.Item.Query != q })
	if !foreseesConflicts(tree, in, foreseen) {
		return false
	}
	in = p.listed(q)
	late := p.postponeDraws(tree, in, foreseen)
	p.standAlone(tree, in)
	in = newInsertionOver(in, stmt)
	rows := p.input(stmt.SelectStmt, nil, nil, 0)
	if p.err != nil {
		return true
	}
	stmt.SelectStmt = selectNode(newSelect(star(), rows.from(rowsAlias)))
	numbered := newSelect([]*pg.Node{target("sherd_number", expr("pg_catalog.row_number() OVER ()"))}, rows.from(rowsAlias))
	excluded := sql.Clone(numbered)
	for i, column := range in.columns {
		numbered.TargetList = append(numbered.TargetList, target(ColumnName(i), shippedColumn(i)))
		if c := in.table.Columns[column]; late[column] == nil {
			excluded.TargetList = append(excluded.TargetList, target(c.Name, p.cast(shippedColumn(i), c.Type.SQL)))
		}
	}
	query := newSelect(nil, rangeNode(stmt.Relation), subselect(selectNode(excluded), "excluded", nil))
	conditions, tag := conjuncts(conflict.WhereClause), expr("pg_catalog.jsonb_build_array()")
	for _, n := range conflict.Infer.IndexElems {
		proposed := bind.ColumnRef("excluded", n.GetIndexElem().Name)
		same := "$1 = $2"
		if in.table.NullsConflict {
			same = "$1 = $2 OR $1 IS NULL AND $2 IS NULL"
		}
		conditions = append(conditions, expr(same, bind.ColumnRef(q.Target.Name, n.GetIndexElem().Name), proposed))
		tag.GetFuncCall().Args = append(tag.GetFuncCall().Args, proposed)
	}
	query.WhereClause, query.LockingClause = and(conditions...), lockForUpdate(q.Target)
	tag = expr("$1::pg_catalog.text", tag)
	updated := p.toUpdate(query, tag, bind.ColumnRef("excluded", "sherd_number"), conflict.TargetList, drawn)
	if len(late) == 0 {
		p.drawFor(updated.from(rowsAlias), tag, nil, in.table, conflict.TargetList, drawn)
		return true
	}
	number := bind.ColumnRef("excluded", "sherd_number")
	all := newSelect([]*pg.Node{named(0, shippedColumn(0)), named(1, number)}, &pg.Node{Node: &pg.Node_JoinExpr{JoinExpr: &pg.JoinExpr{
		Jointype: pg.JoinType_JOIN_LEFT, Larg: subselect(selectNode(sql.Clone(numbered)), "excluded", nil), Rarg: updated.from(rowsAlias),
		Quals: expr("$1 OPERATOR(pg_catalog.=) $2", number, shippedColumn(1)),
	}}})
	for i := len(all.TargetList); i < len(updated.Columns); i++ {
		all.TargetList = append(all.TargetList, named(i, shippedColumn(i)))
	}
	var cells []*pg.Node
	source := newSelect(nil)
	for i, column := range in.columns {
		cells = append(cells, cmp.Or(late[column], shippedColumn(len(all.TargetList))))
		all.TargetList = append(all.TargetList, named(len(all.TargetList), bind.ColumnRef("excluded", ColumnName(i))))
		source.TargetList = append(source.TargetList, named(i, shippedColumn(i+1)))
	}
	values := p.drawFor(subselect(selectNode(all), rowsAlias, inputNames(len(all.TargetList))), tag, cells, in.table, conflict.TargetList, drawn)
	source.FromClause, stmt.SelectStmt = []*pg.Node{values.from(rowsAlias)}, selectNode(source)
	return true
}

// postponeDraws takes out of an upsert's source the values that use sequences, and returns them by column, so that each row's
// can be drawn just before those of its update. It takes all or none: each must be the same in every row, and not be foreseen or bear on conflicts.
func (p *planner) postponeDraws(tree *bind.Tree, in insertion, foreseen []bind.Var) map[int]*pg.Node {
	q, conflict := tree.Root, tree.Root.Node.GetInsertStmt().OnConflictClause
	rows := in.rows
	if rows == nil {
		source := q.Source.Select
		if q.Source.Open || len(source.TargetList) != len(in.columns) || !sql.Equal(selectNode(source), selectNode(newSelect(source.TargetList, source.FromClause...))) ||
			tree.Inspect(pg.MakeListNode(source.FromClause)).Has(catalog.UsesSequences) {
			return nil
		}
		rows = [][]*pg.Node{nil}
		for _, n := range source.TargetList {
			rows[0] = append(rows[0], n.GetResTarget().Val)
		}
	}
	if len(in.rows) == 1 || usesSequenceState(q.Source.Node) {
		return nil
	}
	var positions []int
	for i, column := range in.columns {
		if !slices.ContainsFunc(rows, func(row []*pg.Node) bool { return tree.Inspect(row[i]).Has(catalog.UsesSequences) }) {
			continue
		}
		if facts := tree.Inspect(rows[0][i]); !facts.Closed() || facts.ReturnsSet || len(facts.Subqueries) > 0 || facts.Has(catalog.Interpreted) ||
			slices.ContainsFunc(rows, func(row []*pg.Node) bool { return !sql.Equal(row[i], rows[0][i]) }) ||
			slices.ContainsFunc(conflict.Infer.IndexElems, func(n *pg.Node) bool { return n.GetIndexElem().Name == in.table.Columns[column].Name }) ||
			slices.ContainsFunc(foreseen, func(v bind.Var) bool { return v.Column == column }) {
			return nil
		}
		positions = append(positions, i)
	}
	late := map[int]*pg.Node{}
	for _, i := range positions {
		c := in.table.Columns[in.columns[i]]
		late[in.columns[i]] = p.assigned(sql.Clone(rows[0][i]), c.Type, nil)
		for _, row := range rows {
			p.literals.fix(row[i])
			row[i].Node = p.null(c).Node
		}
	}
	return late
}

// foreseesConflicts reports whether the values that an INSERT lists decide which rows its ON CONFLICT updates.
// They must also give foreseen, some columns of excluded.
func foreseesConflicts(tree *bind.Tree, in insertion, foreseen []bind.Var) bool {
	q, stmt := tree.Root, tree.Root.Node.GetInsertStmt()
	infer, facts := stmt.OnConflictClause.Infer, tree.Inspect(stmt.OnConflictClause.WhereClause)
	given := func(column int) bool {
		return slices.Contains(in.columns, column) && !in.table.Columns[column].Generated
	}
	mayChange := func(sub *bind.Query) bool { return sub.Correlated || slices.ContainsFunc(sub.Tables, isStored) }
	return len(infer.IndexElems) > 0 && infer.WhereClause == nil && q.Target.Sub == nil && !in.table.SkipsInserts &&
		!facts.Unbound && !slices.ContainsFunc(facts.Subqueries, mayChange) && !facts.Has(catalog.Volatile) &&
		!slices.ContainsFunc(foreseen, func(v bind.Var) bool { return !given(v.Column) }) &&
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
		if clause.MatchKind == pg.MergeMatchKind_MERGE_WHEN_NOT_MATCHED_BY_TARGET {
			continue
		}
		if q.Target.Sub != nil || !q.Target.Relation.Readable || tree.Inspect(clause.Condition).Has(catalog.Volatile) {
			break
		}
		if drawn := p.drawnAssignments(tree, q.Target.Relation, clause.TargetList, false); drawn != nil {
			found[i] = drawn
		}
	}
	return found
}

// drawForUpdates serves those clauses. matched is the condition that a source row's matches are locked.
func (m *mergeSplit) drawForUpdates(drawn map[int][]int, matched *pg.Node) {
	table, source, joined := rangeNode(m.stmt.Relation), m.source.from(rowsAlias), append(conjuncts(m.stmt.JoinCondition), matched)
	unjoined := expr("NOT $1", exists(selectValues(nil, []*pg.Node{source}, joined)))
	m.drawForClauses(pg.MergeMatchKind_MERGE_WHEN_MATCHED, drawn, []*pg.Node{table, source}, joined, shippedColumn(0))
	m.drawForClauses(pg.MergeMatchKind_MERGE_WHEN_NOT_MATCHED_BY_SOURCE, drawn, []*pg.Node{table}, []*pg.Node{unjoined}, integer(0))
}

// drawForClauses serves those of one kind, whose rows are the ones of from that meet conditions, in the order of position.
func (m *mergeSplit) drawForClauses(kind pg.MergeMatchKind, drawn map[int][]int, from, conditions []*pg.Node, position *pg.Node) {
	item := m.tree.Root.Target
	for i, n := range m.stmt.MergeWhenClauses {
		clause := n.GetMergeWhenClause()
		if clause.MatchKind != kind {
			continue
		}
		if drawn[i] != nil {
			query := selectValues(nil, from, slices.Concat(conditions, conjuncts(clause.Condition)))
			query.LockingClause = lockForUpdate(item)
			tag := expr("pg_catalog.jsonb_build_array()")
			tag.GetFuncCall().Args = m.rowIdentity(item)
			tag = expr("$1::pg_catalog.text", tag)
			rows := m.toUpdate(query, tag, position, clause.TargetList, drawn[i])
			m.drawFor(rows.from(rowsAlias), tag, nil, m.table, clause.TargetList, drawn[i])
		}
		if clause.Condition != nil {
			conditions = append(conditions, expr("$1 IS NOT TRUE", clause.Condition))
		}
	}
}
