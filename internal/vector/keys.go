package vector

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
)

// A key is the values that tell a group from the others, as words.
//
// The first has 32 bits of their hash, then whether any is NULL, then the key's length. Each value that is not NULL follows: a
// number, or a string's length and its bytes. If any is NULL, the last word has a bit set for each that is.
type key []int64

const (
	keyHasNulls = 1 << 31
	// MaxKeys bounds a Program's terms that are Key or CountDistinct.
	MaxKeys = 64
)

var wordSeed = rand.Uint64()

func keyLength(head int64) int { return int(head & (keyHasNulls - 1)) }

// build makes k the key of a row.
func (k key) build(columns []Vector, row int) key {
	var nulls int64
	k = append(k[:0], 0)
	for i := range columns {
		switch v := &columns[i]; {
		case v.IsNull(row):
			nulls |= 1 << i
		case v.Dict == nil:
			k = append(k, v.Ints[row])
		default:
			k = k.withString(v.Dict.At(v.Ints[row]))
		}
	}
	return k.seal(nulls)
}

func (k key) withString(value []byte) key {
	for k = append(k, int64(len(value))); len(value) >= 8; value = value[8:] {
		k = append(k, int64(binary.LittleEndian.Uint64(value)))
	}
	if len(value) == 0 {
		return k
	}
	var last [8]byte
	copy(last[:], value)
	return append(k, int64(binary.LittleEndian.Uint64(last[:])))
}

// seal completes a key that has its values.
func (k key) seal(nulls int64) key {
	var flag int64
	if nulls != 0 {
		k, flag = append(k, nulls), keyHasNulls
	}
	hash := wordSeed
	for _, word := range k[1:] {
		high, low := bits.Mul64(hash^uint64(word), 0x9e3779b97f4a7c15)
		hash = high ^ low
	}
	k[0] = int64(hash*0xd6e8feb86659fd93&hashHalf) | flag | int64(len(k))
	return k
}

// open returns the words of a key's values, and the bits of its NULLs.
func (k key) open() (values []int64, nulls int64) {
	if k[0]&keyHasNulls == 0 {
		return k[1:], 0
	}
	return k[1 : len(k)-1], k[len(k)-1]
}

// skipValue takes the first value off what open returns.
func skipValue(values []int64, nulls int64, isString bool) ([]int64, int64) {
	switch {
	case nulls&1 != 0:
	case isString:
		values = values[1+(values[0]+7)/8:]
	default:
		values = values[1:]
	}
	return values, int64(uint64(nulls) >> 1)
}

// addWords adds the string that some words start with.
func (s *Strings) addWords(words []int64) {
	end := len(s.Data) + int(words[0])
	for _, word := range words[1:][:(words[0]+7)/8] {
		s.Data = binary.LittleEndian.AppendUint64(s.Data, uint64(word))
	}
	s.Data, s.Ends = s.Data[:end], append(s.Ends, uint32(end))
}
