package copyfmt

import (
	"bytes"
	"strings"
)

// Each letter, after a backslash, stands for the control character at the same index.
const escapeLetters, escapedControls = "bfnrtv", "\b\f\n\r\t\v"

func (d *dialect) textFieldLength(view []byte) int {
	for i := 0; i < len(view); i++ {
		switch view[i] {
		case d.Delimiter:
			return i
		case '\\':
			i++
		}
	}
	return len(view)
}

func (p *Parser) decodeText(raw, view []byte, plain bool) Field {
	// A backslash that ends the stream escapes nothing, and is dropped.
	if !plain && (len(view)-len(bytes.TrimRight(view, `\`)))%2 == 1 {
		raw, view = raw[:len(raw)-1], view[:len(view)-1]
	}
	switch {
	case string(raw) == p.Null:
		return Field{Kind: Null}
	case p.isDefault(raw):
		return Field{Kind: Default}
	case plain || bytes.IndexByte(view, '\\') < 0:
		return Field{Kind: Value, Value: raw}
	}
	f := Field{Kind: Value, Value: p.scratch(len(raw))}
	for i := 0; i < len(view); i++ {
		c := raw[i]
		if view[i] == '\\' {
			var width int
			c, width = unescape(view[i+1:])
			f.ServerBytes = f.ServerBytes || width > 1 && c >= 0x80
			i += width
		}
		f.Value = append(f.Value, c)
	}
	return f
}

// unescape returns the byte that a backslash before b stands for, and how much
// of b the escape takes.
func unescape(b []byte) (c byte, width int) {
	if c, width = readDigits(b, 8, 3); width > 0 {
		return c, width
	}
	if b[0] == 'x' {
		if c, width = readDigits(b[1:], 16, 2); width > 0 {
			return c, width + 1
		}
	}
	if i := strings.IndexByte(escapeLetters, b[0]); i >= 0 {
		return escapedControls[i], 1
	}
	return b[0], 1
}

// readDigits reads up to limit digits, modulo 256.
func readDigits(b []byte, base byte, limit int) (c byte, width int) {
	for ; width < min(limit, len(b)); width++ {
		digit := b[width] - '0'
		if letter := b[width] | 0x20; 'a' <= letter && letter <= 'f' {
			digit = letter - 'a' + 10
		} else if digit > 9 {
			break
		}
		if digit >= base {
			break
		}
		c = c*base + digit
	}
	return c, width
}

// appendText appends value, whose view is given, as COPY TO spells it.
func (d *dialect) appendText(dst, value, view []byte) []byte {
	from := 0
	for i, c := range view {
		switch {
		case '\b' <= c && c <= '\r':
			c = escapeLetters[strings.IndexByte(escapedControls, c)]
		case c != '\\' && c != d.Delimiter:
			continue
		}
		dst = append(append(dst, value[from:i]...), '\\', c)
		from = i + 1
	}
	return append(dst, value[from:]...)
}
