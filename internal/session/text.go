package session

import (
	"sherd/internal/exec"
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
