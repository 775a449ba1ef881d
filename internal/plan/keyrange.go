package plan

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
)

// Limit bounds the keys that a task needs of a range-distributed table. The hash of its Value is a place among the group's bounds.
type Limit struct {
	Value
	// Upper says that the keys lie below it, and Open that they do not equal it.
	Upper, Open bool
}

// inequality compares a column with a value.
type inequality struct {
	value       *pg.Node
	upper, open bool
}

// inequalities returns the bounds that a condition puts on v with PostgreSQL's own operators.
func inequalities(tree *bind.Tree, v bind.Var, condition *pg.Node) []inequality {
	e := condition.GetAExpr()
	if e == nil || tree.MayBeUsers(condition) {
		return nil
	}
	names := bind.Names(e.Name)
	switch name := names[len(names)-1]; {
	case e.Kind == pg.A_Expr_Kind_AEXPR_BETWEEN && tree.Var(e.Lexpr) == v:
		ends := e.Rexpr.GetList().Items
		return []inequality{{value: ends[0]}, {value: ends[1], upper: true}}
	case e.Kind != pg.A_Expr_Kind_AEXPR_OP || e.Lexpr == nil || !slices.Contains([]string{"<", "<=", ">", ">="}, name):
	case tree.Var(e.Lexpr) == v:
		return []inequality{{e.Rexpr, name[0] == '<', !strings.HasSuffix(name, "=")}}
	case tree.Var(e.Rexpr) == v:
		return []inequality{{e.Lexpr, name[0] == '>', !strings.HasSuffix(name, "=")}}
	}
	return nil
}

// limitsOf returns the limits that hold for every row of a table that can count.
func (p *planner) limitsOf(tree *bind.Tree, table *bind.Item) (limits []Limit) {
	t, comparable := comparedAs(table.Key())
	if t.Spans = table.Relation.Group.Places; t.Spans == nil || !comparable || isInput(table) {
		return nil
	}
	for _, condition := range conditionsOn(table) {
		for _, bound := range inequalities(tree, table.Key(), condition) {
			// A computed text may bring a collation of its own. The time is known beforehand once it is passed to the nodes.
			known := isKeyConstant(tree, bound.value) || p.options.FixNow && tree.Inspect(bound.value).Constant() && !t.Collatable
			if !known || t.Collatable && !p.hasNoCollation(bound.value) {
				continue
			}
			if value, ok := p.keyValue(keyExpr{expr: bound.value}, t); ok {
				limits = append(limits, Limit{value, bound.upper, bound.open})
			}
		}
	}
	return limits
}

func (p *planner) hasNoCollation(value *pg.Node) bool {
	if untyped(value) {
		return true
	}
	t, ok := p.typeOf(value, false)
	return ok && catalog.Builtin(t.OID) && !isCompound(uncast(value))
}
