package exec

import (
	"slices"
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/plan"
	"sherd/internal/txn"
)

// A statement must see all or none of each transaction. So a task that reads on several
// nodes takes its snapshots together, and the tasks of a plan that only read share theirs.

// writePatience is how long a write may keep commits waiting for its snapshots. It
// is generous, since a write cannot start again inside a transaction block.
const writePatience = 2 * time.Second

func onlyReads(t *plan.Task) bool { return t.Reads && !t.Writes && !t.Locks }

// shareSnapshots gives one snapshot to all the tasks that only read, if there are several.
func (x *run) shareSnapshots() (err error) {
	lends := x.lendsSnapshots()
	if x.plan.Reads < 2 && !x.plan.Guarded && !lends || x.dry || x.callers != nil {
		return nil
	}
	tasks := slices.DeleteFunc(x.plan.Tasks(), func(t *plan.Task) bool { return !onlyReads(t) && t.Matches == nil })
	switch {
	case !x.Txn.Open():
		return x.Txn.Freeze(x.readNodes(tasks), x.plan.Relations)
	case lends, len(tasks) > 1 && !x.Txn.KeepsSnapshot(), len(tasks) == 1 && tasks[0].Matches != nil:
		for _, t := range tasks {
			if err := x.watchDepartures(t, x.readNodes([]*plan.Task{t})); err != nil {
				return err
			}
		}
		nodes := x.readNodes(tasks)
		if lends {
			nodes = x.stmt.view.Map.Nodes
		}
		if x.stages, err = x.Txn.Stages(nodes, x.plan.Relations); err == nil {
			err = x.checkShift()
			x.settled = x.args.Prefix == ""
		}
	}
	return err
}

// lendsSnapshots reports whether the statement must keep snapshots for its routines, which may need any node.
func (x *run) lendsSnapshots() bool {
	return x.plan.StableCalls && (x.plan.Writes || !x.Txn.KeepsSnapshot())
}

// checkLent fails if the statement's rows are no longer where the snapshots of its routine's caller have them.
func (x *run) checkLent() error {
	if x.callers == nil || x.callers.Map == x.nodes {
		return nil
	}
	if slices.ContainsFunc(x.plan.Relations, x.callers.Map.Moved) || slices.ContainsFunc(x.reaches(), x.callers.Map.Shifted) {
		return pgerr.New(pgerrcode.SerializationFailure, "rows were moved to another node while a STABLE routine ran").WithHint("Retry the transaction.")
	}
	return nil
}

// readNodes returns every node that tasks could run on, in order of id.
func (x *run) readNodes(tasks []*plan.Task) []*catalog.Node {
	var nodes []*catalog.Node
	anywhere := false
	for _, t := range tasks {
		switch where := t.Target; {
		case where.Place == plan.Home:
			nodes = append(nodes, x.home())
		case where.Place == plan.AnyNode:
			anywhere = true
		case len(where.Keys) == 0 || where.Place == plan.Filled:
			nodes = append(nodes, where.Group.Nodes...)
		}
		for _, key := range t.Target.Keys {
			if hash, ok := x.quickHash(key.Value); ok {
				nodes = append(nodes, key.Group.Owner(hash))
			} else {
				nodes = append(nodes, key.Group.Nodes...)
			}
		}
	}
	if anywhere {
		workers := slices.DeleteFunc(slices.Clone(nodes), func(n *catalog.Node) bool { return n.ID == catalog.HomeID })
		if x.reader = x.anyNode(); len(workers) > 0 && !x.Changed() {
			x.reader = x.heldOr(workers)
		}
		nodes = append(nodes, x.reader)
	}
	slices.SortFunc(nodes, func(a, b *catalog.Node) int { return int(a.ID - b.ID) })
	return slices.CompactFunc(nodes, func(a, b *catalog.Node) bool { return a.ID == b.ID })
}

// staged reports whether t runs under the snapshots of x.stages. DECLARE cannot.
func (x *run) staged(t *plan.Task, main bool) bool {
	return x.stages != nil && onlyReads(t) && (!main || x.args.Prefix == "")
}

// CheckFrozen fails if a table has moved since the transaction took its snapshot, which would not show its rows.
func (r *Runner) CheckFrozen(tables ...*catalog.Relation) error {
	then, now := r.Txn.Frozen(), r.Txn.Map
	if then == nil || then == now || r.Changed() {
		return nil
	}
	for _, table := range tables {
		if then.Moved(table) || now.Moved(table) {
			what := "altered"
			if then.PlacesOtherwise(table) || now.PlacesOtherwise(table) {
				what = "distributed or moved"
			}
			return pgerr.New(pgerrcode.SerializationFailure, "table %q was %s after the transaction took its snapshot", table.Name, what).
				WithHint("Retry the transaction.")
		}
	}
	return r.CheckFrozenNames(tables...)
}

