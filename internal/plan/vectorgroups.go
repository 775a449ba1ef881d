package plan

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
	"sherd/internal/vector"
)

// vectorGrouper splits a level that aggregates one columnar table. The partial query is what the vector engine computes.
//
// If it is exact, the engine's groups are the level's own. Otherwise the engine also groups by each column which an
// expression that is beyond it reads, and the merge evaluates those and groups again.
type vectorGrouper struct {
	*splitter
	z     *vectorizer
	scan  *Scan
	exact bool
	// distinct is set once the engine counts distinct values.
	distinct, failed bool
}

// scanGroups replaces the level of a table by a query over its groups, and reports whether it could.
func (p *planner) scanGroups(tree *bind.Tree, item *bind.Item) bool {
	q := item.Query
	if q.Select == nil || len(q.From) != 1 || q.From[0] != item || !q.Aggregated && (!q.Distinct() || len(q.DistinctOn)+len(q.Partitions) > 0) ||
		q.GroupingSets || q.Unclear || q.Open || q.Correlated || q.Locks || len(q.Sublinks)+len(q.CTEs)+len(item.System) > 0 ||
		item.WholeRow || item.Volatile || q.Effects.Has(catalog.Volatile|catalog.Interpreted) || p.options.Skip&Scatter != 0 {
		return false
	}
	for _, exact := range []bool{true, false} {
		g := &vectorGrouper{splitter: newSplitterOf(p, tree, q, layout{}), scan: &Scan{}, exact: exact}
		g.z = p.newVectorizer(tree, item, &g.scan.Sieve)
		if g.split(); !g.failed && len(g.scan.Program.Terms) > 0 && len(g.partial.GroupClause) < vector.MaxKeys && p.err == nil {
			g.replace()
			return true
		}
	}
	return false
}

func (g *vectorGrouper) split() {
	var applied, left []*pg.Node
	for _, condition := range conjuncts(g.q.Where) {
		if g.z.filter(condition) {
			applied = append(applied, condition)
		} else {
			left, g.failed = append(left, g.translate(condition)), g.failed || g.exact
		}
	}
	g.partial.WhereClause, g.merge.WhereClause = and(applied...), and(left...)
	keys := make([]*pg.Node, len(g.q.GroupBy))
	for i, key := range g.q.GroupBy {
		if keys[i] = g.key(key.Expr); keys[i] == nil {
			keys[i], g.failed = g.translate(key.Expr), g.failed || g.exact || untyped(key.Expr) || key.Expr.GetAConst() != nil
		}
	}
	g.upper(g.translate)
	if g.exact {
		g.merge.WhereClause, g.merge.HavingClause = g.merge.HavingClause, nil
	} else {
		// Without keys, the engine has a group even if there is no row.
		g.merge.GroupClause, g.failed = keys, g.failed || len(keys) > 0 && len(g.partial.GroupClause) == 0
	}
}

// term returns the merge's column for an expression that the engine computes.
func (g *vectorGrouper) term(value *pg.Node, term vector.Term) *pg.Node {
	i, terms := g.ship(value), &g.scan.Program.Terms
	if i == len(*terms) {
		if *terms = append(*terms, term); term.Func == vector.Key {
			g.partial.GroupClause = append(g.partial.GroupClause, integer(i+1))
		}
	}
	return shippedColumn(i)
}

// key has the engine group by an expression. It returns nil if it cannot, or if values that are equal would not all print alike.
func (g *vectorGrouper) key(n *pg.Node) *pg.Node {
	e := g.z.attempt(func() *vector.Expr {
		c := g.tree.Var(n).Definition()
		if e := g.z.expr(n); e != nil && e.Op != vector.Constant && (c != nil && c.Type.Enum || g.z.matchable(e)) &&
			(g.exact && g.q.Aggregated || e.Type != pgtype.NumericOID || !sql.Contains(n, g.hasAnyScale)) {
			return e
		}
		return nil
	})
	if e == nil {
		return nil
	}
	return g.term(n, vector.Term{Func: vector.Key, Arg: e})
}

