package sql

import (
	"regexp"
	"slices"
	"strings"
)

// TimeTypes holds the type of each keyword that gives the start time of the transaction.
var TimeTypes = map[string]string{
	"current_date": "date", "current_time": "timetz", "current_timestamp": "timestamptz", "localtime": "time", "localtimestamp": "timestamp",
}

// PassTime returns the body of a routine with sherd.now(), under the name that it would give a column, for each use of the transaction's start time.
func PassTime(body string) string {
	w := readWords(body)
	return w.replace(w.passTime)
}

func (w words) passTime(i int) (first, last int, with string) {
	word, first := w.at(i), i
	if w.at(i-1) == "." && w.at(i-2) == "pg_catalog" {
		first -= 2
	}
	switch typeName := TimeTypes[word]; {
	case strings.EqualFold(word, "'now'"):
		return w.passNowLiteral(i)
	case w.at(first-1) == "." || w.at(first-1) == "as":
	case (word == "now" || word == "transaction_timestamp") && w.at(i+1) == "(" && w.at(i+2) == ")":
		return first, i + 2, "sherd." + word + "()"
	case typeName != "" && w.at(i+1) == "(" && w.at(i+3) == ")":
		return i, i + 3, "CAST(sherd." + word + "() AS pg_catalog." + typeName + "(" + w.at(i+2) + "))"
	case typeName != "":
		return i, i, "CAST(sherd." + word + "() AS pg_catalog." + typeName + ")"
	}
	return 0, 0, ""
}

var timeType = regexp.MustCompile(`^(date|time(stamp)?(tz)?)$`)

// passNowLiteral is passTime for the constant 'now' at i, if it is cast to a date or a time.
func (w words) passNowLiteral(i int) (first, last int, with string) {
	if last = i; w.at(i+1) == "::" && w.at(i+2) == "text" {
		last += 2
	}
	if (w.at(last+1) == "::" || w.at(last+1) == "as" && w.at(i-2) == "cast") && timeType.MatchString(w.at(last+2)) {
		return i, last, "(CASE WHEN true THEN sherd.now() END)" // unlike a call, it leaves a column the name of its type
	}
	return 0, 0, ""
}

// PassTimeInRoutines applies PassTime to the routines that a script creates: to their defaults, and to bodies in SQL or PL/pgSQL.
func PassTimeInRoutines(script string) string {
	w := readWords(script)
	var creates, readable, named, atomic bool
	return w.replace(func(i int) (first, last int, with string) {
		if i == 0 || w.at(i-1) == ";" && !atomic {
			kind := i + 1
			if w.at(kind) == "or" {
				kind += 2
			}
			creates, readable, named = w.at(i) == "create" && (w.at(kind) == "function" || w.at(kind) == "procedure"), false, false
			for j := i; creates && w.at(j) != ";" && w.at(j) != ""; j++ {
				readable = readable || w.at(j) == "language" && slices.Contains([]string{"sql", "plpgsql"}, strings.ToLower(strings.Trim(w.at(j+1), `'"`)))
			}
		}
		switch word, before := w.at(i), w.at(i-1); {
		case !creates:
		case !named:
			named = word == "("
		case word == "atomic" && before == "begin":
			atomic = true
		case word == "end" && (before == ";" || before == "atomic"):
			atomic = false
		case w.tokens[i].Kind != String:
			return w.passTime(i)
		case readable && before == "as":
			if body, ok := w.tokens[i].Value(script); ok && PassTime(body) != body {
				return i, i, QuoteLiteral(PassTime(body))
			}
		}
		return 0, 0, ""
	})
}

// ClockWords finds the inputs of a date or time that depend on when they are read.
var ClockWords = regexp.MustCompile(`(?i)\b(now|today|tomorrow|yesterday)\b`)

// ReadsClock reports whether a string constant in text could be a date or time that
// depends on when it is read. Such a statement must be parsed each time that it runs.
func ReadsClock(text string) bool {
	for token := range Tokens(text) {
		if value, ok := token.Value(text); ok && ClockWords.MatchString(value) {
			return true
		}
	}
	return false
}
