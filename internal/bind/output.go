package bind

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// outputs binds a select list or a RETURNING list.
func (b *binder) outputs(s *scope, targets []*pg.Node) {
	q := s.query
	for _, node := range targets {
		target := node.GetResTarget()
		if Expands(target.Val) {
			b.star(s, target.Val)
			continue
		}
		b.expressions(s, target.Val)
		q.Outputs = append(q.Outputs, Output{
			Name: cmp.Or(target.Name, b.tree.outputName(target.Val)), Expr: target.Val, Var: b.tree.Var(target.Val),
		})
	}
	q.Unclear = q.Unclear || q.Open
}

// returning binds a RETURNING list. From PostgreSQL 18 on, it also sees the target's row as old and as new.
func (b *binder) returning(s *scope, targets []*pg.Node) {
	names := slices.Clip(s.names)
	for _, name := range []string{"old", "new"} {
		if !slices.ContainsFunc(s.names, func(e entry) bool { return e.byName && e.item.Name == name }) {
			row := &Item{Kind: Function, Version: true, Query: s.query, Name: name, Columns: s.query.Target.Columns, Used: map[int]bool{}}
			names = append(names, entry{row, true, false})
		}
	}
	b.outputs(s.with(names), targets)
}

// Expands reports whether expr ends in a star.
func Expands(expr *pg.Node) bool {
	parts := expr.GetColumnRef().GetFields()
	if parts == nil {
		parts = expr.GetAIndirection().GetIndirection()
	}
	return len(parts) > 0 && parts[len(parts)-1].GetAStar() != nil
}

func (b *binder) star(s *scope, expr *pg.Node) {
	names := Names(expr.GetColumnRef().GetFields())
	switch len(names) {
	case 0:
		b.expressions(s, expr)
		s.query.Open = true
	case 1:
		for _, e := range s.names {
			if e.byColumn {
				b.expand(s, e.item)
			}
		}
	default:
		if item := s.qualifier(names); item != nil {
			b.expand(s, item)
		}
	}
}

func (b *binder) expand(s *scope, item *Item) {
	q := s.query
	item.useAll()
	q.correlate(item.Query)
	q.Open = q.Open || item.Open
	for i, name := range item.Columns {
		o := Output{Name: name, Var: item.at(i)}
		if o.Expr = s.spell(item, i); o.Expr != nil {
			b.tree.vars[o.Expr.GetColumnRef()] = o.Var
		}
		q.Unclear = q.Unclear || o.Expr == nil
		q.Outputs = append(q.Outputs, o)
	}
}

// spell returns a reference that means column i of item and nothing else, or nil.
func (s *scope) spell(item *Item, i int) *pg.Node {
	name := item.Columns[i]
	if item.Name != "" && s.item("", item.Name) == item && count(item.Columns, name) == 1 {
		return ColumnRef(item.Name, name)
	}
	if v := item.at(i); v.Item != item && v.Plain() {
		return s.spell(v.Item, v.Column)
	}
	visible := 0
	for _, e := range s.names {
		if e.byColumn {
			visible += count(e.item.Columns, name)
		}
	}
	if visible != 1 || s.column(name) != item.at(i) {
		return nil
	}
	return ColumnRef("", name)
}

func count(names []string, name string) (n int) {
	for _, other := range names {
		if other == name {
			n++
		}
	}
	return n
}

// OutputName returns the name that PostgreSQL gives an output that has no alias.
func OutputName(expr *pg.Node) string { return (&Tree{}).outputName(expr) }

func (t *Tree) outputName(expr *pg.Node) string {
	name, _ := t.figureName(expr)
	return cmp.Or(name, "?column?")
}

// figureName also says whether the name is firm, or yields to that of an enclosing cast.
func (t *Tree) figureName(expr *pg.Node) (name string, firm bool) {
	switch n := expr.GetNode().(type) {
	case *pg.Node_ColumnRef:
		return lastName(n.ColumnRef.Fields), true
	case *pg.Node_AIndirection:
		if name := lastName(n.AIndirection.Indirection); name != "" {
			return name, true
		}
		return t.figureName(n.AIndirection.Arg)
	case *pg.Node_FuncCall:
		return lastName(n.FuncCall.Funcname), true
	case *pg.Node_CollateClause:
		return t.figureName(n.CollateClause.Arg)
	case *pg.Node_TypeCast:
		if name, firm := t.figureName(n.TypeCast.Arg); firm {
			return name, true
		}
		return lastName(n.TypeCast.TypeName.Names), false
	case *pg.Node_CaseExpr:
		if name, firm := t.figureName(n.CaseExpr.Defresult); firm {
			return name, true
		}
		return "case", false
	case *pg.Node_SubLink:
		name = t.sublinkName(n.SubLink)
	default:
		name = keywordName(expr)
	}
	return name, name != ""
}

func (t *Tree) sublinkName(link *pg.SubLink) string {
	switch link.SubLinkType {
	case pg.SubLinkType_EXISTS_SUBLINK:
		return "exists"
	case pg.SubLinkType_ARRAY_SUBLINK:
		return "array"
	case pg.SubLinkType_EXPR_SUBLINK:
		if q := t.subqueries[link]; q != nil && len(q.Outputs) > 0 {
			return q.Outputs[0].Name
		}
	default:
	}
	return ""
}

// keywordName names the constructs that are written like a call of a keyword.
func keywordName(expr *pg.Node) string {
	enum := func(value fmt.Stringer, prefix, suffix string) string {
		return strings.ToLower(strings.TrimSuffix(strings.TrimPrefix(value.String(), prefix), suffix))
	}
	switch n := expr.GetNode().(type) {
	case *pg.Node_AExpr:
		if n.AExpr.Kind == pg.A_Expr_Kind_AEXPR_NULLIF {
			return "nullif"
		}
	case *pg.Node_GroupingFunc:
		return "grouping"
	case *pg.Node_AArrayExpr:
		return "array"
	case *pg.Node_RowExpr:
		return "row"
	case *pg.Node_CoalesceExpr:
		return "coalesce"
	case *pg.Node_MinMaxExpr:
		return enum(n.MinMaxExpr.Op, "IS_", "")
	case *pg.Node_SqlvalueFunction:
		return enum(n.SqlvalueFunction.Op, "SVFOP_", "_N")
	case *pg.Node_XmlExpr:
		return enum(n.XmlExpr.Op, "IS_", "")
	case *pg.Node_JsonFuncExpr:
		return enum(n.JsonFuncExpr.Op, "", "_OP")
	case *pg.Node_XmlSerialize:
		return "xmlserialize"
	case *pg.Node_MergeSupportFunc:
		return "merge_action"
	case *pg.Node_JsonParseExpr:
		return "json"
	case *pg.Node_JsonScalarExpr:
		return "json_scalar"
	case *pg.Node_JsonSerializeExpr:
		return "json_serialize"
	case *pg.Node_JsonObjectConstructor:
		return "json_object"
	case *pg.Node_JsonArrayConstructor, *pg.Node_JsonArrayQueryConstructor:
		return "json_array"
	case *pg.Node_JsonObjectAgg:
		return "json_objectagg"
	case *pg.Node_JsonArrayAgg:
		return "json_arrayagg"
	}
	return ""
}

func lastName(parts []*pg.Node) string {
	for _, part := range slices.Backward(parts) {
		if s := part.GetString_(); s != nil {
			return s.Sval
		}
	}
	return ""
}
