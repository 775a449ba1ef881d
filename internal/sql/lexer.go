// Package sql reads and writes PostgreSQL's SQL. It has a lexer, the shape of a
// statement (its text less its literals, which keys the plan cache), a parser
// and a checked deparser over pg_query's trees, the tree walker, and quoting.
package sql

import (
	"iter"
	"strings"
)

// TokenKind is the lexical class of a Token.
type TokenKind uint8

const (
	Word        TokenKind = iota // an identifier or a keyword
	QuotedIdent                  // "..", or U&".." with its UESCAPE clause
	String                       // any string constant, with prefix, continuations and UESCAPE clause
	Number                       // never signed
	Param                        // $n
	Operator                     // includes = and =>
	Punct                        // ( ) [ ] , ; . .. : :: :=
	Invalid                      // unterminated, followed by junk, "" or a stray byte
)

// Token is the span text[Start:End] of one token.
type Token struct {
	Kind       TokenKind
	Start, End int
}

// Tokens yields the tokens of text by PostgreSQL's rules with
// standard_conforming_strings on, skipping white space and comments. An
// unterminated token or comment is Invalid and runs to the end.
func Tokens(text string) iter.Seq[Token] {
	return func(yield func(Token) bool) {
		for t := nextToken(text, 0); t.Start < len(text) && yield(t); {
			t = nextToken(text, t.End)
		}
	}
}

// Byte classes.
const (
	space uint8 = 1 << iota
	identStart
	identPart
	digit
	hexDigit
	octalDigit
	binaryDigit
	operatorPart
)

var classes = func() (table [256]uint8) {
	for class, members := range map[uint8]string{
		space:        " \t\n\r\f\v",
		identPart:    "0123456789$",
		digit:        "0123456789",
		hexDigit:     "0123456789abcdefABCDEF",
		octalDigit:   "01234567",
		binaryDigit:  "01",
		operatorPart: "~!@#^&|`?+-*/%<>=",
	} {
		for _, c := range members {
			table[c] |= class
		}
	}
	for c := range table {
		if isLetter(byte(c)) || c == '_' || c >= 0x80 {
			table[c] |= identStart | identPart
		}
	}
	return table
}()

func isLetter(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }

func isSign(c byte) bool { return c == '+' || c == '-' }

// at returns text[i], or 0 outside the text.
func at(text string, i int) byte {
	if uint(i) < uint(len(text)) {
		return text[i]
	}
	return 0
}

func is(text string, i int, class uint8) bool { return classes[at(text, i)]&class != 0 }

func skip(text string, i int, class uint8) int {
	for uint(i) < uint(len(text)) && classes[text[i]]&class != 0 {
		i++
	}
	return i
}

// nextToken returns the first token at or after i. When there is none, Start is
// len(text).
func nextToken(text string, i int) Token {
	for {
		i = skip(text, i, space)
		if i >= len(text) {
			return Token{Invalid, len(text), len(text)}
		}
		c := text[i]
		if classes[c]&identStart != 0 {
			end := skip(text, i+1, identPart)
			if end == i+1 {
				return lexLetter(text, i)
			}
			return Token{Word, i, end}
		}
		switch c {
		case '(', ')', '[', ']', ',', ';':
			return Token{Punct, i, i + 1}
		case '0', '1', '2', '3', '4', '5', '6', '7', '8', '9':
			return lexNumber(text, i)
		case '\'':
			return lexString(text, i, i, plainQuotes)
		case '"':
			return lexQuotedIdent(text, i, i)
		case '$':
			return lexDollar(text, i)
		case ':':
			if next := at(text, i+1); next == ':' || next == '=' {
				return Token{Punct, i, i + 2}
			}
			return Token{Punct, i, i + 1}
		case '.':
			if is(text, i+1, digit) {
				return lexNumber(text, i)
			}
			if at(text, i+1) == '.' {
				return Token{Punct, i, i + 2}
			}
			return Token{Punct, i, i + 1}
		}
		switch {
		case classes[c]&operatorPart == 0:
			return Token{Invalid, i, i + 1}
		case !startsComment(text, i):
			return lexOperator(text, i)
		case c == '-':
			i = lineEnd(text, i)
		default:
			end := blockCommentEnd(text, i)
			if end < 0 {
				return Token{Invalid, i, len(text)}
			}
			i = end
		}
	}
}

func startsComment(text string, i int) bool {
	c, next := at(text, i), at(text, i+1)
	return c == '-' && next == '-' || c == '/' && next == '*'
}

func lineEnd(text string, i int) int {
	for i < len(text) && text[i] != '\n' && text[i] != '\r' {
		i++
	}
	return i
}

// blockCommentEnd returns -1 for an unterminated comment.
func blockCommentEnd(text string, i int) int {
	for depth := 0; i+1 < len(text); {
		switch text[i : i+2] {
		case "/*":
			depth++
			i += 2
		case "*/":
			i += 2
			if depth--; depth == 0 {
				return i
			}
		default:
			i++
		}
	}
	return -1
}

func lexOperator(text string, start int) Token {
	end := start + 1
	// Signs cut from the previous operator stand alone; scanning the rest again
	// for each would be quadratic.
	if isSign(text[start]) && isSign(at(text, start-1)) {
		return Token{Operator, start, end}
	}
	for is(text, end, operatorPart) && !startsComment(text, end) {
		end++
	}
	// Only an operator with a character foreign to the SQL standard may end in
	// + or -, so that a=-1 is a comparison.
	if end > start+1 && !strings.ContainsAny(text[start:end], "~!@#^&|`?%") {
		for end > start+1 && isSign(text[end-1]) {
			end--
		}
	}
	return Token{Operator, start, end}
}

func lexNumber(text string, start int) Token {
	if text[start] == '0' {
		var class uint8
		switch at(text, start+1) | 0x20 {
		case 'x':
			class = hexDigit
		case 'o':
			class = octalDigit
		case 'b':
			class = binaryDigit
		}
		if end := digitsEnd(text, start+2, class); end > start+2 {
			if is(text, end, identPart) {
				return Token{Invalid, start, skip(text, end, identPart)}
			}
			return Token{Number, start, end}
		}
	}
	i := digitsEnd(text, start, digit)
	if at(text, i) == '.' && at(text, i+1) != '.' {
		if i++; is(text, i, digit) {
			i = digitsEnd(text, i, digit)
		}
	}
	if at(text, i)|0x20 == 'e' {
		if isSign(at(text, i+1)) {
			if !is(text, i+2, digit) {
				return Token{Invalid, start, i + 2}
			}
			return unlessJunk(text, Token{Number, start, digitsEnd(text, i+2, digit)})
		}
		if is(text, i+1, digit) {
			i = digitsEnd(text, i+1, digit)
		}
	}
	return unlessJunk(text, Token{Number, start, i})
}

// digitsEnd skips digits, each of which may follow one underscore.
func digitsEnd(text string, i int, class uint8) int {
	for {
		i = skip(text, i, class)
		if at(text, i) != '_' || !is(text, i+1, class) {
			return i
		}
		i++
	}
}

func unlessJunk(text string, t Token) Token {
	if is(text, t.End, identStart) {
		return Token{Invalid, t.Start, skip(text, t.End, identPart)}
	}
	return t
}

// Nesting returns how a token changes the depth of brackets.
func Nesting(token string) int {
	switch token {
	case "(", "[":
		return 1
	case ")", "]":
		return -1
	}
	return 0
}
