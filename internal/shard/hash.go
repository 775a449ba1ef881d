package shard

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// hashSeed, plus the input's length, starts all three words of PostgreSQL's
// variant of Bob Jenkins's lookup3 hash.
const hashSeed uint32 = 0x9e3779b9 + 3923095

// HashInt returns the hash of an int2, int4 or int8, which agree on equal values.
func HashInt(v int64) int32 {
	high := uint32(v >> 32)
	if v < 0 {
		high = ^high
	}
	return hashWord(uint32(v) ^ high)
}

// hashFloat gives both zeros one hash, and all NaNs another.
func hashFloat(f float64) int32 {
	const canonicalNaN = 0x7ff8 << 48
	if f == 0 {
		return 0
	}
	pattern := math.Float64bits(f)
	if math.IsNaN(f) {
		pattern = canonicalNaN
	}
	var b [8]byte
	binary.LittleEndian.PutUint64(b[:], pattern)
	return hashBytes(b[:])
}

func hashWord(w uint32) int32 {
	const s = hashSeed + 4
	return finish(s+w, s, s)
}

func hashBytes(v []byte) int32 {
	le := binary.LittleEndian
	a := hashSeed + uint32(len(v))
	b, c := a, a
	for ; len(v) >= 12; v = v[12:] {
		a, b, c = mix(a+le.Uint32(v), b+le.Uint32(v[4:]), c+le.Uint32(v[8:]))
	}
	var tail [12]byte
	copy(tail[:], v)
	// The last word's lowest byte is reserved, so its input goes one byte up.
	return finish(a+le.Uint32(tail[:]), b+le.Uint32(tail[4:]), c+le.Uint32(tail[8:])<<8)
}

func mix(a, b, c uint32) (_, _, _ uint32) {
	a, c = (a-c)^bits.RotateLeft32(c, 4), c+b
	b, a = (b-a)^bits.RotateLeft32(a, 6), a+c
	c, b = (c-b)^bits.RotateLeft32(b, 8), b+a
	a, c = (a-c)^bits.RotateLeft32(c, 16), c+b
	b, a = (b-a)^bits.RotateLeft32(a, 19), a+c
	c, b = (c-b)^bits.RotateLeft32(b, 4), b+a
	return a, b, c
}

func finish(a, b, c uint32) int32 {
	c = (c ^ b) - bits.RotateLeft32(b, 14)
	a = (a ^ c) - bits.RotateLeft32(c, 11)
	b = (b ^ a) - bits.RotateLeft32(a, 25)
	c = (c ^ b) - bits.RotateLeft32(b, 16)
	a = (a ^ c) - bits.RotateLeft32(c, 4)
	b = (b ^ a) - bits.RotateLeft32(a, 14)
	c = (c ^ b) - bits.RotateLeft32(b, 24)
	return int32(c)
}
