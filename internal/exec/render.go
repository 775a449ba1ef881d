package exec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/plan"
	"sherd/internal/shard"
	"sherd/internal/sql"
	"sherd/internal/wire"
)

// renderer builds statements in buffers that it reuses.
type renderer struct {
	stmt    node.Statement
	sql     []byte
	types   []uint32
	params  [][]byte
	formats wire.Formats
	values  []byte // of lifted literals
	list    []byte // as packList has made it
	numbers map[plan.Hole]int
	inputs  map[*plan.Input]string
}

func (r *renderer) shrink() {
	if cap(r.sql) > maxScratch || cap(r.values) > maxScratch || cap(r.list) > maxScratch || len(r.params) > maxScratch/64 {
		*r = renderer{}
	}
	clear(r.params)
	r.stmt = node.Statement{}
}

// param adds a parameter and returns its number.
func (r *renderer) param(oid uint32, value []byte, format int16) int {
	r.types, r.params, r.formats = append(r.types, oid), append(r.params, value), append(r.formats, format)
	return len(r.params)
}

// statement fills in a template for node n, with only some of its rows if rows is
// not nil. The result is valid until the next call.
func (x *run) statement(t *plan.Template, rows []plan.Row, n *catalog.Node) (*node.Statement, error) {
	r := &x.render
	if t.AsWritten && rows == nil {
		r.stmt = node.Statement{SQL: x.stmt.Text, ParamTypes: x.stmt.Declared, Params: x.args.Params, ParamFormats: x.args.ParamFormats}
		return &r.stmt, nil
	}
	if x.knownOn != nil && n != nil {
		x.known = x.knownOn[n.ID]
	}
	r.stmt, r.sql, r.types, r.params, r.formats, r.values = node.Statement{}, r.sql[:0], r.types[:0], r.params[:0], r.formats[:0], r.values[:0]
	if t.SQL != "" && rows == nil {
		for _, h := range t.Params {
			x.addParam(h)
		}
		r.stmt.SQL = t.SQL
	} else {
		r.numbers, r.inputs = map[plan.Hole]int{}, nil
		x.writeRows(t, rows, n)
		r.stmt.SQL = string(r.sql)
	}
	const maxParams = 1<<16 - 1
	if len(r.params) > maxParams {
		return nil, pgerr.New(pgerrcode.ProgramLimitExceeded, "the statement needs more than %d parameters on a node", maxParams)
	}
	r.stmt.ParamTypes, r.stmt.Params, r.stmt.ParamFormats = r.types, r.params, r.formats
	return &r.stmt, nil
}

func (x *run) writeRows(t *plan.Template, rows []plan.Row, n *catalog.Node) {
	if rows == nil {
		x.write(t.Pieces, n)
		return
	}
	x.write(t.Pieces[:t.RowsFrom], n)
	for i, row := range rows {
		if i > 0 {
			x.render.sql = append(x.render.sql, ',')
		}
		x.write(t.Pieces[row.From:row.To], n)
	}
	x.write(t.Pieces[t.RowsTo:], n)
}

func (x *run) write(pieces []plan.Piece, n *catalog.Node) {
	r := &x.render
	for _, piece := range pieces {
		r.sql = append(r.sql, piece.Text...)
		switch h := piece.Hole; h.Kind {
		case plan.NoHole:
		case plan.LiteralHole:
			r.sql = append(r.sql, x.stmt.literal(h.Index)...)
		case plan.InputHole:
			if h.Index > 0 {
				r.sql = append(r.sql, x.lookupSQL(h.Input, h.Index-1, n)...)
			} else {
				r.sql = append(r.sql, x.inputSQL(h.Input, n)...)
			}
		case plan.StagingHole:
			if x.staging == "" {
				r.sql = append(r.sql, h.Table.SQL()...)
			} else {
				r.sql = append(r.sql, x.staging.SQL()...)
			}
		case plan.DrawnTextHole:
			text := "NULL"
			if value, _ := x.value(plan.Value{Source: plan.Drawn, Index: h.Index, Row: h.Row}); value != nil {
				text = sql.QuoteLiteral(x.Charset.Read(string(value)))
			}
			r.sql = append(r.sql, text...)
		default:
			if r.numbers[h] == 0 {
				r.numbers[h] = x.addParam(h)
			}
			r.sql = strconv.AppendInt(append(r.sql, '$'), int64(r.numbers[h]), 10)
		}
	}
}

