package vector

import (
	"math"
	"math/bits"

	"github.com/jackc/pgx/v5/pgtype"
)

// An operation on integers is tried on the bounds of its operands. If those do not overflow, no row does.

func (b *batch) arithmetic(e *Expr) Vector {
	x, y := b.number(e.Args[0]), b.number(e.Args[1])
	if e.Op == Add || e.Op == Subtract {
		x, y = b.align(x, y)
	}
	out := Vector{Ints: b.Ints(b.rows), Nulls: b.eitherNull(x, y), Scale: x.Scale}
	others := y.Ints[:len(x.Ints)]
	var fits bool
	switch e.Op {
	case Add:
		out.Min, out.Max, fits = corners(x, y, add)
		for i, n := range x.Ints {
			out.Ints[i] = n + others[i]
		}
	case Subtract:
		out.Min, out.Max, fits = corners(x, y, func(a, b int64) (int64, bool) { return a - b, (a-b < a) == (b > 0) })
		for i, n := range x.Ints {
			out.Ints[i] = n - others[i]
		}
	case Multiply:
		out.Min, out.Max, fits = corners(x, y, multiply)
		out.Scale += y.Scale
		for i, n := range x.Ints {
			out.Ints[i] = n * others[i]
		}
	default:
		fits = x.Min > math.MinInt64 && divide(&out, x.Ints, others, e.Op == Modulo)
	}
	if !fits || out.Scale > maxScale {
		return b.fail(ErrInexact)
	}
	return b.within(out, e.Type)
}

func add(a, b int64) (int64, bool) { return a + b, (a+b < a) == (b < 0) }

func multiply(a, b int64) (int64, bool) {
	high, low := bits.Mul64(uint64(a), uint64(b))
	high -= uint64(a>>63&b) + uint64(b>>63&a)
	return int64(low), int64(high) == int64(low)>>63
}

// rescale reports false if no number of the other scale equals n.
func rescale(n int64, from, to int) (int64, bool) {
	if from > to {
		return n / powersOfTen[from-to], n%powersOfTen[from-to] == 0
	}
	return multiply(n, powersOfTen[to-from])
}

// corners returns the bounds of an operation's results.
func corners(x, y Vector, op func(a, b int64) (int64, bool)) (low, high int64, fits bool) {
	low, high = math.MaxInt64, math.MinInt64
	for _, pair := range [...][2]int64{{x.Min, y.Min}, {x.Min, y.Max}, {x.Max, y.Min}, {x.Max, y.Max}} {
		n, ok := op(pair[0], pair[1])
		if !ok {
			return 0, 0, false
		}
		low, high = min(low, n), max(high, n)
	}
	return low, high, true
}

// divide reports whether it has met no zero.
func divide(out *Vector, dividends, divisors []int64, remainder bool) bool {
	for i, n := range dividends {
		switch divisor := divisors[i]; {
		case out.IsNull(i):
		case divisor == 0:
			return false
		case remainder:
			out.Ints[i] = n % divisor
		default:
			out.Ints[i] = n / divisor
		}
	}
	out.Measure()
	return true
}

// within checks that v, which is new, fits an integer type.
func (b *batch) within(v Vector, oid uint32) Vector {
	if oid != pgtype.Int2OID && oid != pgtype.Int4OID {
		return v
	}
	limit := int64(1) << (8*widths[oid] - 1)
	if v.Min < -limit || v.Max >= limit {
		v.Measure()
	}
	if v.Min < -limit || v.Max >= limit {
		return b.fail(ErrInexact)
	}
	return v
}

// align gives two numbers the greater of their scales.
func (b *batch) align(x, y Vector) (_, _ Vector) {
	if x.Scale < y.Scale {
		x, x.Scale = b.times(x, powersOfTen[y.Scale-x.Scale]), y.Scale
	} else if y.Scale < x.Scale {
		y, y.Scale = b.times(y, powersOfTen[x.Scale-y.Scale]), x.Scale
	}
	return x, y
}

func (b *batch) times(v Vector, factor int64) Vector {
	low, high, fits := corners(v, Vector{Min: factor, Max: factor}, multiply)
	if !fits {
		return b.fail(ErrInexact)
	}
	out := Vector{Ints: b.Ints(b.rows), Min: low, Max: high, Nulls: v.Nulls}
	for i, n := range v.Ints {
		out.Ints[i] = n * factor
	}
	return out
}

// mapInts applies f to every row, whether or not it is NULL.
func (b *batch) mapInts(v Vector, f func(int64) int64) Vector {
	out := Vector{Ints: b.Ints(b.rows), Nulls: v.Nulls}
	for i, n := range v.Ints {
		out.Ints[i] = f(n)
	}
	out.Measure()
	return out
}

func (b *batch) cast(v Vector, from, to uint32) Vector {
	switch {
	case to == pgtype.Float8OID && from == pgtype.Float4OID:
		return b.mapInts(v, func(n int64) int64 { return int64(math.Float64bits(float64(math.Float32frombits(uint32(n))))) })
	case to == pgtype.Float8OID:
		return b.mapInts(v, func(n int64) int64 { return int64(math.Float64bits(float64(n))) })
	case from == pgtype.DateOID:
		return b.times(v, microsPerDay)
	case to == pgtype.DateOID && (v.Min == math.MinInt64 || v.Max == math.MaxInt64):
		return b.fail(ErrInexact)
	case to == pgtype.DateOID:
		return b.mapInts(v, func(n int64) int64 { return floorDivide(n, microsPerDay) })
	case widths[to] > 0 && widths[to] < widths[from]:
		return b.within(b.mapInts(v, func(n int64) int64 { return n }), to)
	}
	return v
}

// ordered turns the bits of a float8 into an integer that sorts as PostgreSQL sorts floats. It leaves other types alone.
func (b *batch) ordered(v Vector, oid uint32) Vector {
	if oid != pgtype.Float8OID {
		return v
	}
	return b.mapInts(v, floatRank)
}

func floatRank(n int64) int64 {
	switch f := math.Float64frombits(uint64(n)); {
	case math.IsNaN(f):
		return math.MaxInt64
	case n < 0:
		return -(n & math.MaxInt64)
	}
	return n
}
