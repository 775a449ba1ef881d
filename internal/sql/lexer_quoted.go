package sql

import "strings"

// quoting says what can hide a quote inside a string.
type quoting uint8

const (
	plainQuotes  quoting = iota // a doubled quote
	escapeQuotes                // a doubled quote or a backslash
	bitQuotes                   // nothing
)

// lexLetter lexes a one-letter word, or the quoted token that it prefixes.
func lexLetter(text string, i int) Token {
	letter, next := text[i]|0x20, at(text, i+1)
	switch {
	case next == '\'' && letter == 'e':
		return lexString(text, i, i+1, escapeQuotes)
	case next == '\'' && letter == 'n':
		return lexString(text, i, i+1, plainQuotes)
	case next == '\'' && (letter == 'b' || letter == 'x'):
		return lexString(text, i, i+1, bitQuotes)
	case next == '&' && letter == 'u' && (at(text, i+2) == '\'' || at(text, i+2) == '"'):
		t := lexUnicodeBody(text, i)
		if escape, ok := uescapeAfter(text, t.End); ok {
			t.End = escape.End
		}
		return t
	}
	return Token{Word, i, i + 1}
}

// lexUnicodeBody lexes a U& token without its UESCAPE clause.
func lexUnicodeBody(text string, start int) Token {
	if text[start+2] == '"' {
		return lexQuotedIdent(text, start, start+2)
	}
	return lexString(text, start, start+2, plainQuotes)
}

// uescapeAfter returns the string of the UESCAPE clause that follows i.
func uescapeAfter(text string, i int) (Token, bool) {
	// Looking ahead stops at another U& token, so that a run of them does not
	// recurse.
	word, ok := nextUnlessUnicode(text, i)
	if !ok || !word.isWord(text, "uescape") {
		return Token{}, false
	}
	escape, ok := nextUnlessUnicode(text, word.End)
	if !ok || escape.Kind != String {
		return Token{}, false
	}
	first := text[escape.Start]
	return escape, first == '\'' || first == '$' || first|0x20 == 'e'
}

func nextUnlessUnicode(text string, i int) (Token, bool) {
	for i = skip(text, i, space); startsComment(text, i); i = skip(text, i, space) {
		if text[i] == '-' {
			i = lineEnd(text, i)
		} else if i = blockCommentEnd(text, i); i < 0 {
			return Token{}, false
		}
	}
	if at(text, i+1) == '&' && text[i]|0x20 == 'u' {
		return Token{}, false
	}
	return nextToken(text, i), true
}

func lexString(text string, start, open int, q quoting) Token {
	for {
		end := quoteEnd(text, open, q)
		if end < 0 {
			return Token{Invalid, start, len(text)}
		}
		if open = continuation(text, end); open < 0 {
			return Token{String, start, end}
		}
	}
}

func lexQuotedIdent(text string, start, open int) Token {
	switch end := quoteEnd(text, open, plainQuotes); end {
	case -1:
		return Token{Invalid, start, len(text)}
	case open + 2:
		return Token{Invalid, start, end}
	default:
		return Token{QuotedIdent, start, end}
	}
}

// quoteEnd returns the offset after the quote that closes text[open], or -1.
func quoteEnd(text string, open int, q quoting) int {
	quote := text[open]
	for i := open + 1; i < len(text); i++ {
		if q != escapeQuotes {
			n := strings.IndexByte(text[i:], quote)
			if n < 0 {
				break
			}
			i += n
		}
		switch text[i] {
		case '\\':
			i++
		case quote:
			if i++; q == bitQuotes || at(text, i) != quote {
				return i
			}
		}
	}
	return -1
}

// continuation returns the offset of the quote that continues a string closed
// before i, or -1. The gap must hold a newline, and no block comment.
func continuation(text string, i int) int {
	for newline := false; ; {
		switch c := at(text, i); {
		case classes[c]&space != 0:
			newline = newline || c == '\n' || c == '\r'
			i++
		case c == '-' && at(text, i+1) == '-':
			i = lineEnd(text, i)
		case c == '\'' && newline:
			return i
		default:
			return -1
		}
	}
}

func lexDollar(text string, start int) Token {
	if is(text, start+1, digit) {
		return unlessJunk(text, Token{Param, start, skip(text, start+1, digit)})
	}
	i := skip(text, start+1, identStart|digit)
	if at(text, i) != '$' {
		return Token{Invalid, start, start + 1}
	}
	tag := text[start : i+1]
	n := strings.Index(text[i+1:], tag)
	if n < 0 {
		return Token{Invalid, start, len(text)}
	}
	return Token{String, start, i + 1 + n + len(tag)}
}
