package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// A merge is a query on a node, which costs a round trip and sends every row twice.
// The coordinator does the commonest ones itself, on types whose order and sums it
// gets exactly right.

// Finish sorts rows, cuts them to a range, and drops the columns that were only sorted by.
type Finish struct {
	Order         []SortKey
	Limit, Offset Value
	// Width is the number of columns that the client gets.
	Width int
}

// SortKey is a column in binary format, to sort by. Text is sorted by the bytes of its UTF-8.
type SortKey struct {
	Column                 int
	Type                   uint32
	Descending, NullsFirst bool
}

// Fold combines the partial groups of an input, as its task's query would.
type Fold struct {
	Input *Input
	// Ops says how each of the input's columns is combined.
	Ops   []Op
	Terms []Term
	Finish
}

// Term is a column of a Fold's result: one of the combined columns, or the numeric quotient of two.
type Term struct {
	Column, Divisor int
	Divided         bool
}

// Op says what a Fold makes of a group's values. Min and Max take integers, and Sum takes bigint or numeric.
type Op uint8

// The operations.
const (
	Unused Op = iota
	Grouped
	Sum
	Min
	Max
)

// Type returns the base type of one of the result's columns.
func (f *Fold) Type(term int) uint32 { return f.column(f.Terms[term]).Type.Base }

func (f *Fold) column(t Term) catalog.Column {
	if t.Divided {
		return catalog.Column{Type: catalog.Type{Base: pgtype.NumericOID}}
	}
	return f.Input.Columns[t.Column]
}

var (
	integers = []uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID}
	sortable = slices.Concat(integers, []uint32{
		pgtype.NumericOID, pgtype.BoolOID, pgtype.UUIDOID, pgtype.DateOID, pgtype.TimeOID, pgtype.TimestampOID, pgtype.TimestamptzOID,
	})
)

// finishing returns the merge's ORDER BY and LIMIT, if the coordinator can do them. column
// gives the position and description of a sort expression.
func (s *splitter) finishing(column func(*pg.Node) (int, catalog.Column)) (f Finish, ok bool) {
	m := s.merge
	if s.depth > 0 || s.q.Node != s.stmt.Tree || s.options.OnNodes || s.options.Skip != 0 || s.q.Locks ||
		m.LimitOption == pg.LimitOption_LIMIT_OPTION_WITH_TIES {
		return f, false
	}
	for _, n := range m.SortClause {
		by := n.GetSortBy()
		i, c := column(by.Node)
		if len(by.UseOp) > 0 || !c.Bytewise && !slices.Contains(sortable, c.Type.Base) {
			return f, false
		}
		f.Order = append(f.Order, SortKey{Column: i, Type: c.Type.Base, Descending: by.SortbyDir == pg.SortByDir_SORTBY_DESC, NullsFirst: nullsFirst(by)})
	}
	var limited, skips bool
	f.Limit, limited = s.rowCount(m.LimitCount)
	f.Offset, skips = s.rowCount(m.LimitOffset)
	f.Width = len(m.TargetList)
	return f, limited && skips
}

func nullsFirst(by *pg.SortBy) bool {
	return by.SortbyNulls == pg.SortByNulls_SORTBY_NULLS_FIRST || by.SortbyNulls == pg.SortByNulls_SORTBY_NULLS_DEFAULT && by.SortbyDir == pg.SortByDir_SORTBY_DESC
}

// rowCount returns the value of LIMIT or OFFSET, if it is absent or a plain integer.
func (p *planner) rowCount(n *pg.Node) (Value, bool) {
	value, ok := p.plainValue(n)
	if ok && value.Source == Param {
		return value, slices.Contains(integers, p.stmt.ParamTypes[value.Index])
	}
	return value, n == nil || ok && (value.Source == Null || p.isInteger(n))
}

