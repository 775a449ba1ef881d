package plan

import (
	"cmp"
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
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
	table, hidden := written(q.Target)
	if table.Key < 0 || slices.ContainsFunc(hidden, p.homeDefault) {
		p.fail(pgerr.Unsupported("cannot insert through view %q, which hides the distribution column or a serial column", table.Name).
			WithHint("Insert into the table."))
		return &Task{}
	}
	// What ON CONFLICT and RETURNING read must be where each new row is.
	onTarget := layout{group: table.Group, keys: map[bind.Var]bool{{Item: q.Target, Column: table.Key}: true}}
	tree = p.stage(tree, p.around(tree, q, q.Target, onTarget).obstacles)
	p.checkOnWorkers(tree, tree.Root.Node.GetInsertStmt().ReturningList...)
	p.checkAssignments(tree, tree.Root.Node.GetInsertStmt().OnConflictClause.GetTargetList())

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
	for _, try := range []func(*bind.Tree, insertion) *Task{p.insertValues, p.insertColocated} {
		if t := try(tree, in); t != nil {
			return t
		}
	}
	return p.insertRows(tree, in)
}

// insertValues deals the rows of VALUES to their nodes, or returns nil if a query
// has to compute them first.
func (p *planner) insertValues(tree *bind.Tree, in insertion) *Task {
	q := tree.Root
	if in.rows == nil || q.Source.Uses(catalog.Distributed) || q.Source.Uses(catalog.Local) || p.options.Skip&Routed != 0 {
		return nil
	}
	place := Filled
	if len(in.rows) > 1 && skipsRows(q) {
		// Only one node can put the rows in order, and a second try must not draw twice.
		if place = OneNode; p.options.Unroute || q.Node != p.stmt.Tree || len(p.inputs) > 0 || q.Source.Effects.Has(catalog.Volatile) {
			return nil
		}
	}
	key := slices.Index(in.columns, in.table.Key)
	// A cell is drawn from the home node if no other can compute it, or if it is a
	// key that might not come out the same twice.
	var drawn [][2]int
	for r, row := range in.rows {
		for i, cell := range row {
			if !isCompound(cell) {
				continue
			}
			facts := tree.Inspect(cell)
			draw := facts.Has(catalog.UsesHome) || i == key && (!isKeyConstant(tree, cell) || facts.Has(catalog.Stable))
			if facts.ReturnsSet || draw && !facts.Closed() || len(facts.Subqueries) > 0 && len(in.rows) > 1 ||
				facts.Has(catalog.UsesSequences) && usesSequenceState(q.Source.Node) {
				return nil
			}
			if draw {
				drawn = append(drawn, [2]int{r, i})
			}
		}
	}
	t := &Task{Tier: Routed, Target: Target{Place: place, Group: in.table.Group}, Writes: true, Reads: true, Rows: make([]Row, len(in.rows))}
	for _, at := range drawn {
		cell := in.rows[at[0]][at[1]]
		t.DrawsWrite = t.DrawsWrite || contains(cell, func(n *pg.Node) bool {
			name := bind.OutputName(n)
			return n.GetFuncCall() != nil && name != "nextval" && name != "next_identity" && tree.Inspect(n).Has(catalog.UsesHome)
		})
		value := p.draw(t, cell, in.table.Columns[in.columns[at[1]]])
		hole := Hole{Kind: DrawnTextHole, Index: value.Index, Row: value.Row}
		if len(in.rows) == 1 {
			hole.Kind = DrawnHole
		}
		if cell.Node = p.marker(hole).Node; at[1] == key {
			t.Rows[at[0]].Key = value
		}
	}
	p.finishDraws(t)
	for r, row := range in.rows {
		if t.Rows[r].Key.Source != Drawn {
			t.Rows[r].Key, _ = p.keyValue(keyExpr{expr: row[key], assigned: true}, in.table.KeyType())
		}
	}
	t.Ordered = len(q.Outputs) > 0
	p.cutRows(t, tree)
	return t
}

// cutRows gives t its query, with the place of each row in it.
func (p *planner) cutRows(t *Task, tree *bind.Tree) {
	q := tree.Root
	asWritten := !p.edited && len(t.Draws) == 0 && q.Node == p.stmt.Tree
	if len(t.Rows) == 1 {
		p.edited = !asWritten
		t.Query = p.task(Routed, tree, t.Target).Query
		p.lift(t, tree)
		return
	}
	for _, row := range q.Source.Select.ValuesLists {
		row.GetList().Items = slices.Insert(row.GetList().Items, 0, p.marker(Hole{Kind: rowStart}))
	}
	query, spans, err := p.emit(q.Node)
	if p.fail(err); err != nil {
		return
	}
	for r, span := range spans {
		t.Rows[r].From, t.Rows[r].To = span.From, span.To
	}
	t.Query, query.AsWritten, query.RowsFrom, query.RowsTo = query, asWritten, spans[0].From, spans[len(spans)-1].To
}

// drawing is a Draw whose count is still growing.
type drawing struct {
	value  *pg.Node
	column catalog.Column
}

