package vector

import (
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// Dates count days, and timestamps microseconds, from 2000-01-01.
const (
	microsPerDay      = 86_400_000_000
	epochDay          = 10_957              // since 1970
	firstDay, lastDay = -730_119, 2_921_939 // of the years 1 and 9999
)

var (
	clockUnits = map[string]int64{"second": 1e6, "minute": 60e6, "hour": 3600e6, "day": microsPerDay}
	// dayParts are what Extract takes of a day, and dayStarts what Truncate makes of it.
	dayParts = map[string]func(time.Time) int{
		"year": time.Time.Year, "day": time.Time.Day, "doy": time.Time.YearDay,
		"month":   func(t time.Time) int { return int(t.Month()) },
		"quarter": func(t time.Time) int { return (int(t.Month()) + 2) / 3 },
		"dow":     func(t time.Time) int { return int(t.Weekday()) },
		"isodow":  func(t time.Time) int { return (int(t.Weekday())+6)%7 + 1 },
		"week":    func(t time.Time) int { _, week := t.ISOWeek(); return week },
	}
	dayStarts = map[string]func(time.Time) time.Time{
		"week":    func(t time.Time) time.Time { return t.AddDate(0, 0, -(int(t.Weekday())+6)%7) },
		"month":   func(t time.Time) time.Time { return t.AddDate(0, 0, 1-t.Day()) },
		"quarter": func(t time.Time) time.Time { return t.AddDate(0, -(int(t.Month())-1)%3, 1-t.Day()) },
		"year":    func(t time.Time) time.Time { return t.AddDate(0, 0, 1-t.YearDay()) },
	}
)

// Takes reports whether Extract or Truncate knows a unit of a type.
func (op Op) Takes(unit string, oid uint32) bool {
	timed := oid == pgtype.TimestampOID || oid == pgtype.TimestamptzOID
	if op == Truncate {
		return timed && (clockUnits[unit] > 0 || dayStarts[unit] != nil)
	}
	return timed && (unit == "hour" || unit == "minute") || (timed || oid == pgtype.DateOID) && dayParts[unit] != nil
}

func floorDivide(n, divisor int64) int64 { return (n - n>>63&(divisor-1)) / divisor }

func (b *batch) calendar(e *Expr) Vector {
	v, perDay := b.number(e.Args[0]), int64(microsPerDay)
	if e.Args[0].Type == pgtype.DateOID {
		perDay = 1
	}
	if v.Min < firstDay*perDay || v.Max > lastDay*perDay ||
		len(e.Args) > 1 && !slices.Contains([]string{"UTC", "Etc/UTC", "GMT"}, string(b.constants[e.Args[1].Index].Dict.At(0))) {
		return b.fail(ErrInexact)
	}
	unit := clockUnits[e.Unit]
	switch {
	case e.Op == Truncate && unit > 0:
		return b.mapInts(v, func(n int64) int64 { return floorDivide(n, unit) * unit })
	case e.Op == Truncate:
		return b.mapDays(v, perDay, func(day time.Time) int64 { return (dayStarts[e.Unit](day).Unix()/86_400 - epochDay) * microsPerDay })
	case dayParts[e.Unit] != nil:
		return b.mapDays(v, perDay, func(day time.Time) int64 { return int64(dayParts[e.Unit](day)) })
	}
	cycle := map[string]int64{"hour": 24, "minute": 60}[e.Unit]
	return b.mapInts(v, func(n int64) int64 { return (n - firstDay*microsPerDay) / unit % cycle })
}

// mapDays applies f to the day of each row. It remembers the results for recent ones.
func (b *batch) mapDays(v Vector, perDay int64, f func(time.Time) int64) Vector {
	const remembered = 4096
	days, results := Fill(b.Ints(remembered), math.MinInt64), b.Ints(remembered)
	return b.mapInts(v, func(n int64) int64 {
		day := floorDivide(n, perDay)
		i := day & (remembered - 1)
		if days[i] != day {
			days[i], results[i] = day, f(time.Unix((day+epochDay)*86_400, 0).UTC())
		}
		return results[i]
	})
}
