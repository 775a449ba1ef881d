package plan

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/shard"
	"sherd/internal/sql"
)

// route plans a statement whose distributed tables are all pinned to keys, or returns
// nil. The node must also own the keys in others. Unless hopeful is set, all must be sure to have one owner.
func (p *planner) route(tree *bind.Tree, hopeful bool, others ...Key) *Task {
	q := tree.Root
	if p.options.Skip&Routed != 0 || p.setsApart(q) || q.Uses(catalog.Local) || q.Effects.Has(catalog.UsesHome) {
		return nil
	}
	pins := findPins(tree, q, nil, nil)
	keys, ok := p.keysOf(pins, q.Tables)
	for _, level := range tree.Queries {
		if ok && level.Target != nil {
			var more []Key
			more, ok = p.routeWrite(tree, level)
			keys = append(keys, more...)
		}
	}
	if keys = append(keys, others...); !ok || len(keys) == 0 {
		return nil
	}
	if keys = slices.CompactFunc(keys, func(a, b Key) bool { return a == b }); !hopeful && (len(keys) > 1 || keys[0].Array) {
		return nil
	}
	t := p.task(Routed, tree, Target{Place: OneNode, Keys: keys})
	p.lift(t, tree)
	return t
}

// anyKey stands for every row of a table that has no distribution column.
var anyKey = Value{Source: Constant, Text: "0", Type: int8Type}

// keysOf returns the keys that the distributed ones among tables are pinned to.
func (p *planner) keysOf(pins *pinner, tables []*bind.Item) ([]Key, bool) {
	var keys []Key
	for _, table := range tables {
		if table.Placement() != catalog.Distributed {
			continue
		}
		if table.Relation.Keyless() && !table.Relation.Appended() {
			keys = append(keys, Key{table.Relation.Group, anyKey})
			continue
		}
		pinned, ok := pins.column(table.Key())
		if !ok {
			return nil, false
		}
		for _, e := range pinned.values {
			done := p.literals.asList()
			value, ok := p.keyValue(e, pinned.typ.In(table.Relation.Group))
			if done(); value.Source != Literal {
				p.literals.at(e.expr) // only the hashes of literals are taken one by one
			}
			if !ok {
				return nil, false
			}
			keys = append(keys, Key{table.Relation.Group, value})
		}
	}
	return keys, true
}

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
		t.Typmod, t.SQL = -1, t.Bare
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
		if !ok || !sameHash(param, own) {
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

// typeOf returns the type of a constant expression, or of its elements.
func (p *planner) typeOf(n *pg.Node, array bool) (catalog.Type, bool) {
	if param := n.GetParamRef(); param != nil && !array {
		t, err := p.env.Type(p.stmt.ParamTypes[param.Number-1], -1)
		p.fail(err)
		return t, err == nil
	}
	if array {
		n = expr("($1)[1]", n)
	}
	query, err := p.template(selectNode(newSelect([]*pg.Node{target("", n)})))
	if p.fail(err); err != nil {
		return catalog.Type{}, false
	}
	key := fmt.Sprint(query.Pieces)
	if _, known := p.types[key]; !known {
		if columns := p.columns(query, false); len(columns) == 1 {
			p.types[key] = columns[0].Type
		}
	}
	t, ok := p.types[key]
	return t, ok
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
