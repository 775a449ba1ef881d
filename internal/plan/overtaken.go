package plan

import (
	"maps"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// watchOvertaking has a late task fail if it finds other rows than it would have under the
// shared snapshot. It returns the statement that checks for that, or nil if the check is to
// be a statement of its own.
//
// Matches then has a digest of each row that the task reads. The rows that it writes or locks
// may go, or change in columns that do not decide whether it finds them, as in PostgreSQL.
func (p *planner) watchOvertaking(t *Task, tree *bind.Tree) *pg.Node {
	q := tree.Root
	w := watch{tree: tree}
	if w.level(p.finding(tree)); q.Where.GetCurrentOfExpr() != nil {
		w.seen = append(w.seen, q.Target)
	}
	for _, level := range tree.Queries {
		for _, item := range level.Leaves() {
			if level.View == nil && isStored(item) && !slices.Contains(w.seen, item) {
				w.item(item)
			}
		}
	}
	if w.rows == nil {
		return nil
	}
	w.rows.WithClause = w.with
	t.Matches = p.generate(selectNode(w.rows))
	stmt := sql.Clone(q.Node)
	t.Overtakable, t.ChecksApart = true, true
	sql.Walk(stmt, func(n *pg.Node) bool {
		if runFirst(n, expr("(SELECT sherd.undisturbed())")) {
			t.ChecksApart = false
		}
		return true
	})
	if t.ChecksApart {
		return nil
	}
	return stmt
}

type watch struct {
	tree *bind.Tree
	seen []*bind.Item
	rows *pg.SelectStmt
	with *pg.WithClause
}

// add takes the rows of a query. fixed says that none of them may go, either.
func (w *watch) add(fixed bool, value *pg.Node, from, conditions []*pg.Node) {
	kind := "0::pg_catalog.oid"
	if fixed {
		kind = "1::pg_catalog.oid"
	}
	rows := selectValues([]*pg.Node{expr(kind), expr("NULL::pg_catalog.tid"), value}, from, conditions)
	if w.rows != nil {
		rows = unionAll(w.rows, rows)
	}
	w.rows = rows
}

// level takes the statement's whole join if it can be repeated, since that has the fewest rows.
func (w *watch) level(f finding) {
	q := w.tree.Root
	covered := q.Leaves()
	if !f.whole || slices.ContainsFunc(covered, isBlind) {
		return
	}
	var values []*pg.Node
	inner := w.tree.Inspect(pg.MakeListNode(f.conditions)).Subqueries
	for _, item := range covered {
		own, ok := w.values(item)
		if !ok {
			return
		}
		if values = append(values, own...); item.Sub != nil && item.CTE == nil {
			inner = append(inner, item.Sub)
		}
	}
	for _, item := range items(w.tree) {
		if slices.ContainsFunc(inner, func(sub *bind.Query) bool { return under(item.Query, sub) }) {
			covered = append(covered, item)
		}
	}
	if !slices.ContainsFunc(covered, isStored) {
		return
	}
	w.seen, w.with = covered, *withClause(q)
	w.add(slices.ContainsFunc(covered, func(item *bind.Item) bool { return isStored(item) && !isHeld(item) }), digest(values...), f.from, f.conditions)
	if merge := q.Node.GetMergeStmt(); merge != nil && mergesBySource(merge) {
		values, _ := w.values(q.Target)
		w.add(false, digest(values...), f.from[:1], ownFilters(w.tree, q.Target, []*pg.Node{bySource(merge)}))
	}
}

// bySource returns the condition under which a MERGE acts on a row that the source does not match.
func bySource(merge *pg.MergeStmt) *pg.Node {
	var conditions []*pg.Node
	for _, n := range merge.MergeWhenClauses {
		if clause := n.GetMergeWhenClause(); clause.MatchKind == pg.MergeMatchKind_MERGE_WHEN_NOT_MATCHED_BY_SOURCE {
			if clause.Condition == nil {
				return expr("true")
			}
			conditions = append(conditions, clause.Condition)
		}
	}
	return combine(pg.BoolExprType_OR_EXPR, conditions)
}

// item takes the rows of one table or view that pass the conditions on it alone.
func (w *watch) item(item *bind.Item) {
	if values, ok := w.values(item); ok && !isBlind(item) {
		w.add(!isHeld(item), digest(values...), []*pg.Node{rangeNode(item.Range)}, ownFilters(w.tree, item, lockConditions(item)))
		return
	}
	for _, table := range tablesOf(item) {
		r := table.Relation
		w.add(true, expr("sherd.fingerprint($1, $2)", pg.MakeAConstStrNode(r.Schema, -1), pg.MakeAConstStrNode(r.Name, -1)), nil, nil)
	}
}

// values returns what must stay the same of an item's rows.
func (w *watch) values(item *bind.Item) (values []*pg.Node, ok bool) {
	q := item.Query
	if values, ok = usedValues(item); !ok || !isHeld(item) || !isStored(item) {
		return values, ok
	}
	columns := columnsIn(w.tree, item, conjuncts(mainCondition(q)))
	if q.Target == nil && (q.Parent != nil || item.Parent != nil) { // a join or a level further out may test any
		columns = slices.Collect(maps.Keys(item.Used))
	}
	keys := slices.DeleteFunc(uniqueKeys(item), func(key []int) bool {
		return slices.ContainsFunc(key, func(column int) bool { return !isReadable(item, column) })
	})
	if len(keys) > 0 {
		columns = append(columns, keys[0]...)
	}
	every := len(keys) == 0 || slices.Contains(columns, bind.WholeRow)
	values = nil
	for column, name := range item.Columns {
		if (every || slices.Contains(columns, column)) && isReadable(item, column) {
			values = append(values, bind.ColumnRef(item.Name, name))
		}
	}
	return values, true
}

// uniqueKeys returns the sets of columns that tell apart the rows of a table, or of a simple view.
func uniqueKeys(item *bind.Item) (keys [][]int) {
	add := func(length int, column func(i int) int) {
		key := make([]int, length)
		for i := range key {
			key[i] = column(i)
		}
		if !slices.Contains(key, -1) {
			keys = append(keys, key)
		}
	}
	if item.Sub == nil {
		for _, names := range item.Relation.UniqueKeys {
			add(len(names), func(i int) int { return item.Relation.Column(names[i]) })
		}
	} else if from := item.Sub.From; len(from) == 1 && from[0].Relation != nil {
		for _, base := range uniqueKeys(from[0]) {
			add(len(base), func(i int) int {
				return slices.IndexFunc(item.Sub.Outputs, func(o bind.Output) bool { return o.Var == bind.Var{Item: from[0], Column: base[i]} })
			})
		}
	}
	return keys
}

// isReadable reports whether the role may read a column, and will get the same value each time.
func isReadable(item *bind.Item, column int) bool {
	return item.Relation.Columns[column].Readable &&
		(item.Sub == nil || !item.Sub.Effects.Has(catalog.Volatile) || item.Sub.Definition(column) != nil)
}

func isStored(item *bind.Item) bool { return item.Relation != nil && !isInput(item) }

func isHeld(item *bind.Item) bool { return item == item.Query.Target || len(ownLocks(item)) > 0 }

// isBlind reports whether a query cannot read the rows that a statement finds in a table or a view.
func isBlind(item *bind.Item) bool {
	if !isStored(item) {
		return false
	}
	return item.Sub != nil && item.Sub.Locks || !slices.ContainsFunc(item.Relation.Columns, func(c catalog.Column) bool { return c.Readable }) ||
		item == item.Query.Target && len(item.Used) == 0 && slices.ContainsFunc(tablesOf(item), func(t *bind.Item) bool { return t.Relation.SplitPolicies })
}