// interleaved returns a task whose nodes sort their finished rows, for the coordinator
// to interleave. It returns nil if the merge has more to do.
func (s *splitter) interleaved(partial *Task, columns []catalog.Column) *Task {
	if !s.finished || !s.layout.distinctLocally(s.tree, s.q) {
		return nil
	}
	names := inputNames(len(columns))
	// A key is sent again, since the client may want it in another format. Text is the same in both.
	sent := slices.Clone(names[:len(s.merge.TargetList)])
	f, ok := s.finishing(func(key *pg.Node) (int, catalog.Column) {
		i := shippedIndex(key, len(columns))
		if columns[i].Bytewise && i < len(s.merge.TargetList) {
			return i, columns[i]
		}
		sent = append(sent, names[i])
		return len(sent) - 1, columns[i]
	})
	if !ok {
		return nil
	}
	s.partial.SortClause = s.q.Select.SortClause
	query, err := s.template(selectNode(s.partial))
	if s.fail(err); err == nil && len(f.Order) > 0 {
		query = query.Wrap("SELECT "+strings.Join(sent, ", ")+" FROM (", ") s ("+strings.Join(names, ", ")+")")
	}
	partial.Query, partial.Finish = query, &f
	return partial
}

// shippedIndex returns which of the partial's outputs n is, or -1.
func shippedIndex(n *pg.Node, width int) int {
	for i := range width {
		if sql.Equal(n, shippedColumn(i)) {
			return i
		}
	}
	return -1
}

// fold returns the merge as a Fold, or nil if it is more than that.
func (s *splitter) fold(in *Input) *Fold {
	m := s.merge
	if s.finished || !s.q.Aggregated || s.layout.wholeGroups(s.tree, s.q) || s.regroup != nil ||
		m.HavingClause != nil || len(m.DistinctClause) > 0 || len(m.TargetList) == 0 || s.err != nil {
		return nil
	}
	f := &Fold{Input: in, Ops: make([]Op, len(in.Columns))}
	for _, n := range m.GroupClause {
		i := shippedIndex(n, len(in.Columns))
		if i < 0 || !equalAsBytes(in.Columns[i]) {
			return nil
		}
		f.Ops[i] = Grouped
	}
	for _, n := range m.TargetList {
		if !s.addTerm(f, n.GetResTarget().Val) {
			return nil
		}
	}
	var ok bool
	f.Finish, ok = s.finishing(func(key *pg.Node) (int, catalog.Column) {
		i := len(f.Terms)
		if position := key.GetAConst().GetIval(); position != nil {
			i = int(position.Ival) - 1
		} else if !s.addTerm(f, key) {
			return 0, catalog.Column{}
		}
		return i, f.column(f.Terms[i])
	})
	if !ok {
		return nil
	}
	return f
}

// equalAsBytes reports whether a column's equal values have equal bytes, which Go can also print.
func equalAsBytes(c catalog.Column) bool {
	return c.Type.Binary && !c.Nondeterministic && (sameHash(c.Type, int8Type) || catalog.IsText(c.Type.Base))
}

func (s *splitter) addTerm(f *Fold, value *pg.Node) bool {
	var used []int
	sql.Walk(value, func(n *pg.Node) bool {
		if n.GetColumnRef() != nil {
			used = append(used, shippedIndex(n, len(f.Ops)))
		}
		return true
	})
	if len(used) == 0 || slices.Contains(used, -1) {
		return false
	}
	i, divisor := used[0], used[len(used)-1]
	c, column := f.Input.Columns[i], shippedColumn(i)
	whole, summable := c.Type.Binary && sameHash(c.Type, int8Type), c.Type.OID == pgtype.Int8OID || c.Type.OID == pgtype.NumericOID
	is := func(form *pg.Node) bool { return sql.Equal(value, form) }
	term, ok := Term{Column: i}, false
	switch {
	case is(column):
		ok = f.Ops[i] == Grouped
	case whole && is(expr("pg_catalog.min($1)", column)):
		ok = f.combine(i, Min)
	case whole && is(expr("pg_catalog.max($1)", column)):
		ok = f.combine(i, Max)
	// No count is NULL, so their sum is not.
	case c.Type.OID == pgtype.Int8OID && is(count(column)), summable && is(s.cast(expr(combinedSums, column), c.Type.Bare)):
		ok = f.combine(i, Sum)
	case summable && f.Input.Columns[divisor].Type.OID == pgtype.Int8OID && is(expr(combinedMeans, column, shippedColumn(divisor))):
		term, ok = Term{Column: i, Divisor: divisor, Divided: true}, f.combine(i, Sum) && f.combine(divisor, Sum)
	}
	f.Terms = append(f.Terms, term)
	return ok
}

// combine gives a column its operation, unless it has another.
func (f *Fold) combine(column int, op Op) bool {
	f.Ops[column] = cmp.Or(f.Ops[column], op)
	return f.Ops[column] == op
}
