package vector

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/wire"
)

// widths has the size in binary format of each type that is an integer there.
var widths = map[uint32]int{
	pgtype.BoolOID: 1, pgtype.Int2OID: 2, pgtype.Int4OID: 4, pgtype.Int8OID: 8, pgtype.Float4OID: 4, pgtype.Float8OID: 8,
	pgtype.DateOID: 4, pgtype.TimeOID: 8, pgtype.TimestampOID: 8, pgtype.TimestamptzOID: 8,
}

// IsBinary reports whether values of a type come and go in binary format. All others do as text.
func IsBinary(oid uint32) bool {
	return widths[oid] > 0 || slices.Contains([]uint32{pgtype.NumericOID, pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.UUIDOID, pgtype.ByteaOID}, oid)
}

// IsText reports whether values of a type come and go as characters.
func IsText(oid uint32) bool {
	return !IsBinary(oid) || oid == pgtype.TextOID || oid == pgtype.VarcharOID || oid == pgtype.BPCharOID
}

// IsFloat reports whether a type is float4 or float8.
func IsFloat(oid uint32) bool { return oid == pgtype.Float4OID || oid == pgtype.Float8OID }

// IsOrdered reports whether the Ints of a type's vectors, if they have no Dict, sort as its values do.
func IsOrdered(oid uint32) bool { return widths[oid] > 0 && !IsFloat(oid) || oid == pgtype.NumericOID }

// isString reports whether the vectors of a type always have a Dict.
func isString(oid uint32) bool { return widths[oid] == 0 && oid != pgtype.NumericOID }

func readInt(value []byte) int64 {
	switch len(value) {
	case 8:
		return int64(binary.BigEndian.Uint64(value))
	case 4:
		return int64(int32(binary.BigEndian.Uint32(value)))
	case 2:
		return int64(int16(binary.BigEndian.Uint16(value)))
	}
	return int64(value[0])
}

// Encoder writes a vector's values as a DataRow or an array holds them.
type Encoder struct {
	*Vector
	width int
}

// NewEncoder returns the Encoder of v, which has this type.
func NewEncoder(v *Vector, oid uint32) Encoder { return Encoder{v, widths[oid]} }

// Append appends the value of row i behind its length.
func (e Encoder) Append(dst []byte, i int) []byte {
	be, n := binary.BigEndian, e.Ints[i]
	switch {
	case e.IsNull(i):
		return be.AppendUint32(dst, 1<<32-1)
	case e.Dict != nil:
		value := e.Dict.At(n)
		return append(be.AppendUint32(dst, uint32(len(value))), value...)
	case e.width > 0:
		return be.AppendUint64(be.AppendUint32(dst, uint32(e.width)), uint64(n)<<(64-8*e.width))[:len(dst)+4+e.width]
	}
	high, start := n>>63, len(dst)
	if e.High != nil {
		high = e.High[i]
	}
	dst = appendNumeric(append(dst, 0, 0, 0, 0), high, uint64(n), e.Scale)
	be.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}

const maxScale = 18

var powersOfTen = func() (powers [maxScale + 1]int64) {
	powers[0] = 1
	for i := range maxScale {
		powers[i+1] = powers[i] * 10
	}
	return powers
}()

// readNumeric returns a finite numeric without its point, if that fits.
func readNumeric(value wire.Numeric) (n int64, scale int, ok bool) {
	sign := value.Sign()
	if scale = value.Scale(); sign != wire.Plus && sign != wire.Minus || scale > maxScale {
		return 0, 0, false
	}
	for i := range value.Len() {
		// shift is how many decimal places the digit lies above the last of the result.
		switch digit, shift := value.Digit(i), wire.DigitPlaces*(value.Weight()-i)+scale; {
		case shift < -3 || shift > maxScale || shift > 0 && digit >= powersOfTen[maxScale-shift]:
			return 0, 0, false
		case shift < 0:
			n += digit / powersOfTen[-shift]
		default:
			n += digit * powersOfTen[shift]
		}
	}
	if sign == wire.Minus {
		n = -n
	}
	return n, scale, true
}

func appendNumeric(dst []byte, high int64, low uint64, scale int) []byte {
	upper := uint64(high)
	if high < 0 {
		var borrow uint64
		low, borrow = bits.Sub64(0, low, 0)
		upper = -upper - borrow
	}
	var room [12]uint16
	digits := room[:0] // the least significant first
	for divisor := uint64(powersOfTen[(scale+3)%4+1]); upper|low != 0; divisor = wire.DigitBase {
		var digit uint64
		low, digit = bits.Div64(upper%divisor, low, divisor)
		upper /= divisor
		digits = append(digits, uint16(digit*(wire.DigitBase/divisor)))
	}
	slices.Reverse(digits)
	return wire.AppendNumeric(dst, high < 0, len(digits)-(scale+3)/4-1, scale, digits)
}
