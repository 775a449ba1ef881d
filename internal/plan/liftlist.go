package plan

import (
	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/shard"
)

// List is the values after an IN, which travel as one array. So a node prepares one statement for lists of any length.
type List struct {
	Values []Value
	// Element is the type that they are read as.
	Element uint32
}

// liftedList is a List in a statement.
type liftedList struct {
	List
	column   string
	location int // of the word IN
}

func (l *liftedList) values() []Value {
	if l == nil {
		return nil
	}
	return l.Values
}

// listTypes leads from the types whose lists can be lifted to their arrays.
var listTypes = map[uint32]uint32{
	pgtype.Int2OID: pgtype.Int2ArrayOID, pgtype.Int4OID: pgtype.Int4ArrayOID, pgtype.Int8OID: pgtype.Int8ArrayOID,
	pgtype.TextOID: pgtype.TextArrayOID, pgtype.VarcharOID: pgtype.VarcharArrayOID, pgtype.UUIDOID: pgtype.UUIDArrayOID,
}

// findList returns the first condition of the form column IN (...) that can be lifted, or nil.
func (p *planner) findList(tree *bind.Tree, table *catalog.Relation) *liftedList {
	q := tree.Root
	if len(q.From) != 1 || q.From[0].Kind != bind.Table {
		return nil
	}
	for _, condition := range conjuncts(q.Where) {
		e := condition.GetAExpr()
		if e.GetKind() != pg.A_Expr_Kind_AEXPR_IN || e.Name[0].GetString_().Sval != "=" || !tree.Var(e.Lexpr).Plain() {
			continue
		}
		column := table.Columns[tree.Var(e.Lexpr).Column]
		if listTypes[column.Type.OID] == 0 || column.Type.OddEquality {
			continue
		}
		if list, ok := p.listOf(e.Rexpr.GetList().GetItems(), column.Type.OID); ok {
			return &liftedList{list, column.Name, int(e.Location)}
		}
	}
	return nil
}

// listOf reports whether items are plain values of one type, which a column of that family equals or not as it does in a list.
func (p *planner) listOf(items []*pg.Node, column uint32) (list List, ok bool) {
	defer p.literals.asList()()
	for _, item := range items {
		v, element := Value{}, column
		if use, ok := p.literals.at(item); ok && use.movable {
			v = Value{Source: Literal, Index: use.index, Negated: use.negated}
			if written := literalTypes[p.stmt.Literals[use.index].Kind]; written == pgtype.Int4OID {
				element = pgtype.Int8OID
			} else if written != 0 {
				element = written
			}
		} else if number := int(item.GetParamRef().GetNumber()); number > 0 && number < firstMarker {
			v, element = Value{Source: Param, Index: number - 1}, p.stmt.ParamTypes[number-1]
		}
		// Beside a number, a string would be read as that number's type.
		mixed := list.Values != nil && (element != list.Element || v.Source != list.Values[0].Source || isString(item) != isString(items[0]))
		if v.Source == Null || mixed || listTypes[element] == 0 || !shard.SameHash(element, column) {
			return list, false
		}
		list.Values, list.Element = append(list.Values, v), element
	}
	return list, len(items) > 0
}
