package exec

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/plan"
	"sherd/internal/wire"
)

// foldMain answers the statement without its main task, if it can.
func (x *run) foldMain(f *plan.Fold, sink Sink) (result Result, done bool, err error) {
	if err := x.inputs([]*plan.Input{f.Input}); err != nil {
		return result, false, err
	}
	start := time.Now()
	rows, ok := x.fold(f)
	if !ok {
		return result, false, nil
	}
	if x.explain != nil {
		x.explainFold(len(rows), time.Since(start))
	}
	if x.answered = true; x.args.Describe {
		sink.Describe(x.variant.description.RowBody)
	}
	result, err = x.sendFolded(f, rows, sink)
	return result, true, err
}

// fold computes a merge here, and returns the rows of its result in binary format. It
// fails if a node must do it: the groups are many, or there is an error to raise.
func (x *run) fold(f *plan.Fold) (rows [][][]byte, ok bool) {
	from, to, ok := x.window(&f.Finish)
	t := x.tables[f.Input]
	p := t.part(everyNode)
	if !ok || t.failure != nil || len(p.chunks) > 0 || p.rows == 0 && !slices.Contains(f.Ops, plan.Grouped) {
		return nil, false
	}
	groups, ok := combine(f, p)
	if !ok {
		return nil, false
	}
	rows = groups.first(to, f)
	return rows[min(from, int64(len(rows))):], true
}

// folded holds a row for each group, with a cell for each column of the input. It has no pointer to a value, so the collector has little to do.
type folded struct {
	width int
	cells []cell
	data  []byte
}

// A cell is where a value lies in data. It is NULL if it ends at 0.
type cell struct{ start, end int32 }

func (f *folded) value(c cell) []byte {
	if c.end == 0 {
		return nil
	}
	return f.data[c.start:c.end]
}

func (f *folded) keep(value []byte) cell {
	f.data = append(f.data, value...)
	return cell{int32(len(f.data) - len(value)), int32(len(f.data))}
}

// combine puts a part's rows into groups, or fails if a node must compute a sum.
func combine(f *plan.Fold, p *part) (groups *folded, ok bool) {
	groups = &folded{width: len(f.Ops), cells: make([]cell, 0, p.rows*len(f.Ops)), data: make([]byte, 1, 1+p.size)}
	var (
		columns = slices.Clone(p.open)
		values  = make([][]byte, len(columns))
		known   = make(map[string]int, p.rows/2)
		key     []byte
	)
	for range p.rows {
		key = key[:0]
		for i, column := range columns {
			size := int(int32(binary.BigEndian.Uint32(column)))
			end := 4 + max(size, 0)
			if values[i], columns[i] = column[4:end], column[end:]; size < 0 {
				values[i] = nil
			}
			if f.Ops[i] == plan.Grouped {
				key = append(key, column[:end]...)
			}
		}
		first, ok := known[string(key)]
		if !ok {
			first, known[string(key)] = len(groups.cells), len(groups.cells)
			groups.cells = groups.cells[:first+groups.width]
		}
		for i, op := range f.Ops {
			switch c, value := &groups.cells[first+i], values[i]; {
			case value == nil || op == plan.Unused:
			case f.Input.Columns[i].Type.Base == pgtype.NumericOID:
				if !groups.addNumeric(c, value) {
					return nil, false
				}
			case c.end == 0:
				*c = groups.keep(value)
			case op != plan.Grouped && !accumulate(op, groups.value(*c), value):
				return nil, false
			}
		}
	}
	return groups, true
}

// addNumeric adds value to a cell, and reports whether it is an ordinary one.
func (f *folded) addNumeric(c *cell, value []byte) bool {
	if !isOrdinary(value) {
		return false
	}
	if c.end != 0 {
		value = readNumeric(f.value(*c)).plus(readNumeric(value)).binary()
	}
	*c = f.keep(value)
	return true
}

// accumulate takes an integer value into total, and reports whether the result fits.
func accumulate(op plan.Op, total, value []byte) bool {
	a, b := integer(total), integer(value)
	if op == plan.Sum {
		binary.BigEndian.PutUint64(total, uint64(a+b))
		return (a+b < a) == (b < 0)
	}
	if (op == plan.Min) == (b < a) {
		copy(total, value)
	}
	return true
}

// term computes a column of a group's result.
func (f *folded) term(fold *plan.Fold, t plan.Term, cells []cell) []byte {
	value := f.value(cells[t.Column])
	if !t.Divided || value == nil {
		return value
	}
	divisor := f.value(cells[t.Divisor])
	switch {
	case divisor == nil || integer(divisor) == 0:
		return nil
	case fold.Input.Columns[t.Column].Type.Base == pgtype.NumericOID:
		return readNumeric(value).over(integer(divisor)).binary()
	}
	return wholeNumeric(integer(value)).over(integer(divisor)).binary()
}

// first returns the first count rows of the result, in order.
func (f *folded) first(count int64, fold *plan.Fold) (rows [][][]byte) {
	const few = 256
	order := fold.Order
	// The nodes answer in any order. Ties are broken so that pages of one result do not overlap.
	compare := func(a, b [][]byte) int {
		if c := compareRows(order, a, b); c != 0 {
			return c
		}
		return slices.CompareFunc(a, b, bytes.Compare)
	}
	row := make([][]byte, len(fold.Terms))
	for cells := range slices.Chunk(f.cells, f.width) {
		for i, t := range fold.Terms {
			row[i] = f.term(fold, t, cells)
		}
		if n := len(rows); count > few {
			rows = append(rows, slices.Clone(row))
		} else if int64(n) < count || n > 0 && compare(row, rows[n-1]) < 0 {
			i, _ := slices.BinarySearchFunc(rows, row, compare)
			rows = slices.Insert(rows, i, slices.Clone(row))[:min(int64(n+1), count)]
		}
	}
	if count > few && (len(order) > 0 || count < math.MaxInt64) {
		slices.SortFunc(rows, compare)
	}
	return rows[:min(count, int64(len(rows)))]
}

// sendFolded passes the result of fold to sink, in the client's formats.
func (x *run) sendFolded(f *plan.Fold, rows [][][]byte, sink Sink) (Result, error) {
	var body, text []byte
	for _, row := range rows {
		body = binary.BigEndian.AppendUint16(body[:0], uint16(f.Width))
		for i, value := range row[:f.Width] {
			switch oid := f.Type(i); {
			case value == nil || catalog.IsText(oid) || x.args.ResultFormats.At(i) != wire.Text:
			case oid == pgtype.NumericOID:
				value = readNumeric(value).text()
			default:
				text = strconv.AppendInt(text[:0], integer(value), 10)
				value = text
			}
			body = wire.AppendValue(body, value)
		}
		if err := sink.Row(body); err != nil {
			return Result{}, err
		}
	}
	return Result{Verb: "SELECT", Count: int64(len(rows))}, nil
}
