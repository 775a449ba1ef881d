package cluster

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"sherd/internal/catalog"
	"sherd/internal/node"
)

// While the home node does not answer, a coordinator leases its last version from a
// majority of the workers. A change cannot pass them by: before it commits, it raises
// each worker's fence above every version so far, and waits out the leases that they
// have given. Fences and leases are flushed, so a worker that crashes forgets neither.
const (
	// homePatience is how long the home node may be silent before a worker stands in.
	homePatience   = leaseTime / 2
	standInTime    = time.Second
	standInRenewal = standInTime / 4
)

// durably has the rest of a batch flushed, whatever the node's default.
var durably = node.Prepared("SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') <> 'remote_apply'")

const ours = "$2 = (SELECT cluster FROM sherd.identity)"

var (
	readFence  = node.Prepared("SELECT change FROM sherd.fence")
	nextChange = node.Prepared("UPDATE sherd.fence SET change = change + 1 RETURNING change")
	raiseFence = node.Prepared("UPDATE sherd.fence SET change = greatest(change, $1) WHERE " + ours + " RETURNING extract(epoch FROM clock_timestamp() - leased)")
	leaseBelow = node.Prepared("UPDATE sherd.fence SET leased = clock_timestamp() WHERE change <= $1 AND " + ours)
)

// raiseFences returns once no worker stands in, or ever will, for a version that has been loaded.
// home holds the exclusive lock. A worker that the change leaves as it is may be out of reach,
// or none that has died could be replaced.
func (d *Database) raiseFences(home *node.Conn, changes func(worker int32) bool) error {
	m, err := catalog.LoadMap(home, d.Cluster.Pools, d.latest.Load().Map) // a node that is being added has leased nothing
	if err != nil || len(m.Workers()) == 0 {
		return err
	}
	home.Queue(&durably)
	change, err := home.Run(&nextChange)
	if err != nil {
		return err
	}
	workers := m.Workers()
	raised := make([]bool, len(workers))
	err = catalog.Everywhere(workers, d.Name, func(i int, c *node.Conn) error {
		c.Queue(&durably)
		result, err := c.Run(raiseFence.With(change.Value(), d.Secret))
		if seconds, never := strconv.ParseFloat(result.Value(), 64); never == nil {
			time.Sleep(standInTime + standInRenewal - time.Duration(max(seconds, 0)*float64(time.Second)))
		}
		raised[i] = err == nil
		return err
	})
	for i, n := range workers {
		if !raised[i] && changes(n.ID) {
			return err
		}
	}
	return nil
}

// standBy keeps a lease on the workers for as long as the home node is silent or lost.
func (d *Database) standBy(ctx context.Context) {
	defer d.standIn.publish(nil, 0, errClosed)
	var v *Version
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.homeChanged:
		case <-time.After(standInRenewal):
		}
		var err error
		asked := sinceStart()
		// Statements rather wait for the home node's next primary than fail for want of it.
		if heard := d.heard.Load(); heard != 0 && asked-heard < int64(homePatience) || d.Cluster.Pools.Home().Switching() {
			v = nil
		} else {
			v, err = d.leaseFromWorkers(v)
		}
		d.standIn.publish(v, asked+int64(standInTime), err)
	}
}

var errNoStandIn = errors.New("no worker can stand in for the home node")

// leaseFromWorkers returns the latest version with a worker standing in. That is v, if it still can be.
func (d *Database) leaseFromWorkers(v *Version) (*Version, error) {
	latest := d.latest.Load()
	if latest == nil || latest.directory.Load() == nil {
		return nil, errNoStandIn
	}
	granted := d.askForLeases(latest)
	switch {
	case granted == nil:
		return nil, errNoStandIn
	case v != nil && v.Map == latest.Map && slices.Contains(granted, v.StandIn.Node):
		return v, nil
	}
	v = newVersion(latest.Map)
	err := granted[0].Pool.Service(d.Name, func(c *node.Conn) error {
		own, err := catalog.LoadDirectory(c)
		if err == nil {
			v.StandIn, err = catalog.NewStandIn(granted[0], own, latest.directory.Load())
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return v, nil
}

// askForLeases returns the workers that have leased v, if they are a majority and none has refused.
func (d *Database) askForLeases(v *Version) (granted []*catalog.Node) {
	type answer struct {
		worker *catalog.Node
		err    error
	}
	workers := v.Map.Workers()
	answers := make(chan answer, len(workers))
	for _, n := range workers {
		go func() {
			answers <- answer{n, n.Pool.Service(d.Name, func(c *node.Conn) error {
				c.Queue(&durably)
				result, err := c.Run(leaseBelow.With(v.change, d.Secret))
				if err == nil && result.Tag != "UPDATE 1" {
					return errNoStandIn
				}
				return err
			})}
		}()
	}
	var enough <-chan time.Time
	for range workers {
		select {
		case a := <-answers:
			if errors.Is(a.err, errNoStandIn) {
				return nil
			} else if a.err == nil {
				granted = append(granted, a.worker)
			}
		case <-enough:
			return granted
		}
		if enough == nil && len(granted) > len(workers)/2 {
			enough = time.After(standInRenewal / 2)
		}
	}
	if enough == nil {
		return nil
	}
	return granted
}

// awaitStandIn reports whether err is a failure to reach the home node, and a worker now stands in for it.
func (d *Database) awaitStandIn(err error) bool {
	if !node.IsLoss(err) || d.latest.Load() == nil {
		return false
	}
	// If the node is gone, the lease's connection finds out within moments.
	for timeout := time.After(standInRenewal); ; {
		renewed, lost := d.standIn.watch()
		if d.standIn.version() != nil || lost != nil {
			return lost == nil
		}
		select {
		case <-renewed:
		case <-timeout:
			if timeout = time.After(standInRenewal); d.heard.Load() != 0 {
				return false
			}
		}
	}
}

// AskShared runs use as the service role, for a question about what all databases share,
// such as roles. The home node answers, or the worker that stands in for it in database.
func (c *Cluster) AskShared(database string, use func(*node.Conn) error) error {
	d := c.Opened(database)
	atHome := func() error { return c.Pools.Home().Service(c.Pools.Service().Database, use) }
	if d == nil {
		return atHome()
	}
	return d.atHomeOr(atHome, func(worker *catalog.Node) error { return worker.Pool.Service(database, use) })
}

// atHomeOr calls atHome, or onWorker if a worker stands in, or comes to when that has failed.
func (d *Database) atHomeOr(atHome func() error, onWorker func(*catalog.Node) error) error {
	v := d.standIn.version()
	if v == nil {
		err := atHome()
		if !d.awaitStandIn(err) {
			return err
		}
		if v = d.standIn.version(); v == nil {
			return err
		}
	}
	return onWorker(v.StandIn.Node)
}
