package plan

import (
	"slices"

	"sherd/internal/bind"
	"sherd/internal/catalog"
)

// Footprint is what a statement reads or changes. The coordinator makes a write's calls apart from
// the write, which gives PostgreSQL's answer only if neither depends on what the other does.
type Footprint []use

// use is some columns of a table. If they are nil, it is all of them, and which rows there are.
type use struct {
	table   *catalog.Relation
	columns []string
}

// Meets returns a table in which the two have something in common, or nil.
func (f Footprint) Meets(other Footprint) *catalog.Relation {
	for _, a := range f {
		for _, b := range other {
			shared := func(column string) bool { return slices.Contains(b.columns, column) }
			if a.table.Root == b.table.Root && (a.columns == nil || b.columns == nil || slices.ContainsFunc(a.columns, shared)) {
				return a.table
			}
		}
	}
	return nil
}

func whole(tables []*catalog.Relation) (f Footprint) {
	for _, table := range tables {
		f = append(f, use{table: table})
	}
	return f
}

func (p *planner) noteFootprints(tree *bind.Tree) {
	for _, q := range tree.Queries {
		for _, item := range q.Leaves() {
			if item.Relation != nil && item.Sub == nil && (item != q.Target || !onlyInserts(q)) {
				p.plan.Sees = append(p.plan.Sees, use{item.Relation, usedColumns(item)})
			}
		}
		if q.Target == nil {
			continue
		}
		for _, table := range tablesOf(q.Target) {
			p.plan.Changes = append(p.plan.Changes, use{table.Relation, changedColumns(q)})
		}
	}
	insert := tree.Root.Node.GetInsertStmt()
	p.plan.OneRow = insert != nil && len(p.plan.Changes) == 1 && (insert.SelectStmt == nil || len(newInsertion(tree.Root).rows) == 1)
}

func usedColumns(item *bind.Item) []string {
	if item.WholeRow || item.Starred {
		return nil
	}
	columns := []string{}
	for i := range item.Used {
		columns = append(columns, item.Relation.Columns[i].Name)
	}
	return columns
}

func changedColumns(q *bind.Query) (columns []string) {
	if q.Target.Sub != nil || q.Target.Relation.Triggers {
		return nil
	}
	for _, n := range q.Node.GetUpdateStmt().GetTargetList() {
		columns = append(columns, n.GetResTarget().Name)
	}
	for _, c := range q.Target.Relation.Columns {
		if c.Generated && columns != nil {
			columns = append(columns, c.Name)
		}
	}
	return columns
}