func (g *vectorGrouper) hasAnyScale(n *pg.Node) bool {
	c := g.tree.Var(n).Definition()
	return c != nil && c.Type.Base == pgtype.NumericOID && c.Type.Typmod < 0
}

// termOf returns the index of the term that n is, or -1.
func (g *vectorGrouper) termOf(n *pg.Node) int {
	canonical := g.canonical(n)
	return slices.IndexFunc(g.shipped, func(other *pg.Node) bool { return sql.Equal(other, canonical) })
}

// translate rewrites an expression in terms of the engine's results.
func (g *vectorGrouper) translate(value *pg.Node) *pg.Node {
	return bind.Rewrite(value, func(n *pg.Node) *pg.Node {
		if g.tree.Aggregates(n, g.q) {
			return g.aggregate(n)
		}
		if i := g.termOf(n); i >= 0 {
			return shippedColumn(i)
		}
		if g.failed = g.failed || n.GetGroupingFunc() != nil; !g.ownColumn(n) {
			return nil
		}
		column := g.key(n)
		// Without aggregates, the level is a DISTINCT, which its merge makes again.
		if g.failed = g.failed || column == nil || g.exact && g.q.Aggregated || groupsByPrimaryKey(g.tree, g.z.item); g.failed {
			return n
		}
		return column
	})
}

// part has the engine compute an aggregate, and returns the merge's expression for it. combiner combines its results.
func (g *vectorGrouper) part(call *pg.FuncCall, f vector.Func, arg *vector.Expr, snippet, combiner string) *pg.Node {
	partial := expr(snippet, call.Args...)
	partial.GetFuncCall().AggFilter = call.AggFilter
	column := g.term(partial, vector.Term{Func: f, Arg: arg})
	if g.exact {
		return column
	}
	return expr(combiner, column)
}

func (g *vectorGrouper) count(call *pg.FuncCall, arg *vector.Expr) *pg.Node {
	if call.AggFilter == nil && (call.AggStar || g.tree.Var(call.Args[0]).Plain() && g.tree.Var(call.Args[0]).Definition().NotNull) {
		arg = nil
	}
	if call.AggStar || arg == nil {
		return g.part(call, vector.Count, arg, "pg_catalog.count(*)", combinedCounts)
	}
	return g.part(call, vector.Count, arg, "pg_catalog.count($1)", combinedCounts)
}

// argument returns that of an aggregate, as NULL for the rows that its FILTER leaves out. It has some value for count(*).
func (g *vectorGrouper) argument(call *pg.FuncCall, name string) *vector.Expr {
	return g.z.attempt(func() *vector.Expr {
		var arg, condition *vector.Expr
		if call.AggFilter != nil {
			condition = g.z.typed(call.AggFilter, pgtype.BoolOID)
		}
		if arg = condition; len(call.Args) == 1 {
			arg = g.z.expr(call.Args[0])
		}
		if arg != nil && name == "avg" && arg.Type == pgtype.Float4OID {
			arg = converted(arg, pgtype.Float8OID)
		}
		if arg == nil || call.AggFilter == nil {
			return arg
		}
		return operation(vector.Case, arg.Type, condition, arg)
	})
}

