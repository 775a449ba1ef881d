package vector

import (
	"math"
	"math/bits"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
)

// Term is a column of a grouped Program's result.
type Term struct {
	Func Func
	// Arg is nil for count(*).
	Arg *Expr
}

// Func says what a Term makes of a group.
type Func uint8

// The functions. A Program has at most one CountDistinct.
const (
	Key Func = iota
	Count
	CountDistinct
	Sum
	Min
	Max
)

// A group has a state for each aggregate, which is all zeros until it meets a value. That of a count is one word. The others have a word that is
// odd from then on, and then the sum or the extreme. The first word of a sum of integers also holds its upper half.
func (t *Term) width() int {
	switch t.Func {
	case Key:
		return 0
	case Count, CountDistinct:
		return 1
	default:
		return 2
	}
}

func (t *Term) isFloat() bool { return t.Arg != nil && t.Arg.Type == pgtype.Float8OID }

// update takes each row's value into the state that starts at its entry of starts.
func (t *Term) update(states, starts []int64, v Vector) {
	switch {
	case t.Func == Count && v.Nulls == nil:
		for _, start := range starts {
			states[start]++
		}
	case t.Func == Count:
		for i, start := range starts {
			states[start] += bit(!v.Nulls[i])
		}
	case t.Func == Sum && !t.isFloat():
		for i, n := range v.Ints {
			if !v.IsNull(i) {
				addWide((*[2]int64)(states[starts[i]:]), n>>63, n)
			}
		}
	default:
		for i, start := range starts {
			if !v.IsNull(i) {
				t.take(states[start:start+2], v.Ints[i])
			}
		}
	}
}

// updateOne is update for rows that all belong to one group.
func (t *Term) updateOne(state []int64, rows int, v Vector) {
	switch {
	case t.Func == Count:
		for _, null := range v.Nulls {
			rows -= int(bit(null))
		}
		state[0] += int64(rows)
	case v.allNull():
	case t.Func == Sum && !t.isFloat():
		var upper, lower int64 // the halves of a batch's values cannot overflow
		for i, n := range v.Ints {
			n &= bit(v.IsNull(i)) - 1
			upper, lower = upper+n>>32, lower+n&math.MaxUint32
		}
		addWide((*[2]int64)(state), upper>>32, upper<<32)
		addWide((*[2]int64)(state), 0, lower)
	case t.Func == Min && !t.isFloat() && v.Nulls == nil:
		t.take(state, slices.Min(v.Ints))
	case t.Func == Max && !t.isFloat() && v.Nulls == nil:
		t.take(state, slices.Max(v.Ints))
	default:
		for i, n := range v.Ints {
			if !v.IsNull(i) {
				t.take(state, n)
			}
		}
	}
}

func addWide(state *[2]int64, high, low int64) {
	sum, carry := bits.Add64(uint64(state[1]), uint64(low), 0)
	state[0], state[1] = (state[0]+(high+int64(carry))<<1)|1, int64(sum)
}

// take adds a value to a sum of floats, or to an extreme.
func (t *Term) take(state []int64, value int64) {
	old, given := state[1], value
	if t.Func != Sum && t.isFloat() {
		old, given = floatRank(old), floatRank(given)
	}
	switch {
	case state[0] == 0, t.Func == Min && given <= old, t.Func == Max && given >= old:
		state[0], state[1] = 1, value
	case t.Func == Sum:
		state[1] = int64(math.Float64bits(math.Float64frombits(uint64(old)) + math.Float64frombits(uint64(value))))
	}
}

// merge takes another state, which has met a value.
func (t *Term) merge(state, other []int64) {
	switch {
	case t.Func == Count || t.Func == CountDistinct:
		state[0] += other[0]
	case t.Func == Sum && !t.isFloat():
		addWide((*[2]int64)(state), other[0]>>1, other[1])
	default:
		t.take(state, other[1])
	}
}

// readResults fills v with the aggregate of each group, whose state is at offset.
func (t *Term) readResults(v *Vector, g *groups, offset int, scratch *Scratch) error {
	high, wide, words := scratch.Ints(g.count), false, g.words
	if t.width() == 1 {
		v.Nulls = nil
	}
	for i := range v.Ints {
		var state []int64
		_, state, words = cutGroup(words, g.stride)
		if state = state[offset:]; v.Nulls == nil {
			v.Ints[i] = state[0]
			continue
		}
		v.Nulls[i], v.Ints[i], high[i] = state[0] == 0, state[1], state[0]>>1
		if f := math.Float64frombits(uint64(state[1])); t.Func == Sum && t.isFloat() && (math.IsInf(f, 0) || math.IsNaN(f)) {
			return ErrInexact // it may have overflowed, which is an error
		}
		wide = wide || t.Func == Sum && !t.isFloat() && high[i] != state[1]>>63
	}
	if wide {
		v.High = high
	}
	return nil
}
