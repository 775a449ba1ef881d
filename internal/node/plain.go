package node

import (
	"regexp"
	"slices"
	"strings"

	"sherd/internal/charset"
	"sherd/internal/sql"
)

// Plain reports whether ApplyPlainly can spell every value.
func (s *Settings) Plain() bool {
	for name, value := range s.values {
		if !charset.IsASCII(name) || !charset.IsASCII(value) {
			return false
		}
	}
	return !s.permits
}

// ApplyPlainly is Apply by SET statements, which unlike a query take no snapshot. want must be Plain.
func (c *Conn) ApplyPlainly(want *Settings) { c.apply(want, (*Conn).queuePlainSet) }

// nameLists are the parameters for which SET takes each literal as one name.
var (
	nameLists  = []string{"search_path", "temp_tablespaces", "local_preload_libraries", "session_preload_libraries"}
	listedName = regexp.MustCompile(`"(?:[^"]|"")*"|[^\s,]+`)
)

func (c *Conn) queuePlainSet(name, value string) {
	text := sql.QuoteLiteral(value)
	if value == Default {
		text = "DEFAULT"
	} else if items := listedName.FindAllString(value, -1); slices.Contains(nameLists, name) && items != nil {
		for i, item := range items {
			if len(item) > 1 && item[0] == '"' {
				items[i] = sql.QuoteLiteral(strings.ReplaceAll(item[1:len(item)-1], `""`, `"`))
			} else {
				items[i] = sql.QuoteLiteral(strings.ToLower(item))
			}
		}
		text = strings.Join(items, ", ")
	}
	parts := strings.Split(name, ".")
	for i, part := range parts {
		parts[i] = sql.QuoteIdent(part)
	}
	c.Queue(&Statement{SQL: "SET " + strings.Join(parts, ".") + " TO " + text})
}