func (g *vectorGrouper) aggregate(n *pg.Node) *pg.Node {
	call, name := n.GetFuncCall(), g.tree.Builtin(n)
	arg := g.argument(call, name)
	number := arg != nil && (wider(arg.Type, arg.Type) != 0 || arg.Type == pgtype.Float8OID)
	switch {
	case len(call.AggOrder) > 0:
	case name == "count" && !call.AggDistinct && (arg != nil || call.AggStar && call.AggFilter == nil):
		return g.count(call, arg)
	case arg == nil:
	case name == "count" && g.exact && g.z.matchable(arg) && (!g.distinct || g.termOf(distinctCount(call)) >= 0):
		g.distinct = true
		return g.term(distinctCount(call), vector.Term{Func: vector.CountDistinct, Arg: arg})
	case (name == "min" || name == "max") && (vector.IsOrdered(arg.Type) || arg.Type == pgtype.Float8OID):
		return g.part(call, map[string]vector.Func{"min": vector.Min, "max": vector.Max}[name], arg, "pg_catalog."+name+"($1)", "pg_catalog."+name+"($1)")
	case call.AggDistinct || !number:
	case name == "sum" && (arg.Type == pgtype.Int2OID || arg.Type == pgtype.Int4OID):
		return g.part(call, vector.Sum, arg, "pg_catalog.sum($1)", combinedIntSums)
	case name == "sum":
		return g.part(call, vector.Sum, arg, "pg_catalog.sum($1)", combinedSums)
	case name == "avg" && arg.Type == pgtype.Float8OID:
		// PostgreSQL's sum for an average starts at zero, so it is never -0.
		return expr("($1 + 0::float8) / nullif($2, 0)::float8", g.part(call, vector.Sum, arg, "pg_catalog.sum($1::float8)", combinedSums), g.count(call, arg))
	case name == "avg":
		return expr("$1::numeric / nullif($2, 0)", g.part(call, vector.Sum, arg, "pg_catalog.sum($1)", combinedSums), g.count(call, arg))
	}
	// An aggregate that takes no notice of repeated values can have each just once.
	if g.exact || !ignoresRepeats(call, name) {
		g.failed = true
		return n
	}
	return nil
}

func distinctCount(call *pg.FuncCall) *pg.Node {
	count := expr("pg_catalog.count(DISTINCT $1)", call.Args...)
	count.GetFuncCall().AggFilter = call.AggFilter
	return count
}

// replace plans the scan, and makes the level the merge.
func (g *vectorGrouper) replace() {
	columns := asStored(g.describe(selectNode(g.partial)))
	if g.err != nil {
		return
	}
	if g.exact {
		g.dropGroups(columns)
	}
	// PostgreSQL's own way to the same groups reads the table's rows. It has every condition, since one may guard a term that fails.
	whole := sql.Clone(g.partial)
	whole.WhereClause = sql.Clone(g.q.Select).WhereClause
	fallback := g.bind(selectNode(whole))
	if g.err == nil {
		g.scanRows(fallback, fallback.Root.From[0], false)
		g.scan.Fallback = g.keepWhole(g.statement(fallback.Root.Node), columns)
	}
	in := g.z.keepScan(g.scan, conjuncts(g.partial.WhereClause), columns, false)
	g.merge.FromClause = []*pg.Node{in.from(rowsAlias)}
	overwrite(g.q.Select, sql.Clone(g.merge))
}

// dropGroups has the engine leave out those that HAVING rejects, and those that come too late for LIMIT.
func (g *vectorGrouper) dropGroups(columns []catalog.Column) {
	program := &g.scan.Program
	find := func(n *pg.Node) int {
		// The terms are spelled as Sherd calls them.
		if call, name := n.GetFuncCall(), g.tree.Builtin(n); g.tree.Aggregates(n, g.q) && name != "avg" {
			return shippedIndex(g.aggregate(n), len(columns))
		} else if call != nil && call.Over != nil {
			return -1
		}
		return g.termOf(n)
	}
	g.z.leaf = func(n *pg.Node) *vector.Expr {
		if i := find(n); i >= 0 {
			return &vector.Expr{Op: vector.Column, Type: columns[i].Type.Base, Index: i}
		}
		return nil
	}
	all := true
	for _, condition := range conjuncts(g.q.Select.HavingClause) {
		e := g.z.attempt(func() *vector.Expr { return g.z.typed(condition, pgtype.BoolOID) })
		if all = all && e != nil; e != nil {
			program.Having = append(program.Having, e)
		}
	}
	if g.z.leaf = nil; !all || g.q.Distinct() || len(g.q.Partitions) > 0 || returnsSets(g.tree, g.q) {
		return
	}
	g.z.limit(program, g.q, func(key *pg.Node) int {
		i := find(key)
		if i >= 0 && program.Terms[i].Func == vector.Key && !g.z.sortable(program.Terms[i].Arg) {
			return -1
		}
		return i
	})
}
