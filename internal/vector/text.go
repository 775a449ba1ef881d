package vector

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"regexp"
	"strings"
	"unicode/utf8"
)

// mapStrings applies f, whose results are not negative, at most once to each string.
func (b *batch) mapStrings(v Vector, f func([]byte) int64) []int64 {
	out := b.Ints(b.rows)
	if b.err != nil {
		return Fill(out, 0)
	}
	known := b.Ints(len(v.Dict.Ends))
	if len(known) <= len(v.Ints) {
		for code := range known {
			known[code] = f(v.Dict.At(int64(code)))
		}
		return gather(out, known, v.Ints)
	}
	Fill(known, -1)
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
		f = characters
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

// characters counts those of valid UTF-8, as the bytes that do not continue one.
func characters(s []byte) int64 {
	count := len(s)
	for ; len(s) >= 8; s = s[8:] {
		word := binary.LittleEndian.Uint64(s)
		count -= bits.OnesCount64(word &^ (word << 1) & 0x8080808080808080)
	}
	for _, c := range s {
		count -= int(bit(!utf8.RuneStart(c)))
	}
	return int64(count)
}

// excerpt takes a part of each string. It leaves positions from the end, and those that are errors, to PostgreSQL.
func (b *batch) excerpt(e *Expr) Vector {
	v, first, last := b.eval(e.Args[0]), b.constants[e.Args[1].Index], b.constants[e.Args[len(e.Args)-1].Index]
	if first.Nulls != nil || last.Nulls != nil || last.Min < 1 || e.Op == Substring && first.Min < 1 || e.Op == SplitPart && len(first.Dict.Data) == 0 {
		return b.fail(ErrInexact)
	}
	parts := &dictionary{}
	out := Vector{Nulls: v.Nulls, Dict: &parts.Strings, Ints: b.mapStrings(v, func(s []byte) int64 {
		if e.Op == SplitPart {
			s = splitPart(s, first.Dict.Data, last.Min)
		} else if s = skipRunes(s, first.Min-1); len(e.Args) > 2 {
			s = s[:len(s)-len(skipRunes(s, last.Min))]
		}
		number, _ := parts.find(s)
		return number
	})}
	if len(parts.Ends) == 0 {
		parts.add(nil)
	}
	out.Max = int64(len(parts.Ends) - 1)
	return out
}

func splitPart(s, delimiter []byte, position int64) []byte {
	for ; position > 1 && len(s) > 0; position-- {
		_, s, _ = bytes.Cut(s, delimiter)
	}
	s, _, _ = bytes.Cut(s, delimiter)
	return s
}

func skipRunes(s []byte, count int64) []byte {
	for ; count > 0 && len(s) > 0; count-- {
		_, size := utf8.DecodeRune(s)
		s = s[size:]
	}
	return s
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
