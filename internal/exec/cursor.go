package exec

import (
	"sherd/internal/catalog"
	"sherd/internal/txn"
)

// Cursor is a read whose rows wait in portals on the nodes. It lasts as long as its transaction.
type Cursor struct {
	runner *Runner
	portal string
	left   []share // those that have rows left
	all    []share
	// stages, if it is set, has the cursors that the portals read.
	stages     *txn.Stages
	passesTime bool
}

func (x *run) openCursor(b batch) (Result, error) {
	c := &Cursor{runner: x.Runner, portal: x.args.Portal, stages: x.stages, passesTime: x.plan.PassesTime}
	for i := range b.shares {
		s := &b.shares[i]
		if c.all = append(c.all, share{node: s.node, conn: s.conn, missed: s.missed}); i == 0 {
			s.conn.AwaitReply()
		} else if err := s.conn.Drain(); err != nil {
			return Result{}, x.clientError(err, s)
		}
	}
	c.left = c.all
	return Result{Cursor: c}, x.checkRows()
}

// Fetch passes up to limit rows to sink, or all if limit is 0. Like a portal, it is
// suspended whenever it has passed limit rows, even if no more follow.
func (c *Cursor) Fetch(limit int, sink Sink) (count int, suspended bool, err error) {
	if c.passesTime {
		defer c.runner.clock.pass(c.runner.Txn)()
	}
	for len(c.left) > 0 && (limit == 0 || count < limit) {
		conn, missed, before := c.left[0].conn, c.left[0].missed, len(c.left)
		c.runner.Source = c.left[0].node
		if !conn.Busy() { // the first fetch went with the statement
			// The statements in between may have left the node with other settings than the session's.
			if _, err := c.runner.Txn.ConnFor(c.left[0].node, txn.Read, catalog.NoTables); err != nil {
				return count, false, err
			}
			conn.Execute(c.portal, max(limit-count, 0))
			if err := conn.Sync(); err != nil {
				return count, false, err
			}
		}
		for conn.Busy() {
			kind, body, err := conn.Receive()
			if err == nil && kind == 'D' {
				count++
				err = sink.Row(body)
			} else if kind == 'C' {
				c.left = c.left[1:]
			}
			if err != nil {
				return count, false, err
			}
		}
		if missed != nil && len(c.left) < before {
			if _, err := conn.Run(missed); err != nil {
				return count, false, err
			}
		}
	}
	return count, len(c.left) > 0, nil
}

// Close frees the portals. The transaction must still be open.
func (c *Cursor) Close() {
	for _, s := range c.all {
		s.conn.ClosePortal(c.portal)
	}
	if c.stages != nil {
		c.stages.CloseCursors()
	}
}
