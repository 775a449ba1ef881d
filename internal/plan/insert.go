package plan

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
)

// isPlainInsert reports whether the statement only puts VALUES in a distributed
// table. Such rows are dealt to their nodes in any case, so routing has nothing to add.
func isPlainInsert(tree *bind.Tree) bool {
	return tree.Root.Node.GetInsertStmt() != nil && len(tree.Queries) <= 2 && newInsertion(tree.Root).rows != nil
}

// pinInserted pins an INSERT's target to the keys of the rows that it adds.
func (n *pinner) pinInserted(q *bind.Query, f *facts) {
	in := newInsertion(q)
	i := slices.Index(in.columns, in.table.Key)
	if in.table.Placement != catalog.Distributed || i < 0 {
		return
	}
	key := bind.Var{Item: q.Target, Column: in.table.Key}
	var cells []*pg.Node
	for _, row := range in.rows {
		cells = append(cells, row[i])
	}
	if in.rows == nil && !q.Source.Open {
		if p, ok := n.outputPins(q.Source, f)[i]; ok && in.table.KeyType().Typmod == -1 {
			f.add(key, p)
			return
		}
		cells = append(cells, q.Source.Outputs[i].Expr)
	}
	p := pin{exact: true, typ: in.table.KeyType()}
	for _, cell := range cells {
		if cell == nil || !isKeyConstant(n.tree, cell) {
			return
		}
		p.values = append(p.values, keyExpr{expr: cell, assigned: true})
	}
	if len(p.values) > 0 {
		f.add(key, p)
	}
}

// insert plans an INSERT into a distributed table.
func (p *planner) insert(tree *bind.Tree) *Task {
	q := tree.Root
	if p.insertsAtHome(q) {
		return p.insertAtHome(tree)
	}
	if tree = p.returnDrawn(tree); p.err != nil {
		return &Task{}
	}
	q = tree.Root
	table, _ := written(q.Target)
	returned := pg.MakeListNode(q.Node.GetInsertStmt().ReturningList)
	followsRows := len(newInsertion(q).rows) != 1 && usesSequenceState(returned)
	if (followsRows || tree.Inspect(returned).Has(catalog.UsesHome)) && p.canInsertAtHome(tree) {
		return p.insertAtHome(tree)
	}
	if followsRows {
		p.fail(pgerr.Unsupported("currval and lastval cannot follow each row that is inserted into a distributed table").WithHint("Return the column itself."))
	}
	// What ON CONFLICT and RETURNING read must be where each new row is.
	onTarget := layout{group: table.Group, keys: map[bind.Var]bool{{Item: q.Target, Column: table.Key}: true}}
	tree = p.stage(tree, p.around(tree, q, q.Target, onTarget).obstacles)
	p.checkOnWorkers(tree, tree.Root.Node.GetInsertStmt().ReturningList...)

	edited := p.edited
	p.edited = false
	p.spellOut(tree.Root, func(column int, c catalog.Column) bool { return column == table.Key || p.homeDefault(c) })
	if p.edited {
		tree = p.bind(tree.Root.Node)
	}
	if p.edited = p.edited || edited; p.err != nil {
		return &Task{}
	}
	in := newInsertion(tree.Root)
	if p.drawForConflicts(tree, in) {
		return p.statement(tree.Root.Node)
	}
	stmt := tree.Root.Node.GetInsertStmt()
	p.checkAssignments(tree, stmt.OnConflictClause.GetTargetList())
	p.checkOnWorkers(tree, stmt.OnConflictClause.GetWhereClause(), pg.MakeListNode(stmt.Cols))
	for _, try := range []func(*bind.Tree, insertion) *Task{p.insertValues, p.insertColocated} {
		if t := try(tree, in); t != nil {
			t.Moves = p.movedGroup(tree, t.Tier)
			return t
		}
	}
	return p.insertRows(tree, in)
}

// canInsertAtHome reports whether a write can run on the home node, which has none of its table's rows, and have the new ones moved.
func (p *planner) canInsertAtHome(tree *bind.Tree) bool {
	q, stmt := tree.Root, tree.Root.Node.GetInsertStmt()
	if table, _ := written(q.Target); stmt == nil || stmt.OnConflictClause != nil || table.Placement != catalog.Distributed || p.plan.Firing.confined {
		return false
	}
	tables := slices.DeleteFunc(slices.Clone(tablesOf(q.Target)), func(t *bind.Item) bool { return t.Placement() != catalog.Distributed })
	readsView := len(q.Outputs) > 0 || slices.ContainsFunc(tree.Relations, func(r *catalog.Relation) bool { return r.Checked })
	return (len(tables) == 1 || !readsView) && !slices.ContainsFunc(tables, func(t *bind.Item) bool { return isColumnar(t) || t.Relation.Appended() })
}

// skipsRows reports whether an INSERT returns rows, but perhaps not one for each that it is given.
func skipsRows(q *bind.Query) bool {
	conflict := q.Node.GetInsertStmt().OnConflictClause
	return len(q.Outputs) > 0 && (conflict.GetAction() == pg.OnConflictAction_ONCONFLICT_NOTHING || conflict.GetWhereClause() != nil ||
		slices.ContainsFunc(tablesOf(q.Target), func(table *bind.Item) bool { return table.Relation.SkipsInserts }))
}

