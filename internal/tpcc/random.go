package tpcc

import "math/rand/v2"

// dice draws the specification's random values.
type dice struct{ *rand.Rand }

func newDice(seed, stream int) dice { return dice{rand.New(rand.NewPCG(uint64(seed), uint64(stream)))} }

// between includes both ends.
func (d dice) between(low, high int) int { return low + d.IntN(high-low+1) }

func (d dice) percent(share int) bool { return d.IntN(100) < share }

// A skew holds the constants A and C of NURand.
type skew struct{ a, c int }

var (
	customerSkew = skew{1023, 259}
	itemSkew     = skew{8191, 7911}
	// The names that are asked for most must not be those that the most customers have. The
	// specification wants the two constants 65 to 119 apart, but not 96 or 112.
	loadNameSkew = skew{255, 157}
	runNameSkew  = skew{255, 223}
)

// skewed is NURand: the OR of two uniform numbers favours those with many bits set.
func (d dice) skewed(s skew, low, high int) int {
	return ((d.between(0, s.a)|d.between(low, high))+s.c)%(high-low+1) + low
}

const (
	digits       = "0123456789"
	letters      = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	alphanumeric = letters + "abcdefghijklmnopqrstuvwxyz" + digits
)

func (d dice) text(alphabet string, shortest, longest int) string {
	text := make([]byte, d.between(shortest, longest))
	for i := range text {
		text[i] = alphabet[d.IntN(len(alphabet))]
	}
	return string(text)
}

var syllables = [10]string{"BAR", "OUGHT", "ABLE", "PRI", "PRES", "ESE", "ANTI", "CALLY", "ATION", "EING"}

// lastName spells the three digits of n.
func lastName(n int) string { return syllables[n/100] + syllables[n/10%10] + syllables[n%10] }
