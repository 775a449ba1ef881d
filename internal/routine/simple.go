package routine

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/charset"
	"sherd/internal/sql"
)

// simple is an expression that needs no node: variables and constants under the arithmetic,
// comparisons and logic of numbers, booleans and text, and the elements and lengths of arrays.
// It reports false for a case that it leaves to PostgreSQL, which every error is.
type simple struct {
	oid  uint32
	eval func(params []value) (value, bool)
}

// simplify returns a query's one expression as a simple, or nil.
func (k *linker) simplify(query *pg.SelectStmt) *simple {
	if !isBare(query) {
		return nil
	}
	return k.node(query.TargetList[0].GetResTarget().Val)
}

// isBare reports whether a query is one expression and nothing else.
func isBare(query *pg.SelectStmt) bool {
	bare := &pg.SelectStmt{TargetList: query.GetTargetList(), Op: pg.SetOperation_SETOP_NONE, LimitOption: pg.LimitOption_LIMIT_OPTION_DEFAULT}
	return len(bare.TargetList) == 1 && sql.Equal(query, bare)
}

func (k *linker) node(n *pg.Node) *simple {
	switch n := n.GetNode().(type) {
	case *pg.Node_ParamRef:
		i := n.ParamRef.Number - 1
		return &simple{k.types[i], func(params []value) (value, bool) { return params[i], true }}
	case *pg.Node_AConst:
		return constant(n.AConst)
	case *pg.Node_AExpr:
		if operands := k.all(n.AExpr.Lexpr, n.AExpr.Rexpr); operands != nil && n.AExpr.Kind == pg.A_Expr_Kind_AEXPR_OP && len(n.AExpr.Name) == 1 {
			return operator(bind.Names(n.AExpr.Name)[0], operands[0], operands[1])
		}
	case *pg.Node_BoolExpr:
		return logic(n.BoolExpr.Boolop, k.all(n.BoolExpr.Args...))
	case *pg.Node_NullTest:
		if arg := k.node(n.NullTest.Arg); arg != nil && catalog.Builtin(arg.oid) && arg.oid != pgtype.RecordOID {
			return &simple{pgtype.BoolOID, func(params []value) (value, bool) {
				v, ok := arg.eval(params)
				return booleans[v.isNull() == (n.NullTest.Nulltesttype == pg.NullTestType_IS_NULL)], ok
			}}
		}
	case *pg.Node_CoalesceExpr:
		return coalesce(k.all(n.CoalesceExpr.Args...))
	case *pg.Node_AIndirection:
		return k.subscript(n.AIndirection)
	case *pg.Node_FuncCall:
		return k.length(n.FuncCall)
	}
	return nil
}

func (k *linker) subscript(path *pg.A_Indirection) *simple {
	in, at := k.frame.Interpreter, path.Indirection[0].GetAIndices()
	args := k.all(path.Arg, at.GetUidx())
	if args == nil || len(path.Indirection) > 1 || at.IsSlice || elementTypes[args[0].oid] == 0 || !isInteger(args[1].oid) {
		return nil
	}
	return &simple{elementTypes[args[0].oid], func(params []value) (value, bool) {
		array, arrayOK := args[0].eval(params)
		index, indexOK := args[1].eval(params)
		v, ok := in.element(array, index)
		return v, ok && arrayOK && indexOK
	}}
}

// length is cardinality(a), array_length(a, 1) or array_upper(a, 1).
func (k *linker) length(call *pg.FuncCall) *simple {
	in, c := k.frame.Interpreter, bind.ReadCall(call)
	counts := c.Name == "cardinality" && len(call.Args) == 1
	if !counts && (c.Name != "array_length" && c.Name != "array_upper" || len(call.Args) != 2 || call.Args[1].GetAConst().GetIval().GetIval() != 1) {
		return nil
	}
	array := k.node(call.Args[0])
	found, err := k.Functions(c.Schema, c.Name)
	if array == nil || elementTypes[array.oid] == 0 || err != nil || len(found) != 1 || found[0].Schema != "pg_catalog" {
		return nil
	}
	return &simple{pgtype.Int4OID, func(params []value) (value, bool) {
		v, ok := array.eval(params)
		elements, split := in.elements(v)
		if v.isNull() || len(elements) == 0 && !counts {
			return plain(pgtype.Int4OID, nil), ok && split
		}
		return integer(pgtype.Int4OID, int64(len(elements))), ok && split
	}}
}

