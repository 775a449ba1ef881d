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

// unview restates a write to a view in terms of base, the one item that the view reads.
type unview struct {
	*planner
	tree  *bind.Tree
	view  *bind.Item
	base  *bind.Item
	alias string // of base, which no subquery can have
	cause string // why the two would not mean the same
}

// restate does so in place, or else leaves the statement as it is and returns the cause.
func (p *planner) restate(tree *bind.Tree) (cause string) {
	q, view := tree.Root, tree.Root.Target.Relation
	p.fail(p.check(q.Node))
	switch {
	case len(q.Target.Sub.From) != 1 || q.Target.Sub.From[0].Relation == nil:
		return "The view does not read one table."
	case view.Checked && (inserts(q) || updates(q)):
		return "The view has a CHECK OPTION."
	case view.Barrier && q.Node.GetInsertStmt() == nil:
		return "The view is a security barrier."
	case p.hasOthersRights(view) && slices.ContainsFunc(ownItems(tree, q.Target), func(item *bind.Item) bool { return item.Relation.RowSecurity }):
		return "Row security applies to the view's owner."
	case q.Unclear:
		return usesWholeRow
	}
	stmt := sql.Clone(q.Node)
	if tree = p.bind(stmt); p.err == nil {
		p.spellOutInWrite(tree.Root, func(column int, _ catalog.Column) bool { return view.Columns[column].Default != "" })
		p.spellOutInSet(tree.Root, func(int, catalog.Column) bool { return true })
	}
	if tree = p.bind(stmt); p.err != nil {
		return ""
	}
	u := &unview{planner: p, tree: tree, view: tree.Root.Target, base: tree.Root.Target.Sub.From[0], alias: p.newAlias("sherd_target")}
	p.mendText(tree, u.view)
	if u.rewrite(); u.cause != "" || p.err != nil {
		return u.cause
	}
	if err := p.check(stmt); err != nil { // for want of a privilege, or since a name has become ambiguous
		return "Made on the table itself, it fails: " + pgerr.From(err).Message + "."
	}
	q.Node.Node = stmt.Node
	return ""
}

const usesWholeRow = "The statement uses the view's whole row."

func (u *unview) refuse(cause string) { u.cause = cmp.Or(u.cause, cause) }

func (u *unview) rewrite() {
	q := u.tree.Root
	table := pg.MakeFullRangeVarNode(u.base.Relation.Schema, u.base.Relation.Name, u.alias, -1).GetRangeVar()
	table.Inh = u.base.Range.Inh || q.Node.GetInsertStmt() != nil
	if condition := conditionSlot(q.Node); condition != nil {
		*condition = u.within(*condition)
	}
	switch stmt := q.Node.Node.(type) {
	case *pg.Node_InsertStmt:
		u.rewriteInsert(stmt.InsertStmt)
		stmt.InsertStmt.Relation = table
	case *pg.Node_UpdateStmt:
		u.reassign(stmt.UpdateStmt.TargetList)
		stmt.UpdateStmt.Relation = table
	case *pg.Node_DeleteStmt:
		stmt.DeleteStmt.Relation = table
	case *pg.Node_MergeStmt:
		for _, n := range stmt.MergeStmt.MergeWhenClauses {
			u.rewriteClause(n.GetMergeWhenClause())
		}
		stmt.MergeStmt.Relation = table
	}
	list, _ := returning(q)
	*list = nil
	for _, o := range q.Outputs {
		*list = append(*list, target(o.Name, u.translate(o.Expr)))
	}
}

func (u *unview) rewriteInsert(stmt *pg.InsertStmt) {
	for _, column := range u.listed(u.tree.Root).columns[len(stmt.Cols):] {
		stmt.Cols = append(stmt.Cols, pg.MakeResTargetNodeWithName(u.view.Relation.Columns[column].Name, -1))
	}
	u.reassign(slices.Concat(stmt.Cols, stmt.OnConflictClause.GetTargetList()))
	if conflict := stmt.OnConflictClause; conflict != nil {
		if conflict.Infer.GetWhereClause() != nil {
			u.refuse("ON CONFLICT names a partial index.")
		}
		conflict.WhereClause = u.translate(conflict.WhereClause)
		for _, n := range conflict.Infer.GetIndexElems() {
			u.rename(&n.GetIndexElem().Name)
		}
	}
}

func (u *unview) rewriteClause(clause *pg.MergeWhenClause) {
	if clause.MatchKind == pg.MergeMatchKind_MERGE_WHEN_NOT_MATCHED_BY_SOURCE {
		clause.Condition = u.within(clause.Condition)
	} else {
		clause.Condition = u.translate(clause.Condition)
	}
	u.reassign(clause.TargetList)
	for i, value := range clause.Values {
		clause.Values[i] = u.translate(value)
	}
}

// within translates a condition, and limits it to the view's rows.
func (u *unview) within(condition *pg.Node) *pg.Node {
	return and(append(conjuncts(u.fromView(u.view.Sub.Where, u.alias)), conjuncts(u.translate(condition))...)...)
}

