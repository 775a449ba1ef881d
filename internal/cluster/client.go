package cluster

import (
	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/txn"
)

// Client is one session's way into a database: its transaction, and the catalog
// as that transaction sees it. Only the session's goroutine uses it.
type Client struct {
	DB  *Database
	Txn *txn.Txn

	changed   bool // the transaction has changed the catalog
	temporary bool // the session may have temporary objects

	// The last answer of View, and what it was worked out from.
	view     View
	base     *Version
	settings *node.Settings
	// first is the version under which the transaction began.
	first *Version
}

// View is the catalog as a session sees it. Version is shared between sessions,
// unless this one sees something that the others do not.
type View struct {
	Version *Version
	catalog.Schema
	describer
}

// NewClient returns the Client of a session that logs in as role. onNotice gets
// the body of each notice from a node.
func NewClient(db *Database, role string, onNotice func(body []byte)) *Client {
	return &Client{DB: db, Txn: db.Transactions.New(role, onNotice)}
}

// View returns the catalog for the next statement, with the transaction's own changes.
// It needs the home node.
func (c *Client) View() (View, error) { return c.viewOf(c.DB.current(false)) }

// AnyView is View, except that a worker may stand in for the home node. What it describes then
// is good only for statements that keep to the workers.
func (c *Client) AnyView() (View, error) { return c.viewOf(c.DB.current(!c.Txn.TiedToHome())) }

func (c *Client) viewOf(base *Version, err error) (View, error) {
	if err != nil {
		return View{}, err
	}
	if c.Txn.First() == nil {
		c.first = base
	}
	if base == c.base && c.Txn.Settings == c.settings {
		return c.view, nil
	}
	version := base
	switch then := c.snapshotMap(); {
	case then != nil && !c.changed && base.Map.ShiftedSince(then):
		version = newVersion(base.Map.AsOf(then))
		version.StandIn = base.StandIn
		c.Txn.AddHook(txn.Hook{Done: c.forget, Undone: c.forget})
	case base.StandIn != nil: // it is asked outside the transaction
	case c.changed:
		m, err := catalog.LoadMap(describer{client: c, version: base}, c.DB.Cluster.Pools, base.Map)
		if err != nil {
			return View{}, err
		}
		version = newVersion(m)
	case c.temporary:
		version = newVersion(base.Map)
	case base != c.first:
		// The transaction's snapshot may show an older catalog, which must not be shared.
		version = newVersion(base.Map)
		c.Txn.AddHook(txn.Hook{Done: c.forget, Undone: c.forget})
	}
	c.base, c.settings, c.Txn.Map = base, c.Txn.Settings, version.Map
	d := describer{client: c, version: version}
	definitions := d
	definitions.afresh = base != c.first && !c.changed && c.Txn.KeepsSnapshot()
	c.view = View{version, catalog.Schema{Scope: version.scope(c.scopeKey()), Home: definitions}, d}
	return c.view, nil
}

// snapshotMap returns the map that the transaction's snapshot goes with, if it has only one.
func (c *Client) snapshotMap() *catalog.Map {
	if frozen := c.Txn.Frozen(); frozen != nil || c.Txn.First() == nil || c.Txn.Isolation() != txn.Serializable {
		return frozen
	}
	return c.first.Map
}

func (c *Client) scopeKey() scopeKey {
	get := func(name string) string {
		if value, ok := c.Txn.Settings.Get(name); ok {
			return "=" + value
		}
		return ""
	}
	return scopeKey{c.Txn.Login().Role, get("session_authorization"), get("role"), get("search_path"), get("client_encoding")}
}

func (c *Client) forget() { c.base = nil }

// Outdated reports whether the catalog may have changed since the last View.
func (c *Client) Outdated() bool { return !c.DB.IsCurrent(c.base) }

// Temporary reports whether the session may have temporary objects.
func (c *Client) Temporary() bool { return c.temporary }

// Changed reports whether the transaction has changed the catalog.
func (c *Client) Changed() bool { return c.changed }

