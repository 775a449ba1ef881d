package ddl

import (
	"slices"
	"strings"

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
	alter, was := tree.GetAlterTableStmt(), s.Tree.GetAlterTableStmt()
	if alter == nil {
		return sql.Deparse(tree)
	}
	// Not every clause of ALTER TABLE can be deparsed, so its unchanged commands stay as they were written.
	const head = "ALTER TABLE t "
	parts := s.parts()
	for i, cmd := range alter.Cmds {
		var err error
		switch same := sql.Equal(cmd, was.Cmds[i]); {
		case i == 0 && (!same || alter.Relation.Inh != was.Relation.Inh):
			parts[i], err = withCommand(parts[i], cmd, alter.Relation.Inh)
		case !same:
			parts[i], err = withCommand(head+parts[i], cmd, true)
			parts[i] = strings.TrimPrefix(parts[i], head)
		}
		if err != nil {
			return "", err
		}
	}
	return strings.Join(parts, ", "), nil
}

// parts cuts the statement's text at the commas that stand in no brackets.
func (s *statement) parts() (parts []string) {
	tokens, first, depth := s.tokens(), 0, 0
	for i, t := range tokens {
		token := s.Text[t.Start:t.End]
		if depth += sql.Nesting(token); token == "," && depth == 0 {
			parts, first = append(parts, s.Text[tokens[first].Start:tokens[i-1].End]), i+1
		}
	}
	return append(parts, s.Text[tokens[first].Start:tokens[len(tokens)-1].End])
}

// withCommand returns text, an ALTER TABLE, with cmd in the place of its one command.
func withCommand(text string, cmd *pg.Node, inherits bool) (string, error) {
	tree, err := parseStatement(text)
	if err != nil {
		return "", err
	}
	alter := tree.GetAlterTableStmt()
	alter.Cmds, alter.Relation.Inh = []*pg.Node{sql.Clone(cmd)}, inherits
	// The deparser would put USING ahead of COLLATE.
	var using string
	if def := commands(tree)[0].Def.GetColumnDef(); def.GetRawDefault() != nil {
		if using, err = expressionText(def.RawDefault); err != nil {
			return "", err
		}
		def.RawDefault, using = nil, " USING "+using
	}
	text, err = sql.Deparse(tree)
	return text + using, err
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
