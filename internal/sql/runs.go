package sql

import (
	"bytes"
	"iter"
	"strings"
)

// A run is the middle of a long IN list: all of its literals but the first and the last, which have their kind.
// As one Literal, it makes lists of any length one shape.

// minList is the length of the shortest list that has a run.
const minList = 8

// foldRun follows the bracket that closes a list, which has yet to join the key.
func foldRun(key []byte, literals []Literal) ([]byte, []Literal) {
	if len(literals) < minList {
		return key, literals
	}
	last := len(literals) - 1
	marker := markers[literals[last].Kind] + " "
	rest, ok := cutSuffix(key, marker)
	count := 1
	for ok && bytes.HasSuffix(rest, []byte(" , ")) {
		rest, ok = cutSuffix(rest[:len(rest)-2], marker)
		count++
	}
	const opening = " in ( "
	if !ok || count < minList || len(rest) < len(opening) || !bytes.EqualFold(rest[len(rest)-len(opening):], []byte(opening)) {
		return key, literals
	}
	second := last - count + 2
	literals[second].End, literals[second].Run = literals[last-1].End, true
	literals[second+1] = literals[last]
	// No token is like the second marker.
	return append(rest, marker+", 1* , "+marker...), literals[:second+2]
}

// cutSuffix removes a whole token from the end of a key.
func cutSuffix(key []byte, token string) ([]byte, bool) {
	n := len(key) - len(token)
	if n < 1 || key[n-1] != ' ' || string(key[n:]) != token {
		return key, false
	}
	return key[:n], true
}

// Members returns the literals of a run, or l itself.
func (l Literal) Members(text string) iter.Seq[Literal] {
	return func(yield func(Literal) bool) {
		for end := l.Start; end < l.End; {
			t := nextToken(text, end)
			if end = t.End; t.Kind != Punct && !yield(Literal{Kind: l.Kind, Start: t.Start, End: t.End}) {
				return
			}
		}
	}
}

// WithoutRuns returns text with each run cut down to its first literal, and the places of all literals there.
func WithoutRuns(text string, literals []Literal) (string, []Literal) {
	var short strings.Builder
	moved, done := make([]Literal, len(literals)), 0
	for i, l := range literals {
		first := nextToken(text, l.Start)
		short.WriteString(text[done:first.End])
		moved[i], done = Literal{Kind: l.Kind, Run: l.Run, Start: short.Len() - (first.End - first.Start), End: short.Len()}, l.End
	}
	short.WriteString(text[done:])
	return short.String(), moved
}
