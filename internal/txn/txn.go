// Package txn runs one session's transaction across nodes: it borrows
// connections (txn.go), keeps savepoints (block.go), takes snapshots that agree
// (snapshot.go, gate.go), and commits in two phases (vote.go, commit.go). A Manager resolves
// what a failure has left in doubt (recover.go) and ends deadlocks (deadlock.go).
package txn

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"sherd/internal/catalog"
	"sherd/internal/node"
)

// Access says what a statement may do on a node.
type Access bool

// The kinds of access. A statement that only may write counts as Write.
const (
	Read  Access = false
	Write Access = true
)

// Txn is a session's transaction. One value serves the session's transactions in
// turn: Commit and Rollback leave it ready for the next.
//
// Until Begin, nodes get no BEGIN and each batch commits by itself, which is
// right for a statement that runs in one batch or that only reads. After Begin,
// each node joins a transaction block with its first statement.
//
// Only the session's goroutine uses a Txn, except for Cancel and Interrupt.
type Txn struct {
	// Settings are the session's. Conn applies them.
	Settings *node.Settings
	// DefaultIsolation is the level that applies where Settings choose none.
	DefaultIsolation string
	// Map is the one that the session last saw.
	Map *catalog.Map

	manager  *Manager
	login    node.Login
	onNotice func(body []byte)

	also       map[string]string
	loan       loan
	open       bool
	mode       Mode
	savepoints []savepoint
	hooks      []Hook
	snapshot   *snapshot
	seat       *catalog.Node // see serializable.go
	postponed  bool
	exempt     bool // see Exempt
	foresight  foresight
	owed       []gid  // commits that their nodes have missed
	owes       bool   // see Owe
	takings    uint64 // counts the statements that may have taken locks
	portals    uint64 // counts those of Stages

	// mu guards what Cancel reads. The session's goroutine takes it only to write.
	mu          sync.Mutex
	parts       []part
	pinned      *node.Conn
	aside       *node.Conn
	asideNode   int32
	began       time.Time // when the first node joined the block
	serial      uint64    // counts statements
	firstSerial uint64
	yields      bool // within Yielding
	running     bool // a statement is under way
	canceled    bool
	committing  bool
	closed      bool
	interrupt   chan struct{}
}

// part is one node's share of the transaction.
type part struct {
	node   *catalog.Node
	conn   *node.Conn
	begun  bool
	writes bool // it may have written
	wrote  bool // it is known to have
	locks  bool // it has locked rows or tables
	voted  bool
	frozen bool // it has a share in the snapshot

	queried  bool           // it has run a statement that takes a snapshot
	fallible bool           // its commit can fail even if it has not written
	tried    bool           // a write has ended on it
	awaited  uint64         // see handover.go
	settings *node.Settings // the session's at its last statement, or nil if that has been undone
}

// Hook is work that is tied to the end of a transaction. Any field may be nil.
// Rolling back to an earlier savepoint calls Undone and drops the hook.
type Hook struct {
	// Committing runs before the commit, which an error turns into a rollback.
	Committing func() error
	// Done runs after a commit, also one whose outcome is unknown.
	Done func()
	// Undone runs after a rollback.
	Undone func()
}

// New returns the Txn of a session that logs in as role. onNotice gets the body
// of each notice from a node.
func (m *Manager) New(role string, onNotice func(body []byte)) *Txn {
	login := node.Login{Database: m.database, Role: role}
	return &Txn{Settings: node.NoSettings, manager: m, login: login, onNotice: onNotice, interrupt: make(chan struct{}, 1)}
}

// Login returns the session's database and role.
func (t *Txn) Login() node.Login { return t.login }

// Begin makes what follows atomic across nodes and statements. It sends nothing,
// and does nothing if the transaction is already open.
func (t *Txn) Begin() { t.open = true }

// Open reports whether Begin has been called.
func (t *Txn) Open() bool { return t.open }

// AddHook ties h to the transaction.
func (t *Txn) AddHook(h Hook) { t.hooks = append(t.hooks, h) }

// Conn returns the transaction's connection to n, with the session's settings and
// whatever else the node has missed queued on it. The caller adds its statement
// and receives the batch.
func (t *Txn) Conn(n *catalog.Node, access Access) (*node.Conn, error) {
	return t.ConnFor(n, access, catalog.AnyTables)
}

