package ddl

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/sql"
)

// tokens returns the statement's tokens, without semicolons.
func (s *statement) tokens() []sql.Token {
	return slices.DeleteFunc(slices.Collect(sql.Tokens(s.Text)), func(t sql.Token) bool { return s.Text[t.Start:t.End] == ";" })
}

// isWord returns a test for an unquoted word.
func (s *statement) isWord(word string) func(sql.Token) bool {
	return func(t sql.Token) bool { return t.Kind == sql.Word && t.Name(s.Text) == word }
}

// withEnding returns the statement's text with its last drop tokens replaced by ending.
func (s *statement) withEnding(drop int, ending string) string {
	tokens := s.tokens()
	return s.Text[:tokens[len(tokens)-1-drop].End] + " " + ending
}

// textOf returns the text of a copy of the statement, which may have been changed.
func (s *statement) textOf(tree *pg.Node) (string, error) {
	if sql.Equal(tree, s.Tree) {
		return s.Text, nil
	}
	return sql.Deparse(tree)
}

// parseStatement parses one statement that a node or this package wrote.
func parseStatement(text string) (*pg.Node, error) {
	statements, err := sql.Parse(text)
	if err != nil {
		return nil, err
	}
	return statements[0].Tree, nil
}

func parseExpression(text string) (*pg.Node, error) {
	tree, err := parseStatement("SELECT " + text)
	if err != nil {
		return nil, err
	}
	return tree.GetSelectStmt().TargetList[0].GetResTarget().Val, nil
}

func expressionText(expr *pg.Node) (string, error) {
	text, err := sql.Deparse(&pg.Node{Node: &pg.Node_SelectStmt{SelectStmt: &pg.SelectStmt{
		TargetList:  []*pg.Node{pg.MakeResTargetNodeWithVal(expr, -1)},
		LimitOption: pg.LimitOption_LIMIT_OPTION_DEFAULT,
		Op:          pg.SetOperation_SETOP_NONE,
	}}})
	if err != nil {
		return "", err
	}
	return "(" + text[len("SELECT "):] + ")", nil
}
