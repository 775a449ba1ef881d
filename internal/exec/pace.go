package exec

import (
	"sync/atomic"
	"time"
)

// pace tells whether a plan's reads have been so quick that the gate can be held until
// their rows arrive. That saves each node a write. A wrong guess costs a second run.
type pace struct{ streak atomic.Int32 }

const (
	quickRun    = 25 * time.Millisecond
	quickStreak = 8
	// distrustedRuns is how many quick runs make up for one that outlasted the gate.
	distrustedRuns = 1000
)

func (p *pace) quick() bool { return p.streak.Load() >= quickStreak }

func (p *pace) note(took time.Duration) {
	switch streak := p.streak.Load(); {
	case took > quickRun && streak > 0:
		p.streak.Store(0)
	case took <= quickRun && streak < quickStreak:
		p.streak.Add(1)
	}
}

func (p *pace) distrust() { p.streak.Store(-distrustedRuns) }