// ConnFor is Conn for a statement that is known to use no other than these tables.
func (t *Txn) ConnFor(n *catalog.Node, access Access, tables catalog.Tables) (*node.Conn, error) {
	if access == Write && t.onStandby(n) {
		return nil, errOnStandby()
	}
	if access == Write && !t.open {
		if err := t.checkPinned(); err != nil {
			return nil, err
		}
	}
	if err := t.CheckSerializable(n, tables); err != nil {
		return nil, err
	}
	if t.open {
		if err := t.checkSnapshot(n); err != nil {
			return nil, err
		}
	}
	p, err := t.enlist(n)
	if err == nil {
		err = t.ready(p)
	}
	if err != nil {
		return nil, err
	}
	if tables != catalog.NoTables {
		t.awaitCommits(p, access)
	}
	if access == Write && !p.writes {
		t.foresee(p)
		p.writes = true
	}
	return p.conn, nil
}

// enlist returns n's part, which is valid until the next node joins.
func (t *Txn) enlist(n *catalog.Node) (*part, error) {
	p := t.part(n.ID)
	if p == nil {
		return t.join(n)
	}
	if err := t.manager.payDebts(n); err != nil {
		return nil, err
	}
	return p, t.Canceled()
}

func (t *Txn) ready(p *part) error {
	if p.conn.Broken() {
		return lostConnection(p.conn)
	}
	want, lent := t.Settings, t.onLoan()
	if !p.begun {
		own := want
		if lent {
			own = want.Without("role")
		}
		if err := p.conn.Settle(own); err != nil {
			return err
		}
		if p.begun = t.open; p.begun {
			t.catchUp(p.conn)
		}
	}
	plainly := p.begun && !p.queried && t.postponesPlainly()
	p.settings, p.queried = want, p.begun && !plainly
	switch {
	case lent:
		return t.loan.apply(p.conn, t.withAlso(want))
	case plainly:
		p.conn.ApplyPlainly(t.withAlso(want))
	default:
		p.conn.Apply(t.withAlso(want))
	}
	return nil
}

// withAlso adds the settings that Also has given.
func (t *Txn) withAlso(settings *node.Settings) *node.Settings {
	if t.also == nil {
		return settings
	}
	values := settings.Values()
	maps.Copy(values, t.also)
	return node.NewSettings(values)
}

// Also gives the nodes a setting of Sherd's own besides the session's, until restore is called.
func (t *Txn) Also(name, value string) (restore func()) {
	outer := t.also
	t.also = map[string]string{}
	maps.Copy(t.also, outer)
	t.also[name] = value
	return func() { t.also = outer }
}

func (t *Txn) part(id int32) *part {
	for i := range t.parts {
		if t.parts[i].node.ID == id {
			return &t.parts[i]
		}
	}
	return nil
}

