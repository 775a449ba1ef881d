package plan

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
	"sherd/internal/vector"
)

// vectorizer turns expressions over one columnar table into those of package vector. Its methods
// return nil for one that is beyond it. PostgreSQL evaluates the constants in them, once for each run.
type vectorizer struct {
	*planner
	tree  *bind.Tree
	item  *bind.Item
	sieve *Sieve
	// constants holds their expressions.
	constants []*pg.Node
	// leaf, if it is set, is asked for each expression first, and the table's columns are out of reach.
	leaf func(*pg.Node) *vector.Expr
}

// attempt returns what compile does. If that is nil, it leaves no trace.
func (z *vectorizer) attempt(compile func() *vector.Expr) *vector.Expr {
	columns, constants := len(z.sieve.Columns), len(z.constants)
	e := compile()
	if e == nil {
		z.sieve.Columns, z.constants, z.sieve.Kinds = z.sieve.Columns[:columns], z.constants[:constants], z.sieve.Kinds[:constants]
	}
	return e
}

// filter adds a condition to the sieve, and reports whether it could.
func (z *vectorizer) filter(condition *pg.Node) bool {
	e := z.attempt(func() *vector.Expr { return z.typed(condition, pgtype.BoolOID) })
	if e != nil && e.Op == vector.And {
		z.sieve.Filter = append(z.sieve.Filter, e.Args...)
	} else if e != nil {
		z.sieve.Filter = append(z.sieve.Filter, e)
	}
	return e != nil
}

// finish gives the sieve the query for its constants.
func (z *vectorizer) finish() {
	if len(z.constants) == 0 {
		return
	}
	query := newSelect(nil)
	for _, n := range z.constants {
		query.TargetList = append(query.TargetList, target("value", n))
	}
	z.sieve.Constants = z.generate(selectNode(query))
}

func (z *vectorizer) column(c catalog.Column) *vector.Expr {
	i := slices.IndexFunc(z.sieve.Columns, func(other catalog.Column) bool { return other.Name == c.Name })
	if i < 0 {
		i, z.sieve.Columns = len(z.sieve.Columns), append(z.sieve.Columns, c)
	}
	return &vector.Expr{Op: vector.Column, Type: c.Type.Base, Index: i}
}

// maxConstants keeps their query within PostgreSQL's limit on columns.
const maxConstants = 1500

// constant returns n as a value of a type.
func (z *vectorizer) constant(n *pg.Node, oid uint32) *vector.Expr {
	return z.constantOf(n, ConstantKind{Type: oid})
}

func (z *vectorizer) constantOf(n *pg.Node, kind ConstantKind) *vector.Expr {
	oid := kind.Type
	t, err := z.env.Type(oid, -1)
	if z.fail(err); !vector.IsBinary(oid) || len(z.constants) >= maxConstants {
		return nil
	}
	if catalog.IsText(oid) && !z.hasNoCollation(n) { // a domain can give it one
		if columns := z.describe(selectNode(newSelect([]*pg.Node{target("", n)}))); len(columns) != 1 || columns[0].Nondeterministic ||
			columns[0].Collation != "" && columns[0].Collation != `"C"` {
			return nil
		}
	}
	if kind.List {
		t.Bare += "[]"
	}
	z.constants, z.sieve.Kinds = append(z.constants, z.cast(n, t.Bare)), append(z.sieve.Kinds, kind)
	return &vector.Expr{Op: vector.Constant, Type: oid, Index: len(z.constants) - 1}
}

func (z *vectorizer) isConstant(n *pg.Node) bool {
	facts := z.tree.Inspect(n)
	return facts.Constant() && !facts.Has(catalog.UsesHome) && !usesSequenceState(n) &&
		!sql.Contains(n, func(n *pg.Node) bool { return n.GetCollateClause() != nil || n.GetGroupingFunc() != nil })
}

// typeOfConstant returns 0 for one that has no type yet, and for one that is not of a built-in type.
func (z *vectorizer) typeOfConstant(n *pg.Node) uint32 {
	if untyped(n) {
		return 0
	}
	if t, ok := z.typeOf(n, false); ok && catalog.Builtin(t.OID) {
		return t.OID
	}
	return 0
}

