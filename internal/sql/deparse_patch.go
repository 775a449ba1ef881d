package sql

import (
	"reflect"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// maxTreeDepth is how many nested messages the library's deparser is trusted
// with: it recurses on the C stack without a check.
const maxTreeDepth = 2*MaxDepth + 100

// patcher changes a tree so that the library's deparser, which drops some
// parentheses and quotes, prints it right.
//
// Its tool is the empty name, which no real tree has and which prints as "".
// Once that is cut from the output, a call of "" leaves parentheses, and a name
// qualified by "" is left as it is, having escaped the library's special cases.
type patcher struct {
	undo []func()
}

// setAlias stands for "set" in quotes. It is too long to be a real name.
var setAlias = strings.Repeat("_", maxNameLen) + "set"

// patch reports false when the tree is deeper than maxTreeDepth.
func (p *patcher) patch(tree *pg.Node) bool {
	if tree.GetVariableSetStmt() != nil {
		return true // it holds only constants, in a syntax of their own
	}
	shallow := true
	w := walker{node: func(*pg.Node) bool { return true }, message: func(v reflect.Value, _ *layout, depth int) bool {
		if shallow = shallow && depth <= maxTreeDepth; shallow {
			p.patchOperands(v.Interface())
			p.patchNames(v.Interface())
		}
		return shallow
	}}
	w.walk(reflect.ValueOf(tree), 0)
	return shallow
}

// finish restores the tree and cuts the empty names from its text.
func (p *patcher) finish(text string) string {
	if len(p.undo) == 0 {
		return text
	}
	for _, undo := range slices.Backward(p.undo) {
		undo()
	}
	var out strings.Builder
	out.Grow(len(text))
	copied := 0
	for t := range Tokens(text) {
		switch text[t.Start:t.End] {
		case setAlias:
			out.WriteString(text[copied:t.Start] + `"set"`)
			copied = t.End
		case `""`:
			out.WriteString(text[copied:t.Start])
			if copied = t.End; at(text, copied) == '.' {
				copied++
			}
		}
	}
	out.WriteString(text[copied:])
	return out.String()
}

func replace[T any](p *patcher, field *T, value T) {
	old := *field
	*field = value
	p.undo = append(p.undo, func() { *field = old })
}

func (p *patcher) parenthesize(n *pg.Node) {
	if n.GetNode() == nil {
		return
	}
	call := &pg.FuncCall{
		Funcname:   []*pg.Node{pg.MakeStrNode("")},
		Args:       []*pg.Node{{Node: n.Node}},
		Funcformat: pg.CoercionForm_COERCE_EXPLICIT_CALL,
	}
	old := n.Node
	n.Node = &pg.Node_FuncCall{FuncCall: call}
	p.undo = append(p.undo, func() { n.Node = old })
}

// operands parenthesizes those nodes that could lose a part to a neighbour.
func (p *patcher) operands(nodes ...*pg.Node) {
	for _, n := range nodes {
		if isOperation(n) {
			p.parenthesize(n)
		}
	}
}

// guardedOperands is operands for a place where the library handles the common cases.
func (p *patcher) guardedOperands(nodes ...*pg.Node) {
	for _, n := range nodes {
		switch n.GetNode().(type) {
		case *pg.Node_AExpr, *pg.Node_BoolExpr, *pg.Node_NullTest, *pg.Node_BooleanTest:
		default:
			p.operands(n)
		}
	}
}

// isOperation reports whether n is written with a prefix, infix or postfix operator.
func isOperation(n *pg.Node) bool {
	switch e := n.GetNode().(type) {
	case *pg.Node_BoolExpr, *pg.Node_NullTest, *pg.Node_BooleanTest, *pg.Node_CollateClause, *pg.Node_JsonIsPredicate:
		return true
	case *pg.Node_AExpr:
		return e.AExpr.Kind != pg.A_Expr_Kind_AEXPR_NULLIF
	case *pg.Node_SubLink:
		return e.SubLink.Testexpr != nil
	case *pg.Node_XmlExpr:
		return e.XmlExpr.Op == pg.XmlExprOp_IS_DOCUMENT
	case *pg.Node_FuncCall:
		if e.FuncCall.Funcformat == pg.CoercionForm_COERCE_SQL_SYNTAX {
			name := catalogName(e.FuncCall.Funcname)
			return name == "timezone" || name == "overlaps" || name == "is_normalized"
		}
	}
	return false
}

func (p *patcher) patchOperands(message any) {
	switch m := message.(type) {
	case *pg.A_Expr:
		p.patchOperator(m)
	case *pg.TypeCast:
		p.guardedOperands(m.Arg)
		if m.Arg.GetAConst() != nil && catalogName(m.TypeName.GetNames()) == "bool" {
			p.parenthesize(m.Arg) // or 't'::boolean is printed as true
		}
	case *pg.A_Indirection:
		switch arg := m.Arg.GetNode().(type) {
		case *pg.Node_ParamRef, *pg.Node_AIndirection, *pg.Node_FuncCall, *pg.Node_AExpr, *pg.Node_TypeCast:
		case *pg.Node_ColumnRef:
			if slices.ContainsFunc(arg.ColumnRef.Fields, func(n *pg.Node) bool { return n.GetAStar() != nil }) {
				p.parenthesize(m.Arg)
			}
		default:
			p.parenthesize(m.Arg)
		}
	case *pg.NullTest:
		p.operands(m.Arg)
	case *pg.BooleanTest:
		p.operands(m.Arg)
	case *pg.CollateClause:
		p.operands(m.Arg)
	case *pg.SubLink:
		p.operands(m.Testexpr)
	case *pg.JsonIsPredicate:
		p.operands(m.Expr)
	case *pg.JsonKeyValue:
		p.operands(m.Key)
	case *pg.XmlExpr:
		if m.Op == pg.XmlExprOp_IS_DOCUMENT {
			p.operands(m.Args...)
		}
	case *pg.RangeTableFunc:
		p.parenthesize(m.Docexpr)
		for _, n := range m.Namespaces {
			p.operands(n.GetResTarget().GetVal())
		}
	case *pg.RangeTableFuncCol:
		p.operands(m.Colexpr, m.Coldefexpr)
	case *pg.FuncCall:
		if m.Funcformat == pg.CoercionForm_COERCE_SQL_SYNTAX {
			p.operands(m.Args...)
		}
	case *pg.WindowDef:
		p.operands(m.StartOffset, m.EndOffset)
	case *pg.IndexElem:
		if f := m.Expr.GetFuncCall(); f != nil && (f.Over != nil || f.AggFilter != nil || f.AggWithinGroup) {
			p.parenthesize(m.Expr)
		}
		p.guardedOperands(m.Expr)
	case *pg.Constraint:
		if m.Contype == pg.ConstrType_CONSTR_DEFAULT {
			p.operands(m.RawExpr)
		}
	case *pg.SelectStmt:
		// FETCH FIRST takes only a primary expression, and NULL would be printed as ALL.
		if m.LimitOption == pg.LimitOption_LIMIT_OPTION_WITH_TIES {
			p.parenthesize(m.LimitCount)
		}
	}
}

func (p *patcher) patchOperator(e *pg.A_Expr) {
	switch e.Kind {
	case pg.A_Expr_Kind_AEXPR_NULLIF:
	case pg.A_Expr_Kind_AEXPR_OP, pg.A_Expr_Kind_AEXPR_DISTINCT:
		p.guardedOperands(e.Lexpr, e.Rexpr)
	case pg.A_Expr_Kind_AEXPR_OP_ANY, pg.A_Expr_Kind_AEXPR_OP_ALL, pg.A_Expr_Kind_AEXPR_IN:
		p.operands(e.Lexpr)
	case pg.A_Expr_Kind_AEXPR_SIMILAR:
		p.operands(e.Lexpr)
		p.operands(e.Rexpr.GetFuncCall().GetArgs()...)
	default:
		p.operands(e.Lexpr, e.Rexpr)
		p.operands(e.Rexpr.GetList().GetItems()...) // the bounds of BETWEEN
	}
}

func (p *patcher) patchNames(message any) {
	switch m := message.(type) {
	case *pg.TypeName:
		if name := catalogName(m.Names); name != "" && !hasKeywordSpelling(name, m.Typmods) {
			p.spellOut(&m.Names)
		}
	case *pg.FuncCall:
		if m.Funcformat != pg.CoercionForm_COERCE_SQL_SYNTAX && catalogName(m.Funcname) == "overlay" {
			p.spellOut(&m.Funcname)
		}
	case *pg.WindowDef:
		p.quote(&m.Name)
	case *pg.NamedArgExpr:
		p.quote(&m.Name)
	case *pg.RangeVar:
		// The library omits AS, without which UPDATE cannot have this alias.
		if m.Alias.GetAliasname() == "set" {
			replace(p, &m.Alias.Aliasname, setAlias)
		}
	case *pg.JoinExpr:
		if m.JoinUsingAlias != nil {
			p.quote(&m.JoinUsingAlias.Aliasname)
		}
	}
}

func (p *patcher) spellOut(name *[]*pg.Node) {
	replace(p, name, append([]*pg.Node{pg.MakeStrNode("")}, *name...))
}

// quote is for a name that the library prints bare.
func (p *patcher) quote(name *string) {
	if *name != "" {
		replace(p, name, QuoteIdent(*name))
	}
}

// catalogName returns x for pg_catalog.x, and "" for any other name.
func catalogName(name []*pg.Node) string {
	if len(name) != 2 || name[0].GetString_().GetSval() != "pg_catalog" {
		return ""
	}
	return name[1].GetString_().GetSval()
}

// hasKeywordSpelling reports whether the SQL keywords that the library prints
// for a pg_catalog type mean that type with these modifiers.
func hasKeywordSpelling(name string, typmods []*pg.Node) bool {
	sized := len(typmods) == 1 && typmods[0].GetAConst().GetIval() != nil && typmods[0].GetAConst().GetIval().Ival >= 0
	switch name {
	case "numeric":
		return true
	case "bool", "int2", "int4", "int8", "float4", "float8", "interval":
		return len(typmods) == 0
	case "varchar", "time", "timetz", "timestamp", "timestamptz":
		return len(typmods) == 0 || sized
	case "bpchar":
		return sized
	}
	return false
}
