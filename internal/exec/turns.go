package exec

import (
	"slices"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/plan"
	"sherd/internal/txn"
)

// Applications avoid deadlocks by locking rows in order. The order matters only if a row
// has to be waited for, so the nodes first try all at once, with NOWAIT. If that fails, each
// leaves the task in a portal, which locks rows as they are fetched, and they take turns.

const turnsPortal = "sherd_turns"

// lockInTurn computes an input that has Turns.
func (x *run) lockInTurn(in *plan.Input) error {
	if err := x.inputs(in.Task.Query.Inputs()); err != nil {
		return err
	}
	b, err := x.target(in.Task)
	if err != nil || len(b.shares) == 1 || x.explain != nil {
		return x.compute(in)
	}
	if done, err := x.lockAtOnce(in, b.nodes()); done || err != nil {
		return err
	}
	order, err := x.findTurns(in.Turns.Order)
	if err != nil {
		return err
	}
	t := x.newTable(in)
	x.inTurn = in.Task
	b, err = x.start(in.Task, false)
	if x.inTurn = nil; err != nil {
		return err
	}
	return x.fetchInTurn(t, b, order)
}

// lockAtOnce reports false, and keeps no lock, if a row would have to be waited for.
func (x *run) lockAtOnce(in *plan.Input, nodes []*catalog.Node) (done bool, err error) {
	x.Txn.Begin()
	conns := make([]*node.Conn, len(nodes))
	for i, n := range nodes {
		// Going back to the savepoint must not drop parked inputs.
		if err = x.upload(in.Task, n); err == nil {
			conns[i], err = x.Txn.Conn(n, txn.Read)
		}
		if err != nil {
			return false, err
		}
		conns[i].Queue(&hastenStatement)
	}
	atOnce := in.Turns.AtOnce
	t := x.newTable(atOnce)
	b, err := x.start(atOnce.Task, false)
	if err == nil {
		_, err = x.relay(atOnce.Task, b, Rows(t.add))
	}
	if pgerr.Is(err, pgerrcode.LockNotAvailable) {
		x.forget(atOnce)
		if x.stages == nil {
			x.watched = nil // the next try has a later snapshot, and the failure may reset the nodes' settings
		}
		return false, x.undoHaste(conns)
	}
	if err != nil {
		return false, err
	}
	for _, conn := range conns {
		conn.Queue(&endHaste)
	}
	delete(x.tables, atOnce)
	x.tables[in] = t
	return true, nil
}

// findTurns returns the id of each row's node, in order.
func (x *run) findTurns(order *plan.Input) ([]int32, error) {
	// The statement's snapshots may not cover these nodes.
	stages := x.stages
	defer func() { x.stages = stages }()
	x.stages = nil
	known := make(map[*plan.Input]bool, len(x.tables))
	for in := range x.tables {
		known[in] = true
	}
	err := x.compute(order)
	dealt := x.tables[order].dealt
	for in := range x.tables {
		if !known[in] {
			x.forget(in)
		}
	}
	return dealt, err
}

// fetchInTurn reads the portals of b into t. Rows may have come or gone since order was found.
func (x *run) fetchInTurn(t *table, b batch, order []int32) error {
	cursors := map[int32]*Cursor{}
	for i, s := range b.shares {
		if err := s.conn.Drain(); err != nil {
			return x.clientError(err, &b.shares[i])
		}
		cursors[s.node.ID] = &Cursor{runner: x.Runner, portal: turnsPortal, left: []share{s}, all: []share{s}}
	}
	for len(order) > 0 {
		length := slices.IndexFunc(order, func(id int32) bool { return id != order[0] })
		if length < 0 {
			length = len(order)
		}
		if c := cursors[order[0]]; c != nil {
			if _, _, err := c.Fetch(length, Rows(t.add)); err != nil {
				return withoutPosition(err)
			}
		}
		order = order[length:]
	}
	for _, s := range b.shares {
		if _, _, err := cursors[s.node.ID].Fetch(0, Rows(t.add)); err != nil {
			return withoutPosition(err)
		}
		cursors[s.node.ID].Close()
	}
	return x.checkPlacement()
}
