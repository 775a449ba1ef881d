package plan

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// mergeSplit runs a MERGE as two: one for the source rows that have a match, on the
// match's node, and one for the others, on the node of the row that they insert.
//
// The source is read once, and its rows are numbered. Their matches are locked before
// anything else is decided, so a row whose match is deleted or changed meanwhile counts as unmatched.
type mergeSplit struct {
	*planner
	tree  *bind.Tree
	stmt  *pg.MergeStmt
	table *catalog.Relation
	// source holds each row's number and then the columns that the statement uses.
	source *Input
	// key is the column of source that ON equates with the target's key, or 0.
	key int
	// hidesSerial says that the target is a view without some column that the coordinator must fill in.
	hidesSerial bool
}

func (p *planner) mergeInParts(tree *bind.Tree, joined bind.Var, drawn map[int][]int) *Task {
	q := tree.Root
	table, hidden := written(q.Target)
	if q.Unclear || table.Key < 0 {
		p.fail(pgerr.Unsupported("this MERGE must join on the distribution column of %q and insert that same source column, with no serial default", table.Name).
			WithDetail("That is so through a view that hides that column, and with a star over columns of unknown names.").
			WithHint("Use INSERT ... ON CONFLICT, or separate statements."))
		return &Task{}
	}
	m := &mergeSplit{planner: p, tree: tree, table: table, hidesSerial: slices.ContainsFunc(hidden, p.homeDefault)}
	if m.readSource(joined); p.err != nil {
		return &Task{}
	}
	var kept []*pg.Node
	var unmatched []*pg.MergeWhenClause
	acts, inserts := false, false
	for _, n := range m.stmt.MergeWhenClauses {
		if clause := n.GetMergeWhenClause(); clause.MatchKind == pg.MergeMatchKind_MERGE_WHEN_NOT_MATCHED_BY_TARGET {
			unmatched, inserts = append(unmatched, clause), inserts || clause.CommandType == pg.CmdType_CMD_INSERT
		} else {
			kept = append(kept, n)
			acts = acts || clause.MatchKind == pg.MergeMatchKind_MERGE_WHEN_MATCHED && clause.CommandType != pg.CmdType_CMD_NOTHING
		}
	}
	matched := m.findMatches(acts)
	m.drawForUpdates(drawn, m.among(matched))
	insert, returned := &Task{}, []catalog.Column(nil)
	if inserts && p.err == nil {
		insert, returned = m.insertUnmatched(unmatched, expr("NOT $1", m.among(matched)))
	}
	if len(kept) == 0 || p.err != nil {
		return insert
	}
	rest := sql.Clone(m.stmt)
	rows := newSelect(star(), m.source.from(rowsAlias))
	rows.WhereClause = m.among(matched)
	rest.SourceRelation, rest.MergeWhenClauses = subselect(selectNode(rows), rowsAlias, nil), kept
	change := p.statement(sql.Clone(mergeNode(rest)))
	if !mergesBySource(rest) {
		m.narrow(change)
	}
	if !inserts {
		return change
	}
	if len(q.Outputs) > 0 {
		return m.returnBoth(p.keepWhole(change, returned), p.keepWhole(insert, returned))
	}
	after := p.keepWhole(insert, nil)
	after.Counts, p.plan.After = q.Node == p.stmt.Tree, slices.Insert(p.plan.After, 0, after)
	return change
}

