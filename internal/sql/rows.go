package sql

import (
	"slices"
	"strconv"
	"strings"
)

// Rows is an INSERT of several rows of VALUES, which has been taken apart without a parser. It has no parameters.
// In each column the cells are all constants, or all the same text.
type Rows struct {
	text string
	// The rows lie between start and end.
	start, end int
	width      int
	cells      []cell
	// Varying lists the columns of constants.
	Varying []int
}

type cell struct {
	start, end int32
	constant   bool
}

// minRows is the fewest that are worth taking apart.
const minRows = 4

// SplitRows returns nil unless text, which is one statement, is such an INSERT.
func SplitRows(text string) *Rows {
	r := &Rows{text: text}
	t := nextToken(text, 0)
	if !t.isWord(text, "insert") || !validText(text) {
		return nil
	}
	for depth := 0; depth != 0 || !t.isWord(text, "values"); t = nextToken(text, t.End) {
		if t.Start == len(text) || t.Kind == Param || t.isWord(text, "select") || t.isWord(text, "with") {
			return nil
		}
		depth += Nesting(r.spelled(t))
	}
	r.start = t.End
	for more := true; more; more = r.spelled(t) == "," {
		if t = nextToken(text, t.End); r.spelled(t) != "(" || !r.readRow(t.End) {
			return nil
		}
		t = nextToken(text, r.end)
	}
	if t.Start < len(text) && r.spelled(t) != ";" && !t.isWord(text, "on") && !t.isWord(text, "returning") {
		return nil
	}
	for ; t.Start < len(text); t = nextToken(text, t.End) {
		if t.Kind == Param {
			return nil
		}
	}
	if r.Len() < minRows || !r.findVarying() {
		return nil
	}
	return r
}

func (r *Rows) spelled(t Token) string { return r.text[t.Start:t.End] }

// readRow reads the cells after an opening bracket, and sets end.
func (r *Rows) readRow(at int) bool {
	var buffer [maxConstant]Token
	before, tokens, start, depth := len(r.cells), buffer[:0], -1, 0
	for {
		t := nextToken(r.text, at)
		if t.Start == len(r.text) || t.Kind == Param || t.Kind == Invalid {
			return false
		}
		if word := r.spelled(t); depth == 0 && (word == "," || word == ")") {
			if start < 0 {
				return false
			}
			r.cells = append(r.cells, cell{int32(start), int32(at), len(tokens) < maxConstant && r.isConstant(tokens)})
			if tokens, start, r.end = tokens[:0], -1, t.End; word == ")" {
				break
			}
		} else if depth += Nesting(word); len(tokens) < maxConstant {
			if tokens = append(tokens, t); start < 0 {
				start = t.Start
			}
		}
		at = t.End
	}
	if r.width == 0 {
		r.width = len(r.cells)
	}
	return len(r.cells)-before == r.width
}

// maxConstant is more than the tokens of any constant.
const maxConstant = 7

// plainTypes are built in, and their values do not depend on the node that reads them.
var plainTypes = []string{
	"uuid", "timestamptz", "timestamp", "date", "time", "timetz", "interval", "json", "jsonb", "bytea", "inet",
	"text", "varchar", "numeric", "int", "integer", "smallint", "bigint", "float", "bool", "boolean",
}

// isConstant reports whether tokens are a number, a string, NULL or a truth value, perhaps cast to a plain type or an array of one.
func (r *Rows) isConstant(tokens []Token) bool {
	if len(tokens) > 1 && r.spelled(tokens[0]) == "-" && tokens[1].Kind == Number {
		tokens = tokens[1:]
	}
	switch t := tokens[0]; {
	case t.Kind == String:
		if _, plain := liftsString(nil, r.spelled(t)); !plain {
			return false
		}
	case t.Kind != Number && !t.isWord(r.text, "null") && !t.isWord(r.text, "true") && !t.isWord(r.text, "false"):
		return false
	}
	if len(tokens) == 5 && r.spelled(tokens[3]) == "[" && r.spelled(tokens[4]) == "]" {
		tokens = tokens[:3]
	}
	return len(tokens) == 1 || len(tokens) == 3 && r.spelled(tokens[1]) == "::" && tokens[2].Kind == Word && slices.Contains(plainTypes, tokens[2].Name(r.text))
}

func (r *Rows) findVarying() bool {
	for column, first := range r.cells[:r.width] {
		for row := 1; row < r.Len(); row++ {
			if first.constant && !r.cells[row*r.width+column].constant || !first.constant && r.Cell(row, column) != r.Cell(0, column) {
				return false
			}
		}
		if first.constant {
			r.Varying = append(r.Varying, column)
		}
	}
	return true
}

// Len returns the number of rows.
func (r *Rows) Len() int { return len(r.cells) / r.width }

// Cell returns the SQL of a cell.
func (r *Rows) Cell(row, column int) string {
	c := r.cells[row*r.width+column]
	return r.text[c.start:c.end]
}

// Sample returns the statement with two rows, whose constants are parameters.
func (r *Rows) Sample() string {
	text, number := []byte(r.text[:r.start]), 0
	for _, opening := range []string{" (", ", ("} {
		for column, c := range r.cells[:r.width] {
			if text, opening = append(text, opening...), ", "; c.constant {
				number++
				text = strconv.AppendInt(append(text, '$'), int64(number), 10)
			} else {
				text = append(text, r.Cell(0, column)...)
			}
		}
		text = append(text, ')')
	}
	return string(text) + r.text[r.end:]
}

// Constant takes a constant cell apart. kind is Text for a string, and an integer has its sign. cast is in lower case, and ok is false for any other constant.
func Constant(cell string) (value string, kind LiteralKind, cast string, ok bool) {
	t, sign := nextToken(cell, 0), ""
	if cell[t.Start:t.End] == "-" {
		t, sign = nextToken(cell, t.End), "-"
	}
	if colons := nextToken(cell, t.End); colons.Start < len(cell) {
		cast = strings.ToLower(strings.TrimSpace(cell[colons.End:]))
	}
	if t.Kind == Number {
		kind, ok = numberKind(cell[t.Start:t.End])
		return sign + cell[t.Start:t.End], kind, cast, ok && kind != Numeric
	}
	value, ok = t.Value(cell)
	return value, Text, cast, ok
}
