package txn

import (
	"crypto/rand"
	"encoding/binary"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/wire"
)

// decision is the id of a row in sherd.decisions. It begins with the time, which keeps
// the index's work in one place. Any role may insert such a row, so a prepared
// transaction's name shows the id only enciphered, and nobody can commit another's.
type decision [16]byte

func newDecision() (d decision) {
	binary.BigEndian.PutUint64(d[:], uint64(time.Now().UnixNano()))
	_, _ = rand.Read(d[8:]) // documented never to fail
	return d
}

// in returns s with d as its parameter.
func (d decision) in(s node.Statement) *node.Statement {
	s.Params, s.ParamFormats = [][]byte{d[:]}, binaryFormat
	return &s
}

var binaryFormat = wire.Formats{wire.Binary}

// durable makes the node's commit durable whatever the session asked for, since the other nodes rely on it.
const durable = `CASE WHEN pg_catalog.current_setting('synchronous_commit') IN ('on', 'remote_apply') THEN ''
	ELSE pg_catalog.set_config('synchronous_commit', 'on', true) END`

var decideStatement = node.Prepared("INSERT INTO sherd.decisions VALUES (CASE WHEN "+durable+" IS NOT NULL THEN $1 END)", pgtype.UUIDOID)

// foresight is a decision row that has been written ahead of the commit.
type foresight struct {
	decision
	node     *catalog.Node
	settings *node.Settings
	at       time.Time
}

// foresee has a worker that is about to be the second writer insert the decision row with
// its statement, which spares the commit a round. Until then the row decides nothing.
func (t *Txn) foresee(p *part) {
	if len(t.parts) < 2 || !p.begun || t.foresight.node != nil || len(t.savepoints) > 0 || p.conn.Busy() {
		return
	}
	second := false
	for i := range t.parts {
		other := &t.parts[i]
		if other.node.ID == catalog.HomeID && (other.writes || other == p) {
			return
		}
		second = second || other.wrote
	}
	if second {
		t.foresight = foresight{newDecision(), p.node, t.Settings, time.Now()}
		p.conn.Queue(t.foresight.in(decideStatement))
	}
}

// asForeseen reports whether the decider has just been heard from, and nothing can have lowered
// its synchronous_commit since. Were it lost, the others would be prepared only to wait for it.
func (t *Txn) asForeseen(decider *part) bool {
	const moment = 100 * time.Millisecond
	return len(t.savepoints) == 0 && t.Settings == t.foresight.settings && decider.conn.Has(t.Settings) &&
		time.Since(t.foresight.at) < moment && decider.conn.Quiet()
}