// readSource makes an input of the source, and a copy of the statement that refers to its columns.
func (m *mergeSplit) readSource(joined bind.Var) {
	q := m.tree.Root
	original := q.Node.GetMergeStmt()
	values := []*pg.Node{expr("0::pg_catalog.int8")}
	ship := func(value *pg.Node) int {
		i := slices.IndexFunc(values, func(other *pg.Node) bool { return m.literals.same(other, value) })
		if i < 0 {
			i, values = len(values), append(values, sql.Clone(value))
		}
		return i
	}
	if joined.Item != nil {
		m.key = ship(bind.ColumnRef(joined.Item.Name, joined.Item.Columns[joined.Column]))
	}
	translate := func(n *pg.Node) *pg.Node {
		switch v := m.tree.Var(n); {
		case v.Item == q.Target && v.Plain() && inputColumnName.MatchString(bind.OutputName(n)):
			return bind.ColumnRef(v.Item.Name, bind.OutputName(n))
		case !v.Item.Within(q.From[1]):
			return nil
		case v.Column == bind.WholeRow && isRecord(v.Item): // a record cannot travel
			row := newSelect(nil)
			for _, name := range v.Item.Columns {
				row.TargetList = append(row.TargetList, target(name, shippedColumn(ship(bind.ColumnRef(v.Item.Name, name)))))
			}
			row.WhereClause = expr("$1 IS NOT NULL", shippedColumn(0)) // NOT MATCHED BY SOURCE has no row
			return scalar(newSelect([]*pg.Node{target("", bind.ColumnRef("", "sherd_row"))}, subselect(selectNode(row), "sherd_row", nil)))
		case v.Column == bind.WholeRow:
			return shippedColumn(ship(expr("coalesce($1)", n)))
		case v.Plain() && v.Item.Name != "" && v.Item == q.From[1]:
			return shippedColumn(ship(bind.ColumnRef(v.Item.Name, bind.OutputName(n))))
		}
		return shippedColumn(ship(n))
	}
	m.stmt = &pg.MergeStmt{Relation: original.Relation, JoinCondition: bind.Rewrite(original.JoinCondition, translate)}
	for _, clause := range original.MergeWhenClauses {
		m.stmt.MergeWhenClauses = append(m.stmt.MergeWhenClauses, bind.Rewrite(clause, translate))
	}
	for _, o := range q.Outputs {
		m.stmt.ReturningList = append(m.stmt.ReturningList, target(o.Name, bind.Rewrite(o.Expr, translate)))
	}
	query := newSelect(nil, sql.Clone(original.SourceRelation))
	for i, value := range values {
		query.TargetList = append(query.TargetList, named(i, value))
	}
	columns := m.describe(selectNode(query))
	m.source = m.keep(m.statement(selectNode(query)), columns, m.group(), m.key, unmodified(m.table.KeyType()))
	m.source.Number = 1
}

// isRecord reports whether item's whole row is an anonymous record of known fields.
func isRecord(item *bind.Item) bool {
	return !item.Open && (item.Sub != nil && item.Relation == nil || item.Node.GetRangeFunction().GetColdeflist() != nil)
}

// group returns the group that the source is split among, or nil.
func (m *mergeSplit) group() *catalog.Group {
	if m.key == 0 {
		return nil
	}
	return m.table.Group
}

// narrow keeps a task that joins the source on the key from the nodes that get none of it.
func (m *mergeSplit) narrow(t *Task) *Task {
	if m.key > 0 && m.err == nil && t.Tier == Scatter && t.Target.Place == Owners && slices.Contains(t.Query.Inputs(), m.source) {
		t.Target = Target{Place: Filled, Group: m.table.Group, Input: m.source}
		t.Missed = nil // a row with a new key no longer matches
	}
	return t
}

