package plan

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/sql"
)

// sortByKeys returns a copy of a level's ORDER BY with each key translated.
func sortByKeys(q *bind.Query, translate func(bind.Key) *pg.Node) (clause []*pg.Node) {
	for i, key := range q.OrderBy {
		by := sql.Clone(q.Select.SortClause[i])
		by.GetSortBy().Node = translate(key)
		clause = append(clause, by)
	}
	return clause
}

// sortByValues is sortByKeys with each key's expression, translated, in place of names and positions.
func sortByValues(q *bind.Query, translate func(*pg.Node) *pg.Node) []*pg.Node {
	return sortByKeys(q, func(key bind.Key) *pg.Node { return translate(key.Expr) })
}
