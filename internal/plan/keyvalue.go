package plan

import (
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/shard"
	"sherd/internal/sql"
)

type spannedExpr struct {
	keyExpr
	spans *shard.Spans
}

// keyValue says how to get the hash of e, which is compared with or stored in a column of type t.
func (p *planner) keyValue(e keyExpr, t catalog.Type) (Value, bool) {
	if value, ok := p.keyValues[spannedExpr{e, t.Spans}]; ok {
		return value, true
	}
	if !e.assigned {
		// A domain can bring a collation under which other keys are equal too.
		if t = unmodified(t); t.Collatable && !p.hasNoCollation(e.expr) &&
			slices.ContainsFunc(p.describe(selectNode(newSelect([]*pg.Node{target("", e.expr)}))), func(c catalog.Column) bool { return c.Nondeterministic }) {
			return Value{}, false
		}
	}
	value, ok := p.directValue(e, t)
	if !ok {
		value, ok = p.computedValue(e, t)
	}
	if ok {
		p.keyValues[spannedExpr{e, t.Spans}] = value
	}
	return value, ok
}

// plainValue returns the value that a constant or a parameter has.
func (p *planner) plainValue(n *pg.Node) (Value, bool) {
	if use, ok := p.literals.at(n); ok {
		return Value{Source: Literal, Index: use.index, Negated: use.negated}, true
	}
	if param := n.GetParamRef(); param != nil && param.Number < firstMarker {
		return Value{Source: Param, Index: int(param.Number) - 1}, true
	}
	switch c := n.GetAConst().GetVal().(type) {
	case *pg.A_Const_Sval:
		return Value{Source: Constant, Text: c.Sval.Sval}, true
	case *pg.A_Const_Ival:
		return Value{Source: Constant, Text: strconv.Itoa(int(c.Ival.Ival))}, true
	case *pg.A_Const_Fval:
		return Value{Source: Constant, Text: c.Fval.Fval}, true
	case *pg.A_Const_Boolval:
		return Value{Source: Constant, Text: strconv.FormatBool(c.Boolval.Boolval)}, true
	}
	return Value{}, n.GetAConst().GetIsnull()
}

// directValue handles a value whose own bytes can be hashed: a constant or a
// parameter, with at most a cast that changes nothing.
func (p *planner) directValue(e keyExpr, t catalog.Type) (Value, bool) {
	n, own := e.expr, t
	if cast := n.GetTypeCast(); cast != nil {
		if n = cast.Arg; len(cast.TypeName.Typmods) > 0 || isCompound(n) {
			return Value{}, false
		}
		var ok bool
		if own, ok = p.typeOf(castTo(expr("NULL"), cast.TypeName), e.array); !ok || own.Typmod != -1 {
			return Value{}, false
		}
	}
	value, ok := p.plainValue(n)
	switch {
	case !ok, t.Base == pgtype.IntervalOID && t.Typmod != -1: // its modifier decides how a literal is read
		return Value{}, false
	case value.Source == Param:
		param, ok := p.typeOf(n, e.array)
		if !ok || !sameHash(param, own) || param.Typmod != -1 { // a domain's modifier may round it
			return Value{}, false
		}
		own = param
	case p.isInteger(n) && sameHash(own, int8Type):
		own = int8Type
	case p.isInteger(n) && own.Base == pgtype.NumericOID, untyped(n):
	default:
		return Value{}, false
	}
	if own.Base == t.Base {
		own = t
	}
	value.Type, value.Array = own, e.array
	value.Type.Spans = t.Spans
	// Storing may change a value of another type, as varchar(n) drops spaces.
	return value, sameHash(own, t) && (own.Base == t.Base || t.Typmod == -1)
}

var int8Type = catalog.Type{OID: pgtype.Int8OID, Base: pgtype.Int8OID, Typmod: -1, SQL: "bigint", Bare: "bigint", Binary: true}

func (p *planner) isInteger(n *pg.Node) bool {
	if use, ok := p.literals.at(n); ok {
		kind := p.stmt.Literals[use.index].Kind
		return kind == sql.Int4 || kind == sql.Int8
	}
	return n.GetAConst().GetIval() != nil
}

// computedValue has a node evaluate and hash a constant expression.
func (p *planner) computedValue(e keyExpr, t catalog.Type) (Value, bool) {
	n := e.expr
	if e.assigned {
		n = p.cast(n, t.SQL)
	} else if own, ok := p.typeOf(n, e.array); ok && sameHash(own, t) {
		own.Spans = t.Spans
		t = own
	} else {
		return Value{}, false
	}
	return p.hashedValue(n, t, e.array)
}

// hashedValue is computedValue for an expression that has type t, or is an array of it.
func (p *planner) hashedValue(n *pg.Node, t catalog.Type, array bool) (Value, bool) {
	if array {
		n = expr("pg_catalog.unnest($1)", n)
	}
	query, err := p.template(selectNode(newSelect([]*pg.Node{target("k", n)})))
	if p.fail(err); err != nil {
		return Value{}, false
	}
	return Value{Source: Computed, Hashes: query.Wrap("SELECT "+t.HashSQL("s.k")+" FROM (", ") s"), Type: t, Array: array}, true
}
