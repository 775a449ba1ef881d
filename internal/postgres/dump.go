package postgres

import "strings"

// WithoutRestriction removes the pair of psql commands that pg_dump puts around a
// script. The first comes before any statement, and its key is in no other text.
func WithoutRestriction(script string) string {
	for line := range strings.Lines(script) {
		if key, ok := strings.CutPrefix(line, `\restrict `); ok {
			return strings.NewReplacer(line, "", `\unrestrict `+key, "").Replace(script)
		}
		if strings.HasPrefix(line, "SET ") {
			break
		}
	}
	return script
}
