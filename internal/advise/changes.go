package advise

import (
	"fmt"
	"slices"
	"strings"

	"sherd/internal/sql"
)

var actions = map[string]string{"r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}

// changes returns the SQL that makes the schema fit the placement, or "".
func (a *advisor) changes() string {
	var lost, drops, columns, uniques, adds script
	filled := map[*table]bool{}
	for _, t := range a.tables {
		if t.family != nil && !a.KeepSchema {
			columns.prepareKey(t, filled)
			for _, u := range t.lacking(t.key.Name) {
				uniques.widenUnique(t, u)
			}
		}
		for _, l := range t.Links {
			if !l.declared() || l.enforceable() {
				continue
			}
			section := &drops
			if cause := a.whyLost(l); cause != "" {
				section = &lost
				lost.comment("LOST: %s. The application must keep the rule%s itself.", cause, lostActions(l))
			} else {
				adds.widenLink(l)
			}
			section.statement("ALTER TABLE %s DROP CONSTRAINT %s", l.On, sql.QuoteIdent(l.Name))
		}
	}
	var s script
	s.section("Foreign keys that no single node could check", &lost)
	s.section("Foreign keys that come back below, with the key", &drops)
	s.section("Key columns", &columns)
	s.section("Each node checks only its own rows, so unique constraints must include the key.\n-- ON CONFLICT clauses must then name it too.", &uniques)
	s.section("Foreign keys that include the key", &adds)
	if s.Len() == 0 {
		return ""
	}
	return "-- Part 1: changes to the schema. They lock and may rewrite tables. Plain PostgreSQL runs them too.\n\n" +
		"BEGIN;\nSET CONSTRAINTS ALL IMMEDIATE;\n\n" + s.String() + "COMMIT;\n\n-- Part 2: placement.\n\n"
}

// whyLost says why a foreign key cannot be widened with the key, or returns "".
func (a *advisor) whyLost(l *link) string {
	child, parent := l.child, l.parent
	switch {
	case parent.kind == local:
		return l.To + " stays local"
	case child.family == nil || child.family != parent.family:
		return fmt.Sprintf("%s is not co-located with %s", l.On, l.To)
	case l.source(parent.key) != "" || slices.Contains(l.Columns, child.key.Name):
		return fmt.Sprintf("a row can refer to one of %s with another key", l.To)
	case (l != child.fill || child.column(child.key.Name) != nil) && a.crosses(l):
		return fmt.Sprintf("some rows refer to rows of %s with another key", l.To)
	}
	return ""
}

func lostActions(l *link) string {
	if l.OnDelete == "a" || l.OnDelete == "r" {
		return ""
	}
	return ", and ON DELETE " + actions[l.OnDelete] + ","
}

// prepareKey adds, converts and fills a table's key, after that of the parent it comes from.
func (s *script) prepareKey(t *table, done map[*table]bool) {
	if done[t] || t.family == nil {
		return
	}
	done[t] = true
	if t.fill != nil {
		s.prepareKey(t.fill.parent, done)
	}
	key, wanted := sql.QuoteIdent(t.key.Name), t.family.key
	if t.column(t.key.Name) == nil {
		s.comment("%s lacks the key. The application must write %s from now on.", t.Name, key)
		s.statement("ALTER TABLE %s ADD COLUMN %s %s", t.Name, key, wanted.Type)
	} else if t.key.Hash != wanted.Hash {
		s.comment("Co-located keys must have one type.")
		s.statement("ALTER TABLE %s ALTER COLUMN %s TYPE %s", t.Name, key, wanted.Type)
	}
	if l := t.fill; l != nil {
		s.switchTriggers(t, "DISABLE")
		s.statement("UPDATE %s c SET %s = p.%s FROM %s p WHERE %s AND c.%[2]s IS NULL", t.Name, key, sql.QuoteIdent(l.parent.key.Name), l.To, l.join("c", "p"))
		s.switchTriggers(t, "ENABLE")
	}
	if !t.key.NotNull {
		s.statement("ALTER TABLE %s ALTER COLUMN %s SET NOT NULL", t.Name, key)
	}
}

// switchTriggers keeps a back-fill from counting as the application's update.
func (s *script) switchTriggers(t *table, verb string) {
	if len(t.UpdateTriggers) > 0 {
		s.statement("ALTER TABLE %s %s", t.Name, list(t.UpdateTriggers, func(name string) string { return verb + " TRIGGER " + sql.QuoteIdent(name) }))
	}
}

// widenUnique puts the key last, so that the index still serves the lookups that it did.
func (s *script) widenUnique(t *table, u *unique) {
	element := sql.QuoteIdent(t.key.Name)
	if t.key == t.id() {
		s.comment("LOST: with %s in it, %s rules nothing out. It still serves lookups.", element, u.Name)
	} else if !u.Primary || t.id() == nil || !t.id().serial() {
		s.comment("WEAKER: %s will hold only among rows with the same %s.", u.Name, element)
	}
	if u.Exclusion {
		element += " WITH ="
		s.statement("CREATE EXTENSION IF NOT EXISTS btree_gist SCHEMA public")
	}
	if name := sql.QuoteIdent(u.Name); u.Constraint {
		s.statement("ALTER TABLE %s DROP CONSTRAINT %s, ADD CONSTRAINT %[2]s %s", u.On, name, withElement(u.Definition, element))
	} else {
		s.statement("DROP INDEX %s", u.Index)
		s.statement("%s", withElement(u.Definition, element))
	}
	if u.Identity {
		s.statement("ALTER TABLE %s REPLICA IDENTITY USING INDEX %s", u.On, sql.QuoteIdent(u.Name))
	}
}

// withElement appends to the first list in the definition of an index or a constraint. It
// leaves out the ONLY that PostgreSQL prints for a partitioned table's index.
func withElement(definition, element string) string {
	var out strings.Builder
	depth, from := 0, 0
	for token := range sql.Tokens(definition) {
		switch definition[token.Start:token.End] {
		case "ONLY":
			out.WriteString(definition[from:token.Start])
			from = token.End + 1
		case "(":
			depth++
		case ")":
			if depth--; depth == 0 {
				return out.String() + definition[from:token.Start] + ", " + element + definition[token.Start:]
			}
		}
	}
	return definition
}

func (s *script) widenLink(l *link) {
	var options string
	if action := actions[l.OnUpdate]; clearing(l.OnUpdate) {
		s.comment("LOST: ON UPDATE %s, which would clear the key.", action)
	} else if action != "" {
		options += " ON UPDATE " + action
	}
	if l.MatchFull && len(l.Columns) > 1 {
		s.comment("LOST: MATCH FULL, since the key is never NULL.")
	}
	if action := actions[l.OnDelete]; action != "" {
		options += " ON DELETE " + action
	}
	if len(l.Cleared) > 0 {
		options += " (" + list(l.Cleared, sql.QuoteIdent) + ")"
	}
	if l.Deferrable {
		options += " DEFERRABLE"
	}
	if l.Deferred {
		options += " INITIALLY DEFERRED"
	}
	if !l.Valid {
		options += " NOT VALID"
	}
	s.statement("ALTER TABLE %s ADD CONSTRAINT %s\n  FOREIGN KEY (%s, %s) REFERENCES %s (%s, %s)%s", l.On, sql.QuoteIdent(l.Name),
		list(l.Columns, sql.QuoteIdent), sql.QuoteIdent(l.child.key.Name), l.To, list(l.Targets, sql.QuoteIdent), sql.QuoteIdent(l.parent.key.Name), options)
}
