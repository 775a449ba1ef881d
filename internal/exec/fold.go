package exec

import (
	"encoding/binary"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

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
	if !ok || t.failure != nil || len(p.chunks) > 0 || p.rows == 0 && len(f.Groups) == 0 {
		return nil, false
	}
	if rows, ok = combine(f, p); !ok {
		return nil, false
	}
	if len(f.Order) > 0 {
		rows = firstInOrder(rows, to, f.Order)
	}
	return rows[min(from, int64(len(rows))):min(to, int64(len(rows)))], true
}

// combine returns a row for each group, or fails if a sum overflows.
func combine(f *plan.Fold, p *part) (rows [][][]byte, ok bool) {
	var (
		columns = slices.Clone(p.open)
		values  = make([][]byte, len(columns))
		groups  = make(map[string]int, p.rows/2)
		cells   = make([][]byte, 0, p.rows/2*len(f.Terms))
		totals  []byte // what the cells of aggregates are cut from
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
			if slices.Contains(f.Groups, i) {
				key = append(key, column[:end]...)
			}
		}
		first, known := groups[string(key)]
		if !known {
			first, groups[string(key)] = len(cells), len(cells)
			cells = append(cells, make([][]byte, len(f.Terms))...)
		}
		for i, term := range f.Terms {
			switch cell, value := &cells[first+i], values[term.Column]; {
			case value == nil, term.Op == plan.Grouped && known:
			case term.Op == plan.Grouped:
				*cell = value
			case *cell == nil:
				totals = append(totals, value...)
				*cell = totals[len(totals)-len(value):]
			case !accumulate(term.Op, *cell, value):
				return nil, false
			}
		}
	}
	return slices.Collect(slices.Chunk(cells, len(f.Terms))), true
}

// accumulate takes value into total, and reports whether the result fits.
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

// firstInOrder sorts rows, and may drop any after the first count.
func firstInOrder(rows [][][]byte, count int64, order []plan.SortKey) [][][]byte {
	compare := func(a, b [][]byte) int { return compareRows(order, a, b) }
	const few = 256
	if count > few {
		slices.SortFunc(rows, compare)
		return rows
	}
	var best [][][]byte
	for _, row := range rows {
		if n := len(best); int64(n) < count || n > 0 && compare(row, best[n-1]) < 0 {
			i, _ := slices.BinarySearchFunc(best, row, compare)
			best = slices.Insert(best, i, row)[:min(int64(n+1), count)]
		}
	}
	return best
}

// sendFolded passes the result of fold to sink, in the client's formats.
func (x *run) sendFolded(f *plan.Fold, rows [][][]byte, sink Sink) (Result, error) {
	var body, text []byte
	for _, row := range rows {
		body = binary.BigEndian.AppendUint16(body[:0], uint16(f.Width))
		for i, value := range row[:f.Width] {
			oid := f.Input.Columns[f.Terms[i].Column].Type.Base
			if value != nil && oid != pgtype.TextOID && oid != pgtype.VarcharOID && x.args.ResultFormats.At(i) == wire.Text {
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
