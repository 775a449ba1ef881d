package routine

import (
	"bytes"
	"math"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"
)

// number is an integer, or a numeric of few digits. Whatever does not fit is left to PostgreSQL.
type number struct {
	digits int64
	scale  int
}

const maxDigits = 18

var integerLimits = map[uint32]int64{pgtype.Int2OID: math.MaxInt16, pgtype.Int4OID: math.MaxInt32, pgtype.Int8OID: math.MaxInt64}

func isInteger(oid uint32) bool { return integerLimits[oid] != 0 }

func isNumber(oid uint32) bool { return isInteger(oid) || oid == pgtype.NumericOID }

func parseNumber(text []byte) (n number, ok bool) {
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	digits, err := strconv.ParseInt(string(whole)+string(fraction), 10, 64)
	return number{digits, len(fraction)}, err == nil && digits != math.MinInt64 && len(fraction) <= maxDigits
}

// as returns n as a value of a type, if it fits.
func (n number) as(oid uint32) (value, bool) {
	if limit := integerLimits[oid]; limit != 0 {
		return integer(oid, n.digits), n.scale == 0 && -limit <= n.digits && n.digits <= limit
	}
	text := strconv.AppendInt(nil, max(n.digits, -n.digits), 10)
	if n.scale > 0 {
		text = append(bytes.Repeat([]byte("0"), max(n.scale+1-len(text), 0)), text...)
		text = slices.Insert(text, len(text)-n.scale, '.')
	}
	if n.digits < 0 {
		text = slices.Insert(text, 0, '-')
	}
	return plain(oid, text), true
}

func power(exponent int) int64 {
	p := int64(1)
	for range exponent {
		p *= 10
	}
	return p
}

func multiply(a, b int64) (int64, bool) {
	product := a * b
	return product, a == 0 || product/a == b && product != math.MinInt64
}

// rescale rounds half away from zero.
func (n number) rescale(scale int) (number, bool) {
	if scale > maxDigits {
		return n, false
	}
	if scale >= n.scale {
		digits, ok := multiply(n.digits, power(scale-n.scale))
		return number{digits, scale}, ok
	}
	unit := power(n.scale - scale)
	return number{n.digits/unit + n.digits%unit*2/unit, scale}, true
}

// arithmetic applies an operator. Only integers are divided.
func arithmetic(operator string, a, b number) (number, bool) {
	switch operator {
	case "*":
		digits, ok := multiply(a.digits, b.digits)
		return number{digits, a.scale + b.scale}, ok && a.scale+b.scale <= maxDigits
	case "/", "%":
		if b.digits == 0 {
			return a, false
		}
		return number{digits: map[string]int64{"/": a.digits / b.digits, "%": a.digits % b.digits}[operator]}, true
	case "-":
		b.digits = -b.digits
	}
	scale := max(a.scale, b.scale)
	a, aOK := a.rescale(scale)
	b, bOK := b.rescale(scale)
	sum := a.digits + b.digits
	return number{sum, scale}, aOK && bOK && (sum < a.digits) == (b.digits < 0) && sum != math.MinInt64
}

// wider returns the type that arithmetic on two numbers has.
func wider(a, b uint32) uint32 {
	if isInteger(a) && (!isInteger(b) || integerLimits[b] > integerLimits[a]) {
		return b
	}
	return a
}

func calculate(operator string, x, y []byte) (number, bool) {
	a, aOK := parseNumber(x)
	b, bOK := parseNumber(y)
	if !aOK || !bOK {
		return number{}, false
	}
	n, ok := arithmetic(operator, a, b)
	if !ok {
		return number{}, false
	}
	return n, true
}
