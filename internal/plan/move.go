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

// move plans an UPDATE that may give rows to other nodes, as a DELETE whose result is inserted.
func (p *planner) move(tree *bind.Tree, table *catalog.Relation) *Task {
	q, update := tree.Root, tree.Root.Node.GetUpdateStmt()
	if q.Unclear && len(q.Sublinks) > 0 {
		p.fail(pgerr.Unsupported("an UPDATE that moves rows cannot have this RETURNING list").WithHint("Return only columns of %q.", q.Target.Name))
	}
	// Between the DELETE and the INSERT, the table is in neither its old state nor its new.
	readsItself := slices.ContainsFunc(q.Outputs, func(o bind.Output) bool {
		return slices.ContainsFunc(tree.Inspect(o.Expr).Subqueries, func(sub *bind.Query) bool {
			return slices.ContainsFunc(sub.Tables, func(t *bind.Item) bool { return overlap(t, q.Target) })
		})
	})
	if readsItself && p.err == nil {
		var reads []obstacle
		for _, item := range items(tree) {
			if item.Relation != nil && overlap(item, q.Target) && slices.ContainsFunc(q.Sublinks, func(l *bind.Sublink) bool { return !l.Filter && under(item.Query, l.Query) }) {
				reads = append(reads, obstacle{item: item})
			}
		}
		return p.move(p.stage(tree, reads), table)
	}
	if q.Target.Sub != nil || table.Triggers || table.RowSecurity ||
		slices.ContainsFunc(update.TargetList, func(n *pg.Node) bool { return len(n.GetResTarget().Indirection) > 0 }) {
		p.fail(pgerr.Unsupported("cannot move rows of %q to another node by changing %q", table.Name, table.Columns[table.Key].Name).
			WithDetail("That takes a table with no triggers and no row security, and assignments to whole columns.").
			WithHint("Insert the rows with their new key, and delete the old ones."))
		return &Task{}
	}
	remove := &pg.DeleteStmt{Relation: update.Relation, UsingClause: update.FromClause, WhereClause: update.WhereClause}
	add := &pg.InsertStmt{Relation: sql.Clone(update.Relation), ReturningList: update.ReturningList, Override: pg.OverridingKind_OVERRIDING_SYSTEM_VALUE}
	add.Relation.Inh = true
	var changed []string
	for _, c := range table.Columns {
		if c.Generated {
			continue
		}
		value := bind.ColumnRef(q.Target.Name, c.Name)
		if i := slices.IndexFunc(update.TargetList, func(n *pg.Node) bool { return n.GetResTarget().Name == c.Name }); i >= 0 {
			value, changed = p.newValue(tree, update.TargetList[i].GetResTarget(), c), append(changed, c.Name)
		}
		remove.ReturningList = append(remove.ReturningList, target(c.Name, value))
		add.Cols = append(add.Cols, pg.MakeResTargetNodeWithName(c.Name, -1))
	}
	// The DELETE must not set off what only a real one would, nor get round the right to UPDATE.
	first := remove.ReturningList[0].GetResTarget()
	first.Val = expr("CASE WHEN sherd.may_move($1, $2, "+strconv.FormatBool(table.Referenced)+") THEN $3 END",
		pg.MakeColumnRefNode([]*pg.Node{pg.MakeStrNode(q.Target.Name), pg.MakeAStarNode()}, -1),
		pg.MakeAConstStrNode(catalog.ArrayLiteral(changed), -1), first.Val)
	if q.Node == p.stmt.Tree {
		p.plan.Verb = "UPDATE"
	}
	source, insert := &pg.Node{Node: &pg.Node_DeleteStmt{DeleteStmt: remove}}, &pg.Node{Node: &pg.Node_InsertStmt{InsertStmt: add}}
	if slices.ContainsFunc(q.Outputs, func(o bind.Output) bool {
		return slices.ContainsFunc(tree.Inspect(o.Expr).Vars, func(v bind.Var) bool { return v.Item.Query == q && v.Item != q.Target })
	}) {
		return p.moveReturningJoined(tree, source, insert)
	}
	columns := p.describe(source)
	removal, inserting := p.statement(source), p.bind(insert)
	if len(inserting.Root.Sublinks) > 0 {
		add.SelectStmt = selectNode(p.keep(removal, columns, nil, 0, catalog.Type{}).reader(len(columns)))
		return p.statement(insert)
	}
	return p.insertInput(inserting, newInsertion(inserting.Root), removal, columns)
}

