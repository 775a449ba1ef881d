// Package chunk is the stored form of one column of a columnar table's chunk.
//
// Version 1 is:
//
//	byte     the version
//	4 bytes  CRC-32C of all that follows, little-endian
//	uvarint  the number of rows, or 0 if one value stands for all of them
//	byte     flags: 1 if there are NULLs, 2 if there is a dictionary
//	byte     the scale of numerics
//	ints     if there are NULLs, 1 for each and 0 for the other rows
//	ints     the values, or their indexes into the dictionary
//	uvarint, ints, block   the dictionary: how many strings, their lengths, and their bytes
//
// Ints are their least and greatest as varints, and then, unless those are equal, a byte and a block. The byte is 0 for Parquet's
// DELTA_BINARY_PACKED, or else the width with which Parquet's bit packing holds each one's distance from the least.
// A block is its size, its size as stored, both as uvarints, and its bytes. If the sizes differ, they are compressed with zstd.
package chunk

import (
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/bitpack"
	"github.com/parquet-go/parquet-go/encoding/delta"

	"sherd/internal/vector"
)

const (
	version    = 1
	headerSize = 5
	// MaxRows bounds the rows of a chunk.
	MaxRows = 1 << 17

	hasNulls, hasDictionary = 1, 2
	deltaPacked             = 0
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Encode returns v as it is stored. level is zstd's, or 0 for no compression. A single value stands for any number of rows.
func Encode(v vector.Vector, level int) []byte {
	e := encoder{level: level}
	rows, flags := len(v.Ints), byte(0)
	if rows == 1 {
		rows = 0
	}
	if slices.Contains(v.Nulls, true) {
		flags |= hasNulls
	}
	if v.Dict != nil {
		flags |= hasDictionary
	}
	out := append(binary.AppendUvarint([]byte{version, 0, 0, 0, 0}, uint64(rows)), flags, byte(v.Scale))
	if flags&hasNulls != 0 {
		nulls := make([]int64, len(v.Nulls))
		for i, null := range v.Nulls {
			if null {
				nulls[i] = 1
			}
		}
		out = e.ints(out, nulls)
	}
	if out = e.ints(out, v.Ints); v.Dict != nil {
		lengths := make([]int64, len(v.Dict.Ends))
		for i := range lengths {
			lengths[i] = int64(len(v.Dict.At(int64(i))))
		}
		out = e.block(e.ints(binary.AppendUvarint(out, uint64(len(lengths))), lengths), v.Dict.Data, true)
	}
	return withChecksum(out)
}

func withChecksum(stored []byte) []byte {
	binary.LittleEndian.PutUint32(stored[1:], crc32.Checksum(stored[headerSize:], castagnoli))
	return stored
}

func appendSizes(out []byte, size, stored int) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(out, uint64(size)), uint64(stored))
}

type encoder struct{ level int }

// packing is a way to store integers.
type packing struct {
	width    uint
	compress bool
}

// ints chooses the packing that does best on a sample. Compression must earn the time that it takes to undo.
func (e encoder) ints(out []byte, values []int64) []byte {
	const sampleSize = 4096
	low, high := slices.Min(values), slices.Max(values)
	if out = binary.AppendVarint(binary.AppendVarint(out, low), high); low == high {
		return out
	}
	width := uint(bits.Len64(uint64(high - low)))
	sample := values[max(len(values)-sampleSize, 0)/2:][:min(len(values), sampleSize)]
	best, least := packing{}, 0
	for i, p := range []packing{{width, false}, {deltaPacked, false}, {(width + 7) &^ 7, true}, {deltaPacked, true}} {
		if cost := len(e.block(nil, p.pack(sample, low), p.compress)) * (8 + i); i == 0 || cost < least {
			best, least = p, cost
		}
	}
	return e.block(append(out, byte(best.width)), best.pack(values, low), best.compress)
}

func (p packing) pack(values []int64, low int64) []byte {
	if p.width == deltaPacked {
		packed, _ := new(delta.BinaryPackedEncoding).EncodeInt64(nil, values) // it cannot fail
		return packed
	}
	distances := make([]int64, len(values))
	for i, n := range values {
		distances[i] = n - low
	}
	size := bitpack.ByteCount(p.width * uint(len(values)))
	packed := make([]byte, size+bitpack.PaddingInt64)
	bitpack.Pack(packed, distances, p.width)
	return packed[:size]
}

func (e encoder) block(out, data []byte, compress bool) []byte {
	stored := data
	if compress && e.level > 0 {
		if smaller := compressor(e.level).EncodeAll(data, nil); len(smaller) < len(data) {
			stored = smaller
		}
	}
	return append(appendSizes(out, len(data), len(stored)), stored...)
}

var compressors sync.Map // by zstd.EncoderLevel

func compressor(level int) *zstd.Encoder {
	speed := zstd.EncoderLevelFromZstd(level)
	e, known := compressors.Load(speed)
	if !known {
		fresh, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(speed), zstd.WithEncoderCRC(false), zstd.WithAllLitEntropyCompression(true)) // the options are valid
		e, _ = compressors.LoadOrStore(speed, fresh)
	}
	return e.(*zstd.Encoder)
}
