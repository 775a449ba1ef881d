package bind

import (
	"cmp"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// Facts is what an expression holds, in its subqueries too.
type Facts struct {
	catalog.Effects
	Vars       []Var
	Subqueries []*Query
	Aggregate  bool
	Window     bool
	ReturnsSet bool
	// Unbound says that some name in it is not a known column.
	Unbound bool
}

// Inspect gathers the facts of a bound expression.
func (t *Tree) Inspect(expr *pg.Node) Facts {
	var facts Facts
	sql.Walk(expr, func(node *pg.Node) bool {
		if ref := node.GetColumnRef(); ref != nil {
			v := t.vars[ref]
			if v.Item != nil {
				facts.Vars = append(facts.Vars, v)
			}
			facts.Unbound = facts.Unbound || !v.Plain()
		} else if q := cmp.Or(t.subqueries[node.GetSubLink()], t.jsonQueries[node]); q != nil {
			facts.Subqueries = append(facts.Subqueries, q)
			facts.Add(q.Effects)
		} else if node.GetSqlvalueFunction() != nil {
			facts.Traits |= catalog.Stable
		} else if node.GetCurrentOfExpr() != nil {
			facts.Traits |= catalog.UsesHome
		}
		if c, ok := t.calls[node]; ok {
			facts.Add(c.effects)
			facts.Aggregate = facts.Aggregate || c.aggregates != nil || c.mayAggregate
			facts.Window = facts.Window || node.GetFuncCall().GetOver() != nil
			facts.ReturnsSet = facts.ReturnsSet || c.routine.ReturnsSet
		}
		return true
	})
	return facts
}

// Constant reports whether an expression has one value for the whole statement,
// and reads no table.
func (f Facts) Constant() bool { return f.Closed() && !f.Has(catalog.Volatile|catalog.Interpreted) }

// Closed reports whether an expression can be evaluated on its own, to one value.
func (f Facts) Closed() bool {
	return len(f.Vars) == 0 && len(f.Subqueries) == 0 && !f.Unbound && !f.Aggregate && !f.Window && !f.ReturnsSet
}

// Aggregates reports whether node is an aggregate call over the rows of q.
func (t *Tree) Aggregates(node *pg.Node, q *Query) bool { return t.calls[node].aggregates == q }

// ReturnsSet reports whether node itself is a call that may return a set.
func (t *Tree) ReturnsSet(node *pg.Node) bool {
	r := t.calls[node].routine
	return r != nil && r.ReturnsSet
}

// MayBeUsers reports whether node calls a function or an operator by a name that a user has defined too.
func (t *Tree) MayBeUsers(node *pg.Node) bool {
	r := t.calls[node].routine
	return r != nil && !r.Builtin
}

// Builtin returns the name of the function that node calls, if that is surely
// PostgreSQL's own, and otherwise "".
func (t *Tree) Builtin(node *pg.Node) string {
	names := node.GetFuncCall().GetFuncname()
	if r := t.calls[node].routine; r == nil || !r.Builtin || len(names) == 0 {
		return ""
	}
	return names[len(names)-1].GetString_().Sval
}

// Routine returns what the name that node calls can mean.
func (t *Tree) Routine(node *pg.Node) *catalog.Routine {
	return cmp.Or(t.calls[node].routine, &catalog.Routine{})
}