// draw returns the next value of the task's draw for an expression.
func (p *planner) draw(t *Task, cell *pg.Node, c catalog.Column) Value {
	// Only the last few are searched, so that rows which all differ take linear time.
	recent := max(len(p.drawings)-16, 0)
	i := slices.IndexFunc(p.drawings[recent:], func(d drawing) bool { return d.column.Type == c.Type && sql.Equal(d.value, cell) })
	if i >= 0 {
		i += recent
		p.literals.fix(cell, p.drawings[i].value)
	}
	if i < 0 {
		i, p.drawings, t.Draws = len(t.Draws), append(p.drawings, drawing{sql.Clone(cell), c}), append(t.Draws, Draw{})
		if c.Sequence != "" && sql.Equal(cell, p.stored(c.Default)) {
			p.literals.fix(cell)
			t.Draws[i].Sequence = c.Sequence
		}
	}
	t.Draws[i].Count++
	return Value{Source: Drawn, Index: i, Row: t.Draws[i].Count - 1, Type: c.Type}
}

func (p *planner) finishDraws(t *Task) {
	for i, d := range p.drawings {
		value := p.cast(d.value, d.column.Type.Bare)
		if !d.column.Type.PrintsExactly() {
			value = expr("sherd.portable($1)", value)
		}
		query, err := p.template(selectNode(newSelect([]*pg.Node{target("", value)})))
		if p.fail(err); err == nil && t.Draws[i].Count > 1 {
			query = query.Wrap("", " FROM pg_catalog.generate_series(1, "+strconv.Itoa(t.Draws[i].Count)+")")
		}
		t.Draws[i].Query = query
	}
	p.drawings = nil
}

// skipsRows reports whether an INSERT returns rows, but perhaps not one for each that it is given.
func skipsRows(q *bind.Query) bool {
	conflict := q.Node.GetInsertStmt().OnConflictClause
	return len(q.Outputs) > 0 && conflict != nil && (conflict.Action == pg.OnConflictAction_ONCONFLICT_NOTHING || conflict.WhereClause != nil)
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
	if p.err != nil {
		return &Task{}
	}
	sorted := p.keep(p.task(Staged, tree, Target{Place: Filled, Group: in.table.Group, Input: rows}), returned, nil, 0, catalog.Type{}).reader(len(returned) - 1)
	sorted.SortClause = []*pg.Node{pg.MakeSortByNode(shippedColumn(len(returned)-1), pg.SortByDir_SORTBY_DEFAULT, pg.SortByNulls_SORTBY_NULLS_DEFAULT, -1)}
	if q.Node == p.stmt.Tree {
		p.plan.Verb = "INSERT 0"
	}
	return p.statement(selectNode(sorted))
}

// insertColocated has each node insert the rows that it selects, or returns nil.
func (p *planner) insertColocated(tree *bind.Tree, in insertion) *Task {
	source := tree.Root.Source
	if in.rows != nil || source.Effects.Has(catalog.UsesHome) || p.options.Skip&Scatter != 0 {
		return nil
	}
	key := slices.Index(in.columns, in.table.Key)
	var layouts []layout
	for _, s := range p.spreadResult(tree, source) {
		if s.group == in.table.Group && slices.Contains(s.outputs, key) && (len(s.obstacles) == 0 || p.options.Skip&Staged == 0) {
			layouts = append(layouts, s.layout)
		}
	}
	if len(layouts) == 0 || in.table.KeyType().Typmod != -1 && in.table.KeyType().Typmod != layouts[0].anchors[0].Relation.KeyType().Typmod {
		return nil
	}
	l := p.cheapest(tree, layouts)
	where := p.owners(tree, l)
	return p.task(Scatter, p.stage(tree, l.obstacles), where)
}

// insertRows has a query compute the rows, and sends each to its node.
func (p *planner) insertRows(tree *bind.Tree, in insertion) *Task {
	stmt := tree.Root.Node.GetInsertStmt()
	if in.rows == nil {
		p.typeConstants(tree.Root, in)
	} else if p.typeCells(tree, in); len(in.rows) == 1 {
		// Unlike VALUES, a select list can return sets.
		var targets []*pg.Node
		for _, cell := range stmt.SelectStmt.GetSelectStmt().ValuesLists[0].GetList().Items {
			targets = append(targets, target("value", cell))
		}
		stmt.SelectStmt = selectNode(newSelect(targets))
	}
	columns := p.describe(stmt.SelectStmt)
	if skipsRows(tree.Root) && len(in.rows) != 1 {
		return p.insertNumbered(tree, newInsertionOver(in, stmt), len(columns))
	}
	return p.insertInput(tree, newInsertionOver(in, stmt), p.statement(stmt.SelectStmt), columns)
}

// newInsertionOver returns in with the columns that stmt now lists.
func newInsertionOver(in insertion, stmt *pg.InsertStmt) insertion {
	if len(stmt.Cols) > 0 {
		in.columns = nil
		for _, column := range stmt.Cols {
			in.columns = append(in.columns, in.table.Column(column.GetResTarget().Name))
		}
	}
	return in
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
	for i, column := range in.columns {
		c := in.table.Columns[column]
		if c.Generated {
			continue
		}
		stmt.Cols = append(stmt.Cols, named[i])
		for r, row := range in.rows {
			cell := row[i]
			if cell.GetSetToDefault() != nil {
				cell = p.stored(cmp.Or(c.Default, "NULL"))
			}
			if len(named[i].GetResTarget().Indirection) == 0 {
				cell = p.cast(cell, c.Type.Bare)
			}
			rows[r] = append(rows[r], cell)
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
	t := p.task(Staged, tree, Target{Place: Filled, Group: in.table.Group, Input: rows})
	t.Ordered = len(tree.Root.Outputs) > 0
	return t
}
