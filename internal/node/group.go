package node

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
)

// A node with standbys is a group of servers. Its Pool watches them all (member.go), and lends connections
// to the one that is primary on the newest timeline. Who promotes a server is not its concern.

const (
	// switchPatience is for how long after a primary is lost requests wait for the next.
	switchPatience = 10 * time.Second
	// firstReports is how long a new group waits for a silent member, which may have a newer timeline.
	firstReports = time.Second
	switchPoll   = 5 * time.Millisecond
)

// group is what a Pool knows of its servers. The pool's mutex guards it.
type group struct {
	members map[Address]*member
	formed  time.Time
	// primary is nil while there is none, which has been so since lostAt.
	primary *member
	lostAt  time.Time
	// system and timeline are those of the last primary.
	system   string
	timeline int64
	// draining says that the primary is about to be stopped, and drained that nothing is lent on it any more.
	draining, drained bool
	// term ends when another server becomes the primary.
	term    context.Context
	endTerm context.CancelFunc
}

// SetGroups says which servers make up one node, by one database's catalog. The first of each is the listed primary.
// The database "" stands for the home URL.
func (p *Pools) SetGroups(database string, groups [][]Address) {
	p.grouping.Lock()
	defer p.grouping.Unlock()
	listed := map[*Pool][]Address{}
	for _, servers := range groups {
		first := p.At(servers[0])
		p.mu.Lock()
		for _, address := range servers {
			if p.pools[address] == nil {
				p.pools[address] = first
			}
			listed[p.pools[address]] = servers
		}
		p.mu.Unlock()
	}
	for _, pool := range p.primaries() {
		if pool.list(database, listed[pool]) {
			p.unalias(pool)
		}
	}
}

// unalias lets the servers that have left a pool's group become nodes of their own.
func (p *Pools) unalias(pool *Pool) {
	kept := append(pool.Servers(), pool.Address())
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.pools, func(address Address, of *Pool) bool { return of == pool && !slices.Contains(kept, address) })
}

// list takes one database's word on the pool's servers, and reports whether any have left.
func (p *Pool) list(database string, servers []Address) (shrunk bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listed[database] = servers; len(servers) < 2 {
		delete(p.listed, database)
	}
	all := slices.Concat(slices.Collect(maps.Values(p.listed))...)
	if p.group == nil && len(all) == 0 {
		return false
	} else if p.group == nil {
		p.group = &group{members: map[Address]*member{}, formed: time.Now(), lostAt: time.Now()}
		p.group.term, p.group.endTerm = context.WithCancel(context.Background())
	}
	g := p.group
	for address, m := range g.members {
		if !slices.Contains(all, address) {
			shrunk = true
			m.dismiss()
			delete(g.members, address)
		}
	}
	for _, address := range all {
		if g.members[address] == nil {
			g.members[address] = p.enlist(address)
		}
	}
	if p.elect(); len(all) > 0 {
		return shrunk
	}
	if len(servers) == 1 {
		p.switchTo(servers[0])
	}
	p.group = nil
	return shrunk
}

// Servers returns the servers of a node that has several, or nil.
func (p *Pool) Servers() []Address {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.group == nil {
		return nil
	}
	return slices.Collect(maps.Keys(p.group.members))
}

// elect follows the members' reports. The caller holds the lock.
func (p *Pool) elect() {
	g := p.group
	var best *member
	for address, m := range g.members {
		if m.role == unheard && g.system == "" && time.Since(g.formed) < firstReports {
			return
		}
		fit := m.role == primary && m.timeline >= g.timeline && (g.system == "" || m.system == g.system)
		if fit && (best == nil || m.timeline > best.timeline || m.timeline == best.timeline && address == p.Address()) {
			best = m
		}
	}
	if best == nil && g.primary != nil {
		g.lostAt = time.Now()
	}
	if g.primary = best; best != nil {
		g.system, g.timeline = best.system, best.timeline
		p.switchTo(best.address)
	}
	draining := best != nil && best.draining
	// While one node drains no transaction begins on any, since it might come to need that one.
	pausing := g.draining && !g.drained
	g.draining, g.drained = draining, draining && (g.drained || p.lent == p.pinned)
	if now := g.draining && !g.drained; now && !pausing {
		p.pools.pausing.Add(1)
	} else if pausing && !now {
		p.pools.pausing.Add(-1)
	}
}

// switchTo gives up the connections to any other server. The caller holds the lock.
func (p *Pool) switchTo(address Address) {
	if address == p.Address() {
		return
	}
	cause := pgerr.New(pgerrcode.ConnectionFailure, "node %s has failed over to %s", p.Address(), address)
	p.address.Store(&address)
	p.down, p.heard = false, time.Now()
	for c := range p.conns {
		c.cause.Store(cause)
		c.Interrupt()
	}
	p.group.endTerm()
	p.group.term, p.group.endTerm = context.WithCancel(context.Background())
}

// Switching reports whether the node is between two primaries, so that requests wait.
func (p *Pool) Switching() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	g := p.group
	return g != nil && (g.drained || g.primary == nil && time.Since(g.lostAt) < switchPatience)
}

// awaitPrimary returns, with the lock held, once the node can take a request.
func (p *Pool) awaitPrimary(r Request, rank rank) error {
	for {
		switch g := p.group; {
		case g == nil && p.down:
			return p.silenceError()
		case g != nil && g.primary == nil && time.Since(g.lostAt) >= switchPatience:
			return pgerr.New(pgerrcode.ConnectionFailure, "node %s has no primary", p.Address()).
				WithDetail("None of its %d servers has taken writes for %s.", len(g.members), switchPatience)
		case (g == nil || g.primary != nil && !g.drained) && (rank > first || p.pools.pausing.Load() == 0):
			return nil
		}
		p.mu.Unlock()
		err := p.sleep(r, switchPoll)
		if p.mu.Lock(); err != nil {
			return err
		}
	}
}

func (p *Pool) sleep(r Request, length time.Duration) error {
	select {
	case <-r.Interrupt:
		return Canceled()
	case <-p.pools.closing:
		return pgerr.New(pgerrcode.AdminShutdown, "the coordinator is shutting down")
	case <-time.After(length):
		return nil
	}
}

// connectToPrimary is connect, tried again for as long as a switch may explain its failure.
func (p *Pool) connectToPrimary(r Request) (*Conn, error) {
	for start := time.Now(); ; {
		c, err := p.connect(r.Login)
		if _, answered := errors.AsType[*pgerr.Error](err); err == nil || answered && !IsLoss(err) || !p.suspect() || time.Since(start) > switchPatience {
			return c, err
		}
		if err := p.sleep(r, 4*switchPoll); err != nil {
			return nil, err
		}
	}
}

// suspect has the servers looked at now, and reports whether a primary can be hoped for.
func (p *Pool) suspect() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	g := p.group
	if g == nil {
		return false
	}
	for _, m := range g.members {
		m.wake()
	}
	return g.primary != nil || time.Since(g.lostAt) < switchPatience
}

// Standbys returns the pools of the node's standbys that answer, in order of address.
func (p *Pool) Standbys() (fit []*Pool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.group == nil {
		return nil
	}
	for _, m := range p.group.members {
		if m.role == standby && m.system == p.group.system {
			fit = append(fit, m.reads)
		}
	}
	slices.SortFunc(fit, func(a, b *Pool) int { return a.Address().compare(b.Address()) })
	return fit
}

// Standby returns one of those at random, or else p.
func (p *Pool) Standby() *Pool {
	if fit := p.Standbys(); fit != nil {
		return fit[rand.IntN(len(fit))]
	}
	return p
}
