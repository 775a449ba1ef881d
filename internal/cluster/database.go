package cluster

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/txn"
)

// recoveryInterval is how often in-doubt transactions are looked for, and how old
// one must be before its own coordinator is taken to have lost it.
const recoveryInterval = time.Second

// Database is the coordinator's state for one database.
type Database struct {
	Name    string
	Cluster *Cluster
	// Secret is the cluster's id, which only the service role can read. It proves to
	// Sherd's functions that the coordinator is calling, on a client's connection.
	Secret string

	opening sync.Once
	openErr error
	stop    context.CancelFunc
	workers sync.WaitGroup

	// current is nil while a change commits, and while the home node is out of reach.
	current  atomic.Pointer[Version]
	leaseEnd atomic.Int64 // on the clock of sinceStart

	mu      sync.Mutex
	renewed chan struct{} // closed and replaced when the lease is renewed or lost
	lostErr error
}

func newDatabase(c *Cluster, name string) *Database {
	return &Database{Name: name, Cluster: c, stop: func() {}, renewed: make(chan struct{})}
}

func (d *Database) open() error {
	d.opening.Do(func() {
		if d.openErr = d.Service(d.install); d.openErr != nil {
			return
		}
		var ctx context.Context
		ctx, d.stop = context.WithCancel(context.Background())
		d.workers.Go(func() { d.holdLease(ctx) })
		d.recover(0)
		d.workers.Go(func() { every(ctx, recoveryInterval, func() { d.recover(recoveryInterval) }) })
	})
	return d.openErr
}

func (d *Database) install(c *node.Conn) error {
	if err := catalog.InstallHome(c); err != nil {
		return err
	}
	identity, err := catalog.ReadIdentity(c)
	if err == nil {
		d.Secret = identity.Cluster
	}
	return err
}

func (d *Database) close() {
	d.opening.Do(func() { d.openErr = errClosed })
	d.stop()
	d.workers.Wait()
}

// Service runs use on a connection of the service role to the home node.
func (d *Database) Service(use func(*node.Conn) error) error {
	return d.Cluster.Pools.Home().Service(d.Name, use)
}

func (d *Database) recover(age time.Duration) {
	v, err := d.Current()
	settled := 0
	if err == nil {
		settled, err = txn.Recover(d.Name, v.Map, age)
	}
	if settled > 0 {
		d.Cluster.Log.Info("settled in-doubt transactions", "database", d.Name, "count", settled)
	}
	if err != nil {
		d.Cluster.Log.Warn("recovery is incomplete and will be retried", "database", d.Name, "error", err)
	}
}
