package plan

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/columnar"
	"sherd/internal/sql"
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
	if left == nil || !z.matchable(left) || slices.ContainsFunc(list, func(item *pg.Node) bool { return !z.isConstant(item) }) {
		return nil
	}
	array := func(items []*pg.Node) *pg.Node {
		n := sql.Clone(&pg.Node{Node: &pg.Node_AArrayExpr{AArrayExpr: &pg.A_ArrayExpr{Elements: items}}})
		z.leaveRuns(n.GetAArrayExpr().Elements)
		return n
	}
	element := left.Type
	if typed := slices.DeleteFunc(slices.Clone(list), untyped); len(typed) > 0 {
		element = z.elementType(array(typed))
	}
	return z.inList(left, array(list), element)
}

// inArray is = ANY.
func (z *vectorizer) inArray(value, array *pg.Node) *vector.Expr {
	left := z.expr(value)
	if left == nil || !z.matchable(left) || !z.isConstant(array) {
		return nil
	}
	if untyped(array) {
		return z.inList(left, array, left.Type)
	}
	return z.inList(left, array, z.elementType(array))
}

// elementType is typeOfConstant for the elements of an array.
func (z *vectorizer) elementType(array *pg.Node) uint32 {
	return z.typeOfConstant(expr("($1)[1]", array))
}

// inList returns the condition that left is in a constant array, whose elements have this type or can take it.
func (z *vectorizer) inList(left *vector.Expr, array *pg.Node, element uint32) *vector.Expr {
	oid := comparedIn(left.Type, element)
	if oid != left.Type && wider(oid, left.Type) == 0 {
		return nil
	}
	return operation(vector.In, pgtype.BoolOID, left, z.constantOf(array, ConstantKind{Type: oid, List: true}))
}

// excerpted returns the text that e is a part of, and whose collation it has, or else e.
func excerpted(e *vector.Expr) *vector.Expr {
	for e.Op == vector.Substring || e.Op == vector.SplitPart {
		e = e.Args[0]
	}
	return e
}
