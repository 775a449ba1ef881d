package sql

import (
	"bytes"
	"strings"
)

// LiteralKind is the type that PostgreSQL gives a bare literal.
type LiteralKind uint8

const (
	Int4 LiteralKind = iota
	Int8
	Numeric
	Text // an untyped string
)

// markers stand for lifted literals in a key. Each is itself a literal that is
// always lifted, so no token that stays verbatim can pass for one.
var markers = [...]string{Int4: "1", Int8: "4000000000", Numeric: "1.0", Text: "''"}

// Literal is a constant lifted out of a statement: text[Start:End], which never
// includes a sign.
type Literal struct {
	Kind       LiteralKind
	Run        bool // it stands for several: see Members
	Start, End int
}

// Value returns the number's digits or the decoded string. It allocates only to
// decode escapes.
func (l Literal) Value(text string) string {
	if l.Run {
		panic("a run has no one value")
	}
	if l.Kind != Text {
		return text[l.Start:l.End]
	}
	value, _ := Token{String, l.Start, l.End}.Value(text)
	return value
}

// Shape is a text less its comments, spacing and ordinary literals.
//
// Two texts with equal keys parse to the same tree but for the values of their
// Literals, and each of those has the same type in both, negated or not. A
// lifted literal need not be an expression: ORDER BY 1 and varchar(10) hold one,
// and that of current_time(2) or int[3] has no location in the tree.
type Shape struct {
	Key      []byte    // the tokens, each followed by a space, with markers for Literals
	Literals []Literal // in text order
	Several  bool      // a semicolon is followed by another token
}

// Scan sets s to the shape of text, overwriting the previous Key and Literals.
func (s *Shape) Scan(text string) { s.scan(text, false) }

// Fold is Scan, except that the middle of each long IN list becomes one run.
func (s *Shape) Fold(text string) { s.scan(text, true) }

func (s *Shape) scan(text string, fold bool) {
	key, literals := s.Key[:0], s.Literals[:0]
	several, semicolon := false, false
	for end := 0; end < len(text); {
		t := nextToken(text, end)
		// A badly encoded comment makes the statement an error.
		if gap := text[end:t.Start]; len(gap) > 2 && !validText(gap) {
			key = append(key, gap...)
		}
		if t.Start == len(text) {
			break
		}
		end = t.End
		token := text[t.Start:end]
		several = several || semicolon
		semicolon = token[0] == ';'

		kind, lift := Text, false
		switch t.Kind {
		case Number:
			kind, lift = numberKind(token)
			lift = lift && !opensFloatPrecision(key)
		case String:
			key, lift = liftsString(key, token)
		}
		if lift {
			literals = append(literals, Literal{Kind: kind, Start: t.Start, End: end})
			token = markers[kind]
		} else if fold && token == ")" {
			key, literals = foldRun(key, literals)
		}
		if len(token) == 1 {
			key = append(key, token[0], ' ')
		} else {
			key = append(append(key, token...), ' ')
		}
	}
	s.Key, s.Literals, s.Several = key, literals, several
}

// numberKind reports false for a number that is not plain decimal, and for the
// two whose type a minus sign changes.
func numberKind(number string) (LiteralKind, bool) {
	if skip(number, 0, digit) < len(number) {
		return Numeric, !strings.ContainsAny(number, "_xXoObB")
	}
	if len(number) < 10 {
		return Int4, true
	}
	const int4Limit, int8Limit = "2147483648", "9223372036854775808"
	number = strings.TrimLeft(number, "0")
	below := func(limit string) bool {
		return len(number) < len(limit) || len(number) == len(limit) && number < limit
	}
	switch {
	case below(int4Limit):
		return Int4, true
	case below(int8Limit):
		return Int8, number != int4Limit
	}
	return Numeric, number != int8Limit
}

// opensFloatPrecision reports whether key ends in "float(", where the grammar
// picks the type by the value of the number.
func opensFloatPrecision(key []byte) bool {
	const suffix = "float ( "
	n := len(key)
	return n >= len(suffix) && key[n-2] == '(' && bytes.EqualFold(key[n-len(suffix):], []byte(suffix))
}

// liftsString reports whether a String token may be lifted. It decodes into the
// spare room of key, which it returns unchanged but perhaps grown.
func liftsString(key []byte, token string) ([]byte, bool) {
	if !validText(token) {
		return key, false
	}
	switch token[0] {
	case '$':
		value, _ := Token{String, 0, len(token)}.Value(token)
		return key, !mentionsNow(value)
	case '\'':
		return key, quoteEnd(token, 0, plainQuotes) == len(token) && !mentionsNow(token[1:len(token)-1])
	case 'e', 'E':
		if quoteEnd(token, 1, escapeQuotes) == len(token) {
			grown, ascii, ok := appendUnescaped(key, token[1:])
			return grown[:len(key)], ok && ascii && !mentionsNow(grown[len(key):])
		}
	}
	return key, false
}

// mentionsNow reports whether value is short and has the word "now", so that as
// a date or a time it may mean the current one.
func mentionsNow[T string | []byte](value T) bool {
	const short = 64
	if len(value) > short {
		return false
	}
	for i := 0; i+3 <= len(value); i++ {
		if value[i]|0x20 == 'n' && value[i+1]|0x20 == 'o' && value[i+2]|0x20 == 'w' &&
			(i == 0 || !isLetter(value[i-1])) && (i+3 == len(value) || !isLetter(value[i+3])) {
			return true
		}
	}
	return false
}
