package plan

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// overload is a function that a call fits, with the call's arguments in its order.
type overload struct {
	*catalog.Function
	// given holds the arguments for each of Args. Only a variadic one can have several.
	given [][]*pg.Node
	// spread says that those of a variadic one are its elements.
	spread bool
}

// recollates reports whether the call may compare keys of type t under a collation by which different ones
// are equal. A routine's parameters all get the collation of any of its arguments.
func (o overload) recollates(tree *bind.Tree, t catalog.Type) bool {
	args := pg.MakeListNode(slices.Concat(o.given...))
	return t.Collatable && (sql.Contains(args, isCollate) ||
		slices.ContainsFunc(o.Args, func(a catalog.Argument) bool { return a.Type.Collation != "" }) ||
		slices.ContainsFunc(tree.Inspect(args).Vars, func(v bind.Var) bool {
			c := v.Definition()
			return v.Plain() && (c == nil || c.Nondeterministic)
		}))
}

// overloads returns the functions that a call fits by the number and the names of its arguments.
func (p *planner) overloads(call *pg.FuncCall, procedure bool) []overload {
	c := bind.ReadCall(call)
	functions, err := p.env.Functions(c.Schema, c.Name)
	p.fail(err)
	var found []overload
	for _, f := range functions {
		o := overload{f, make([][]*pg.Node, len(f.Args)), !call.FuncVariadic}
		positions := f.Match(c.Names, o.spread)
		for i, position := range positions {
			o.given[position] = append(o.given[position], c.Args[i])
		}
		if positions != nil && f.IsProcedure() == procedure {
			found = append(found, o)
		}
	}
	return found
}

// resolve returns the function that PostgreSQL would choose for a call. It follows the first
// steps of PostgreSQL's rules, and fails where the later ones would decide.
func (p *planner) resolve(tree *bind.Tree, site bind.Site) overload {
	found := p.overloads(site.Node.GetFuncCall(), site.Node == tree.Root.Call)
	best, bestScore := found[:0:0], -1
	for i := 0; len(found) > 1 && i < len(found); i++ {
		if score := p.score(tree, site.Query, found[i]); score > bestScore {
			best, bestScore = found[i:i+1:i+1], score
		} else if score == bestScore && score >= 0 {
			best = append(best, found[i])
		}
	}
	if len(found) == 1 {
		best = found
	}
	if len(best) > 1 {
		best = slices.DeleteFunc(slices.Clone(best), func(o overload) bool {
			return slices.ContainsFunc(best, func(other overload) bool { return !p.isPreferred(o, other) })
		})
	}
	if len(best) != 1 {
		p.fail(pgerr.Unsupported("cannot tell which function %q is meant", bind.OutputName(site.Node)).WithHint("Cast each argument to its parameter's type."))
		return overload{Function: &catalog.Function{}}
	}
	return best[0]
}

// preferredTypes are those that PostgreSQL would rather convert to than to others of their kind.
var preferredTypes = []uint32{pgtype.Float8OID, pgtype.OIDOID, pgtype.TimestamptzOID, pgtype.TextOID, pgtype.InetOID, pgtype.VarbitOID}

// score is higher for more arguments of exactly their types, then for more that convert to a
// preferred type, and then for more constants that can be strings. It is negative if some argument does not fit.
func (p *planner) score(tree *bind.Tree, q *bind.Query, o overload) (score int) {
	const preferred, exact = 1 << 10, 1 << 20
	for i, a := range o.Args {
		wanted := p.parameterType(o, i)
		for _, arg := range o.given[i] {
			t := p.typeIn(tree, q, arg)
			switch {
			case !a.IsInput() || p.err != nil:
			case wanted.Pseudo:
				if t.OID != 0 && !t.Pseudo && takesArray(o, i) && p.related(t, elementOf) == t {
					return -1
				}
			case t.OID == 0:
				score += map[uint32]int{pgtype.TextOID: 2, pgtype.VarcharOID: 1, pgtype.BPCharOID: 1, pgtype.NameOID: 1}[wanted.Base]
			case t.Base == wanted.Base:
				score += exact
			default:
				coercion, err := p.env.Coercion(t.Base, wanted.Base)
				if p.fail(err); coercion != catalog.Implicit {
					return -1
				}
				if slices.Contains(preferredTypes, wanted.Base) {
					score += preferred
				}
			}
		}
	}
	return score
}

