package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// A subquery that aggregates the rows equal to something in the outer row, as in
//
//	WHERE price > (SELECT avg(price) FROM parts p WHERE p.brand = o.brand)
//
// would have its tables sent to the outer rows and scanned once for each, with no
// index. It becomes an outer join to the same aggregate grouped by p.brand, which
// the nodes compute where the rows are.

// groupsAlias starts the name of each subquery that is so joined.
const groupsAlias = "sherd_groups"

// correlation is inner = outer in a subquery's WHERE.
type correlation struct {
	inner, outer *pg.Node
	item         *bind.Item // of outer
}

// decorrelate rewrites one such subquery, if there is one that the nodes cannot run in place.
func (p *planner) decorrelate(tree *bind.Tree) (changed bool) {
	if p.options.Skip&Staged != 0 {
		return false
	}
	for _, q := range tree.Queries {
		if q.View != nil || q.Select == nil || q.Unclear || q.Locks || len(q.From) == 0 || namesSystemColumns(q) || losesOrder(tree, q) {
			continue
		}
		for _, link := range q.Sublinks {
			if link.Link.SubLinkType != pg.SubLinkType_EXPR_SUBLINK || !link.Query.Uses(catalog.Distributed) || !isOneAggregate(tree, link.Query) {
				continue
			}
			correlations, rest, ok := correlationsOf(tree, link.Query)
			if !joinable(q, link) || !fromStandsAlone(tree, link.Query) || p.colocated(tree, link.Query, correlations) {
				continue
			}
			if ok {
				asked := p.askedFor(tree, correlations)
				for i, filter := range rest {
					rest[i] = guardFilter(tree, filter, asked)
				}
				for _, c := range correlations {
					if wanted := wantedValues(tree, tree.Var(c.outer), nil); wanted != nil {
						rest = append(rest, isIn(c.inner, wanted))
					}
				}
				p.joinAggregate(tree, link, link.Query.Select.FromClause, correlations, rest)
				return true
			}
			if p.joinByValues(tree, link) {
				return true
			}
		}
	}
	return false
}

// askedFor returns conditions that hold for each row of a subquery that an outer row asks for.
func (p *planner) askedFor(tree *bind.Tree, correlations []correlation) (conditions []*pg.Node) {
	for _, c := range correlations {
		if wanted := valuesOf(tree, c.item, reference(tree.Var(c.outer))); wanted != nil && p.sharesSnapshot(tree, c.item) {
			conditions = append(conditions, isIn(c.inner, wanted))
		}
	}
	return conditions
}

// guardFilter keeps a filter that some values make fail from the rows that do not meet guards.
func guardFilter(tree *bind.Tree, filter *pg.Node, guards []*pg.Node) *pg.Node {
	if guards == nil || !failsOnValues(tree, filter) {
		return filter
	}
	return expr("CASE WHEN $1 THEN $2 END", sql.Clone(and(guards...)), filter)
}

// failsOnValues reports whether filter divides by a column, or parses one. It is narrower than mayFail, since a guard is costly.
func failsOnValues(tree *bind.Tree, filter *pg.Node) bool {
	return sql.Contains(filter, func(n *pg.Node) bool {
		operand := n.GetAExpr().GetRexpr()
		if cast := n.GetTypeCast(); cast != nil {
			if c := tree.Var(cast.Arg).Definition(); c == nil || slices.Contains(parsedTypes, c.Type.Base) {
				operand = cast.Arg
			}
		}
		return mayFail(n) && len(tree.Inspect(operand).Vars) > 0
	})
}

var parsedTypes = []uint32{pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.JSONBOID}

// namesSystemColumns reports whether a level's tables have system columns in use, which a join around them would hide.
func namesSystemColumns(q *bind.Query) bool {
	return slices.ContainsFunc(q.Leaves(), func(item *bind.Item) bool { return len(item.System) > 0 })
}

// joinable reports whether a subquery stands where a new FROM item of q would be visible.
func joinable(q *bind.Query, link *bind.Sublink) bool {
	places := []*pg.Node{q.Where}
	// Under DISTINCT, a subquery in ORDER BY or DISTINCT ON must stay equal to its twin in the select list.
	twinned := q.Distinct() && slices.ContainsFunc(slices.Concat(q.OrderBy, q.DistinctOn), func(k bind.Key) bool {
		return k.Output < 0 && sql.Contains(k.Expr, func(n *pg.Node) bool { return n.GetSubLink() != nil })
	})
	if !q.Aggregated && !twinned {
		places = append(places, q.Select.TargetList...)
	}
	return slices.ContainsFunc(places, func(place *pg.Node) bool {
		return sql.Contains(place, func(n *pg.Node) bool { return n.GetSubLink() == link.Link })
	})
}

