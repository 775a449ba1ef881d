package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// Contact says which stored rows a write's outcome depends on, apart from those of Plan.Tables.
type Contact uint8

// The kinds of contact.
const (
	Searching Contact = iota // any
	Inserting                // only those that it conflicts with, and so waits for
	ByKey                    // the one that it names. If it finds none it has no effect, and can be repeated.
)

// contactOf judges a statement that is liftable.
func (p *planner) contactOf(q *bind.Query, table *catalog.Relation, list *liftedList) Contact {
	inserts := q.Node.GetInsertStmt() != nil
	calls := func(n *pg.Node) bool { return n.GetFuncCall() != nil }
	switch {
	case q.Target == nil, list != nil, p.setsOffReads(table):
		return Searching
	case inserts && len(table.Referring) == 0:
		return Inserting
	case inserts, table.StatementTriggers, assignsAny(q, table.Referring), q.Where != nil && sql.Contains(q.Where, calls):
		return Searching
	}
	return ByKey
}

// setsOffReads reports whether a table's triggers or policies may use tables.
func (p *planner) setsOffReads(table *catalog.Relation) bool {
	var sources []string
	if !table.Exempt {
		sources = slices.Clone(table.Policies)
	}
	for _, t := range p.env.Triggers(table) {
		sources = append(sources, t.Call)
	}
	return slices.ContainsFunc(sources, func(source string) bool {
		effects, err := p.env.Code(source)
		return err != nil || effects.Tables != catalog.NoTables
	})
}
