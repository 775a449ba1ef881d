package doblock

import (
	"slices"
	"strings"

	"sherd/internal/catalog"
	"sherd/internal/introspect"
	"sherd/internal/sql"
)

// withoutOwnObjects returns the block's text with Sherd's objects hidden from the queries that
// list things to work on: those of FOR loops, of SELECT INTO, and inside EXECUTE's argument.
func (b *block) withoutOwnObjects(schema catalog.Schema) (string, error) {
	spans := slices.Concat(b.loops, b.statements)
	slices.SortFunc(spans, func(x, y span) int { return x.start - y.start })
	var text strings.Builder
	at := 0
	for _, s := range spans {
		query, before, after := b.source(s), "", ""
		switch command := b.command(s); {
		case slices.Contains(b.loops, s):
		case command == "execute" && b.find(s.start, "into", "using") >= s.end:
			query, before, after = "SELECT "+b.source(span{s.start + 1, s.end}), "EXECUTE (", ")"
		case command == "select" && b.find(s.start, "into") < s.end:
			into := b.intoClause(b.find(s.start, "into"))
			query, after = b.source(span{s.start, into.start})+" "+b.source(span{into.end, s.end}), " "+b.source(into)
		default:
			continue
		}
		parts, err := sql.Parse(query)
		if err != nil || len(parts) != 1 {
			continue // a range of numbers, a cursor, or an error for PostgreSQL to report
		}
		edited, err := introspect.Hide(parts[0].Tree, schema)
		if edited && err == nil {
			query, err = sql.Deparse(parts[0].Tree)
			text.WriteString(b.text[at:b.tokens[s.start].Start] + before + query + after)
			at = b.tokens[s.end-1].End
		}
		if err != nil {
			return "", err
		}
	}
	return text.String() + b.text[at:], nil
}

// intoClause returns the INTO clause that starts at token i.
func (b *block) intoClause(i int) span {
	end := i + 2
	if b.word(i+1) == "strict" {
		end++
	}
	for b.word(end) == "," || b.word(end) == "." {
		end += 2
	}
	return span{i, min(end, len(b.tokens))}
}
