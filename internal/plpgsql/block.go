package plpgsql

import (
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
)

func (p *parser) label() string {
	if !p.accept("<<") {
		return ""
	}
	name := p.name()
	p.expect(">>")
	return name
}

// endLabel takes the label that may follow END.
func (p *parser) endLabel() {
	if p.isName(0) {
		p.name()
	}
}

func (p *parser) block(label string) *Block {
	defer p.enter(label)()
	b := &Block{Label: label}
	for declaring := false; p.peek(0) != "begin" && p.err == nil; {
		if p.accept("declare") {
			declaring = true
		} else if !declaring {
			p.unexpected()
		} else if v := p.declaration(); v != nil {
			b.Vars = append(b.Vars, v)
		}
	}
	b.Place = p.place("statement block")
	p.expect("begin")
	b.Body = p.statements("exception", "end")
	if p.accept("exception") {
		b.State, b.Message = p.declare("sqlstate"), p.declare("sqlerrm")
		b.State.Type.SQL, b.Message.Type.SQL = textType, textType
		for p.accept("when") {
			b.Handlers = append(b.Handlers, p.handler())
		}
	}
	p.expect("end")
	p.endLabel()
	return b
}

const (
	textType   = "pg_catalog.text"
	recordType = "pg_catalog.record"
)

func (p *parser) handler() (h Handler) {
	for more := true; more; more = p.accept("or") {
		h.Conditions = append(h.Conditions, p.condition())
	}
	p.expect("then")
	h.Body = p.statements("when", "end")
	return h
}

func (p *parser) condition() string {
	if p.accept("sqlstate") {
		return p.literal()
	}
	return p.name()
}

// declaration returns nil for an alias. A variable comes into scope only after it.
func (p *parser) declaration() *Var {
	name := p.name()
	defer p.expect(";")
	if p.peek(0) == "alias" && p.peek(1) == "for" {
		p.next += 2
		p.alias(name, p.ref().Var)
		return nil
	}
	v := p.variable(name)
	if scroll := p.scroll(); scroll != "" || p.peek(0) == "cursor" {
		v.Type.SQL, v.Cursor = "pg_catalog.refcursor", p.cursor(name, scroll)
		return p.alias(name, v)
	}
	v.Constant = p.accept("constant")
	v.Type = p.typeName(";", "collate", "not", ":=", "=", "default")
	if p.accept("collate") {
		v.Collation = p.until(";", "not", ":=", "=", "default")
	}
	if v.NotNull = p.accept("not"); v.NotNull {
		p.expect("null")
	}
	if p.accept("default", ":=", "=") {
		v.Default = p.expression(";")
	}
	return p.alias(name, v)
}

func (p *parser) scroll() string {
	switch {
	case p.accept("scroll"):
		return "SCROLL"
	case p.peek(0) == "no" && p.peek(1) == "scroll":
		p.next += 2
		return "NO SCROLL"
	}
	return ""
}

func (p *parser) cursor(name, scroll string) *Cursor {
	defer p.enter(name)()
	c := &Cursor{Scroll: scroll}
	p.expect("cursor")
	if p.accept("(") {
		for more := true; more; more = p.accept(",") {
			arg := p.variable(p.name())
			arg.Type = p.typeName(",", ")")
			arg.assign()
			c.Args = append(c.Args, p.alias(arg.Name, arg))
		}
		p.expect(")")
	}
	p.expectOne("is", "for")
	c.Query = p.piece(p.until(";"))
	return c
}

func (p *parser) typeName(stops ...string) (t Type) {
	n := p.dottedLength()
	if n == 0 || p.peek(n) != "%" {
		return Type{SQL: p.until(stops...)}
	}
	written := p.text[p.tokens[p.next].Start:p.tokens[p.next+n-1].End]
	names := p.dotted()
	p.expect("%")
	switch like := p.scope.ref(names); {
	case p.accept("rowtype"):
		t.SQL, t.Row = written, names
	case !p.accept("type"):
		p.unexpected()
	case like.Var != nil && (like.Field == "" || len(names) > 2):
		t.Like = &like
	case len(names) == 1:
		p.fail(pgerr.New(pgerrcode.UndefinedObject, "variable %q does not exist", names[0]))
	default: // a table of that name comes first
		if t.Column = names; like.Var != nil {
			t.Like = &like
		}
	}
	if t.Array = !slices.Contains(stops, p.peek(0)); t.Array && strings.Trim(strings.ToLower(p.until(stops...)), "ary[] 0123456789") != "" {
		p.unexpected()
	}
	return t
}
