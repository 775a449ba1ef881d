package sql

import (
	"strings"
	"sync"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// keywords are the names of the scanner's keyword tokens, and the words that
// only PostgreSQL 18 has as keywords.
var keywords = sync.OnceValue(func() map[string]bool {
	set := map[string]bool{"enforced": true, "objects": true, "period": true, "virtual": true}
	for token := pg.Token_ABORT_P; token <= pg.Token_ZONE; token++ {
		set[strings.ToLower(strings.TrimSuffix(token.String(), "_P"))] = true
	}
	return set
})

// QuoteIdent returns name as an identifier, quoted unless it is plain lower case
// and no keyword of any class.
func QuoteIdent(name string) string {
	plain := name != "" && !is(name, 0, digit)
	for i := 0; plain && i < len(name); i++ {
		c := name[i]
		plain = c >= 'a' && c <= 'z' || c >= '0' && c <= '9' || c == '_'
	}
	if plain && !keywords()[name] {
		return name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// QuoteName returns a name qualified by its schema, which may be empty.
func QuoteName(schema, name string) string {
	if schema == "" {
		return QuoteIdent(name)
	}
	return QuoteIdent(schema) + "." + QuoteIdent(name)
}

// QuoteLiteral returns s as a string constant that means the same whatever
// standard_conforming_strings is.
func QuoteLiteral(s string) string {
	s = strings.ReplaceAll(s, `'`, `''`)
	if strings.Contains(s, `\`) {
		return `E'` + strings.ReplaceAll(s, `\`, `\\`) + `'`
	}
	return `'` + s + `'`
}
