package plan

import (
	"cmp"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// detach mends what relied on item being a table, now that a subquery stands in for it.
func (p *planner) detach(tree *bind.Tree, item *bind.Item) {
	p.groupDependents(tree, item)
	restateRows(tree, item, func(ref *pg.ColumnRef) *pg.Node { return p.typedRow(item, ref, item.Relation.SQL()) })
}

// detachFunction is detach for a function whose whole row has type t. If that is not
// composite, the row is the value of its subquery's one column.
func (p *planner) detachFunction(tree *bind.Tree, item *bind.Item, t catalog.Type, column string) {
	if t.Pseudo || p.err != nil {
		return
	}
	structure, err := p.env.Structure(t.Base)
	if p.fail(err); err != nil {
		return
	}
	restateRows(tree, item, func(ref *pg.ColumnRef) *pg.Node {
		switch names := bind.Names(ref.Fields); {
		case structure.Fields == nil && (len(names) == 1 || names[1] == "*"):
			return bind.ColumnRef(item.Name, column)
		case structure.Fields == nil || len(names) == 1 && slices.Contains(catalog.ColumnNames(structure.Fields), item.Name): // it is a column after all
			return pg.MakeColumnRefNode(ref.Fields, ref.Location)
		}
		return p.typedRow(item, ref, t.SQL)
	})
}

// detachCall is detachFunction for an item that can be described on its own.
func (p *planner) detachCall(tree *bind.Tree, item *bind.Item, columns []catalog.Column) {
	if item.Kind != bind.Function || !item.WholeRow || len(columns) == 0 {
		return
	}
	if row := p.describe(selectNode(newSelect([]*pg.Node{target("", qualifiedRow(item))}, item.Node))); len(row) == 1 {
		p.detachFunction(tree, item, row[0].Type, columns[0].Name)
	}
}

// restateRows replaces each reference to item's whole row.
func restateRows(tree *bind.Tree, item *bind.Item, restate func(*pg.ColumnRef) *pg.Node) {
	expanded := map[*pg.Node]bool{}
	for _, q := range tree.Queries {
		for _, row := range q.Select.GetValuesLists() {
			for _, cell := range row.GetList().Items {
				expanded[cell] = true
			}
		}
	}
	sql.Walk(tree.Root.Node, func(n *pg.Node) bool {
		for _, arg := range n.GetRowExpr().GetArgs() {
			expanded[arg] = true
		}
		if t := n.GetResTarget(); t != nil && t.Name == "" && tree.Var(t.Val) == (bind.Var{Item: item, Column: bind.WholeRow}) {
			t.Name = bind.OutputName(t.Val)
		}
		ref := n.GetColumnRef()
		if len(ref.GetFields()) > 2 && ref.Fields[len(ref.Fields)-2].GetString_().GetSval() == item.Name {
			ref.Fields = ref.Fields[len(ref.Fields)-2:] // a subquery has no schema
		}
		// The row of a lent table has been cast already.
		if tree.Var(n) == (bind.Var{Item: item, Column: bind.WholeRow}) && !isLent(item) && (!expanded[n] || ref.Fields[len(ref.Fields)-1].GetAStar() == nil) {
			n.Node = restate(ref).Node
			return false
		}
		return true
	})
}

// typedRow restates ref, which is item's whole row or f(item) written as item.f, with the row cast to its type.
func (p *planner) typedRow(item *bind.Item, ref *pg.ColumnRef, typeSQL string) *pg.Node {
	fields, last := ref.Fields, ref.Fields[len(ref.Fields)-1]
	isCall := len(fields) > 1 && last.GetAStar() == nil
	if isCall {
		fields = []*pg.Node{pg.MakeStrNode(item.Name), pg.MakeAStarNode()}
	}
	row := pg.MakeColumnRefNode(fields, ref.Location)
	own := row
	if len(item.System) > 0 && hasDistinctNames(item) { // they are among the subquery's columns
		own = expr("ROW()")
		for column := range item.Columns {
			own.GetRowExpr().Args = append(own.GetRowExpr().Args, reference(bind.Var{Item: item, Column: column}))
		}
	}
	// A cast alone would turn an outer join's NULL into a row of NULLs.
	row = expr("CASE WHEN $1 IS DISTINCT FROM NULL THEN $2 END", row, p.cast(own, typeSQL))
	if isCall {
		row = expr("f($1)", row)
		row.GetFuncCall().Funcname = []*pg.Node{last}
	}
	return row
}

func grouped(tree *bind.Tree, v bind.Var) bool {
	return keyedBy(tree, v.Item.Query.GroupBy, func(other bind.Var) bool { return other == v })
}

func groupsByPrimaryKey(tree *bind.Tree, item *bind.Item) bool {
	q, keys := item.Query, item.Relation.UniqueKeys
	if len(keys) == 0 {
		return false
	}
	return !slices.ContainsFunc(keys[0], func(name string) bool {
		v := bind.Var{Item: item, Column: item.Relation.Column(name)}
		return !grouped(tree, v) || !v.Definition().NotNull ||
			q.GroupingSets && !slices.ContainsFunc(q.Select.GroupClause, func(n *pg.Node) bool { return inEverySet(tree, n, v) })
	})
}

// groupsByExpression reports whether GROUP BY has something computed from v.
func groupsByExpression(tree *bind.Tree, v bind.Var) bool {
	return slices.ContainsFunc(v.Item.Query.GroupBy, func(k bind.Key) bool {
		return !tree.Var(k.Expr).Plain() && slices.Contains(tree.Inspect(k.Expr).Vars, v)
	})
}

// inEverySet reports whether v is in each grouping set that an entry of GROUP BY stands for.
func inEverySet(tree *bind.Tree, entry *pg.Node, v bind.Var) bool {
	if set := entry.GetGroupingSet(); set != nil {
		return set.Kind == pg.GroupingSetKind_GROUPING_SET_SETS && !slices.ContainsFunc(set.Content, func(n *pg.Node) bool { return !inEverySet(tree, n, v) })
	}
	return slices.ContainsFunc(v.Item.Query.GroupBy, func(k bind.Key) bool { return k.Node == entry && tree.Var(k.Expr) == v }) ||
		slices.ContainsFunc(entry.GetRowExpr().GetArgs(), func(n *pg.Node) bool { return inEverySet(tree, n, v) })
}

// dependent makes column, which is v and has one value in each group of s, usable above the grouping.
func dependent(s *pg.SelectStmt, column *pg.Node, v bind.Var) *pg.Node {
	if !isGroupableVar(v) {
		return expr("sherd.any_value($1)", column)
	}
	s.GroupClause = append(s.GroupClause, sql.Clone(column))
	return column
}

func isGroupableVar(v bind.Var) bool {
	c := v.Definition()
	return c != nil && groupable(c.Type)
}

// groupable reports whether a type is one of those that are known to have an equality.
func groupable(t catalog.Type) bool {
	return t.PrintsExactly() || slices.Contains([]uint32{
		pgtype.BPCharOID, pgtype.DateOID, pgtype.TimestampOID, pgtype.TimestamptzOID, pgtype.Float8OID, pgtype.ByteaOID, pgtype.JSONBOID,
	}, t.Base)
}

// groupDependents adds to GROUP BY the columns that were allowed because the
// item's primary key is there.
func (p *planner) groupDependents(tree *bind.Tree, item *bind.Item) {
	if !groupsByPrimaryKey(tree, item) {
		return
	}
	q := item.Query
	if !q.Open && !slices.ContainsFunc(q.Outputs, func(o bind.Output) bool { return o.Expr == nil }) {
		spellOutStars(q)
	}
	// Inside an aggregate, such a column would no longer match an expression that a grouping set makes NULL.
	mustMatch := func(v bind.Var) bool {
		return v.Item == item && q.GroupingSets && !grouped(tree, v) && !isGroupableVar(v) && groupsByExpression(tree, v)
	}
	rest := slices.Concat(q.Select.SortClause, q.Select.WindowClause, q.Select.DistinctClause, []*pg.Node{q.Select.HavingClause})
	var visit func(root *pg.Node, isKey, inSubquery bool)
	visit = func(root *pg.Node, isKey, inSubquery bool) {
		sql.Walk(root, func(n *pg.Node) bool {
			if link := n.GetSubLink(); link != nil && !inSubquery {
				visit(link.Testexpr, isKey, false)
				visit(link.Subselect, isKey, true)
				return false
			}
			if row := n.GetRowExpr(); row != nil && !isKey {
				row.Args = expandDependents(tree, item, row.Args)
			}
			switch v := tree.Var(n); {
			case v.Item != item || grouped(tree, v):
				return !tree.Aggregates(n, q) && (inSubquery || !isJSONAggregate(n))
			case mustMatch(v) && !inSubquery && v.Definition() != nil && v.Definition().Collation == "":
				p.throughText(q.Select, n, v)
			case !isKey && (!mustMatch(v) || n == root || inSubquery && !groupsBySubquery(q)):
				n.Node = dependent(q.Select, &pg.Node{Node: n.Node}, v).Node
			}
			return false
		})
	}
	for _, key := range q.GroupBy {
		if key.Output < 0 {
			visit(key.Node, true, false)
		}
	}
	for i, o := range q.Outputs {
		visit(o.Expr, slices.ContainsFunc(q.GroupBy, func(k bind.Key) bool { return k.Output == i }), false)
	}
	for _, n := range rest {
		visit(n, false, false)
	}
}

// expandDependents returns the fields of a ROW with item's star spelled out, in columns that can be used above the grouping.
func expandDependents(tree *bind.Tree, item *bind.Item, fields []*pg.Node) (expanded []*pg.Node) {
	for _, field := range fields {
		if !bind.Expands(field) || tree.Var(field).Item != item {
			expanded = append(expanded, field)
			continue
		}
		for column := range item.Columns {
			v := bind.Var{Item: item, Column: column}
			if expanded = append(expanded, reference(v)); !grouped(tree, v) {
				expanded[len(expanded)-1] = dependent(item.Query.Select, reference(v), v)
			}
		}
	}
	return expanded
}

func isJSONAggregate(n *pg.Node) bool {
	constructor := cmp.Or(n.GetJsonArrayAgg().GetConstructor(), n.GetJsonObjectAgg().GetConstructor())
	return constructor != nil && constructor.Over == nil
}

func groupsBySubquery(q *bind.Query) bool {
	return slices.ContainsFunc(q.GroupBy, func(k bind.Key) bool {
		return sql.Contains(k.Expr, func(n *pg.Node) bool { return n.GetSubLink() != nil })
	})
}

// throughText makes s group by the text of column, which is v, and reads the column back from that. Done
// to all its uses, this leaves equal the expressions that were.
func (p *planner) throughText(s *pg.SelectStmt, column *pg.Node, v bind.Var) {
	text := expr("sherd.portable($1)", &pg.Node{Node: column.Node})
	s.GroupClause = append(s.GroupClause, sql.Clone(text))
	column.Node = p.cast(text, v.Definition().Type.Bare).Node
}
