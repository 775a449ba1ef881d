package vector

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
)

// Expr is an expression. Whoever builds one sees to it that its operands have types which its Op takes.
type Expr struct {
	Op Op
	// Type is that of its result.
	Type  uint32
	Args  []*Expr
	Index int
	Unit  string
}

// Op is what an Expr does.
type Op uint8

// The operations.
const (
	Column   Op = iota // number Index of the Source
	Constant           // number Index
	Compare            // true for the outcomes that Index holds
	In                 // the first argument equals some row of the others, which are constants
	Like               // the second argument is a constant
	IsNull
	Not
	And
	Or
	Case // conditions and results in turn, and perhaps a result for the rest
	Add
	Subtract
	Multiply
	Divide
	Modulo
	Cast
	Length    // in characters
	Size      // in bytes
	Substring // from a position, and perhaps so many characters, which are constants
	SplitPart // with a delimiter and a position that are constants
	Extract   // Unit of a date or a timestamp; a second argument is a constant that must name the time zone UTC
	Truncate  // to Unit, with the same arguments
)

// The outcomes of a comparison.
const (
	Less = 1 << iota
	Equal
	Greater
)

func (b *batch) eval(e *Expr) Vector {
	switch e.Op {
	case Column:
		return b.column(e.Index)
	case Constant:
		return b.repeat(b.constants[e.Index])
	case Compare:
		return b.compare(e)
	case In:
		return b.in(e)
	case Like, Length, Size:
		return b.textual(e)
	case Substring, SplitPart:
		return b.excerpt(e)
	case IsNull:
		nulls, out := b.eval(e.Args[0]).Nulls, Fill(b.Ints(b.rows), 0)
		for i, null := range nulls {
			out[i] = bit(null)
		}
		return boolean(out, nil)
	case Not:
		return b.not(b.eval(e.Args[0]))
	case And, Or:
		return b.connect(e)
	case Case:
		return b.choose(e)
	case Cast:
		return b.cast(b.number(e.Args[0]), e.Args[0].Type, e.Type)
	case Extract, Truncate:
		return b.calendar(e)
	default:
		return b.arithmetic(e)
	}
}

// number evaluates an expression whose values must be in Ints.
func (b *batch) number(e *Expr) Vector {
	v := b.eval(e)
	if v.Dict != nil || v.High != nil {
		return b.fail(ErrInexact)
	}
	return v
}

func boolean(values []int64, nulls []bool) Vector { return Vector{Ints: values, Max: 1, Nulls: nulls} }

func (b *batch) not(v Vector) Vector {
	out := b.Ints(b.rows)
	for i, n := range v.Ints {
		out[i] = n ^ 1
	}
	return boolean(out, v.Nulls)
}

// connect is AND or OR. The result is NULL where no argument decides it and one is NULL.
func (b *batch) connect(e *Expr) Vector {
	decided, unknown := Fill(b.Ints(b.rows), 0), Vector{}
	for _, arg := range e.Args {
		v := b.eval(arg)
		if e.Op == And {
			v = b.not(v)
		}
		for i, truth := range b.truths(v) {
			decided[i] |= truth
		}
		unknown.Nulls = b.eitherNull(unknown, v)
	}
	result := boolean(decided, nil)
	if unknown.Nulls != nil {
		result.Nulls = b.Flags(b.rows)
		for i, null := range unknown.Nulls {
			result.Nulls[i] = null && decided[i] == 0
		}
	}
	if e.Op == And {
		return b.not(result)
	}
	return result
}

// choose is CASE. It evaluates every result for every row, so a guarded failure is inexact too.
func (b *batch) choose(e *Expr) Vector {
	out := Vector{Ints: Fill(b.Ints(b.rows), 0), Nulls: Fill(b.Flags(b.rows), true)}
	scaled := false
	for i := (len(e.Args) - 1) &^ 1; i >= 0; i -= 2 {
		result := e.Args[min(i+1, len(e.Args)-1)]
		v := b.eval(result)
		if v.High != nil || v.Dict != nil && len(e.Args) > 2 || scaled && !v.allNull() && v.Scale != out.Scale {
			return b.fail(ErrInexact)
		}
		if out.Dict = v.Dict; !v.allNull() {
			out.Scale, scaled = v.Scale, true
		}
		var when []int64
		if i+1 < len(e.Args) {
			when = b.truths(b.eval(e.Args[i]))
		}
		for row, n := range v.Ints {
			if when == nil || when[row] != 0 {
				out.Ints[row], out.Nulls[row] = n, v.IsNull(row)
			}
		}
	}
	out.Measure()
	return out
}

