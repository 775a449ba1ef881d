package node

import (
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
)

const (
	// sharePatience is how long a request waits for one of the share before it
	// goes beyond it: the holders may be waiting for this very client.
	sharePatience = time.Second
	// limitPatience is how long a request waits when the node is full.
	limitPatience = 30 * time.Second
	// fullPatience is how long a login is retried when others, such as another coordinator, have filled the node.
	fullPatience = 5 * time.Second
	// trustedIdle is how long a connection is lent without checking its socket.
	trustedIdle = 20 * time.Millisecond
	// firstLimit applies until the node has said how many connections it takes.
	firstLimit = 16
)

// Pool lends connections to one node.
//
// A session's first connection waits its turn while the pool's share, a third of
// the node's limit, is lent, and never takes the last quarter. Further connections
// go past the queue. So sessions that each hold one node and want another do not
// starve each other. The coordinator's own have a reserve beyond the limit, since they
// end the waits of the others.
type Pool struct {
	pools *Pools
	// address is that of the server which connections are made to.
	address atomic.Pointer[Address]
	// standby says that this server may be one.
	standby bool
	// lastLoss is when a connection was last lost, which may mean that the idle ones are.
	lastLoss atomic.Pointer[time.Time]

	mu      sync.Mutex
	idle    map[Login][]*Conn // most recently used last
	idlers  int
	lent    int // connections being opened included
	pinned  int // of those lent, how many are kept for whole sessions
	limit   int
	sized   bool
	waiters []*waiter
	listed  map[string][]Address // the node's servers, by the databases that list several
	group   *group               // nil for a single server
	health
}

// rank is how much of a pool a request may fill.
type rank uint8

const (
	first rank = iota
	overdue
	further
	own
)

type waiter struct {
	rank     rank
	admitted chan struct{}
}

// Request asks for a connection.
type Request struct {
	Login Login
	// Settings are those that the borrower is going to apply.
	Settings *Settings
	// Urgent is set by a borrower that already holds a connection.
	Urgent bool
	// Interrupt ends the wait with 57014. It may be nil.
	Interrupt <-chan struct{}
	// Owner is what a Stall of the connection reports.
	Owner any
}

func newPool(pools *Pools, address Address) *Pool {
	p := &Pool{pools: pools, idle: map[Login][]*Conn{}, limit: firstLimit, listed: map[string][]Address{}, health: health{conns: map[*Conn]struct{}{}}}
	p.address.Store(&address)
	return p
}

// Address names the node by its primary.
func (p *Pool) Address() Address { return *p.address.Load() }

// Service runs use on a connection of the service role to database, with default
// settings and outside any transaction.
func (p *Pool) Service(database string, use func(*Conn) error) error {
	c, err := p.AcquireService(database)
	if err != nil {
		return err
	}
	defer c.Release()
	return use(c)
}

// AcquireService lends the connection that Service would use, until its Release.
func (p *Pool) AcquireService(database string) (*Conn, error) {
	login := Login{Database: database, Role: p.pools.service.Role}
	c, err := p.acquire(Request{Login: login, Settings: serviceSettings}, own)
	if err != nil {
		return nil, err
	}
	if err := c.ApplyNow(serviceSettings); err != nil {
		c.Release()
		return nil, err
	}
	return c, nil
}

// serviceSettings shield the coordinator's own statements from the defaults of
// the database and the role.
var serviceSettings = NewSettings(map[string]string{
	"search_path":                   "pg_catalog, pg_temp",
	"default_transaction_isolation": "read committed",
	"default_transaction_read_only": "off",
	"statement_timeout":             "0",
	"lock_timeout":                  "0",
	"idle_session_timeout":          "0",
	"application_name":              "sherd",
})

// Acquire lends an idle connection until its Release.
func (p *Pool) Acquire(r Request) (*Conn, error) {
	if r.Urgent {
		return p.acquire(r, further)
	}
	return p.acquire(r, first)
}

