package advise

import (
	"cmp"
	"fmt"
	"slices"
)

type kind int

const (
	local kind = iota
	reference
	distributed
)

const (
	lookupRows     = 1000    // A table of fewer rows, with a natural key, is a list of codes.
	referenceBytes = 1 << 30 // No larger table is copied to every node.
	fewValues      = 100     // A key with fewer does not spread a large table evenly.
)

func (t *table) canBeReference() bool {
	return t.Obstacle == "" && !t.Partitioned && !t.Unlogged && t.Bytes <= referenceBytes
}

func (t *table) place(k kind, format string, args ...any) {
	t.kind, t.reason = k, fmt.Sprintf(format, args...)
	if t.barred != "" {
		t.reason += ". It could be co-located, but " + t.barred
	}
	if k != distributed {
		t.family = nil
	}
}

// placeOthers places each table that is in no family, as if foreign keys did not bind it.
func (a *advisor) placeOthers() {
	for _, t := range a.tables {
		if t.family != nil {
			continue
		}
		i := slices.IndexFunc(t.referrers, func(l *link) bool { return !l.faint && !l.ownsChild() })
		switch key := a.ownKey(t); {
		case t.Obstacle != "":
			t.place(local, "%s", t.Obstacle)
		case bookkeeping.MatchString(snake(t.Bare)) && t.Rows < largeRows && len(t.referrers) == 0:
			t.place(local, "it is a migration tool's record")
		case i >= 0 && t.Rows < largeRows && t.canBeReference():
			t.place(reference, "it is small, and %s refers to it", t.referrers[i].On)
		case key != nil && !key.serial() && t.Rows < lookupRows && key == t.id() && t.canBeReference():
			t.place(reference, "it is a short list with a natural key")
		case key != nil && len(t.Uniques) > 0:
			t.key = key
			t.place(distributed, "each of its unique constraints includes this key")
		case key != nil:
			t.key = key
			t.place(distributed, "it has no unique constraint, and this column spreads its rows best")
		case len(t.referrers) > 0 && t.canBeReference():
			t.place(reference, "no one column can be its key, and %s refers to it", t.referrers[0].On)
		case len(t.Uniques) > 0:
			t.place(local, "its unique constraints have no column in common that can be a key")
		default:
			t.place(local, "it has no NOT NULL column that would spread its rows")
		}
	}
}

// ownsChild reports whether the child's rows are parts of their parent, as an order's lines are:
// its primary key starts with the link, and goes on with something other than more links.
func (l *link) ownsChild() bool {
	p := l.child.primary()
	if p == nil || len(p.Columns) == 0 || p.Columns[0] != l.Columns[0] {
		return false
	}
	return !slices.ContainsFunc(l.child.Links, func(other *link) bool {
		return other != l && slices.ContainsFunc(other.Columns, func(name string) bool { return slices.Contains(p.Columns, name) })
	})
}

// ownKey returns the best key that takes no change to the table, or nil.
func (a *advisor) ownKey(t *table) *column {
	var candidates []*column
	for _, c := range t.Columns {
		few := c.Base == "bool" || t.Rows >= largeRows && c.Distinct > 0 && c.Distinct < fewValues
		// Without a unique constraint, only an identifier is known to have many values.
		varied := len(t.Uniques) > 0 || c.serial() && (t.parentBy(c) != nil || keySuffix.MatchString("_"+snake(c.Name))) || c.Distinct >= lookupRows
		if t.canHash(c) && len(t.lacking(c.Name)) == 0 && varied && !few && (c.NotNull || t.avoidsNotNull()) {
			candidates = append(candidates, c)
		}
	}
	rank := func(c *column) []float64 {
		r := []float64{0, 0, c.Distinct}
		if l := t.parentBy(c); l != nil {
			if l.ownsChild() {
				r[0] = 1
			}
			r[2] = cmp.Or(c.Distinct, float64(l.parent.Rows))
		}
		if c.serial() || c.text() {
			r[1] = 1
		}
		return r
	}
	slices.SortStableFunc(candidates, func(x, y *column) int { return slices.Compare(rank(y), rank(x)) })
	if i := slices.IndexFunc(candidates, func(c *column) bool { return !a.hasNulls(t, c) }); i >= 0 {
		return candidates[i]
	}
	return nil
}

func (t *table) parentBy(c *column) *link {
	if i := slices.IndexFunc(t.Links, func(l *link) bool { return l.Columns[0] == c.Name }); i >= 0 {
		return t.Links[i]
	}
	return nil
}

// enforceable reports whether each node can check the foreign key as it is.
func (l *link) enforceable() bool {
	switch child, parent := l.child, l.parent; parent.kind {
	case local:
		return child.kind == local
	case distributed:
		return child.kind == distributed && l.source(parent.key) == child.key.Name && child.hash() == parent.hash()
	}
	return true
}

// hash is equal for distributed tables that end up co-located.
func (t *table) hash() string {
	if t.family != nil {
		return t.family.key.Hash
	}
	return t.key.Hash
}

// reconcile demotes tables until their foreign keys and policies hold. A table only ever
// goes from distributed to reference to local, so this ends. Where the schema may change,
// a family keeps its members, and the foreign key is left for changes to widen or drop.
func (a *advisor) reconcile() {
	for changed := true; changed; {
		changed = false
		for _, t := range a.tables {
			for _, l := range t.Links {
				if l.declared() && !l.enforceable() && a.yield(t, l.parent, "the foreign key "+l.Name+" of "+l.On) {
					changed = true
				}
			}
			for _, read := range t.reads {
				works := read.kind == reference || read.kind == local && t.kind == local || read.family != nil && read.family == t.family
				if !works && a.yield(t, read, "a row security policy of "+t.Name) {
					changed = true
				}
			}
		}
	}
}

// yield demotes one of two tables for the sake of what ties them, if it may.
func (a *advisor) yield(child, parent *table, tie string) bool {
	firm := func(t *table) bool { return !a.KeepSchema && t.family != nil }
	switch {
	case firm(parent):
		return false
	case parent.kind == distributed && parent.canBeReference():
		parent.place(reference, "%s needs all its rows on every node", tie)
	case parent.kind == distributed && a.KeepSchema:
		parent.place(local, "%s needs all its rows on one node, and it is partitioned, unlogged or too large to copy", tie)
	case parent.kind == local && !firm(child):
		child.place(local, "%s needs %s, which is local", tie, parent.Name)
	default:
		return false
	}
	return true
}
