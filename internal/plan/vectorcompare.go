package plan

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/columnar"
	"sherd/internal/vector"
)

// matchable reports whether the vector engine's equality is PostgreSQL's for the values of e.
func (z *vectorizer) matchable(e *vector.Expr) bool {
	if e = excerpted(e); e.Op == vector.Column && z.leaf == nil {
		return columnar.Matchable(z.sieve.Columns[e.Index])
	}
	return vector.IsOrdered(e.Type)
}

// sortable is matchable for their order.
func (z *vectorizer) sortable(e *vector.Expr) bool {
	return z.matchable(e) && (vector.IsOrdered(e.Type) || e.Type == pgtype.UUIDOID || e.Type == pgtype.ByteaOID ||
		catalog.IsText(e.Type) && slices.Contains(z.item.Relation.Columnar.Bytewise, z.sieve.Columns[excerpted(e).Index].Name))
}

// comparedIn returns the type in which PostgreSQL's comparison of two types can be made, or 0.
func comparedIn(a, b uint32) uint32 {
	either := func(oid uint32) bool { return a == oid || b == oid }
	number := func(oid uint32) bool { return vector.IsFloat(oid) || wider(oid, oid) != 0 }
	switch {
	case number(a) && number(b) && wider(a, b) == 0:
		return pgtype.Float8OID
	case wider(a, b) != 0:
		return wider(a, b)
	case a == b && a != pgtype.BPCharOID, catalog.IsText(a) && catalog.IsText(b):
		return a
	case either(pgtype.DateOID) && either(pgtype.TimestampOID):
		return pgtype.TimestampOID
	case either(pgtype.TimestamptzOID) && (either(pgtype.DateOID) || either(pgtype.TimestampOID)):
		return pgtype.TimestamptzOID
	}
	return 0
}

// comparedWith returns left and n in the forms in which they are compared.
func (z *vectorizer) comparedWith(left *vector.Expr, n *pg.Node) (_, right *vector.Expr) {
	var oid uint32
	if !z.isConstant(n) {
		if right = z.expr(n); right == nil || !vector.IsFloat(right.Type) && !z.matchable(right) {
			return nil, nil
		}
		oid = comparedIn(left.Type, right.Type)
	} else if untyped(n) {
		if oid = comparedIn(left.Type, left.Type); left.Type == pgtype.Float4OID {
			n = z.cast(n, "real")
		}
		right = z.constant(n, oid)
	} else {
		oid = comparedIn(left.Type, z.typeOfConstant(n))
		right = z.constant(n, oid)
	}
	if right == nil || oid == 0 {
		return nil, nil
	}
	if wider(oid, oid) != 0 || catalog.IsText(oid) {
		return left, right
	}
	return converted(left, oid), converted(right, oid)
}

func (z *vectorizer) compare(a *pg.Node, outcomes int, b *pg.Node) *vector.Expr {
	if z.isConstant(a) {
		a, b, outcomes = b, a, outcomes&vector.Equal|outcomes&vector.Less<<2|outcomes>>2
	}
	left := z.expr(a)
	// Under transform_null_equals, = NULL means IS NULL.
	if left == nil || !vector.IsFloat(left.Type) && !z.matchable(left) || b.GetAConst().GetIsnull() {
		return nil
	}
	ordering := outcomes != comparisons["="] && outcomes != comparisons["<>"]
	left, right := z.comparedWith(left, b)
	e := operation(vector.Compare, pgtype.BoolOID, left, right)
	if e == nil || ordering && catalog.IsText(left.Type) && (!z.sortable(left) || right.Op != vector.Constant) {
		return nil
	}
	e.Index = outcomes
	return e
}

func (z *vectorizer) among(value *pg.Node, list []*pg.Node) *vector.Expr {
	left := z.expr(value)
	if left == nil || !z.matchable(left) {
		return nil
	}
	args := []*vector.Expr{left}
	for _, item := range list {
		same, right := z.comparedWith(left, item)
		if same != left || right == nil || right.Op != vector.Constant {
			return nil
		}
		args = append(args, right)
	}
	if left.Type != pgtype.NumericOID {
		return operation(vector.In, pgtype.BoolOID, args...)
	}
	// Numerics that are equal can differ in scale.
	for i, right := range args[1:] {
		args[i] = &vector.Expr{Op: vector.Compare, Type: pgtype.BoolOID, Args: []*vector.Expr{left, right}, Index: vector.Equal}
	}
	return operation(vector.Or, pgtype.BoolOID, args[:len(list)]...)
}

// excerpted returns the text that e is a part of, and whose collation it has, or else e.
func excerpted(e *vector.Expr) *vector.Expr {
	for e.Op == vector.Substring || e.Op == vector.SplitPart {
		e = e.Args[0]
	}
	return e
}
