package vector

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
)

// SortKey is a column of a Program's result that PostgreSQL will sort by.
type SortKey struct {
	Column                 int
	Descending, NullsFirst bool
}

// top keeps the rows that may be among the first of a sorted result.
type top struct {
	rows []ranked
	// bar is the last of those when they were last cut down, if there were enough.
	bar []cell
}

type ranked struct {
	keys []cell
	body []byte
}

// cell is a value to sort by. A number is high and low, with a scale.
type cell struct {
	null      bool
	high, low int64
	text      []byte
}

func cellOf(v *Vector, i int) cell {
	switch n := v.Ints[i]; {
	case v.IsNull(i):
		return cell{null: true}
	case v.Dict != nil:
		return cell{text: v.Dict.At(n)}
	case v.High != nil:
		return cell{high: v.High[i], low: n}
	default:
		return cell{high: n >> 63, low: n}
	}
}

func (k SortKey) compare(a, b *cell) int {
	if a.null || b.null {
		return int(bit(a.null != k.NullsFirst) - bit(b.null != k.NullsFirst))
	} else if k.Descending {
		a, b = b, a
	}
	if a.high != b.high {
		return cmp.Compare(a.high, b.high)
	} else if a.low != b.low {
		return cmp.Compare(uint64(a.low), uint64(b.low))
	}
	return bytes.Compare(a.text, b.text)
}

func (r *Run) compareRanked(a, b []cell) int {
	for i, key := range r.Order {
		if order := key.compare(&a[i], &b[i]); order != 0 {
			return order
		}
	}
	return 0
}

// sortKey returns a column to sort by, or false if its values cannot be compared with those of other batches.
func (w *Worker) sortKey(i int) (Vector, bool) {
	r := w.run
	v, oid := w.column(r.Order[i].Column), r.Types[r.Order[i].Column]
	if own, scale := int32(v.Scale+1), &r.sortScales[i]; oid == pgtype.NumericOID && !v.allNull() &&
		(v.Dict != nil || !scale.CompareAndSwap(0, own) && scale.Load() != own) {
		return v, false
	}
	return w.ordered(v, oid), w.err == nil
}

// candidates returns 1 for each row whose first sort key is not behind the bar's.
func (w *Worker) candidates(first Vector) Vector {
	by, bar := w.run.Order[0], &w.top.bar[0]
	if first.Dict == nil && first.High == nil && first.Nulls == nil && !bar.null && bar.high == bar.low>>63 {
		if by.Descending {
			return boolean(w.between(first, bar.low, math.MaxInt64), nil)
		}
		return boolean(w.between(first, math.MinInt64, bar.low), nil)
	}
	out := w.Ints(w.rows)
	for row := range out {
		own := cellOf(&first, row)
		out[row] = bit(by.compare(&own, bar) <= 0)
	}
	return boolean(out, nil)
}

// offer adds a row, unless it is behind the bar.
func (t *top) offer(r *Run, keys []Vector, row int, body func() []byte) {
	var few [4]cell
	cells := few[:0]
	for i := range keys {
		cells = append(cells, cellOf(&keys[i], row))
	}
	if t.bar != nil {
		if order := r.compareRanked(cells, t.bar); order > 0 || order == 0 && r.Decisive {
			return
		}
	}
	kept := append([]cell{}, cells...)
	for i := range kept {
		kept[i].text = bytes.Clone(kept[i].text)
	}
	t.rows = append(t.rows, ranked{kept, body()})
}

// cut drops the rows that cannot be among the first.
func (t *top) cut(r *Run) {
	if len(t.rows) <= r.limit {
		return
	}
	slices.SortStableFunc(t.rows, func(a, b ranked) int { return r.compareRanked(a.keys, b.keys) })
	end := r.limit
	t.bar = t.rows[end-1].keys
	for !r.Decisive && end < len(t.rows) && r.compareRanked(t.rows[end].keys, t.bar) == 0 {
		end++
	}
	t.rows = slices.Delete(t.rows, end, len(t.rows))
}

// take empties the top, but leaves its bar.
func (t *top) take() (bodies []byte) {
	for _, row := range t.rows {
		bodies = append(bodies, row.body...)
	}
	t.rows = nil
	return bodies
}
