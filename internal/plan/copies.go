package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/plpgsql"
	"sherd/internal/sql"
)

// A routine's keys are often not its arguments but copies: a variable that is assigned one, or
// an element of one. Which it is at a given moment does not matter if all are on one node.

// A choice is a parameter that confinement makes up, and numbers after the routine's arguments.
// It is the same throughout a statement, and is NULL or one of values. Without values, it can be anything.
type choice struct {
	variable *plpgsql.Var
	typ      catalog.Type
	values   []keyExpr
}

// maxChoices bounds the values of variables that copy each other.
const maxChoices = 64

func (a *confiner) choice(i int) *pg.Node {
	return pg.MakeParamRefNode(int32(len(a.function.Args)+1+i), -1)
}

// isChoice never holds in a trigger, whose parameter is its row's key.
func (a *confiner) isChoice(n *pg.Node) bool {
	return a.table == nil && int(n.GetParamRef().GetNumber()) > len(a.function.Args)
}

// link makes a constant of each element of an array argument, whatever variables pick it.
func (a *confiner) link(s *plpgsql.SQL) (*pg.Node, error) {
	stmt, err := s.Link(confinerLinker{a.env, a})
	if err != nil || a.table != nil {
		return stmt, err
	}
	sql.Walk(stmt, func(n *pg.Node) bool {
		_, index := subscripted(n)
		if index == nil {
			return true
		}
		sql.Walk(index, func(part *pg.Node) bool {
			if ref := part.GetColumnRef(); ref != nil && bind.Names(ref.Fields)[0] == unknownVariable {
				part.Node, a.choices = a.choice(len(a.choices)).Node, append(a.choices, &choice{})
			}
			return true
		})
		return true
	})
	return stmt, nil
}

// subscripted takes apart $1[index].
func subscripted(n *pg.Node) (array, index *pg.Node) {
	path := n.GetAIndirection()
	if path.GetArg().GetParamRef() == nil || len(path.Indirection) != 1 || path.Indirection[0].GetAIndices().GetIsSlice() {
		return nil, nil
	}
	return path.Arg, path.Indirection[0].GetAIndices().GetUidx()
}

// copied returns the choice that stands for a variable, or nil if it may hold more than copies.
func (a *confiner) copied(r plpgsql.Ref) *pg.Node {
	v := r.Var
	if a.table != nil || r.Field != "" || v.Type.SQL == "" || v.Type.Array || v.Collation != "" || v.Fields != nil ||
		slices.ContainsFunc(v.Sources, func(s plpgsql.Source) bool { return s.Value == nil }) {
		return nil
	}
	i := slices.IndexFunc(a.choices, func(c *choice) bool { return c.variable == v })
	if i < 0 {
		c := &choice{variable: v}
		i, a.choices = len(a.choices), append(a.choices, c) // which ends a cycle
		a.trace(c)
	}
	if a.choices[i].values == nil {
		return nil
	}
	return a.choice(i)
}

// trace finds the type and the values of a variable.
func (a *confiner) trace(c *choice) {
	var values []keyExpr
	for _, source := range c.variable.AllSources() {
		stmt, err := a.link(source.Value)
		targets := stmt.GetSelectStmt().GetTargetList()
		if err != nil || len(targets) != 1 || !sql.Equal(stmt.GetSelectStmt(), newSelect(targets)) {
			return
		}
		value := targets[0].GetResTarget().Val
		if !sql.Contains(value, func(n *pg.Node) bool { return n.GetParamRef() != nil }) {
			return // the type need not be looked up
		}
		if source.Each {
			value = expr("($1)[1]", value)
		}
		c.typ = a.castType(a.cast(value, c.variable.Type.SQL).GetTypeCast().TypeName, false)
		more := a.possible(keyExpr{expr: value, assigned: true}, c.typ)
		if values = append(values, more...); more == nil || len(values) > maxChoices || c.typ.OID != c.typ.Base {
			return
		}
	}
	c.values = values
}

// possible returns the arguments, and the arrays among them, whose values e can have as a key of type t.
// It is nil unless each keeps its hash on the way.
func (a *confiner) possible(e keyExpr, t catalog.Type) []keyExpr {
	keeps := func(own catalog.Type) bool { return a.err == nil && sameHash(own, t) && own.Typmod == -1 }
	if e.array || e.assigned && t.Typmod != -1 {
		return nil
	}
	if cast := e.expr.GetTypeCast(); cast != nil && keeps(a.castType(cast.TypeName, false)) {
		return a.possible(keyExpr{expr: cast.Arg}, t)
	}
	array, index := subscripted(e.expr)
	switch number := int(e.expr.GetParamRef().GetNumber()); {
	case a.isChoice(e.expr):
		if c := a.choices[number-len(a.function.Args)-1]; keeps(c.typ) {
			return c.values
		}
	case number > 0:
		if keeps(a.function.Args[number-1].Type) {
			return []keyExpr{{expr: e.expr}}
		}
	case index != nil && !a.isChoice(array):
		whole := a.function.Args[array.GetParamRef().Number-1].Type
		if element := a.related(whole, elementOf); element != whole && keeps(element) {
			return []keyExpr{{expr: array, array: true}}
		}
	}
	return nil
}
