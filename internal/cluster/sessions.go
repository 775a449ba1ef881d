package cluster

import "time"

// exitPatience is how long PostgreSQL lets sessions end before it calls a database busy.
const exitPatience = 5 * time.Second

// Enter counts a session of the named database, until leave. The nodes cannot: an
// idle session has no connection to them.
func (c *Cluster) Enter(database string) (leave func()) {
	c.countSessions(database, 1)
	return func() { c.countSessions(database, -1) }
}

func (c *Cluster) countSessions(database string, change int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sessions[database] += change
	if c.sessions[database] == 0 {
		delete(c.sessions, database)
	}
	return c.sessions[database]
}

// AwaitUnused reports whether the named database has no session, or soon has none.
func (c *Cluster) AwaitUnused(database string) bool {
	for deadline := time.Now().Add(exitPatience); c.countSessions(database, 0) > 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// closeUnused closes a database unless a session has just entered it.
func (c *Cluster) closeUnused(name string) {
	c.mu.Lock()
	d, unused := c.databases[name], c.sessions[name] == 0
	if unused {
		delete(c.databases, name)
	}
	c.mu.Unlock()
	if d != nil && unused {
		d.close()
	}
	c.Pools.Retire()
}
