package plan

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
)

func isPolymorphic(t catalog.Type) bool { return t.Pseudo && strings.HasPrefix(t.SQL, "any") }

func isAnyRange(t catalog.Type) bool { return isPolymorphic(t) && strings.HasSuffix(t.SQL, "range") }

func isAnyArray(t catalog.Type) bool { return t.SQL == "anyarray" || t.SQL == "anycompatiblearray" }

// takesArray reports whether a call must give polymorphic argument i an array.
func takesArray(o overload, i int) bool {
	return isAnyArray(o.Args[i].Type) && (o.Args[i].Mode != "v" || !o.spread)
}

// family names the polymorphic types that must agree with t.
func family(t catalog.Type) string {
	if strings.HasPrefix(t.SQL, "anycompatible") {
		return "anycompatible"
	}
	return "anyelement"
}

// specialize returns a function that turns each polymorphic type of a call into its actual one.
func (p *planner) specialize(tree *bind.Tree, q *bind.Query, o overload) func(catalog.Type) catalog.Type {
	actual := p.actualTypes(tree, q, o)
	return func(t catalog.Type) catalog.Type {
		key := family(t)
		if isAnyRange(t) {
			key = t.SQL
		}
		if own := actual[key]; isPolymorphic(t) && own.OID != 0 && p.err == nil {
			own, err := p.env.Type(own.OID, -1)
			if p.fail(err); isAnyArray(t) {
				own = p.related(own, func(s *catalog.Structure) uint32 { return s.Array })
			}
			t = own
		}
		if t.Pseudo && !slices.Contains([]string{"void", "record"}, t.SQL) {
			p.fail(pgerr.Unsupported("cannot run %s across nodes with a value of type %s", o.Signature, t.SQL))
		}
		return t
	}
}

// actualTypes returns the element of each family, and each range, by their polymorphic names. One that cannot be told is zero.
func (p *planner) actualTypes(tree *bind.Tree, q *bind.Query, o overload) map[string]catalog.Type {
	actual := map[string]catalog.Type{}
	null := func(t catalog.Type) *pg.Node { return p.cast(expr("NULL"), t.Bare) }
	for i, a := range o.Args {
		for _, arg := range o.given[i] {
			if !isPolymorphic(a.Type) || untyped(arg) {
				continue
			}
			t := p.typeIn(tree, q, arg)
			if p.err != nil {
				return nil
			} else if takesArray(o, i) {
				t = p.related(t, elementOf)
			} else if isAnyRange(a.Type) {
				actual[a.Type.SQL], _ = p.typeOf(null(t), false)
				t, _ = p.typeOf(expr("pg_catalog.lower($1)", null(t)), false)
			}
			switch known, seen := actual[family(a.Type)]; {
			case !seen || known.OID == t.OID:
			case family(a.Type) == "anycompatible":
				t, _ = p.typeOf(expr("coalesce($1, $2)", null(known), null(t)), false)
			default:
				t = catalog.Type{}
			}
			actual[family(a.Type)] = t
		}
	}
	return actual
}

// recordType returns the type of a value that is passed as a record, and if it is anonymous its fields, where they can be told.
func (p *planner) recordType(tree *bind.Tree, q *bind.Query, value *pg.Node) (catalog.Type, []catalog.Column) {
	t := p.typeIn(tree, q, value)
	if rows := rowSource(tree, value); rows != nil && t.OID == pgtype.RecordOID {
		fields := slices.Clone(p.outputs(rows.Sub))
		for i := range fields {
			fields[i].Name = rows.Columns[i]
		}
		if !slices.ContainsFunc(fields, isPseudo) {
			return t, fields
		}
	}
	return t, nil
}

// rowSource returns the subquery in FROM that value is a whole row of, or nil. The interpreter spells its records so.
func rowSource(tree *bind.Tree, value *pg.Node) *bind.Item {
	if link := value.GetSubLink(); link.GetSubLinkType() == pg.SubLinkType_EXPR_SUBLINK && len(tree.Subquery(link).Outputs) == 1 {
		return rowSource(tree, tree.Subquery(link).Outputs[0].Expr)
	}
	if v := tree.Var(value); v.Item != nil && v.Column == bind.WholeRow && v.Item.Sub != nil && v.Item.Relation == nil && !v.Item.Open && !v.Item.Sub.Correlated {
		return v.Item
	}
	return nil
}
