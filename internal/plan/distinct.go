package plan

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// chooseDistinct picks the way in which the level's DISTINCT aggregates are split.
func (g *grouper) chooseDistinct() {
	g.disjoint, g.bitmaps = !g.q.GroupingSets, !g.q.GroupingSets
	var counted bind.Var
	sql.Walk(g.q.Node, func(n *pg.Node) bool {
		if call := n.GetFuncCall(); call.GetAggDistinct() && g.tree.Aggregates(n, g.q) {
			name, v := g.tree.Builtin(n), g.tree.Var(call.Args[0])
			counted = cmp.Or(counted, v)
			g.disjoint = g.disjoint && (name == "count" || name == "sum") && g.layout.isKey(v)
			g.bitmaps = g.bitmaps && name == "count" && isIntegerVar(v) && v == counted
		}
		// regroup knows the combiners of PostgreSQL's own only.
		g.bitmaps = g.bitmaps && (!g.tree.Aggregates(n, g.q) || g.tree.Builtin(n) != "")
		return true
	})
	g.bitmaps = g.bitmaps && !g.disjoint && g.sketches == ""
}

// distinct has the nodes group by the call's arguments, and the merge aggregate them.
func (g *grouper) distinct(call *pg.FuncCall) *pg.Node {
	column := func(value *pg.Node) *pg.Node {
		if value == nil || g.tree.Inspect(value).Constant() {
			return value
		}
		if call.AggFilter != nil && value != call.AggFilter { // the filter may be what keeps it from failing
			// CASE turns a domain into its base type, which would show in an array's type.
			c := g.tree.Var(value).Definition()
			g.failed = g.failed || bind.Names(call.Funcname)[len(call.Funcname)-1] == "array_agg" && (c == nil || c.Type.OID != c.Type.Base)
			value = expr("CASE WHEN $1 THEN $2 END", call.AggFilter, value)
		}
		g.failed = g.failed || g.tree.Inspect(value).Has(catalog.Volatile)
		return shippedColumn(g.groupBy(value))
	}
	merged := &pg.FuncCall{
		Funcname: call.Funcname, AggDistinct: true, FuncVariadic: call.FuncVariadic, Funcformat: call.Funcformat,
		AggFilter: column(call.AggFilter),
	}
	for _, arg := range call.Args {
		merged.Args = append(merged.Args, column(arg))
	}
	for _, order := range call.AggOrder {
		by := sql.Clone(order)
		by.GetSortBy().Node = column(order.GetSortBy().Node)
		merged.AggOrder = append(merged.AggOrder, by)
	}
	if len(g.partial.GroupClause) == 0 {
		g.groupBy(expr("true")) // a node with no rows must give none
	}
	return &pg.Node{Node: &pg.Node_FuncCall{FuncCall: merged}}
}

// countBits counts distinct integers as bitmaps of 64 neighbours each. Ids are mostly
// dense, so the nodes keep and send up to 64 times fewer groups.
func (g *grouper) countBits(call *pg.FuncCall) *pg.Node {
	g.groupBy(expr("$1 >> 6", call.Args[0]))
	bits := g.part(call, "pg_catalog.bit_or", "pg_catalog.bit_or(1::int8 << ($1 & 63)::int4)", call.Args[0])
	return count(expr("pg_catalog.bit_count($1::bit(64))", shippedColumn(bits)))
}

// regroup combines the rows that several nodes have for the same bitmap, before their bits are counted.
func (g *grouper) regroup(rows *pg.Node) *pg.Node {
	query := newSelect(nil, rows)
	query.GroupClause = g.partial.GroupClause
	for i := range g.shipped {
		value := shippedColumn(i)
		if !slices.ContainsFunc(query.GroupClause, func(position *pg.Node) bool { return sql.Equal(position, integer(i+1)) }) {
			value = expr(cmp.Or(g.combiners[i], "sherd.any_value")+"($1)", value)
		}
		query.TargetList = append(query.TargetList, target(ColumnName(i), value))
	}
	return subselect(selectNode(query), rowsAlias, nil)
}
