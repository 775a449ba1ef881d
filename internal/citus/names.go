// Package citus translates the names that scripts written for Citus use, where Sherd keeps
// the object elsewhere. Real objects under those names would show in the user's schemas and dumps.
package citus

import (
	"slices"
	"strings"

	"sherd/internal/sql"
)

// InPublic reports whether a name is that of a view which Citus has in the schema public, and Sherd in pg_catalog.
func InPublic(schema, name string) bool {
	return schema == "public" && (name == "citus_tables" || name == "citus_schemas")
}

var (
	types = []string{"distribution_type", "shard_transfer_mode"}
	// The schema sherd has these with what the extension would add.
	extendedViews = []string{"pg_settings", "pg_available_extensions"}
	columnarViews = []string{"options", "storage", "stripe", "chunk_group", "chunk"}
	// These commands must get the names that they give, and what they store must not depend on the schema sherd.
	definers = []string{"create", "alter", "drop"}
)

// Translate returns one statement with Sherd's names. Doing so again changes nothing.
func Translate(text string) string {
	if !strings.Contains(text, "itus") && !strings.Contains(text, "ITUS") && !strings.Contains(text, "columnar.") {
		return text
	}
	t := translation{text: text, tokens: slices.Collect(sql.Tokens(text))}
	defines := slices.Contains(definers, t.at(0))
	asks := !defines && slices.ContainsFunc(t.tokens, t.mentionsCitus)
	for i := range t.tokens {
		switch name, next := t.at(i), t.at(i+2); {
		case t.at(i+1) == "." && InPublic(name, next) && t.at(i-1) != "." && t.at(i-1) != "into" && (!defines || t.isRead(i)):
			t.replace(i, i+2, "")
		case t.at(i+1) == "." && name == "citus" && slices.Contains(types, next) && (t.at(i-1) == "::" || t.at(i-1) == "as"):
			t.replace(i, i+3, "citus_"+next)
		case t.at(i+1) == "." && name == "columnar" && slices.Contains(columnarViews, next) && t.isRead(i):
			t.replace(i, i+3, "citus_columnar_"+next)
		case asks && name == "current_setting" && t.at(i+1) == "(" && i+2 < len(t.tokens) && t.mentionsCitus(t.tokens[i+2]):
			t.redirect(i)
		case asks && slices.Contains(extendedViews, name) && t.at(i+1) != "." && t.isRead(i):
			t.redirect(i)
		}
	}
	if t.copied == 0 {
		return text
	}
	return t.out.String() + text[t.copied:]
}

type translation struct {
	text   string
	tokens []sql.Token
	out    strings.Builder
	copied int // how much of text out stands for
}

// at returns a name as PostgreSQL reads it, any other token as it is written, and "" past either end.
func (t *translation) at(i int) string {
	if i < 0 || i >= len(t.tokens) {
		return ""
	}
	token := t.tokens[i]
	if token.Kind == sql.Word || token.Kind == sql.QuotedIdent {
		return token.Name(t.text)
	}
	return t.text[token.Start:token.End]
}

func (t *translation) mentionsCitus(token sql.Token) bool {
	return token.Kind == sql.String && strings.Contains(strings.ToLower(t.text[token.Start:token.End]), "citus")
}

// start returns the first token of the name that ends at i, if that is written as one of pg_catalog's.
func (t *translation) start(i int) int {
	if t.at(i-1) == "." && t.at(i-2) == "pg_catalog" {
		return i - 2
	}
	return i
}

func (t *translation) isRead(i int) bool {
	first := t.start(i)
	return (t.at(first-1) == "from" || t.at(first-1) == "join") && t.at(first-2) != "distinct"
}

// redirect makes a name of pg_catalog's mean its namesake in the schema sherd.
func (t *translation) redirect(i int) {
	if first := t.start(i); t.at(first-1) != "." {
		t.replace(first, i+1, "sherd."+t.at(i))
	}
}

// replace puts text in place of the tokens from first up to end, padded so that errors keep their positions.
func (t *translation) replace(first, end int, text string) {
	from, to := t.tokens[first].Start, t.tokens[end-1].End
	if from < t.copied {
		return
	}
	// A quoted name needs no space between it and a word.
	if t.text[from] == '"' || t.text[to-1] == '"' {
		text = " " + text + " "
	}
	t.out.WriteString(t.text[t.copied:from] + text + strings.Repeat(" ", max(0, to-from-len(text))))
	t.copied = to
}
