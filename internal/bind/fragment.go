package bind

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// ParseFragment parses one statement that does not come from the client, such as
// a view's query. Its constants get no location, so that none is taken for one of
// the client's literals.
func ParseFragment(text string) (*pg.Node, error) {
	statements, err := sql.Parse(text)
	if err != nil {
		statements, err = sql.Parse(sql.RespellMarks(text))
	}
	if err != nil {
		return nil, pgerr.Unsupported("cannot read stored SQL: %s", pgerr.From(err).Message).WithDetail("%s", text)
	}
	return Unlocated(statements[0].Tree), nil
}

// Unlocated takes the locations from a tree's constants.
func Unlocated(tree *pg.Node) *pg.Node {
	sql.Walk(tree, func(n *pg.Node) bool {
		if c := n.GetAConst(); c != nil {
			c.Location = -1
		}
		return true
	})
	return tree
}

// Expression parses an expression as ParseFragment does. If there are args, they stand for $1, $2 and so on.
func Expression(text string, args ...*pg.Node) (*pg.Node, error) {
	stmt, err := ParseFragment("SELECT " + text)
	if err != nil {
		return nil, err
	}
	expr := stmt.GetSelectStmt().TargetList[0].GetResTarget().Val
	if args == nil {
		return expr, nil
	}
	return Substitute(expr, args), nil
}
