package shard

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Range is the hashes from Min to Max, both included.
type Range struct{ Min, Max int32 }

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
