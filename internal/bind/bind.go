package bind

import (
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/pgerr"
)

// Bind resolves the names in a SELECT, INSERT, UPDATE, DELETE, MERGE or CALL.
func Bind(stmt *pg.Node, c Catalog) (*Tree, error) {
	b := &binder{catalog: c, tree: &Tree{
		vars: map[*pg.ColumnRef]Var{}, calls: map[*pg.Node]call{}, subqueries: map[*pg.SubLink]*Query{}, jsonQueries: map[*pg.Node]*Query{},
	}}
	b.tree.Root = b.statement(stmt, &scope{})
	return b.tree, b.err
}

// binder keeps its first failure and goes on with what it has, so that only Bind checks.
type binder struct {
	catalog Catalog
	tree    *Tree
	err     error
}

func (b *binder) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

// level starts a query under outer, and returns the scope of its own names.
func (b *binder) level(node *pg.Node, outer *scope) *scope {
	q := &Query{Parent: outer.query, Node: node, View: outer.view}
	b.tree.Queries = append(b.tree.Queries, q)
	return &scope{outer: outer, query: q, view: outer.view}
}

func (b *binder) statement(node *pg.Node, outer *scope) *Query {
	s := b.level(node, outer)
	switch stmt := node.Node.(type) {
	case *pg.Node_SelectStmt:
		b.selectStmt(stmt.SelectStmt, s)
	case *pg.Node_InsertStmt:
		b.insert(stmt.InsertStmt, s)
	case *pg.Node_UpdateStmt:
		u := stmt.UpdateStmt
		b.modify(s, u.WithClause, u.Relation, u.FromClause, u.WhereClause)
		b.expressions(s, u.TargetList...)
		b.returning(s, u.ReturningList)
	case *pg.Node_DeleteStmt:
		d := stmt.DeleteStmt
		b.modify(s, d.WithClause, d.Relation, d.UsingClause, d.WhereClause)
		b.returning(s, d.ReturningList)
	case *pg.Node_MergeStmt:
		b.merge(stmt.MergeStmt, s)
	case *pg.Node_CallStmt:
		s.query.Call = &pg.Node{Node: &pg.Node_FuncCall{FuncCall: stmt.CallStmt.Funccall}}
		b.expressions(s, s.query.Call)
	default:
		b.fail(pgerr.Unsupported("this kind of statement cannot be planned"))
	}
	return s.query
}

func (b *binder) selectStmt(stmt *pg.SelectStmt, s *scope) {
	q := s.query
	q.Select = stmt
	b.with(stmt.WithClause, s)
	switch {
	case stmt.Larg != nil:
		left := b.level(nil, s)
		q.Left = left.query
		b.selectStmt(stmt.Larg, left)
		for _, o := range q.Left.Outputs {
			q.Outputs = append(q.Outputs, Output{Name: o.Name})
		}
		q.Open = q.Left.Open
		right := b.level(nil, s)
		q.Right = right.query
		b.selectStmt(stmt.Rarg, right)
	case len(stmt.ValuesLists) > 0:
		b.values(stmt, s)
	default:
		b.from(s, stmt.FromClause)
		q.Where = stmt.WhereClause
		b.filter(s, q.Where)
		b.outputs(s, stmt.TargetList)
		for _, item := range stmt.GroupClause {
			b.groupItem(s, item)
		}
		q.Unclear = q.Unclear || q.GroupingSets && slices.ContainsFunc(q.GroupBy, func(k Key) bool { return b.tree.mayBeAlias(k.Expr) })
		q.Aggregated = q.Aggregated || len(stmt.GroupClause) > 0 || stmt.HavingClause != nil
		b.expressions(s, stmt.HavingClause)
		b.expressions(s, stmt.WindowClause...)
		for _, item := range stmt.DistinctClause {
			if item.GetNode() != nil {
				q.DistinctOn = append(q.DistinctOn, b.key(s, item))
			}
		}
	}
	for _, item := range stmt.SortClause {
		q.OrderBy = append(q.OrderBy, b.key(s, item.GetSortBy().Node))
	}
	b.expressions(s, stmt.LimitCount, stmt.LimitOffset)
	for level := q; level != nil && len(stmt.LockingClause) > 0; level = level.Parent {
		level.Locks = true
	}
}

func (b *binder) values(stmt *pg.SelectStmt, s *scope) {
	b.expressions(s, stmt.ValuesLists...)
	for i, cell := range stmt.ValuesLists[0].GetList().Items {
		s.query.Outputs = append(s.query.Outputs, Output{Name: "column" + strconv.Itoa(i+1)})
		s.query.Open = s.query.Open || Expands(cell)
	}
}

func (b *binder) groupItem(s *scope, item *pg.Node) {
	var members []*pg.Node
	if set := item.GetGroupingSet(); set != nil {
		s.query.GroupingSets, members = true, set.Content
	} else if row := item.GetRowExpr(); row.GetRowFormat() == pg.CoercionForm_COERCE_IMPLICIT_CAST {
		members = row.Args
	} else {
		// Here, unlike in ORDER BY, an input column hides an output of the same name.
		key := Key{Node: item, Output: -1, Expr: item}
		if name, bare := bareName(item); bare && s.column(name).Item != nil {
			b.expressions(s, item)
		} else {
			s.query.Unclear = s.query.Unclear || bare && s.open() != nil
			key = b.key(s, item)
		}
		s.query.GroupBy = append(s.query.GroupBy, key)
	}
	for _, member := range members {
		b.groupItem(s, member)
	}
}

