package sql

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/pgerr"
)

// The parser has PostgreSQL 17's grammar, but CREATE TABLE, ALTER TABLE, VACUUM and ANALYZE go to the nodes
// as they are written. So the clauses that 18 has added to them only need stand-ins of the same length,
// which name the same objects. Such a tree is marked, and cannot be deparsed.

const standInMark = "\x00newer"

// tablesOf returns the names that bear a statement's mark.
func tablesOf(stmt *pg.Node) (tables []*pg.RangeVar) {
	create := cmp.Or(stmt.GetCreateStmt(), stmt.GetCreateForeignTableStmt().GetBaseStmt())
	if table := cmp.Or(create.GetRelation(), stmt.GetAlterTableStmt().GetRelation()); table != nil {
		tables = append(tables, table)
	}
	for _, n := range stmt.GetVacuumStmt().GetRels() {
		tables = append(tables, n.GetVacuumRelation().Relation)
	}
	return tables
}

func hasStandIns(stmt *pg.Node) bool {
	return slices.ContainsFunc(tablesOf(stmt), func(t *pg.RangeVar) bool { return t.Alias.GetAliasname() == standInMark })
}

var renamesReturned = regexp.MustCompile(`(?i)\breturning\s+with\s*\(\s*(old|new)\s+as\b`)

// parseNewer parses a text that the grammar has rejected with failure.
func parseNewer(text string, failure error) ([]*pg.RawStmt, error) {
	if renamesReturned.MatchString(Mask(text, len(text))) {
		return nil, pgerr.Unsupported("RETURNING WITH is not supported").WithHint("Write old.column and new.column.")
	}
	older := []byte(text)
	var statement []Token
	for token := range Tokens(text + "\n;") {
		if token.Start < len(text) && text[token.Start:min(token.End, len(text))] != ";" {
			token.End = min(token.End, len(text)) // an unterminated one takes in the added semicolon
			statement = append(statement, token)
			continue
		}
		if d := (definition{words{text, statement}, older}); d.isOfTable() {
			d.substitute()
		} else if slices.Contains([]string{"vacuum", "analyze", "analyse"}, d.at(0)) {
			d.dropInheritance()
		}
		statement = statement[:0]
	}
	if string(older) == text {
		return nil, failure
	}
	raws, err := parseMeasured(string(older))
	for _, raw := range raws {
		start, end := span(raw, text)
		if string(older[start:end]) == text[start:end] {
			continue
		}
		tables := tablesOf(raw.Stmt)
		if tables == nil {
			return nil, failure
		}
		for _, table := range tables {
			table.Alias = &pg.Alias{Aliasname: standInMark}
		}
	}
	return raws, err
}

// definition is the tokens of one statement, and the text with stand-ins.
type definition struct {
	words
	older []byte
}

func (d definition) has(i int, sequence ...string) bool {
	for j, word := range sequence {
		if d.at(i+j) != word {
			return false
		}
	}
	return true
}

func (d definition) isOfTable() bool {
	i := 1
	for slices.Contains([]string{"global", "local", "temp", "temporary", "unlogged", "foreign"}, d.at(i)) {
		i++
	}
	return (d.at(0) == "create" || d.at(0) == "alter") && d.at(i) == "table"
}

// overwrite puts a stand-in in the place of count tokens from i on.
func (d definition) overwrite(i, count int, with string) {
	start, end := d.tokens[i].Start, d.tokens[i+count-1].End
	copy(d.older[start:end], with+strings.Repeat(" ", end-start))
}

func (d definition) isName(i int) bool {
	return i < len(d.tokens) && (d.tokens[i].Kind == Word || d.tokens[i].Kind == QuotedIdent)
}

func (d definition) substitute() {
	var open []int // the brackets
	for i := range d.tokens {
		// A clause of a table's own stands here, and an expression in deeper brackets.
		own := len(open) == 0 || len(open) == 1 && d.at(0) == "create"
		begins := slices.Contains([]string{"(", ",", "add"}, d.at(i-1)) || d.at(i-2) == "constraint"
		switch {
		case d.at(i) == "(":
			open = append(open, i)
		case d.at(i) == ")" && len(open) > 0:
			d.virtual(open[len(open)-1], i)
			open = open[:len(open)-1]
		case d.has(i, "without", "overlaps"):
			d.overwrite(i, 2, "")
		case d.has(i-1, ",", "period") && d.isName(i+1) && d.at(i+2) == ")" && !own:
			d.overwrite(i, 1, "")
		case !own:
		case d.has(i, "not", "null") && begins && d.isName(i+2) && (d.at(i-2) != "constraint" || slices.Contains([]string{"(", ",", "add"}, d.at(i-3))):
			d.overwrite(i, 3, "CHECK("+d.text[d.tokens[i+2].Start:d.tokens[i+2].End]+")")
		case d.has(i, "not", "enforced"), d.has(i-2, "not", "null", "no", "inherit"), d.has(i-3, "alter", "constraint") && d.has(i, "no", "inherit"):
			d.overwrite(i, 2, "")
		case d.has(i-3, "alter", "constraint") && d.at(i) == "inherit", d.at(i) == "enforced" && d.endsConstraint(i-1):
			d.overwrite(i, 1, "")
		}
	}
}

// dropInheritance leaves the bare names of "ONLY t", "ONLY (t)" and "t *" in a list of tables to maintain.
func (d definition) dropInheritance() {
	bracketed := false
	for i := range d.tokens {
		switch {
		case d.has(i, "only", "(") && d.at(i-1) != ".":
			d.overwrite(i, 2, "")
			bracketed = true
		case d.at(i) == ")" && bracketed:
			bracketed = false
			fallthrough
		case d.at(i) == "only" && d.at(i-1) != ".", d.at(i) == "*" && d.isName(i-1):
			d.overwrite(i, 1, "")
		}
	}
}

// endsConstraint tells a constraint's last token from what can precede a column named "enforced".
func (d definition) endsConstraint(i int) bool {
	return d.has(i-2, "alter", "constraint") || d.at(i-1) == "references" || d.at(i-3) == "references" && d.at(i-1) == "." ||
		slices.Contains([]string{")", "valid", "deferrable", "deferred", "immediate", "cascade", "restrict", "action", "full", "simple", "inherit"}, d.at(i))
}

// virtual makes a check of a virtual generated column, if that is what these brackets belong to.
func (d definition) virtual(left, right int) {
	if !d.has(left-3, "generated", "always", "as") || d.at(right+1) == "stored" {
		return
	}
	if d.overwrite(left-3, 3, "CHECK"); d.at(right+1) == "virtual" {
		d.overwrite(right+1, 1, "")
	}
}
