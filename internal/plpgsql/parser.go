package plpgsql

import (
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// maxNesting bounds how deep statements lie within each other.
const maxNesting = 500

// parser keeps its first failure and then stands at the end, so that only Parse checks.
type parser struct {
	text   string
	tokens []sql.Token
	next   int
	err    error

	body     *Body
	scope    *scope
	conflict Conflict
	depth    int
	// jumps counts the statements so far that may end a loop.
	jumps int
	// line is that of the byte at counted.
	line, counted int
}

func newParser(text string, h Header) *parser {
	p := &parser{text: text, tokens: slices.Collect(sql.Tokens(text)), body: &Body{}, conflict: h.Conflict, line: 1}
	p.enter(h.Name)
	for i, name := range h.Args {
		p.alias("$"+strconv.Itoa(i+1), p.declare(name))
	}
	for _, name := range h.Implicit {
		p.declare(name)
	}
	return p
}

// Parse parses PL/pgSQL.
func Parse(text string, h Header) (*Body, error) {
	p := newParser(text, h)
	p.body.Found = p.declare("found")
	p.options()
	first := p.next
	if p.body.Block = p.block(p.label()); p.err == nil {
		start := p.tokens[first].Start
		p.body.Inert = text[:start] + "BEGIN RETURN; " + text[start:p.tokens[p.next-1].End] + "; END"
	}
	if p.accept(";"); p.next < len(p.tokens) {
		p.unexpected()
	}
	return p.body, p.err
}

// ParseSQL parses the body of a SQL routine. Its Header lists only the input arguments.
// If it returns something, that is the result of its last statement.
func ParseSQL(text string, h Header, returns bool) (*Body, error) {
	p := newParser(text, h)
	p.body.Found, p.body.Block, p.conflict = p.declare(""), &Block{}, UseColumn
	if p.peek(0) == "begin" && p.peek(1) == "atomic" {
		p.next, p.tokens = 2, p.tokens[:max(len(p.tokens)-1, 2)]
	}
	var queries []Query
	for p.next < len(p.tokens) {
		if p.accept("return") {
			queries = append(queries, Query{Static: p.expression(";")})
		} else if !p.accept(";") {
			queries = append(queries, Query{Static: p.piece(p.until(";"))})
		}
	}
	for i, query := range queries {
		var stmt Stmt = &Execute{Place: Place{Line: i + 1}, Query: query, Discards: true}
		if returns && i == len(queries)-1 {
			stmt = &Return{Place: stmt.At(), Rows: &query}
		}
		p.body.Block.Body = append(p.body.Block.Body, stmt)
	}
	return p.body, p.err
}

func (p *parser) options() {
	for p.accept("#") {
		option, value := p.name(), p.name()
		if option == "variable_conflict" {
			p.conflict = conflictOf(value)
		}
	}
}

func (p *parser) fail(err *pgerr.Error) {
	if p.err == nil {
		p.err = err
	}
	p.next = len(p.tokens)
}

func (p *parser) unexpected() {
	if p.next >= len(p.tokens) {
		p.fail(pgerr.New(pgerrcode.SyntaxError, "syntax error at end of input"))
		return
	}
	t := p.tokens[p.next]
	p.fail(pgerr.New(pgerrcode.SyntaxError, "syntax error at or near %q", p.text[t.Start:t.End]))
}

// peek returns a word in lower case, any other token as it is written, and "" past the end.
func (p *parser) peek(ahead int) string {
	if p.next+ahead >= len(p.tokens) {
		return ""
	}
	t := p.tokens[p.next+ahead]
	if t.Kind == sql.Word {
		return t.Name(p.text)
	}
	return p.text[t.Start:t.End]
}

func (p *parser) is(ahead int, kinds ...sql.TokenKind) bool {
	return p.next+ahead < len(p.tokens) && slices.Contains(kinds, p.tokens[p.next+ahead].Kind)
}

// accept takes the next token if it is one of words.
func (p *parser) accept(words ...string) bool {
	found := slices.Contains(words, p.peek(0))
	if found {
		p.next++
	}
	return found
}

func (p *parser) expect(words ...string) {
	for _, word := range words {
		p.expectOne(word)
	}
}

// expectOne takes the next token, which must be one of words.
func (p *parser) expectOne(words ...string) {
	if !p.accept(words...) {
		p.unexpected()
	}
}

func (p *parser) isName(ahead int) bool { return p.is(ahead, sql.Word, sql.QuotedIdent, sql.Param) }

func (p *parser) name() string {
	if !p.isName(0) {
		p.unexpected()
		return ""
	}
	p.next++
	t := p.tokens[p.next-1]
	if t.Kind == sql.Param {
		return p.text[t.Start:t.End]
	}
	return t.Name(p.text)
}

func (p *parser) dotted() []string {
	names := []string{p.name()}
	for p.accept(".") {
		names = append(names, p.name())
	}
	return names
}

// dottedLength returns how many tokens a dotted name takes here.
func (p *parser) dottedLength() (n int) {
	if !p.isName(0) {
		return 0
	}
	for n = 1; p.peek(n) == "." && p.isName(n+1); {
		n += 2
	}
	return n
}

func (p *parser) literal() string {
	if !p.is(0, sql.String) {
		p.unexpected()
		return ""
	}
	p.next++
	value, _ := p.tokens[p.next-1].Value(p.text)
	return value
}

// until returns the text up to the first of stops outside parentheses, or up to the end.
func (p *parser) until(stops ...string) string {
	first := p.next
	for depth := 0; p.next < len(p.tokens) && (depth > 0 || !slices.Contains(stops, p.peek(0))); p.next++ {
		if depth += sql.Nesting(p.peek(0)); depth < 0 || p.is(0, sql.Invalid) {
			break
		}
	}
	if p.next == first || p.next < len(p.tokens) && !slices.Contains(stops, p.peek(0)) {
		p.unexpected()
		return ""
	}
	return p.text[p.tokens[first].Start:p.tokens[p.next-1].End]
}

func (p *parser) piece(text string) *SQL {
	s := &SQL{Text: text, Index: len(p.body.SQL), scope: p.scope, conflict: p.conflict}
	p.body.SQL = append(p.body.SQL, s)
	return s
}

func (p *parser) expression(stops ...string) *SQL { return p.piece("SELECT " + p.until(stops...)) }

// expressions parses a list with commas.
func (p *parser) expressions(stops ...string) []*SQL {
	stops = append(slices.Clip(stops), ",")
	list := []*SQL{p.expression(stops...)}
	for p.accept(",") {
		list = append(list, p.expression(stops...))
	}
	return list
}

// place returns that of the next token.
func (p *parser) place(kind string) Place {
	if p.next < len(p.tokens) && p.tokens[p.next].Start > p.counted {
		start := p.tokens[p.next].Start
		p.line, p.counted = p.line+strings.Count(p.text[p.counted:start], "\n"), start
	}
	return Place{p.line, kind}
}

// enter starts the scope of a block or a loop, and returns the function that ends it.
func (p *parser) enter(label string) (leave func()) {
	outer := p.scope
	p.scope = &scope{outer: outer, name: label}
	return func() { p.scope = outer }
}

func (p *parser) variable(name string) *Var {
	v := &Var{Name: name, Slot: len(p.body.Vars)}
	p.body.Vars = append(p.body.Vars, v)
	return v
}

func (p *parser) declare(name string) *Var { return p.alias(name, p.variable(name)) }

func (p *parser) alias(name string, v *Var) *Var {
	if name != "" {
		p.scope = &scope{p.scope, name, v}
	}
	return v
}

// deepRef parses a variable or a field of one, and returns the names that follow it. It never returns a nil Var.
func (p *parser) deepRef() (r Ref, rest []string) {
	names := p.dotted()
	v, used := p.scope.resolve(names)
	if v == nil {
		p.fail(pgerr.New(pgerrcode.SyntaxError, "%q is not a known variable", strings.Join(names, ".")))
	}
	if p.err != nil {
		return Ref{Var: &Var{}}, nil
	}
	used = min(used+1, len(names))
	return p.scope.ref(names[:used]), names[used:]
}

func (p *parser) ref() Ref { return p.shallow(p.deepRef()) }

func (p *parser) target() Ref { return p.shallow(p.deepTarget()) }

func (p *parser) shallow(r Ref, rest []string) Ref {
	if len(rest) > 0 {
		p.fail(pgerr.New(pgerrcode.SyntaxError, "%q is not a known variable", r.Var.Name+"."+r.Field+"."+rest[0]))
	}
	return r
}

// deepTarget is deepRef for what a statement stores to.
func (p *parser) deepTarget() (Ref, []string) {
	r, rest := p.deepRef()
	if r.Var.Constant {
		p.fail(pgerr.New(pgerrcode.ErrorInAssignment, "variable %q is declared CONSTANT", r.Var.Name))
	}
	if r.Field == "" {
		r.Var.assign()
	} else {
		r.Var.Fields = append(r.Var.Fields, r.Field)
	}
	return r, rest
}

func (p *parser) targets() []Ref {
	list := []Ref{p.target()}
	for p.accept(",") {
		list = append(list, p.target())
	}
	return list
}
