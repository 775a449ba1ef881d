package txn

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
)

const (
	// An opening that waits holds up the commits behind it. So it waits for a limited
	// time, which doubles, and in between lets go of everything for as long again.
	firstGateWait, lastGateWait = 100 * time.Millisecond, 800 * time.Millisecond
	// gateSlack is how much longer than planned a node lets a coordinator hold its gate.
	gateSlack = 2 * time.Second
)

var (
	holdGateStatement = node.Prepared("SELECT sherd.hold_gate($1, $2)")
	errUnwanted       = errors.New("no reader wants the opening")
)

// opening is one hold on the gates of some nodes. A goroutine of its own takes and
// releases the locks.
type opening struct {
	gate     *gate
	nodes    []*catalog.Node // by id, which is the order of locking
	patience time.Duration   // for readers, once it admits no more
	nudge    chan struct{}

	// These are fixed once ready is closed.
	ready   chan struct{}
	err     error
	conns   []*node.Conn
	expires time.Time // before any node would cut it off

	// The gate's mutex guards these.
	state   openingState
	readers int
	since   time.Time
	renewed bool
	blocked *catalog.Node // the last node that it waited for
}

func (o *opening) covers(nodes []*catalog.Node) bool {
	for _, n := range nodes {
		if !slices.ContainsFunc(o.nodes, func(own *catalog.Node) bool { return own.Pool == n.Pool }) {
			return false
		}
	}
	return true
}

func (o *opening) wake() {
	select {
	case o.nudge <- struct{}{}:
	default:
	}
}

// held reports whether the opening has lasted until now. A back end that has been
// ended says so before it gives up its locks.
func (o *opening) held() bool {
	intact := !slices.ContainsFunc(o.conns, func(c *node.Conn) bool { return !c.Quiet() }) && time.Now().Before(o.expires)
	o.gate.mu.Lock()
	defer o.gate.mu.Unlock()
	if !intact {
		o.gate.retire(o)
	}
	return intact && o.state != released
}

func (o *opening) leave() {
	o.gate.mu.Lock()
	defer o.gate.mu.Unlock()
	if o.readers--; o.readers == 0 && o.state == draining {
		o.wake()
	}
}

// failure returns a copy of the error, which each reader's session may edit.
func (o *opening) failure() error {
	copied := *pgerr.From(o.err)
	return &copied
}

func (o *opening) timedOut() error {
	o.gate.mu.Lock()
	defer o.gate.mu.Unlock()
	n := o.blocked
	if n == nil {
		n = o.nodes[0]
	}
	return pgerr.New(pgerrcode.LockNotAvailable, "cannot read across nodes while a transaction is in doubt on node %s", n.Pool.Address()).
		WithHint("It is resolved as soon as the node that decides it answers. Statements on one node go on.")
}

func (o *opening) run(previous *opening) {
	g := o.gate
	o.err = o.lock(previous)
	g.mu.Lock()
	g.retire(previous)
	if o.err != nil || g.contended() {
		g.retire(o)
	} else {
		o.state, o.since = admitting, time.Now()
	}
	g.mu.Unlock()
	close(o.ready)
	if o.err == nil {
		o.linger()
	}
	unlock(o.conns)
	for _, c := range o.conns {
		c.Release()
	}
}

// linger returns when the lease is over, and the readers have left or have had their time.
func (o *opening) linger() {
	g := o.gate
	lease, end := time.NewTimer(gateLease), time.NewTimer(gateLease+o.patience)
	defer lease.Stop()
	defer end.Stop()
	for done := false; !done; {
		select {
		case <-o.nudge:
		case <-lease.C:
		case <-end.C:
			done = true
		}
		g.mu.Lock()
		g.retire(o)
		if done = done || o.readers == 0; done {
			o.state = released
		}
		g.mu.Unlock()
	}
}

// lock takes every node's gate. Commits lock in the same order, so waiting in it cannot deadlock.
func (o *opening) lock(previous *opening) error {
	for _, n := range o.nodes {
		o.await(n)
		c, err := n.Pool.AcquireService(o.gate.database)
		if err != nil {
			return err
		}
		o.conns = append(o.conns, c)
	}
	hold := gateLease + o.patience + gateSlack
	o.expires = time.Now().Add(hold)
	held, err := o.tryAll(hold, previous)
	for wait := firstGateWait; err == nil && held < len(o.conns); wait = min(2*wait, lastGateWait) {
		if held, err = o.lockInOrder(held, wait, hold); err == nil && held < len(o.conns) {
			unlock(o.conns)
			time.Sleep(wait)
			held, o.expires = 0, time.Now().Add(hold)
		}
	}
	return err
}

// tryAll tries every gate at once, unless that is likely to fail. It returns how many
// it holds, from the first on. A try also fails if a commit is waiting for the gate,
// which is how a lease learns of other coordinators.
func (o *opening) tryAll(hold time.Duration, previous *opening) (int, error) {
	g := o.gate
	g.mu.Lock()
	contended := g.contended()
	if contended {
		g.retire(previous)
	}
	g.mu.Unlock()
	if contended {
		return 0, nil
	}
	var failures []error
	for _, c := range o.conns {
		failures = append(failures, askGate(c, 0, hold))
	}
	held := 0
	for i, c := range o.conns {
		o.await(o.nodes[i])
		result, err := c.Collect()
		if failures = append(failures, err); held == i && result.Value() == "t" {
			held++
		}
	}
	if held < len(o.conns) {
		g.mu.Lock()
		g.contendedAt = time.Now()
		g.retire(previous)
		g.mu.Unlock()
		unlock(o.conns[held+1:])
	}
	return held, errors.Join(failures...)
}

func (o *opening) lockInOrder(held int, wait, hold time.Duration) (int, error) {
	for deadline := time.Now().Add(wait); held < len(o.conns); held++ {
		if o.await(o.nodes[held]); !o.wanted() {
			return held, errUnwanted
		}
		c := o.conns[held]
		if err := askGate(c, max(time.Until(deadline), time.Millisecond), hold); err != nil {
			return held, err
		}
		if result, err := c.Collect(); result.Value() != "t" {
			return held, err
		}
	}
	return held, nil
}

func (o *opening) await(n *catalog.Node) {
	o.gate.mu.Lock()
	defer o.gate.mu.Unlock()
	o.blocked = n
}

// wanted reports whether a reader waits. If none does, none can join any more.
func (o *opening) wanted() bool {
	o.gate.mu.Lock()
	defer o.gate.mu.Unlock()
	if o.readers == 0 {
		o.gate.retire(o)
	}
	return o.readers > 0
}

func askGate(c *node.Conn, wait, hold time.Duration) error {
	if c.Status() == node.Idle {
		c.Queue(&beginStatement)
	}
	return c.Start(holdGateStatement.With(milliseconds(wait), milliseconds(hold)))
}

func milliseconds(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

// unlock ends the transactions that conns have open. One that fails is closed, which does too.
func unlock(conns []*node.Conn) {
	for _, c := range conns {
		if c.Status() != node.Idle {
			_ = c.Start(&commitStatement)
		}
	}
	for _, c := range conns {
		_ = c.Drain()
	}
}
