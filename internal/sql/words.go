package sql

import (
	"slices"
	"strings"
)

// words is a text's tokens.
type words struct {
	text   string
	tokens []Token
}

func readWords(text string) words { return words{text, slices.Collect(Tokens(text))} }

// at returns a word in lower case, any other token as it is written, and "" past either end.
func (w words) at(i int) string {
	if i < 0 || i >= len(w.tokens) {
		return ""
	}
	if t := w.tokens[i]; t.Kind != Word {
		return w.text[t.Start:t.End]
	}
	return w.tokens[i].Name(w.text)
}

// replace returns the text with edits. edit returns what stands for the tokens from first to last, or "".
func (w words) replace(edit func(i int) (first, last int, with string)) string {
	var edited strings.Builder
	done := 0
	for i := 0; i < len(w.tokens); i++ {
		if first, last, with := edit(i); with != "" {
			edited.WriteString(w.text[done:w.tokens[first].Start] + with)
			done, i = w.tokens[last].End, last
		}
	}
	return edited.String() + w.text[done:]
}
