package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
)

// A coordinator may use a catalog version only under a lease: a shared advisory
// lock on the home node, which it keeps checking. A transaction that has changed
// the catalog commits under the exclusive lock, having asked the holders to let
// go. So once it has committed, no coordinator starts a statement on an older
// version. A holder that does not let go is cut off, but only after its own clock
// has stopped it from using the version.
const (
	leaseTime    = 3 * time.Second
	leaseRenewal = leaseTime / 6
	// leasePatience is how long a statement waits for a version.
	leasePatience = 30 * time.Second
	// changePatience is how long a change's commit may stand still.
	changePatience = 5 * time.Second

	leaseClass, leaseObject = "1936221554", "1" // the lock's key; the class spells "sher"
	leaseKey                = leaseClass + ", " + leaseObject
	changeObject            = "3" // held by the changing transaction itself
	changeKey               = leaseClass + ", " + changeObject
	doorObject              = "6" // keeps those who have let go from coming back before the change has asked
	doorKey                 = leaseClass + ", " + doorObject
	leaseChannel            = "sherd_catalog"
)

var processStart = time.Now()

func sinceStart() int64 { return int64(time.Since(processStart)) }

// lease is the right to use a version until some time.
type lease struct {
	current atomic.Pointer[Version]
	end     atomic.Int64 // on the clock of sinceStart

	mu      sync.Mutex
	renewed chan struct{} // closed and dropped when the lease is renewed or lost
	lostErr error
}

// version returns nil unless the lease holds.
func (l *lease) version() *Version {
	if v := l.current.Load(); v != nil && sinceStart() < l.end.Load() && l.current.Load() == v {
		return v
	}
	return nil
}

// watch returns a channel that the next publish closes, and the error of the last.
func (l *lease) watch() (<-chan struct{}, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.renewed == nil {
		l.renewed = make(chan struct{})
	}
	return l.renewed, l.lostErr
}

func (l *lease) publish(v *Version, end int64, err error) {
	l.current.Store(v)
	l.end.Store(end)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lostErr = err; l.renewed != nil {
		close(l.renewed)
		l.renewed = nil
	}
}

// Current returns the newest version of the catalog. It may be one for which a worker stands in.
func (d *Database) Current() (*Version, error) { return d.current(true) }

func (d *Database) current(orStandIn bool) (*Version, error) {
	if v := d.leased(orStandIn); v != nil {
		return v, nil
	}
	timeout := time.After(leasePatience)
	for waited := false; ; {
		renewed, err := d.home.watch()
		stoodIn, noStandIn := d.standIn.watch()
		if v := d.leased(orStandIn); v != nil {
			return v, nil
		}
		if errors.Is(err, errClosed) || waited && err != nil && (!orStandIn || noStandIn != nil) {
			return nil, err
		}
		select {
		case <-renewed:
			waited = true
		case <-stoodIn:
		case <-timeout:
			return nil, pgerr.New(pgerrcode.ConnectionFailure, "cannot read the catalog from node %s", d.Cluster.Pools.Home().Address())
		}
	}
}

func (d *Database) leased(orStandIn bool) *Version {
	if v := d.standIn.version(); v != nil && orStandIn {
		return v
	}
	return d.home.version()
}

// IsCurrent reports whether no change can have committed since v was loaded.
func (d *Database) IsCurrent(v *Version) bool {
	return d.home.version() == v || v != nil && d.standIn.version() == v
}

// Has reports whether m is the map of the current version.
func (d *Database) Has(m *catalog.Map) bool {
	v := d.home.version()
	return v != nil && v.Map == m
}

func (d *Database) currentMap() (*catalog.Map, error) {
	v, err := d.Current()
	if err != nil {
		return nil, err
	}
	return v.Map, nil
}

// Await returns true once the home node's map is as wanted, and false if ctx ends first.
func (d *Database) Await(ctx context.Context, wanted func(*catalog.Map) bool) bool {
	for ctx.Err() == nil {
		renewed, _ := d.home.watch()
		if v := d.home.version(); v != nil && wanted(v.Map) {
			return true
		}
		select {
		case <-renewed:
		case <-ctx.Done():
		}
	}
	return false
}

// publish renews the home node's lease as of checked, or gives it up.
func (d *Database) publish(v *Version, checked int64, err error) {
	if v != nil {
		d.latest.Store(v)
	}
	d.home.publish(v, checked+int64(leaseTime), err)
	d.noteHome(err == nil)
}