// Everywhere runs s on each of nodes at once, and returns their results in order.
func (t *Txn) Everywhere(nodes []*catalog.Node, access Access, s *node.Statement) ([]node.Result, error) {
	conns := make([]*node.Conn, len(nodes))
	for i, n := range nodes {
		var err error
		if conns[i], err = t.Conn(n, access); err == nil {
			err = conns[i].Start(s)
		}
		if err != nil {
			return nil, err
		}
	}
	results := make([]node.Result, len(nodes))
	for i, c := range conns {
		var err error
		if results[i], err = c.Collect(); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// Holds reports whether the transaction has a connection to the node with this id.
func (t *Txn) Holds(id int32) bool { return t.part(id) != nil }

// First returns the node that the open transaction began on first, or nil. Its seat comes before all others.
func (t *Txn) First() (first *catalog.Node) {
	for _, p := range t.parts {
		if p.begun && (first == nil || t.seat != nil && t.seat.ID == p.node.ID) {
			first = p.node
		}
	}
	return first
}

func (t *Txn) join(n *catalog.Node) (*part, error) {
	if err := t.awaitLull(); err != nil {
		return nil, err
	}
	conn := t.pinned
	if conn == nil || n.ID != catalog.HomeID {
		var err error
		if conn, err = t.acquire(n); err != nil {
			return nil, err
		}
	}
	t.mu.Lock()
	if t.parts = append(t.parts, part{node: n, conn: conn}); t.open {
		t.noteStart()
	}
	canceled := t.canceled
	t.mu.Unlock()
	if canceled {
		return nil, node.Canceled()
	}
	return &t.parts[len(t.parts)-1], nil
}

func (t *Txn) acquire(n *catalog.Node) (*node.Conn, error) {
	if err := t.manager.payDebts(n); err != nil {
		return nil, err
	}
	pool := n.Pool
	if t.onStandby(n) {
		pool = pool.Standby()
	}
	conn, err := pool.Acquire(node.Request{
		Login: t.login, Settings: t.Settings, Urgent: len(t.parts) > 0 || t.pinned != nil, Interrupt: t.interrupt, Owner: t,
	})
	if err == nil {
		conn.OnNotice, conn.Untimed = t.onNotice, true
	}
	return conn, err
}

// Pin keeps the transaction's connection to the home node for the rest of the
// session, because its back end is about to hold session state.
func (t *Txn) Pin(home *catalog.Node) error {
	if t.pinned != nil {
		return nil
	}
	p := t.part(home.ID)
	if p == nil {
		var err error
		if p, err = t.join(home); err != nil {
			return err
		}
	}
	t.setPinned(p.conn)
	t.pinned.Pin()
	return nil
}

// Unpin gives up the pinned connection, and so the state in it. No transaction
// may be under way.
func (t *Txn) Unpin() {
	if t.pinned != nil {
		conn := t.pinned
		t.setPinned(nil)
		conn.Release()
	}
}

func (t *Txn) setPinned(c *node.Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pinned = c
}

// Pinned reports whether the session keeps a back end.
func (t *Txn) Pinned() bool { return t.pinned != nil }

// LostState reports whether the pinned connection has been lost.
func (t *Txn) LostState() bool { return t.pinned != nil && t.pinned.Broken() }

// checkPinned fails if the pinned back end is known to have ended. A write may rely on its advisory locks.
func (t *Txn) checkPinned() error {
	if c := t.pinned; c != nil && c.CanQueue() && !c.Quiet() {
		return cmp.Or(c.Sync(), c.Drain())
	}
	return nil
}

// Quiesce ends every batch that a failed statement has left running. The session
// calls it after any error, so a statement may simply return on its first one.
func (t *Txn) Quiesce() {
	var wg sync.WaitGroup
	for _, p := range t.parts {
		if p.conn.Busy() {
			p.conn.OnNotice = nil
			wg.Go(func() {
				p.conn.Abandon()
				p.conn.OnNotice = t.onNotice
			})
		}
	}
	wg.Wait()
}

// Discard ends every running batch and drops its rows. Inside a block it lets them
// finish, since a cancel would abort the block.
func (t *Txn) Discard() error {
	if !t.open {
		t.Quiesce()
		return nil
	}
	return t.each(t.begun(), func(*part) error { return nil }, drain)
}

// Rollback undoes the transaction on every node.
func (t *Txn) Rollback() {
	t.Quiesce()
	_ = t.each(t.begun(), start(&rollbackStatement), drain) // a connection that fails is closed, which rolls back
	t.finish(false)
}

func (t *Txn) begun() []*part {
	var begun []*part
	for i := range t.parts {
		if t.parts[i].begun {
			begun = append(begun, &t.parts[i])
		}
	}
	return begun
}

func (t *Txn) finish(committed bool) {
	t.mu.Lock()
	parts := t.parts
	t.parts, t.committing, t.began = t.parts[:0], false, time.Time{}
	t.mu.Unlock()
	for _, p := range parts {
		if p.conn != t.pinned {
			p.conn.Release()
		}
	}
	clear(parts)
	t.open, t.mode, t.savepoints, t.snapshot = false, Mode{}, t.savepoints[:0], nil
	t.foresight.node, t.seat, t.owes, t.takings = nil, nil, false, 0
	t.runHooks(0, committed)
}

// runHooks ends the hooks from index from on.
func (t *Txn) runHooks(from int, committed bool) {
	if from == len(t.hooks) {
		return
	}
	hooks := slices.Clone(t.hooks[from:])
	t.hooks = slices.Delete(t.hooks, from, len(t.hooks))
	if !committed {
		slices.Reverse(hooks)
	}
	for _, h := range hooks {
		if committed && h.Done != nil {
			h.Done()
		} else if !committed && h.Undone != nil {
			h.Undone()
		}
	}
}
