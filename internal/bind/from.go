package bind

import (
	"cmp"
	"slices"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/pgerr"
)

// maxLevels bounds what nested views can expand to.
const maxLevels = 20000

func (b *binder) from(s *scope, nodes []*pg.Node) {
	for _, node := range nodes {
		item, names := b.item(s, node)
		s.query.From = append(s.query.From, item)
		s.names = append(slices.Clip(s.names), names...)
	}
}

// item binds a FROM item, to whose lateral parts s is visible. It returns the
// names that the item brings into scope.
func (b *binder) item(s *scope, node *pg.Node) (*Item, []entry) {
	item := &Item{Query: s.query, Node: node, Used: map[int]bool{}}
	switch n := node.Node.(type) {
	case *pg.Node_JoinExpr:
		return item, b.join(s, item, n.JoinExpr)
	case *pg.Node_RangeVar:
		item.Range = n.RangeVar
		if cte := s.cte(item.Range.Relname); cte != nil && item.Range.Schemaname == "" {
			b.cteReference(s, item, cte)
		} else {
			b.relation(s, item)
		}
	case *pg.Node_RangeTableSample:
		item.Range, item.Volatile = n.RangeTableSample.Relation.GetRangeVar(), true
		b.relation(s, item)
		b.filter(s, n.RangeTableSample.Args...)
		b.filter(s, n.RangeTableSample.Repeatable)
		s.query.addEffects(catalog.Effects{Traits: catalog.Volatile})
	case *pg.Node_RangeSubselect:
		outer := s
		if !n.RangeSubselect.Lateral {
			outer = s.with(nil)
		}
		item.subquery(b.statement(n.RangeSubselect.Subquery, outer))
		item.alias(n.RangeSubselect.Alias)
	default:
		b.function(s, item)
	}
	return item, []entry{{item, true, true}}
}

func (i *Item) subquery(q *Query) {
	i.Kind, i.Sub, i.Open = Subquery, q, q.Open
	for _, o := range q.Outputs {
		i.Columns = append(i.Columns, o.Name)
	}
}

func (i *Item) alias(alias *pg.Alias) {
	if alias != nil {
		i.Name = alias.Aliasname
		i.rename(alias.Colnames)
	}
}

func (i *Item) rename(columns []*pg.Node) {
	names := Names(columns)
	if len(names) > 0 && i.Open {
		i.Columns = nil // which of the known names these replace is not known
	}
	i.Columns = append(names, i.Columns[min(len(names), len(i.Columns)):]...)
}

func (b *binder) relation(s *scope, item *Item) {
	name := item.Range
	r, err := b.catalog.Relation(name.Schemaname, name.Relname)
	if r == nil {
		b.fail(cmp.Or(err, error(pgerr.New(pgerrcode.UndefinedTable, "relation %q does not exist", name.Relname))))
		r = &catalog.Relation{Placement: catalog.Local}
	}
	if !slices.Contains(b.tree.Relations, r) {
		b.tree.Relations = append(b.tree.Relations, r)
	}
	item.Relation, item.Name, item.Used = r, name.Relname, map[int]bool{}
	for _, c := range r.Columns {
		item.Columns = append(item.Columns, c.Name)
	}
	item.alias(name.Alias)
	b.addCode(s, r.ReadCode)
	if r.View == "" {
		s.query.addTables(item)
		return
	}
	definition, err := ParseFragment(r.View)
	if err == nil && (len(b.tree.Queries) > maxLevels || s.query.inView(r)) {
		err = pgerr.New(pgerrcode.StatementTooComplex, "view %q expands without end", r.Name)
	}
	if b.fail(err); b.err == nil {
		item.Kind, item.Sub = Subquery, b.statement(definition, &scope{query: s.query, view: r})
	}
}

func (q *Query) inView(view *catalog.Relation) bool {
	return q != nil && (q.View == view || q.Parent.inView(view))
}

func (b *binder) cteReference(s *scope, item *Item, cte *CTE) {
	recursive := cte.binding
	b.cte(cte)
	item.Name, item.CTE = cte.Def.Ctename, cte
	item.subquery(cte.Query)
	item.rename(cte.Def.Aliascolnames)
	item.Open = item.Open || cte.Def.SearchClause != nil || cte.Def.CycleClause != nil
	item.alias(item.Range.Alias)
	if recursive {
		cte.Recursive = true
		item.Kind, item.Sub, item.Lateral = Function, nil, true
		s.query.correlate(cte.Query)
		return
	}
	cte.Refs = append(cte.Refs, item)
	s.query.correlate(cte.Owner)
	for q := s.query; q != nil && q != cte.Owner; q = q.Parent {
		q.Effects.Add(cte.Query.Effects)
		for _, table := range cte.Query.Tables {
			if !slices.Contains(q.Tables, table) {
				q.Tables = append(q.Tables, table)
			}
		}
	}
}

