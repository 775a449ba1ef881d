package plan

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/columnar"
	"sherd/internal/sql"
	"sherd/internal/vector"
)

// pregrouper groups a columnar table before it is joined, by all its columns that are used outside aggregates. Rows that
// agree in those are joined alike, so the level can combine the groups' aggregates, and only the groups leave the coordinator.
type pregrouper struct {
	*vectorizer
	inner *pg.SelectStmt
	keys  []int
	// combined has what replaces each aggregate.
	combined map[*pg.Node]*pg.Node
	failed   bool
}

// groupBeforeJoin replaces a table by its groups, and reports whether it could.
func (p *planner) groupBeforeJoin(tree *bind.Tree, item *bind.Item) bool {
	q := item.Query
	if q.Select == nil || !q.Aggregated || len(q.From) == 1 && q.From[0] == item || q.Distinct() || q.GroupingSets || q.Unclear || q.Open || q.Locks || item.Nullable() ||
		item.WholeRow || item.Starred || item.Volatile || len(item.System) > 0 || groupsByPrimaryKey(tree, item) ||
		q.Effects.Has(catalog.Volatile|catalog.Interpreted) || p.options.Skip&Scatter != 0 {
		return false
	}
	g := &pregrouper{vectorizer: p.newVectorizer(tree, item, &Sieve{}), inner: newSelect(nil, sql.Clone(item.Node)), combined: map[*pg.Node]*pg.Node{}}
	var moved, left []*pg.Node
	for _, condition := range conjuncts(q.Where) {
		if own, whole := restriction(tree, item, condition); whole && g.filter(condition) {
			moved, g.inner.WhereClause = append(moved, condition), and(append(conjuncts(g.inner.WhereClause), own)...)
		} else {
			left = append(left, condition)
		}
	}
	g.findJoinKeys()
	sql.Walk(selectNode(q.Select), func(n *pg.Node) bool { return !slices.Contains(moved, n) && g.visit(n) })
	if g.failed || len(g.keys) == 0 || p.err != nil {
		return false
	}
	for _, n := range q.Select.TargetList {
		if t := n.GetResTarget(); t.Name == "" && sql.Contains(t.Val, func(n *pg.Node) bool { return g.combined[n] != nil }) {
			t.Name = bind.OutputName(t.Val)
		}
	}
	for call, combined := range g.combined {
		call.Node = combined.Node
	}
	for _, key := range g.keys {
		g.inner.TargetList = append(g.inner.TargetList, target(item.Columns[key], bind.ColumnRef(item.Name, item.Columns[key])))
		g.inner.GroupClause = append(g.inner.GroupClause, integer(len(g.inner.TargetList)))
	}
	q.Select.WhereClause, item.Node.Node = and(left...), subselect(selectNode(g.inner), item.Name, nil).Node
	p.detach(tree, item)
	return true
}

func (g *pregrouper) findJoinKeys() {
	for join := g.item.Parent; join != nil; join = join.Parent {
		g.failed = g.failed || join.Join.Alias != nil || join.Join.IsNatural || join.WholeRow || join.Starred
		for _, pair := range join.Using {
			g.key(pair[0])
			g.key(pair[1])
		}
	}
}

func (g *pregrouper) key(v bind.Var) {
	if v.Item != g.item || slices.Contains(g.keys, v.Column) {
		return
	}
	c := v.Definition()
	g.keys, g.failed = append(g.keys, v.Column), g.failed || c == nil || !columnar.Matchable(*c) || c.Type.Base == pgtype.NumericOID && c.Type.Typmod < 0
}

// visit reports whether to look at the parts of n.
func (g *pregrouper) visit(n *pg.Node) bool {
	if g.key(g.tree.Var(n)); !g.tree.Aggregates(n, g.item.Query) {
		return true
	}
	call, name := n.GetFuncCall(), g.tree.Builtin(n)
	if combined := g.combine(n, name); combined != nil {
		g.combined[n] = combined
		return false
	}
	// An aggregate that takes no notice of repeated values can stay.
	g.failed = g.failed || !ignoresRepeats(call, name)
	return true
}

// combine adds the parts of an aggregate of the table's own columns to the inner query, and returns what combines them, or nil.
func (g *pregrouper) combine(n *pg.Node, name string) *pg.Node {
	call := n.GetFuncCall()
	if call == nil || call.AggDistinct || len(call.AggOrder) > 0 || len(call.Args) > 1 || call.AggFilter != nil && !infallible(g.typed(call.AggFilter, pgtype.BoolOID)) {
		return nil
	}
	var oid uint32
	if len(call.Args) == 1 {
		arg := g.expr(call.Args[0])
		if !infallible(arg) {
			return nil
		}
		oid = arg.Type
	}
	part := func(function string) *pg.Node {
		partial := bind.Rewrite(n, func(n *pg.Node) *pg.Node { // USING may have given a column another name
			if v := g.tree.Var(n); v.Item != nil {
				return bind.ColumnRef(g.item.Name, g.item.Columns[v.Column])
			}
			return nil
		})
		partial.GetFuncCall().Funcname = expr("pg_catalog." + function + "()").GetFuncCall().Funcname
		column := "sherd " + ColumnName(len(g.inner.TargetList))
		g.inner.TargetList = append(g.inner.TargetList, target(column, partial))
		return bind.ColumnRef(g.item.Name, column)
	}
	switch exact := wider(oid, oid) != 0; {
	case name == "count":
		return count(part(name))
	case name == "sum" && (oid == pgtype.Int2OID || oid == pgtype.Int4OID):
		return expr(combinedIntSums, part(name))
	case name == "sum" && (exact || oid == pgtype.Float8OID), (name == "min" || name == "max") && vector.IsOrdered(oid):
		return expr("pg_catalog."+name+"($1)", part(name))
	case name == "avg" && exact:
		return expr(combinedMeans, part("sum"), part("count"))
	}
	return nil
}

// infallible reports whether e can be evaluated for any row, even one that the join drops.
func infallible(e *vector.Expr) bool {
	switch {
	case e == nil, e.Op == vector.Substring, e.Op == vector.SplitPart, e.Op == vector.Like, e.Op == vector.Extract, e.Op == vector.Truncate:
		return false
	case e.Op >= vector.Add && e.Op <= vector.Cast && e.Type != pgtype.NumericOID:
		return false
	}
	return !slices.ContainsFunc(e.Args, func(arg *vector.Expr) bool { return !infallible(arg) })
}
