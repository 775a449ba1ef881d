package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/sql"
)

// sortByKeys returns a copy of a level's ORDER BY with each key translated.
func sortByKeys(q *bind.Query, translate func(bind.Key) *pg.Node) (clause []*pg.Node) {
	for i, key := range q.OrderBy {
		by := sql.Clone(q.Select.SortClause[i])
		by.GetSortBy().Node = translate(key)
		clause = append(clause, by)
	}
	return clause
}

// sortByValues is sortByKeys with each key's expression, translated, in place of names and positions.
func sortByValues(q *bind.Query, translate func(*pg.Node) *pg.Node) []*pg.Node {
	return sortByKeys(q, func(key bind.Key) *pg.Node { return translate(key.Expr) })
}

func under(level, top *bind.Query) bool {
	return level != nil && (level == top || under(level.Parent, top))
}

// items returns the FROM items of the statement's own text.
func items(tree *bind.Tree) []*bind.Item {
	var all []*bind.Item
	for _, q := range tree.Queries {
		if q.View == nil {
			all = append(all, slices.DeleteFunc(q.Leaves(), func(item *bind.Item) bool { return item == q.Target })...)
		}
	}
	return all
}

// holder returns the FROM item that q is the subquery of, or nil.
func holder(q *bind.Query) *bind.Item {
	if q.Parent == nil {
		return nil
	}
	leaves := q.Parent.Leaves()
	if i := slices.IndexFunc(leaves, func(item *bind.Item) bool { return item.Sub == q && item.CTE == nil }); i >= 0 {
		return leaves[i]
	}
	return nil
}

// visible reports whether no join's alias hides an item's name.
func visible(item *bind.Item) bool {
	return item.Parent == nil || item.Parent.Name == "" && visible(item.Parent)
}

func tablesOf(item *bind.Item) []*bind.Item {
	if item.Sub != nil {
		return item.Sub.Tables
	}
	return []*bind.Item{item}
}

// keepsRows reports whether each row of a level's result stands for one of its FROM, and depends on no other.
func keepsRows(q *bind.Query) bool {
	return len(q.From) > 0 && !q.Aggregated && !q.Distinct() && len(q.Partitions) == 0
}

// onlyFilters reports whether q gives one row for each that passes its WHERE, in any order.
func onlyFilters(q *bind.Query) bool {
	return len(q.From) > 0 && q.Select != nil && !q.Aggregated && !q.Distinct() && !q.Limited() && len(q.Partitions)+len(q.OrderBy) == 0
}

// returnsSets reports whether a level's select list or ORDER BY makes several rows of one.
func returnsSets(tree *bind.Tree, q *bind.Query) (found bool) {
	sql.Walk(pg.MakeListNode(slices.Concat(q.Select.TargetList, q.Select.SortClause, q.Select.DistinctClause)), func(n *pg.Node) bool {
		found = found || tree.ReturnsSet(n)
		return n.GetSubLink() == nil
	})
	return found
}

func refersOutside(tree *bind.Tree, n *pg.Node, q *bind.Query) bool {
	facts := tree.Inspect(n)
	return facts.Unbound || slices.ContainsFunc(facts.Vars, func(v bind.Var) bool { return !under(v.Item.Query, q) })
}

// oneColumn returns value in a form that stays one column in a select list, where t.* would expand.
func oneColumn(tree *bind.Tree, value *pg.Node) *pg.Node {
	if tree.Var(value).Column == bind.WholeRow {
		return expr("coalesce($1)", value)
	}
	return value
}

// spellOutStars gives a level an explicit, named select list, which new FROM items and edits leave alone.
func spellOutStars(q *bind.Query) {
	q.Select.TargetList = nil
	for _, o := range q.Outputs {
		q.Select.TargetList = append(q.Select.TargetList, target(o.Name, o.Expr))
	}
}

// canSpellOutStars reports whether every star over item is in the select list of item's own level.
func canSpellOutStars(tree *bind.Tree, item *bind.Item) bool {
	q := item.Query
	for side := item; side != nil; side = side.Parent {
		if side.WholeRow && (side != item || !canSpellOutRow(tree, item)) || side.Join.GetIsNatural() {
			return false
		}
	}
	return q.Select != nil && !q.Unclear && !slices.ContainsFunc(tree.Queries, func(level *bind.Query) bool {
		return level != q && slices.ContainsFunc(level.Outputs, func(o bind.Output) bool { return o.Var.Item == item }) ||
			level.Correlated && slices.ContainsFunc(level.Select.GetValuesLists(), func(row *pg.Node) bool { return slices.ContainsFunc(row.GetList().Items, bind.Expands) })
	})
}

// canSpellOutRow reports whether detach will make item's whole row from its columns.
func canSpellOutRow(tree *bind.Tree, item *bind.Item) bool {
	return len(item.System) > 0 && hasDistinctNames(item) && !groupsByPrimaryKey(tree, item) &&
		!slices.ContainsFunc(tree.Queries, func(level *bind.Query) bool { return under(level, item.Query) && level.Unclear })
}

func hasDistinctNames(item *bind.Item) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(item.Columns)))) == len(item.Columns)
}
