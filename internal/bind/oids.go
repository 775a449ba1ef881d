package bind

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
)

// lookUpOIDs keeps a call or a cast on the home node if it looks up an object by an OID from there, as one of a catalog's is.
func (b *binder) lookUpOIDs(s *scope, node *pg.Node) {
	name, args := b.tree.Builtin(node), node.GetFuncCall().GetArgs()
	if cast := node.GetTypeCast(); cast != nil {
		name, args = cast.TypeName.Names[len(cast.TypeName.Names)-1].GetString_().Sval, []*pg.Node{cast.Arg}
	}
	if !catalog.TakesOIDs(name) || !slices.ContainsFunc(args, b.isHomeOID) {
		return
	}
	c := b.tree.calls[node]
	c.routine = b.tree.Routine(node)
	c.effects.Traits |= catalog.UsesHome
	b.tree.calls[node] = c
	s.query.addEffects(c.effects)
}

func (b *binder) isHomeOID(n *pg.Node) bool {
	var column *catalog.Column
	if q := b.tree.subqueries[n.GetSubLink()]; q != nil && len(q.Outputs) > 0 {
		column = q.Definition(0)
	} else if v := b.tree.Var(n); v.Plain() && (v.Item.Relation == nil || v.Item.Relation.Placement != catalog.Distributed) {
		column = v.Definition()
	}
	return column != nil && column.Type.Base == pgtype.OIDOID
}
