package sql

import (
	"slices"
	"sync"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/pgerr"
)

// Deparse returns SQL for a statement, which it only reads. The SQL is parsed
// again and must give the same tree, up to differences that carry no meaning;
// otherwise the error is 0A000, or 54001 for too deep a tree.
//
// In a query, special syntax such as EXTRACT(.. FROM ..) is written as the
// pg_catalog call that it stands for, where any argument may be a parameter.
func Deparse(stmt *pg.Node) (string, error) {
	if stmt.GetNode() == nil {
		return "", cannotDeparse("The statement is empty.")
	}
	if Contains(stmt, lacksName) {
		return "", cannotDeparse("It refers to something that has no name.")
	}
	if hasStandIns(stmt) {
		return "", pgerr.Unsupported("Sherd would have to rewrite this statement, which uses syntax of PostgreSQL 18").
			WithHint("Put that clause in a statement of its own.")
	}
	if prefersSyntax(stmt) {
		if text, err := deparse(stmt, false); err == nil {
			return text, nil
		}
	}
	return deparse(stmt, true)
}

// lacksName reports whether n has an empty name, which the library would read through a null pointer.
func lacksName(n *pg.Node) bool {
	table, alias := n.GetRangeVar(), n.GetRangeSubselect().GetAlias()
	return table != nil && table.Relname == "" || alias != nil && alias.Aliasname == "" ||
		slices.ContainsFunc(n.GetColumnRef().GetFields(), func(f *pg.Node) bool { return f.GetString_() != nil && f.GetString_().Sval == "" })
}

// prefersSyntax reports whether stmt may be a definition, whose expressions
// PostgreSQL shows again as they were written.
func prefersSyntax(stmt *pg.Node) bool {
	return !isQuery(stmt) && !Contains(stmt, func(n *pg.Node) bool { return n.GetParamRef() != nil })
}

func isQuery(stmt *pg.Node) bool {
	switch stmt.Node.(type) {
	case *pg.Node_SelectStmt, *pg.Node_InsertStmt, *pg.Node_UpdateStmt, *pg.Node_DeleteStmt, *pg.Node_MergeStmt:
		return true
	}
	return false
}

// treeVersion is the version that the library demands of a tree.
var treeVersion = sync.OnceValue(func() int32 {
	empty, _ := pg.Parse("")
	return empty.GetVersion()
})

// maxOutputDepth allows for the parentheses that the output adds to each level.
const maxOutputDepth = 3 * MaxDepth

func deparse(stmt *pg.Node, plainCalls bool) (string, error) {
	want := Clone(stmt)
	normalize(want, plainCalls)
	var p patcher
	if !p.patch(want) {
		return "", tooDeep()
	}
	text, err := pg.Deparse(&pg.ParseResult{Version: treeVersion(), Stmts: []*pg.RawStmt{{Stmt: want}}})
	if err != nil {
		return "", cannotDeparse(err.Error())
	}
	text = p.finish(text)
	// A name that the library fails to quote could hold anything.
	if err := checkTokens(text, maxOutputDepth); err != nil {
		return "", err
	}
	got, err := parseMeasured(text)
	if pgerr.Is(err, pgerrcode.SyntaxError) {
		text = RespellMarks(text)
		got, err = parseMeasured(text)
	}
	if pgerr.Is(err, pgerrcode.StatementTooComplex) {
		return "", err
	}
	if err != nil {
		return "", cannotDeparse(pgerr.From(err).Message + " in: " + text)
	}
	if len(got) == 1 {
		if normalize(got[0].Stmt, plainCalls); Equal(want, got[0].Stmt) {
			return text, nil
		}
	}
	return "", cannotDeparse("The meaning would change to: " + text)
}

func cannotDeparse(detail string) *pgerr.Error {
	return pgerr.Unsupported("cannot rewrite this statement faithfully").
		WithDetail("%.1000s", detail).
		WithHint("Write the statement in another way.")
}
