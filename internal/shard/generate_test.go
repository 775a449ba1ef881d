package shard

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"sherd/internal/charset"
)

// families lists types with a source of spellings, most of them valid.
var families = []struct {
	types    []string
	spell    func(*rand.Rand) string
	anyBytes bool // the binary format is not text in some encoding
}{
	{[]string{"int2", "int4", "int8", "oid"}, spellInt, true},
	{[]string{"text", "varchar", "varchar(5)", "bpchar", "char(5)", "name"}, spellString, false},
	{[]string{"uuid"}, spellUUID, true},
	{[]string{"bytea"}, spellBytea, true},
	{[]string{"bool"}, spellBool, true},
	{[]string{"date"}, spellDate, true},
	{[]string{"timestamp", "timestamp(0)", "timestamptz", "timestamptz(3)"}, spellTimestamp, true},
	{[]string{"numeric", "numeric(9,2)", "numeric(12)", "numeric(6,-2)", "numeric(3,5)", "float4", "float8"}, spellNumeric, true},
}

func pick(r *rand.Rand, from ...string) string { return from[r.IntN(len(from))] }

func repeat(r *rand.Rand, most int, from ...string) string {
	var s strings.Builder
	for range r.IntN(most + 1) {
		s.WriteString(pick(r, from...))
	}
	return s.String()
}

func pad(r *rand.Rand, s string) string {
	return pick(r, "", "", "", " ", "\t\n") + s + pick(r, "", "", "", " ", "\r\v\f")
}

// mutate inserts, replaces or deletes one byte, sparing non-ASCII text.
func mutate(r *rand.Rand, v []byte, alphabet string) []byte {
	v = append([]byte{}, v...)
	at, c := r.IntN(len(v)+1), alphabet[r.IntN(len(alphabet))]
	switch {
	case !charset.IsASCII(v) && charset.IsASCII(alphabet):
		return append(v, c)
	case at == len(v) || r.IntN(4) == 0:
		return slices.Insert(v, at, c)
	case r.IntN(4) == 0:
		return slices.Delete(v, at, at+1)
	}
	v[at] = c
	return v
}

func spellInt(r *rand.Rand) string {
	n := r.Uint64() >> r.IntN(64)
	edge := uint64(1)<<[]int{15, 31, 32, 63}[r.IntN(4)] + r.Uint64N(3) - 1
	return pad(r, pick(r, "", "", "-", "+", "0")+pick(r, fmt.Sprint(n), fmt.Sprint(n%1000), fmt.Sprint(edge), fmt.Sprint(n, "0")))
}

func spellString(r *rand.Rand) string {
	return pick(r, repeat(r, 6, "a", "Z", " "), repeat(r, 6, "a", "é", "表", " "), repeat(r, 80, "a", "b", "c", "d", "é")) + repeat(r, 3, " ", "")
}

func spellUUID(r *rand.Rand) string {
	s := ""
	for i := range 8 {
		if i > 0 {
			s += pick(r, "", "-")
		}
		s += fmt.Sprintf(pick(r, "%04x", "%04X"), r.IntN(1<<16))
	}
	return pick(r, s, "{"+s+"}")
}

func spellBytea(r *rand.Rand) string {
	return pick(r, `\x`+repeat(r, 90, "00", "fF", "7a"), repeat(r, 20, "a", "é", `\\`, `\000`, `\377`))
}

func spellBool(r *rand.Rand) string {
	word := pick(r, "true", "FALSE", "Yes", "no", "on", "oFf", "1", "0")
	return pad(r, word[:1+r.IntN(len(word))])
}

func isoDate(r *rand.Rand) string {
	return fmt.Sprintf("%04d-%02d-%02d", []int{r.IntN(10000), 1990 + r.IntN(20), r.IntN(13)}[r.IntN(3)], 1+r.IntN(12), 1+r.IntN(31))
}

func spellDate(r *rand.Rand) string {
	return pad(r, pick(r, isoDate(r), isoDate(r), isoDate(r), pick(r, "infinity", "-infinity", "01-02-03", "1900-02-29")))
}

func spellTimestamp(r *rand.Rand) string {
	if r.IntN(6) == 0 {
		return spellDate(r)
	}
	seconds := fmt.Sprintf(":%02d", r.IntN(61))
	hours := fmt.Sprintf("%s%02d", pick(r, "+", "-", " +", " -"), r.IntN(17))
	return pad(r, fmt.Sprintf("%s%s%02d:%02d", isoDate(r), pick(r, " ", "T"), r.IntN(25), r.IntN(60))+
		pick(r, "", seconds, seconds+".5", seconds+"."+repeat(r, 7, "0", "4", "5", "9"))+
		pick(r, "", "Z", hours, hours+"30", hours+":45", hours+":01:02"))
}

func spellNumeric(r *rand.Rand) string {
	if r.IntN(15) == 0 {
		return pick(r, "NaN", "-nan", "Infinity", "-Infinity", "-0", "1e1000", "1e-1000")
	}
	digits := func() string { return repeat(r, 9, "0", "0", "1", "4", "5", "9", "9") }
	return pad(r, pick(r, "", "-", "+")+pick(r, digits(), digits()+"."+digits(), ".00"+digits())+
		pick(r, "", "", fmt.Sprintf("e%d", r.IntN(20)-10), "E+3"))
}