// isOneAggregate reports whether q returns one row, made of aggregates that are safe to
// compute for groups that nobody asks for, and whose value over no rows is known.
func isOneAggregate(tree *bind.Tree, q *bind.Query) bool {
	s := q.Select
	if !q.Aggregated || q.Unclear || len(q.Outputs) != 1 || len(s.GroupClause)+len(q.Partitions)+len(q.CTEs)+len(q.OrderBy) > 0 || s.HavingClause != nil ||
		q.Limited() || q.Effects.Has(catalog.Volatile|catalog.UsesHome) {
		return false
	}
	if facts := tree.Inspect(q.Outputs[0].Expr); len(facts.Subqueries) > 0 || facts.ReturnsSet || !inlinable(tree, q) {
		return false
	}
	return !sql.Contains(q.Outputs[0].Expr, func(n *pg.Node) bool {
		return tree.Aggregates(n, q) && (tree.Builtin(n) == "" || n.GetFuncCall().AggWithinGroup || rejectsValues(tree, n) || refersOutside(tree, n, q) ||
			sql.Contains(n, func(part *pg.Node) bool { return part != n && (mayFail(part) || mayOverflow(tree, part)) }))
	})
}

// inlinable reports whether q's output means the same in place of the subquery. A row constructor
// would be compared field by field, and a COLLATE would overrule the collations around it.
func inlinable(tree *bind.Tree, q *bind.Query) bool {
	ok := true
	sql.Walk(q.Outputs[0].Expr, func(n *pg.Node) bool {
		ok = ok && n.GetRowExpr() == nil && !isCollate(n)
		return !tree.Aggregates(n, q)
	})
	return ok
}

// rejectsValues reports whether a built-in aggregate may fail on a NULL key, or on arrays of unequal shapes.
func rejectsValues(tree *bind.Tree, call *pg.Node) bool {
	name := tree.Builtin(call)
	if name != "array_agg" {
		return strings.Contains(name, "_object_agg") && (strings.Contains(name, "_unique") || !neverNull(tree.Var(call.GetFuncCall().Args[0])))
	}
	return slices.ContainsFunc(tree.Inspect(call.GetFuncCall().Args[0]).Vars, func(v bind.Var) bool {
		c := v.Definition()
		return v.Plain() && (c == nil || strings.HasSuffix(c.Type.Bare, "[]"))
	})
}

func mayFail(n *pg.Node) bool {
	operator := bind.Names(n.GetAExpr().GetName())
	return n.GetFuncCall() != nil || n.GetTypeCast() != nil || slices.Contains(operator, "/") || slices.Contains(operator, "%")
}

// mayOverflow reports whether n is an operator that does more than compare, or than add and multiply a numeric column.
func mayOverflow(tree *bind.Tree, n *pg.Node) bool {
	return n.GetAExpr().GetKind() == pg.A_Expr_Kind_AEXPR_OP && comparedOperands(n) == nil && !isNumeric(tree, n)
}

func isNumeric(tree *bind.Tree, n *pg.Node) bool {
	if e := n.GetAExpr(); e.GetKind() == pg.A_Expr_Kind_AEXPR_OP {
		return slices.Contains([]string{"+", "-", "*"}, bind.Names(e.Name)[0]) && (isNumeric(tree, e.Lexpr) || isNumeric(tree, e.Rexpr))
	}
	t, _ := comparedAs(tree.Var(n))
	return t.Base == pgtype.NumericOID
}

// correlationsOf splits q's WHERE into its correlations and the rest. It fails if
// anything else there refers outside q.
func correlationsOf(tree *bind.Tree, q *bind.Query) (correlations []correlation, rest []*pg.Node, ok bool) {
	ok = true
	for _, condition := range conjuncts(q.Where) {
		if !refersOutside(tree, condition, q) {
			rest = append(rest, condition)
			continue
		}
		inner, outer, _ := equality(condition)
		if v := tree.Var(inner); v.Item != nil && v.Item.Query != q {
			inner, outer = outer, inner
		}
		innerType, innerOK := comparedAs(tree.Var(inner))
		outerType, outerOK := comparedAs(tree.Var(outer))
		if !innerOK || !outerOK || !sameHash(innerType, outerType) || !groupable(innerType) ||
			tree.Var(inner).Item.Query != q || tree.Var(outer).Item.Query != q.Parent {
			ok = false
			continue
		}
		correlations = append(correlations, correlation{inner, outer, tree.Var(outer).Item})
	}
	return correlations, rest, ok && len(correlations) > 0
}

// fromStandsAlone reports whether q's FROM needs nothing from outside q.
func fromStandsAlone(tree *bind.Tree, q *bind.Query) bool {
	usesCTE := slices.ContainsFunc(tree.Queries, func(level *bind.Query) bool {
		return under(level, q) && slices.ContainsFunc(level.Leaves(), func(item *bind.Item) bool { return item.CTE != nil })
	})
	return !usesCTE && !slices.ContainsFunc(q.Select.FromClause, func(n *pg.Node) bool { return refersOutside(tree, n, q) })
}