// noteHome tells standBy whether the home node has answered.
func (d *Database) noteHome(answered bool) {
	var now int64
	if answered {
		now = sinceStart()
	}
	if before := d.heard.Swap(now); (before == 0) != (now == 0) || d.standIn.version() != nil && answered {
		select {
		case d.homeChanged <- struct{}{}:
		default:
		}
	}
}

func (d *Database) holdLease(ctx context.Context) {
	defer d.publish(nil, 0, errClosed)
	for {
		err := d.Service(func(c *node.Conn) error {
			c.Pin()
			defer context.AfterFunc(ctx, c.Interrupt)()
			err := c.Script("LISTEN " + leaseChannel + "; LISTEN " + peerChannel)
			if err == nil {
				err = d.checkIdentity(c)
			}
			if err == nil && d.Name == d.Cluster.Pools.Service().Database {
				err = d.Cluster.claimNumber(c)
			}
			if err == nil {
				_, err = c.Run(&noteStart)
			}
			for m := (*catalog.Map)(nil); err == nil; {
				m, err = d.holdVersion(c, m)
			}
			return err
		})
		if errors.Is(err, errClosed) || pgerr.Is(err, pgerrcode.InvalidCatalogName) {
			d.Cluster.forget(d)
			d.stop()
			return
		}
		d.publish(nil, 0, pgerr.New(pgerrcode.ConnectionFailure, "cannot read the catalog: %s", pgerr.From(err).Message))
		select {
		case <-ctx.Done():
			return
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// checkIdentity finds out whether another coordinator has dropped the database and made a new one of its name.
func (d *Database) checkIdentity(c *node.Conn) error {
	identity, err := catalog.ReadIdentity(c)
	if err == nil && (identity == nil || identity.Cluster != d.Secret) {
		return errClosed
	}
	return err
}

// holdVersion loads a version and keeps it current until a change asks for the lock. older is the last map that c has read.
func (d *Database) holdVersion(c *node.Conn, older *catalog.Map) (*catalog.Map, error) {
	if err := d.awaitChange(c); err != nil {
		return nil, err
	}
	checked := sinceStart()
	change, err := c.Run(&readFence)
	if err == nil {
		err = d.Transactions.LoadDebts(c)
	}
	if err != nil {
		return nil, err
	}
	m, err := catalog.LoadMap(c, d.Cluster.Pools, older)
	if err != nil {
		return nil, err
	}
	d.Cluster.Pools.SetGroups(d.Name, m.Servers)
	defer d.Transactions.SetDeferrable(true)
	v := newVersion(m)
	d.directoryDue = sinceStart() + quietPerWork*d.directoryCost
	for v.change = change.Value(); ; {
		d.publish(v, checked, nil)
		pause, err := d.readDirectory(c, v)
		if err != nil {
			return nil, err
		}
		if d.listen(c, pause) {
			break
		}
		checked = sinceStart()
		if _, err := c.Query("SELECT"); err != nil {
			return nil, err
		}
	}
	d.publish(nil, 0, nil)
	_, err = c.Query("SELECT pg_advisory_unlock_shared(" + leaseKey + ")")
	return m, err
}

// A directory costs time in proportion to the schema, and the next change would wait for it. So a version gets
// one when it has lasted this many times as long as that took, and in a run of changes they go without.
const quietPerWork = 4

// readDirectory gives v its directory if that is due, and returns how long to wait before the next call.
func (d *Database) readDirectory(c *node.Conn, v *Version) (pause time.Duration, err error) {
	start := sinceStart()
	switch {
	case v.directory.Load() != nil || len(v.Map.Workers()) == 0:
		return leaseRenewal, nil
	case start < d.directoryDue:
		return min(time.Duration(d.directoryDue-start), leaseRenewal), nil
	}
	directory, err := catalog.LoadDirectory(c)
	if err == nil {
		v.directory.Store(directory)
		d.Transactions.SetDeferrable(directory.Deferrable)
	}
	d.directoryCost = min(sinceStart()-start, int64(leaseRenewal))
	return leaseRenewal, err
}

// listen waits for notifications for up to pause. It reports whether a change asks for the lock.
func (d *Database) listen(c *node.Conn, pause time.Duration) (revoked bool) {
	for _, n := range c.AwaitNotifications(pause) {
		if n.Channel == peerChannel {
			go d.Cluster.hear(n.Payload)
		} else {
			revoked = true
		}
	}
	return revoked
}
