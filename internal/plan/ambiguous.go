package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
)

// The planner puts subqueries, which have no schema, in the place of tables, and moves text to where other
// columns are in sight. So a name that could then come to mean something else is spelled another way first.

// disambiguate respells such names.
func (p *planner) disambiguate(tree *bind.Tree) *bind.Tree {
	if !tree.Root.Uses(catalog.Distributed) && !p.nodes.Packed {
		return tree
	}
	all := items(tree)
	for _, q := range tree.Queries {
		if q.Target != nil && q.View == nil {
			all = append(all, q.Target)
		}
	}
	changed := false
	for _, item := range all {
		hidesRow := func(other *bind.Item) bool { return slices.Contains(other.Columns, item.Name) }
		if item.WholeRow && slices.ContainsFunc(all, hidesRow) {
			changed = qualifyRows(item) || changed
		}
		if needsSchema(item, all) || item.Name == rowsAlias && aliasOf(item) != nil {
			rename(item, p.newAlias("sherd_table"))
			changed = true
		}
	}
	if !changed {
		return tree
	}
	p.edited = true
	return p.bind(tree.Root.Node)
}

// needsSchema reports whether only its schema tells a relation from another item.
func needsSchema(item *bind.Item, all []*bind.Item) bool {
	if item.Relation == nil || item.Range.Alias != nil {
		return false
	}
	qualified := slices.ContainsFunc(item.Mentions, func(n *pg.Node) bool { return len(n.GetColumnRef().GetFields()) > 2 })
	return slices.ContainsFunc(all, func(other *bind.Item) bool {
		same := other.Relation != nil && other.Relation.OID == item.Relation.OID
		return other.Name == item.Name && !same && (qualified || other.Query == item.Query)
	})
}

// qualifyRows respells each use of an item's bare name for its row.
func qualifyRows(item *bind.Item) (changed bool) {
	for i, n := range item.Mentions {
		if len(n.GetColumnRef().GetFields()) == 1 {
			n.Node, changed = qualifiedRow(item).Node, true
			item.Mentions[i] = n.GetCoalesceExpr().Args[0]
		}
	}
	return changed
}

// aliasOf returns where a named item or a subquery keeps its alias. It is nil for a function, whose alias can name a column too.
func aliasOf(item *bind.Item) **pg.Alias {
	if item.Range != nil {
		return &item.Range.Alias
	}
	if sub := item.Node.GetRangeSubselect(); sub != nil {
		return &sub.Alias
	}
	return nil
}

// rename gives such an item another alias. Its Name stays, so that its namesakes are renamed too.
func rename(item *bind.Item, alias string) {
	slot := aliasOf(item)
	*slot = &pg.Alias{Aliasname: alias, Colnames: (*slot).GetColnames()}
	for _, n := range item.Mentions {
		ref := n.GetColumnRef()
		ref.Fields = append([]*pg.Node{pg.MakeStrNode(alias)}, ref.Fields[max(len(ref.Fields)-1, 1):]...)
	}
	for _, clause := range item.Query.Select.GetLockingClause() {
		for _, locked := range clause.GetLockingClause().LockedRels {
			if isNamed(item)(locked) {
				locked.GetRangeVar().Relname = alias
			}
		}
	}
}
