package session

import (
	"errors"
	"unicode/utf8"

	"sherd/internal/exec"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// inner returns the statement that stmt holds from byte start on.
func (s *Session) inner(stmt *exec.Statement, start int) (*exec.Statement, error) {
	inner := &exec.Statement{}
	return inner, s.runner.Read(inner, stmt.Text[start:], stmt.Declared)
}

// after returns where text goes on after the first of this keyword outside
// parentheses, leaving out the first skip tokens.
func after(text, keyword string, skip int) int {
	depth := 0
	for token := range sql.Tokens(text) {
		skip--
		depth += map[string]int{"(": 1, ")": -1}[text[token.Start:token.End]]
		if skip < 0 && depth == 0 && token.Kind == sql.Word && token.Name(text) == keyword {
			return token.End
		}
	}
	return len(text)
}

// shifted moves an error's position past the text that came before its statement.
func shifted(err error, before string) error {
	if e, ok := errors.AsType[*pgerr.Error](err); ok && e.Position > 0 {
		e.Position += int32(utf8.RuneCountInString(before))
	}
	return err
}
