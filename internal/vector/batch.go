package vector

import (
	"cmp"
	"slices"
)

// Source is some rows, whose columns are read as they are needed.
type Source struct {
	Rows   int
	Column func(i int, scratch *Scratch) (Vector, error)
}

// Loaded returns the Source of columns that are at hand.
func Loaded(rows int, columns []Vector) Source {
	return Source{rows, func(i int, _ *Scratch) (Vector, error) { return columns[i], nil }}
}

// batch is the rows of a Source that have passed the conditions so far. It keeps its first failure, after which results mean nothing.
type batch struct {
	Scratch
	source    Source
	constants []Vector
	rows      int
	// picked has the positions of those rows in the Source. It is nil for all.
	picked          []int64
	whole, narrowed map[int]Vector
	err             error
}

func (b *batch) start(source Source) {
	if b.whole == nil {
		b.whole, b.narrowed = map[int]Vector{}, map[int]Vector{}
	}
	b.Reset()
	clear(b.whole)
	clear(b.narrowed)
	b.source, b.rows, b.picked, b.err = source, source.Rows, nil, nil
}

// fail returns a stand-in that any operator can take.
func (b *batch) fail(err error) Vector {
	b.err = cmp.Or(b.err, err)
	return b.repeat(Vector{Ints: []int64{0}, Nulls: []bool{true}})
}

func (b *batch) column(i int) Vector {
	v, known := b.whole[i]
	if !known {
		var err error
		if v, err = b.source.Column(i, &b.Scratch); err != nil {
			return b.fail(err)
		}
		b.whole[i] = v
	}
	if b.picked == nil {
		return v
	}
	if _, known := b.narrowed[i]; !known {
		b.narrowed[i] = v.Pick(b.picked, &b.Scratch)
	}
	return b.narrowed[i]
}

// Pick returns the rows at these positions.
func (v Vector) Pick(positions []int64, scratch *Scratch) Vector {
	v.Ints = gather(scratch.Ints(len(positions)), v.Ints, positions)
	if v.Nulls != nil {
		v.Nulls = gather(scratch.Flags(len(positions)), v.Nulls, positions)
	}
	if v.High != nil {
		v.High = gather(scratch.Ints(len(positions)), v.High, positions)
	}
	return v
}

func gather[T any](dst, values []T, positions []int64) []T {
	for i, position := range positions {
		dst[i] = values[position]
	}
	return dst
}

// repeat gives each row the one value of v.
func (b *batch) repeat(v Vector) Vector {
	v.Ints = Fill(b.Ints(b.rows), v.Ints[0])
	if v.Nulls != nil {
		v.Nulls = Fill(b.Flags(b.rows), true)
	}
	return v
}

// Fill sets every element of dst, and returns it.
func Fill[T any](dst []T, value T) []T {
	if len(dst) > 0 {
		dst[0] = value
	}
	for done := 1; done < len(dst); done *= 2 {
		copy(dst[done:], dst[:done])
	}
	return dst
}

// filter keeps the rows for which all conditions are true. If it cannot evaluate one, it goes on without it.
func (b *batch) filter(conditions []*Expr) (exact bool) {
	exact = true
	for _, condition := range conditions {
		if b.rows == 0 || b.err != nil {
			break
		}
		if v := b.eval(condition); b.err == nil {
			b.keep(v)
		} else if b.err == ErrInexact { //nolint:errorlint // it is never wrapped
			b.err, exact = nil, false
		}
	}
	return exact
}

func (b *batch) keep(condition Vector) {
	passing, count := b.Ints(b.rows+1), int64(0)
	for i, truth := range b.truths(condition) {
		passing[count] = int64(i)
		count += truth
	}
	if int(count) == b.rows {
		return
	}
	if passing = passing[:count]; b.picked != nil {
		gather(passing, b.picked, passing)
	}
	b.picked, b.rows = passing, len(passing)
	clear(b.narrowed)
}

// truths returns 1 where a Boolean is true, and 0 where it is false or NULL.
func (b *batch) truths(v Vector) []int64 {
	if v.Nulls == nil {
		return v.Ints
	}
	out := b.Ints(b.rows)
	for i, null := range v.Nulls {
		out[i] = v.Ints[i] &^ bit(null)
	}
	return out
}

// eitherNull returns the Nulls of a strict operator's result.
func (b *batch) eitherNull(x, y Vector) []bool {
	if x.Nulls == nil {
		return y.Nulls
	} else if y.Nulls == nil {
		return x.Nulls
	}
	nulls := b.Flags(b.rows)
	for i := range nulls {
		nulls[i] = x.Nulls[i] || y.Nulls[i]
	}
	return nulls
}

func bit(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

// Matches returns the positions of the rows that may meet all conditions.
func Matches(source Source, conditions []*Expr, constants []Vector) ([]int64, error) {
	b := batch{constants: constants}
	b.start(source)
	if b.filter(conditions); b.picked != nil {
		return slices.Clone(b.picked), b.err
	}
	all := make([]int64, source.Rows)
	for i := range all {
		all[i] = int64(i)
	}
	return all, b.err
}
