package rebalance

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/placement"
)

// earlyCopy is rows that were copied ahead, and the definitions that they were copied by.
type earlyCopy struct {
	*placement.Ahead
	tables []placement.Table
}

// settle fails if the tables have changed. They were read before they were locked, so the copy could lack a new column.
func (e *earlyCopy) settle(c *cluster.Client, source *catalog.Node, now *placement.Cargo) error {
	for _, then := range e.tables {
		if !slices.ContainsFunc(now.Tables, func(t placement.Table) bool { return reflect.DeepEqual(t, then) }) {
			return errOvertaken
		}
	}
	return e.Settle(c, source, now)
}

// moveAhead moves a slice that is too large and cannot be cut. Its rows are copied while their writers go on,
// who then wait only for the source to delete them, and for what they have changed meanwhile to follow.
// It also returns how long the copy took.
func (j *job) moveAhead(ctx context.Context, m move, s slice) (load placement.Load, took time.Duration, err error) {
	err = j.onSource(ctx, m, func(snapshot *node.Conn, cargo *placement.Cargo) error {
		// A new back end is slow until it has mapped the table's pages. One that is left in a transaction is closed.
		defer func() { _ = snapshot.Script("ROLLBACK") }()
		return j.change(ctx, false, func(c *cluster.Client, nodes *catalog.Map) error {
			const copying = "copying a large tenant, whose writers go on"
			j.note(copying)
			start, stop := time.Now(), j.report(ctx, copying)
			cargo.Meter = &j.carried
			ahead, err := cargo.CopyAhead(c, snapshot, nodes.Node(m.Target), s.Range)
			took = time.Since(start)
			if stop(); err == nil {
				err = j.seizePatiently(ctx, c, nodes, m, s)
			}
			if err != nil {
				return err
			}
			load, err = j.carry(c, nodes, m, s, &earlyCopy{ahead, cargo.Tables})
			return err
		}, m.Source, m.Target)
	})
	return load, took, err
}

// seizePatiently is seize for a transaction that has much to lose. It gives up in the end,
// since a change to the schema may be waiting for that very transaction.
func (j *job) seizePatiently(ctx context.Context, c *cluster.Client, nodes *catalog.Map, m move, s slice) error {
	const savepoint, tries = "seize", 8
	if err := c.Txn.Savepoint(savepoint); err != nil {
		return err
	}
	for try := 1; ; try++ {
		start := time.Now()
		err := j.seize(c, nodes, m, s.Range)
		if !pgerr.Is(err, pgerrcode.LockNotAvailable) || try == tries {
			return err
		}
		if err := c.Txn.RollbackTo(savepoint); err != nil {
			return err
		}
		j.note(blockedMessage)
		pause(ctx, j.pace.refused(time.Since(start)))
	}
}
