package bind

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// PostgreSQL reads (x).f as f(x) if x has no field f. Binding knows the types of columns
// only, so a name that is not surely a field counts as all that a call of it could be.

// selection binds the names in (x).f.g, once x is bound.
func (b *binder) selection(s *scope, node *pg.Node) {
	selection := node.GetAIndirection()
	v := b.tree.Var(selection.Arg)
	known := v.Definition()
	for i, name := range Names(selection.Indirection) {
		switch {
		case name == "" || name == "*":
		case i == 0 && v.Column == WholeRow && b.tree.calls[selection.Arg].routine == nil && v.Item.column(name).Item != nil:
			known = v.Item.column(name).Definition()
		default:
			if known = b.field(known, name); known == nil {
				b.fieldCall(s, node, name, b.aggregated(s.query, node))
			}
		}
	}
}

// field returns a field of a column, or nil if none is known by that name.
func (b *binder) field(c *catalog.Column, name string) *catalog.Column {
	if c == nil || catalog.Builtin(c.Type.Base) {
		return nil
	}
	structure, err := b.catalog.Structure(c.Type.Base)
	if b.fail(err); structure == nil {
		return nil
	}
	if i := slices.IndexFunc(structure.Fields, func(f catalog.Column) bool { return f.Name == name }); i >= 0 {
		return &structure.Fields[i]
	}
	return nil
}

// fieldCall records that node may call name, on a value from the rows of owner.
func (b *binder) fieldCall(s *scope, node *pg.Node, name string, owner *Query) {
	r, err := b.catalog.Routine("", name)
	if b.fail(err); r == nil || !r.TakesOne() {
		return
	}
	before := b.tree.Routine(node)
	b.implied(s, node, "SELECT "+sql.QuoteIdent(name)+"()")
	c, effects := b.tree.calls[node], catalog.Effects{Traits: r.Traits & (catalog.Stable | catalog.Volatile)}
	c.routine = &catalog.Routine{ReturnsSet: before.ReturnsSet || r.ReturnsSet && !s.filtering}
	c.effects.Add(effects)
	b.tree.calls[node] = c
	s.query.addEffects(effects)
	if r.Aggregate && owner.Select != nil && (owner != s.query || !s.filtering) {
		b.mayAggregate(s, node, owner)
	}
}

func (b *binder) mayAggregate(s *scope, node *pg.Node, owner *Query) {
	c := b.tree.calls[node]
	c.routine, c.mayAggregate = b.tree.Routine(node), true
	b.tree.calls[node] = c
	owner.Aggregated, owner.Unclear, s.query.Unclear = true, true, true
}
