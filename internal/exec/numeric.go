package exec

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/big"
	"slices"
	"strings"
)

// In binary format a numeric is a count of digits, the weight of the first, a sign and a scale, and
// then the digits. Each takes 2 bytes and holds four decimal places, and no zero leads or trails.
const (
	numericHeader = 8
	digitPlaces   = 4
	digitBase     = 10_000
	signMinus     = 0x4000

	// maxPlaces is the most places that PostgreSQL gives a quotient, and leastFigures the fewest significant ones.
	maxPlaces    = 1000
	leastFigures = 16
)

func compareNumerics(a, b []byte) int {
	rank := numericRank(a)
	if c := cmp.Compare(rank, numericRank(b)); c != 0 || rank != 1 && rank != -1 {
		return c
	}
	return rank * cmp.Or(cmp.Compare(numericWeight(a), numericWeight(b)), bytes.Compare(a[numericHeader:], b[numericHeader:]))
}

// numericRank is the sign of a finite number. The infinities and then NaN lie beyond.
func numericRank(value []byte) int {
	switch binary.BigEndian.Uint16(value[4:]) {
	case signMinus:
		return -1
	case 0xF000:
		return -2
	case 0xD000:
		return 2
	case 0xC000:
		return 3
	}
	return min(len(value)-numericHeader, 1)
}

func numericWeight(value []byte) int { return int(integer(value[2:4])) }

func numericScale(value []byte) int { return int(integer(value[6:8])) }

// isOrdinary reports whether a numeric is finite, and far from the sizes at which PostgreSQL rounds or fails.
func isOrdinary(value []byte) bool {
	rank := numericRank(value)
	return -1 <= rank && rank <= 1 && numericWeight(value)*digitPlaces+numericScale(value) < maxPlaces/2 && numericScale(value) < maxPlaces/2
}

// A numeric is units of 10 to the power of -scale.
type numeric struct {
	units *big.Int
	scale int
}

func wholeNumeric(n int64) numeric { return numeric{units: big.NewInt(n)} }

// readNumeric takes an ordinary value in binary format.
func readNumeric(value []byte) numeric {
	n, base, part := wholeNumeric(0), big.NewInt(digitBase), new(big.Int)
	n.scale = -(numericWeight(value) + 1) * digitPlaces
	for digit := range slices.Chunk(value[numericHeader:], 2) {
		n.units.Add(n.units.Mul(n.units, base), part.SetInt64(integer(digit)))
		n.scale += digitPlaces
	}
	if numericRank(value) < 0 {
		n.units.Neg(n.units)
	}
	return numeric{n.at(numericScale(value)), numericScale(value)}
}

// at returns the units at another scale, without rounding.
func (n numeric) at(scale int) *big.Int {
	shift := big.NewInt(int64(max(scale-n.scale, n.scale-scale)))
	factor := new(big.Int).Exp(big.NewInt(10), shift, nil)
	if scale < n.scale {
		return factor.Quo(n.units, factor)
	}
	return factor.Mul(n.units, factor)
}

func (n numeric) plus(other numeric) numeric {
	scale := max(n.scale, other.scale)
	sum := n.at(scale)
	return numeric{sum.Add(sum, other.at(scale)), scale}
}

// over divides by a positive count. Like PostgreSQL, it chooses the scale by the first digits, and rounds a half away from zero.
func (n numeric) over(count int64) numeric {
	a, b := n.binary(), wholeNumeric(count).binary()
	weight := numericWeight(a) - numericWeight(b)
	if n.units.Sign() == 0 || integer(a[numericHeader:][:2]) <= integer(b[numericHeader:][:2]) {
		weight--
	}
	scale := min(max(leastFigures-weight*digitPlaces, n.scale), maxPlaces)
	units := n.at(scale)
	units.Add(units, big.NewInt(int64(units.Sign())*(count/2)))
	return numeric{units.Quo(units, big.NewInt(count)), scale}
}

// figures returns the decimal places before and after the point.
func (n numeric) figures() (whole, fraction string) {
	all := strings.TrimPrefix(n.units.String(), "-")
	all = strings.Repeat("0", max(n.scale+1-len(all), 0)) + all
	return all[:len(all)-n.scale], all[len(all)-n.scale:]
}

func (n numeric) text() []byte {
	whole, fraction := n.figures()
	if n.units.Sign() < 0 {
		whole = "-" + whole
	}
	return []byte(strings.TrimSuffix(whole+"."+fraction, "."))
}

func (n numeric) binary() []byte {
	whole, fraction := n.figures()
	padding := func(places string) string { return "000"[:-len(places)&(digitPlaces-1)] }
	weight, sign := (len(whole)-1)/digitPlaces, 0
	var digits []int
	for places := range slices.Chunk([]byte(padding(whole)+whole+fraction+padding(fraction)), digitPlaces) {
		digit := 0
		for _, place := range places {
			digit = digit*10 + int(place-'0')
		}
		if digit == 0 && len(digits) == 0 {
			weight--
		} else {
			digits = append(digits, digit)
		}
	}
	for len(digits) > 0 && digits[len(digits)-1] == 0 {
		digits = digits[:len(digits)-1]
	}
	switch n.units.Sign() {
	case 0:
		weight = 0
	case -1:
		sign = signMinus
	}
	value := make([]byte, 0, numericHeader+2*len(digits))
	for _, word := range append([]int{len(digits), weight, sign, n.scale}, digits...) {
		value = binary.BigEndian.AppendUint16(value, uint16(word))
	}
	return value
}
