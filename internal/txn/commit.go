package txn

import (
	"cmp"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/wire"
)

const (
	wrote = "pg_catalog.pg_current_xact_id_if_assigned() IS NOT NULL"
	// A vote says whether the node has written. It also makes the node's commit
	// durable whatever the session asked for, since the other nodes rely on it, and
	// lifts the time-outs, which would leave the outcome in doubt.
	vote = "SELECT " + wrote + `,
	CASE WHEN pg_catalog.current_setting('synchronous_commit') NOT IN ('on', 'remote_apply')
	THEN pg_catalog.set_config('synchronous_commit', 'on', true) END,
	CASE WHEN pg_catalog.current_setting('statement_timeout') <> '0' THEN pg_catalog.set_config('statement_timeout', '0', true) END,
	CASE WHEN pg_catalog.current_setting('lock_timeout') <> '0' THEN pg_catalog.set_config('lock_timeout', '0', true) END`
)

var (
	checkStatement  = node.Prepared("SET CONSTRAINTS ALL IMMEDIATE")
	voteStatement   = node.Prepared(vote)
	decideStatement = node.Prepared(vote+", CASE WHEN "+wrote+" THEN sherd.decide($1) END", pgtype.ByteaOID)
	gateStatement   = node.Prepared("LOCK sherd.gate IN ROW EXCLUSIVE MODE")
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
	return err
}

func (t *Txn) enterCommit() error {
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

// Wrote says that a statement has changed rows on n, which saves asking at commit.
func (t *Txn) Wrote(n *catalog.Node) { t.part(n.ID).wrote = true }

// commit ends the writers' transactions. Each part that it ends is no longer begun.
func (t *Txn) commit() error {
	writers := slices.DeleteFunc(t.begun(), func(p *part) bool { return !p.writes })
	if len(writers) < 2 {
		return t.commitAlone(writers)
	}
	// The decider is the one writer that does not prepare. That must be the home node
	// where it writes: temporary tables, cursors and NOTIFY cannot be prepared.
	if i := slices.IndexFunc(writers, func(p *part) bool { return p.node.ID == catalog.HomeID }); i > 0 {
		writers[0], writers[i] = writers[i], writers[0]
	}
	secret := make([]byte, 16)
	_, _ = rand.Read(secret) // documented never to fail
	writers, err := t.poll(writers, secret)
	if pgerr.Is(err, pgerrcode.ReadOnlySQLTransaction) {
		return pgerr.Unsupported("cannot commit writes on several nodes once the transaction is read-only").
			WithHint("Leave out SET TRANSACTION READ ONLY after the writes.")
	} else if err != nil {
		return err
	}
	if len(writers) < 2 {
		return t.commitAlone(writers)
	}
	others := writers[1:]
	slices.SortFunc(others, func(a, b *part) int { return cmp.Compare(a.node.ID, b.node.ID) })
	return t.commitTogether(writers[0], others, decisionID(secret))
}

// poll is round 1. It checks deferred constraints, which must not wait for locks once
// a gate is held. It returns the parts that really wrote, the first of which now holds
// the decision row. A second and last part that is known to have written is not
// asked: its checks travel with round 2.
func (t *Txn) poll(candidates []*part, secret []byte) ([]*part, error) {
	decide := decideStatement
	decide.Params, decide.ParamFormats = [][]byte{secret}, wire.Formats{wire.Binary}
	asked := candidates
	if len(candidates) == 2 && candidates[1].wrote {
		asked = candidates[:1]
	}
	var writers []*part
	err := t.each(asked, func(p *part) error {
		if p.conn.Queue(&checkStatement); p == candidates[0] {
			return p.conn.Start(&decide)
		}
		return p.conn.Start(&voteStatement)
	}, func(p *part) error {
		result, err := p.conn.Collect()
		if p.voted = true; result.Value() == "t" {
			writers = append(writers, p)
		}
		return err
	})
	writers = append(writers, candidates[len(asked):]...)
	if err == nil && len(writers) > 1 && writers[0] != candidates[0] {
		_, err = writers[0].conn.Run(&decide)
	}
	return writers, err
}

// commitAlone commits the only writer, if there is one.
func (t *Txn) commitAlone(writers []*part) error {
	if len(writers) == 0 {
		return nil
	}
	p := writers[0]
	if p.conn.Broken() {
		return lostConnection(p.conn)
	}
	p.begun = false
	return Uncertain(p.conn, end(p.conn.Run(&commitStatement)))
}

// commitTogether is rounds 2 to 4. The decision row is already written, so from the
// first PREPARE on, recovery's probe waits for the decider and gets a final answer.
func (t *Txn) commitTogether(decider *part, others []*part, id string) error {
	t.manager.gate.yield()
	defer t.manager.gate.resume()
	name := func(p *part) gid {
		return gid{decider: decider.node.ID, backend: decider.conn.PID(), participant: p.node.ID, id: id}
	}
	if err := lockGates(others); err != nil {
		return err
	}
	err := t.each(others, func(p *part) error { return p.conn.Start(name(p).statement(prepare)) }, func(p *part) error {
		err := end(p.conn.Collect())
		p.begun = !p.conn.Broken() && p.conn.Status() != node.Idle
		return err
	})
	if err == nil {
		err = t.commitAlone([]*part{decider})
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
		t.resolve(prepared, name, commitPrepared)
	} else {
		t.resolve(prepared, name, rollbackPrepared)
	}
	return err
}

// lockGates takes the gates in order of id, as readers do. The last travels with PREPARE.
func lockGates(parts []*part) error {
	for i, p := range parts {
		if !p.voted {
			p.conn.Queue(&checkStatement)
			p.conn.Queue(&voteStatement)
		}
		if i == len(parts)-1 {
			p.conn.Queue(&gateStatement)
			break
		}
		p.conn.Untimed = false // a worker's, which this commit releases
		p.conn.Queue(&promptStatement)
		if _, err := p.conn.Run(&gateStatement); err != nil {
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
	lost, _ := errors.AsType[*pgerr.Error](err)
	return pgerr.New(pgerrcode.TransactionResolutionUnknown,
		"lost the connection to node %s during commit: the transaction may or may not have committed", c.Address()).
		WithDetail("%s", lost.Message)
}
