package chunk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/bitpack"
	"github.com/parquet-go/parquet-go/encoding/delta"

	"sherd/internal/vector"
)

var (
	errMalformed    = errors.New("it is malformed")
	decompressor, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
)

// maxBlock is more than a chunk of PostgreSQL's largest values holds.
const maxBlock = 1<<30 + 1<<27

// Intact reports whether the checksum is right.
func Intact(stored []byte) bool {
	return len(stored) >= headerSize && binary.LittleEndian.Uint32(stored[1:]) == crc32.Checksum(stored[headerSize:], castagnoli)
}

// Decode returns the values of this many rows, in memory of scratch or of stored.
func Decode(stored []byte, rows int, scratch *vector.Scratch) (vector.Vector, error) {
	return (&decoder{scratch: scratch}).column(stored, rows)
}

// Expand is Decode that also returns the same column without compression, which is quicker to decode.
func Expand(stored []byte, rows int, scratch *vector.Scratch) (vector.Vector, []byte, error) {
	d := decoder{scratch: scratch, unexpanded: stored}
	v, err := d.column(stored, rows)
	if err != nil || d.expanded == nil {
		return v, stored, err
	}
	return v, withChecksum(slices.Concat(append(d.expanded, d.unexpanded)...)), nil
}

func (d *decoder) column(stored []byte, rows int) (v vector.Vector, err error) {
	switch {
	case len(stored) < headerSize || rows < 1 || rows > MaxRows:
		return v, errMalformed
	case stored[0] != version:
		return v, fmt.Errorf("it has format %d, and this Sherd reads format %d", stored[0], version)
	case !Intact(stored):
		return v, errors.New("its checksum is wrong")
	}
	d.rest = stored[headerSize:]
	count, flags, scale := d.uvarint(MaxRows), d.uvarint(hasNulls|hasDictionary), d.uvarint(18)
	if d.bad || count != 0 && count != rows {
		return v, errMalformed
	}
	var nulls vector.Vector
	if flags&hasNulls != 0 {
		nulls = d.ints(rows)
	}
	if v = d.ints(rows); nulls.Ints != nil {
		v.Nulls = d.scratch.Flags(rows)
		for i, null := range nulls.Ints {
			v.Nulls[i] = null != 0
		}
	}
	if v.Scale = scale; flags&hasDictionary != 0 {
		v.Dict = d.dictionary(rows)
		d.bad = d.bad || v.Min < 0 || v.Max >= int64(len(v.Dict.Ends))
	}
	if d.bad || len(d.rest) > 0 {
		return v, errMalformed
	}
	return v, nil
}

// decoder goes on after a fault, with results that mean nothing.
type decoder struct {
	rest    []byte
	scratch *vector.Scratch
	bad     bool
	// For Expand, expanded holds the pieces of its result up to the last compressed block, and unexpanded what follows that.
	expanded   [][]byte
	unexpanded []byte
}

func (d *decoder) uvarint(limit int) int {
	n, width := binary.Uvarint(d.rest)
	if d.bad = d.bad || width <= 0 || n > uint64(limit); d.bad {
		return 0
	}
	d.rest = d.rest[width:]
	return int(n)
}

func (d *decoder) varint() int64 {
	n, width := binary.Varint(d.rest)
	d.bad, d.rest = d.bad || width <= 0, d.rest[max(width, 0):]
	return n
}

// block has room for padding behind it.
func (d *decoder) block(limit, padding int) []byte {
	left := len(d.rest)
	size, storedSize := d.uvarint(limit), d.uvarint(len(d.rest))
	if d.bad = d.bad || storedSize > len(d.rest); d.bad {
		return nil
	}
	stored := d.rest[:storedSize]
	if d.rest = d.rest[storedSize:]; size == storedSize && cap(stored) >= size+padding {
		return stored
	}
	room := d.scratch.Bytes(size + padding)[:0]
	if size == storedSize {
		return append(room, stored...)
	}
	data, err := decompressor.DecodeAll(stored, room)
	if d.bad = err != nil || len(data) != size; d.unexpanded != nil {
		d.expanded, d.unexpanded = append(d.expanded, d.unexpanded[:len(d.unexpanded)-left], appendSizes(nil, size, size), data), d.rest
	}
	return data
}

func (d *decoder) ints(count int) vector.Vector {
	v := vector.Vector{Ints: d.scratch.Ints(count), Min: d.varint(), Max: d.varint()}
	if v.Min == v.Max {
		vector.Fill(v.Ints, v.Min)
		return v
	}
	const deltaBlock = 128 // delta packing pads its last block of values
	width, packed := uint(d.uvarint(64)), d.block(16*(count+deltaBlock), bitpack.PaddingInt64)
	switch {
	case d.bad:
	case width == deltaPacked:
		values, err := new(delta.BinaryPackedEncoding).DecodeInt64(v.Ints[:0], packed)
		d.bad, v.Ints = err != nil || len(values) != count, values
	case len(packed) != bitpack.ByteCount(width*uint(count)):
		d.bad = true
	default:
		bitpack.Unpack(v.Ints, packed, width)
		for i := 0; v.Min != 0 && i < len(v.Ints); i++ {
			v.Ints[i] += v.Min
		}
	}
	if d.bad {
		v.Ints = v.Ints[:0]
	}
	return v
}

func (d *decoder) dictionary(rows int) *vector.Strings {
	lengths := d.ints(d.uvarint(rows)).Ints
	s := &vector.Strings{Ends: d.scratch.Ends(len(lengths))}
	var end int64
	for i, length := range lengths {
		end += min(length, maxBlock)
		s.Ends[i] = uint32(end)
	}
	if d.bad = d.bad || len(lengths) == 0 || slices.Min(lengths) < 0 || end > maxBlock; !d.bad {
		s.Data = d.block(int(end), 0)
		d.bad = d.bad || len(s.Data) != int(end)
	}
	return s
}
