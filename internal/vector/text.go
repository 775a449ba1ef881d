package vector

import (
	"bytes"
	"regexp"
	"strings"
	"unicode/utf8"
)

// mapStrings applies f, whose results are not negative, once to each string that some row has.
func (b *batch) mapStrings(v Vector, f func([]byte) int64) []int64 {
	out := b.Ints(b.rows)
	if b.err != nil {
		return Fill(out, 0)
	}
	known := Fill(b.Ints(len(v.Dict.Ends)), -1)
	for i, code := range v.Ints {
		if known[code] < 0 {
			known[code] = f(v.Dict.At(code))
		}
		out[i] = known[code]
	}
	return out
}

func (b *batch) textual(e *Expr) Vector {
	v := b.eval(e.Args[0])
	f := func(s []byte) int64 { return int64(len(s)) }
	switch e.Op {
	case Length:
		f = func(s []byte) int64 { return int64(utf8.RuneCount(s)) }
	case Like:
		pattern := b.constants[e.Args[1].Index]
		matches := likeMatcher(string(pattern.Dict.At(0)))
		if matches == nil || pattern.Nulls != nil {
			return b.fail(ErrInexact)
		}
		return boolean(b.mapStrings(v, func(s []byte) int64 { return bit(matches(s)) }), v.Nulls)
	default:
	}
	out := Vector{Ints: b.mapStrings(v, f), Nulls: v.Nulls}
	out.Measure()
	return out
}

// likeMatcher returns nil for a pattern that PostgreSQL might reject.
func likeMatcher(pattern string) func([]byte) bool {
	if !strings.ContainsAny(pattern, `_\`) {
		parts := bytes.Split([]byte(pattern), []byte("%"))
		return func(s []byte) bool { return hasParts(s, parts) }
	}
	expression, escaped := "(?s)^", false
	for _, c := range pattern {
		switch {
		case escaped || c != '\\' && c != '%' && c != '_':
			expression, escaped = expression+regexp.QuoteMeta(string(c)), false
		case c == '\\':
			escaped = true
		default:
			expression += map[rune]string{'%': ".*", '_': "."}[c]
		}
	}
	compiled, err := regexp.Compile(expression + "$")
	if escaped || err != nil {
		return nil
	}
	return compiled.Match
}

// hasParts reports whether s is the parts, with anything between them.
func hasParts(s []byte, parts [][]byte) bool {
	s, ok := bytes.CutPrefix(s, parts[0])
	if len(parts) == 1 {
		return ok && len(s) == 0
	}
	for _, part := range parts[1 : len(parts)-1] {
		if ok {
			_, s, ok = bytes.Cut(s, part)
		}
	}
	return ok && bytes.HasSuffix(s, parts[len(parts)-1])
}
