package sql

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/pgerr"
)

// Deparse returns SQL for a statement, which it does not change. The SQL is
// parsed again and must give the same tree, up to differences that carry no
// meaning; otherwise the error is 0A000, or 54001 for too deep a tree.
func Deparse(stmt *pg.Node) (string, error) {
	return deparse(stmt, true)
}

func deparse(stmt *pg.Node, plainCalls bool) (string, error) {
	if stmt.GetNode() == nil {
		return "", cannotDeparse("The statement is empty.")
	}
	want := Clone(stmt)
	if !normalize(want, plainCalls) {
		return "", tooDeep()
	}
	text, err := pg.Deparse(&pg.ParseResult{Stmts: []*pg.RawStmt{{Stmt: want}}})
	if err != nil {
		return "", cannotDeparse(err.Error())
	}
	got, err := parseShallow(text)
	if err != nil {
		return "", cannotDeparse(pgerr.From(err).Message + " in: " + text)
	}
	if len(got) != 1 || !normalize(got[0].Stmt, plainCalls) || !Equal(want, got[0].Stmt) {
		return "", cannotDeparse("The meaning would change to: " + text)
	}
	return text, nil
}

func cannotDeparse(detail string) *pgerr.Error {
	return pgerr.Unsupported("cannot rewrite this statement faithfully").
		WithDetail("%s", detail).
		WithHint("Write the statement in another way.")
}
