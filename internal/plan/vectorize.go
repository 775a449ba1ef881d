package plan

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/columnar"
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
		z.sieve.Columns, z.constants, z.sieve.Types = z.sieve.Columns[:columns], z.constants[:constants], z.sieve.Types[:constants]
	}
	return e
}

func (z *vectorizer) value(n *pg.Node) *vector.Expr {
	return z.attempt(func() *vector.Expr { return z.expr(n) })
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
	var err error
	z.sieve.Constants, err = z.template(selectNode(query))
	z.fail(err)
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
	t, err := z.env.Type(oid, -1)
	if z.fail(err); !vector.IsBinary(oid) || len(z.constants) >= maxConstants {
		return nil
	}
	z.constants, z.sieve.Types = append(z.constants, z.cast(n, t.Bare)), append(z.sieve.Types, oid)
	return &vector.Expr{Op: vector.Constant, Type: oid, Index: len(z.constants) - 1}
}

func (z *vectorizer) isConstant(n *pg.Node) bool {
	facts := z.tree.Inspect(n)
	return facts.Constant() && !facts.Has(catalog.UsesHome) && !usesSequenceState(n) &&
		!contains(n, func(n *pg.Node) bool { return n.GetCollateClause() != nil || n.GetGroupingFunc() != nil })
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

func isText(oid uint32) bool { return oid == pgtype.TextOID || oid == pgtype.VarcharOID }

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
	case kind != pg.A_Expr_Kind_AEXPR_OP && kind != pg.A_Expr_Kind_AEXPR_LIKE:
		return nil
	case comparisons[name] != 0:
		return z.compare(e.Lexpr, comparisons[name], e.Rexpr)
	case name == "~~" || name == "!~~":
		text := z.expr(e.Lexpr)
		if text == nil || !isText(text.Type) || !z.matchable(text) || !z.isConstant(e.Rexpr) || !untyped(e.Rexpr) && !isText(z.typeOfConstant(e.Rexpr)) {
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

// matchable reports whether the vector engine's equality is PostgreSQL's for the values of e.
func (z *vectorizer) matchable(e *vector.Expr) bool {
	if e.Op == vector.Column && z.leaf == nil {
		return columnar.Matchable(z.sieve.Columns[e.Index])
	}
	return vector.IsOrdered(e.Type)
}

// sortable is matchable for their order.
func (z *vectorizer) sortable(e *vector.Expr) bool {
	return z.matchable(e) && (vector.IsOrdered(e.Type) || e.Type == pgtype.UUIDOID || e.Type == pgtype.ByteaOID ||
		isText(e.Type) && slices.Contains(z.item.Relation.Columnar.Bytewise, z.sieve.Columns[e.Index].Name))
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
	case a == b && a != pgtype.BPCharOID, isText(a) && isText(b):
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
	if wider(oid, oid) != 0 || isText(oid) {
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
	if e == nil || ordering && isText(left.Type) && (!z.sortable(left) || right.Op != vector.Constant) {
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

func (z *vectorizer) call(name string, call *pg.FuncCall) *vector.Expr {
	if call.Over != nil || len(call.Args) == 0 {
		return nil
	}
	sizes := map[string]vector.Op{"length": vector.Length, "char_length": vector.Length, "character_length": vector.Length, "octet_length": vector.Size}
	op, sized := sizes[name]
	if !sized && name != "extract" && name != "date_part" && name != "date_trunc" {
		return nil
	}
	arg, unit := z.expr(call.Args[len(call.Args)-1]), strings.ToLower(call.Args[0].GetAConst().GetSval().GetSval())
	switch {
	case arg == nil:
		return nil
	case sized && len(call.Args) == 1 && isText(arg.Type):
		return operation(op, pgtype.Int4OID, arg)
	case sized || len(call.Args) != 2:
		return nil
	}
	e := operation(vector.Extract, pgtype.NumericOID, arg)
	if name == "date_trunc" {
		e.Op, e.Type = vector.Truncate, arg.Type
	}
	if e.Unit = unit; !e.Op.Takes(unit, arg.Type) {
		return nil
	}
	if z.literals.fix(call.Args[0]); arg.Type == pgtype.TimestamptzOID {
		if e.Args = append(e.Args, z.constant(expr("pg_catalog.current_setting('TimeZone')"), pgtype.TextOID)); e.Args[1] == nil {
			return nil
		}
	}
	if name == "date_part" {
		return operation(vector.Cast, pgtype.Float8OID, e)
	}
	return e
}
