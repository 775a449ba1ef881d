package shard

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
)

const (
	// BlockMask picks the bits in which the hashes of one block differ.
	BlockMask = 1<<16 - 1
	// Uncovered is the block of the keys that no span covers.
	Uncovered = math.MinInt32
)

// Spans is a range distribution: ranges of a key's values, each with a block of hashes.
// A key's hash is then its span's block, with the low bits of its ordinary hash.
//
// The bounds cut the values into places: 0 is below the first bound, 1 is at it, 2 is
// between it and the second, and so on.
type Spans struct {
	// Blocks has the first hash for each place.
	Blocks []int32
	// Arguments is the SQL for the bounds and the blocks, as sherd.block takes them.
	Arguments string
	// Collation is the key's, as SQL, if it has one.
	Collation string
	// Mask is BlockMask, or 0 if Blocks holds the places themselves.
	Mask int32

	// numbers or texts has the bounds if Go knows their order. Otherwise exact has their places.
	numbers []int64
	texts   [][]byte
	exact   map[string]int
}

// SetBounds takes the text of the sorted bounds, which have type oid. bytewise says that its collation compares bytes.
func (s *Spans) SetBounds(oid uint32, bounds []string, bytewise bool) {
	k := Key{Type: oid, Typmod: -1}
	s.exact = map[string]int{}
	for i, bound := range bounds {
		if n, ok := k.numberText([]byte(bound)); ok {
			s.numbers = append(s.numbers, n)
		} else if text, ok := k.bytesOf([]byte(bound), false); ok && (bytewise || oid == pgtype.UUIDOID) {
			s.texts = append(s.texts, text)
		}
		s.exact[bound] = 2*i + 1
	}
	if len(s.numbers) < len(bounds) {
		s.numbers = nil
	}
	if len(s.texts) < len(bounds) {
		s.texts = nil
	}
}

// Places returns the Spans under which a key's hash is its place. arguments makes its Arguments of its Blocks.
func (s *Spans) Places(arguments func(blocks []int32) string) *Spans {
	places := *s
	places.Blocks, places.Mask = make([]int32, len(s.Blocks)), 0
	for i := range places.Blocks {
		places.Blocks[i] = int32(i)
	}
	places.Arguments = arguments(places.Blocks)
	return &places
}

// spread turns the ordinary hash of a valid value into its hash under k.Spans.
func (k Key) spread(hash int32, v []byte, isBinary bool) (int32, bool) {
	place, ok := k.place(v, isBinary)
	if !ok {
		return 0, false
	}
	return k.Spans.Blocks[place] | hash&k.Spans.Mask, true
}

func (k Key) place(v []byte, isBinary bool) (place int, ok bool) {
	s := k.Spans
	var i int
	var at bool
	if len(s.Blocks) == 1 {
		return 0, true
	} else if s.numbers != nil {
		var n int64
		if isBinary {
			n, ok = k.numberBinary(v)
		} else {
			n, ok = k.numberText(v)
		}
		i, at = slices.BinarySearch(s.numbers, n)
	} else if v, ok = k.bytesOf(v, isBinary); s.texts != nil {
		i, at = slices.BinarySearchFunc(s.texts, v, bytes.Compare)
	} else {
		place, at = s.exact[string(v)]
		return place, ok && at
	}
	if at {
		return 2*i + 1, ok
	}
	return 2 * i, ok
}

// numberText returns an integer that has the order of an integer, a date or a timestamp.
func (k Key) numberText(v []byte) (int64, bool) {
	switch k.Type {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID:
		return readInt(v, math.MaxInt64)
	case pgtype.DateOID:
		return readDate(v)
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		return k.readTimestamp(v)
	}
	return 0, false
}

func (k Key) numberBinary(v []byte) (int64, bool) {
	switch be := binary.BigEndian; {
	case k.Type == pgtype.TimestampOID || k.Type == pgtype.TimestamptzOID:
		return k.roundTimestamp(int64(be.Uint64(v)))
	case len(v) == 2:
		return int64(int16(be.Uint16(v))), true
	case len(v) == 4:
		return int64(int32(be.Uint32(v))), true
	default:
		return int64(be.Uint64(v)), true
	}
}

// bytesOf returns the bytes of a text or a uuid as it is stored.
func (k Key) bytesOf(v []byte, isBinary bool) ([]byte, bool) {
	switch {
	case k.Type == pgtype.UUIDOID && !isBinary:
		id, ok := readUUID(v)
		return id[:], ok
	case k.Type == pgtype.VarcharOID:
		return v, k.Typmod < 0 || !bytes.HasSuffix(v, []byte{' '})
	}
	return v, k.Type == pgtype.UUIDOID || k.Type == pgtype.TextOID
}
