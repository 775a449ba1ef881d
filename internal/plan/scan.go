package plan

import (
	"maps"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// scan reads as little of a FROM item as its statement needs.
type scan struct {
	query *pg.SelectStmt
	// columns holds the item's columns that it returns. System columns follow them.
	columns []int
	// applied holds the statement's conditions that the scan leaves nothing to do.
	applied []*pg.Node
}

func (p *planner) scan(tree *bind.Tree, pins *pinner, item *bind.Item) scan {
	s := scan{query: newSelect(nil, sql.Clone(item.Node))}
	if item.Relation == nil {
		s.query.TargetList = star()
		return s
	}
	if slices.ContainsFunc(tree.Inspect(item.Node).Vars, func(v bind.Var) bool { return under(item.Query, v.Item.Query) }) {
		p.fail(pgerr.Unsupported("cannot sample %q across nodes by a column of another row", item.Name).WithHint("Give TABLESAMPLE constants or parameters."))
	}
	var filters []*pg.Node
	for _, condition := range conditionsOn(item) {
		if item.Query.Correlated && failsOnValues(tree, condition) {
			continue // it might fail on a row that no outer row asks for
		}
		if filter, whole := restriction(tree, item, condition); filter != nil {
			if filters = append(filters, filter); whole {
				s.applied = append(s.applied, condition)
			}
		}
	}
	used := stillUsed(tree, item, s.applied)
	for column, name := range item.Columns {
		if used[column] {
			s.columns = append(s.columns, column)
			s.query.TargetList = append(s.query.TargetList, target("", bind.ColumnRef(item.Name, name)))
			filters = append(filters, pinFilter(pins, bind.Var{Item: item, Column: column})...)
		}
	}
	for _, name := range item.System {
		value := bind.ColumnRef(item.Name, name)
		if name == "tableoid" {
			value = expr("$1::pg_catalog.regclass", value) // travels as a name
		}
		s.query.TargetList = append(s.query.TargetList, target(name, value))
	}
	if p.options.Skip&(Scatter|Staged) == 0 && item.Kind == bind.Table {
		filters = append(filters, reducers(tree, item, nil)...)
		if onlyExistenceMatters(item) && len(s.columns) == 1 && len(item.System) == 0 && isIntegerVar(bind.Var{Item: item, Column: s.columns[0]}) {
			s.query.DistinctClause = []*pg.Node{{}}
		}
	}
	s.query.WhereClause = and(filters...)
	return s
}

// conditionsOn returns the conditions that a row of item must meet to count at all.
func conditionsOn(item *bind.Item) []*pg.Node {
	var conditions []*pg.Node
	for ; item.Parent != nil; item = item.Parent {
		join := item.Parent
		if kind := join.Join.Jointype; kind == pg.JoinType_JOIN_INNER || kind != pg.JoinType_JOIN_FULL && !join.Preserves(item) {
			conditions = append(conditions, conjuncts(join.Join.Quals)...)
		}
		if !join.Preserves(item) {
			return conditions
		}
	}
	return append(conditions, conjuncts(item.Query.Where)...)
}

// ownFilters returns what conditions demand of item alone.
func ownFilters(tree *bind.Tree, item *bind.Item, conditions []*pg.Node) (filters []*pg.Node) {
	for _, condition := range conditions {
		if filter, _ := restriction(tree, item, condition); filter != nil {
			filters = append(filters, filter)
		}
	}
	return filters
}

// restriction returns what a condition demands of item alone, if anything, and
// whether that is the whole condition.
func restriction(tree *bind.Tree, item *bind.Item, condition *pg.Node) (filter *pg.Node, whole bool) {
	facts := tree.Inspect(condition)
	foreign := slices.ContainsFunc(facts.Vars, func(v bind.Var) bool { return v.Item != item })
	if !foreign && len(facts.Vars) > 0 && len(facts.Subqueries) == 0 && !facts.Unbound && !facts.Aggregate &&
		!facts.Has(catalog.Volatile|catalog.UsesHome) {
		return bind.Rewrite(condition, func(n *pg.Node) *pg.Node {
			if v := tree.Var(n); v.Item != nil {
				return bind.ColumnRef(item.Name, item.Columns[v.Column])
			}
			return nil
		}), true
	}
	var branches []*pg.Node
	for _, branch := range disjuncts(condition) {
		parts := ownFilters(tree, item, conjuncts(branch))
		if parts == nil {
			return nil, false
		}
		branches = append(branches, and(parts...))
	}
	return combine(pg.BoolExprType_OR_EXPR, branches), false
}

// stillUsed returns the columns of item that are needed beyond the applied conditions.
func stillUsed(tree *bind.Tree, item *bind.Item, applied []*pg.Node) map[int]bool {
	used := maps.Clone(item.Used)
	if item.Starred {
		return used
	}
	counts := map[bind.Var]int{}
	for _, v := range tree.Inspect(tree.Root.Node).Vars {
		counts[v]++
	}
	for join := item.Parent; join != nil; join = join.Parent {
		for _, pair := range join.Using {
			counts[pair[0]]++
			counts[pair[1]]++
		}
	}
	for _, condition := range applied {
		for _, v := range tree.Inspect(condition).Vars {
			counts[v]--
			used[v.Column] = counts[v] > 0 || item.Query.Unclear
		}
	}
	return used
}

// pinFilter restates, for a scan, constants that reach a column through joins.
func pinFilter(pins *pinner, v bind.Var) []*pg.Node {
	if _, own := pins.outputs[v.Item.Sub][v.Column]; own {
		return nil // what a subquery promises of its output leaves room for NULL
	}
	pinned, _ := pins.column(v)
	var alternatives []*pg.Node
	column, lists := reference(v), map[*pg.A_Expr]bool{}
	for _, value := range pinned.values {
		if pins.tree.Inspect(value.expr).Has(catalog.UsesHome) || pinned.typ.Base != v.Definition().Type.Base {
			return nil
		}
		// Each keeps its form, which decides the type that it is compared as.
		switch list := value.list; {
		case value.array:
			alternatives = append(alternatives, expr("$1 = ANY ($2)", column, value.expr))
		case list == nil:
			alternatives = append(alternatives, expr("$1 = $2", column, value.expr))
		case !lists[list]:
			alternatives, lists[list] = append(alternatives, pg.MakeAExprNode(list.Kind, list.Name, column, list.Rexpr, -1)), true
		}
	}
	return conjuncts(combine(pg.BoolExprType_OR_EXPR, alternatives))
}

// stageItem makes an input of a table, a view or a function. What replaces the item
// has its name and all its columns, the unused ones as NULLs.
func (p *planner) stageItem(tree *bind.Tree, pins *pinner, o obstacle) (edit func()) {
	item := o.item
	// A star would take in the system columns of what stands in for the item.
	starred := len(item.System) > 0 && item.Starred
	if item.CTE != nil || item.Query.View != nil || starred && !canSpellOutStars(tree, item) {
		p.fail(pgerr.Unsupported("%q cannot be read across nodes in this position", item.Name).WithHint(routeHint))
		return func() {}
	}
	s := p.scan(tree, pins, item)
	if item.Relation == nil {
		in := p.input(selectNode(s.query), nil, nil, 0)
		return func() {
			p.detachCall(tree, item, in.Columns)
			item.Node.Node = subselect(selectNode(newSelect(star(), in.from(rowsAlias))), item.Name, catalog.ColumnNames(in.Columns)).Node
		}
	}
	s.query.LockingClause = p.locksOn(item)
	var columns []catalog.Column
	if len(item.System) == 0 {
		columns = columnsAt(item.Relation, s.columns)
	}
	key := slices.Index(s.columns, o.key)
	if key < 0 {
		o.group = nil
	}
	in := p.reduced(tree, item, s.query, columns, o.group, key)
	for i, column := range s.columns {
		if v := (bind.Var{Item: item, Column: column}); isUnique(v) && isJoinedOn(tree, v) {
			in.Unique = i + 1
		}
	}
	alias, where := rowsAlias, (*pg.Node)(nil)
	if column, outer := lookupKey(tree, item); slices.Contains(s.columns, column) {
		alias = lookupAlias
		where = expr("$1 = $2", bind.ColumnRef(alias, ColumnName(slices.Index(s.columns, column))), outer)
	}
	reader := p.standIn(item, s.columns, in, alias)
	reader.WhereClause = where
	if i := slices.Index(item.System, "tableoid"); i >= 0 && onlyNamesTable(tree, item) {
		// It stays a regclass, since a later stage may take it to a node where the OID means something else.
		reader.TargetList[len(item.Columns)+i] = target("tableoid", bind.ColumnRef(alias, ColumnName(len(s.columns)+i)))
	}
	return func() {
		if starred {
			spellOutStars(item.Query)
		}
		for _, condition := range s.applied {
			condition.Node = expr("true").Node
		}
		item.Node.Node = subselect(selectNode(reader), item.Name, nil).Node
		p.detach(tree, item)
	}
}

// onlyNamesTable reports whether item's tableoid is only cast to regclass, grouped by or tested for equality.
func onlyNamesTable(tree *bind.Tree, item *bind.Item) bool {
	only, harmless := true, map[*pg.Node]bool{}
	for _, key := range item.Query.GroupBy {
		harmless[key.Node] = true
	}
	sql.Walk(tree.Root.Node, func(n *pg.Node) bool {
		if arg := castToRegclass(n); arg != nil {
			harmless[arg] = true
		}
		if a, b, ok := equality(n); ok {
			harmless[a], harmless[b] = true, true
		}
		only = only && (harmless[n] || tree.Var(n) != bind.Var{Item: item, Column: bind.SystemColumn} || bind.OutputName(n) != "tableoid")
		return only
	})
	return only
}

func columnsAt(r *catalog.Relation, indexes []int) []catalog.Column {
	columns := make([]catalog.Column, len(indexes))
	for i, column := range indexes {
		columns[i] = r.Columns[column]
	}
	return columns
}

// standIn returns a query with all of item's columns. in has those that are used, and then the system columns.
func (p *planner) standIn(item *bind.Item, used []int, in *Input, alias string) *pg.SelectStmt {
	reader := newSelect(nil, in.from(alias))
	for column, c := range item.Relation.Columns {
		value := p.null(c)
		if i := slices.Index(used, column); i >= 0 {
			value = bind.ColumnRef(alias, ColumnName(i))
		}
		reader.TargetList = append(reader.TargetList, target(item.Columns[column], value))
	}
	for i, name := range item.System {
		value := bind.ColumnRef(alias, ColumnName(len(used)+i))
		if name == "tableoid" {
			value = expr("$1::pg_catalog.oid", value)
		}
		reader.TargetList = append(reader.TargetList, target(name, value))
	}
	return reader
}

// reduced makes an input of scan, without the rows of item that the other tables are cheaply shown not to need.
func (p *planner) reduced(tree *bind.Tree, item *bind.Item, scan *pg.SelectStmt, columns []catalog.Column, group *catalog.Group, key int) *Input {
	if columns != nil {
		if t := p.topRows(tree, item, scan); t != nil {
			var keyType catalog.Type
			if group != nil {
				keyType = columns[key].Type
			}
			return p.keep(t, columns, group, key, keyType)
		}
	}
	p.addSemiJoin(tree, item, scan)
	return p.input(selectNode(sql.Clone(scan)), columns, group, key)
}

// filtered returns a query for a subquery in FROM with the conditions on it applied, or nil if the nodes cannot apply them.
func (p *planner) filtered(tree *bind.Tree, item *bind.Item) *pg.SelectStmt {
	if item == nil || item.Name == "" || item.Open || !hasDistinctNames(item) || tree.Root.Locks || p.options.Skip&Scatter != 0 ||
		item.Sub.Effects.Has(catalog.Volatile|catalog.UsesHome) || !p.spreadsCleanly(tree, item.Sub) {
		return nil
	}
	query := newSelect(star(), sql.Clone(item.Node))
	query.WhereClause = and(ownFilters(tree, item, conditionsOn(item))...)
	return query
}

// reducedSubquery is filtered with a semi-join, or nil if that leaves out no row.
func (p *planner) reducedSubquery(tree *bind.Tree, item *bind.Item) *pg.SelectStmt {
	query := p.filtered(tree, item)
	if query == nil {
		return nil
	}
	if p.addSemiJoin(tree, item, query); query.WhereClause == nil {
		return nil
	}
	return query
}

// isUnique reports whether v is a table's column that is cheap to sort, and differs in every row.
func isUnique(v bind.Var) bool {
	c := v.Definition()
	return v.Item.Placement() == catalog.Distributed && c.NotNull && (isIntegerVar(v) || c.Type.Base == pgtype.UUIDOID) &&
		slices.ContainsFunc(v.Item.Relation.UniqueKeys, func(key []string) bool { return slices.Equal(key, []string{c.Name}) })
}
