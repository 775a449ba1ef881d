package plan

import (
	"fmt"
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

// callOf returns a call of a function whose name is from the catalog, or the first argument if the name is empty.
func (p *planner) callOf(name string, args ...*pg.Node) *pg.Node {
	if name == "" {
		return args[0]
	}
	places := make([]string, len(args))
	for i := range args {
		places[i] = fmt.Sprint("$", i+1)
	}
	return bind.Substitute(p.stored(name+"("+strings.Join(places, ", ")+")"), args)
}

// registered returns the merge's expression for an aggregate of an extension or a user, or nil if it has no split.
func (g *grouper) registered(n *pg.Node) *pg.Node {
	call := n.GetFuncCall()
	split := g.tree.Routine(n).Split(len(call.Args))
	if split == nil || call.FuncVariadic || len(call.Args) == 0 {
		return nil
	}
	args, direct := call.Args[:len(call.Args)-split.Direct], call.Args[len(call.Args)-split.Direct:]
	if slices.ContainsFunc(direct, func(arg *pg.Node) bool { return !g.tree.Inspect(arg).Constant() }) {
		return nil
	}
	return g.inParts(*split, call.AggFilter, args, direct)
}

func (g *grouper) inParts(split catalog.Split, filter *pg.Node, args, direct []*pg.Node) *pg.Node {
	partial := g.callOf(split.Partial, args...)
	if g.err != nil {
		return partial
	}
	partial.GetFuncCall().AggFilter = filter
	parts := shippedColumn(g.ship(g.callOf(split.Carry, partial)))
	return g.callOf(split.Finish, g.callOf(split.Combine, append([]*pg.Node{parts}, direct...)...))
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