// moveReturningJoined finishes a move whose RETURNING shows columns of other tables,
// which the INSERT cannot see. With no triggers, the new rows are known without it.
func (p *planner) moveReturningJoined(tree *bind.Tree, source, insert *pg.Node) *Task {
	q, remove, add := tree.Root, source.GetDeleteStmt(), insert.GetInsertStmt()
	var outputs []*pg.Node
	for _, o := range q.Outputs {
		outputs = append(outputs, target(o.Name, bind.Rewrite(o.Expr, func(n *pg.Node) *pg.Node {
			v := tree.Var(n)
			if v.Item == nil || v.Item.Query != q {
				return nil
			}
			if v.Item != q.Target {
				remove.ReturningList = append(remove.ReturningList, named(len(remove.ReturningList), n))
				return shippedColumn(len(remove.ReturningList) - 1)
			}
			i := slices.IndexFunc(add.Cols, func(c *pg.Node) bool { return v.Plain() && c.GetResTarget().Name == v.Definition().Name })
			if i < 0 {
				p.fail(pgerr.Unsupported("an UPDATE that moves rows cannot return both a generated column or a whole row, and columns of other tables"))
				return nil
			}
			return p.cast(shippedColumn(i), v.Definition().Type.SQL)
		})))
	}
	if q.Unclear || q.Node != p.stmt.Tree {
		p.fail(pgerr.Unsupported("an UPDATE that moves rows cannot return columns of other tables here").WithHint("Return only columns of %q.", q.Target.Name))
	}
	rows := p.input(source, nil, nil, 0)
	add.SelectStmt, add.ReturningList = selectNode(rows.reader(len(add.Cols))), nil
	p.plan.Before = append(p.plan.Before, p.keep(p.statement(insert), nil, nil, 0, catalog.Type{}))
	return p.statement(selectNode(newSelect(outputs, rows.from(rowsAlias))))
}

// newValue returns what an assignment gives column c, as an expression of its type.
func (p *planner) newValue(tree *bind.Tree, assignment *pg.ResTarget, c catalog.Column) *pg.Node {
	value := assignedValue(assignment)
	if value.GetSetToDefault() != nil {
		value = p.stored(cmp.Or(c.Default, "NULL"))
	} else if value == nil {
		multiple := assignment.Val.GetMultiAssignRef()
		if link := multiple.Source.GetSubLink(); link == nil || tree.Subquery(link).Effects.Has(catalog.Volatile) {
			p.fail(pgerr.Unsupported("cannot assign %q from a row in this statement", c.Name).WithHint("Assign each column on its own."))
			return expr("NULL")
		}
		names := make([]string, multiple.Colno)
		for i := range names {
			names[i] = ColumnName(i)
		}
		value = sql.Clone(multiple.Source)
		link := value.GetSubLink()
		link.Subselect = selectNode(newSelect([]*pg.Node{target("", shippedColumn(len(names)-1))}, subselect(link.Subselect, rowsAlias, names)))
	}
	if len(assignment.Indirection) > 0 {
		return value
	}
	return p.cast(value, c.Type.Bare)
}

// updateByIdentity plans an UPDATE whose new values only the home node can compute.
// A query locks the rows and computes those values, and each node then updates its own.
func (p *planner) updateByIdentity(tree *bind.Tree, table *catalog.Relation) *Task {
	q, update := tree.Root, tree.Root.Node.GetUpdateStmt()
	if q.Target.Sub != nil || q.Unclear {
		p.checkAssignments(tree, update.TargetList)
		p.checkOnWorkers(tree, q.Node)
		return &Task{}
	}
	var values []*pg.Node
	ship := func(value *pg.Node) *pg.Node {
		values = append(values, value)
		return shippedColumn(len(rowIdentity(q.Target)) + len(values) - 1)
	}
	final := &pg.UpdateStmt{Relation: update.Relation}
	for _, n := range update.TargetList {
		assignment := sql.Clone(n.GetResTarget())
		c := table.Columns[table.Column(assignment.Name)]
		if value := assignedValue(n.GetResTarget()); value.GetSetToDefault() != nil && !p.homeDefault(c) {
			assignment.Val = value
		} else if c.Always {
			p.checkAssignments(tree, update.TargetList)
		} else {
			assignment.Val = ship(p.newValue(tree, n.GetResTarget(), c))
		}
		final.TargetList = append(final.TargetList, &pg.Node{Node: &pg.Node_ResTarget{ResTarget: assignment}})
	}
	for _, o := range q.Outputs {
		p.checkOnWorkers(tree, o.Expr)
		final.ReturningList = append(final.ReturningList, target(o.Name, bind.Rewrite(o.Expr, func(n *pg.Node) *pg.Node {
			if v := tree.Var(n); v.Item != nil && v.Item.Query == q && v.Item != q.Target {
				return ship(n)
			}
			return nil
		})))
	}
	rows, same := p.lockRows(q.Target, update.FromClause, update.WhereClause, values)
	final.FromClause, final.WhereClause = []*pg.Node{rows.from(rowsAlias)}, same
	if p.err != nil {
		return &Task{}
	}
	return p.statement(&pg.Node{Node: &pg.Node_UpdateStmt{UpdateStmt: final}})
}
