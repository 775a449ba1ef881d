// Package cluster is the state that a coordinator's sessions share: the node
// pools and, for each database, the current catalog and its background work.
package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	random "math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/stats"
)

// idleLifetime is how long an unused node connection is kept.
const idleLifetime = 5 * time.Minute

// Cluster is one coordinator's view of the nodes.
type Cluster struct {
	Pools *node.Pools
	Log   *slog.Logger
	Stats *stats.Registry
	// Archive may be set before the first restore point.
	Archive Archive

	stop context.CancelFunc
	done chan struct{}

	background []func(context.Context, *Database)

	number  atomic.Int32
	orders  *lru.Cache[string, bool] // that have been carried out
	name    string                   // among the coordinators
	salt    atomic.Value             // a string that they all know
	tellers chan struct{}

	mu        sync.Mutex
	databases map[string]*Database
	sessions  map[string]int // by database
}

// Open connects to the home node, and opens the database of its URL and every
// other that has a catalog. That recovers their in-doubt transactions. Each of
// background runs for as long as a database is open.
func Open(homeURL string, log *slog.Logger, background ...func(context.Context, *Database)) (*Cluster, error) {
	pools, err := node.NewPools(homeURL)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	c := &Cluster{
		Pools: pools, Log: log, Stats: stats.New(), stop: stop, done: make(chan struct{}), name: rand.Text(), tellers: make(chan struct{}, maxTellers),
		databases: map[string]*Database{}, sessions: map[string]int{}, background: background,
	}
	c.orders, _ = lru.New[string, bool](maxOrders) // the size is valid
	c.number.Store(random.Int32N(stats.Coordinators))
	go c.tendPools(ctx)
	first, err := c.Database(pools.Service().Database)
	if err == nil {
		c.salt.Store(first.Secret)
		err = c.openDatabases()
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// openDatabases opens every database that has a catalog.
func (c *Cluster) openDatabases() error {
	all, err := c.askHome(&node.Statement{SQL: "SELECT datname FROM pg_database WHERE datallowconn AND NOT datistemplate OR datname = current_database()"})
	for _, row := range all.Rows {
		name := string(row[0])
		if c.Opened(name) != nil {
			continue
		}
		var identity *catalog.Identity
		err := c.Pools.Home().Service(name, func(conn *node.Conn) (err error) {
			conn.Spend()
			identity, err = catalog.ReadIdentity(conn)
			return err
		})
		if identity != nil && identity.NodeID == catalog.HomeID {
			_, err = c.Database(name)
		}
		if err != nil {
			c.Log.Warn("cannot open a database", "database", name, "error", err)
		}
	}
	return err
}

// Database returns the named database. The first use of one installs its catalog.
func (c *Cluster) Database(name string) (*Database, error) {
	c.mu.Lock()
	d := c.databases[name]
	if d == nil {
		d = newDatabase(c, name)
		c.databases[name] = d
	}
	c.mu.Unlock()
	if err := d.open(); err != nil {
		c.forget(d)
		return nil, err
	}
	return d, nil
}

// Opened returns the named database, or nil if it is not open.
func (c *Cluster) Opened(name string) *Database {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.databases[name]
}

func (c *Cluster) forget(d *Database) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.databases[d.Name] == d {
		delete(c.databases, d.Name)
	}
}

// CloseDatabase ends the coordinators' own use of a database, so that it can be
// dropped, renamed or copied. Database opens it again.
func (c *Cluster) CloseDatabase(name string) {
	c.tell(closeNews, name)
	c.closeDatabase(name)
}

func (c *Cluster) closeDatabase(name string) {
	c.mu.Lock()
	d := c.databases[name]
	delete(c.databases, name)
	c.mu.Unlock()
	if d != nil {
		d.close()
	}
	c.Pools.Retire()
}

// Close stops the background work and closes the node connections.
func (c *Cluster) Close() {
	c.mu.Lock()
	databases := c.databases
	c.databases = map[string]*Database{}
	c.mu.Unlock()
	c.Pools.EndWaits()
	for _, d := range databases {
		d.close()
	}
	c.stop() // only now, since that work may have been waiting for a silent node
	<-c.done
	c.Pools.Close()
}

func (c *Cluster) tendPools(ctx context.Context) {
	defer close(c.done)
	every(ctx, node.WatchInterval, func() {
		c.Pools.Watch()
		c.Pools.Trim(idleLifetime)
	})
}

func every(ctx context.Context, interval time.Duration, work func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			work()
		}
	}
}

var errClosed = errors.New("the database was closed")
