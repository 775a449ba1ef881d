package exec

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/plan"
	"sherd/internal/wire"
)

// compareRows orders two rows as PostgreSQL would. A nil value is NULL.
func compareRows(order []plan.SortKey, a, b [][]byte) int {
	for _, key := range order {
		x, y := a[key.Column], b[key.Column]
		switch {
		case x == nil && y == nil:
			continue
		case x == nil && key.NullsFirst, y == nil && !key.NullsFirst:
			return -1
		case x == nil, y == nil:
			return 1
		case key.Descending:
			x, y = y, x
		}
		if c := compareValues(key.Type, x, y); c != 0 {
			return c
		}
	}
	return 0
}

func compareValues(oid uint32, a, b []byte) int {
	switch oid {
	case pgtype.UUIDOID, pgtype.TextOID, pgtype.VarcharOID:
		return bytes.Compare(a, b)
	case pgtype.NumericOID:
		return compareNumerics(a, b)
	}
	return cmp.Compare(integer(a), integer(b))
}

// integer reads a signed, big-endian number of up to 8 bytes. Dates and times are such numbers too.
func integer(value []byte) int64 {
	n := int64(int8(value[0]))
	for _, b := range value[1:] {
		n = n<<8 | int64(b)
	}
	return n
}

// window returns the positions of the first row that a Finish keeps, and of the first
// after them. It fails if PostgreSQL must judge the values, or the order of text in the client's encoding.
func (x *run) window(f *plan.Finish) (from, to int64, ok bool) {
	if x.Charset != "" && slices.ContainsFunc(f.Order, func(key plan.SortKey) bool { return catalog.IsText(key.Type) }) {
		return 0, 0, false
	}
	from, ok = x.rowCount(f.Offset, 0)
	count, counted := x.rowCount(f.Limit, math.MaxInt64)
	return from, from + min(count, math.MaxInt64-from), ok && counted
}

func (x *run) isVoid(v plan.Void) bool {
	a, okA := x.rowCount(v.A, -1)
	b, okB := x.rowCount(v.B, -1)
	return okA && okB && min(a, b) >= 0 && (a == b) == v.IfEqual
}

func (x *run) rowCount(v plan.Value, otherwise int64) (int64, bool) {
	value, format := x.value(v)
	switch {
	case value == nil:
		return otherwise, true
	case format == wire.Text:
		n, err := strconv.ParseInt(string(value), 10, 64)
		return n, err == nil && n >= 0
	case len(value) != 2 && len(value) != 4 && len(value) != 8:
		return 0, false
	}
	return integer(value), integer(value) >= 0
}
