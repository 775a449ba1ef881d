package plpgsql

import (
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

func (p *parser) statements(stops ...string) (list []Stmt) {
	if p.depth++; p.depth > maxNesting {
		p.fail(pgerr.New(pgerrcode.StatementTooComplex, "statements nest more than %d deep", maxNesting))
	}
	defer func() { p.depth-- }()
	for p.err == nil && (!slices.Contains(stops, p.peek(0)) || p.assigns()) {
		if stmt := p.statement(); stmt != nil {
			list = append(list, stmt)
		}
		p.expect(";")
	}
	return list
}

// assigns reports whether an assignment is next. Most of the language's words can name a variable too.
func (p *parser) assigns() bool {
	n := p.dottedLength()
	return n > 0 && slices.Contains([]string{":=", "=", "["}, p.peek(n))
}

// statement returns nil for NULL.
func (p *parser) statement() Stmt {
	label, word := p.label(), p.peek(0)
	at := p.place(strings.ToUpper(word))
	switch {
	case p.assigns():
		return p.assignment()
	case word == "declare" || word == "begin":
		return p.block(label)
	case slices.Contains([]string{"loop", "while", "for", "foreach"}, word):
		return p.loop(at, label)
	case label != "":
		p.unexpected()
	case p.accept("null"):
		return nil
	case p.accept("if"):
		return p.ifStatement(at)
	case p.accept("case"):
		return p.caseStatement(at)
	case p.accept("exit", "continue"):
		return p.exit(at)
	case p.accept("return"):
		return p.returnStatement(at)
	case p.accept("raise"):
		return p.raise(at)
	case p.accept("assert"):
		list := append(p.expressions(";"), nil)
		return &Assert{at, list[0], list[1]}
	case p.accept("get"):
		return p.diagnostics(Place{at.Line, "GET DIAGNOSTICS"})
	case p.accept("commit", "rollback"):
		return p.end(at)
	}
	return p.sqlStatement(at)
}

func (p *parser) assignment() Stmt {
	a, path := &Assign{Place: p.place("assignment")}, ""
	var fields []string
	a.Target, fields = p.deepTarget()
	for _, field := range fields {
		path += "." + sql.QuoteIdent(field)
	}
	bound := func() {
		if p.peek(0) != ":" && p.peek(0) != "]" {
			a.Path, a.Subscripts, path = append(a.Path, path), append(a.Subscripts, p.expression("]", ":")), ""
		}
	}
	for p.err == nil && (p.peek(0) == "[" || p.peek(0) == ".") {
		if p.accept(".") {
			path += "." + sql.QuoteIdent(p.name())
			continue
		}
		p.expect("[")
		path += "["
		if bound(); p.accept(":") {
			path += ":"
			bound()
		}
		p.expect("]")
		path += "]"
	}
	if path != "" {
		a.Path = append(a.Path, path)
	}
	p.expectOne(":=", "=")
	if a.Value = p.expression(";"); a.Path == nil {
		a.Target.storedFrom(Source{Value: a.Value})
	}
	return a
}

func (p *parser) ifStatement(at Place) Stmt {
	s := &If{Place: at}
	for more := true; more; more = p.accept("elsif", "elseif") {
		condition := p.expression("then")
		p.expect("then")
		s.Branches = append(s.Branches, Branch{condition, p.statements("elsif", "elseif", "else", "end")})
	}
	p.otherwise(s, "if")
	return s
}

func (p *parser) otherwise(s *If, word string) {
	if p.accept("else") {
		s.Branches, s.Exhaustive = append(s.Branches, Branch{Body: p.statements("end")}), false
	}
	p.expect("end", word)
}

func (p *parser) caseStatement(at Place) Stmt {
	s, test := &If{Place: at, Exhaustive: true}, "SELECT ("
	if p.peek(0) != "when" {
		s.Subject = p.expression("when")
		defer p.enter("")()
		s.Temporary = p.declare("case " + strconv.Itoa(len(p.body.Vars)))
		s.Temporary.assign()
		test = "SELECT " + sql.QuoteIdent(s.Temporary.Name) + " IN ("
	}
	for p.accept("when") {
		condition := p.piece(test + p.until("then") + ")")
		p.expect("then")
		s.Branches = append(s.Branches, Branch{condition, p.statements("when", "else", "end")})
	}
	p.otherwise(s, "case")
	return s
}

func (p *parser) exit(at Place) Stmt {
	s := &Exit{Place: at, Continue: at.Kind == "CONTINUE"}
	if p.peek(0) != "when" && p.isName(0) {
		s.Label = p.name()
	}
	if !s.Continue || s.Label != "" {
		p.jumps++
	}
	if p.accept("when") {
		s.When = p.expression(";")
	}
	return s
}

func (p *parser) returnStatement(at Place) Stmt {
	s := &Return{Place: at}
	if p.accept("query") {
		s.Kind, s.Rows = "RETURN QUERY", p.query(";")
		return s
	}
	if s.Next = p.accept("next"); s.Next {
		s.Kind = "RETURN NEXT"
	} else {
		p.jumps++
	}
	if p.peek(0) != ";" {
		s.Value = p.expression(";")
	}
	return s
}

var levels = []string{"debug", "log", "info", "notice", "warning", "exception"}

func (p *parser) raise(at Place) Stmt {
	s := &Raise{Place: at}
	if p.peek(0) == ";" {
		return s
	}
	if s.Level = p.peek(0); !p.accept(levels...) {
		s.Level = "exception"
	}
	if s.Level == "exception" {
		p.jumps++
	}
	if p.is(0, sql.String) {
		format := p.literal()
		if s.Format = &format; p.accept(",") {
			s.Args = p.expressions(";", "using")
		}
		if strings.Count(strings.ReplaceAll(format, "%%", ""), "%") != len(s.Args) {
			p.fail(pgerr.New(pgerrcode.SyntaxError, "RAISE has not as many parameters as its message has places for"))
		}
	} else if p.peek(0) != "using" {
		s.Condition = p.condition()
	}
	for more := p.accept("using"); more; more = p.accept(",") {
		name := p.name()
		p.expectOne(":=", "=")
		s.Options = append(s.Options, Option{name, p.expression(",", ";")})
	}
	return s
}

func (p *parser) diagnostics(at Place) Stmt {
	s := &Diagnostics{Place: at, Stacked: p.accept("stacked")}
	p.accept("current")
	p.expect("diagnostics")
	for more := true; more; more = p.accept(",") {
		s.Targets = append(s.Targets, p.target())
		p.expectOne(":=", "=")
		s.Items = append(s.Items, p.name())
	}
	return s
}

func (p *parser) end(at Place) Stmt {
	s := &End{Place: at, Commit: at.Kind == "COMMIT"}
	if p.body.Transactional = true; p.accept("and") {
		s.Chain = !p.accept("no")
		p.expect("chain")
	}
	return s
}