// CatalogChanged says that the transaction, which must be open and hold the home
// node, has changed the schema, the map, roles or grants. View shows the change at
// once, and every coordinator learns of it before the commit returns. Call it
// after each change.
func (c *Client) CatalogChanged() {
	c.forget()
	if c.changed {
		c.Txn.AddHook(txn.Hook{Undone: c.forget})
		return
	}
	c.changed = true
	release := func() {}
	end := func() {
		release()
		c.changed = false
		c.forget()
	}
	c.Txn.AddHook(txn.Hook{Done: end, Undone: end, Committing: func() error {
		// Deferred checks can wait for locks, which must not happen while everyone waits for us.
		if err := c.Txn.Broadcast("SET CONSTRAINTS ALL IMMEDIATE"); err != nil {
			return err
		}
		revoked, err := c.DB.revokeLeases(c.Txn, c.Txn.Map.Home())
		if err == nil {
			release = revoked
		}
		return err
	}})
}

// TemporaryChanged says that a statement is about to create, change or drop a
// temporary object. Those live in one back end of the home node, which the session keeps.
func (c *Client) TemporaryChanged(home *catalog.Node) error {
	c.temporary = true
	c.forget()
	c.Txn.AddHook(txn.Hook{Done: c.forget, Undone: c.forget})
	return c.Txn.Pin(home)
}

// Discard gives up the session's temporary objects and advisory locks.
func (c *Client) Discard() {
	c.temporary = false
	c.forget()
	c.Txn.Unpin()
}

// ConsultAny is Consult of the home node, for a question that a worker can answer in its place.
// If the home node fails, use may be called again.
func (c *Client) ConsultAny(use func(*node.Conn) error) error {
	atHome := func() error {
		home := &catalog.Node{ID: catalog.HomeID, Pool: c.DB.Cluster.Pools.Home()}
		if c.Txn.Spares(home) {
			return c.Txn.Borrow(home, use)
		}
		return c.Txn.Consult(home, use)
	}
	if c.Txn.TiedToHome() {
		return atHome()
	}
	return c.DB.atHomeOr(atHome, func(worker *catalog.Node) error { return c.Txn.Borrow(worker, use) })
}

// CanStandIn reports whether AnyView would now have a worker stand in.
func (c *Client) CanStandIn() bool { return !c.Txn.TiedToHome() && c.DB.standIn.version() != nil }

// describer asks the node that describes a version, without bringing it into the transaction.
type describer struct {
	client  *Client
	version *Version
	// afresh says that the transaction's snapshot may show older definitions than its statements will meet.
	afresh bool
}

// Describer returns the home node, or the worker that stands in for it.
func (d describer) Describer() *catalog.Node {
	if standIn := d.version.StandIn; standIn != nil {
		return standIn.Node
	}
	return d.version.Map.Home()
}

// Ask runs use on a connection to that node. If the home node fails, it returns
// when a worker stands in, or is not going to.
func (d describer) Ask(use func(*node.Conn) error) error {
	if d.version.StandIn != nil {
		return d.client.Txn.Borrow(d.Describer(), use)
	}
	err := d.consult(use)
	d.client.DB.awaitStandIn(err)
	return err
}

// consult keeps out of the transaction's snapshot if it should and can. Another back end may meet the transaction's own locks.
func (d describer) consult(use func(*node.Conn) error) error {
	t := d.client.Txn
	if t.Spares(d.Describer()) || d.afresh && !t.Pinned() {
		restore := Override(d.client, map[string]string{"lock_timeout": "50ms"})
		err := t.Borrow(d.Describer(), use)
		if restore(); !pgerr.Is(err, pgerrcode.LockNotAvailable) {
			return err
		}
	}
	return t.Consult(d.Describer(), use)
}

func (d describer) Query(sql string, args ...string) (result node.Result, err error) {
	err = d.Ask(func(c *node.Conn) error {
		d.version.StandIn.Prepare(c)
		result, err = c.Query(sql, args...)
		return err
	})
	return result, err
}
