package wire

import "encoding/binary"

// Numeric is a numeric in binary format: a count of digits, the weight of the first, a sign and a scale, and then
// the digits. Each takes 2 bytes. A server sends no zero as the first digit or the last.
type Numeric []byte

// A digit of a Numeric holds four decimal places.
const (
	DigitPlaces = 4
	DigitBase   = 10_000
)

// The signs of a Numeric.
const (
	Plus          uint16 = 0x0000
	Minus         uint16 = 0x4000
	NaN           uint16 = 0xc000
	PlusInfinity  uint16 = 0xd000
	MinusInfinity uint16 = 0xf000
)

const numericHeader = 8

func (n Numeric) word(i int) uint16 { return binary.BigEndian.Uint16(n[2*i:]) }

// Whole reports whether n is as long as it says. The other methods rely on that.
func (n Numeric) Whole() bool {
	return len(n) >= numericHeader && len(n) == numericHeader+2*int(n.word(0))
}

// Len returns the number of digits.
func (n Numeric) Len() int { return (len(n) - numericHeader) / 2 }

// Weight returns the power of DigitBase that the first digit counts.
func (n Numeric) Weight() int { return int(int16(n.word(1))) }

// Sign returns one of the signs.
func (n Numeric) Sign() uint16 { return n.word(2) }

// Scale returns how many decimal places follow the point.
func (n Numeric) Scale() int { return int(n.word(3)) }

// Digit returns digit i.
func (n Numeric) Digit(i int) int64 { return int64(n.word(numericHeader/2 + i)) }

// Digits returns all, as bytes that sort as they do.
func (n Numeric) Digits() []byte { return n[numericHeader:] }

// AppendNumeric appends a finite Numeric. It drops the zeros at either end of digits.
func AppendNumeric(dst []byte, negative bool, weight, scale int, digits []uint16) []byte {
	for len(digits) > 0 && digits[0] == 0 {
		digits, weight = digits[1:], weight-1
	}
	for len(digits) > 0 && digits[len(digits)-1] == 0 {
		digits = digits[:len(digits)-1]
	}
	sign := Plus
	if len(digits) == 0 {
		weight = 0
	} else if negative {
		sign = Minus
	}
	for _, word := range [...]uint16{uint16(len(digits)), uint16(weight), sign, uint16(scale)} {
		dst = binary.BigEndian.AppendUint16(dst, word)
	}
	for _, digit := range digits {
		dst = binary.BigEndian.AppendUint16(dst, digit)
	}
	return dst
}
