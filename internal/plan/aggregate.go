package plan

import (
	"reflect"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// grouper splits a level that aggregates. The nodes group their own rows, and the
// merge combines the groups that several of them have.
type grouper struct {
	*splitter
	// whole says that no group is on two nodes, so that the nodes finish every aggregate.
	whole bool
	// groups holds the partial's outputs for GROUP BY's expressions.
	groups []int
	// disjoint says that every DISTINCT aggregate counts or sums keys, and that each
	// group is one group on each node. Those then have no key in common.
	disjoint bool
	// bitmaps says that every DISTINCT aggregate counts the same integer column.
	bitmaps bool
	// sketches is the schema of hll, if count(DISTINCT) is estimated.
	sketches string
	// combiners holds, for each partial aggregate, the one that combines two of its results.
	combiners map[int]string
	failed    bool
}

func (s *splitter) partialGroups() bool {
	if !s.q.Aggregated || groupsTwins(s.tree, s.q) || groupsConstant(s.tree, s.q) || groupsVolatiles(s.tree, s.q) {
		return false
	}
	g := &grouper{splitter: s, whole: s.layout.wholeGroups(s.tree, s.q), combiners: map[int]string{}}
	g.sketches = g.sketchSchema()
	g.chooseDistinct()
	for _, key := range s.q.GroupBy {
		g.groups = append(g.groups, g.groupBy(key.Expr))
	}
	if !g.whole {
		s.group(func(key bind.Key) *pg.Node {
			return shippedColumn(g.groups[slices.Index(s.q.GroupBy, key)])
		})
	}
	s.upper(g.translate)
	if g.whole {
		s.merge.WhereClause, s.merge.HavingClause = s.merge.HavingClause, nil
		// The outputs must not be computed for the groups that it drops.
		if having := s.q.Select.HavingClause; !s.tree.Inspect(having).Has(catalog.UsesHome | catalog.Volatile) {
			s.partial.HavingClause = having
		}
	} else if len(s.shipped) == 0 {
		s.ship(expr("pg_catalog.count(*)")) // one row from each node, not all of them
	}
	if g.bitmaps && !g.whole {
		s.regroup = g.regroup
	}
	if s.q.GroupingSets {
		s.declines = g.mixesMethods
	}
	g.fetchFirstGroups()
	return !g.failed
}

// unsortable lists the built-in types that can only be hashed.
var unsortable = []string{"xid", "cid", "aclitem"}

// mixesMethods reports whether one item of GROUP BY may have to be hashed, and another sorted. Separate sets
// can have both, but the nodes would group by all at once.
func (g *grouper) mixesMethods(columns []catalog.Column) bool {
	special := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(g.groups))), func(i int) bool { return groupable(columns[i].Type) })
	return len(special) > 1 && slices.ContainsFunc(special, func(i int) bool {
		t := columns[i].Type
		return !catalog.Builtin(t.Base) || slices.Contains(unsortable, strings.TrimSuffix(t.Bare, "[]"))
	})
}

// groupsTwins reports whether a grouping set names an output that another may equal.
// PostgreSQL tells such outputs apart by position, so one can be NULL in a row where the other is not.
func groupsTwins(tree *bind.Tree, q *bind.Query) bool {
	return q.GroupingSets && slices.ContainsFunc(q.GroupBy, func(key bind.Key) bool {
		if key.Output < 0 {
			return false
		}
		vars := tree.Inspect(key.Expr).Vars
		for i, o := range q.Outputs {
			if facts := tree.Inspect(o.Expr); i != key.Output && !facts.Aggregate && o.Expr.GetGroupingFunc() == nil && slices.Equal(facts.Vars, vars) {
				return true
			}
		}
		return false
	})
}

// groupsConstant reports whether a grouping set spells out a constant. Only PostgreSQL can tell which outputs equal it, and are NULL in other sets.
func groupsConstant(tree *bind.Tree, q *bind.Query) bool {
	return q.GroupingSets && slices.ContainsFunc(q.GroupBy, func(key bind.Key) bool { return key.Output < 0 && len(tree.Inspect(key.Expr).Vars) == 0 })
}

// groupsVolatiles reports whether GROUP BY has several volatile items, which can differ though they are written alike.
func groupsVolatiles(tree *bind.Tree, q *bind.Query) bool {
	return len(slices.DeleteFunc(slices.Clone(q.GroupBy), func(key bind.Key) bool { return !tree.Inspect(key.Expr).Has(catalog.Volatile) })) > 1
}

// groupBy makes the nodes group by value too.
func (g *grouper) groupBy(value *pg.Node) int {
	canonical := g.canonical(value)
	for _, position := range g.partial.GroupClause {
		if i := int(position.GetAConst().GetIval().Ival) - 1; sql.Equal(g.shipped[i], canonical) {
			return i
		}
	}
	i := g.output("", value)
	g.partial.GroupClause = append(g.partial.GroupClause, integer(i+1))
	return i
}

