package cluster

import (
	"context"
	"strconv"
	"sync"
	"time"

	"sherd/internal/catalog"
	"sherd/internal/node"
)

// recoveryInterval is how often in-doubt transactions are looked for, and how old
// one must be before its own coordinator is taken to have lost it.
const recoveryInterval = time.Second

// recovery settles each node's transactions on a goroutine of its own, so that a
// silent node does not hold up the rest.
type recovery struct {
	db   *Database
	jobs sync.WaitGroup

	mu      sync.Mutex
	running map[string]bool // by job
	failing map[string]bool

	listed map[int32]node.Address // by node; only listPrimaries uses it

	// Only clearChanges uses these.
	seen    *catalog.Map
	cleared bool
	seenAt  time.Time
}

// recover returns once a first round is done, and goes on until ctx ends.
func (d *Database) recover(ctx context.Context) {
	r := &recovery{db: d, running: map[string]bool{}, failing: map[string]bool{}, listed: map[int32]node.Address{}}
	_, _ = d.current(false) // without a catalog there is nothing to do yet
	r.round(0)
	r.jobs.Wait()
	d.workers.Go(func() {
		defer r.jobs.Wait()
		every(ctx, recoveryInterval, func() { r.round(recoveryInterval) })
	})
}

// round uses the last known map, which is right for settling even while the home node is down.
func (r *recovery) round(age time.Duration) {
	d := r.db
	v := d.latest.Load()
	if v == nil {
		return
	}
	for _, n := range v.Map.Workers() { // the home node never prepares
		r.start("recover node "+n.Pool.Address().String(), func() error {
			settled, err := d.Transactions.Settle(v.Map, n, age)
			if settled > 0 {
				d.Cluster.Log.Info("settled in-doubt transactions", "database", d.Name, "node", n.Pool.Address(), "count", settled)
			}
			return err
		})
	}
	r.start("list the primaries", func() error { return r.listPrimaries(v) })
	r.start("clear the map's changes", r.clearChanges)
	r.start("redeem missed commits", func() error { return d.Transactions.Redeem(v.Map) })
	r.start("collect decisions", func() error { return d.Transactions.Collect(v.Map, func() bool { return d.IsCurrent(v) }) })
}

// clearChanges drops the record of changes to the map, once every coordinator has had time to read them.
func (r *recovery) clearChanges() error {
	const ample = 10 * time.Second
	if time.Since(r.seenAt) < ample {
		return nil
	}
	if r.seen != nil && !r.cleared {
		if err := r.db.Service(func(home *node.Conn) error { return r.seen.ClearChanges(home) }); err != nil {
			return err
		}
	}
	now := r.db.latest.Load().Map
	r.seen, r.cleared, r.seenAt = now, now == r.seen, time.Now()
	return nil
}

// listPrimaries brings pg_dist_node up to date after a failover.
func (r *recovery) listPrimaries(v *Version) error {
	for _, n := range v.Map.Nodes {
		at := n.Pool.Address()
		if r.listed[n.ID] == at || n.Pool.Servers() == nil || n.Pool.Switching() || !r.db.IsCurrent(v) {
			continue
		}
		if err := r.db.Service(func(home *node.Conn) error {
			_, err := home.Query("SELECT sherd.note_primary($1, $2, $3, $4)", r.db.Secret, strconv.Itoa(int(n.ID)), at.Host, strconv.Itoa(at.Port))
			return err
		}); err != nil {
			return err
		}
		if _, known := r.listed[n.ID]; known {
			r.db.Cluster.Log.Info("a node has a new primary", "database", r.db.Name, "node", n.ID, "primary", at)
		}
		r.listed[n.ID] = at
	}
	return nil
}

// start runs a job unless it is still running. It logs when a job begins and ceases to fail.
func (r *recovery) start(job string, work func() error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running[job] {
		return
	}
	r.running[job] = true
	r.jobs.Go(func() {
		err := work()
		r.mu.Lock()
		defer r.mu.Unlock()
		if log := r.db.Cluster.Log; err != nil && !r.failing[job] {
			log.Warn("cannot "+job+", and will keep trying", "database", r.db.Name, "error", err)
		} else if err == nil && r.failing[job] {
			log.Info("can "+job+" again", "database", r.db.Name)
		}
		r.running[job], r.failing[job] = false, err != nil
	})
}