func (x *run) addParam(h plan.Hole) int {
	r := &x.render
	var value []byte
	format := wire.Text
	switch h.Kind {
	case plan.ParamHole:
		value, format = x.value(plan.Value{Source: plan.Param, Index: h.Index})
	case plan.DrawnHole:
		value, format = x.value(plan.Value{Source: plan.Drawn, Index: h.Index, Row: h.Row})
	case plan.LiftedHole:
		start := len(r.values)
		r.values = x.appendLiteral(r.values, h.Index, h.Negated)
		value = r.values[start:]
	case plan.ListHole:
		value, format = r.list, wire.Binary
	case plan.NowHole:
		value, format = x.clock.value, wire.Binary
	case plan.StatementTimeHole:
		if x.started.IsZero() {
			x.started = x.clock.statementStart(x.Txn)
		}
		value, format = encodeTime(x.started), wire.Binary
	case plan.PortalHole:
		value = strconv.AppendBool(nil, x.portal)
	case plan.TicketHole:
		value = x.ticket(h.Loan)
	case plan.TermsHole:
		value = x.ticket(h.Terms)
	case plan.RequestHole:
		if !x.dry {
			value = []byte(x.request)
		}
	case plan.QueryHole:
		for _, piece := range h.Query.Pieces {
			if value = x.appendEncoded(value, piece.Text); piece.Hole.Kind == plan.LiteralHole {
				value = x.appendEncoded(value, x.stmt.literal(piece.Hole.Index))
			}
		}
	case plan.AnswersHole:
		value = x.known
	default:
		value = x.appendEncoded(nil, string(x.sequences.known()))
	}
	return r.param(h.Type, value, format)
}

// packList makes the array for a template's list, if it has one. It reports false if only a node can tell what a value means.
func (x *run) packList(t *plan.Template) bool {
	i := slices.IndexFunc(t.Params, func(h plan.Hole) bool { return h.List != nil })
	if i < 0 {
		return true
	}
	list, count, ok := t.Params[i].List, 0, true
	array := wire.AppendArrayHeader(x.render.list[:0], list.Element, 0)
	add := func(value []byte, format int16) {
		var fits bool
		start := len(array) + 4
		array, fits = shard.AppendBinary(append(array, 0, 0, 0, 0), list.Element, value, format == wire.Binary)
		binary.BigEndian.PutUint32(array[start-4:], uint32(len(array)-start))
		count, ok = count+1, ok && fits && value != nil
	}
	for _, v := range list.Values {
		if !x.eachMember(v, func(value []byte) { add(value, wire.Text) }) {
			add(x.value(v))
		}
	}
	wire.AppendArrayHeader(array[:0], list.Element, count)
	x.render.list = array
	return ok
}

// clientError makes a node's error read as if the node had run the client's text.
func (x *run) clientError(err error, s *share) error {
	e, ok := errors.AsType[*pgerr.Error](err)
	if !ok || s.query.AsWritten && s.rows == nil {
		return err
	}
	e.Position = 0
	// A literal that is not valid input fails as a parameter instead.
	var number int
	if _, err := fmt.Sscanf(e.Where, "unnamed portal parameter $%d", &number); err == nil && number <= len(s.query.Params) {
		if h := s.query.Params[number-1]; h.Kind == plan.LiftedHole {
			before := x.stmt.Text[:x.stmt.literals[h.Index].Start]
			e.Where, e.Position = "", int32(utf8.RuneCountInString(before)+1)
		}
	}
	return e
}

// withoutPosition drops an error's place in SQL that the client never saw.
func withoutPosition(err error) error {
	if e, ok := errors.AsType[*pgerr.Error](err); ok {
		e.Position = 0
	}
	return err
}