// CheckFrozenNames fails if tables were described as the transaction's snapshot shows them, and have been replaced since. A node looks names up afresh.
func (r *Runner) CheckFrozenNames(tables ...*catalog.Relation) error {
	if then := r.Txn.Frozen(); then != nil && !r.Changed() {
		return r.CheckNames(then, false, tables...)
	}
	return nil
}

// sendTogether sends a task that reads on several nodes. Whatever can wait for long
// comes first, so that the gate is held only for the snapshots.
func (x *run) sendTogether(t *plan.Task, b batch, main bool) error {
	var few [8]*catalog.Node
	nodes := few[:0]
	for _, s := range b.shares {
		if _, err := x.Txn.Conn(s.node, txn.Access(t.Writes)); err != nil {
			return err
		}
		nodes = append(nodes, s.node)
	}
	switch {
	case x.Txn.Frozen() != nil:
		return x.sendEach(t, b, main)
	case t.Writes:
		return x.writeTogether(t, b, main)
	}
	// A SELECT takes its snapshot at Bind. Execute goes with it where a run in vain does no harm.
	eager := !t.Locks && !x.plan.Has(catalog.Volatile) && (!main || !x.portal)
	if x.sent.IsZero() {
		x.sent = time.Now()
	}
	err := x.Txn.Together(nodes, txn.Patience, func() error {
		return x.bindAll(t, b, main, eager)
	}, func() error {
		eager = false
		x.variant.pace.distrust()
		return x.unbindAll(b)
	})
	if err != nil || eager {
		return err
	}
	return x.executeAll(b)
}

// bindAll returns once every node has bound the task.
func (x *run) bindAll(t *plan.Task, b batch, main, execute bool) error {
	for i := range b.shares {
		s := &b.shares[i]
		err := x.bind(t, s, len(b.shares), main)
		if err == nil && execute {
			if !x.variant.pace.quick() {
				s.conn.Hurry()
			}
			err = x.executeShare(s)
		} else if err == nil {
			err = s.conn.Pause()
		}
		if err != nil {
			return err
		}
	}
	for i := range b.shares {
		if err := b.shares[i].conn.AwaitBind(); err != nil {
			return x.clientError(err, &b.shares[i])
		}
	}
	return nil
}

// unbindAll ends batches whose snapshots are of no use.
func (x *run) unbindAll(b batch) error {
	if err := x.Txn.Discard(); err != nil {
		return withoutPosition(pgerr.From(err))
	}
	for _, s := range b.shares {
		if s.portal != "" {
			s.conn.ClosePortal(s.portal)
		}
	}
	return nil
}

func (x *run) executeAll(b batch) error {
	for i := range b.shares {
		if err := x.executeShare(&b.shares[i]); err != nil {
			return err
		}
	}
	return nil
}

// needlessDeadlock reports whether err ended a deadlock that one server may not have had, since there a
// statement takes its locks in one order. One that runs through a lock of the session's would come back.
func (x *run) needlessDeadlock(err error) bool {
	across, shuffled := txn.Deadlock(err)
	if !across || x.plan == nil {
		return false
	}
	if shuffled && x.plan.Writes && len(x.plan.Relations) > 0 {
		x.Txn.Contended(x.plan.Relations[0].Root)
	}
	const maxDeadlocks = 3
	x.retry.deadlocks++
	return !x.Txn.Pinned() || x.retry.deadlocks < maxDeadlocks
}

// writeTogether binds a write, which locks its tables and plans it, and then runs it
// inside the gate until each node has told of its snapshot.
func (x *run) writeTogether(t *plan.Task, b batch, main bool) error {
	if x.alone {
		if err := x.Txn.TakeTurn(b.shares[0].node, x.plan.Relations[0].Root); err != nil {
			return err
		}
	}
	if err := x.bindAll(t, b, main, false); err != nil {
		return err
	}
	// A description left unread would pass for the write's first reply.
	for i := range b.shares {
		if s := &b.shares[i]; s.described {
			_, body, err := s.conn.Receive()
			if err != nil {
				return err
			}
			s.description = slices.Clone(body)
		}
	}
	return x.untilAcked(b, func() error { return x.executeAll(b) })
}

// untilAcked calls execute inside the gate, and stays there until each node has told of the write's snapshot.
func (x *run) untilAcked(b batch, execute func() error) error {
	return x.Txn.Together(b.nodes(), writePatience, func() error {
		err := execute()
		for i := 0; err == nil && i < len(b.shares); i++ {
			b.shares[i].conn.AwaitAck()
		}
		return err
	}, func() error {
		x.unlucky = true
		return txn.Unsettled()
	})
}
