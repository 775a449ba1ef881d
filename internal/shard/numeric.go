package shard

import (
	"bytes"
	"encoding/binary"

	"sherd/internal/wire"
)

// maxDecimalDigits bounds the lengths and exponents read here, well within
// what every version of PostgreSQL accepts.
const maxDecimalDigits = 1000

const maxDisplayScale = 0x3fff

// decimal is the magnitude 0.digits × 10^point. A numeric's hash ignores its sign.
type decimal struct {
	digits []byte // ASCII
	point  int
}

func (k Key) hashNumericText(v []byte) (int32, bool) {
	v = trimSpace(v)
	if abbreviates(v, "nan", 3) {
		return 0, true
	}
	v, _ = cutSign(v)
	if string(v) == "Infinity" {
		return 0, k.Typmod < typmodOffset
	}
	whole, v := cutDigits(v)
	var fraction []byte
	if len(v) > 0 && v[0] == '.' {
		fraction, v = cutDigits(v[1:])
	}
	if n := len(whole) + len(fraction); n == 0 || n > maxDecimalDigits {
		return 0, false
	}
	point := len(whole)
	if len(v) > 0 {
		digits, negative := cutSign(v[1:])
		exponent, ok := parseDigits(digits)
		if v[0]|0x20 != 'e' || !ok || exponent > maxDecimalDigits {
			return 0, false
		}
		if negative {
			point -= int(exponent)
		} else {
			point += int(exponent)
		}
	}
	digits := append(append(make([]byte, 0, 64), whole...), fraction...)
	return k.hashDecimal(decimal{digits, point})
}

func (k Key) hashNumericBinary(v wire.Numeric) (int32, bool) {
	if !v.Whole() || v.Scale() > maxDisplayScale {
		return 0, false
	}
	switch v.Sign() {
	case wire.Plus, wire.Minus:
	case wire.NaN:
		return 0, v.Len() == 0
	case wire.PlusInfinity, wire.MinusInfinity:
		return 0, v.Len() == 0 && k.Typmod < typmodOffset
	default:
		return 0, false
	}
	digits := make([]byte, 0, 64)
	for i := range v.Len() {
		n := v.Digit(i)
		if n >= wire.DigitBase {
			return 0, false
		}
		digits = append(digits, '0'+byte(n/1000), '0'+byte(n/100%10), '0'+byte(n/10%10), '0'+byte(n%10))
	}
	// The server drops the digits that the display scale hides.
	point := wire.DigitPlaces * (v.Weight() + 1)
	return k.hashDecimal(decimal{digits[:max(0, min(len(digits), point+v.Scale()))], point})
}

// hashDecimal applies the typmod, then hashes the value's base-10000 digits,
// without leading or trailing zeros, and their weight.
func (k Key) hashDecimal(d decimal) (int32, bool) {
	d = d.trim()
	if k.Typmod >= typmodOffset {
		mod := int(k.Typmod - typmodOffset)
		precision, scale := mod>>16, (mod&0x7ff^1024)-1024
		if d = d.round(scale).trim(); len(d.digits) > 0 && d.point > precision-scale {
			return 0, false
		}
	}
	if len(d.digits) == 0 {
		return -1, true
	}
	weight := (d.point - 1) >> 2
	words := make([]byte, 0, 64)
	for start := d.point - 4*(weight+1); start < len(d.digits); start += 4 {
		var word uint16
		for i := start; i < start+4; i++ {
			word *= 10
			if 0 <= i && i < len(d.digits) {
				word += uint16(d.digits[i] - '0')
			}
		}
		words = binary.LittleEndian.AppendUint16(words, word)
	}
	return hashBytes(words) ^ int32(weight), true
}

// trim drops leading and trailing zeros.
func (d decimal) trim() decimal {
	digits := bytes.TrimLeft(d.digits, "0")
	return decimal{bytes.TrimRight(digits, "0"), d.point - (len(d.digits) - len(digits))}
}

// round rounds half away from zero, in place, to scale digits after the point.
func (d decimal) round(scale int) decimal {
	keep := d.point + scale
	switch {
	case keep >= len(d.digits):
		return d
	case keep < 0:
		return decimal{}
	case d.digits[keep] < '5':
		return decimal{d.digits[:keep], d.point}
	}
	digits := bytes.TrimRight(d.digits[:keep], "9")
	if len(digits) == 0 {
		return decimal{append(digits, '1'), d.point + 1}
	}
	digits[len(digits)-1]++
	return decimal{digits, d.point}
}
