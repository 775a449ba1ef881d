package plan

import (
	"cmp"
	"strconv"
	"sync"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// expr builds an expression from the planner's own SQL, with args for $1, $2 and so on.
func expr(text string, args ...*pg.Node) *pg.Node {
	tree, ok := snippets.Load(text)
	if !ok {
		parsed, err := bind.Expression(text)
		if err != nil {
			panic("plan: bad snippet " + text + ": " + err.Error())
		}
		tree, _ = snippets.LoadOrStore(text, parsed)
	}
	return bind.Substitute(tree.(*pg.Node), args)
}

var snippets sync.Map

// stored parses an expression from the catalog, such as a default.
func (p *planner) stored(text string) *pg.Node {
	tree, err := bind.Expression(text)
	if p.fail(err); err != nil {
		return expr("NULL")
	}
	return tree
}

// cast returns value as the type that typeSQL names.
func (p *planner) cast(value *pg.Node, typeSQL string) *pg.Node {
	typeName := p.typeNames[typeSQL]
	if typeName == nil {
		typeName = p.stored("NULL::" + typeSQL).GetTypeCast().GetTypeName()
		p.typeNames[typeSQL] = typeName
	}
	return castTo(value, typeName)
}

func castTo(value *pg.Node, typeName *pg.TypeName) *pg.Node {
	return &pg.Node{Node: &pg.Node_TypeCast{TypeCast: &pg.TypeCast{Arg: value, TypeName: typeName}}}
}

// null returns a NULL of a column's type. A domain might reject it, so its base type stands in.
func (p *planner) null(c catalog.Column) *pg.Node { return p.cast(expr("NULL"), c.Type.Bare) }

func selectNode(s *pg.SelectStmt) *pg.Node { return &pg.Node{Node: &pg.Node_SelectStmt{SelectStmt: s}} }

// newSelect returns SELECT targets FROM from.
func newSelect(targets []*pg.Node, from ...*pg.Node) *pg.SelectStmt {
	return &pg.SelectStmt{
		TargetList: targets, FromClause: from,
		Op: pg.SetOperation_SETOP_NONE, LimitOption: pg.LimitOption_LIMIT_OPTION_DEFAULT,
	}
}

func unionAll(left, right *pg.SelectStmt) *pg.SelectStmt {
	return &pg.SelectStmt{Op: pg.SetOperation_SETOP_UNION, All: true, Larg: left, Rarg: right, LimitOption: pg.LimitOption_LIMIT_OPTION_DEFAULT}
}

func rangeNode(table *pg.RangeVar) *pg.Node {
	return &pg.Node{Node: &pg.Node_RangeVar{RangeVar: table}}
}

// overwrite makes s, wherever it stands in a tree, a copy of with.
func overwrite(s, with *pg.SelectStmt) {
	proto.Reset(s)
	proto.Merge(s, with)
}

func target(name string, value *pg.Node) *pg.Node {
	return pg.MakeResTargetNodeWithNameAndVal(name, value, -1)
}

func star() []*pg.Node {
	return []*pg.Node{target("", pg.MakeColumnRefNode([]*pg.Node{pg.MakeAStarNode()}, -1))}
}

// starOf returns item.*.
func starOf(item string) *pg.Node {
	return pg.MakeColumnRefNode([]*pg.Node{pg.MakeStrNode(item), pg.MakeAStarNode()}, -1)
}

func integer(n int) *pg.Node { return pg.MakeAConstIntNode(int64(n), -1) }

func subselect(s *pg.Node, name string, columns []string) *pg.Node {
	alias := &pg.Alias{Aliasname: name}
	for _, column := range columns {
		alias.Colnames = append(alias.Colnames, pg.MakeStrNode(column))
	}
	return &pg.Node{Node: &pg.Node_RangeSubselect{RangeSubselect: &pg.RangeSubselect{Subquery: s, Alias: alias}}}
}

func exists(query *pg.SelectStmt) *pg.Node {
	return &pg.Node{Node: &pg.Node_SubLink{SubLink: &pg.SubLink{SubLinkType: pg.SubLinkType_EXISTS_SUBLINK, Subselect: selectNode(query)}}}
}

func scalar(query *pg.SelectStmt) *pg.Node {
	return &pg.Node{Node: &pg.Node_SubLink{SubLink: &pg.SubLink{SubLinkType: pg.SubLinkType_EXPR_SUBLINK, Subselect: selectNode(query)}}}
}

func sortBy(value *pg.Node) []*pg.Node {
	return []*pg.Node{pg.MakeSortByNode(value, pg.SortByDir_SORTBY_DEFAULT, pg.SortByNulls_SORTBY_NULLS_DEFAULT, -1)}
}

// ColumnName returns the name of an input's column.
func ColumnName(i int) string { return "c" + strconv.Itoa(i+1) }

func inputNames(width int) []string {
	names := make([]string, width)
	for i := range names {
		names[i] = ColumnName(i)
	}
	return names
}

// conjuncts splits a condition at its ANDs.
func conjuncts(condition *pg.Node) []*pg.Node {
	if condition == nil {
		return nil
	}
	b := condition.GetBoolExpr()
	if b.GetBoolop() != pg.BoolExprType_AND_EXPR {
		return []*pg.Node{condition}
	}
	var all []*pg.Node
	for _, arg := range b.Args {
		all = append(all, conjuncts(arg)...)
	}
	return all
}

// disjuncts returns the branches of an OR, or nil.
func disjuncts(condition *pg.Node) []*pg.Node {
	if b := condition.GetBoolExpr(); b.GetBoolop() == pg.BoolExprType_OR_EXPR {
		return b.Args
	}
	return nil
}

func combine(op pg.BoolExprType, conditions []*pg.Node) *pg.Node {
	switch len(conditions) {
	case 0:
		return nil
	case 1:
		return conditions[0]
	}
	return pg.MakeBoolExprNode(op, conditions, -1)
}

func and(conditions ...*pg.Node) *pg.Node { return combine(pg.BoolExprType_AND_EXPR, conditions) }

// conditionSlot returns where a statement keeps its WHERE, or a MERGE its ON. It is nil for an INSERT.
func conditionSlot(stmt *pg.Node) **pg.Node {
	switch n := stmt.Node.(type) {
	case *pg.Node_SelectStmt:
		return &n.SelectStmt.WhereClause
	case *pg.Node_UpdateStmt:
		return &n.UpdateStmt.WhereClause
	case *pg.Node_DeleteStmt:
		return &n.DeleteStmt.WhereClause
	case *pg.Node_MergeStmt:
		return &n.MergeStmt.JoinCondition
	}
	return nil
}

// isEquals reports whether an operator's name is PostgreSQL's =.
func isEquals(name []*pg.Node) bool {
	names := bind.Names(name)
	return len(names) == 1 && names[0] == "=" || len(names) == 2 && names[0] == "pg_catalog" && names[1] == "="
}

// equality returns the two sides of a = b.
func equality(condition *pg.Node) (a, b *pg.Node, ok bool) {
	e := condition.GetAExpr()
	if e.GetKind() != pg.A_Expr_Kind_AEXPR_OP || !isEquals(e.Name) || e.Lexpr == nil {
		return nil, nil, false
	}
	return e.Lexpr, e.Rexpr, true
}

// untyped reports whether a value takes its type from where it stands.
func untyped(value *pg.Node) bool {
	return value.GetAConst().GetSval() != nil || value.GetAConst().GetIsnull()
}

// catalogCall returns the name of the function that n calls, if it can be pg_catalog's.
func catalogCall(n *pg.Node) string {
	f := n.GetFuncCall()
	if f == nil || len(f.Funcname) > 1 && f.Funcname[0].GetString_().GetSval() != "pg_catalog" {
		return ""
	}
	return f.Funcname[len(f.Funcname)-1].GetString_().GetSval()
}

func withClause(q *bind.Query) **pg.WithClause {
	switch stmt := q.Node.GetNode().(type) {
	case *pg.Node_InsertStmt:
		return &stmt.InsertStmt.WithClause
	case *pg.Node_UpdateStmt:
		return &stmt.UpdateStmt.WithClause
	case *pg.Node_DeleteStmt:
		return &stmt.DeleteStmt.WithClause
	case *pg.Node_MergeStmt:
		return &stmt.MergeStmt.WithClause
	}
	return &q.Select.WithClause
}

func named(i int, value *pg.Node) *pg.Node { return target("sherd_"+ColumnName(i), value) }

func reference(v bind.Var) *pg.Node { return bind.ColumnRef(v.Item.Name, v.Item.Columns[v.Column]) }

func isIn(value *pg.Node, query *pg.SelectStmt) *pg.Node {
	return &pg.Node{Node: &pg.Node_SubLink{SubLink: &pg.SubLink{
		SubLinkType: pg.SubLinkType_ANY_SUBLINK, Testexpr: sql.Clone(value), Subselect: selectNode(query),
	}}}
}

func selectValues(values, from, conditions []*pg.Node) *pg.SelectStmt {
	query := newSelect(nil, from...)
	for _, value := range values {
		query.TargetList = append(query.TargetList, target("", value))
	}
	query.WhereClause = and(conditions...)
	return query
}

func mergeNode(stmt *pg.MergeStmt) *pg.Node {
	return &pg.Node{Node: &pg.Node_MergeStmt{MergeStmt: stmt}}
}

func uncast(n *pg.Node) *pg.Node { return cmp.Or(n.GetTypeCast().GetArg(), n) }

func isCompound(element *pg.Node) bool {
	return element.GetAConst() == nil && element.GetParamRef() == nil
}

func isString(n *pg.Node) bool { return n.GetAConst().GetSval() != nil }

func holds(tree, part *pg.Node) bool {
	return sql.Contains(tree, func(n *pg.Node) bool { return n == part })
}

func fields(value *pg.Node) []*pg.Node {
	if row := value.GetRowExpr(); row != nil {
		return row.Args
	}
	return []*pg.Node{value}
}