// findMatches returns the number and the key of each source row that has a match.
func (m *mergeSplit) findMatches(lock bool) *Input {
	q := m.tree.Root
	find := func(before *Input, locking []*pg.Node) *Input {
		query := newSelect([]*pg.Node{named(0, shippedColumn(0)), named(1, shippedColumn(m.key))},
			rangeNode(m.stmt.Relation), m.source.from(rowsAlias))
		query.WhereClause, query.LockingClause = m.stmt.JoinCondition, locking
		if before != nil {
			query.WhereClause = and(append(conjuncts(query.WhereClause), m.among(before))...)
		}
		t := m.narrow(m.statement(selectNode(sql.Clone(query))))
		in := m.keep(t, []catalog.Column{m.source.Columns[0], m.source.Columns[m.key]}, m.group(), 1, m.table.KeyType())
		m.plan.Before = append(m.plan.Before, in)
		return in
	}
	if !lock {
		return find(nil, nil)
	}
	if !q.Target.Relation.Lockable {
		m.fail(pgerr.Unsupported("this MERGE must lock its matches in %q, which takes the UPDATE privilege", m.table.Name).
			WithHint("Grant UPDATE on one of its columns, or use separate statements."))
	}
	// Locking takes a later snapshot than the source's, in which more rows may have a match.
	var seen *Input
	guarded := slices.ContainsFunc(tablesOf(q.Target), func(t *bind.Item) bool { return t.Relation.RowSecurity })
	if guarded || len(q.Tables) > len(tablesOf(q.Target)) {
		seen = find(nil, nil)
	}
	locked := find(seen, lockForUpdate(q.Target))
	if !guarded || m.err != nil {
		return locked
	}
	// A row that a policy keeps from being locked is still a match.
	now := find(seen, nil)
	now.Task.Locks = true // which keeps it from the statement's snapshot
	return now
}

// among returns the condition that a source row is one of matches.
func (m *mergeSplit) among(matches *Input) *pg.Node {
	const alias = "sherd_matches"
	query := newSelect(nil, matches.from(alias))
	query.WhereClause = expr("$1 OPERATOR(pg_catalog.=) $2", bind.ColumnRef(alias, ColumnName(0)), shippedColumn(0))
	if m.key > 0 {
		query.WhereClause = and(query.WhereClause, expr("$1 = $2", bind.ColumnRef(alias, ColumnName(1)), shippedColumn(m.key)))
	}
	return exists(query)
}

// insertUnmatched returns the task that runs clauses on the source rows that meet
// unmatched, and its columns. A query picks each row's clause and computes its values, in the source's order.
func (m *mergeSplit) insertUnmatched(clauses []*pg.MergeWhenClause, unmatched *pg.Node) (*Task, []catalog.Column) {
	q, width := m.tree.Root, len(m.source.Columns)
	picks := &pg.CaseExpr{}
	query := newSelect(nil)
	for i := range width + 1 {
		query.TargetList = append(query.TargetList, named(i, shippedColumn(i)))
	}
	final := &pg.MergeStmt{Relation: m.stmt.Relation, JoinCondition: expr("false"), ReturningList: m.stmt.ReturningList}
	for number, clause := range clauses {
		picked, chosen := expr("NULL::pg_catalog.int4"), expr("$1 OPERATOR(pg_catalog.=) $2", shippedColumn(width), integer(number))
		if clause.CommandType == pg.CmdType_CMD_INSERT {
			picked = integer(number)
		}
		picks.Args = append(picks.Args, pg.MakeCaseWhenNode(cmp.Or(clause.Condition, expr("true")), picked, -1))
		if clause.CommandType != pg.CmdType_CMD_INSERT {
			continue
		}
		m.spellOutInMerge(q, clause, func(column int, c catalog.Column) bool { return column == m.table.Key || m.homeDefault(c) })
		clause.Condition = chosen
		final.MergeWhenClauses = append(final.MergeWhenClauses, &pg.Node{Node: &pg.Node_MergeWhenClause{MergeWhenClause: clause}})
	}
	key := m.shipInserted(final.MergeWhenClauses, query)
	picked := newSelect(append(star(), target(ColumnName(width), &pg.Node{Node: &pg.Node_CaseExpr{CaseExpr: picks}})), m.source.from(rowsAlias))
	picked.WhereClause, picked.SortClause = unmatched, sortBy(shippedColumn(0))
	query.FromClause, query.WhereClause = []*pg.Node{subselect(selectNode(picked), rowsAlias, nil)}, expr("$1 IS NOT NULL", shippedColumn(width))
	source := selectNode(sql.Clone(query))
	columns := m.describe(source)
	rows := m.keep(m.statement(source), columns, m.table.Group, key, m.table.KeyType())
	m.plan.Before, final.SourceRelation = append(m.plan.Before, rows), rows.from(rowsAlias)
	if m.hidesSerial {
		return m.insertThrough(final), nil
	}
	return m.insertFrom(sql.Clone(mergeNode(final)), rows, key)
}

