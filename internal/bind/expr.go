package bind

import (
	"cmp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// call is what is known of one function call or operator.
type call struct {
	routine *catalog.Routine
	effects catalog.Effects
	// aggregates is the level whose rows the call aggregates, if it does.
	aggregates *Query
	// mayAggregate says that it may be an aggregate, though it is not written as a call.
	mayAggregate bool
}

// filter binds expressions that stand in FROM or WHERE.
func (b *binder) filter(s *scope, nodes ...*pg.Node) {
	before := len(s.query.Sublinks)
	inner := *s
	inner.filtering = true
	b.expressions(&inner, nodes...)
	for _, link := range s.query.Sublinks[before:] {
		link.Filter = true
	}
}

func (b *binder) expressions(s *scope, nodes ...*pg.Node) {
	var calls, casts, selections, jsonAggregates []*pg.Node
	visit := func(node *pg.Node) bool {
		switch n := node.Node.(type) {
		case *pg.Node_ColumnRef:
			b.reference(s, node)
		case *pg.Node_SubLink:
			if b.sublink(s, n.SubLink); n.SubLink.Testexpr != nil {
				b.implied(s, node, "SELECT = "+strings.Join(Names(n.SubLink.OperName), " "))
			}
			return false
		case *pg.Node_FuncCall:
			b.routine(s, node, Names(n.FuncCall.Funcname))
			calls = append(calls, node)
		case *pg.Node_AExpr:
			if n.AExpr.Kind < pg.A_Expr_Kind_AEXPR_BETWEEN {
				b.routine(s, node, Names(n.AExpr.Name))
			} else {
				b.implied(s, node, "SELECT BETWEEN")
			}
		case *pg.Node_CaseExpr:
			if n.CaseExpr.Arg != nil {
				b.implied(s, node, "SELECT =")
			}
		case *pg.Node_TypeCast:
			casts = append(casts, node)
			if names := Names(n.TypeCast.TypeName.Names); names[0] != "pg_catalog" {
				b.implied(s, node, "SELECT ::"+sql.QuoteIdent(names[len(names)-1]))
			}
		case *pg.Node_AIndirection:
			selections = append(selections, node)
		case *pg.Node_XmlExpr:
			for _, arg := range n.XmlExpr.NamedArgs {
				b.xmlName(s.query, arg.GetResTarget())
			}
		case *pg.Node_RowExpr:
			s.query.Unclear = s.query.Unclear || slices.ContainsFunc(n.RowExpr.Args, Expands)
		case *pg.Node_JsonObjectAgg, *pg.Node_JsonArrayAgg:
			s.query.Aggregated, jsonAggregates = true, append(jsonAggregates, node)
			s.query.Partitions = append(s.query.Partitions, nil)
		case *pg.Node_JsonArrayQueryConstructor:
			link := &pg.SubLink{SubLinkType: pg.SubLinkType_ARRAY_SUBLINK, Subselect: n.JsonArrayQueryConstructor.Query}
			b.sublink(s, link)
			b.tree.jsonQueries[node] = b.tree.subqueries[link]
			s.query.Unclear = true
			return false
		case *pg.Node_CurrentOfExpr:
			s.query.addEffects(catalog.Effects{Traits: catalog.UsesHome})
		}
		return true
	}
	for _, node := range nodes {
		sql.Walk(node, visit)
	}
	for _, node := range append(casts, calls...) {
		b.lookUpOIDs(s, node)
	}
	for _, node := range calls {
		b.classify(s.query, node)
	}
	for _, node := range selections {
		b.selection(s, node)
	}
	for _, node := range jsonAggregates {
		b.mayAggregate(s, node, b.aggregated(s.query, node))
	}
}

func (b *binder) sublink(s *scope, link *pg.SubLink) {
	b.expressions(s, link.Testexpr)
	q := b.statement(link.Subselect, s)
	b.tree.subqueries[link] = q
	s.query.Sublinks = append(s.query.Sublinks, &Sublink{Link: link, Query: q})
}

func (b *binder) routine(s *scope, node *pg.Node, names []string) {
	name, schema := names[len(names)-1], ""
	if len(names) > 1 {
		schema = names[len(names)-2]
	}
	r, err := b.catalog.Routine(schema, name)
	if b.fail(err); r == nil {
		return // a built-in operator, or a cast written as a call
	}
	effects := r.Effects
	if r.Builtin && (name == "currval" || name == "lastval") {
		effects.Traits = catalog.Stable // the planner passes the session's values to any node
	}
	if queries, known := GivenQueries(node, r); known && len(queries) == 0 {
		effects.Refusal = ""
	}
	if r.Spans && node.GetFuncCall() != nil {
		effects = catalog.Effects{Traits: r.Traits&(catalog.Stable|catalog.Volatile) | catalog.Interpreted | catalog.UsesHome}
		b.tree.Sites = append(b.tree.Sites, Site{node, s.query})
	}
	b.tree.calls[node] = call{routine: r, effects: effects}
	s.query.addEffects(effects)
}

// implied records the calls that node makes without naming a function, as source would make them.
func (b *binder) implied(s *scope, node *pg.Node, source string) {
	effects, err := b.catalog.Code(source)
	if b.fail(err); effects.Refusal == "" && !effects.Has(catalog.UsesHome) {
		return
	}
	c := b.tree.calls[node]
	c.routine = &catalog.Routine{}
	c.effects.Add(effects)
	b.tree.calls[node] = c
	s.query.addEffects(effects)
}

// classify records a window or aggregate call, once its arguments are bound.
func (b *binder) classify(q *Query, node *pg.Node) {
	f, c := node.GetFuncCall(), b.tree.calls[node]
	if f.Over != nil {
		q.Partitions = append(q.Partitions, partition(q.Select, f.Over))
		return
	}
	if c.routine == nil || !c.routine.Aggregate {
		return
	}
	owner := b.aggregated(q, node)
	owner.Aggregated = true
	var first *catalog.Type
	if len(f.Args) > 0 && b.tree.Var(f.Args[0]).Definition() != nil {
		first = &b.tree.Var(f.Args[0]).Definition().Type
	}
	if certain := !c.routine.MayBePlain(len(f.Args), first) || f.AggStar || f.AggDistinct || f.AggFilter != nil || len(f.AggOrder) > 0; !certain || owner != q {
		owner.Unclear, q.Unclear = true, true
	}
	c.aggregates = owner
	b.tree.calls[node] = c
}

// aggregated returns the level that an aggregate in q belongs to: the innermost that its arguments refer to.
func (b *binder) aggregated(q *Query, node *pg.Node) *Query {
	vars := b.tree.Inspect(node).Vars
	for level := q; level != nil; level = level.Parent {
		if slices.ContainsFunc(vars, func(v Var) bool { return v.Item.Query == level }) {
			return level
		}
	}
	return q
}

func partition(stmt *pg.SelectStmt, window *pg.WindowDef) []*pg.Node {
	base := cmp.Or(window.Name, window.Refname)
	for _, named := range slices.Backward(stmt.GetWindowClause()) {
		if def := named.GetWindowDef(); def.Name == base {
			window, base = def, def.Refname
		}
	}
	return window.PartitionClause
}