// mayBeAlias reports whether expr has a column of USING that, for want of its types, is not known
// to be one side's or a column of its own. Grouping sets can tell the two apart.
func (t *Tree) mayBeAlias(expr *pg.Node) bool {
	return slices.ContainsFunc(t.Inspect(expr).Vars, func(v Var) bool { return v.Item.Kind == Join && v.Definition() == nil })
}

// key binds an item that may be an output's position or name.
func (b *binder) key(s *scope, item *pg.Node) Key {
	q := s.query
	key := Key{Node: item, Output: -1}
	name, bare := bareName(item)
	if position := item.GetAConst().GetIval(); position != nil {
		key.Output = int(position.Ival) - 1
	} else if bare {
		key.Output = slices.IndexFunc(q.Outputs, func(o Output) bool { return o.Name == name })
	}
	switch {
	case key.Output < 0:
		b.expressions(s, item)
		key.Expr = item
	case !q.Open && key.Output < len(q.Outputs):
		key.Expr = q.Outputs[key.Output].Expr
	}
	return key
}

func (b *binder) with(clause *pg.WithClause, s *scope) {
	for _, node := range clause.GetCtes() {
		cte := &CTE{Def: node.GetCommonTableExpr(), Owner: s.query}
		cte.scope = &scope{outer: s.outer, query: s.query, view: s.view, ctes: s.ctes}
		s.ctes = append(slices.Clip(s.ctes), cte)
	}
	s.query.CTEs = s.ctes
	for _, cte := range s.ctes {
		if clause.Recursive {
			cte.scope.ctes = s.ctes
		}
	}
	for _, cte := range s.ctes {
		b.cte(cte)
	}
}

func (b *binder) cte(cte *CTE) {
	if cte.Query != nil {
		return
	}
	cte.binding = true
	if stmt := cte.Def.Ctequery.GetSelectStmt(); stmt != nil {
		s := b.level(cte.Def.Ctequery, cte.scope)
		cte.Query = s.query // a recursive reference needs it early
		b.selectStmt(stmt, s)
	} else {
		cte.Query = b.statement(cte.Def.Ctequery, cte.scope)
	}
	cte.binding = false
}

func (b *binder) target(s *scope, name *pg.RangeVar) *Item {
	item := &Item{Query: s.query, Range: name}
	b.relation(s, item)
	s.query.Target = item
	// A write through a view sets off the code of the views and tables under it.
	written := []*Item{item}
	if item.Sub != nil {
		written = append(written, item.Sub.Tables...)
	}
	for level := item.Sub; level != nil && len(level.From) == 1 && level.From[0].Relation != nil; level = level.From[0].Sub {
		written = append(written, level.From[0])
	}
	for _, w := range written {
		b.addCode(s, w.Relation.WriteCode)
	}
	return item
}

func (b *binder) addCode(s *scope, sources []string) {
	for _, source := range sources {
		effects, err := b.catalog.Code(source)
		b.fail(err)
		s.query.addEffects(effects)
	}
}

func (b *binder) insert(stmt *pg.InsertStmt, s *scope) {
	b.with(stmt.WithClause, s)
	target := b.target(s, stmt.Relation)
	if stmt.SelectStmt != nil {
		s.query.Source = b.statement(stmt.SelectStmt, s)
	}
	s.names = []entry{{target, true, true}}
	b.expressions(s, stmt.Cols...)
	if conflict := stmt.OnConflictClause; conflict != nil {
		excluded := &Item{Kind: Function, Query: s.query, Name: "excluded", Columns: target.Columns, Used: map[int]bool{}}
		inner := s.with(append(slices.Clip(s.names), entry{excluded, true, false}))
		b.expressions(inner, conflict.TargetList...)
		b.expressions(inner, conflict.WhereClause)
	}
	b.returning(s, stmt.ReturningList)
}

func (b *binder) modify(s *scope, with *pg.WithClause, name *pg.RangeVar, from []*pg.Node, where *pg.Node) {
	b.with(with, s)
	target := b.target(s, name)
	s.query.From, s.names = []*Item{target}, []entry{{target, true, true}}
	b.from(s, from)
	s.query.Where = where
	b.filter(s, where)
}

// merge leaves Where nil: the join condition drops no rows.
func (b *binder) merge(stmt *pg.MergeStmt, s *scope) {
	b.modify(s, stmt.WithClause, stmt.Relation, []*pg.Node{stmt.SourceRelation}, nil)
	b.filter(s, stmt.JoinCondition)
	for _, clause := range stmt.MergeWhenClauses {
		switch clause.GetMergeWhenClause().MatchKind {
		case pg.MergeMatchKind_MERGE_WHEN_NOT_MATCHED_BY_TARGET:
			b.expressions(s.with(s.names[1:]), clause)
		case pg.MergeMatchKind_MERGE_WHEN_NOT_MATCHED_BY_SOURCE:
			b.expressions(s.with(s.names[:1]), clause)
		default:
			b.expressions(s, clause)
		}
	}
	b.returning(s.with(append(slices.Clone(s.names[1:]), s.names[0])), stmt.ReturningList) // * lists the source first
}

func (q *Query) addEffects(effects catalog.Effects) {
	for ; q != nil; q = q.Parent {
		q.Effects.Add(effects)
	}
}

func (q *Query) addTables(tables ...*Item) {
	for ; q != nil; q = q.Parent {
		q.Tables = append(q.Tables, tables...)
	}
}

// correlate records a reference from q to something that belongs to owner.
func (q *Query) correlate(owner *Query) {
	for ; q != nil && q != owner; q = q.Parent {
		q.Correlated = true
	}
}