// shipInserted has query compute the values of INSERT clauses, for the rows that meet their conditions,
// and returns the position of the key. It goes in the table's order, as PostgreSQL does.
func (m *mergeSplit) shipInserted(clauses []*pg.Node, query *pg.SelectStmt) (key int) {
	ship := func(value *pg.Node) int {
		query.TargetList = append(query.TargetList, named(len(query.TargetList), value))
		return len(query.TargetList) - 1
	}
	keys := &pg.CaseExpr{}
	for column, c := range m.table.Columns {
		if column == m.table.Key {
			key = ship(&pg.Node{Node: &pg.Node_CaseExpr{CaseExpr: keys}})
		}
		for _, n := range clauses {
			clause := n.GetMergeWhenClause()
			for i, listed := range mergeInsertion(m.tree.Root, clause).columns {
				if listed != column || clause.Values[i].GetSetToDefault() != nil {
					continue
				}
				path := clause.TargetList[i].GetResTarget().Indirection
				value := m.assigned(clause.Values[i], c.Type, path)
				if column == m.table.Key && len(path) == 0 {
					keys.Args, clause.Values[i] = append(keys.Args, pg.MakeCaseWhenNode(clause.Condition, value, -1)), shippedColumn(key)
				} else if callsOrQueries(clause.Values[i]) {
					clause.Values[i] = shippedColumn(ship(expr("CASE WHEN $1 THEN $2 END", clause.Condition, value)))
				}
			}
		}
	}
	return key
}

// insertFrom plans a MERGE that matches nothing, and whose rows are split by the key that they insert.
func (m *mergeSplit) insertFrom(stmt *pg.Node, rows *Input, key int) (*Task, []catalog.Column) {
	returned := m.describe(stmt)
	if m.err != nil {
		return &Task{}, nil
	}
	tree := m.bind(stmt)
	q := tree.Root
	keys := map[bind.Var]bool{{Item: q.From[1], Column: key}: true, {Item: q.Target, Column: m.table.Key}: true}
	tree = m.stage(tree, m.around(tree, q, q.From[1], layout{group: m.table.Group, keys: keys}).obstacles)
	m.checkOnWorkers(tree, stmt)
	t := m.task(Scatter, tree, Target{Place: Filled, Group: m.table.Group, Input: rows})
	t.onlyInserts, t.Missed = len(tree.Root.Sublinks) == 0, nil
	return t, returned
}

// insertThrough plans such a MERGE as an INSERT, which can be restated on the view's table.
func (m *mergeSplit) insertThrough(stmt *pg.MergeStmt) *Task {
	if len(stmt.MergeWhenClauses) > 1 || len(stmt.ReturningList) > 0 {
		m.fail(pgerr.Unsupported("a MERGE into view %q, which hides a serial column, can have only one INSERT and no RETURNING", m.table.Name).
			WithHint("Merge into the table."))
	}
	clause, rows := stmt.MergeWhenClauses[0].GetMergeWhenClause(), newSelect(nil, stmt.SourceRelation)
	insert := &pg.InsertStmt{Relation: stmt.Relation, Override: clause.Override, SelectStmt: selectNode(rows)}
	for i, value := range clause.Values {
		if value.GetSetToDefault() == nil {
			insert.Cols, rows.TargetList = append(insert.Cols, clause.TargetList[i]), append(rows.TargetList, named(i, value))
		}
	}
	rows.SortClause = sortBy(shippedColumn(0))
	m.keepVerb(m.tree.Root)
	return m.statement(sql.Clone(&pg.Node{Node: &pg.Node_InsertStmt{InsertStmt: insert}}))
}

// returnBoth runs two writes in order, and appends what they return.
func (m *mergeSplit) returnBoth(first, second *Input) *Task {
	m.keepVerb(m.tree.Root)
	m.plan.Before = append(m.plan.Before, first, second)
	width := len(first.Columns)
	return m.statement(selectNode(unionAll(first.reader(width), second.reader(width))))
}