func (p *Pool) acquire(r Request, rank rank) (*Conn, error) {
	p.mu.Lock()
	if err := p.awaitPrimary(r, rank); err != nil {
		p.mu.Unlock()
		return nil, err
	}
	if p.hasRoom(rank) && (rank > first || len(p.waiters) == 0) {
		p.lent++
	} else if err := p.wait(r, rank); err != nil {
		p.mu.Unlock()
		return nil, err
	}
	for {
		c := p.takeIdle(r)
		if c == nil {
			break
		}
		c.owner = r.Owner
		p.mu.Unlock()
		if time.Since(c.idleSince) < trustedIdle && !c.Broken() && !p.lostSince(c) || c.Quiet() {
			return c, nil
		}
		c.Interrupt()
		p.mu.Lock()
	}
	evicted, sized := p.evict(), p.sized
	p.dialing++
	p.login = Login{Database: r.Login.Database, Role: p.pools.service.Role}
	p.mu.Unlock()
	if evicted != nil {
		evicted.close()
	}
	c, err := p.open(r, sized)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dialing--; err != nil {
		p.lent--
		p.admit()
		return nil, err
	}
	c.owner = r.Owner
	return c, nil
}

func (p *Pool) lostSince(c *Conn) bool {
	at := p.lastLoss.Load()
	return at != nil && at.After(c.idleSince)
}

func (p *Pool) hasRoom(rank rank) bool {
	switch rank {
	case first:
		return p.hasRoom(overdue) && p.lent-p.pinned <= p.limit/3
	case overdue:
		return p.lent < p.limit-p.limit/4
	case further:
		return p.lent < p.limit
	default:
		return p.lent <= p.limit+p.limit/10
	}
}

// wait returns with the lock held, and with a place counted in lent unless it fails.
func (p *Pool) wait(r Request, rank rank) error {
	w := &waiter{rank: rank, admitted: make(chan struct{})}
	p.waiters = append(p.waiters, w)
	var err error = pgerr.New(pgerrcode.TooManyConnections, "no connection to node %s came free", p.Address()).
		WithHint("End idle transactions, or raise max_connections on the node.")
waiting:
	for _, patience := range []time.Duration{sharePatience, limitPatience} {
		p.mu.Unlock()
		select {
		case <-w.admitted:
			p.mu.Lock()
			return nil
		case <-r.Interrupt:
			p.mu.Lock()
			err = Canceled()
			break waiting
		case <-time.After(patience):
			p.mu.Lock()
			w.rank = max(w.rank, overdue)
			p.admit()
		}
	}
	i := slices.Index(p.waiters, w)
	if i < 0 {
		return nil // admitted meanwhile
	}
	p.waiters = slices.Delete(p.waiters, i, i+1)
	return err
}

// Canceled returns the error of a statement that its client cancelled.
func Canceled() *pgerr.Error {
	return pgerr.New(pgerrcode.QueryCanceled, "canceling statement due to user request")
}

func (p *Pool) admit() {
	for len(p.waiters) > 0 {
		i := slices.IndexFunc(p.waiters, func(w *waiter) bool { return p.hasRoom(w.rank) })
		if i < 0 {
			return
		}
		p.lent++
		close(p.waiters[i].admitted)
		p.waiters = slices.Delete(p.waiters, i, i+1)
	}
}

// takeIdle prefers a connection that already has the settings asked for, and then one that knows the
// most custom parameters. That keeps the others fit for sessions that have not set them.
func (p *Pool) takeIdle(r Request) *Conn {
	idle := p.idle[r.Login]
	best := -1
	for i := len(idle) - 1; i >= 0; i-- {
		state := &idle[i].settings
		if !state.suits(r.Settings) {
			continue
		}
		if state.current.equal(r.Settings) {
			best = i
			break
		}
		if best < 0 || len(state.custom) > len(idle[best].settings.custom) {
			best = i
		}
	}
	if best < 0 {
		return nil
	}
	return p.remove(r.Login, best)
}

func (p *Pool) remove(login Login, i int) *Conn {
	idle := p.idle[login]
	c := idle[i]
	p.idle[login] = slices.Delete(idle, i, i+1)
	p.idlers--
	return c
}

