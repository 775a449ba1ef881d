package plpgsql

import (
	"slices"
	"strconv"

	"sherd/internal/sql"
)

func (p *parser) loop(at Place, label string) Stmt {
	s := &Loop{Place: at, Label: label}
	// What a FOR declares is not in scope in its own bounds.
	var own *Var
	switch {
	case p.accept("while"):
		s.While = p.expression("loop")
	case p.accept("foreach"):
		s.Kind, s.Targets = "FOREACH over array", p.targets()
		if p.accept("slice") {
			s.Slice, _ = strconv.Atoi(p.peek(0))
			p.next = min(p.next+1, len(p.tokens))
		}
		p.expect("in", "array")
		if s.Array = p.expression("loop"); s.Slice == 0 && len(s.Targets) == 1 {
			s.Targets[0].storedFrom(Source{s.Array, true})
		}
	case p.accept("for"):
		own = p.forHead(s)
	}
	defer p.enter(label)()
	if own != nil {
		own.assign()
		s.Targets = []Ref{{Var: p.alias(own.Name, own)}}
	}
	p.expect("loop")
	jumps, body := p.jumps, p.next
	s.Body = p.statements("end")
	s.Leaves = p.jumps > jumps
	s.Positions = s.Rows != nil && s.Rows.Cursor != nil && p.usesCursor(s.Rows.Cursor, body)
	p.expect("end", "loop")
	p.endLabel()
	return s
}

// usesCursor reports whether the tokens from start on have WHERE CURRENT OF, or may move a cursor or pass it on.
func (p *parser) usesCursor(cursor *Var, start int) bool {
	leads := []string{"open", "close", "fetch", "move", "from", "in", "using", "(", ",", "||", ":=", "=>"}
	for i := start - p.next; i < 0; i++ {
		named := p.is(i, sql.Word, sql.QuotedIdent) && p.tokens[p.next+i].Name(p.text) == cursor.Name
		if p.peek(i) == "current" && p.peek(i+1) == "of" || named && p.peek(i+1) != "." && slices.Contains(leads, p.peek(i-1)) {
			return true
		}
	}
	return false
}

// forHead parses up to LOOP. It returns the variable that the loop declares, if it does.
func (p *parser) forHead(s *Loop) *Var {
	targets := p.next
	p.until("in")
	p.expect("in")
	name := ""
	if p.err == nil {
		name = p.tokens[targets].Name(p.text)
	}
	if cursor := p.scope.find("", p.peekName()); cursor != nil && cursor.Cursor != nil {
		p.name()
		v := p.variable(name)
		s.Kind, s.Rows, v.Type.SQL = "FOR over cursor", p.boundQuery(cursor), recordType
		return v
	}
	if reverse := p.accept("reverse"); reverse || p.isRange() {
		s.Kind, s.Range = "FOR with integer loop variable", &Range{From: p.expression(".."), Reverse: reverse}
		p.expect("..")
		if s.Range.To = p.expression("by", "loop"); p.accept("by") {
			s.Range.By = p.expression("loop")
		}
		v := p.variable(name)
		v.Type.SQL = "pg_catalog.int4"
		return v
	}
	if s.Kind, s.Rows = "FOR over SELECT rows", p.query("loop"); s.Rows.Dynamic != nil {
		s.Kind = "FOR over EXECUTE statement"
	}
	if body := p.next; p.err == nil {
		p.next = targets
		s.Targets = p.targets()
		if p.expect("in"); p.err == nil {
			p.next = body
		}
	}
	return nil
}

func (p *parser) peekName() string {
	if !p.isName(0) {
		return ""
	}
	defer func() { p.next-- }()
	return p.name()
}

func (p *parser) isRange() bool {
	start := p.next
	p.until("..", "loop")
	found := p.peek(0) == ".."
	if p.err == nil {
		p.next = start
	}
	return found
}
