package plan

import (
	"math"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
)

// Approximations are what a session has asked to have in place of exact answers.
type Approximations struct {
	// DistinctError is the relative error that count(DISTINCT) may have, or 0.
	DistinctError float64
	// FetchedGroups is how many of its first groups each node sends for ORDER BY ... LIMIT, or 0 for all.
	FetchedGroups int32
}

// sketchSchema returns the schema of the extension hll, with its dot, if counts are to be estimated with it.
func (g *grouper) sketchSchema() string {
	if g.options.DistinctError <= 0 || g.whole {
		return ""
	}
	r, err := g.env.Routine("", "hll_add_agg")
	if g.fail(err); r == nil || r.Split(2) == nil {
		return ""
	}
	schema, _ := strings.CutSuffix(r.Split(2).Partial, "hll_add_agg")
	return schema
}

// estimateCount counts distinct values with a HyperLogLog sketch, whose error is 1.04 over the root of its registers.
func (g *grouper) estimateCount(call *pg.FuncCall) *pg.Node {
	bits := min(max(int(math.Ceil(2*math.Log2(1.04/g.options.DistinctError))), 4), 17)
	split := catalog.Split{Partial: g.sketches + "hll_add_agg", Combine: g.sketches + "hll_union_agg", Finish: g.sketches + "hll_cardinality"}
	hash := g.callOf(g.sketches+"hll_hash_any", call.Args[0])
	return expr("coalesce($1, 0)::int8", g.inParts(split, call.AggFilter, []*pg.Node{hash, integer(bits)}, nil))
}

// fetchFirstGroups has each node send only the groups that come first by its own rows.
func (g *grouper) fetchFirstGroups() {
	q, s := g.q, g.q.Select
	if g.options.FetchedGroups <= 0 || g.whole || len(q.OrderBy) == 0 || len(g.groups) == 0 || len(g.partial.GroupClause) != len(g.groups) ||
		q.GroupingSets || q.Distinct() || len(q.Partitions) > 0 || s.HavingClause != nil || returnsSets(g.tree, q) ||
		slices.ContainsFunc(q.OrderBy, func(k bind.Key) bool { return g.tree.Inspect(k.Expr).Has(catalog.UsesHome) }) || !g.pushLimit() {
		return
	}
	g.partial.LimitCount = expr("CASE WHEN $1::int8 IS NOT NULL THEN greatest($1::int8, $2) END", g.partial.LimitCount, integer(int(g.options.FetchedGroups)))
	g.partial.SortClause = sortByKeys(q, func(key bind.Key) *pg.Node {
		if group := g.groupOf(key.Expr); group >= 0 {
			return integer(group + 1)
		}
		return integer(g.ship(key.Expr) + 1)
	})
}
