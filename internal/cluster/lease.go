package cluster

import (
	"context"
	"errors"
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
	leaseChannel            = "sherd_catalog"
)

var processStart = time.Now()

func sinceStart() int64 { return int64(time.Since(processStart)) }

// Current returns the newest version of the catalog.
func (d *Database) Current() (*Version, error) {
	if v := d.leased(); v != nil {
		return v, nil
	}
	timeout := time.After(leasePatience)
	for waited := false; ; waited = true {
		d.mu.Lock()
		renewed, err := d.renewed, d.lostErr
		d.mu.Unlock()
		if v := d.leased(); v != nil {
			return v, nil
		}
		if errors.Is(err, errClosed) || waited && err != nil {
			return nil, err
		}
		select {
		case <-renewed:
		case <-timeout:
			return nil, pgerr.New(pgerrcode.ConnectionFailure, "cannot read the catalog from node %s", d.Cluster.Pools.Home().Address())
		}
	}
}

func (d *Database) leased() *Version {
	if v := d.current.Load(); v != nil && sinceStart() < d.leaseEnd.Load() {
		return v
	}
	return nil
}

// IsCurrent reports whether no change can have committed since v was loaded.
func (d *Database) IsCurrent(v *Version) bool { return d.leased() == v }

func (d *Database) publish(v *Version, checked int64, err error) {
	if v != nil {
		d.latest.Store(v)
	}
	d.current.Store(v)
	d.leaseEnd.Store(checked + int64(leaseTime))
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lostErr = err
	close(d.renewed)
	d.renewed = make(chan struct{})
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
			for err == nil {
				err = d.holdVersion(c)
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

// holdVersion loads a version and keeps it current until a change asks for the lock.
func (d *Database) holdVersion(c *node.Conn) error {
	if err := awaitChange(c); err != nil {
		return err
	}
	checked := sinceStart()
	m, err := catalog.LoadMap(c, d.Cluster.Pools)
	if err != nil {
		return err
	}
	for v := newVersion(m); ; {
		d.publish(v, checked, nil)
		if d.listen(c) {
			break
		}
		checked = sinceStart()
		if _, err := c.Query("SELECT"); err != nil {
			return err
		}
	}
	d.publish(nil, 0, nil)
	_, err = c.Query("SELECT pg_advisory_unlock_shared(" + leaseKey + ")")
	return err
}

// listen waits for notifications until the lease is to be checked. It reports whether a change asks for the lock.
func (d *Database) listen(c *node.Conn) (revoked bool) {
	for _, n := range c.AwaitNotifications(leaseRenewal) {
		if n.Channel == peerChannel {
			go d.Cluster.hear(n.Payload)
		} else {
			revoked = true
		}
	}
	return revoked
}
