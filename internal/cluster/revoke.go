package cluster

import (
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/txn"
)

// advisoryLocks selects the granted locks of this database's leases.
const advisoryLocks = "FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 2 AND classid = " + leaseClass +
	" AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"

var unlockAll = node.Prepared("SELECT pg_advisory_unlock_all()")

// revokeLeases returns once no coordinator uses the catalog. They resume, on a new
// version, when t has ended and release has been called.
func (d *Database) revokeLeases(t *txn.Txn, home *catalog.Node) (release func(), err error) {
	defer t.Exempt(true)()
	return d.revoke(func() error {
		// The other lock lasts until the workers have committed too, but could be lost with its
		// connection. This one cannot: it is the transaction's own, and is taken while that is held.
		_, err := t.Everywhere([]*catalog.Node{home}, txn.Read, &node.Statement{SQL: "SELECT pg_catalog.pg_advisory_xact_lock(" + changeKey + ")"})
		return err
	}, t.Holds)
}

// announce has every coordinator load a new version, though nothing in the catalog has changed.
func (d *Database) announce() error {
	release, err := d.revoke(func() error { return nil }, func(int32) bool { return false })
	if err == nil {
		release()
	}
	return err
}

// revoke ends the leases of the home node, calls hold, and ends those of the workers.
func (d *Database) revoke(hold func() error, changes func(worker int32) bool) (release func(), err error) {
	c, err := d.Cluster.Pools.Home().AcquireService(d.Name)
	if err != nil {
		return nil, err
	}
	release = func() {
		if _, err := c.Run(&unlockAll); err != nil {
			c.Spend()
		}
		c.Release()
	}
	if err = outlastEarlierRun(c); err == nil {
		err = lockOut(c)
	}
	if err == nil {
		err = hold()
	}
	if err == nil {
		err = d.raiseFences(c, changes)
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

var noteStart = node.Prepared("INSERT INTO sherd.starts VALUES (pg_postmaster_start_time(), now()) ON CONFLICT DO NOTHING")

// outlastEarlierRun waits out any lease from before the home node last started. Its holder may not know of that.
func outlastEarlierRun(c *node.Conn) error {
	c.Queue(&noteStart)
	_, err := c.Query("SELECT pg_sleep($1::float8 - greatest(extract(epoch FROM clock_timestamp() - found), 0)) FROM sherd.starts WHERE started = pg_postmaster_start_time()",
		fmt.Sprint(leaseTime.Seconds()))
	return err
}

// lockOut takes the exclusive lock from the holders of leases. One that has not checked
// its lease for longer than a lease lasts has stopped serving, and is cut off.
func lockOut(c *node.Conn) error {
	for {
		const briefly = "SET LOCAL lock_timeout = 100; "
		err := c.Script("BEGIN; SET LOCAL synchronous_commit = off; " + briefly + "SELECT pg_advisory_lock(" + doorKey + "); NOTIFY " + leaseChannel + "; COMMIT; " +
			briefly + "SELECT pg_advisory_lock(" + leaseKey + "); SELECT pg_advisory_unlock(" + doorKey + ")")
		if !pgerr.Is(err, pgerrcode.LockNotAvailable) {
			return err
		}
		if c.Status() == node.Failed { // it was the wait for the door
			if err := c.Script("ROLLBACK"); err != nil {
				return err
			}
		}
		if _, err := c.Run(&unlockAll); err != nil {
			return err
		}
		if err := cutOff(c, "mode = 'ShareLock' AND objid = "+leaseObject, leaseTime+leaseRenewal); err != nil {
			return err
		}
	}
}

// cutOff ends the back ends that hold such a lock and have been sent nothing for that long.
func cutOff(c *node.Conn, lock string, silence time.Duration) error {
	_, err := c.Query("SELECT sherd.end_backend(pid) FROM pg_stat_activity WHERE wait_event = 'ClientRead' "+
		"AND state_change < now() - $1::interval AND pid IN (SELECT pid "+advisoryLocks+" AND "+lock+")", silence.String())
	return err
}

// awaitChange takes a lease's lock once no change is committing. A coordinator that has
// stalled in the middle of one is cut off, which aborts the change unless it is decided.
func (d *Database) awaitChange(c *node.Conn) error {
	const lease = "pg_advisory_xact_lock_shared(" + doorKey + "); SELECT pg_advisory_lock_shared(" + leaseKey + ")"
	for _, lock := range []string{lease, "pg_advisory_xact_lock_shared(" + changeKey + ")"} {
		for {
			err := c.Script("SET LOCAL lock_timeout = '1s'; SELECT " + lock)
			if err == nil {
				break
			}
			if pgerr.Is(err, pgerrcode.LockNotAvailable) {
				d.noteHome(true)
				err = cutOff(c, "mode = 'ExclusiveLock' AND objid IN ("+leaseObject+", "+changeObject+", "+doorObject+")", changePatience)
			}
			if err == nil && lock == lease { // a wait can time out just as it is granted, and a lock that is taken twice would never be let go
				_, err = c.Query("SELECT pg_advisory_unlock_shared(" + leaseKey + ") " + advisoryLocks + " AND pid = pg_backend_pid() AND objid = " + leaseObject)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
