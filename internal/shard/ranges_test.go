package shard

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// split divides all hashes into count ranges of equal width, as Citus does.
func split(count int) []Range {
	width := (1 << 32) / int64(count)
	ranges := make([]Range, count)
	for i := range ranges {
		start := math.MinInt32 + int64(i)*width
		ranges[i] = Range{int32(start), int32(start + width - 1)}
	}
	ranges[count-1].Max = math.MaxInt32
	return ranges
}

func TestKeysFallInTheShardsThatCitusGivesThem(t *testing.T) {
	m, err := NewMap(split(32))
	require.NoError(t, err)
	for key, want := range map[int64]int{0: 13, 1: 1, 2: 24, 3: 15, -1: 18} {
		require.Equal(t, want, m.Find(HashInt(key)))
	}
}

func TestFind(t *testing.T) {
	maps := [][]Range{split(1), split(3), split(256), split(1000), split(64000)}
	r := rand.New(rand.NewPCG(1, 1))
	for range 50 {
		ends := []int32{math.MaxInt32}
		for range r.IntN(300) {
			end := int32(r.Uint32()) >> r.IntN(32) << r.IntN(32)
			ends = append(ends, end, end-1)
		}
		slices.Sort(ends)
		var ranges []Range
		start := int32(math.MinInt32)
		for _, end := range slices.Compact(ends) {
			ranges, start = append(ranges, Range{start, end}), end+1
		}
		maps = append(maps, ranges)
	}
	for _, ranges := range maps {
		m, err := NewMap(ranges)
		require.NoError(t, err)
		for i, rg := range ranges {
			require.Equal(t, [3]int{i, i, i}, [3]int{m.Find(rg.Min), m.Find(int32((int64(rg.Min) + int64(rg.Max)) / 2)), m.Find(rg.Max)})
		}
	}
}

func TestNewMapRefusesBadRanges(t *testing.T) {
	const low, high = math.MinInt32, math.MaxInt32
	for _, ranges := range [][]Range{
		nil, {{low + 1, high}}, {{low, high - 1}}, {{low, 0}, {2, high}}, {{low, 0}, {0, high}},
		{{1, high}, {low, 0}}, {{low, 0}, {1, 0}, {1, high}}, {{low, high}, {low, high}},
	} {
		_, err := NewMap(ranges)
		require.Error(t, err, ranges)
	}
}
