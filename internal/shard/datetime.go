package shard

import (
	"bytes"
	"math"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// Dates count days, and timestamps microseconds, from 2000-01-01. The extremes
// of their integers stand for the infinities.
const (
	epochUnix     = 946_684_800
	secondsPerDay = 86_400
	microsPerSec  = 1_000_000

	minDate, endDate           = -2_451_545, 2_145_031_949
	minTimestamp, endTimestamp = -211_813_488_000_000_000, 9_223_371_331_200_000_000
)

// microsPerUnit[p] is the value of the pth digit after the point of a second.
var microsPerUnit = [...]int64{1e6, 1e5, 1e4, 1e3, 100, 10, 1}

func hashDate(days int32) (int32, bool) {
	valid := minDate <= days && days < endDate || days == math.MinInt32 || days == math.MaxInt32
	return hashWord(uint32(days)), valid
}

func hashNumber(n int64, ok bool) (int32, bool) { return HashInt(n), ok }

// roundTimestamp applies the typmod.
func (k Key) roundTimestamp(t int64) (int64, bool) {
	if t == math.MinInt64 || t == math.MaxInt64 {
		return t, true
	}
	if t < minTimestamp || t >= endTimestamp {
		return 0, false
	}
	if 0 <= k.Typmod && int(k.Typmod) < len(microsPerUnit) {
		unit := microsPerUnit[k.Typmod]
		half := unit / 2
		if t < 0 {
			half = -half
		}
		t = (t + half) / unit * unit
	}
	return t, true
}

func readDate(v []byte) (int64, bool) {
	v = trimSpace(v)
	switch string(v) {
	case "infinity":
		return math.MaxInt32, true
	case "-infinity":
		return math.MinInt32, true
	}
	r := isoReader{rest: v}
	days := r.date()
	return days, r.done()
}

func (k Key) readTimestamp(v []byte) (int64, bool) {
	v = trimSpace(v)
	switch string(v) {
	case "infinity":
		return k.roundTimestamp(math.MaxInt64)
	case "-infinity":
		return k.roundTimestamp(math.MinInt64)
	}
	r := isoReader{rest: v}
	t := r.date() * secondsPerDay * microsPerSec
	var offset int64
	var zoned bool
	if r.skip(' ') || r.skip('T') {
		t += r.clock()
		offset, zoned = r.offset()
	}
	if !r.done() {
		return 0, false
	}
	if k.Type == pgtype.TimestampOID {
		return k.roundTimestamp(t) // this type ignores an offset
	}
	if !zoned {
		return 0, false
	}
	return k.roundTimestamp(t - offset*microsPerSec)
}

// isoReader reads the ISO 8601 spellings that mean the same under every
// DateStyle. After a mismatch its results mean nothing and done is false.
type isoReader struct {
	rest []byte
	bad  bool
}

func (r *isoReader) done() bool { return !r.bad && len(r.rest) == 0 }

// date reads YYYY-MM-DD, as days.
func (r *isoReader) date() int64 {
	year := r.number(4, 9999)
	r.expect('-')
	month := time.Month(r.number(2, 12))
	r.expect('-')
	day := r.number(2, 31)
	t := time.Date(int(year), month, int(day), 0, 0, 0, 0, time.UTC)
	r.bad = r.bad || year == 0 || t.Month() != month
	return (t.Unix() - epochUnix) / secondsPerDay
}

// clock reads HH:MM[:SS[.ffffff]], as microseconds.
func (r *isoReader) clock() int64 {
	seconds := r.number(2, 23) * 3600
	r.expect(':')
	seconds += r.number(2, 59) * 60
	if !r.skip(':') {
		return seconds * microsPerSec
	}
	seconds += r.number(2, 59)
	if !r.skip('.') {
		return seconds * microsPerSec
	}
	digits, _ := cutDigits(r.rest)
	width := min(len(digits), len(microsPerUnit)-1)
	return seconds*microsPerSec + r.number(width, microsPerSec)*microsPerUnit[width]
}

// offset reads a sign and HH, HHMM, HH:MM or HH:MM:SS, as seconds east.
func (r *isoReader) offset() (seconds int64, found bool) {
	r.skip(' ')
	west := r.skip('-')
	if !west && !r.skip('+') {
		return 0, false
	}
	seconds = r.number(2, 15) * 3600
	if colon := r.skip(':'); colon || len(r.rest) > 0 {
		seconds += r.number(2, 59) * 60
		if colon && r.skip(':') {
			seconds += r.number(2, 59)
		}
	}
	if west {
		return -seconds, true
	}
	return seconds, true
}

func (r *isoReader) number(width int, limit uint64) int64 {
	if len(r.rest) < width {
		r.bad = true
		return 0
	}
	n, ok := parseDigits(r.rest[:width])
	r.rest, r.bad = r.rest[width:], r.bad || !ok || n > limit
	return int64(n)
}

func (r *isoReader) skip(c byte) (found bool) {
	r.rest, found = bytes.CutPrefix(r.rest, []byte{c})
	return found
}

func (r *isoReader) expect(c byte) {
	if !r.skip(c) {
		r.bad = true
	}
}
