package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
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

func mergeInsertion(q *bind.Query, clause *pg.MergeWhenClause) insertion {
	in := insertion{rows: [][]*pg.Node{clause.Values}}
	in.list(q.Target, clause.TargetList, len(clause.Values))
	return in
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