// reassign translates a SET list, or the columns of an INSERT.
func (u *unview) reassign(list []*pg.Node) {
	for _, n := range list {
		assignment := n.GetResTarget()
		u.rename(&assignment.Name)
		assignment.Val = u.translate(assignment.Val)
		shipSubscripts(assignment, u.translate)
	}
}

// rename turns the name of a view's column into that of the table's.
func (u *unview) rename(name *string) {
	if i := u.view.Relation.Column(*name); i >= 0 && u.view.Sub.Outputs[i].Var.Plain() {
		*name = u.view.Sub.Outputs[i].Var.Definition().Name
	} else {
		u.refuse("The statement names an expression as a column.")
	}
}

// translate returns an expression of the statement as it must read once base stands in for the view.
func (u *unview) translate(value *pg.Node) *pg.Node {
	q := u.tree.Root
	return bind.Rewrite(value, func(n *pg.Node) *pg.Node {
		switch v := u.tree.Var(n); {
		case losesMeaning(u.tree, n, u.base):
			u.refuse("A whole row would mean something else on the table.")
		case v.Item == nil:
		case v.Item == u.view, v.Item.Query == q && (v.Item.Version || q.Node.GetInsertStmt() != nil):
			return u.column(v)
		case isCapturedRow(u.tree, n, u.base):
			return qualifiedRow(v.Item)
		case v.Item.Query != q:
		case v.Plain() && len(n.GetColumnRef().Fields) == 1 && v.Item.Name != "" && visible(v.Item):
			return reference(v) // the table may have a column of this name that the view hides
		case isNamedAsColumn(n, u.base):
			return bind.ColumnRef(u.qualifier(v.Item), bind.OutputName(n))
		}
		return nil
	})
}

// column translates a column of the view, or of its row as excluded, old or new.
func (u *unview) column(v bind.Var) *pg.Node {
	if !v.Plain() {
		u.refuse(usesWholeRow)
		return nil
	}
	name, shown := v.Item.Name, u.view.Sub.Outputs[v.Column]
	if v.Item == u.view {
		name = u.alias
	}
	value := u.fromView(shown.Expr, name)
	if v.Item.Version && !shown.Var.Plain() { // there may be no such row
		return expr("CASE WHEN $1 IS DISTINCT FROM NULL THEN $2 END", anyRow(v.Item), value)
	}
	return value
}

// fromView returns an expression of the view's query, for the row of base that has this name.
func (u *unview) fromView(value *pg.Node, name string) *pg.Node {
	return bind.Rewrite(value, func(n *pg.Node) *pg.Node {
		switch v := u.tree.Var(n); {
		case v.Item == u.base && v.Plain():
			return bind.ColumnRef(name, v.Definition().Name)
		case v.Item == u.base:
			u.refuse("The view uses its table's whole row or a system column.")
		case v.Item != nil && v.Item.Name == name:
			u.refuse("A subquery of the view uses the same alias.")
		}
		return nil
	})
}

// qualifier returns the name under which an item's columns are seen outside FROM, and gives it one if it can. It may be empty.
func (p *planner) qualifier(item *bind.Item) string {
	for !visible(item) {
		item = item.Parent
	}
	var alias **pg.Alias
	switch sub := item.Node.GetRangeSubselect(); {
	case item.Name != "":
		return item.Name
	case sub != nil:
		alias = &sub.Alias
	case len(item.Join.GetUsingClause()) > 0:
		alias = &item.Join.JoinUsingAlias
	default:
		return ""
	}
	if *alias == nil {
		*alias = &pg.Alias{Aliasname: p.newAlias("sherd_from")}
	}
	return (*alias).Aliasname
}

// isNamedAsColumn reports whether n is a bare name that one of base's columns has too.
func isNamedAsColumn(n *pg.Node, base *bind.Item) bool {
	return len(n.GetColumnRef().GetFields()) == 1 && slices.Contains(base.Columns, bind.OutputName(n))
}

// isCapturedRow reports whether n is a whole row that would be read as a column of base, as it would be at any depth.
func isCapturedRow(tree *bind.Tree, n *pg.Node, base *bind.Item) bool {
	return tree.Var(n).Column == bind.WholeRow && isNamedAsColumn(n, base)
}

// qualifiedRow returns an item's whole row, in a form that no column can capture and no list expands.
func qualifiedRow(item *bind.Item) *pg.Node { return expr("coalesce($1)", starOf(item.Name)) }

// losesMeaning reports whether n cannot be restated once base stands in for its view. It is then a
// star that would show base's columns, or a captured row that may in fact be a column of unknown name.
func losesMeaning(tree *bind.Tree, n *pg.Node, base *bind.Item) bool {
	if names := bind.Names(n.GetColumnRef().GetFields()); len(names) == 2 && names[1] == "*" && tree.Var(n).Item == nil {
		return slices.Contains([]string{"excluded", "old", "new"}, names[0])
	}
	return isCapturedRow(tree, n, base) && slices.ContainsFunc(items(tree), func(item *bind.Item) bool { return item.Open })
}
