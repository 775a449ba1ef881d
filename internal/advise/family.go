package advise

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// largeRows is the size from which a table is better split than copied to every node.
const largeRows = 100_000

// family is a set of tables that share a key, so that their joins stay on one node.
type family struct {
	root    *table  // whose primary key it is; nil if the tenants have no table
	key     *column // what the other tables have or are given
	meaning string  // of the key, for comments
}

func (t *table) canLead() bool { return t.Obstacle == "" && t.id() != nil && t.canHash(t.id()) }

// familyOf names the key as most of root's children do.
func familyOf(root *table, meaning string) *family {
	uses := map[string]int{}
	for _, l := range root.referrers {
		if name := l.source(root.id()); name != "" {
			uses[name]++
		}
	}
	key := *root.id()
	if key.Name = root.noun() + "_id"; len(uses) > 0 {
		key.Name = commonest(uses)
	}
	return &family{root, &key, meaning}
}

func commonest(counts map[string]int) string {
	return slices.MaxFunc(slices.Sorted(maps.Keys(counts)), func(a, b string) int { return counts[a] - counts[b] })
}

// guessTenant picks, of the tables with a tenant's name, the one that most others descend from.
func (a *advisor) guessTenant() *family {
	var best *table
	bestScore := 0
	for _, t := range a.tables {
		sure := tenantNoun.MatchString(t.noun())
		if !t.canLead() || !sure && !ownerNoun.MatchString(t.noun()) {
			continue
		}
		below := map[*table]bool{}
		t.descendants(below)
		delete(below, t)
		// A dimension such as "customer" has only facts below it, which nothing refers to.
		nested := slices.ContainsFunc(t.referrers, func(l *link) bool { return !l.faint && len(l.child.referrers) > 0 })
		score := len(below)
		if score == 0 || !sure && !nested {
			continue
		}
		if sure {
			score *= 3
		}
		if score > bestScore {
			best, bestScore = t, score
		}
	}
	if best != nil && tenantNoun.MatchString(best.noun()) {
		return familyOf(best, "the tenant")
	}
	if key := a.tenantColumn(); key != nil {
		return &family{key: key, meaning: "the tenant"}
	}
	if best != nil {
		return familyOf(best, "the tenant")
	}
	return nil
}

func (t *table) descendants(found map[*table]bool) {
	for _, l := range t.referrers {
		if !l.faint && !found[l.child] {
			found[l.child] = true
			l.child.descendants(found)
		}
	}
}

// tenantColumn returns a column such as tenant_id that several tables have, or nil.
func (a *advisor) tenantColumn() *column {
	uses, first := map[string]int{"": 1}, map[string]*column{}
	for _, t := range a.tables {
		for _, c := range t.Columns {
			if tenantNoun.MatchString(keySuffix.ReplaceAllString(snake(c.Name), "")) && keySuffix.MatchString(snake(c.Name)) && t.canHash(c) {
				uses[c.Name]++
				first[c.Name] = cmp.Or(first[c.Name], c)
			}
		}
	}
	return first[commonest(uses)]
}

// formFamilies gathers the tenant's tables, and then those around each large table.
func (a *advisor) formFamilies(tenant *family) {
	if tenant != nil {
		a.gather(tenant)
	}
	bySize := slices.SortedStableFunc(slices.Values(a.tables), func(x, y *table) int { return cmp.Compare(y.Rows, x.Rows) })
	for _, t := range bySize {
		// A table that an earlier family refers to is of more use to it as a reference table.
		free := len(t.referrers) > 0 && !slices.ContainsFunc(t.referrers, func(l *link) bool { return l.child.family != nil })
		if t.Rows >= largeRows && t.family == nil && free && t.canLead() && len(t.lacking(t.id().Name)) == 0 {
			a.gather(familyOf(t, "the row of "+t.Name+" that it belongs to"))
		}
	}
}

