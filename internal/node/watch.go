package node

import (
	"errors"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
)

// A slow statement and a silent node look the same on one connection. So while a
// connection waits and no other makes progress, the node is probed. A node that
// answers nothing for silenceLimit is down: its connections are closed, and
// requests fail at once until a probe gets through. Statements pay for none of this.
const (
	// WatchInterval is how often Pools.Watch is to be called.
	WatchInterval = 200 * time.Millisecond
	probeInterval = time.Second
	silenceLimit  = 4 * time.Second
)

// health is what a Pool knows of its node. The pool's mutex guards it.
type health struct {
	conns   map[*Conn]struct{}
	dialing int
	heard   time.Time // roughly when the node last answered anything
	probing bool
	down    bool
	login   Login // for probes
	stalled []Stall
}

// Stall is a connection whose batch has been under way for WatchInterval or longer.
type Stall struct {
	// Owner is that of the borrower's Request.
	Owner    any
	Database string
}

// Watch looks for stalled connections and silent nodes.
func (p *Pools) Watch() {
	for _, pool := range p.all() {
		pool.watch()
	}
}

// Stalled returns what the last Watch found. The caller must not change it.
func (p *Pool) Stalled() []Stall {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stalled
}

func (p *Pool) watch() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalled = nil
	for c := range p.conns {
		batches, busy := c.batches.Load(), c.Busy()
		switch {
		case c.Broken():
			delete(p.conns, c)
		case batches != c.seenBatches:
			p.heard = time.Now()
		case busy && c.seenBusy:
			p.stalled = append(p.stalled, Stall{c.owner, c.login.Database})
		}
		c.seenBatches, c.seenBusy = batches, busy
	}
	waiting := len(p.stalled) > 0 || p.dialing > 0
	if !p.probing && (p.down || waiting && time.Since(p.heard) >= probeInterval) {
		p.probing = true
		go p.probe()
	}
}

func (p *Pool) probe() {
	start := time.Now()
	answered := make(chan bool, 1)
	go func() { answered <- p.ping() }()
	alive := false
	select {
	case alive = <-answered:
	case <-time.After(silenceLimit):
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.probing = false; alive {
		p.heard = time.Now()
	}
	if p.down = !p.heard.After(start); !p.down {
		return
	}
	for c := range p.conns {
		c.cause.Store(p.silenceError())
		c.Interrupt()
	}
}

// ping reports whether anything answers at the node's address, if only with a refusal.
func (p *Pool) ping() bool {
	p.mu.Lock()
	login := p.login
	c := p.takeIdle(Request{Login: login, Settings: serviceSettings})
	p.lent++
	p.mu.Unlock()
	if c == nil {
		var err error
		if c, err = p.connect(login); err != nil {
			p.giveBack(nil)
			return !unreachable(err)
		}
	}
	defer c.Release()
	_ = c.tcp.SetDeadline(time.Now().Add(silenceLimit))
	err := errors.Join(c.Sync(), c.Drain())
	_ = c.tcp.SetDeadline(time.Time{})
	return err == nil || c.cause.Load() == nil
}

func unreachable(err error) bool {
	failure, ok := errors.AsType[net.Error](err)
	return ok && failure.Timeout() || errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENETUNREACH)
}

func (p *Pool) silenceError() *pgerr.Error {
	return pgerr.New(pgerrcode.ConnectionFailure, "node %s does not answer", p.Address()).
		WithDetail("It has been silent for at least %s, and is used again as soon as it answers.", silenceLimit)
}

// Quiet reports whether nothing has arrived on a connection that awaits no reply.
// A server speaks out of turn only to say that it is closing. It is safe from any goroutine.
func (c *Conn) Quiet() bool {
	raw, err := c.tcp.SyscallConn()
	if err != nil {
		return false
	}
	var peekErr error
	err = raw.Control(func(fd uintptr) {
		var one [1]byte
		_, _, peekErr = syscall.Recvfrom(int(fd), one[:], syscall.MSG_PEEK)
	})
	return err == nil && errors.Is(peekErr, syscall.EAGAIN)
}

// IsLoss reports whether err says that a node or its connection is gone, or not yet back.
func IsLoss(err error) bool {
	e, ok := errors.AsType[*pgerr.Error](err)
	return ok && slices.Contains([]string{pgerrcode.ConnectionFailure, pgerrcode.AdminShutdown, pgerrcode.CannotConnectNow}, e.Code)
}
