package plan

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// A value of type record cannot travel between nodes, and PostgreSQL converts it to a composite
// type only field by field, where it sees the fields. So a write has its records spelled out.

// openRecords rewrites the rows that a write stores, casts or returns in terms of their fields.
func (p *planner) openRecords(tree *bind.Tree) (changed bool) {
	q := tree.Root
	if q.Target == nil || len(q.CTEs) > 0 {
		return false
	}
	eachStored(q, func(value *pg.Node, c catalog.Column, path []*pg.Node) {
		if value.GetRowExpr() == nil && !mayBeRecord(tree, value) {
			return
		}
		if len(path) > 0 {
			c.Type, _ = p.partType(c.Type, path)
		}
		changed = p.openRecord(tree, value, c.Type) || changed
	})
	sql.Walk(q.Node, func(n *pg.Node) bool {
		if cast := n.GetTypeCast(); cast != nil && len(fields(cast.Arg)) == 1 && mayBeRecord(tree, fields(cast.Arg)[0]) {
			changed = p.openRecord(tree, cast.Arg, p.castType(cast.TypeName, false)) || changed
		}
		return true
	})
	return changed || rebuildReturned(tree)
}

// eachStored calls visit for each value that a write gives to a column, or to the part of it at path.
func eachStored(q *bind.Query, visit func(value *pg.Node, c catalog.Column, path []*pg.Node)) {
	table := q.Target.Relation
	store := func(value, column *pg.Node) {
		visit(value, table.Columns[table.Column(column.GetResTarget().Name)], column.GetResTarget().Indirection)
	}
	insert := func(values, columns []*pg.Node) {
		for i, value := range values {
			if bind.Expands(value) { // the positions of the rest are not known
				return
			} else if len(columns) > 0 {
				store(value, columns[i])
			} else {
				visit(value, table.Columns[i], nil)
			}
		}
	}
	for _, row := range q.Node.GetInsertStmt().GetSelectStmt().GetSelectStmt().GetValuesLists() {
		insert(row.GetList().Items, q.Node.GetInsertStmt().Cols)
	}
	for _, n := range q.Node.GetMergeStmt().GetMergeWhenClauses() {
		insert(n.GetMergeWhenClause().Values, n.GetMergeWhenClause().TargetList)
	}
	if q.Node.GetInsertStmt() != nil { // ON CONFLICT runs as it is written
		return
	}
	for _, list := range assignments(q) {
		for i, column := range list {
			for _, value := range assignedCopies(list, i) {
				store(value, column)
			}
		}
	}
}

// mayBeRecord reports whether value is the whole row of a FROM item of the write that is no table or view.
func mayBeRecord(tree *bind.Tree, value *pg.Node) bool {
	v := tree.Var(value)
	return v.Column == bind.WholeRow && v.Item.Query == tree.Root && v.Item.Relation == nil && !v.Item.Version && visible(v.Item) &&
		(len(value.GetColumnRef().Fields) == 1 || bind.Expands(value)) // and not a call, as in t.f
}

// openRecord makes value a constructor with one argument for each field, if it is a record and t is composite.
func (p *planner) openRecord(tree *bind.Tree, value *pg.Node, t catalog.Type) (changed bool) {
	if p.err != nil || catalog.Builtin(t.Base) || value.GetRowExpr() == nil && !mayBeRecord(tree, value) {
		return false
	}
	structure, err := p.env.Structure(t.Base)
	if p.fail(err); err != nil || structure.Fields == nil {
		return false
	}
	if mayBeRecord(tree, value) {
		if tree.Var(value).Item.Kind == bind.Function {
			// A function may return a named type.
			if columns := p.describeInWrite(tree, expr("coalesce($1)", value)); !slices.ContainsFunc(columns, isPseudo) {
				return false
			}
		}
		value.Node = expr("ROW($1)", starOf(tree.Var(value).Item.Name)).Node
		return true
	}
	row := value.GetRowExpr()
	if i := slices.IndexFunc(row.Args, bind.Expands); i >= 0 {
		values, ok := p.starFields(tree, row.Args[i])
		if ok {
			row.Args = slices.Replace(row.Args, i, i+1, values...)
		}
		return ok
	}
	for i, field := range structure.Fields[:min(len(structure.Fields), len(row.Args))] {
		changed = p.openRecord(tree, row.Args[i], field.Type) || changed
	}
	return changed
}

