// Package vector filters, groups and aggregates columns of values, many rows at a time.
//
// It knows only types and operators whose results equal PostgreSQL's. Where a value would need more, such as an
// overflow, a NaN or a division by zero, it gives up with ErrInexact, and the caller has PostgreSQL do the work.
//
// A Program (program.go) runs on several Workers (worker.go). Each evaluates expressions over one batch at a time
// (batch.go, expr.go), and groups rows by itself (groups.go). It sets groups aside by their hash (partitions.go),
// and each part is then merged (merge.go).
package vector

import (
	"errors"
	"slices"
)

// ErrInexact says that the result might not be PostgreSQL's.
var ErrInexact = errors.New("the values are beyond the vector engine")

// Vector is a column's values for some rows. Nothing changes one once it is made.
type Vector struct {
	// Ints holds integers, dates and times as PostgreSQL counts them, the bits of floats,
	// numerics without their point, or else indexes into Dict.
	Ints []int64
	// Min and Max enclose Ints. What it holds for a NULL lies between them too.
	Min, Max int64
	// Nulls is nil if there are none.
	Nulls []bool
	// Dict holds the values of every other type, and numerics that do not fit.
	Dict *Strings
	// Scale is how many digits of a numeric follow its point.
	Scale int
	// High has the upper halves of sums that need 128 bits.
	High []int64
}

// IsNull reports whether row i is NULL.
func (v *Vector) IsNull(i int) bool { return v.Nulls != nil && v.Nulls[i] }

func (v *Vector) allNull() bool { return v.Nulls != nil && !slices.Contains(v.Nulls, false) }

// Measure sets Min and Max by the values that are not NULL, and gives the others Min.
func (v *Vector) Measure() {
	first := 0
	if v.Nulls != nil {
		first = slices.Index(v.Nulls, false)
	}
	if v.Min, v.Max = 0, 0; first < 0 || len(v.Ints) == 0 {
		clear(v.Ints)
		return
	}
	low, high := v.Ints[first], v.Ints[first]
	for i, n := range v.Ints {
		if !v.IsNull(i) {
			low, high = min(low, n), max(high, n)
		}
	}
	for i, null := range v.Nulls {
		if null {
			v.Ints[i] = low
		}
	}
	v.Min, v.Max = low, high
}

// Strings is a list of byte strings.
type Strings struct {
	// Ends has where each ends in Data.
	Ends []uint32
	Data []byte
}

// At returns string i, which is never nil.
func (s *Strings) At(i int64) []byte {
	var start uint32
	if i > 0 {
		start = s.Ends[i-1]
	}
	if start == s.Ends[i] {
		return []byte{}
	}
	return s.Data[start:s.Ends[i]]
}

func (s *Strings) add(value []byte) {
	s.Data = append(s.Data, value...)
	s.Ends = append(s.Ends, uint32(len(s.Data)))
}

// Scratch hands out memory that is reused once Reset is called. The zero value is ready for use.
type Scratch struct {
	ints  shelf[int64]
	flags shelf[bool]
	bytes shelf[byte]
	ends  shelf[uint32]
}

// Ints returns n integers of any value.
func (s *Scratch) Ints(n int) []int64 { return s.ints.take(n) }

// Flags returns n Booleans of any value.
func (s *Scratch) Flags(n int) []bool { return s.flags.take(n) }

// Bytes returns n bytes of any value.
func (s *Scratch) Bytes(n int) []byte { return s.bytes.take(n) }

// Ends returns n offsets of any value.
func (s *Scratch) Ends(n int) []uint32 { return s.ends.take(n) }

// Reset takes back all that has been handed out.
func (s *Scratch) Reset() { s.ints.used, s.flags.used, s.bytes.used, s.ends.used = 0, 0, 0, 0 }

type shelf[T any] struct {
	slices [][]T
	used   int
}

func (s *shelf[T]) take(n int) []T {
	if s.used == len(s.slices) {
		s.slices = append(s.slices, nil)
	}
	if s.used++; cap(s.slices[s.used-1]) < n {
		s.slices[s.used-1] = make([]T, n, n+n/8)
	}
	return s.slices[s.used-1][:n]
}
