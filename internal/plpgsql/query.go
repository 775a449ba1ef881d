package plpgsql

import (
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
)

// sqlStatement parses the statements that run SQL or use a cursor.
func (p *parser) sqlStatement(at Place) Stmt {
	switch {
	case p.accept("perform"):
		return &Execute{Place: at, Query: Query{Static: p.expression(";")}, Discards: true}
	case p.peek(0) == "call", p.peek(0) == "do":
		return &Execute{Place: at, Query: Query{Static: p.piece(p.until(";"))}, Discards: true}
	case p.accept("execute"):
		return p.dynamic(at)
	case p.accept("open"):
		return p.open(at)
	case p.accept("fetch", "move"):
		return p.fetch(at)
	case p.accept("close"):
		return &Close{at, p.ref().Var}
	}
	s := &Execute{Place: Place{at.Line, "SQL statement"}}
	if p.peek(0) == "create" {
		s.Static = p.piece(p.definition())
		return s
	}
	if !p.isName(0) {
		p.unexpected()
	}
	s.Static = p.piece(p.withoutInto(s))
	return s
}

// withoutInto returns a statement's text, and gives s its INTO, which may stand at any depth.
func (p *parser) withoutInto(s *Execute) (text string) {
	first, imports := p.next, p.peek(0) == "import"
	if p.until(";"); p.err != nil {
		return ""
	}
	end, from := p.next, p.tokens[first].Start
	for p.next = first + 1; p.next < end; {
		if p.next++; p.peek(-1) == "into" && !imports && !slices.Contains([]string{"insert", "merge", "."}, p.peek(-2)) {
			text += p.text[from:p.tokens[p.next-1].Start]
			if p.into(s); p.err != nil {
				return ""
			}
			from = p.tokens[p.next-1].End
		}
	}
	return strings.TrimSpace(text + p.text[from:p.tokens[end-1].End])
}

// definition returns a CREATE, which may have semicolons between BEGIN ATOMIC and its END.
func (p *parser) definition() string {
	start := p.tokens[p.next].Start
	p.until(";", "atomic")
	for open := 0; p.next < len(p.tokens) && (open > 0 || p.peek(0) != ";"); p.next++ {
		switch word := p.peek(0); {
		case word == "atomic" && p.tokens[p.next-1].Name(p.text) == "begin", word == "case":
			open++
		case word == "end":
			open--
		}
	}
	return p.text[start:p.tokens[p.next-1].End]
}

func (p *parser) into(s *Execute) {
	if s.Into != nil {
		p.fail(pgerr.New(pgerrcode.SyntaxError, "INTO specified more than once"))
	}
	s.Strict = p.accept("strict")
	s.Into = p.targets()
}

func (p *parser) dynamic(at Place) Stmt {
	stops := []string{";", "into", "using"}
	s := &Execute{Place: at, Query: Query{Dynamic: p.expression(stops...)}, Discards: true}
	for p.body.Dynamic = true; p.accept("into", "using"); {
		if p.tokens[p.next-1].Name(p.text) == "into" {
			p.into(s)
		} else {
			s.Args = p.expressions(stops...)
		}
	}
	return s
}

// query parses a statement, or EXECUTE with its USING.
func (p *parser) query(stop string) *Query {
	if !p.accept("execute") {
		return &Query{Static: p.piece(p.until(stop))}
	}
	q := &Query{Dynamic: p.expression(stop, "using")}
	if p.body.Dynamic = true; p.accept("using") {
		q.Args = p.expressions(stop)
	}
	return q
}

// boundQuery parses the arguments of a bound cursor.
func (p *parser) boundQuery(v *Var) *Query {
	params := v.Cursor.Args
	q := &Query{Cursor: v, Args: make([]*SQL, len(params))}
	if len(params) == 0 {
		return q
	}
	p.expect("(")
	for i := range params {
		if i > 0 {
			p.expect(",")
		}
		if p.isName(0) && (p.peek(1) == ":=" || p.peek(1) == "=>") {
			name := p.name()
			p.next++
			i = slices.IndexFunc(params, func(v *Var) bool { return v.Name == name })
		}
		if i < 0 || q.Args[i] != nil {
			p.fail(pgerr.New(pgerrcode.SyntaxError, "the arguments do not fit cursor %q", v.Name))
			break
		}
		q.Args[i] = p.expression(",", ")")
	}
	p.expect(")")
	return q
}

func (p *parser) open(at Place) Stmt {
	s := &Open{Place: at, Var: p.ref().Var}
	p.body.Opened = append(p.body.Opened, s.Var)
	if s.Var.assign(); s.Var.Cursor != nil {
		s.Scroll, s.Query = s.Var.Cursor.Scroll, *p.boundQuery(s.Var)
		return s
	}
	s.Scroll = p.scroll()
	p.expect("for")
	s.Query = *p.query(";")
	return s
}

func (p *parser) fetch(at Place) Stmt {
	s := &Fetch{Place: at}
	word := p.peek(0)
	switch {
	case p.scope.find("", p.peekName()) != nil && p.peek(1) != "from" && p.peek(1) != "in", word == "from", word == "in":
	case p.accept("next", "prior", "first", "last", "all"):
		s.Direction = word
	case p.accept("absolute", "relative", "forward", "backward"):
		if s.Direction = word; p.accept("all") {
			s.Direction += " all"
		} else if p.peek(0) != "from" && p.peek(0) != "in" {
			s.Count = p.expression("from", "in")
		}
	default:
		s.Count = p.expression("from", "in")
	}
	s.Direction = strings.ToUpper(s.Direction)
	p.accept("from", "in")
	if s.Var = p.ref().Var; at.Kind == "FETCH" {
		p.expect("into")
		s.Into = p.targets()
	}
	return s
}
