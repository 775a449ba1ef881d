package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// expandCTE replaces one CTE that depends on nothing around it.
func (p *planner) expandCTE(tree *bind.Tree) (changed bool) {
	for _, q := range tree.Queries {
		for _, cte := range q.CTEs {
			if q.View != nil || cte.Query.Correlated && len(cte.Refs) > 0 || isBareRecursion(q) {
				continue
			}
			if cte.Query.Correlated && cte.Query.Target != nil {
				continue
			}
			// Its reader must be in the same statement, to stop it.
			if q.Select != nil && !tree.Root.Locks && !hasWrites(tree) && (actsForEachRow(cte.Query) && p.mayBeCutShort(cte) || writesOnDemand(tree, cte.Query)) {
				continue
			}
			// A table's name must not come to mean a CTE where the text is moved to.
			for _, item := range items(tree) {
				if item.Relation != nil {
					item.Range.Schemaname = item.Relation.Schema
				}
			}
			body := p.cteBody(tree, cte)
			for _, ref := range cte.Refs {
				unlock(ref) // FOR UPDATE passes over a CTE, but not over a subquery
				names := bind.Names(ref.Range.Alias.GetColnames())
				own := bind.Names(cte.Def.Aliascolnames)
				ref.Node.Node = subselect(sql.Clone(body), ref.Name, append(names, own[min(len(names), len(own)):]...)).Node
			}
			with := withClause(q)
			if (*with).Ctes = slices.DeleteFunc((*with).Ctes, func(n *pg.Node) bool { return n.GetCommonTableExpr() == cte.Def }); len((*with).Ctes) == 0 {
				*with = nil
			}
			return true
		}
	}
	return false
}

// cteBody returns the query that stands for a CTE at each of its references.
func (p *planner) cteBody(tree *bind.Tree, cte *bind.CTE) *pg.Node {
	q, body := cte.Query, cte.Def.Ctequery
	if cte.Recursive {
		wrapper := newSelect(star(), pg.MakeSimpleRangeVarNode(cte.Def.Ctename, -1))
		wrapper.WithClause = &pg.WithClause{Recursive: true, Ctes: []*pg.Node{{Node: &pg.Node_CommonTableExpr{CommonTableExpr: cte.Def}}}}
		body = selectNode(wrapper)
	}
	if q.Target == nil {
		again := p.spreadsCleanly(tree, q)
		if cte.Recursive { // it may have no end but its readers'
			again = p.mayBeCutShort(cte)
		}
		once := q.Effects.Has(catalog.Volatile) || q.Locks || !cte.Recursive && needsFence(tree, cte)
		if len(cte.Refs) == 0 || !once && (len(cte.Refs) == 1 || again || slices.ContainsFunc(p.describe(body), isPseudo)) {
			return body
		}
	}
	var in *Input
	if q.Target != nil {
		in = p.writingCTE(cte)
	} else {
		in = p.input(body, nil, nil, 0)
	}
	return selectNode(in.reader(len(in.Columns)))
}

// needsFence reports whether a subquery in a CTE's place would take in a filter that PostgreSQL keeps from its rows and that can fail.
func needsFence(tree *bind.Tree, cte *bind.CTE) bool {
	how := cte.Def.Ctematerialized
	materialized := how == pg.CTEMaterialize_CTEMaterializeAlways || how == pg.CTEMaterialize_CTEMaterializeDefault && len(cte.Refs) > 1
	return materialized && slices.ContainsFunc(cte.Refs, func(ref *bind.Item) bool {
		return slices.ContainsFunc(conditionsOn(ref), func(c *pg.Node) bool { return failsOnValues(tree, c) })
	})
}

func (p *planner) mayBeCutShort(cte *bind.CTE) bool {
	return slices.ContainsFunc(cte.Refs, func(ref *bind.Item) bool {
		return p.mayStopReading(ref.Query) || slices.ContainsFunc(cte.Owner.CTEs, func(other *bind.CTE) bool {
			return slices.Index(cte.Owner.CTEs, other) > slices.Index(cte.Owner.CTEs, cte) && under(ref.Query, other.Query) && p.mayBeCutShort(other)
		})
	})
}

// isBareRecursion recognises the wrapper that cteBody makes.
func isBareRecursion(q *bind.Query) bool {
	return len(q.CTEs) == 1 && q.CTEs[0].Recursive && len(q.From) == 1 && q.From[0].CTE == q.CTEs[0] && q.From[0].Range.Location == -1
}
