package rebalance

import (
	"time"

	"sherd/internal/catalog"
)

const (
	// sliceTime is how long a slice should take to carry, and sliceLimit when it is given up for a smaller one.
	sliceTime  = 200 * time.Millisecond
	sliceLimit = 450 * time.Millisecond
	// keyTime is how long a slice of one key should take at most. Copying it ahead is three times the work.
	keyTime = 330 * time.Millisecond

	firstRows, maxRows = 4096, 1 << 20
	firstPatience      = 100 * time.Millisecond
)

// pace sizes slices by how the last ones went.
type pace struct {
	rows, lanes int
	// keyRows is how many rows of one key are expected to move within keyTime, which shrinks when that proves wrong.
	keyRows int
	keyTime time.Duration
	// misjudged says that the last slice has overrun.
	misjudged bool
	// refusals counts the slices in a row that have not got their locks.
	refusals int
	// lanesFirst is the order of locking. Transactions that write a shard and a reference
	// table may keep to either, and only the same order gets past them.
	lanesFirst bool
}

func newPace() pace { return pace{rows: firstRows, lanes: catalog.EveryLane, keyTime: keyTime} }

// least reports whether slices cannot be made smaller.
func (p *pace) least() bool { return p.rows == 1 }

// moved follows a slice. One that was not full says little of how many rows would fit, unless it was slow.
func (p *pace) moved(rows int64, took time.Duration, s slice) {
	const growth = 4
	within := func(limit time.Duration) int {
		return int(min(float64(rows)*float64(limit)/float64(max(took, time.Millisecond)), maxRows))
	}
	fit := within(sliceTime)
	if s.full && rows > 0 {
		p.keyTime = min(p.keyTime+keyTime/16, keyTime)
		p.keyRows = min(within(p.keyTime), growth*int(rows))
	}
	switch {
	case s.ahead || rows > int64(2*p.rows): // one large key, whose like may follow
		p.rows = max(p.rows, min(growth*p.rows, firstRows))
	case s.full && rows > int64(p.rows/2) || took > sliceTime && rows > 0:
		p.rows = max(min(fit, growth*p.rows), 1)
	default:
		p.rows = max(p.rows, min(fit, growth*int(rows)))
	}
	p.lanes, p.refusals, p.misjudged = min(2*p.lanes, catalog.EveryLane), 0, false
}

func (p *pace) overran() {
	p.rows, p.keyRows, p.keyTime, p.misjudged = max(p.rows/3, 1), 0, p.keyTime/2, true
}

// refused follows a slice that has waited in vain for its locks, and returns how long to leave the writers alone.
// The next has fewer lanes, which fewer transactions hold.
func (p *pace) refused(waited time.Duration) time.Duration {
	p.refusals++
	p.lanes, p.lanesFirst = max(p.lanes/4, 1), !p.lanesFirst
	return waited * time.Duration(min(p.refusals, 4))
}

// patience returns how long to wait for locks. It rises to limit with each refusal.
func (p *pace) patience(limit time.Duration) time.Duration {
	return min(firstPatience<<min(p.refusals, 16), limit)
}

// respite returns how long to leave the writers alone after a slice. Those that have waited long for it must not meet the next.
func respite(took time.Duration) time.Duration { return min(2*(took-keyTime), sliceLimit) }
