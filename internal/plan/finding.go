package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// finding is the part of a statement that finds its rows, to be run again under another snapshot.
type finding struct {
	from []*pg.Node
	// conditions are those that can be evaluated again, and dropped the others.
	conditions, dropped []*pg.Node
	// whole says that from and the WITH clause can be.
	whole bool
}

func (p *planner) finding(tree *bind.Tree) finding {
	q := tree.Root
	var f finding
	for _, item := range q.From {
		f.from = append(f.from, fromNode(item))
	}
	for _, n := range conjuncts(mainCondition(q)) {
		if p.repeatsAlike(tree, n) {
			f.conditions = append(f.conditions, n)
		} else {
			f.dropped = append(f.dropped, n)
		}
	}
	varies := func(level *bind.Query) bool {
		return level != nil && (level.Locks || level.Target != nil || level.Effects.Has(catalog.Volatile))
	}
	f.whole = q.Left == nil && q.Node.GetInsertStmt() == nil && q.Where.GetCurrentOfExpr() == nil &&
		!slices.ContainsFunc(f.from, func(n *pg.Node) bool { return !p.repeatsAlike(tree, n) }) &&
		!slices.ContainsFunc(q.Leaves(), func(item *bind.Item) bool { return item.Volatile || item != q.Target && varies(item.Sub) }) &&
		!slices.ContainsFunc(q.CTEs, func(cte *bind.CTE) bool { return varies(cte.Query) })
	return f
}

// mainCondition returns a level's WHERE, or the ON of a MERGE.
func mainCondition(q *bind.Query) *pg.Node {
	if merge := q.Node.GetMergeStmt(); merge != nil {
		return merge.JoinCondition
	}
	return q.Where
}

// repeatsAlike reports whether a part of a statement can be evaluated once more, with no effect and the same result.
func (p *planner) repeatsAlike(tree *bind.Tree, n *pg.Node) bool {
	facts := tree.Inspect(n)
	return !facts.Has(catalog.Volatile) && !slices.ContainsFunc(facts.Subqueries, func(q *bind.Query) bool { return q.Locks }) &&
		!sql.Contains(n, func(n *pg.Node) bool {
			number := int(n.GetParamRef().GetNumber())
			return number >= firstMarker && p.hole(number).Kind == AnswersHole
		})
}

func fromNode(item *bind.Item) *pg.Node {
	if item.Node != nil {
		return item.Node
	}
	return rangeNode(item.Range)
}

// columnsIn returns the columns of item that nodes refer to, at any depth.
func columnsIn(tree *bind.Tree, item *bind.Item, nodes []*pg.Node) (columns []int) {
	sql.Walk(pg.MakeListNode(nodes), func(n *pg.Node) bool {
		if v := tree.Var(n); v.Item == item {
			columns = append(columns, v.Column)
		}
		return true
	})
	return columns
}

// usedValues returns the columns of a FROM item that its statement reads. It reports false if they have no names.
func usedValues(item *bind.Item) (values []*pg.Node, ok bool) {
	if item.Name == "" || !visible(item) {
		return nil, false
	}
	if item.Open || item.WholeRow || !hasDistinctNames(item) {
		return []*pg.Node{starOf(item.Name)}, true
	}
	for column, name := range item.Columns {
		if item.Used[column] {
			values = append(values, bind.ColumnRef(item.Name, name))
		}
	}
	return values, true
}

// digest returns a bigint that stands for values.
func digest(values ...*pg.Node) *pg.Node {
	if len(values) == 0 {
		return expr("0::pg_catalog.int8")
	}
	row := &pg.Node{Node: &pg.Node_RowExpr{RowExpr: &pg.RowExpr{Args: values, RowFormat: pg.CoercionForm_COERCE_EXPLICIT_CALL}}}
	return expr("pg_catalog.hashtextextended($1::pg_catalog.text, 0)", row)
}
