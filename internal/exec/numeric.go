package exec

import (
	"bytes"
	"cmp"
	"math/big"
	"slices"
	"strings"

	"sherd/internal/wire"
)

// maxPlaces is the most places that PostgreSQL gives a quotient, and leastFigures the fewest significant ones.
const (
	maxPlaces    = 1000
	leastFigures = 16
)

func compareNumerics(a, b wire.Numeric) int {
	rank := numericRank(a)
	if c := cmp.Compare(rank, numericRank(b)); c != 0 || rank != 1 && rank != -1 {
		return c
	}
	return rank * cmp.Or(cmp.Compare(a.Weight(), b.Weight()), bytes.Compare(a.Digits(), b.Digits()))
}

// numericRank is the sign of a finite number. The infinities and then NaN lie beyond.
func numericRank(value wire.Numeric) int {
	switch value.Sign() {
	case wire.Minus:
		return -1
	case wire.MinusInfinity:
		return -2
	case wire.PlusInfinity:
		return 2
	case wire.NaN:
		return 3
	}
	return min(value.Len(), 1)
}

// isOrdinary reports whether a numeric is finite, and far from the sizes at which PostgreSQL rounds or fails.
func isOrdinary(value wire.Numeric) bool {
	rank := numericRank(value)
	return -1 <= rank && rank <= 1 && value.Weight()*wire.DigitPlaces+value.Scale() < maxPlaces/2 && value.Scale() < maxPlaces/2
}

// A numeric is units of 10 to the power of -scale.
type numeric struct {
	units *big.Int
	scale int
}

func wholeNumeric(n int64) numeric { return numeric{units: big.NewInt(n)} }

// readNumeric takes an ordinary value.
func readNumeric(value wire.Numeric) numeric {
	n, base, part := wholeNumeric(0), big.NewInt(wire.DigitBase), new(big.Int)
	n.scale = (value.Len() - value.Weight() - 1) * wire.DigitPlaces
	for i := range value.Len() {
		n.units.Add(n.units.Mul(n.units, base), part.SetInt64(value.Digit(i)))
	}
	if value.Sign() == wire.Minus {
		n.units.Neg(n.units)
	}
	return numeric{n.at(value.Scale()), value.Scale()}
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
	weight := a.Weight() - b.Weight()
	if n.units.Sign() == 0 || a.Digit(0) <= b.Digit(0) {
		weight--
	}
	scale := min(max(leastFigures-weight*wire.DigitPlaces, n.scale), maxPlaces)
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

func (n numeric) binary() wire.Numeric {
	whole, fraction := n.figures()
	padding := func(places string) string { return "000"[:-len(places)&(wire.DigitPlaces-1)] }
	var digits []uint16
	for places := range slices.Chunk([]byte(padding(whole)+whole+fraction+padding(fraction)), wire.DigitPlaces) {
		var digit uint16
		for _, place := range places {
			digit = digit*10 + uint16(place-'0')
		}
		digits = append(digits, digit)
	}
	return wire.AppendNumeric(make([]byte, 0, 32), n.units.Sign() < 0, (len(whole)-1)/wire.DigitPlaces, n.scale, digits)
}
