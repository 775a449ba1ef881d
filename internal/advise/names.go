package advise

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// What applications call a tenant, and what they call one only sometimes.
	tenantNoun = regexp.MustCompile(`(^|_)(tenant|account|org|organi[sz]ation|company|workspace|team)$`)
	ownerNoun  = regexp.MustCompile(`(^|_)(customer|client|user|store|shop|merchant|site|project|school|warehouse)$`)

	bookkeeping = regexp.MustCompile(`(^|_)(migrations?|ar_internal_metadata|alembic_version|flyway_schema_history|databasechangelog(lock)?|goose_db_version)$`)
	keySuffix   = regexp.MustCompile(`_(id|key|sk|code|uuid)$`)
	wordStart   = regexp.MustCompile(`([a-z0-9])([A-Z ])`)
	plural      = regexp.MustCompile(`(ss|us|x|ch|sh)es$|([^su])s$`)
)

// snake returns a name as lower-case words with underscores between them.
func snake(name string) string {
	return strings.ToLower(strings.ReplaceAll(wordStart.ReplaceAllString(name, "${1}_$2"), " ", ""))
}

// noun returns what one row of the table is called.
func (t *table) noun() string {
	name := snake(t.Bare)
	if stem, ok := strings.CutSuffix(name, "ies"); ok {
		return stem + "y"
	}
	return plural.ReplaceAllString(name, "$1$2")
}

// inferLinks finds the foreign keys that a schema leaves to its application: a column
// project_id beside a table projects, or one with the name of another table's primary key.
func inferLinks(tables []*table) {
	named := map[string][]*table{}
	for _, t := range tables {
		if id := t.id(); id != nil {
			for _, name := range slices.Compact([]string{t.noun() + "_id", snake(id.Name)}) {
				named[name] = append(named[name], t)
			}
		}
	}
	for _, t := range tables {
		for _, c := range t.Columns {
			name := snake(c.Name)
			if len(named[name]) != 1 || c == t.id() || slices.ContainsFunc(t.Links, func(l *link) bool { return slices.Contains(l.Columns, c.Name) }) {
				continue
			}
			if parent := named[name][0]; parent != t && c.resembles(parent.id()) {
				t.Links = append(t.Links, &link{
					On: t.Name, To: parent.Name, Columns: []string{c.Name}, Targets: []string{parent.id().Name},
					child: t, parent: parent, faint: !keySuffix.MatchString(name),
				})
			}
		}
	}
}
