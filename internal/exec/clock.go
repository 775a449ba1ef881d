package exec

import (
	"encoding/binary"
	"slices"
	"time"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/plan"
	"sherd/internal/txn"
	"sherd/internal/wire"
)

// clock gives a transaction one start time on every node.
//
// As long as one node is the only one to need it, that node's own now() serves, so
// statements go unchanged and agree with the node's triggers. Once a second needs it,
// it is a value that is passed along.
type clock struct {
	begun time.Time
	node  *catalog.Node // whose own time has been used
	value []byte        // a timestamptz in binary format
}

// StartTransaction notes that a new transaction begins. It is explicit if it has a BEGIN.
func (r *Runner) StartTransaction(explicit bool) {
	if r.clock = (clock{}); explicit {
		r.clock.begun = time.Now()
	}
}

// useNode reports whether n's own now() is the transaction's.
func (c *clock) useNode(n *catalog.Node, t *txn.Txn) bool {
	if c.node != nil {
		return c.node.ID == n.ID
	}
	if c.value != nil {
		return false
	}
	if t.Open() {
		c.node = n
	}
	return true
}

var nowStatement = node.Statement{ID: node.NewID(), SQL: "SELECT pg_catalog.now()", ResultFormats: wire.Formats{wire.Binary}}

// fix sets value.
func (c *clock) fix(t *txn.Txn) error {
	if c.value != nil {
		return nil
	}
	if c.node == nil {
		if c.begun.IsZero() {
			c.begun = time.Now()
		}
		c.value = encodeTime(c.begun)
		return nil
	}
	conn, err := t.ConnFor(c.node, txn.Read, catalog.NoTables)
	if err != nil {
		return err
	}
	result, err := conn.Run(&nowStatement)
	if err == nil {
		c.value = result.Rows[0][0]
	}
	return err
}

// fixTime fixes the time for a plan. Routines on the home node have only that node's own, so it is the one to take if they need it.
func (x *run) fixTime() error {
	p := x.plan
	if p.PassesTime && !x.dry && slices.ContainsFunc(p.Tasks(), func(t *plan.Task) bool { return t.Target.Place == plan.Home && (t.Writes || t == p.Main) }) {
		if p.Writes {
			x.Txn.Begin()
		}
		x.UseClock(x.home())
	}
	return x.clock.fix(x.Txn)
}

// pass gives value to the workers' routines until restore is called.
func (c *clock) pass(t *txn.Txn) (restore func()) {
	now := time.UnixMicro(postgresEpoch.UnixMicro() + int64(binary.BigEndian.Uint64(c.value)))
	return t.Also("sherd.now", now.UTC().Format("2006-01-02 15:04:05.999999+00"))
}

// statementStart equals now() in a transaction's first statement, as in PostgreSQL.
func (c *clock) statementStart(t *txn.Txn) time.Time {
	if t.First() == nil && !c.begun.IsZero() && !t.Open() {
		return c.begun
	}
	return time.Now()
}

var postgresEpoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func encodeTime(t time.Time) []byte {
	return binary.BigEndian.AppendUint64(nil, uint64(t.UnixMicro()-postgresEpoch.UnixMicro()))
}
