package plan

import (
	"regexp"
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// PostgreSQL prints a few views as queries that mean something else.

// losesFields reports whether q has a whole row whose fields may be others in the view than in its text. A join's would take in
// the columns that its tables have gained since, and repeated names are numbered. The text does not show whether that has happened.
func losesFields(tree *bind.Tree, q *bind.Query) bool {
	for _, item := range q.Leaves() {
		for ; item != nil; item = item.Parent {
			if item.WholeRow && item.Relation == nil && (item.Kind == bind.Join || mayBeRenamed(item)) ||
				item.Join.GetJoinUsingAlias() != nil && sql.Contains(selectNode(q.Select), func(n *pg.Node) bool { return isRowOfUsing(tree, n, item) }) {
				return true
			}
		}
	}
	return false
}

var numbered = regexp.MustCompile(`^(.+)_\d+$`)

// mayBeRenamed reports whether the alias of a subquery or of ROWS FROM has a name such as id_1 for a second id.
func mayBeRenamed(item *bind.Item) bool {
	for i, name := range item.Columns {
		parts := numbered.FindStringSubmatch(name)
		if parts != nil && (item.Sub != nil && i < len(item.Sub.Outputs) && item.Sub.Outputs[i].Name == parts[1] ||
			len(callsInFrom(item.Node.GetRangeFunction())) > 1 && slices.Contains(item.Columns, parts[1])) {
			return true
		}
	}
	return false
}

// isRowOfUsing reports whether n is a ROW of a join's USING columns, which is also how the whole row of their alias is printed.
func isRowOfUsing(tree *bind.Tree, n *pg.Node, join *bind.Item) bool {
	return slices.EqualFunc(n.GetRowExpr().GetArgs(), join.Using, func(arg *pg.Node, pair [2]bind.Var) bool {
		v := tree.Var(uncast(arg))
		return v == pair[0] || v == pair[1] || v.Item == join
	})
}

// skipAddedColumns mends the alias of a function in a view's FROM. It names the columns that there were when the view was made,
// so one that has since been added to a row type would take the name of the next.
func (p *planner) skipAddedColumns(tree *bind.Tree, item *bind.Item) {
	from := item.Node.GetRangeFunction()
	calls := callsInFrom(from)
	if len(calls) < 2 && !from.GetOrdinality() || len(from.GetAlias().GetColnames()) == 0 {
		return
	}
	var width int
	var ends []int // of the calls that return rows
	for _, call := range calls {
		n := p.widthOf(tree, call)
		if n == 0 {
			return
		}
		if width += n; n > 1 && call.GetList().Items[1].GetList() == nil {
			ends = append(ends, width)
		}
	}
	if from.Ordinality {
		width++
	}
	added := width - len(from.Alias.Colnames)
	if added <= 0 {
		return
	}
	if len(ends) != 1 || item.WholeRow {
		p.fail(pgerr.Unsupported("view %q calls a function whose rows have gained a column since", item.Query.View.Name).WithHint("Create the view again."))
		return
	}
	for i := range added {
		from.Alias.Colnames = slices.Insert(from.Alias.Colnames, ends[0]-added, pg.MakeStrNode("sherd_added"+strconv.Itoa(i)))
	}
}

// callsInFrom returns each call of a FROM item, paired with its column definitions. unnest is called once for each array.
func callsInFrom(from *pg.RangeFunction) (calls []*pg.Node) {
	for _, pair := range from.GetFunctions() {
		call := pair.GetList().Items[0].GetFuncCall()
		if len(call.GetArgs()) < 2 || !slices.Equal(bind.Names(call.Funcname), []string{"unnest"}) {
			calls = append(calls, pair)
			continue
		}
		for _, array := range call.Args {
			calls = append(calls, pg.MakeListNode([]*pg.Node{expr("pg_catalog.unnest($1)", &pg.Node{Node: array.Node}), {}}))
		}
	}
	return calls
}

// widthOf returns how many columns one of callsInFrom gives, or 0 if the types of its arguments are not known.
func (p *planner) widthOf(tree *bind.Tree, pair *pg.Node) int {
	call := pair.GetList().Items[0]
	if definitions := pair.GetList().Items[1].GetList(); definitions != nil {
		return len(definitions.Items)
	}
	facts := tree.Inspect(call)
	known := !facts.Unbound && !facts.Aggregate && len(facts.Subqueries) == 0
	call = bind.Rewrite(call, func(n *pg.Node) *pg.Node {
		v := tree.Var(n)
		if !known || v.Item == nil {
			return nil
		}
		if c := p.columnOf(v); c != nil && !c.Type.Pseudo && !c.Type.Hidden {
			return p.null(*c)
		}
		known = false
		return nil
	})
	if !known {
		return 0
	}
	return len(p.describe(selectNode(newSelect(star(), pg.MakeSimpleRangeFunctionNode([]*pg.Node{pg.MakeListNode([]*pg.Node{call, {}})})))))
}

// columnOf describes a column of a table, a view or an uncorrelated subquery, or returns nil.
func (p *planner) columnOf(v bind.Var) *catalog.Column {
	if c := v.Definition(); c != nil || v.Item.Sub == nil || v.Item.Sub.Correlated || v.Item.Open {
		return c
	}
	if columns := p.outputs(v.Item.Sub); v.Column < len(columns) {
		return &columns[v.Column]
	}
	return nil
}