// describeInWrite describes value as a select list over a write's FROM items.
func (p *planner) describeInWrite(tree *bind.Tree, value *pg.Node) []catalog.Column {
	q, query := tree.Root, newSelect([]*pg.Node{target("", value)})
	// A clause of MERGE sees only the target or the source, if it has no match.
	sees := func(item *bind.Item) bool {
		return q.Node.GetMergeStmt() == nil || slices.ContainsFunc(tree.Inspect(value).Vars, func(v bind.Var) bool { return v.Item.Within(item) })
	}
	for _, item := range q.From {
		if sees(item) {
			query.FromClause = append(query.FromClause, cmp.Or(item.Node, rangeNode(item.Range)))
		}
	}
	return p.describe(selectNode(query))
}

// starFields returns what t.* or (x).* stands for in a write. It reports false if they share a name.
func (p *planner) starFields(tree *bind.Tree, star *pg.Node) (values []*pg.Node, ok bool) {
	names := catalog.ColumnNames(p.describeInWrite(tree, star))
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			return nil, false
		}
		field := sql.Clone(star)
		steps := field.GetColumnRef().GetFields()
		if steps == nil {
			steps = field.GetAIndirection().Indirection
		}
		steps[len(steps)-1], values = pg.MakeStrNode(name), append(values, field)
	}
	return values, p.err == nil
}

// rebuildReturned has RETURNING make each subquery's record from its columns, with their names.
func rebuildReturned(tree *bind.Tree) (changed bool) {
	q := tree.Root
	if merge := q.Node.GetMergeStmt(); merge != nil && mergesBySource(merge) {
		return false // the record may be NULL
	}
	rebuild := func(value *pg.Node) bool {
		item := tree.Var(value).Item
		if !mayBeRecord(tree, value) || item.Sub == nil || item.Open || !hasDistinctNames(item) || item.Nullable() || bind.Expands(value) {
			return false
		}
		const alias = "sherd_row"
		row := newSelect(nil)
		for column, name := range item.Columns {
			row.TargetList = append(row.TargetList, target(name, reference(bind.Var{Item: item, Column: column})))
		}
		value.Node, changed = scalar(newSelect([]*pg.Node{target("", bind.ColumnRef("", alias))}, subselect(selectNode(row), alias, nil))).Node, true
		return true
	}
	list, _ := returning(q)
	for _, n := range *list {
		output := n.GetResTarget()
		if name := bind.OutputName(output.Val); rebuild(output.Val) && output.Name == "" {
			output.Name = name
		}
		if tree.Builtin(output.Val) != "" {
			for _, arg := range output.Val.GetFuncCall().Args {
				rebuild(arg)
			}
		}
	}
	return changed
}

// mergeReturnsRecords reports whether a MERGE that may run as two returns records, and they can be computed afterwards.
func (p *planner) mergeReturnsRecords(tree *bind.Tree) bool {
	q := tree.Root
	if !mergesWith(q, pg.CmdType_CMD_INSERT) || len(q.Node.GetMergeStmt().MergeWhenClauses) == 1 || q.Unclear || usesSequenceState(q.Node) {
		return false
	}
	list := pg.MakeListNode(q.Node.GetMergeStmt().ReturningList)
	facts := tree.Inspect(list)
	travels := func(v bind.Var) bool {
		return v.Item.Query != q || v.Plain() || v.Column == bind.WholeRow && v.Item.Relation != nil
	}
	return sql.Contains(list, func(n *pg.Node) bool { return n.GetRowExpr() != nil || n.GetSubLink() != nil }) &&
		!slices.ContainsFunc(facts.Vars, func(v bind.Var) bool { return !travels(v) }) &&
		!slices.ContainsFunc(facts.Subqueries, func(sub *bind.Query) bool { return len(sub.Tables) > 0 }) &&
		slices.ContainsFunc(p.describe(q.Node), isPseudo)
}
