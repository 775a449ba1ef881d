package plan

import (
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
)

// PostgreSQL returns the rows of a level's only FROM item, LATERAL ones aside, in their order. Users count on that
// of a sorted subquery, a series or a recursion. The joins that decorrelate adds would lose it.

// restoreOrder sorts each level that has such joins by the positions of its item's rows, if want picks the item.
// Their numbers hide it from the analyses that reduce inputs, so one that those can use must be staged first.
func restoreOrder(tree *bind.Tree, want func(*bind.Item) bool) (changed bool) {
	const position = "sherd_position"
	for _, q := range tree.Queries {
		item, joined := leadingItem(q)
		if !joined || !want(item) || !canNumber(tree, item) {
			continue
		}
		numbered := newSelect(append(star(), target(position, expr("pg_catalog.row_number() OVER ()"))), &pg.Node{Node: item.Node.Node})
		spellOutStars(q)
		item.Node.Node = subselect(selectNode(numbered), item.Name, nil).Node
		q.Select.SortClause, changed = sortBy(bind.ColumnRef(item.Name, position)), true
	}
	return changed
}

// isOrderedForEachRow reports whether item gives each outer row a list of its own.
func isOrderedForEachRow(item *bind.Item) bool {
	return item.Lateral && item.Sub == nil || item.Sub != nil && item.Sub.Correlated && len(item.Sub.OrderBy) > 0
}

// leadingItem returns the item whose order a level would keep but for decorrelate's joins, or nil, and whether it has such joins.
func leadingItem(q *bind.Query) (item *bind.Item, joined bool) {
	if q.View != nil || q.Select == nil || len(q.From) != 1 || len(q.OrderBy) > 0 || q.Locks {
		return nil, false
	}
	for item = q.From[0]; item.Kind == bind.Join; item = item.Left {
		if strings.HasPrefix(item.Right.Name, groupsAlias) {
			joined = true
		} else if !item.Right.Node.GetRangeSubselect().GetLateral() {
			return nil, false
		}
	}
	if item.Kind == bind.Table {
		return nil, false
	}
	return item, joined
}

// canNumber reports whether item can be given another column unnoticed, and its level be sorted by that.
func canNumber(tree *bind.Tree, item *bind.Item) bool {
	return keepsRows(item.Query) && item.Name != "" && visible(item) && !item.WholeRow && !item.Query.Open && canSpellOutStars(tree, item) && hasDistinctNames(item)
}

// losesOrder reports whether q reads a sorted subquery whose order could not be restored after a join.
func losesOrder(tree *bind.Tree, q *bind.Query) bool {
	item, _ := leadingItem(q)
	return item != nil && item.Sub != nil && len(item.Sub.OrderBy) > 0 && !canNumber(tree, item)
}