// insertNumbered returns the rows of such an INSERT in the order given. A node takes
// one row at a time from its source to RETURNING, so a setting can carry the row's number.
func (p *planner) insertNumbered(tree *bind.Tree, in insertion, width int) *Task {
	q, stmt := tree.Root, tree.Root.Node.GetInsertStmt()
	numbered := newSelect(append(star(), target("sherd_number", expr("pg_catalog.row_number() OVER ()"))), subselect(stmt.SelectStmt, "sherd_source", nil))
	columns := p.describe(selectNode(numbered))
	rows := p.keep(p.statement(selectNode(numbered)), columns, in.table.Group, slices.Index(in.columns, in.table.Key), in.table.KeyType())
	source := rows.reader(width)
	source.WhereClause = expr("sherd.note_row($1)", shippedColumn(width))
	stmt.SelectStmt, stmt.ReturningList = selectNode(source), append(stmt.ReturningList, target("sherd_number", expr("sherd.noted_row()")))
	p.edited = true
	returned := p.describe(q.Node)
	if tree = p.bind(q.Node); p.err != nil {
		return &Task{}
	}
	sorted := p.keepWhole(p.task(Staged, tree, Target{Place: Filled, Group: in.table.Group, Input: rows}), returned).reader(len(returned) - 1)
	sorted.SortClause = sortBy(shippedColumn(len(returned) - 1))
	p.keepVerb(q)
	return p.statement(selectNode(sorted))
}

// insertColocated has each node insert the rows that it selects, or returns nil.
func (p *planner) insertColocated(tree *bind.Tree, in insertion) *Task {
	source := tree.Root.Source
	if in.rows != nil || source.Effects.Has(catalog.UsesHome) || p.options.Skip&Scatter != 0 || p.plan.Apart && !onlyInserts(tree.Root) {
		return nil
	}
	key := slices.Index(in.columns, in.table.Key)
	rounded := func(anchor *bind.Item) bool { return mayRound(anchor.Relation.KeyType(), in.table.KeyType()) }
	var layouts []layout
	for _, s := range p.spreadResult(tree, source) {
		if s.group == in.table.Group && slices.Contains(s.outputs, key) && (len(s.obstacles) == 0 || p.options.Skip&Staged == 0) &&
			!slices.ContainsFunc(s.anchors, rounded) {
			layouts = append(layouts, s.layout)
		}
	}
	if len(layouts) == 0 {
		return nil
	}
	l := p.cheapest(tree, layouts)
	where := p.owners(tree, l)
	return p.task(Scatter, p.stage(tree, l.obstacles), where)
}

// standAlone makes an INSERT's source a query that gives the same values by itself.
func (p *planner) standAlone(tree *bind.Tree, in insertion) {
	stmt := tree.Root.Node.GetInsertStmt()
	if in.rows == nil {
		p.typeConstants(tree.Root, in.table, p.listed(tree.Root).columns)
	} else if p.typeCells(tree, in); len(in.rows) == 1 {
		// Unlike VALUES, a select list can return sets.
		var targets []*pg.Node
		for _, cell := range stmt.SelectStmt.GetSelectStmt().ValuesLists[0].GetList().Items {
			targets = append(targets, target("value", cell))
		}
		stmt.SelectStmt = selectNode(newSelect(targets))
	}
}

// insertRows has a query compute the rows, and sends each to its node.
func (p *planner) insertRows(tree *bind.Tree, in insertion) *Task {
	stmt := tree.Root.Node.GetInsertStmt()
	p.standAlone(tree, in)
	columns := p.describe(stmt.SelectStmt)
	if skipsRows(tree.Root) && len(in.rows) != 1 {
		return p.insertNumbered(tree, newInsertionOver(in, stmt), len(columns))
	}
	return p.insertInput(tree, newInsertionOver(in, stmt), p.statement(stmt.SelectStmt), columns)
}

// typeCells turns an INSERT's VALUES into a query that can stand alone.
func (p *planner) typeCells(tree *bind.Tree, in insertion) {
	stmt := tree.Root.Node.GetInsertStmt()
	named := slices.Clone(stmt.Cols)
	for _, column := range in.columns[len(named):] {
		named = append(named, pg.MakeResTargetNodeWithName(in.table.Columns[column].Name, -1))
	}
	stmt.Cols = nil
	rows := make([][]*pg.Node, len(in.rows))
	for _, i := range in.evaluationOrder() {
		c := in.table.Columns[in.columns[i]]
		if c.Generated {
			continue
		}
		stmt.Cols = append(stmt.Cols, named[i])
		for r, row := range in.rows {
			cell := row[i]
			if cell.GetSetToDefault() != nil {
				cell = p.stored(cmp.Or(c.Default, "NULL"))
			}
			rows[r] = append(rows[r], p.assigned(cell, c.Type, named[i].GetResTarget().Indirection))
		}
	}
	for r, row := range rows {
		tree.Root.Source.Select.ValuesLists[r] = pg.MakeListNode(row)
	}
}

// insertInput inserts the result of source, which has these columns.
func (p *planner) insertInput(tree *bind.Tree, in insertion, source *Task, columns []catalog.Column) *Task {
	if p.err != nil {
		return &Task{}
	}
	rows := p.keep(source, columns, in.table.Group, slices.Index(in.columns, in.table.Key), in.table.KeyType())
	tree.Root.Node.GetInsertStmt().SelectStmt = selectNode(newSelect(star(), rows.from(rowsAlias)))
	p.edited = true
	if tree = p.bind(tree.Root.Node); p.err != nil {
		return &Task{}
	}
	t := p.task(Staged, tree, Target{Place: Filled, Group: in.table.Group, Input: rows})
	t.Ordered = len(tree.Root.Outputs) > 0
	return t
}