// typed returns an expression that has exactly this type, or takes it.
func (z *vectorizer) typed(n *pg.Node, oid uint32) *vector.Expr {
	if untyped(n) {
		return z.constant(n, oid)
	}
	if e := z.expr(n); e != nil && e.Type == oid {
		return e
	}
	return nil
}

func (z *vectorizer) expr(n *pg.Node) *vector.Expr {
	if z.leaf != nil {
		if e := z.leaf(n); e != nil {
			return e
		}
	}
	if v := z.tree.Var(n); v.Item != nil {
		if v.Item != z.item || !v.Plain() || z.leaf != nil {
			return nil
		}
		return z.column(*v.Definition())
	}
	if z.isConstant(n) {
		if oid := z.typeOfConstant(n); oid != 0 {
			return z.constant(n, oid)
		}
		return nil
	}
	switch part := n.Node.(type) {
	case *pg.Node_AExpr:
		if z.tree.MayBeUsers(n) || part.AExpr.Lexpr == nil {
			return nil
		}
		return z.operator(part.AExpr)
	case *pg.Node_BoolExpr:
		op := map[pg.BoolExprType]vector.Op{pg.BoolExprType_AND_EXPR: vector.And, pg.BoolExprType_OR_EXPR: vector.Or, pg.BoolExprType_NOT_EXPR: vector.Not}[part.BoolExpr.Boolop]
		args := make([]*vector.Expr, len(part.BoolExpr.Args))
		for i, arg := range part.BoolExpr.Args {
			args[i] = z.typed(arg, pgtype.BoolOID)
		}
		return operation(op, pgtype.BoolOID, args...)
	case *pg.Node_NullTest:
		arg := z.expr(part.NullTest.Arg)
		if arg == nil || !vector.IsBinary(arg.Type) { // a row is NULL if its fields are
			return nil
		}
		return negated(operation(vector.IsNull, pgtype.BoolOID, arg), part.NullTest.Nulltesttype == pg.NullTestType_IS_NOT_NULL)
	case *pg.Node_CaseExpr:
		return z.choice(part.CaseExpr)
	case *pg.Node_CoalesceExpr:
		return z.coalesce(part.CoalesceExpr.Args)
	case *pg.Node_TypeCast:
		if t, ok := z.typeOf(castTo(expr("NULL"), part.TypeCast.TypeName), false); ok && t.Typmod == -1 {
			return converted(z.expr(part.TypeCast.Arg), t.OID)
		}
	case *pg.Node_FuncCall:
		return z.call(z.tree.Builtin(n), part.FuncCall)
	}
	return nil
}

// operation returns nil if an argument is.
func operation(op vector.Op, oid uint32, args ...*vector.Expr) *vector.Expr {
	if slices.Contains(args, nil) {
		return nil
	}
	return &vector.Expr{Op: op, Type: oid, Args: args}
}

func negated(e *vector.Expr, negate bool) *vector.Expr {
	if negate {
		return operation(vector.Not, pgtype.BoolOID, e)
	}
	return e
}

// exactNumbers are in the order in which PostgreSQL widens them.
var exactNumbers = []uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.NumericOID}

// wider returns the type of arithmetic on two exact numbers, or 0.
func wider(a, b uint32) uint32 {
	i, j := slices.Index(exactNumbers, a), slices.Index(exactNumbers, b)
	if i < 0 || j < 0 {
		return 0
	}
	return exactNumbers[max(i, j)]
}

// converted returns e cast to a type.
func converted(e *vector.Expr, oid uint32) *vector.Expr {
	switch {
	case e == nil || e.Type == oid:
		return e
	case slices.Contains(integers, e.Type) && (wider(oid, oid) != 0 || oid == pgtype.Float8OID),
		e.Type == pgtype.Float4OID && oid == pgtype.Float8OID, e.Type == pgtype.BoolOID && oid == pgtype.Int4OID,
		e.Type == pgtype.DateOID && oid == pgtype.TimestampOID, e.Type == pgtype.TimestampOID && oid == pgtype.DateOID:
		return operation(vector.Cast, oid, e)
	}
	return nil
}

