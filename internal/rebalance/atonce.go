package rebalance

import (
	"context"
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/placement"
	"sherd/internal/shard"
)

// Slices are short for the sake of writers, and cost for it: the source builds an index, and each slice
// visits most pages for a row or two. So until a writer turns up, each range goes in one transaction.

const (
	// maxScans is for how many ranges reading the tables costs less than indexing them.
	maxScans = 16
	// maxScanned bounds the work that a writer can undo, by the bytes of the group's tables on the source.
	maxScanned = 8 << 30
	// lookEvery is how often the nodes are asked whether anyone is waiting.
	lookEvery = 25 * time.Millisecond
)

var holdsUp = node.Prepared("SELECT FROM pg_catalog.pg_locks WHERE NOT granted AND $1 = ANY (pg_catalog.pg_blocking_pids(pid)) LIMIT 1")

// moveAtOnce reports whether it has moved m in one slice. After a failure, no range of the group tries again.
func (j *job) moveAtOnce(ctx context.Context, m move) (bool, error) {
	if j.sliced[m.Group] || j.Rate > 0 || m.started() || len(j.remaining(m)) > maxScans || j.wanted.Err() != nil {
		return false, nil
	}
	var bytes int64
	err := j.onSource(ctx, m, func(conn *node.Conn, cargo *placement.Cargo) error {
		size, err := conn.Query("SELECT coalesce(sum(pg_relation_size(t)), 0) FROM unnest($1::regclass[]) t", cargo.Names())
		bytes = number([]byte(size.Value()))
		return err
	})
	if err != nil || bytes <= scanBudget || bytes > maxScanned {
		return false, err
	}
	stop := j.report(ctx, "moving a shard in one transaction")
	_, _, err = j.moveSlice(ctx, m, slice{Range: shard.Range{Min: m.Min, Max: m.Max}, whole: true, watched: true})
	stop()
	if j.note(""); err == nil {
		j.failures = 0
		return true, nil
	}
	j.sliced[m.Group] = true
	if ctx.Err() == nil && (pgerr.Is(err, pgerrcode.LockNotAvailable) || pgerr.Is(err, pgerrcode.QueryCanceled)) {
		pause(j.wanted, sliceTime) // those who have waited must not meet the next slice
		return false, nil
	}
	return false, err
}

// watch cancels c's statement as soon as someone waits for its transaction, or the job is stopped. It also
// does if a node has not answered for sliceLimit, since those who wait may have filled its pool.
func (j *job) watch(ctx context.Context, c *cluster.Client, nodes *catalog.Map) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	limit, backends := cancelAfter(ctx, c, sliceLimit), c.Txn.Backends()
	go func() {
		defer limit.Reset(0)
		_ = j.session(ctx, func(watcher *cluster.Client, _ *catalog.Map) error {
			for pause(ctx, lookEvery) && len(backends) > 0 && j.wanted.Err() == nil {
				asked := time.Now()
				for _, b := range backends {
					if waiting, err := anyWaiting(watcher, nodes.Node(int32(b[0])), text(b[1])); waiting || err != nil {
						return err
					}
				}
				limit.Reset(sliceLimit - time.Since(asked))
			}
			return nil
		})
	}()
	return cancel
}

func anyWaiting(c *cluster.Client, n *catalog.Node, pid string) (waiting bool, err error) {
	err = c.Txn.Borrow(n, func(conn *node.Conn) error {
		result, err := conn.Run(holdsUp.With(pid))
		waiting = len(result.Rows) > 0
		return err
	})
	return waiting, err
}
