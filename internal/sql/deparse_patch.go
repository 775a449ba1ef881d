package sql

import (
	"reflect"
	"slices"
	"strconv"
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
	// texts has what is to replace some tokens of the output.
	texts map[string]string
}

// overlong begins names that are too long to be real, and that the library quotes.
var overlong = strings.Repeat("X", maxNameLen)

// bareCall names a call that leaves only its argument, without the parentheses.
var bareCall = overlong + "call"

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

// finish restores the tree and takes the made-up names out of its text.
func (p *patcher) finish(text string) string {
	if len(p.undo) == 0 {
		return text
	}
	for _, undo := range slices.Backward(p.undo) {
		undo()
	}
	var out strings.Builder
	out.Grow(len(text))
	copied, depth := 0, 0
	var bare []int // the depths outside the bare calls that are open
	for t := range Tokens(text) {
		token := text[t.Start:t.End]
		switch depth += Nesting(token); {
		case t.Kind == QuotedIdent && token[1:len(token)-1] == bareCall:
			out.WriteString(text[copied:t.Start])
			copied, bare = t.End+len("("), append(bare, depth)
		case token == ")" && len(bare) > 0 && bare[len(bare)-1] == depth:
			out.WriteString(text[copied:t.Start])
			copied, bare = t.End, bare[:len(bare)-1]
		case t.Kind == QuotedIdent && p.texts[token] != "":
			out.WriteString(text[copied:t.Start] + p.texts[token])
			copied = t.End
		case token == `""`:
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

// printAs has text printed in the place of a name.
func (p *patcher) printAs(name *string, text string) {
	if p.texts == nil {
		p.texts = map[string]string{}
	}
	replace(p, name, overlong+strconv.Itoa(len(p.texts)))
	p.texts[`"`+*name+`"`] = text
}

func (p *patcher) parenthesize(n *pg.Node) { p.wrap(n, "") }

// wrap makes n the argument of a call.
func (p *patcher) wrap(n *pg.Node, function string) {
	if n.GetNode() == nil {
		return
	}
	call := &pg.FuncCall{
		Funcname:   []*pg.Node{pg.MakeStrNode(function)},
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
		case *pg.Node_ParamRef:
			// A number may take its place, and would take in the dot.
			if len(m.Indirection) > 0 && m.Indirection[0].GetString_() != nil {
				p.parenthesize(m.Arg)
			}
		case *pg.Node_AIndirection, *pg.Node_FuncCall, *pg.Node_AExpr, *pg.Node_TypeCast:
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
	case *pg.RangeFunction:
		// The library prints nothing here for NULLIF and the JSON functions.
		for _, n := range m.Functions {
			if call := n.GetList().Items[0]; call.GetFuncCall() == nil && call.GetTypeCast() == nil {
				p.wrap(call, bareCall)
			}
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
			p.printAs(&m.Alias.Aliasname, `"set"`)
		}
	case *pg.CreateStmt:
		// The library leaves no space before the next clause.
		if m.AccessMethod != "" && (m.Options != nil || m.Tablespacename != "" || m.Oncommit != pg.OnCommitAction_ONCOMMIT_NOOP) {
			p.printAs(&m.AccessMethod, QuoteIdent(m.AccessMethod)+" ")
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
