package cluster

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/txn"
)

// Database is the coordinator's state for one database.
type Database struct {
	Name    string
	Cluster *Cluster
	// Secret is the cluster's id, which only the service role can read. It proves to
	// Sherd's functions that the coordinator is calling, on a client's connection.
	Secret string
	// Transactions is what the sessions' transactions share.
	Transactions *txn.Manager

	opening sync.Once
	openErr error
	stop    context.CancelFunc
	workers sync.WaitGroup

	// home has no version while a change commits, and while the home node is out of
	// reach. standIn has one only in the second case.
	home, standIn lease
	latest        atomic.Pointer[Version] // the last that home had
	// heard is when the home node last answered, by sinceStart, or 0 if the connection is lost.
	heard       atomic.Int64
	homeChanged chan struct{}
	probes      singleflight.Group
	// directoryDue is when the directory may be read, by sinceStart, and directoryCost how long that last took.
	directoryDue, directoryCost int64
}

func newDatabase(c *Cluster, name string) *Database {
	return &Database{Name: name, Cluster: c, stop: func() {}, homeChanged: make(chan struct{}, 1)}
}

func (d *Database) open() error {
	d.opening.Do(func() {
		if d.openErr = d.Service(d.install); d.openErr != nil {
			return
		}
		var ctx context.Context
		ctx, d.stop = context.WithCancel(context.Background())
		d.workers.Go(func() { d.holdLease(ctx) })
		d.workers.Go(func() { d.standBy(ctx) })
		d.recover(ctx)
		d.workers.Go(func() { every(ctx, node.WatchInterval, d.breakDeadlocks) })
		for _, work := range d.Cluster.background {
			d.workers.Go(func() { work(ctx, d) })
		}
	})
	return d.openErr
}

func (d *Database) install(c *node.Conn) error {
	if err := catalog.InstallHome(c); err != nil {
		return err
	}
	identity, err := catalog.ReadIdentity(c)
	if err == nil {
		d.Secret, d.Transactions = identity.Cluster, txn.NewManager(d.Name, identity.Cluster, d.Cluster.Log)
		d.Transactions.Announce, d.Transactions.Current, d.Transactions.CallLull = d.announce, d.currentMap, d.callLull
	}
	return err
}

func (d *Database) breakDeadlocks() {
	if v := d.latest.Load(); v != nil {
		d.Transactions.BreakDeadlocks(v.Map)
	}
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
