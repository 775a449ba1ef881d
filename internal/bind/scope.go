package bind

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/pgerr"
)

// scope holds the names that are visible at one place in a query.
type scope struct {
	outer *scope
	query *Query
	view  *catalog.Relation
	ctes  []*CTE
	names []entry
	// filtering says that the place is in FROM or WHERE, where no aggregate of the level can stand.
	filtering bool
}

// entry is a visible item. A side of a join gives its name, and the join its columns.
type entry struct {
	item             *Item
	byName, byColumn bool
}

// with returns the scope with other items visible.
func (s *scope) with(names []entry) *scope {
	other := *s
	other.names = names
	return &other
}

func (s *scope) cte(name string) *CTE {
	for ; s != nil; s = s.outer {
		if i := slices.IndexFunc(s.ctes, func(c *CTE) bool { return c.Def.Ctename == name }); i >= 0 {
			return s.ctes[i]
		}
	}
	return nil
}

// item finds an item by name, at any level.
func (s *scope) item(schema, name string) *Item {
	for ; s != nil; s = s.outer {
		for _, e := range s.names {
			if e.byName && e.item.Name == name && (schema == "" || e.item.Relation != nil && e.item.Relation.Schema == schema) {
				return e.item
			}
		}
	}
	return nil
}

// column finds a known column at this level.
func (s *scope) column(name string) Var {
	for _, e := range s.names {
		if v := e.item.column(name); e.byColumn && v.Item != nil {
			return v
		}
	}
	return Var{}
}

// open returns an item at this level that has columns of unknown names, or nil.
func (s *scope) open() *Item {
	for _, e := range s.names {
		if e.byColumn && e.item.Open {
			return e.item
		}
	}
	return nil
}

var systemColumns = []string{"ctid", "tableoid", "xmin", "xmax", "cmin", "cmax"}

// IsSystemColumn reports whether every table has a column of this name.
func IsSystemColumn(name string) bool { return slices.Contains(systemColumns, name) }

func (i *Item) column(name string) Var {
	if column := slices.Index(i.Columns, name); column >= 0 {
		return i.at(column)
	}
	if (i.Kind == Table || i.Version) && IsSystemColumn(name) {
		return Var{i, SystemColumn}
	}
	return Var{}
}

func (i *Item) at(column int) Var {
	if i.Kind == Join {
		return i.Sources[column]
	}
	return Var{i, column}
}

func (i *Item) useAll() {
	if i.Kind == Join {
		i.Left.useAll()
		i.Right.useAll()
	}
	i.Starred = true
	for column := range i.Columns {
		i.Used[column] = true
	}
}

// reference binds a column reference.
func (b *binder) reference(s *scope, node *pg.Node) {
	ref := node.GetColumnRef()
	names := Names(ref.Fields)
	last := names[len(names)-1]
	var v Var
	if len(names) == 1 {
		if v = b.unqualified(s, last); v.Column == WholeRow {
			v.Item.Mentions = append(v.Item.Mentions, node)
		}
	} else if item := s.qualifier(names); item != nil {
		item.Mentions = append(item.Mentions, node)
		if v = item.column(last); v.Item == nil {
			v = b.notAColumn(s, item, node)
		}
	}
	if v.Item != nil {
		b.tree.vars[ref] = v
		s.use(v, last)
		// It would be a shard's. That suits the planner, whose own references have no location.
		if v.Column == SystemColumn && last == "tableoid" && ref.Location >= 0 && v.Item.Relation != nil && v.Item.Relation.Appended() {
			b.fail(pgerr.Unsupported("cannot use the tableoid of the append-distributed table %q", v.Item.Relation.Name).WithHint("Use hash or range distribution."))
		}
	}
}

// qualifier returns the item that all but the last of names stand for.
func (s *scope) qualifier(names []string) *Item {
	schema := ""
	if len(names) > 2 {
		schema = names[len(names)-3]
	}
	return s.item(schema, names[len(names)-2])
}

func (b *binder) unqualified(s *scope, name string) Var {
	// An item with unknown columns may hold the name, and hide what is further out.
	var unsure *Item
	for level := s; level != nil; level = level.outer {
		if v := level.column(name); v.Item != nil {
			if unsure == nil {
				return v
			}
			s.use(v, name)
			v.Item.Query.Unclear = true
			return Var{unsure, UnknownColumn}
		}
		if open := level.open(); open != nil {
			s.query.correlate(open.Query)
			unsure = cmp.Or(unsure, open)
		}
	}
	if item := s.item("", name); item != nil {
		return Var{item, WholeRow}
	}
	return Var{unsure, UnknownColumn}
}

// notAColumn binds t.*, a column of unknown name, or f(t) written as t.f.
func (b *binder) notAColumn(s *scope, item *Item, node *pg.Node) Var {
	fields := node.GetColumnRef().Fields
	if name := fields[len(fields)-1].GetString_(); name != nil {
		if item.Open {
			if name.Sval != item.Name { // as the column of a function is named
				b.fieldCall(s, node, name.Sval, item.Query)
			}
			return Var{item, UnknownColumn}
		}
		b.routine(s, node, []string{name.Sval})
		item.Query.Unclear = true
		if b.tree.Routine(node).Aggregate {
			b.mayAggregate(s, node, item.Query)
		}
	}
	return Var{item, WholeRow}
}

func (s *scope) use(v Var, name string) {
	s.query.correlate(v.Item.Query)
	switch v.Column {
	case WholeRow:
		v.Item.WholeRow = true
		v.Item.useAll()
	case SystemColumn:
		if !slices.Contains(v.Item.System, name) {
			v.Item.System = append(v.Item.System, name)
		}
	case UnknownColumn:
	default:
		v.Item.Used[v.Column] = true
	}
}

// Names returns the parts of a dotted name. A star is "*".
func Names(nodes []*pg.Node) []string {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		if names[i] = n.GetString_().GetSval(); n.GetAStar() != nil {
			names[i] = "*"
		}
	}
	return names
}

func bareName(expr *pg.Node) (string, bool) {
	if fields := expr.GetColumnRef().GetFields(); len(fields) == 1 && fields[0].GetString_() != nil {
		return fields[0].GetString_().Sval, true
	}
	return "", false
}

// ColumnRef returns a reference to a column. The qualifier may be empty.
func ColumnRef(qualifier, name string) *pg.Node {
	fields := []*pg.Node{pg.MakeStrNode(qualifier), pg.MakeStrNode(name)}
	if qualifier == "" {
		fields = fields[1:]
	}
	return pg.MakeColumnRefNode(fields, -1)
}
