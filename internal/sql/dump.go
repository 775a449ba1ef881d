package sql

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// ColumnOrdersQuery returns what KeepColumnOrders needs, given the major version that is to run the script.
// No schema of the user's may be on the search path.
//
//go:embed dump.sql
var ColumnOrdersQuery string

// KeepColumnOrders corrects a script of pg_dump, which puts a column that was added to a parent ahead of
// the child's own. Rows are read and cast by position, so such a table briefly gets a first parent that has its order.
func KeepColumnOrders(script, orders string) (string, error) {
	type heir struct{ Name, Pattern, Script string }
	var left []heir
	if err := json.Unmarshal([]byte(orders), &left); err != nil || len(left) == 0 {
		return script, err
	}
	script = editStatements(script, func(statement string) string {
		w, name := readWords(statement), 2
		if w.at(1) == "unlogged" || w.at(1) == "foreign" {
			name++
		}
		if w.at(0) != "create" || w.at(name-1) != "table" {
			return ""
		}
		i := slices.IndexFunc(left, func(h heir) bool { return strings.HasPrefix(statement[w.tokens[name].Start:], h.Name+" (") })
		if i < 0 {
			return ""
		}
		h := left[i]
		return h.Script + ";\n" + w.replace(func(j int) (first, last int, with string) {
			if w.at(j-2) != ")" || w.at(j-1) != "inherits" || w.at(j) != "(" {
				return 0, 0, ""
			}
			left = slices.Delete(left, i, i+1)
			return j, j, "(" + h.Pattern + ", "
		}) + fmt.Sprintf("\nALTER TABLE %s NO INHERIT %s; DROP TABLE %[2]s;", h.Name, h.Pattern)
	})
	if len(left) > 0 {
		return "", fmt.Errorf("cannot keep the order of the columns of table %s", left[0].Name)
	}
	return script, nil
}

// WithoutStatements empties the statements of a script that match.
func WithoutStatements(script string, unwanted *regexp.Regexp) string {
	return editStatements(script, func(statement string) string {
		if unwanted.MatchString(statement) {
			return ";"
		}
		return ""
	})
}

// editStatements gives edit each stretch of a script that ends with a semicolon. It returns what stands for that, or "".
func editStatements(script string, edit func(statement string) string) string {
	w, next := readWords(script), 0
	return w.replace(func(i int) (first, last int, with string) {
		if w.at(i) != ";" {
			return 0, 0, ""
		}
		first, next = next, i+1
		return first, i, edit(script[w.tokens[first].Start:w.tokens[i].End])
	})
}