// all returns nil unless each of nodes is simple.
func (k *linker) all(nodes ...*pg.Node) (all []*simple) {
	for _, n := range nodes {
		s := k.node(n)
		if all = append(all, s); s == nil {
			return nil
		}
	}
	return all
}

func constant(c *pg.A_Const) *simple {
	var v value
	switch c := c.Val.(type) {
	case *pg.A_Const_Ival:
		v = integer(pgtype.Int4OID, int64(c.Ival.Ival))
	case *pg.A_Const_Boolval:
		v = booleans[c.Boolval.Boolval]
	case *pg.A_Const_Fval:
		n, ok := parseNumber([]byte(c.Fval.Fval))
		if !ok || n.scale == 0 {
			return nil
		}
		v, _ = n.as(pgtype.NumericOID)
	case *pg.A_Const_Sval: // only ASCII is the same in every client encoding
		if v = plain(pgtype.TextOID, append([]byte{}, c.Sval.Sval...)); !charset.IsASCII(v.data) {
			return nil
		}
	default:
		return nil
	}
	return &simple{v.oid, func([]value) (value, bool) { return v, true }}
}

// comparisons holds the results of cmp.Compare for which each operator is true.
var comparisons = map[string][]int{"=": {0}, "<>": {-1, 1}, "<": {-1}, "<=": {-1, 0}, ">": {1}, ">=": {0, 1}}

func operator(name string, a, b *simple) *simple {
	outcomes, compares := comparisons[name]
	numbers, texts := isNumber(a.oid) && isNumber(b.oid), catalog.IsText(a.oid) && catalog.IsText(b.oid)
	switch oid := wider(a.oid, b.oid); {
	case numbers && compares:
		return strict(pgtype.BoolOID, a, b, func(x, y []byte) (value, bool) {
			difference, ok := calculate("-", x, y)
			return booleans[slices.Contains(outcomes, cmp.Compare(difference.digits, 0))], ok
		})
	case numbers && (name == "+" || name == "-" || name == "*" || isInteger(oid) && (name == "/" || name == "%")):
		return strict(oid, a, b, func(x, y []byte) (value, bool) {
			n, ok := calculate(name, x, y)
			v, fits := n.as(oid)
			return v, ok && fits
		})
	case texts && (name == "=" || name == "<>"):
		return strict(pgtype.BoolOID, a, b, func(x, y []byte) (value, bool) { return booleans[bytes.Equal(x, y) == (name == "=")], true })
	case name == "||" && (texts || catalog.IsText(a.oid) && isNumber(b.oid) || isNumber(a.oid) && catalog.IsText(b.oid)):
		return strict(pgtype.TextOID, a, b, func(x, y []byte) (value, bool) {
			return plain(pgtype.TextOID, append(append(make([]byte, 0, len(x)+len(y)), x...), y...)), true
		})
	}
	return nil
}

func strict(oid uint32, a, b *simple, apply func(x, y []byte) (value, bool)) *simple {
	return &simple{oid, func(params []value) (value, bool) {
		x, xOK := a.eval(params)
		y, yOK := b.eval(params)
		if !xOK || !yOK || x.isNull() || y.isNull() {
			return plain(oid, nil), xOK && yOK
		}
		return apply(x.data, y.data)
	}}
}

func logic(op pg.BoolExprType, args []*simple) *simple {
	if args == nil || slices.ContainsFunc(args, func(s *simple) bool { return s.oid != pgtype.BoolOID }) {
		return nil
	}
	decisive := op == pg.BoolExprType_OR_EXPR
	return &simple{pgtype.BoolOID, func(params []value) (value, bool) {
		result := booleans[!decisive]
		for _, arg := range args {
			switch v, ok := arg.eval(params); {
			case !ok:
				return v, false
			case v.isNull():
				result = v
			case op == pg.BoolExprType_NOT_EXPR:
				return booleans[!v.isTrue()], true
			case v.isTrue() == decisive:
				return v, true
			}
		}
		return result, true
	}}
}

func coalesce(args []*simple) *simple {
	if args == nil {
		return nil
	}
	oid := args[0].oid
	for _, arg := range args {
		if isNumber(oid) && isNumber(arg.oid) {
			oid = wider(oid, arg.oid)
		} else if arg.oid != oid {
			return nil
		}
	}
	return &simple{oid, func(params []value) (v value, ok bool) {
		for _, arg := range args {
			if v, ok = arg.eval(params); !ok || !v.isNull() {
				break
			}
		}
		v.oid, v.typmod = oid, -1
		return v, ok
	}}
}
