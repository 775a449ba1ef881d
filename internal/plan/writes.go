package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
)

// hasWrites reports whether any level of a statement is a write.
func hasWrites(tree *bind.Tree) bool {
	return slices.ContainsFunc(tree.Queries, func(q *bind.Query) bool { return q.Target != nil })
}

func hasWritingCTE(q *bind.Query) bool {
	return slices.ContainsFunc(q.CTEs, func(cte *bind.CTE) bool { return cte.Query.Target != nil })
}

func inserts(q *bind.Query) bool {
	return q.Node.GetInsertStmt() != nil || mergesWith(q, pg.CmdType_CMD_INSERT)
}

func deletes(q *bind.Query) bool {
	return q.Node.GetDeleteStmt() != nil || mergesWith(q, pg.CmdType_CMD_DELETE)
}
