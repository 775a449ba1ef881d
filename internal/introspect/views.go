package introspect

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// expandViews writes out the user's views that read nothing but catalogs, so that those can be filtered.
func (h *hider) expandViews(tree *pg.Node) {
	var qualified []string // the tables in names such as public.v.x, which a subquery cannot stand for
	var tables []*pg.Node
	sql.Walk(tree, func(n *pg.Node) bool {
		switch fields := n.GetColumnRef().GetFields(); {
		case n.GetCommonTableExpr() != nil:
			h.shadowed = append(h.shadowed, n.GetCommonTableExpr().Ctename)
		case len(fields) > 2:
			qualified = append(qualified, fields[len(fields)-2].GetString_().GetSval())
		case n.GetRangeVar() != nil:
			tables = append(tables, n)
		}
		return n.GetLockingClause() == nil
	})
	for _, n := range tables {
		table := n.GetRangeVar()
		view := h.relation(table)
		if view == nil || slices.Contains(qualified, table.Relname) {
			continue
		}
		query := h.catalogQuery(view)
		if query == nil {
			continue
		}
		alias := cmp.Or(table.Alias, &pg.Alias{Aliasname: table.Relname})
		for _, c := range view.Columns[len(alias.Colnames):] {
			alias.Colnames = append(alias.Colnames, pg.MakeStrNode(c.Name))
		}
		n.Node, h.edits = &pg.Node_RangeSubselect{RangeSubselect: &pg.RangeSubselect{Subquery: query, Alias: alias}}, h.edits+1
	}
}

// catalogQuery returns a view's query, if that reads only catalogs and the session needs no right of the view's owner for it.
func (h *hider) catalogQuery(view *catalog.Relation) *pg.Node {
	if view.View == "" || view.Schema == "sherd" || !view.Readable || view.Barrier || slices.Contains(h.expanding, view) {
		return nil
	}
	effects, err := h.schema.Code(view.View)
	if h.err = cmp.Or(h.err, err); !effects.Has(catalog.Introspects) {
		return nil
	}
	query := h.parse(view.View)
	if query == nil {
		return nil
	}
	inner := hider{schema: h.schema, expanding: append(slices.Clip(h.expanding), view)}
	inner.expandViews(query)
	others := false
	sql.Walk(query, func(n *pg.Node) bool {
		r := inner.relation(n.GetRangeVar())
		others = others || r != nil && (!isSystem(r) || !r.Readable)
		return !others
	})
	// A catalog's name in the query must not come to mean one of the statement's WITH queries.
	sql.Walk(query, func(n *pg.Node) bool {
		if r := inner.relation(n.GetRangeVar()); r != nil {
			n.GetRangeVar().Schemaname = r.Schema
		}
		return true
	})
	if h.err = cmp.Or(h.err, inner.err); others {
		return nil
	}
	h.shadowed = append(h.shadowed, inner.shadowed...)
	return query
}
