package vector

import (
	"math"
	"math/bits"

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

// A group has a state for each aggregate: how many values it has met, and then their sum in two halves, or their extreme.
func (t Term) width() int {
	switch t.Func {
	case Key:
		return 0
	case Count, CountDistinct:
		return 1
	case Sum:
		return 3
	default:
		return 2
	}
}

func (t Term) isFloat() bool { return t.Arg != nil && t.Arg.Type == pgtype.Float8OID }

// update takes each row's value into the state that starts at its entry of starts.
func (t Term) update(states, starts []int64, v Vector) {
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
		for i, start := range starts {
			if !v.IsNull(i) {
				addWide(states[start:start+3], 1, v.Ints[i], v.Ints[i]>>63)
			}
		}
	default:
		for i, start := range starts {
			if !v.IsNull(i) {
				t.take(states[start:start+2], 1, v.Ints[i])
			}
		}
	}
}

func addWide(state []int64, count, low, high int64) {
	sum, carry := bits.Add64(uint64(state[1]), uint64(low), 0)
	state[0], state[1], state[2] = state[0]+count, int64(sum), state[2]+high+int64(carry)
}

// take adds to a state a sum of floats, or an extreme, that stands for count values.
func (t Term) take(state []int64, count, value int64) {
	old, given := state[1], value
	if t.Func != Sum && t.isFloat() {
		old, given = floatRank(old), floatRank(given)
	}
	switch {
	case state[0] == 0, t.Func == Min && given <= old, t.Func == Max && given >= old:
		state[1] = value
	case t.Func == Sum:
		state[1] = int64(math.Float64bits(math.Float64frombits(uint64(old)) + math.Float64frombits(uint64(value))))
	}
	state[0] += count
}

func (t Term) merge(state, other []int64) {
	switch {
	case t.Func == Key || other[0] == 0:
	case t.Func == Count || t.Func == CountDistinct:
		state[0] += other[0]
	case t.Func == Sum && !t.isFloat():
		addWide(state, other[0], other[1], other[2])
	default:
		t.take(state, other[0], other[1])
	}
}

// result returns the aggregate of each of some groups, whose states lie stride apart.
func (t Term) result(states []int64, groups, stride int) (Vector, error) {
	v := Vector{Ints: make([]int64, groups)}
	if t.width() > 1 {
		v.Nulls = make([]bool, groups)
	}
	high, wide := make([]int64, groups), false
	for i := range groups {
		state := states[i*stride:]
		if t.width() == 1 {
			v.Ints[i] = state[0]
			continue
		}
		v.Nulls[i], v.Ints[i] = state[0] == 0, state[1]
		if f := math.Float64frombits(uint64(state[1])); t.Func == Sum && t.isFloat() && (math.IsInf(f, 0) || math.IsNaN(f)) {
			return v, ErrInexact // it may have overflowed, which is an error
		} else if t.Func == Sum && !t.isFloat() {
			high[i], wide = state[2], wide || state[2] != state[1]>>63
		}
	}
	if v.Measure(); wide {
		v.High = high
	}
	return v, nil
}