func (b *batch) compare(e *Expr) Vector {
	left, right := e.Args[0], e.Args[1]
	outcomes := int64(e.Index)
	accept := func(order int) int64 { return outcomes >> (order + 1) & 1 }
	out := b.Ints(b.rows)
	if widths[left.Type] == 0 && left.Type != pgtype.NumericOID {
		x, y := b.eval(left), b.eval(right)
		if b.err != nil {
			return b.fail(b.err)
		} else if right.Op == Constant {
			value := y.Dict.At(0)
			return boolean(b.mapStrings(x, func(s []byte) int64 { return accept(bytes.Compare(s, value)) }), b.eitherNull(x, y))
		}
		for i := range out {
			out[i] = accept(bytes.Compare(x.Dict.At(x.Ints[i]), y.Dict.At(y.Ints[i])))
		}
		return boolean(out, b.eitherNull(x, y))
	}
	x := b.ordered(b.number(left), left.Type)
	if right.Op == Constant && !IsFloat(left.Type) {
		if c := b.constants[right.Index]; c.Dict == nil && c.Nulls == nil && c.Scale == x.Scale {
			return boolean(b.compareWith(x, c.Ints[0], e.Index), x.Nulls)
		}
	}
	x, y := b.align(x, b.ordered(b.number(right), right.Type))
	others := y.Ints[:len(x.Ints)]
	for i, n := range x.Ints {
		out[i] = outcomes >> (bit(n >= others[i]) + bit(n > others[i])) & 1
	}
	return boolean(out, b.eitherNull(x, y))
}

// compareWith returns 1 for each row whose comparison with a number has one of the outcomes.
func (b *batch) compareWith(x Vector, n int64, outcomes int) []int64 {
	if outcomes&Equal == 0 {
		out := b.compareWith(x, n, outcomes^(Less|Equal|Greater))
		for i := range out {
			out[i] ^= 1
		}
		return out
	}
	low, high := n, n
	if outcomes&Less != 0 {
		low = math.MinInt64
	}
	if outcomes&Greater != 0 {
		high = math.MaxInt64
	}
	return b.between(x, low, high)
}

func (b *batch) between(x Vector, low, high int64) []int64 {
	out := b.Ints(len(x.Ints))
	if low <= x.Min && x.Max <= high {
		return Fill(out, 1)
	}
	for i, n := range x.Ints {
		out[i] = bit(uint64(n-low) <= uint64(high-low))
	}
	return out
}

func (b *batch) in(e *Expr) Vector {
	x, anyNull := b.eval(e.Args[0]), false
	numbers, texts := []int64{}, map[string]bool{}
	for _, arg := range e.Args[1:] {
		list := b.constants[arg.Index]
		if (list.Dict == nil) != (x.Dict == nil) || x.High != nil || list.Scale != x.Scale || x.Dict != nil && arg.Type == pgtype.NumericOID {
			return b.fail(ErrInexact)
		}
		for i, n := range list.Ints {
			switch {
			case list.IsNull(i):
				anyNull = true
			case list.Dict != nil:
				texts[string(list.Dict.At(n))] = true
			default:
				numbers = append(numbers, n)
			}
		}
	}
	var out []int64
	if x.Dict != nil {
		out = b.mapStrings(x, func(s []byte) int64 { return bit(texts[string(s)]) })
	} else {
		out = b.among(x, numbers)
	}
	result := boolean(out, x.Nulls)
	if anyNull {
		result.Nulls = b.Flags(b.rows)
		for i, found := range out {
			result.Nulls[i] = found == 0 || x.IsNull(i)
		}
	}
	return result
}

func (b *batch) among(x Vector, numbers []int64) []int64 {
	const few = 8
	out := Fill(b.Ints(b.rows), 0)
	if len(numbers) <= few {
		for _, wanted := range numbers {
			for i, n := range x.Ints {
				out[i] |= bit(n == wanted)
			}
		}
		return out
	}
	slices.SortFunc(numbers, cmp.Compare)
	for i, n := range x.Ints {
		_, found := slices.BinarySearch(numbers, n)
		out[i] = bit(found)
	}
	return out
}
