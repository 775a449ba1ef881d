package txn

import (
	"cmp"
	"slices"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
)

var (
	gateStatement = node.Prepared("LOCK sherd.gate IN ROW EXCLUSIVE MODE")
	// A coordinator that stalls while it holds a gate is cut off.
	promptStatement = node.Prepared("SET LOCAL idle_in_transaction_session_timeout = '4s'")
)

// Commit makes the transaction's writes durable on all nodes or on none. An error
// means none, unless its code is 08007: then the outcome is unknown, but still the
// same on every node.
func (t *Txn) Commit() error {
	if !t.open && len(t.hooks) == 0 {
		t.finish(true)
		return nil
	}
	err := t.enterCommit()
	if err == nil {
		err = t.commit()
	}
	if err != nil && !pgerr.Is(err, pgerrcode.TransactionResolutionUnknown) {
		t.Rollback()
		return err
	}
	// Nodes that only read commit last, so their locks outlast the decision.
	_ = t.each(t.begun(), start(&commitStatement), drain)
	t.finish(true)
	if owed := t.owed; owed != nil {
		t.owed = nil
		t.manager.announce(t.Map.Home(), owed)
	}
	return err
}

// RefreshWriters gives the nodes that may have written, with their next batch, the settings that have changed since.
func (t *Txn) RefreshWriters() error {
	return t.refreshWriters(func(*part) bool { return true })
}

func (t *Txn) refreshWriters(matters func(*part) bool) error {
	for i := range t.parts {
		if p := &t.parts[i]; p.begun && p.writes && p.queried && p.settings != t.Settings && matters(p) {
			t.foresight.settings = nil
			if err := t.ready(p); err != nil {
				return err
			}
		}
	}
	return nil
}

// Agrees says that the back end on n has itself made the last changes to Settings.
func (t *Txn) Agrees(n *catalog.Node) { t.part(n.ID).settings = t.Settings }

// commitReadsSettings reports whether p's commit may run deferred triggers, or be asked for another durability.
func (t *Txn) commitReadsSettings(p *part) bool {
	now, _ := t.Settings.Get("synchronous_commit")
	then, _ := cmp.Or(p.settings, node.NoSettings).Get("synchronous_commit")
	return now != then || !t.manager.nothingDeferrable.Load()
}

