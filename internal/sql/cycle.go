package sql

import "regexp"

var cycleMarks = regexp.MustCompile(` TO ((?:'[^']*')+)::([^']+?) DEFAULT ((?:'[^']*')+)::([^']+?) USING `)

// RespellMarks repairs printed SQL that does not parse because of a CYCLE clause. PostgreSQL and the
// deparser both print its marks as casts, and the grammar takes a type there only before the constant.
func RespellMarks(text string) string {
	return cycleMarks.ReplaceAllString(text, " TO $2 $1 DEFAULT $4 $3 USING ")
}
