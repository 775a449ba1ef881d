package rebalance

import (
	"fmt"
	"slices"
	"strings"

	"sherd/internal/node"
	"sherd/internal/placement"
	"sherd/internal/shard"
)

const (
	// A sample has one row in minStride, or fewer if that would be more than about maxSample.
	minStride, maxSample = 64, 1 << 20
	// typicalRow is in bytes.
	typicalRow = 100
	// minSampled is how many of a sample's rows a slice must have for them to tell its size.
	minSampled = 16
)

// sample is the hashes of some of the rows that were due to leave a source when the job came to it.
// It spares the source reading each slice twice. A slice that it has misjudged overruns, and is cut again by counting.
// If that finds rows which the sample lacks, it is dropped, or every other slice would overrun.
type sample struct {
	hashes []int32 // sorted
	stride int
}

type origin struct{ group, source int32 }

func (m move) origin() origin { return origin{m.Group, m.Source} }

func takeSample(conn *node.Conn, cargo *placement.Cargo, leaving []shard.Range) (*sample, error) {
	size, err := conn.Query("SELECT coalesce(sum(pg_relation_size(t)), 0) FROM unnest($1::regclass[]) t", cargo.Names())
	if err != nil {
		return nil, err
	}
	s := &sample{stride: max(minStride, int(number(size.Rows[0][0])/typicalRow/maxSample))}
	for _, t := range cargo.Tables {
		found, err := conn.Query(fmt.Sprintf("SELECT string_agg((%s)::text, ' ') FROM ONLY %s TABLESAMPLE BERNOULLI (100.0 / %d) WHERE %s",
			t.Hash, t.Name, s.stride, t.Within(leaving...)))
		if err != nil {
			return nil, err
		}
		for hash := range strings.FieldsSeq(found.Value()) {
			s.hashes = append(s.hashes, int32(number([]byte(hash))))
		}
	}
	slices.Sort(s.hashes)
	return s, nil
}

// tells reports whether the sample can size a slice of this many rows. It may be nil.
func (s *sample) tells(rows int) bool { return s != nil && rows >= minSampled*s.stride }

// firstHashes estimates what countHashes finds out.
func (s *sample) firstHashes(r shard.Range, rows int) (met shard.Range, more bool) {
	first, _ := slices.BinarySearch(s.hashes, r.Min)
	last := first + rows/s.stride
	if last >= len(s.hashes) || s.hashes[last] > r.Max {
		return met, false
	}
	return shard.Range{Min: s.hashes[first], Max: s.hashes[last]}, true
}

// misses reports whether r, which is known to have this many rows, has far fewer by the sample. It may be nil.
func (s *sample) misses(r shard.Range, rows int) bool {
	const margin = 4
	if s == nil {
		return false
	}
	_, has := s.firstHashes(r, rows/margin)
	return !has
}
