package plan

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
)

// cheapest returns the layout whose obstacles are expected to move the fewest bytes.
func (p *planner) cheapest(tree *bind.Tree, layouts []layout) layout {
	if l := clean(layouts); l != nil || len(layouts) == 1 {
		return *cmp.Or(l, &layouts[0])
	}
	p.plan.Estimated = true
	pins := findPins(tree, tree.Root, nil, nil)
	sizes := map[obstacle]float64{}
	cost := func(l layout) (total float64) {
		for _, o := range l.obstacles {
			id := obstacle{item: o.item, query: o.query}
			if _, known := sizes[id]; !known {
				sizes[id] = p.estimate(tree, pins, o)
			}
			copies := len(l.group.Nodes)
			if o.group != nil {
				copies = 1
			}
			total += sizes[id] * float64(1+copies)
		}
		return total
	}
	return slices.MinFunc(layouts, func(a, b layout) int { return cmp.Compare(cost(a), cost(b)) })
}

func (p *planner) estimate(tree *bind.Tree, pins *pinner, o obstacle) float64 {
	if o.query == nil {
		return p.size(p.scan(tree, pins, o.item).query, tablesOf(o.item))
	}
	return p.size(cmp.Or(p.filtered(tree, o.item), o.query.Select), o.query.Tables)
}

// size returns how many bytes the nodes expect of a query that reads tables.
func (p *planner) size(source *pg.SelectStmt, tables []*bind.Item) float64 {
	nodes := p.nodes.Nodes[:1]
	if i := slices.IndexFunc(tables, func(t *bind.Item) bool { return t.Placement() == catalog.Distributed }); i >= 0 {
		nodes = tables[i].Relation.Group.Nodes
	}
	if slices.ContainsFunc(tables, isTemporary) {
		nodes = p.nodes.Nodes[:1]
	}
	query, err := p.template(selectNode(source))
	if p.fail(err); p.err != nil {
		return 0
	}
	bytes, err := p.env.Estimate(query, nodes[0])
	p.fail(err)
	return bytes * float64(len(nodes))
}
