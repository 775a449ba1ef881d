package exec

import (
	"errors"
	"slices"

	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/plan"
	"sherd/internal/sql"
)

// PostgreSQL computes a subquery only once it needs its value, so that a CASE can keep
// one from dividing by zero. An input is computed beforehand. If its data makes it
// fail, the error is kept, and is raised by whichever node comes to read the input.

var (
	savepointStatement = node.Prepared("SAVEPOINT sherd_stage")
	undoStatement      = node.Prepared("ROLLBACK TO sherd_stage")
	releaseStatement   = node.Prepared("RELEASE sherd_stage")
)

// mayBeNeedless reports whether the statement could succeed although t, an input's task, fails.
func (x *run) mayBeNeedless(t *plan.Task) bool {
	return t != x.plan.Main && !t.Writes && !t.Locks && (t.Calls == nil || !t.Calls.Ordered) && x.plan.Tier > plan.Scatter
}

// tentative reports whether t runs under a savepoint of its own.
func (x *run) tentative(t *plan.Task) bool {
	return x.plan.Stages > 1 && x.Txn.Open() && (t.Probes || x.mayBeNeedless(t))
}

// endTentative adds to the batch what follows such a task.
func (s *share) endTentative() {
	if s.probes {
		s.conn.Send(&undoStatement)
	}
	s.conn.Send(&releaseStatement)
}

// deferrable reports whether err, from t, can wait until t's result is read.
func (x *run) deferrable(t *plan.Task, err error) bool {
	return err != nil && x.mayBeNeedless(t) && slices.Contains([]string{"21", "22", "P0"}, pgerr.From(err).Code[:2])
}

// postpone keeps err for the readers of t, and brings the nodes back to where they were. It returns err if it cannot.
func (x *run) postpone(t *table, b batch, err error) error {
	_, undone := errors.AsType[undoneCall](err)
	if !x.deferrable(t.input.Task, err) || !undone && (len(b.shares) == 0 || b.shares[0].conn == nil) {
		return err
	}
	for _, s := range b.shares {
		if s.conn == nil {
			continue
		}
		if other := s.conn.Drain(); other != nil && !x.deferrable(t.input.Task, other) {
			return err
		}
		if recoverStage(s.conn) != nil {
			return err
		}
	}
	if x.explain != nil {
		x.explain.failed(t, err)
	}
	t.close()
	failed := newTable(t.input)
	failed.failure, x.tables[t.input] = pgerr.From(x.original(err)), failed
	return nil
}

// recoverStage goes back to the savepoint of a batch that may have failed.
func recoverStage(c *node.Conn) error {
	if c.Status() != node.Failed {
		return nil
	}
	c.Queue(&undoStatement)
	_, err := c.Run(&releaseStatement)
	return err
}

// harmless keeps the failure of a question from aborting a node's transaction, in which the earlier steps of a pipeline have yet to run.
func harmless(ask func(*node.Conn) error) func(*node.Conn) error {
	return func(c *node.Conn) error {
		if c.Status() != node.InBlock {
			return ask(c)
		}
		c.Queue(&savepointStatement)
		err := ask(c)
		if err == nil {
			c.Queue(&releaseStatement)
		} else if !c.Broken() {
			_ = recoverStage(c) // a failure shows at the next statement
		}
		return err
	}
}

// raising returns a condition that raises e.
func raising(e *pgerr.Error) string {
	return "sherd.raise(" + sql.QuoteLiteral(e.Code) + ", " + sql.QuoteLiteral(e.Message) + ")"
}

// original returns the whole error that err has been raised for, or else err.
func (x *run) original(err error) error {
	for _, t := range x.tables {
		if t.failure != nil && pgerr.Is(err, t.failure.Code) && pgerr.From(err).Message == t.failure.Message {
			return t.failure
		}
	}
	return err
}
