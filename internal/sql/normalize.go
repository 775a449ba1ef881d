package sql

import (
	"math"
	"reflect"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// normalize rewrites in place the differences that do not change a tree's
// meaning, to the form that the grammar gives. With plainCalls, special syntax
// such as EXTRACT(.. FROM ..) becomes the pg_catalog call that it stands for.
func normalize(tree *pg.Node, plainCalls bool) {
	w := walker{node: normalizeNode, message: func(v reflect.Value, l *layout, depth int) bool {
		for _, i := range l.enums {
			// Zero is protobuf's "undefined", and one is the zero of the C enum.
			if f := v.Elem().Field(i); f.Int() == 0 {
				f.SetInt(1)
			}
		}
		normalizeMessage(v.Interface(), plainCalls)
		return depth <= maxTreeDepth // a deeper tree is refused anyway
	}}
	w.walk(reflect.ValueOf(tree), 0)
}

func normalizeNode(n *pg.Node) bool {
	for e := n.GetBoolExpr(); e != nil && e.Boolop != pg.BoolExprType_NOT_EXPR; e = n.GetBoolExpr() {
		if e.Args = appendFlattened(nil, e); len(e.Args) != 1 {
			break
		}
		n.Node = e.Args[0].GetNode()
	}
	foldMinus(n)
	return true
}

func appendFlattened(args []*pg.Node, e *pg.BoolExpr) []*pg.Node {
	for _, arg := range e.Args {
		if inner := arg.GetBoolExpr(); inner != nil && inner.Boolop == e.Boolop {
			args = appendFlattened(args, inner)
		} else {
			args = append(args, arg)
		}
	}
	return args
}

// foldMinus moves minus signs into the number that they precede.
func foldMinus(n *pg.Node) {
	operand, negative := n, false
	for range MaxDepth {
		e := operand.GetAExpr()
		if e == nil || e.Lexpr != nil || len(e.Name) != 1 || e.Name[0].GetString_().GetSval() != "-" {
			break
		}
		operand, negative = e.Rexpr, !negative
	}
	c := operand.GetAConst()
	var number string
	switch {
	case c.GetFval() != nil:
		number = c.GetFval().Fval
	case c.GetIval() != nil && (operand != n || c.GetIval().Ival == math.MinInt32):
		number = strconv.Itoa(int(c.GetIval().Ival))
	default:
		return
	}
	if negative {
		number = strings.TrimPrefix("-"+number, "--")
	}
	// The grammar reads the digits before the sign, so the least int4 is a Float.
	if i, err := strconv.ParseInt(number, 10, 32); err == nil && i != math.MinInt32 {
		c.Val = &pg.A_Const_Ival{Ival: &pg.Integer{Ival: int32(i)}}
	} else {
		c.Val = &pg.A_Const_Fval{Fval: &pg.Float{Fval: number}}
	}
	n.Node = operand.Node
}

func normalizeMessage(message any, plainCalls bool) {
	switch m := message.(type) {
	case *pg.SelectStmt:
		if m.LimitCount == nil && m.LimitOffset == nil {
			m.LimitOption = pg.LimitOption_LIMIT_OPTION_DEFAULT
		} else if m.LimitOption == pg.LimitOption_LIMIT_OPTION_DEFAULT {
			m.LimitOption = pg.LimitOption_LIMIT_OPTION_COUNT
		}
		m.GroupDistinct = m.GroupDistinct && len(m.GroupClause) > 0
	case *pg.FuncCall:
		if plainCalls || m.Funcformat != pg.CoercionForm_COERCE_SQL_SYNTAX {
			m.Funcformat = pg.CoercionForm_COERCE_EXPLICIT_CALL
		}
	case *pg.RowExpr:
		if len(m.Args) < 2 || m.RowFormat != pg.CoercionForm_COERCE_IMPLICIT_CAST {
			m.RowFormat = pg.CoercionForm_COERCE_EXPLICIT_CALL
		}
	case *pg.XmlExpr:
		// PRESERVE WHITESPACE, which the library drops, has no effect on the value.
		if plainCalls && m.Op == pg.XmlExprOp_IS_XMLPARSE && len(m.Args) == 2 {
			m.Args[1] = &pg.Node{Node: &pg.Node_AConst{AConst: &pg.A_Const{Val: &pg.A_Const_Boolval{Boolval: &pg.Boolean{}}}}}
		}
	case *pg.JsonTable:
		m.Lateral = false // it is lateral anyway, and the library drops the word
	case *pg.TableLikeClause:
		if m.Options != math.MaxInt32 {
			m.Options &= likeOptions
		}
	case *pg.CopyStmt:
		for _, n := range m.Options {
			if o := n.GetDefElem(); (o.Defname == "header" || o.Defname == "freeze") && switchesOn(o.Arg) {
				o.Arg = &pg.Node{Node: &pg.Node_Boolean{Boolean: &pg.Boolean{Boolval: true}}}
			}
		}
	case *pg.RangeVar:
		if m.Relpersistence == "" {
			m.Relpersistence = "p"
		}
	case *pg.TypeName:
		if m.Typemod == 0 {
			m.Typemod = -1
		}
	case *pg.WindowDef:
		if m.FrameOptions == 0 {
			m.FrameOptions = defaultFrame
		}
	}
}

// switchesOn reports whether the argument of an option is some spelling of true.
func switchesOn(arg *pg.Node) bool {
	word := arg.GetString_().GetSval()
	return arg.GetNode() == nil || arg.GetInteger().GetIval() == 1 || strings.EqualFold(word, "true") || strings.EqualFold(word, "on")
}

// likeOptions has the bits of INCLUDING ALL that stand for something.
const likeOptions = 1<<9 - 1

// defaultFrame is FRAMEOPTION_DEFAULTS: RANGE from UNBOUNDED PRECEDING to CURRENT ROW.
const defaultFrame = 0x2 | 0x20 | 0x400
