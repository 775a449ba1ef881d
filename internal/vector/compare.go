package vector

import (
	"bytes"
	"cmp"
	"math"
	"slices"
)

func (b *batch) compare(e *Expr) Vector {
	left, right := e.Args[0], e.Args[1]
	outcomes := int64(e.Index)
	accept := func(order int) int64 { return outcomes >> (order + 1) & 1 }
	out := b.Ints(b.rows)
	if isString(left.Type) {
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
	x, anyNull, empty := b.eval(e.Args[0]), false, true
	numbers, texts := []int64{}, map[string]bool{}
	for _, arg := range e.Args[1:] {
		list := b.constants[arg.Index]
		if x.High != nil || isString(arg.Type) != (x.Dict != nil) {
			return b.fail(ErrInexact)
		}
		for i, n := range list.Ints {
			var fits bool
			scale := list.Scale
			switch {
			case list.IsNull(i):
				anyNull = true
				continue
			case x.Dict != nil:
				texts[string(list.Dict.At(n))] = true
				continue
			case list.Dict != nil:
				if n, scale, fits = readNumeric(list.Dict.At(n)); !fits {
					return b.fail(ErrInexact)
				}
			}
			if n, fits = rescale(n, scale, x.Scale); fits {
				numbers = append(numbers, n)
			}
		}
		empty = empty && len(list.Ints) == 0
	}
	if empty { // not even NULL may be in an empty list
		return boolean(Fill(b.Ints(b.rows), 0), nil)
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