// evict takes out the longest idle connection if a new one would be one too many.
// Idle connections are kept within half the limit, to leave room for other
// coordinators.
func (p *Pool) evict() *Conn {
	if p.lent+p.idlers <= p.limit/2 {
		return nil
	}
	var oldest *Conn
	for _, idle := range p.idle {
		if len(idle) > 0 && (oldest == nil || idle[0].idleSince.Before(oldest.idleSince)) {
			oldest = idle[0]
		}
	}
	if oldest == nil {
		return nil
	}
	return p.remove(oldest.login, 0)
}

func (p *Pool) open(r Request, sized bool) (*Conn, error) {
	c, err := p.connectToPrimary(r)
	for deadline := time.Now().Add(fullPatience); isFull(err) && time.Now().Before(deadline); c, err = p.connectToPrimary(r) {
		p.trim(0)
		if err := p.sleep(r, fullPatience/50); err != nil {
			return nil, err
		}
	}
	// A client's own pool would keep a session that only fails, and only a new login brings new keys.
	if pgerr.Is(err, pgerrcode.InvalidPassword) && r.Login.RoleOID != 0 {
		return nil, pgerr.From(p.dialError(err)).WithSeverity("FATAL").WithHint("The role or its password may have changed. Log in again.")
	}
	if err != nil {
		return nil, p.dialError(err)
	}
	if sized {
		return c, nil
	}
	result, err := c.Query("SELECT pg_catalog.current_setting('max_connections')::pg_catalog.int4 - " +
		"pg_catalog.current_setting('superuser_reserved_connections')::pg_catalog.int4")
	allowed, parseErr := strconv.Atoi(result.Value())
	if err != nil || parseErr != nil {
		c.close()
		return nil, p.dialError(errors.Join(err, parseErr))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.limit, p.sized = max(allowed*9/10, 1), true
	p.admit()
	return c, nil
}

// isFull reports whether a login failed by the server's limit, and not by a role's or a database's.
func isFull(err error) bool {
	return pgerr.Is(err, pgerrcode.TooManyConnections) && !slices.Contains([]string{"InitializeSessionUserId", "CheckMyDatabase"}, pgerr.From(err).Routine)
}

// Pin says that the borrower keeps the connection between transactions, for the
// state that it holds. It no longer counts against the share, and is never lent again.
func (c *Conn) Pin() {
	if c.Spend(); c.pinned {
		return
	}
	c.pinned = true
	c.pool.countPinned(1)
}

func (p *Pool) countPinned(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pinned += n
	p.admit()
}

// Release returns the connection to its pool, or closes it if it is not as a
// new borrower expects it.
func (c *Conn) Release() {
	p := c.pool
	if c.pinned {
		p.countPinned(-1)
	}
	if c.Broken() || c.Busy() || c.spent.Load() || c.status != Idle || c.quiet > 0 ||
		c.generation != p.pools.generation.Load() || p.pools.closed.Load() {
		c.close()
		p.giveBack(nil)
		return
	}
	c.OnNotice, c.Untimed = nil, false
	c.in.Shrink()
	c.out.Shrink()
	c.idleSince = time.Now()
	p.giveBack(c)
}

func (p *Pool) giveBack(c *Conn) {
	p.mu.Lock()
	if c != nil {
		c.owner = nil
		p.idle[c.login] = append(p.idle[c.login], c)
		p.idlers++
	}
	p.lent--
	p.admit()
	p.mu.Unlock()
}

func (p *Pool) trim(age time.Duration) {
	var old []*Conn
	p.mu.Lock()
	for login := range p.idle {
		for len(p.idle[login]) > 0 && time.Since(p.idle[login][0].idleSince) >= age {
			old = append(old, p.remove(login, 0))
		}
		if len(p.idle[login]) == 0 {
			delete(p.idle, login)
		}
	}
	p.mu.Unlock()
	for _, c := range old {
		c.close()
	}
}

// Usage counts a pool's connections, and the requests that wait for one.
type Usage struct {
	Lent    int `json:"lent"`
	Idle    int `json:"idle"`
	Waiting int `json:"waiting"`
}

// Usage returns the pool's.
func (p *Pool) Usage() Usage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Usage{p.lent, p.idlers, len(p.waiters)}
}
