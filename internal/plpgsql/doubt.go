package plpgsql

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// The binder does not know all the columns of a function in FROM, or of (row).*. A name that
// may be one of those as well as a variable is in doubt, and only PostgreSQL can settle that.

// Prober is a Linker that can ask. With any other, a name in doubt is a column if that is what a conflict would make it.
type Prober interface {
	// Probe reports whether a query is valid. If not, it may return a reference in it that names no column.
	Probe(query *pg.Node) (valid bool, undefined *pg.Node, err error)
}

// doubts reports whether n, which names a variable and no known column, is to be left as a column.
func (k *linking) doubts(n *pg.Node, column bind.Var) bool {
	if column.Item == nil || column.Column != bind.UnknownColumn || k.conflict == UseVariable {
		return false
	}
	if _, asks := k.linker.(Prober); !asks && k.conflict == Ambiguous || k.cleared[slices.Index(k.references, n)] {
		return false
	}
	names := bind.Names(n.GetColumnRef().Fields)
	if !k.mayBeColumn(names[len(names)-1]) {
		return false
	}
	k.doubted = append(k.doubted, n)
	return true
}

func (k *linking) mayBeColumn(name string) bool {
	return k.expandsRows || slices.ContainsFunc(k.tree.Queries, func(q *bind.Query) bool {
		return q.Target != nil && k.mayHave(q.Target, name) || slices.ContainsFunc(q.Leaves(), func(item *bind.Item) bool { return k.mayHave(item, name) })
	})
}

// mayHave leaves out the columns that a subquery takes from its own items.
func (k *linking) mayHave(item *bind.Item, name string) bool {
	from := item.Node.GetRangeFunction()
	switch {
	case slices.Contains(item.Columns, name):
		return true
	case !item.Open:
		return false
	case item.CTE != nil:
		return item.CTE.Def.SearchClause != nil || item.CTE.Def.CycleClause != nil
	case from == nil:
		return item.Kind == bind.Function
	}
	return from.Ordinality && name == "ordinality" || slices.ContainsFunc(from.Functions, func(f *pg.Node) bool {
		call := f.GetList().Items[0].GetFuncCall()
		return call == nil || len(f.GetList().Items[1].GetList().GetItems()) > 0 || k.mayReturn(call, name, k.takesRows[item])
	})
}

func (k *linking) mayReturn(call *pg.FuncCall, name string, takesRows bool) bool {
	c := bind.ReadCall(call)
	functions, err := k.linker.Functions(c.Schema, c.Name)
	return err != nil || c.Name == name || slices.ContainsFunc(functions, func(f *catalog.Function) bool {
		if slices.ContainsFunc(f.Args, func(a catalog.Argument) bool { return a.IsOutput() && (a.Name == name || a.Name == "") }) {
			return true
		}
		if f.Returns.Pseudo {
			return takesRows && f.Returns.OID != recordOID
		}
		structure, err := k.linker.Structure(f.Returns.Base)
		return err != nil || slices.Contains(catalog.ColumnNames(structure.Fields), name)
	})
}

// References returns the names in a query that can be columns, in a fixed order.
func References(query *pg.Node) (list []*pg.Node) {
	sql.Walk(query, func(n *pg.Node) bool {
		if n.GetColumnRef() != nil {
			list = append(list, n)
		}
		return true
	})
	return list
}

// survey notes what is needed of the query as it is written.
func (k *linking) survey(query *pg.Node) {
	k.references = References(query)
	k.expandsRows = sql.Contains(query, func(n *pg.Node) bool {
		value := n.GetResTarget().GetVal()
		return value != nil && bind.Expands(value) && (value.GetAIndirection() != nil || k.Variable(value).Var != nil)
	})
	k.takesRows = map[*bind.Item]bool{}
	for _, q := range k.tree.Queries {
		for _, item := range q.Leaves() {
			k.takesRows[item] = item.Kind == bind.Function && sql.Contains(item.Node, k.mayMakeRow)
		}
	}
}

// mayMakeRow reports whether n can give a composite type to a polymorphic function.
func (k *linking) mayMakeRow(n *pg.Node) bool {
	switch {
	case n.GetColumnRef() != nil, n.GetParamRef() != nil:
		if column := k.tree.Var(n).Definition(); column != nil {
			return !catalog.Builtin(column.Type.Base)
		}
		v := k.Variable(n).Var
		return v == nil || !v.builtin
	case n.GetTypeCast() != nil:
		return !slices.Contains([]string{"pg_catalog", "text", "uuid", "date", "jsonb"}, bind.Names(n.GetTypeCast().TypeName.Names)[0])
	case n.GetFuncCall() != nil:
		c := bind.ReadCall(n.GetFuncCall())
		functions, err := k.linker.Functions(c.Schema, c.Name)
		return err != nil || slices.ContainsFunc(functions, func(f *catalog.Function) bool { return !catalog.Builtin(f.Returns.Base) })
	}
	return false
}