// function binds a function, XMLTABLE or JSON_TABLE. Only the names that the
// query or the function's declaration gives to its columns are known.
func (b *binder) function(s *scope, item *Item) {
	item.Kind, item.Open = Function, true
	b.filter(s, item.Node)
	facts := b.tree.Inspect(item.Node)
	item.Lateral, item.Volatile = len(facts.Vars) > 0, facts.Has(catalog.Volatile|catalog.Interpreted)
	f := item.Node.GetRangeFunction()
	if f == nil {
		if item.Name = "xmltable"; item.Node.GetJsonTable() != nil {
			item.Name = "json_table"
		}
		item.alias(cmp.Or(item.Node.GetRangeTableFunc().GetAlias(), item.Node.GetJsonTable().GetAlias()))
		return
	}
	item.Name = OutputName(f.Functions[0].GetList().Items[0])
	for _, definition := range f.Coldeflist {
		item.Columns = append(item.Columns, definition.GetColumnDef().Colname)
		item.Open = f.Ordinality
	}
	if slices.Contains(oneColumn, item.Name) && len(f.Functions) == 1 {
		item.Columns, item.Open = []string{cmp.Or(f.Alias.GetAliasname(), item.Name)}, false
		if f.Ordinality {
			item.Columns = append(item.Columns, "ordinality")
		}
	}
	if call := f.Functions[0].GetList().Items[0].GetFuncCall(); call != nil && item.Columns == nil && f.Alias.GetColnames() == nil {
		item.Columns = b.declaredColumns(ReadCall(call))
	}
	item.alias(f.Alias)
}

// declaredColumns returns the names of the columns of a call in FROM, if all functions of its name agree on them.
func (b *binder) declaredColumns(call Call) (agreed []string) {
	functions, _ := b.catalog.Functions(call.Schema, call.Name) // a query can do without them, as it must while the home node is away
	for i, f := range functions {
		var names []string
		for _, a := range f.Args {
			if a.IsOutput() {
				names = append(names, a.Name)
			}
		}
		if !catalog.Builtin(f.Returns.Base) {
			structure, err := b.catalog.Structure(f.Returns.Base)
			if b.fail(err); structure != nil && structure.Fields != nil {
				names = catalog.ColumnNames(structure.Fields)
			}
		}
		if len(names) == 1 && f.Returns.Pseudo || slices.Contains(names, "") || i > 0 && !slices.Equal(names, agreed) {
			return nil
		}
		agreed = names
	}
	return agreed
}

var oneColumn = []string{"generate_series", "generate_subscripts", "regexp_split_to_table", "string_to_table"}

func (b *binder) join(s *scope, item *Item, join *pg.JoinExpr) []entry {
	item.Kind, item.Join = Join, join
	left, names := b.item(s, join.Larg)
	right, rightNames := b.item(s.with(append(slices.Clip(s.names), names...)), join.Rarg)
	names = append(names, rightNames...)
	item.Left, item.Right, item.Open = left, right, left.Open || right.Open
	left.Parent, right.Parent = item, item
	b.filter(s.with(names), join.Quals)

	using := Names(join.UsingClause)
	if join.IsNatural {
		using = slices.DeleteFunc(slices.Clone(left.Columns), func(name string) bool { return !slices.Contains(right.Columns, name) })
		if item.Open {
			item.useAll()
		}
	}
	for i, name := range using {
		pair := [2]Var{cmp.Or(left.column(name), Var{left, UnknownColumn}), cmp.Or(right.column(name), Var{right, UnknownColumn})}
		s.use(pair[0], name)
		s.use(pair[1], name)
		merged := Var{item, i}
		if l, r := pair[0].Definition(), pair[1].Definition(); common(l, r) != nil {
			// An inner join prefers the side that needs no conversion. Equal values can differ, as 1.0 and 1.00 do.
			if item.Preserves(left) && (!item.Preserves(right) || isBare(l.Type) || !isBare(r.Type)) {
				merged = pair[0]
			} else if item.Preserves(right) {
				merged = pair[1]
			}
		}
		item.Using, item.Columns, item.Sources = append(item.Using, pair), append(item.Columns, name), append(item.Sources, merged)
	}
	for _, side := range []*Item{left, right} {
		for i, name := range side.Columns {
			if !slices.Contains(using, name) {
				item.Columns, item.Sources = append(item.Columns, name), append(item.Sources, side.at(i))
			}
		}
	}
	if item.alias(join.Alias); join.Alias != nil {
		if item.Open && len(join.Alias.Colnames) > 0 {
			item.useAll()
			item.Sources = slices.Repeat([]Var{{item, UnknownColumn}}, len(item.Columns))
		}
		return []entry{{item, true, true}}
	}
	for i := range names {
		names[i].byColumn = false
	}
	if join.JoinUsingAlias != nil {
		alias := *item
		alias.Name, alias.Columns = join.JoinUsingAlias.Aliasname, using
		names = append(names, entry{&alias, true, false})
	}
	return append(names, entry{item, false, true})
}

// isBare reports whether t is neither a domain nor limited by a modifier.
func isBare(t catalog.Type) bool { return t.OID == t.Base && t.Typmod == -1 }
