package txn

import (
	"slices"
	"sync"
	"time"

	"sherd/internal/catalog"
	"sherd/internal/node"
)

// The gate keeps multi-node commits and multi-node snapshots apart.
//
// A prepared transaction holds its node's gate table in ROW EXCLUSIVE mode. While a
// coordinator holds that table in SHARE mode on some nodes, then, each transaction is
// committed on all of them or on none. Such a hold is an opening. It is made on the
// coordinator's own connections, so readers share it, and it outlives them by a short
// lease so that the next readers find it made.
//
// No hold is trusted in advance. A reader asks afterwards whether the opening lasted
// until its snapshots were taken, and starts again if it did not.
const (
	// gateLease is how long an opening admits readers, and so about how long it can
	// delay another coordinator's commit. Halfway through, a reader starts the next.
	gateLease = 20 * time.Millisecond
	// gateCalm is how long there are no leases after an opening has met a commit.
	gateCalm = 100 * time.Millisecond
)

type gate struct {
	database string

	mu          sync.Mutex
	openings    []*opening // those that are pending or admitting
	commits     int        // this coordinator's own, that want the gate
	contendedAt time.Time
}

type openingState uint8

const (
	pending openingState = iota
	admitting
	draining
	released
)

// enter returns an opening that covers nodes, and that waits at least patience for its readers.
func (g *gate) enter(nodes []*catalog.Node, patience, limit time.Duration, interrupt <-chan struct{}) (*opening, error) {
	g.mu.Lock()
	o := g.find(nodes, patience)
	if o == nil {
		o = g.start(nodes, patience, nil)
	}
	o.readers++
	if o.state == admitting {
		if !o.renewed && len(nodes) == len(o.nodes) && time.Since(o.since) > gateLease/2 {
			o.renewed = true
			g.start(nodes, patience, o)
		}
		g.mu.Unlock()
		return o, nil
	}
	g.mu.Unlock()
	timeout := time.NewTimer(limit)
	defer timeout.Stop()
	var err error
	select {
	case <-o.ready:
		if o.err == nil {
			return o, nil
		}
		err = o.failure()
	case <-interrupt:
		err = node.Canceled()
	case <-timeout.C:
		err = o.timedOut()
	}
	o.leave()
	return nil, err
}

// find shares a pending opening only between readers of the same nodes: it may be
// waiting for a node that is down.
func (g *gate) find(nodes []*catalog.Node, patience time.Duration) (found *opening) {
	for _, o := range g.openings {
		switch {
		case o.patience < patience || !o.covers(nodes):
		case o.state == admitting:
			return o
		case len(o.nodes) == len(nodes):
			found = o
		}
	}
	return found
}

func (g *gate) start(nodes []*catalog.Node, patience time.Duration, previous *opening) *opening {
	o := &opening{gate: g, nodes: slices.Clone(nodes), patience: patience, ready: make(chan struct{}), nudge: make(chan struct{}, 1)}
	g.openings = append(g.openings, o)
	go o.run(previous)
	return o
}

// retire stops o from admitting readers. The caller holds the lock.
func (g *gate) retire(o *opening) {
	if o == nil || o.state >= draining {
		return
	}
	o.state = draining
	g.openings = slices.DeleteFunc(g.openings, func(other *opening) bool { return other == o })
	o.wake()
}

// yield ends the leases, and allows no new ones until resume.
func (g *gate) yield() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.commits++
	for i := len(g.openings) - 1; i >= 0; i-- {
		if o := g.openings[i]; o.state == admitting {
			g.retire(o)
		}
	}
}

func (g *gate) resume() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.commits--
}

// contended reports whether a commit is likely to want the gate. The caller holds the lock.
func (g *gate) contended() bool { return g.commits > 0 || time.Since(g.contendedAt) < gateCalm }