// colocated reports whether the correlations alone put all of q's tables on the outer row's node.
func (p *planner) colocated(tree *bind.Tree, q *bind.Query, correlations []correlation) bool {
	return slices.ContainsFunc(correlations, func(c correlation) bool {
		outer := tree.Var(c.outer)
		if outer.Item.Placement() != catalog.Distributed || outer != outer.Item.Key() {
			return false
		}
		pins := findPins(tree, q, nil, pinSet{outer: pin{exact: true, typ: outer.Item.Relation.KeyType()}})
		return !slices.ContainsFunc(q.Tables, (&obstacleSearch{pins: pins, group: outer.Item.Relation.Group}).lacks)
	})
}

// joinByValues serves a subquery that compares its rows with outer values in other ways
// than by equality. It joins its tables with those values, and groups by them.
func (p *planner) joinByValues(tree *bind.Tree, link *bind.Sublink) bool {
	sub := link.Query
	outer := outerValues{tree: tree, q: sub}
	wanted, correlations := p.distinctValues(&outer, outer.translate(sub.Where))
	if wanted == nil || outer.item.Query != sub.Parent || slices.ContainsFunc(sub.Leaves(), func(item *bind.Item) bool { return item.Name == rowsAlias }) {
		return false
	}
	var joins, filters []*pg.Node
	for _, condition := range conjuncts(sub.Where) {
		if refersOutside(tree, condition, sub) {
			joins = append(joins, outer.translate(condition))
		} else {
			filters = append(filters, condition)
		}
	}
	for i, filter := range filters {
		filters[i] = guardFilter(tree, filter, joins)
	}
	p.joinAggregate(tree, link, append(slices.Clip(sub.Select.FromClause), subselect(selectNode(wanted), rowsAlias, nil)), correlations, append(joins, filters...))
	return true
}

// comparedOperands returns what a comparison, or BETWEEN, holds its left operand against. It returns nil for anything else.
func comparedOperands(condition *pg.Node) []*pg.Node {
	switch e := condition.GetAExpr(); {
	case e.GetKind() == pg.A_Expr_Kind_AEXPR_BETWEEN:
		return slices.Clone(e.Rexpr.GetList().Items)
	case e.GetKind() == pg.A_Expr_Kind_AEXPR_OP && e.Lexpr != nil && slices.Contains([]string{"<", "<=", "=", "<>", ">=", ">"}, bind.Names(e.Name)[0]):
		return []*pg.Node{e.Rexpr}
	}
	return nil
}

func (p *planner) joinAggregate(tree *bind.Tree, link *bind.Sublink, tables []*pg.Node, correlations []correlation, filters []*pg.Node) {
	sub, q := link.Query, link.Query.Parent
	alias := p.newAlias(groupsAlias)
	groups := newSelect(nil, tables...)
	column := func(value *pg.Node) *pg.Node {
		name := alias + "_" + strconv.Itoa(len(groups.TargetList)+1)
		groups.TargetList = append(groups.TargetList, target(name, value))
		return bind.ColumnRef(alias, name)
	}
	var on []*pg.Node
	var outers []*bind.Item
	for i, c := range correlations {
		on, outers = append(on, expr("$1 = $2", column(c.inner), c.outer)), append(outers, c.item)
		groups.GroupClause = append(groups.GroupClause, integer(i+1))
	}
	groups.WhereClause = and(filters...)
	value := bind.Rewrite(sub.Outputs[0].Expr, func(n *pg.Node) *pg.Node {
		switch name := tree.Builtin(n); {
		case !tree.Aggregates(n, sub):
			return nil
		case name == "count" || name == "regr_count":
			return expr("coalesce($1, 0)", column(n))
		}
		return column(n)
	})
	spellOutStars(q)
	sql.Walk(selectNode(q.Select), func(n *pg.Node) bool {
		if n.GetSubLink() == link.Link {
			n.Node = value.Node
		}
		return true
	})
	// The join takes the place of the last FROM entry that it needs, and holds the others.
	var from []*pg.Node
	var left *pg.Node
	remaining := func(i int) bool {
		return slices.ContainsFunc(q.From[i:], func(entry *bind.Item) bool {
			return slices.ContainsFunc(outers, func(item *bind.Item) bool { return item.Within(entry) })
		})
	}
	for i, entry := range q.Select.FromClause {
		switch needed := slices.ContainsFunc(outers, func(item *bind.Item) bool { return item.Within(q.From[i]) }); {
		case left == nil && !needed:
			from = append(from, entry)
			continue
		case left == nil:
			left = entry
		default:
			left = pg.MakeJoinExprNode(pg.JoinType_JOIN_INNER, left, entry, nil)
		}
		if !remaining(i + 1) {
			from = append(from, pg.MakeJoinExprNode(pg.JoinType_JOIN_LEFT, left, subselect(selectNode(groups), alias, nil), and(on...)))
			left = nil
		}
	}
	q.Select.FromClause = from
}
