package plan

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/vector"
)

func (z *vectorizer) call(name string, call *pg.FuncCall) *vector.Expr {
	if call.Over != nil || len(call.Args) == 0 {
		return nil
	}
	if e := z.excerpt(name, call.Args); e != nil {
		return e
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
	case sized && len(call.Args) == 1 && catalog.IsText(arg.Type):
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

// excerpt takes the functions that return a part of a text.
func (z *vectorizer) excerpt(name string, args []*pg.Node) *vector.Expr {
	op := vector.Substring
	switch {
	case name == "left" && len(args) == 2:
		args = []*pg.Node{args[0], integer(1), args[1]}
	case name == "split_part" && len(args) == 3:
		op = vector.SplitPart
	case name != "substr" && name != "substring" || len(args) < 2 || slices.ContainsFunc(args[1:], untyped): // those may be patterns
		return nil
	}
	e := operation(op, pgtype.TextOID, z.expr(args[0]))
	if e == nil || !catalog.IsText(e.Args[0].Type) || !z.matchable(e) {
		return nil
	}
	for i, arg := range args[1:] {
		oid := uint32(pgtype.Int4OID)
		if op == vector.SplitPart && i == 0 {
			oid = pgtype.TextOID
		}
		if e.Args = append(e.Args, z.typed(arg, oid)); e.Args[i+1] == nil || e.Args[i+1].Op != vector.Constant {
			return nil
		}
	}
	return e
}
