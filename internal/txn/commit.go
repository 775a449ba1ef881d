package txn

import (
	"crypto/rand"
	"errors"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/wire"
)

// A vote says whether the node has written. It also makes the node's commit
// durable whatever the session asked for, since the other nodes rely on it, and
// lifts the time-out, which would leave the outcome in doubt.
const vote = `SELECT pg_catalog.pg_current_xact_id_if_assigned() IS NOT NULL,
	CASE WHEN pg_catalog.current_setting('synchronous_commit') NOT IN ('on', 'remote_apply')
	THEN pg_catalog.set_config('synchronous_commit', 'on', true) END,
	pg_catalog.set_config('statement_timeout', '0', true)`

var (
	checkStatement  = node.Prepared("SET CONSTRAINTS ALL IMMEDIATE")
	voteStatement   = node.Prepared(vote)
	decideStatement = node.Prepared("SELECT sherd.decide($1) WHERE pg_catalog.pg_current_xact_id_if_assigned() IS NOT NULL", pgtype.ByteaOID)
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
	if err != nil {
		return err
	}
	if len(writers) < 2 {
		return t.commitAlone(writers)
	}
	return t.commitTogether(writers[0], writers[1:], decisionID(secret))
}

// poll is round 1. It checks deferred constraints and returns the parts that really
// wrote, the first of which now holds the decision row.
func (t *Txn) poll(candidates []*part, secret []byte) ([]*part, error) {
	decide := decideStatement
	decide.Params, decide.ParamFormats = [][]byte{secret}, wire.Formats{wire.Binary}
	var writers []*part
	err := t.each(candidates, func(p *part) error {
		p.conn.Queue(&checkStatement)
		if p == candidates[0] {
			p.conn.Queue(&decide)
		}
		return p.conn.Start(&voteStatement)
	}, func(p *part) error {
		result, err := p.conn.Collect()
		if result.Value() == "t" {
			writers = append(writers, p)
		}
		return err
	})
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
		return pgerr.New(pgerrcode.ConnectionFailure, "lost the connection to node %s", p.conn.Address())
	}
	p.begun = false
	return Uncertain(p.conn, end(p.conn.Run(&commitStatement)))
}

// commitTogether is rounds 2 to 4. The decision row is already written, so from the
// first PREPARE on, recovery's probe waits for the decider and gets a final answer.
func (t *Txn) commitTogether(decider *part, others []*part, id string) error {
	finish := func(verb string, parts []*part) error {
		return t.each(parts, func(p *part) error {
			name := gid{decider: decider.node.ID, id: id, participant: p.node.ID}
			return p.conn.Start(&node.Statement{SQL: verb + " " + sql.QuoteLiteral(name.String())})
		}, func(p *part) error {
			p.begun = false
			return end(p.conn.Collect())
		})
	}
	err := finish("PREPARE TRANSACTION", others)
	if err == nil {
		err = t.commitAlone([]*part{decider})
	}
	switch {
	case err == nil:
		// The transaction is committed. Recovery completes it where this fails.
		if err := finish("COMMIT PREPARED", others); err != nil {
			t.log.Warn("a committed transaction is left for recovery to complete", "id", id, "error", err)
		}
	case !pgerr.Is(err, pgerrcode.TransactionResolutionUnknown):
		_ = finish("ROLLBACK PREPARED", others) // those that did not prepare say so; recovery gets the rest
	}
	return err
}

// end checks the reply to a statement that ends a transaction. In a failed
// transaction such a statement succeeds, and only its tag tells.
func end(result node.Result, err error) error {
	if err == nil && result.Tag == "ROLLBACK" {
		return pgerr.New(pgerrcode.InFailedSQLTransaction, "the transaction had failed on a node and was rolled back")
	}
	return err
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