// gather takes in the tables that have the family's key, and then, one generation at a
// time, those that can copy it from a parent.
func (a *advisor) gather(f *family) {
	if root := f.root; root != nil && a.admit(f, root, root.id(), nil) {
		root.reason = "its primary key is the key of the tables that are co-located with it"
	}
	for a.admitAny(f, a.admitByColumn) || !a.KeepSchema && a.admitAny(f, a.admitByParent) {
	}
}

func (a *advisor) admitAny(f *family, admit func(*family, *table, func(*table) bool) bool) (grown bool) {
	before := map[*table]bool{}
	for _, t := range a.tables {
		before[t] = t.family == f
	}
	for _, t := range a.tables {
		if t.family == nil && t.Obstacle == "" && t != f.root && admit(f, t, func(t *table) bool { return before[t] }) {
			grown = true
		}
	}
	return grown
}

func (a *advisor) admitByColumn(f *family, t *table, member func(*table) bool) bool {
	candidates := []*column{t.column(f.key.Name)}
	if f.root != nil && !keySuffix.MatchString(snake(f.key.Name)) {
		candidates = nil // Such a name alone, as "owner", may mean anything.
	}
	for _, l := range t.Links {
		if !member(l.parent) {
			continue
		}
		if c := t.column(l.source(l.parent.key)); c != nil && (c.NotNull || c.Name == f.key.Name) {
			candidates = append(candidates, c)
		}
	}
	for _, c := range candidates {
		if c != nil && (c.NotNull || !a.KeepSchema || t.avoidsNotNull()) && !a.hasNulls(t, c) && a.admit(f, t, c, nil) {
			t.reason = "its key is " + f.meaning
			return true
		}
	}
	return false
}

func (a *advisor) admitByParent(f *family, t *table, member func(*table) bool) bool {
	// What the root itself refers to is shared by its rows.
	if f.root != nil && slices.ContainsFunc(f.root.Links, func(l *link) bool { return l.parent == t }) {
		return false
	}
	key := t.column(f.key.Name)
	if key == nil {
		key = &column{Name: f.key.Name, Type: f.key.Type, Base: f.key.Base, Hash: f.key.Hash, Hashable: true}
	}
	for _, required := range []bool{true, false} {
		for _, l := range t.Links {
			if l.required() == required && member(l.parent) && !l.faint && len(l.Cleared) == 0 && !a.hasOrphans(l) && a.admit(f, t, key, l) {
				t.reason = fmt.Sprintf("its key is %s, through %s", f.meaning, l.To)
				return true
			}
		}
	}
	return false
}

// admit makes t a member with that key, if the changes that it takes are allowed and possible.
func (a *advisor) admit(f *family, t *table, key *column, fill *link) bool {
	lacking, retype := t.lacking(key.Name), key.Hash != f.key.Hash
	if !t.canHash(key) || !key.resembles(f.key) || retype && key.Fixed || a.KeepSchema && (retype || len(lacking) > 0) {
		return false
	}
	if i := slices.IndexFunc(lacking, func(u *unique) bool { return u.Fixed != "" }); i >= 0 {
		t.barred = fmt.Sprintf("%s cannot be given the column %s, since %s", lacking[i].Name, key.Name, lacking[i].Fixed)
		return false
	}
	t.kind, t.family, t.key, t.fill, t.barred = distributed, f, key, fill, ""
	return true
}

// spareRoot makes the tenants' own table a reference table if that saves a unique
// constraint, such as on their names. It keeps its key, which others may be filled from.
func (f *family) spareRoot() {
	if f == nil || f.root == nil || f.root.family != f || !f.root.canBeReference() {
		return
	}
	if lacking := f.root.lacking(f.root.key.Name); len(lacking) > 0 {
		f.root.kind, f.root.family = reference, nil
		f.root.reason = fmt.Sprintf("it lists the tenants, and only a full copy can enforce %s", lacking[0].Name)
	}
}
