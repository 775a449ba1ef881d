package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// repartitions returns the layouts whose anchor is itself first split among the nodes,
// by a column that it is joined on. That serves two large tables joined off both
// their keys, and a table that is not distributed on the outer side of one that is.
func (p *planner) repartitions(tree *bind.Tree, q *bind.Query) []layout {
	var groups []*catalog.Group
	for _, table := range q.Tables {
		if g := table.Relation.Group; g != nil && g.Spans == nil && !g.Appended && !slices.Contains(groups, g) {
			groups = append(groups, g)
		}
	}
	var found []layout
	for _, item := range q.Leaves() {
		if item.Nullable() || item.Kind != bind.Table || isInput(item) || item.Parent == nil && len(q.From) == 1 && len(q.Sublinks) == 0 {
			continue
		}
		for column := range item.Columns {
			v := bind.Var{Item: item, Column: column}
			if t, ok := comparedAs(v); !ok || !item.Used[column] || !groupable(t) || !isJoinedOn(tree, v) {
				continue
			}
			for _, group := range groups {
				own := obstacle{item: item, group: group, key: column}
				l := p.around(tree, q, item, layout{group: group, keys: map[bind.Var]bool{v: true}, obstacles: []obstacle{own}})
				if len(found) < maxLayouts && l.sparesABroadcast(q, item) {
					found = append(found, l)
				}
			}
		}
	}
	return found
}

func isJoinedOn(tree *bind.Tree, v bind.Var) bool {
	for join := v.Item.Parent; join != nil; join = join.Parent {
		if slices.ContainsFunc(join.Using, func(pair [2]bind.Var) bool { return slices.Contains(pair[:], v) }) {
			return true
		}
	}
	return sql.Contains(tree.Root.Node, func(n *pg.Node) bool {
		a, b, _ := equality(n)
		x, y := tree.Var(a), tree.Var(b)
		return x.Item != nil && y.Item != nil && x.Item != y.Item && (x == v || y == v)
	})
}

// sparesABroadcast reports whether some distributed table other than anchor stays put, or is split too.
func (l layout) sparesABroadcast(q *bind.Query, anchor *bind.Item) bool {
	return slices.ContainsFunc(q.Tables, func(table *bind.Item) bool {
		return table != anchor && table.Placement() == catalog.Distributed && !slices.ContainsFunc(l.obstacles, func(o obstacle) bool {
			return o.group == nil && (o.item == table || o.query != nil && slices.Contains(o.query.Tables, table) ||
				o.item != nil && o.item.Sub != nil && slices.Contains(o.item.Sub.Tables, table))
		})
	})
}
