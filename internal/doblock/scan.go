package doblock

import (
	"slices"
	"strconv"
	"strings"

	"sherd/internal/sql"
)

// block is PL/pgSQL source, cut into its simple statements. Whatever lies between them
// is left to PostgreSQL, which also finds any syntax error.
type block struct {
	text   string
	tokens []sql.Token

	statements []span
	loops      []span   // what each FOR goes over
	conditions []string // the words in the heads of its exception handlers
	// logic is the text without its steps, but with the expressions that it computes for them.
	logic string
}

// span is the tokens from start up to end, without the semicolon.
type span struct{ start, end int }

func scan(text string) (*block, error) {
	b := &block{text: text, tokens: slices.Collect(sql.Tokens(text))}
	declaring, handlers := false, false
	for i := 0; i < len(b.tokens); i++ {
		switch word := b.word(i); {
		case word == "#":
			return nil, refuse("it has a compiler option")
		case word == "<<":
			i += 2
		case word == "declare", word == "begin":
			declaring = word == "declare"
		case declaring, word == "end":
			i = b.find(i, ";")
		case word == "else", word == "loop":
		case word == "exception":
			handlers = true
		case word == "if", word == "elsif", word == "elseif", word == "case", word == "when":
			then := b.find(i, "then")
			for i++; word == "when" && handlers && i < then; i++ {
				if b.word(i) != "or" {
					b.conditions = append(b.conditions, b.word(i))
				}
			}
			i = then
		case word == "while", word == "for", word == "foreach":
			over := b.find(i, "in") + 1
			if i = b.find(i, "loop"); word == "for" && over < i {
				b.loops = append(b.loops, span{over, i})
			}
		default:
			end := b.statementEnd(i)
			b.statements, i = append(b.statements, span{i, end}), end
		}
	}
	return b, nil
}

// word returns a keyword in lower case, any other token as it is written, and "" past either end.
func (b *block) word(i int) string {
	if i < 0 || i >= len(b.tokens) {
		return ""
	}
	t := b.tokens[i]
	if t.Kind == sql.Word {
		return t.Name(b.text)
	}
	return b.text[t.Start:t.End]
}

// find returns the first of words from token i on that is outside brackets, or else the end.
func (b *block) find(i int, words ...string) int {
	for depth := 0; i < len(b.tokens); i++ {
		switch word := b.word(i); {
		case word == "(", word == "[":
			depth++
		case word == ")", word == "]":
			depth--
		case depth == 0 && slices.Contains(words, word):
			return i
		}
	}
	return i
}

// statementEnd passes over the semicolons in a routine's BEGIN ATOMIC body.
func (b *block) statementEnd(i int) int {
	for depth := 0; ; i++ {
		switch i = b.find(i, ";", "atomic", "case", "end"); {
		case i == len(b.tokens), b.word(i) == ";" && depth == 0:
			return i
		case b.word(i) == "atomic" && b.word(i-1) == "begin", b.word(i) == "case" && depth > 0:
			depth++
		case b.word(i) == "end" && depth > 0:
			depth--
		}
	}
}

func (b *block) source(s span) string {
	if s.start >= s.end {
		return ""
	}
	return b.text[b.tokens[s.start].Start:b.tokens[s.end-1].End]
}

// command returns a statement's first word, or "" if it is an assignment.
func (b *block) command(s span) string {
	if slices.Contains([]string{":=", "=", "[", "."}, b.word(s.start+1)) || s.start == s.end {
		return ""
	}
	return b.word(s.start)
}

// assigns reports whether a query or a write has an INTO clause for variables.
func (b *block) assigns(s span) bool {
	for i := s.start; i < s.end; i++ {
		if b.word(i) == "into" && b.word(i-1) != "insert" && b.word(i-1) != "merge" {
			return true
		}
	}
	return false
}

// Mentions reports whether source has any of words, as a keyword or a name.
func Mentions(source string, words ...string) bool {
	for t := range sql.Tokens(source) {
		if (t.Kind == sql.Word || t.Kind == sql.QuotedIdent) && slices.Contains(words, t.Name(source)) {
			return true
		}
	}
	return false
}

// paramIndex returns n-1 for the token $n, and -1 for any other.
func paramIndex(text string, t sql.Token) int {
	if t.Kind != sql.Param {
		return -1
	}
	n, _ := strconv.Atoi(strings.TrimPrefix(text[t.Start:t.End], "$"))
	return n - 1
}
