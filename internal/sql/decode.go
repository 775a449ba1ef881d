package sql

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxNameLen is NAMEDATALEN less one.
const maxNameLen = 63

// Name returns the identifier that a Word or QuotedIdent stands for, clipped to
// 63 bytes. It is empty for any other token and for invalid Unicode escapes.
func (t Token) Name(text string) string {
	name := text[t.Start:t.End]
	switch {
	case t.Kind == Word:
		name = downcase(name)
	case t.Kind != QuotedIdent:
		return ""
	case name[0] == '"':
		name = unquote(name)
	default:
		name, _ = decodeUnicode(name)
	}
	if len(name) <= maxNameLen {
		return name
	}
	n := maxNameLen
	for n > 0 && !utf8.RuneStart(name[n]) {
		n--
	}
	return name[:n]
}

// Value returns the value of a String token; that of a bit string is its digits
// as written. It reports false for any other token and for invalid escapes.
func (t Token) Value(text string) (string, bool) {
	if t.Kind != String {
		return "", false
	}
	raw := text[t.Start:t.End]
	switch raw[0] {
	case '\'':
		return unquote(raw), true
	case '$':
		tag := strings.IndexByte(raw[1:], '$') + 2
		return raw[tag : len(raw)-tag], true
	case 'u', 'U':
		return decodeUnicode(raw)
	case 'e', 'E':
		if strings.Contains(raw, `\`) {
			value, _, ok := appendUnescaped(make([]byte, 0, len(raw)), raw[1:])
			if s := string(value); ok && validText(s) {
				return s, true
			}
			return "", false
		}
	}
	return unquote(raw[1:]), true
}

// isWord reports whether t is the keyword, which is given in lower case.
func (t Token) isWord(text, keyword string) bool {
	return t.Kind == Word && t.End-t.Start == len(keyword) && strings.EqualFold(text[t.Start:t.End], keyword)
}

// validText reports whether PostgreSQL accepts s as UTF-8 text.
func validText(s string) bool {
	return strings.IndexByte(s, 0) < 0 && utf8.ValidString(s)
}

func downcase(word string) string {
	if !strings.ContainsFunc(word, func(r rune) bool { return r >= 'A' && r <= 'Z' }) {
		return word
	}
	return string(appendDowncased(make([]byte, 0, 64), word))
}

func appendDowncased(dst []byte, word string) []byte {
	for i := range len(word) {
		c := word[i]
		if c >= 'A' && c <= 'Z' {
			c |= 0x20
		}
		dst = append(dst, c)
	}
	return dst
}

// unquote removes the quotes of raw, undoubles inner ones and joins continuations.
func unquote(raw string) string {
	quote := raw[0]
	if strings.IndexByte(raw[1:], quote) == len(raw)-2 {
		return raw[1 : len(raw)-1]
	}
	var value strings.Builder
	value.Grow(len(raw))
	for i := 1; i < len(raw)-1; i++ {
		if raw[i] == quote {
			if raw[i+1] != quote {
				i = continuation(raw, i+1)
				continue
			}
			i++
		}
		value.WriteByte(raw[i])
	}
	return value.String()
}

// appendUnescaped appends the value of an E string, given without its E. ascii
// reports that each escape gave an ASCII character other than NUL.
func appendUnescaped(dst []byte, raw string) (value []byte, ascii, ok bool) {
	ascii = true
	for i := 1; i < len(raw)-1; {
		c := raw[i]
		i++
		switch {
		case c == '\'' && raw[i] != '\'':
			i = continuation(raw, i) + 1
			continue
		case c == '\'':
			i++
		case c != '\\':
		case raw[i]|0x20 == 'u':
			r, end := codePoint(raw, i-1, escapeStringUnit)
			if end < 0 {
				return dst, false, false
			}
			dst, ascii, i = utf8.AppendRune(dst, r), ascii && r < utf8.RuneSelf, end
			continue
		default:
			c, i = byteEscape(raw, i)
			ascii = ascii && c != 0 && c < utf8.RuneSelf
		}
		dst = append(dst, c)
	}
	return dst, ascii, true
}

// byteEscape decodes the escape whose backslash precedes i.
func byteEscape(raw string, i int) (c byte, end int) {
	base := 8
	if raw[i] == 'x' && is(raw, i+1, hexDigit) {
		i++
		base, end = 16, skip(raw[:i+2], i, hexDigit)
	} else {
		end = skip(raw[:min(i+3, len(raw))], i, octalDigit)
	}
	if end > i {
		n, _ := strconv.ParseUint(raw[i:end], base, 16)
		return byte(n), end
	}
	if n := strings.IndexByte("bfnrtv", raw[i]); n >= 0 {
		return "\b\f\n\r\t\v"[n], i + 1
	}
	return raw[i], i + 1
}

// unitSyntax gives the span of the digits of the Unicode escape at s[i].
type unitSyntax func(s string, i int) (start, end int)

func escapeStringUnit(s string, i int) (start, end int) {
	switch at(s, i+1) {
	case 'u':
		return i + 2, i + 6
	case 'U':
		return i + 2, i + 10
	}
	return i, i
}

func unicodeStringUnit(s string, i int) (start, end int) {
	if at(s, i+1) == '+' {
		return i + 2, i + 8
	}
	return i + 1, i + 5
}

// codePoint decodes the Unicode escape or surrogate pair at s[i]. end is -1
// when it is invalid.
func codePoint(s string, i int, syntax unitSyntax) (r rune, end int) {
	unit := func(i int) (rune, int) {
		start, end := syntax(s, i)
		if end > len(s) {
			return 0, -1
		}
		n, err := strconv.ParseUint(s[start:end], 16, 32)
		if err != nil || n == 0 || n > utf8.MaxRune {
			return 0, -1
		}
		return rune(n), end
	}
	if r, end = unit(i); !utf16.IsSurrogate(r) {
		return r, end
	}
	if at(s, end) != s[i] {
		return 0, -1
	}
	low, end := unit(end)
	if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
		return 0, -1
	}
	return r, end
}

// decodeUnicode decodes a whole U& token.
func decodeUnicode(raw string) (string, bool) {
	end := lexUnicodeBody(raw, 0).End
	escape := byte('\\')
	if t, ok := uescapeAfter(raw, end); ok {
		s, _ := t.Value(raw)
		if len(s) != 1 || is(s, 0, hexDigit|space) || strings.Contains(`+'"`, s) {
			return "", false
		}
		escape = s[0]
	}
	body := unquote(raw[2:end])
	value := make([]byte, 0, len(body))
	for i := 0; i < len(body); {
		switch {
		case body[i] != escape:
			value = append(value, body[i])
			i++
		case at(body, i+1) == escape:
			value = append(value, escape)
			i += 2
		default:
			var r rune
			if r, i = codePoint(body, i, unicodeStringUnit); i < 0 {
				return "", false
			}
			value = utf8.AppendRune(value, r)
		}
	}
	return string(value), true
}