// translate rewrites an expression above the grouping in terms of the nodes' outputs.
func (g *grouper) translate(value *pg.Node) *pg.Node {
	return bind.Rewrite(value, func(n *pg.Node) *pg.Node {
		merged := g.translatePart(n, value)
		// As a column, it would no longer impose its collation on the expression around it.
		g.failed = g.failed || merged != nil && n != value && sql.Contains(n, isCollate)
		return merged
	})
}

func isCollate(n *pg.Node) bool { return n.GetCollateClause() != nil }

// translatePart returns what stands for n, a part of value, or nil if n's own parts are to be translated.
func (g *grouper) translatePart(n, value *pg.Node) *pg.Node {
	// A constant that is grouped by is not every equal constant inside other expressions.
	if n.GetAConst() == nil || n == value {
		if i := g.groupOf(n); i >= 0 && (slices.ContainsFunc(g.tree.Inspect(n).Vars, func(v bind.Var) bool { return v.Item.Query == g.q }) || !isInSubquery(n, value)) {
			// What is around it may be another spelling of a larger item, and NULL in other sets.
			g.failed = g.failed || g.q.GroupingSets && n != value && value.GetGroupingFunc() == nil && g.isInsideGroup(n)
			// In a subquery it is computed afresh from its columns, and is not NULL in other sets.
			g.failed = g.failed || g.q.GroupingSets && n.GetColumnRef() == nil && isInSubquery(n, value)
			return shippedColumn(i)
		}
	}
	// An item of GROUP BY is spelled in another way here. Only PostgreSQL can match the two.
	if v := g.tree.Var(n); g.ownColumn(n) && g.isInsideGroup(n) && (g.q.GroupingSets || !v.Plain() || v.Item.Relation == nil || !groupsByPrimaryKey(g.tree, v.Item)) {
		g.failed = true
	}
	switch {
	case g.whole && (g.tree.Aggregates(n, g.q) || n.GetGroupingFunc() != nil || g.ownColumn(n)):
		return shippedColumn(g.ship(n))
	case g.tree.Aggregates(n, g.q):
		return g.aggregate(n)
	case g.ownColumn(n): // it depends on a grouped primary key
		g.failed = g.failed || g.q.GroupingSets
		return dependent(g.merge, shippedColumn(g.ship(n)), g.tree.Var(n))
	case g.whole && guardsSubquery(g.tree, n):
		g.failed = true
	case g.whole && n.GetSubLink() != nil && g.shippable(n):
		return shippedColumn(g.ship(n))
	}
	return nil
}

func isInSubquery(n, value *pg.Node) bool {
	return sql.Contains(value, func(outer *pg.Node) bool { return holds(outer.GetSubLink().GetSubselect(), n) })
}

// isInsideGroup reports whether value is a part of a larger item of GROUP BY.
func (g *grouper) isInsideGroup(value *pg.Node) bool {
	part := g.canonical(value)
	return slices.ContainsFunc(g.groups, func(i int) bool {
		return sql.Contains(g.shipped[i], func(n *pg.Node) bool { return n != g.shipped[i] && sql.Equal(n, part) })
	})
}

func (g *grouper) groupOf(n *pg.Node) int {
	for _, i := range g.groups {
		if reflect.TypeOf(g.shipped[i].Node) == reflect.TypeOf(n.Node) && sql.Equal(g.shipped[i], g.canonical(n)) {
			return i
		}
	}
	return -1
}

// selfMerging lists the aggregates that give their total when applied to their own results.
var selfMerging = []string{
	"min", "max", "bool_and", "bool_or", "every", "bit_and", "bit_or", "bit_xor", "any_value", "range_agg", "range_intersect_agg",
}

// ignoresRepeats reports whether a call of the built-in aggregate name gives the same however often each value comes.
func ignoresRepeats(call *pg.FuncCall, name string) bool {
	return name != "" && (call.AggDistinct || slices.Contains(selfMerging, name) && name != "bit_xor")
}

// aggregate returns the merge's expression for an aggregate call.
func (g *grouper) aggregate(n *pg.Node) *pg.Node {
	call, name := n.GetFuncCall(), g.tree.Builtin(n)
	switch {
	case slices.Contains(selfMerging, name) && (name != "bit_xor" || !call.AggDistinct):
		return expr("pg_catalog."+name+"($1)", shippedColumn(g.combined(n, "pg_catalog."+name)))
	case call.AggDistinct && name == "count" && !g.disjoint && g.sketches != "":
		return g.estimateCount(call)
	case call.AggDistinct && g.bitmaps:
		return g.countBits(call)
	case call.AggDistinct && !g.disjoint:
		return g.distinct(call)
	case len(call.AggOrder) > 0 || g.tree.Inspect(n).Has(catalog.Volatile) && name != "sum" && name != "count":
	case name == "count" || name == "regr_count":
		return count(shippedColumn(g.combined(n, sum)))
	case name == "sum":
		return g.sum(g.combined(n, sum))
	case name == "avg":
		return g.average(n)
	case deviations[name] != "":
		return g.deviation(n, deviations[name])
	case name == "corr" || strings.HasPrefix(name, "covar_") || strings.HasPrefix(name, "regr_"):
		state := g.part(call, "sherd.regr_merge", "sherd.regr_state($1::float8, $2::float8)", call.Args...)
		return expr("pg_catalog.float8_"+name+"(sherd.regr_merge($1))", shippedColumn(state))
	case name == "":
		if merged := g.registered(n); merged != nil {
			return merged
		}
	}
	g.failed = true
	return n
}