var (
	comparisons = map[string]int{
		"<": vector.Less, "<=": vector.Less | vector.Equal, "=": vector.Equal,
		">": vector.Greater, ">=": vector.Greater | vector.Equal, "<>": vector.Less | vector.Greater,
	}
	arithmetic = map[string]vector.Op{"+": vector.Add, "-": vector.Subtract, "*": vector.Multiply, "/": vector.Divide, "%": vector.Modulo}
)

func (z *vectorizer) operator(e *pg.A_Expr) *vector.Expr {
	names := bind.Names(e.Name)
	name, items := names[len(names)-1], e.Rexpr.GetList().GetItems()
	switch kind := e.Kind; {
	case kind == pg.A_Expr_Kind_AEXPR_BETWEEN || kind == pg.A_Expr_Kind_AEXPR_NOT_BETWEEN:
		both := operation(vector.And, pgtype.BoolOID, z.compare(e.Lexpr, comparisons[">="], items[0]), z.compare(e.Lexpr, comparisons["<="], items[1]))
		return negated(both, kind == pg.A_Expr_Kind_AEXPR_NOT_BETWEEN)
	case kind == pg.A_Expr_Kind_AEXPR_IN:
		return negated(z.among(e.Lexpr, items), name == "<>")
	case kind == pg.A_Expr_Kind_AEXPR_OP_ANY && name == "=", kind == pg.A_Expr_Kind_AEXPR_OP_ALL && name == "<>":
		return negated(z.inArray(e.Lexpr, e.Rexpr), name == "<>")
	case kind != pg.A_Expr_Kind_AEXPR_OP && kind != pg.A_Expr_Kind_AEXPR_LIKE:
		return nil
	case comparisons[name] != 0:
		return z.compare(e.Lexpr, comparisons[name], e.Rexpr)
	case name == "~~" || name == "!~~":
		text := z.expr(e.Lexpr)
		if text == nil || !catalog.IsText(text.Type) || !z.matchable(text) || !z.isConstant(e.Rexpr) || !untyped(e.Rexpr) && !catalog.IsText(z.typeOfConstant(e.Rexpr)) {
			return nil
		}
		return negated(operation(vector.Like, pgtype.BoolOID, text, z.constant(e.Rexpr, pgtype.TextOID)), name == "!~~")
	}
	op, known := arithmetic[name]
	left, right := z.expr(e.Lexpr), z.expr(e.Rexpr)
	if !known || left == nil || right == nil {
		return nil
	}
	if oid := wider(left.Type, right.Type); oid != 0 && (oid != pgtype.NumericOID || op != vector.Divide && op != vector.Modulo) {
		return operation(op, oid, left, right)
	}
	return nil
}

// choice takes a CASE whose results are integers.
func (z *vectorizer) choice(c *pg.CaseExpr) *vector.Expr {
	var args []*vector.Expr
	for _, n := range c.Args {
		when := n.GetCaseWhen()
		if c.Arg != nil {
			args = append(args, z.compare(c.Arg, vector.Equal, when.Expr), z.expr(when.Result))
		} else {
			args = append(args, z.typed(when.Expr, pgtype.BoolOID), z.expr(when.Result))
		}
	}
	if c.Defresult != nil && !c.Defresult.GetAConst().GetIsnull() {
		args = append(args, z.expr(c.Defresult))
	}
	return integerCase(args)
}

func (z *vectorizer) coalesce(values []*pg.Node) *vector.Expr {
	var args []*vector.Expr
	for _, n := range values {
		value := z.expr(n)
		args = append(args, negated(operation(vector.IsNull, pgtype.BoolOID, value), true), value)
	}
	return integerCase(args)
}

func integerCase(args []*vector.Expr) *vector.Expr {
	e := operation(vector.Case, pgtype.Int2OID, args...)
	for i := 0; e != nil && i < len(args); i += 2 {
		if e.Type = wider(e.Type, args[min(i+1, len(args)-1)].Type); !slices.Contains(integers, e.Type) {
			return nil
		}
	}
	return e
}
