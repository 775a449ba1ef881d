package sql

import (
	"strconv"
	"strings"
)

// Mask returns the start of a statement, about limit bytes, on one line. It has no comments, and parameters in place of its literals.
func Mask(text string, limit int) string {
	var masked strings.Builder
	end, parameters := 0, 0
	for token := range Tokens(text) {
		if token.Kind == Param {
			number, _ := strconv.Atoi(text[token.Start+1 : token.End]) // too large a one counts as the largest
			parameters = max(parameters, min(number, 1<<16))
		}
	}
	for token := range Tokens(text) {
		if masked.Len() >= limit {
			break
		} else if token.Start > end && end > 0 {
			masked.WriteByte(' ')
		}
		word := text[token.Start:token.End]
		if end = token.End; token.Kind == Number || token.Kind == String || token.Kind == Invalid {
			parameters++
			word = "$" + strconv.Itoa(parameters)
		}
		masked.WriteString(word[:min(len(word), limit)])
	}
	return masked.String()
}
