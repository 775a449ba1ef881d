package sql

import (
	"unicode/utf8"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
	"sherd/internal/ram"
)

// MaxDepth is the deepest nesting that Parse accepts. Each bracket, CASE, JOIN,
// set operation and chained operator is a level, and a subquery is a few. The
// length of a list, of an AND or OR chain and of a CASE is not limited.
const MaxDepth = 3000

func tooDeep() *pgerr.Error {
	return pgerr.New(pgerrcode.StatementTooComplex, "stack depth limit exceeded").
		WithDetail("A statement may nest at most %d levels of brackets, operators, joins and set operations.", MaxDepth).
		WithHint("Simplify the statement, or split it into several.")
}

// maxTreeSize bounds the library's output, whose overflow at 1 GiB would end the process.
// Planning takes about eight times as much memory.
var maxTreeSize = ram.Share(16, 1_000_000_000)

// treeSize bounds the bytes that a token adds to the library's output.
func treeSize(token string) int {
	if token == "," || token == ")" {
		return 0
	}
	size := 256 + len(token)
	for i := range len(token) {
		if c := token[i]; c < ' ' || c == '<' || c == '>' || c == '"' || c == '\\' {
			size += len(`u0000`)
		}
	}
	return size
}

type scopeKind uint8

const (
	bracketScope scopeKind = iota
	caseScope              // CASE ... END
	atomicScope            // BEGIN ATOMIC ... END
)

// scope bounds the height of the tree under one bracket. Its tokens fall into
// terms, which commas, AND, OR and the like separate and which are siblings in
// the tree. Any operator of a term may lie above any bracket of it, and any join
// or set operation above any term.
type scope struct {
	kind      scopeKind
	earlier   int // the height of the statements before a semicolon
	links     int // joins and set operations
	query     int // the levels between a subquery and its expressions
	and, or   int // 1 once seen
	tallest   int // among the finished terms
	operators int // in the current term
	inner     int // the tallest scope in the current term
	betweens  int // each awaits an AND that does not end the term

	// The tree of SET (a, b) = x repeats x for each column.
	assigns bool // in a SET list
	commas  int
	columns int // the items of the bracket that closed last
	outer   int // how often the tree repeats this scope
	copies  int // how often it repeats the rest of the current term
}

func (s *scope) height() int {
	return max(s.earlier, 1+s.links+s.query+s.and+s.or+max(s.tallest, s.operators+s.inner))
}

func (s *scope) endTerm() {
	s.tallest = max(s.tallest, s.operators+s.inner)
	s.operators, s.inner, s.betweens = 0, 0, 0
	s.copies = s.outer
}

// gauge is the stack of open scopes. Its first is the whole text.
type gauge []scope

func (g gauge) top() *scope { return &g[len(g)-1] }

func (g gauge) push(kind scopeKind) gauge {
	return append(g, scope{kind: kind, outer: g.top().copies, copies: g.top().copies})
}

func (g gauge) pop() gauge {
	closed := *g.top()
	g = g[:len(g)-1]
	if closed.kind == caseScope {
		// The word was a column label if there are links: they are the parent's.
		g.top().links += closed.links
		closed.links = 0
	}
	g.top().columns = closed.commas + 1
	g.top().inner = max(g.top().inner, closed.height())
	return g
}

// popLabels closes the scopes opened by a CASE that turns out to have no END.
func (g gauge) popLabels() gauge {
	for g.top().kind == caseScope {
		g = g.pop()
	}
	return g
}

// checkTokens refuses, before any C code recurses on it, a text whose tree may
// be deeper than maxDepth or larger than maxTreeSize. It also refuses junk after
// a parameter, which pg_query, unlike PostgreSQL, reads as another token.
func checkTokens(text string, maxDepth int) error {
	g := append(make(gauge, 0, 8), scope{outer: 1, copies: 1})
	size := 0
	var previous Token
	for t := range Tokens(text) {
		token := text[t.Start:t.End]
		switch {
		case t.Kind == Operator, token == "::":
			s := g.top()
			s.operators++
			if s.assigns && token == "=" && text[previous.Start:previous.End] == ")" {
				s.copies = s.outer * s.columns
			}
		case t.Kind == Word && text[previous.Start:previous.End] != ".":
			g = g.word(text, previous, t)
		case token == "(", token == "[":
			g = g.push(bracketScope)
		case token == ")", token == "]":
			if g = g.popLabels(); len(g) > 1 {
				g = g.pop()
			}
		case token == ",":
			g = g.popLabels()
			g.top().commas++
			g.top().endTerm()
		case token == ";":
			g = g.popLabels()
			s := g.top()
			*s = scope{kind: s.kind, earlier: s.height(), outer: s.outer, copies: s.outer}
		case t.Kind == Invalid && token[0] == '$' && is(token, 1, digit):
			err := pgerr.New(pgerrcode.SyntaxError, `trailing junk after parameter at or near "%s"`, token)
			err.Position = int32(utf8.RuneCountInString(text[:t.Start]) + 1)
			return err
		}
		if len(g)-1+g.top().height() > maxDepth {
			return tooDeep()
		}
		if size += g.top().copies * treeSize(token); size > maxTreeSize {
			return pgerr.New(pgerrcode.ProgramLimitExceeded, "statement is too large to parse").
				WithDetail("With this coordinator's memory it may have about %d names, values and operators, and %d bytes.", maxTreeSize/256, maxTreeSize).
				WithHint("Split the statement into several, or load the data with COPY.")
		}
		previous = t
	}
	// Scopes that are still open may be labels in a valid statement.
	for len(g) > 1 {
		g = g.pop()
	}
	if g.top().height() > maxDepth {
		return tooDeep()
	}
	return nil
}

func (g gauge) word(text string, previous, t Token) gauge {
	var buffer [len("intersect")]byte
	if t.End-t.Start > len(buffer) {
		return g
	}
	s := g.top()
	switch string(appendDowncased(buffer[:0], text[t.Start:t.End])) {
	case "not", "is", "isnull", "notnull", "collate", "at", "like", "ilike", "similar", "escape", "in", "operator":
		s.operators++
	case "between":
		s.operators++
		s.betweens++
	case "and":
		if s.betweens > 0 {
			s.betweens--
			break
		}
		s.and = 1
		s.endTerm()
	case "or":
		s.or = 1
		s.endTerm()
	case "when", "then", "else":
		s.endTerm()
	case "union", "intersect", "except", "join":
		s.links++
		s.endTerm()
	case "select", "values", "insert", "update", "delete", "merge":
		s.query = 3
	case "set":
		s.assigns = true
	case "where", "returning":
		s.assigns = false
	case "case":
		return g.push(caseScope)
	case "atomic":
		if previous.isWord(text, "begin") {
			s.query = 3
			return g.push(atomicScope)
		}
	case "end":
		endsBody := text[previous.Start:previous.End] == ";" || previous.isWord(text, "atomic")
		if s.kind == caseScope || s.kind == atomicScope && endsBody {
			return g.pop()
		}
	}
	return g
}