// part ships another aggregate over the rows that call aggregates.
func (g *grouper) part(call *pg.FuncCall, combiner, snippet string, args ...*pg.Node) int {
	partial := expr(snippet, args...)
	partial.GetFuncCall().AggFilter = call.AggFilter
	return g.combined(partial, combiner)
}

const sum = "pg_catalog.sum"

// combined ships an aggregate whose results combiner combines.
func (g *grouper) combined(partial *pg.Node, combiner string) int {
	i := g.ship(partial)
	g.combiners[i] = combiner
	return i
}

// countOf ships the number of values that call aggregates. Counting rows is cheaper, and often there already.
func (g *grouper) countOf(call *pg.FuncCall) int {
	if neverNull(g.tree.Var(call.Args[0])) {
		return g.part(call, sum, "pg_catalog.count(*)")
	}
	return g.part(call, sum, "pg_catalog.count($1)", call.Args...)
}

func count(counts *pg.Node) *pg.Node { return expr(combinedCounts, counts) }

// sum adds up sums. The total has their type, which adding them would widen.
func (g *grouper) sum(i int) *pg.Node {
	total := castTo(expr("pg_catalog.sum($1)", shippedColumn(i)), nil)
	cast := total.GetTypeCast()
	g.finish = append(g.finish, func(columns []catalog.Column) {
		cast.TypeName = g.cast(nil, columns[i].Type.Bare).GetTypeCast().TypeName
	})
	return total
}

// resultType returns the type of an average or a variance.
func (g *grouper) resultType(n *pg.Node) uint32 {
	if c := g.tree.Var(n.GetFuncCall().Args[0]).Definition(); c != nil && (c.Type.Base == pgtype.NumericOID || sameHash(c.Type, int8Type)) {
		return pgtype.NumericOID
	}
	if columns := g.describe(selectNode(newSelect([]*pg.Node{target("", n)}, g.q.Select.FromClause...))); len(columns) == 1 {
		return columns[0].Type.Base
	}
	return 0
}

// average divides as PostgreSQL's own final functions do, which gives the same digits.
func (g *grouper) average(n *pg.Node) *pg.Node {
	call := n.GetFuncCall()
	divisor := "::float8"
	switch g.resultType(n) {
	case pgtype.NumericOID:
		divisor = ""
	case pgtype.Float8OID:
		return g.ofFloats(call, "avg")
	}
	return expr(combinedMeans+divisor,
		shippedColumn(g.part(call, sum, "pg_catalog.sum($1)", call.Args...)), shippedColumn(g.countOf(call)))
}

// ofFloats has the nodes keep PostgreSQL's own state, which overflows where its squares do.
func (g *grouper) ofFloats(call *pg.FuncCall, name string) *pg.Node {
	state := g.part(call, "sherd.float8_merge", "sherd.float8_state($1::float8)", call.Args...)
	return expr("pg_catalog.float8_"+name+"(sherd.float8_merge($1))", shippedColumn(state))
}

var deviations = map[string]string{
	"var_pop": "var_pop", "var_samp": "var_samp", "variance": "var_samp",
	"stddev_pop": "stddev_pop", "stddev_samp": "stddev_samp", "stddev": "stddev_samp",
}

func (g *grouper) deviation(n *pg.Node, name string) *pg.Node {
	call := n.GetFuncCall()
	if g.resultType(n) == pgtype.Float8OID {
		return g.ofFloats(call, name)
	}
	return expr("sherd.deviation('"+name+"', pg_catalog.sum($1), pg_catalog.sum($2), pg_catalog.sum($3))",
		shippedColumn(g.countOf(call)),
		shippedColumn(g.part(call, sum, "pg_catalog.sum($1)", call.Args...)),
		shippedColumn(g.part(call, sum, "pg_catalog.sum($1::numeric * $1::numeric)", call.Args...)))
}

// These combine the partial results of an aggregate. A mean has sums and counts.
const (
	combinedCounts  = "coalesce(pg_catalog.sum($1), 0)::int8"
	combinedSums    = "pg_catalog.sum($1)"
	combinedIntSums = combinedSums + "::int8"
	combinedMeans   = "pg_catalog.sum($1) / nullif(pg_catalog.sum($2), 0)"
)