func (t *Txn) enterCommit() error {
	if err := t.refreshWriters(t.commitReadsSettings); err != nil {
		return err
	}
	for _, h := range t.hooks {
		if h.Committing != nil {
			if err := h.Committing(); err != nil {
				return err
			}
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed || t.canceled && t.running {
		return node.Canceled()
	}
	t.committing = true
	return nil
}

// Wrote says how many rows a write has changed on n. Any at all saves asking at commit.
func (t *Txn) Wrote(n *catalog.Node, rows int64) {
	p := t.part(n.ID)
	p.wrote = p.wrote || rows > 0
	t.noteWrite(p)
}

// MayFail says that the commit on n, the home node, has work to do that can fail. The others then depend on it.
func (t *Txn) MayFail(n *catalog.Node) {
	if p := t.part(n.ID); p != nil {
		p.writes, p.fallible = true, true
	}
}

// Locked says that a statement has locked rows or tables on nodes, which the transaction's writes may rely on.
func (t *Txn) Locked(nodes ...*catalog.Node) {
	for _, n := range nodes {
		t.part(n.ID).locks = true
	}
	t.takings++
}

// checkLocks fails unless the nodes that only hold locks still have them. Then the transaction
// has held all its locks at one time, and it no longer matters when they go.
func (t *Txn) checkLocks() error {
	var holders []*part
	for i := range t.parts {
		if p := &t.parts[i]; p.begun && p.locks && !p.writes {
			holders = append(holders, p)
		}
	}
	return t.each(holders, func(p *part) error { return p.conn.Sync() }, drain)
}

// commit ends the writers' transactions. Each part that it ends is no longer begun.
func (t *Txn) commit() error {
	writers := slices.DeleteFunc(t.begun(), func(p *part) bool { return !p.writes })
	if len(writers) == 0 {
		return nil
	}
	if err := cmp.Or(t.checkPinned(), t.checkLocks()); err != nil {
		return err
	}
	if len(writers) == 1 {
		return t.commitAlone(writers[0])
	}
	b, err := t.poll(writers)
	switch {
	case pgerr.Is(err, pgerrcode.ReadOnlySQLTransaction):
		return pgerr.Unsupported("cannot commit writes on several nodes once the transaction is read-only").
			WithHint("Leave out SET TRANSACTION READ ONLY after the writes.")
	case err != nil:
		return err
	case len(b.others) == 0:
		return t.commitAlone(b.decider)
	}
	slices.SortFunc(b.others, func(a, b *part) int { return cmp.Compare(a.node.ID, b.node.ID) })
	return t.commitTogether(b)
}

// commitAlone commits the only writer, if there is one.
func (t *Txn) commitAlone(p *part) error {
	if p == nil {
		return nil
	}
	if p.conn.Broken() {
		return lostConnection(p.conn)
	}
	p.begun = false
	return Uncertain(p.conn, end(p.conn.Run(&commitStatement)))
}

// commitTogether is rounds 2 to 4. The decision row is already written, so from the
// first PREPARE on, recovery's probe waits for the decider and gets a final answer.
func (t *Txn) commitTogether(b ballot) error {
	decider, others := b.decider, b.others
	t.manager.gate.yield()
	defer t.manager.gate.resume()
	name := func(p *part) gid {
		return t.manager.names.gid(decider.node.ID, decider.conn.PID(), p.node.ID, b.decision)
	}
	var debts []string
	if t.owes {
		for _, p := range others {
			debts = append(debts, name(p).name)
		}
		if err := t.noteDebts(decider, debts); err != nil {
			return err
		}
	}
	if err := t.lockGates(b); err != nil {
		return err
	}
	err := t.each(others, func(p *part) error { return p.conn.Start(name(p).statement(prepare)) }, func(p *part) error {
		result, err := p.conn.Collect()
		t.count(p, result)
		err = end(result, err)
		p.begun = !p.conn.Broken() && p.conn.Status() != node.Idle
		return err
	})
	if err == nil && !decider.conn.Quiet() {
		// A decider that is lost before it is told to commit leaves nothing in doubt.
		err = cmp.Or(decider.conn.Sync(), decider.conn.Drain())
	}
	if err == nil {
		err = t.commitAlone(decider)
	}
	prepared := slices.DeleteFunc(others, func(p *part) bool { return p.begun })
	if pgerr.Is(err, pgerrcode.TransactionResolutionUnknown) {
		committed, probeErr := t.manager.probe(decider.node, name(decider), true)
		switch {
		case probeErr != nil:
			return err
		case committed:
			err = nil
		case t.resolve(prepared, name, rollbackPrepared) > 0:
			return lostConnection(decider.conn)
		default: // recovery has been here first, and may have collected the decision
			return err
		}
	}
	if err == nil {
		if t.resolve(prepared, name, commitPrepared); t.owes && t.owed == nil {
			t.strikeDebts(decider, debts)
		} else if t.owes {
			t.owed = nil // they are announced
		}
	} else {
		t.resolve(prepared, name, rollbackPrepared)
	}
	return err
}

// lockGates takes the gates in order of id, as readers do. The last travels with PREPARE.
func (t *Txn) lockGates(b ballot) error {
	for i, p := range b.others {
		last := i == len(b.others)-1
		if !p.voted && b.checks {
			p.conn.Queue(&checkStatement)
		}
		if !last {
			p.conn.Untimed = false // a worker's, which this commit releases
			p.conn.Queue(&promptStatement)
		}
		if p.voted || p.conn.Vouched() {
			p.conn.Queue(&gateStatement)
		} else {
			p.conn.Send(&voteStatement)
			p.conn.Send(&gateStatement)
		}
		if last {
			break
		}
		if err := p.conn.Sync(); err != nil {
			return err
		}
		result, err := p.conn.Collect()
		if t.count(p, result); err != nil {
			return err
		}
	}
	return nil
}

// resolve is round 4, and returns on how many parts it found the transaction. Where
// the session's connection fails, it tries one of the service role. Recovery gets the rest.
func (t *Txn) resolve(parts []*part, name func(*part) gid, verb string) (found int) {
	for _, p := range parts {
		_ = p.conn.Start(name(p).statement(verb)) // a failure breaks the connection
	}
	for _, p := range parts {
		resolved, err := true, p.conn.Drain()
		if err != nil || p.conn.Broken() {
			err = p.node.Pool.Service(t.login.Database, func(c *node.Conn) (err error) {
				resolved, err = resolvePrepared(c, name(p), verb)
				return err
			})
		}
		if err != nil {
			t.manager.log.Warn("a transaction is left for recovery", "statement", name(p).statement(verb).SQL, "error", err)
			if verb == commitPrepared {
				t.owed = append(t.owed, name(p))
				t.manager.debts.add(name(p))
			}
		} else if resolved {
			found++
		}
	}
	return found
}

// end checks the reply to a statement that ends a transaction. In a failed
// transaction such a statement succeeds, and only its tag tells.
func end(result node.Result, err error) error {
	if err == nil && result.Tag == "ROLLBACK" {
		return pgerr.New(pgerrcode.InFailedSQLTransaction, "the transaction had failed on a node and was rolled back")
	}
	return err
}

func lostConnection(c *node.Conn) error {
	return pgerr.New(pgerrcode.ConnectionFailure, "lost the connection to node %s", c.Address())
}

// Uncertain turns the loss of c, during a batch that commits, into 08007.
func Uncertain(c *node.Conn, err error) error {
	if err == nil || !c.Broken() {
		return err
	}
	return pgerr.New(pgerrcode.TransactionResolutionUnknown,
		"lost the connection to node %s during commit: the transaction may or may not have committed", c.Address()).
		WithDetail("%s", pgerr.From(err).Message)
}
