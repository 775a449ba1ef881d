// Package rebalance moves ranges between nodes while they are in use.
//
// A management function records a job on the home node, and one coordinator works on it (job.go):
//
//  1. It puts the job's ranges in transit. From that version on, a statement that writes in one
//     first takes a shared lock on its lane, on the source (placement.Hold). So does the source's
//     guard, for any new row there.
//  2. It waits for the transactions that have written without one, and indexes the hash (source.go).
//     Meanwhile it samples the hashes, to size the slices by (sample.go).
//  3. It moves each range in slices (cut.go, slice.go). A slice is one distributed transaction, which locks its lanes,
//     takes their rows from the source to the target, and changes the guards and the map. One large key is copied first (ahead.go).
//     Until someone has to wait, a whole range is one slice, and needs no index (atonce.go).
//  4. It drops the indexes, and ends the job.
//
// So each row is on exactly one node in every snapshot, and that node is its owner in the map of
// the same snapshot. All that a job knows is in the map, and any step can be repeated by any coordinator.
//
// The SQL is in package catalog: home/4[6-9]*.sql and node/43_transit.sql.
package rebalance

import (
	"context"
	"slices"
	"strconv"
	"time"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/placement"
)

const (
	// watchInterval is how often the coordinator in charge looks whether its job has been cancelled.
	watchInterval  = 200 * time.Millisecond
	reportInterval = 500 * time.Millisecond
	retryPause     = 250 * time.Millisecond
)

// A coordinator that stalls is cut off, and another takes over. Should the first wake up,
// its steps do no harm, since each checks under lock that it is the next.
var takeCharge = node.Prepared(`SELECT pg_try_advisory_lock(1936221554, 5), set_config('idle_session_timeout', '10s', false)`)

// Work takes part in a database's jobs until ctx ends.
func Work(ctx context.Context, db *cluster.Database) {
	for db.Await(ctx, func(m *catalog.Map) bool { return m.Jobs }) {
		err := db.Service(func(home *node.Conn) error {
			if catalog.NeedSuperuser(home, "") != nil {
				return nil
			}
			defer context.AfterFunc(ctx, home.Interrupt)()
			home.Pin()
			for {
				switch got, err := home.Run(&takeCharge); {
				case err != nil:
					return err
				case got.Value() == "t":
					return lead(ctx, db, home)
				case !pause(ctx, retryPause):
					return nil
				}
			}
		})
		if err != nil && ctx.Err() == nil {
			db.Cluster.Log.Debug("cannot work on jobs", "database", db.Name, "error", err)
		}
		pause(ctx, retryPause/5)
	}
}

// lead works on the jobs in order until there are none.
func lead(ctx context.Context, db *cluster.Database, home *node.Conn) error {
	for {
		next, err := home.Query("SELECT min(job_id) FROM sherd.jobs WHERE finished_at IS NULL")
		if err != nil || next.Value() == "" {
			return err
		}
		if err := supervise(ctx, db, home, next.Value()); err != nil {
			return err
		}
	}
}

// supervise runs a job, and tells it when it is cancelled. It ends it if the lock of the one in charge may be lost.
func supervise(ctx context.Context, db *cluster.Database, home *node.Conn, id string) error {
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	wanted, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		(&job{db: db, id: id, wanted: wanted}).run(ctx)
	}()
	for {
		select {
		case <-done:
			return ctx.Err()
		case <-time.After(watchInterval):
		}
		state, err := home.Query("SELECT state FROM sherd.jobs WHERE job_id = $1", id)
		if err != nil {
			abandon()
			<-done
			return err
		}
		if state.Value() == cancelling {
			cancel()
		}
	}
}

// evict ends the transactions that the coordinator which was last in charge has left open. They hold writers up, and no
// time-out ends them: one waits to send rows to a stalled coordinator, or has yet to notice that it is dead.
// A node that cannot be reached fails the step, and is asked again before the next.
func (j *job) evict(ctx context.Context) {
	_ = j.session(ctx, func(c *cluster.Client, nodes *catalog.Map) error {
		for _, n := range nodes.Nodes {
			if slices.ContainsFunc(j.Moves, func(m move) bool {
				return m.Frontier != nil && (n.ID == m.Source || n.ID == m.Target || n.ID == catalog.HomeID)
			}) {
				_ = c.Txn.Borrow(n, func(conn *node.Conn) error {
					_, err := conn.Query(placement.EndMovers)
					return err
				})
			}
		}
		return nil
	})
}

// pause reports whether ctx has outlasted it.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}

func text[T ~int | ~int32 | ~int64](n T) string { return strconv.FormatInt(int64(n), 10) }
