package shard

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// Range is the hashes from Min to Max, both included.
type Range struct{ Min, Max int32 }

// Split divides all hashes into count ranges of equal width, as Citus does.
// The last range takes the remainder. A count below 1 gives no ranges.
func Split(count int) []Range {
	if count < 1 {
		return nil
	}
	width := (1 << 32) / int64(count)
	ranges := make([]Range, count)
	for i := range ranges {
		start := math.MinInt32 + int64(i)*width
		ranges[i] = Range{int32(start), int32(start + width - 1)}
	}
	ranges[count-1].Max = math.MaxInt32
	return ranges
}

// A Map indexes its ranges by the top bits of the hash.
const (
	bucketBits  = 8
	bucketShift = 32 - bucketBits
	buckets     = 1 << bucketBits
)

// Map finds the range that holds a hash. It is immutable, cheap to copy and
// safe for concurrent use. The zero Map is not usable.
type Map struct {
	maxes []int32
	// Bucket b's hashes lie in the ranges first[b] to first[b+1], both included.
	first *[buckets + 1]int32
}

// NewMap returns the Map of ranges, which must be in ascending order and hold
// every hash exactly once.
func NewMap(ranges []Range) (Map, error) {
	if len(ranges) == 0 {
		return Map{}, errors.New("no hash ranges")
	}
	m := Map{maxes: make([]int32, len(ranges)), first: new([buckets + 1]int32)}
	next := int64(math.MinInt32)
	for i, r := range ranges {
		if int64(r.Min) != next {
			return Map{}, fmt.Errorf("hash range %d starts at %d, but must start at %d", i, r.Min, next)
		}
		if r.Max < r.Min {
			return Map{}, fmt.Errorf("hash range %d ends at %d, before its start at %d", i, r.Max, r.Min)
		}
		m.maxes[i], next = r.Max, int64(r.Max)+1
	}
	if next <= math.MaxInt32 {
		return Map{}, fmt.Errorf("no hash range holds %d to %d", next, math.MaxInt32)
	}
	for b := range buckets {
		i, _ := slices.BinarySearch(m.maxes, int32(b-buckets/2)<<bucketShift)
		m.first[b] = int32(i)
	}
	m.first[buckets] = int32(len(ranges) - 1)
	return m, nil
}

// Find returns the index of the range that holds hash.
func (m Map) Find(hash int32) int {
	b := hash>>bucketShift + buckets/2
	low := m.first[b]
	if hash <= m.maxes[low] {
		return int(low)
	}
	i, _ := slices.BinarySearch(m.maxes[low:m.first[b+1]], hash)
	return int(low) + i
}

// Multirange returns the text, unquoted and in PostgreSQL's canonical form, of
// the int8multirange that holds exactly the hashes in ranges. They may come in
// any order and may overlap.
func Multirange(ranges []Range) string {
	sorted := slices.DeleteFunc(slices.Clone(ranges), func(r Range) bool { return r.Max < r.Min })
	slices.SortFunc(sorted, func(a, b Range) int { return cmp.Compare(a.Min, b.Min) })
	var parts []string
	for i := 0; i < len(sorted); {
		start := int64(sorted[i].Min)
		end := start
		for ; i < len(sorted) && int64(sorted[i].Min) <= end; i++ {
			end = max(end, int64(sorted[i].Max)+1)
		}
		parts = append(parts, fmt.Sprintf("[%d,%d)", start, end))
	}
	return "{" + strings.Join(parts, ",") + "}"
}
