package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// insertion is the rows of an INSERT, or of MERGE's INSERT clause, by target column.
type insertion struct {
	table *catalog.Relation
	// columns holds the index of each listed column.
	columns []int
	// rows holds the cells of VALUES. It is nil for a query.
	rows [][]*pg.Node
}

func newInsertion(q *bind.Query) insertion {
	stmt := q.Node.GetInsertStmt()
	var in insertion
	width := 0
	switch source := stmt.SelectStmt.GetSelectStmt(); {
	case source == nil:
		in.rows = [][]*pg.Node{nil}
	case len(source.ValuesLists) > 0 && !q.Source.Open && !q.Source.Limited() && len(source.SortClause) == 0 && source.WithClause == nil:
		for _, row := range source.ValuesLists {
			in.rows = append(in.rows, row.GetList().Items)
		}
		width = len(in.rows[0])
	case q.Source.Open:
		width = -1
	default:
		width = len(q.Source.Outputs)
	}
	in.list(q.Target, stmt.Cols, width)
	return in
}

// list sets the columns: those named, or else the first width. A negative width means all.
func (in *insertion) list(target *bind.Item, named []*pg.Node, width int) {
	in.table, _ = written(target)
	for _, column := range named {
		in.columns = append(in.columns, in.table.Column(column.GetResTarget().Name))
	}
	for i := range in.table.Columns {
		if len(named) == 0 && (i < width || width < 0) {
			in.columns = append(in.columns, i)
		}
	}
}

// usesDefault reports whether some row takes the default of a column.
func (in insertion) usesDefault(column int) bool {
	i := slices.Index(in.columns, column)
	return i < 0 || slices.ContainsFunc(in.rows, func(row []*pg.Node) bool { return row[i].GetSetToDefault() != nil })
}

// evaluationOrder returns the positions of the cells of VALUES in the order in which PostgreSQL
// computes them, which sequences can tell: the table's for one row, and as they are listed for several.
func (in insertion) evaluationOrder() []int {
	order := make([]int, len(in.columns))
	for i := range order {
		order[i] = i
	}
	if len(in.rows) == 1 {
		slices.SortStableFunc(order, func(a, b int) int { return in.columns[a] - in.columns[b] })
	}
	return order
}

// mergeInsertion returns the row of a clause. It lists no columns while a star hides their positions.
func mergeInsertion(q *bind.Query, clause *pg.MergeWhenClause) insertion {
	in := insertion{rows: [][]*pg.Node{clause.Values}}
	if in.list(q.Target, clause.TargetList, len(clause.Values)); slices.ContainsFunc(clause.Values, bind.Expands) {
		in.columns = nil
	}
	return in
}

// expandValues spells out the stars in the VALUES of a MERGE's clause, and reports whether there were any.
func (p *planner) expandValues(q *bind.Query, clause *pg.MergeWhenClause) bool {
	if !slices.ContainsFunc(clause.Values, bind.Expands) {
		return false
	}
	stmt := q.Node.GetMergeStmt()
	var values []*pg.Node
	for _, value := range clause.Values {
		if !bind.Expands(value) {
			values = append(values, value)
			continue
		}
		query := newSelect([]*pg.Node{target("", value)}, stmt.SourceRelation)
		query.WithClause = stmt.WithClause
		for _, c := range p.describe(selectNode(sql.Clone(query))) {
			field := sql.Clone(value)
			parts := field.GetColumnRef().GetFields()
			if parts == nil {
				parts = field.GetAIndirection().Indirection
			}
			parts[len(parts)-1] = pg.MakeStrNode(c.Name)
			values = append(values, field)
		}
	}
	if p.err == nil {
		clause.Values, p.edited = values, true
	}
	return true
}

// listed returns an INSERT's rows, with exactly the columns that its query gives.
func (p *planner) listed(q *bind.Query) insertion {
	stmt, in := q.Node.GetInsertStmt(), newInsertion(q)
	if in.rows == nil && len(stmt.Cols) == 0 && q.Source.Open {
		in.columns = in.columns[:len(p.describe(stmt.SelectStmt))]
	}
	return in
}

// newInsertionOver returns in with the columns that stmt now lists.
func newInsertionOver(in insertion, stmt *pg.InsertStmt) insertion {
	if len(stmt.Cols) > 0 {
		in.columns = nil
		for _, column := range stmt.Cols {
			in.columns = append(in.columns, in.table.Column(column.GetResTarget().Name))
		}
	}
	return in
}