// isPreferred reports whether o differs from other only where a constant has no type, and has there the preferred type of other's kind.
// Where they do not differ, one that is not variadic comes first.
func (p *planner) isPreferred(o, other overload) bool {
	differs := false
	for i := range o.Args {
		for _, arg := range o.given[i] {
			j := slices.IndexFunc(other.given, func(args []*pg.Node) bool { return slices.Contains(args, arg) })
			own, theirs := p.parameterType(o, i).Base, p.parameterType(other, j).Base
			if own == theirs {
				continue
			}
			differs = true
			coercion, err := p.env.Coercion(theirs, own)
			if p.fail(err); !untyped(arg) || coercion != catalog.Implicit || !slices.Contains(preferredTypes, own) {
				return false
			}
		}
	}
	return differs || !o.variadic() || other.variadic()
}

func (o overload) variadic() bool {
	return o.spread && slices.ContainsFunc(o.Args, func(a catalog.Argument) bool { return a.Mode == "v" })
}

func elementOf(s *catalog.Structure) uint32 { return s.Element }

// parameterType returns the type that each of the given arguments is converted to.
func (p *planner) parameterType(o overload, i int) catalog.Type {
	t := o.Args[i].Type
	if o.Args[i].Mode != "v" || !o.spread || t.Pseudo {
		return t
	}
	return p.related(t, elementOf)
}

func (p *planner) related(t catalog.Type, which func(*catalog.Structure) uint32) catalog.Type {
	structure, err := p.env.Structure(t.Base)
	if err == nil && which(structure) != 0 {
		t, err = p.env.Type(which(structure), -1)
	}
	p.fail(err)
	return t
}

// typeIn returns the type of an expression of level q. It is the zero Type for a constant that has none yet.
func (p *planner) typeIn(tree *bind.Tree, q *bind.Query, value *pg.Node) (t catalog.Type) {
	switch c := tree.Var(value).Definition(); {
	case untyped(value) || p.err != nil:
	case c != nil:
		t = c.Type
	case rowSource(tree, value) != nil:
		t, _ = p.typeOf(expr("ROW()"), false)
	case tree.Inspect(value).Closed():
		t, _ = p.typeOf(value, false)
	case describable(tree, q, value):
		if c := p.describeIn(tree, q, value); c != nil {
			t = c.Type
		}
	case value.GetTypeCast() != nil:
		t = p.castType(value.GetTypeCast().TypeName, false)
	case hasKnownColumns(tree.Inspect(value)):
		t, _ = p.typeOf(bind.Rewrite(value, func(n *pg.Node) *pg.Node {
			if c := tree.Var(n).Definition(); c != nil {
				return p.cast(expr("NULL"), c.Type.SQL)
			}
			return nil
		}), false)
	default:
		p.fail(pgerr.Unsupported("cannot tell the type of an argument of an overloaded or polymorphic function here").WithHint("Cast it."))
	}
	return t
}

// hasKnownColumns reports whether an expression needs nothing from around it but columns whose types the catalog has.
func hasKnownColumns(facts bind.Facts) bool {
	return !facts.Unbound && !facts.Window && len(facts.Subqueries) == 0 && !slices.ContainsFunc(facts.Vars, func(v bind.Var) bool { return v.Definition() == nil })
}

func describable(tree *bind.Tree, q *bind.Query, value *pg.Node) bool {
	return q.Select != nil && !q.Correlated && !refersOutside(tree, value, q)
}

// describeIn describes an expression of level q, or returns nil.
func (p *planner) describeIn(tree *bind.Tree, q *bind.Query, value *pg.Node) *catalog.Column {
	query := newSelect([]*pg.Node{target("", value)})
	if !tree.Inspect(value).Closed() {
		if !describable(tree, q, value) {
			return nil
		}
		query.FromClause, query.WithClause = q.Select.FromClause, q.Select.WithClause
	}
	if columns := p.describe(selectNode(query)); len(columns) == 1 {
		return &columns[0]
	}
	return nil
}

// argument returns the expression that argument i of a call has, as a value of type t.
func (p *planner) argument(o overload, i int, t catalog.Type) *pg.Node {
	given := o.given[i]
	switch {
	case !o.Args[i].IsInput():
		return p.cast(expr("NULL"), t.Bare)
	case given == nil:
		return p.cast(p.stored(o.Args[i].Default), t.SQL)
	case o.Args[i].Mode == "v" && o.spread:
		return p.cast(&pg.Node{Node: &pg.Node_AArrayExpr{AArrayExpr: &pg.A_ArrayExpr{Elements: given}}}, t.SQL)
	case lengthCheck(t) != "": // a cast to the domain would cut it short
		return p.cast(expr(lengthCheck(t), p.cast(given[0], t.Bare), integer(int(t.Typmod))), t.SQL)
	}
	return p.cast(given[0], t.SQL)
}
