package console

import (
	"net/http"
	"slices"

	"sherd/internal/cluster"
)

// health is that of the nodes of the home URL's database.
func (c *Console) health() []cluster.Health {
	if db := c.cluster.Opened(c.cluster.Pools.Service().Database); db != nil {
		return db.Health()
	}
	return nil
}

// ready asks for any node at all. One that is down is so for every coordinator, and the other tenants still need one.
func (c *Console) ready(w http.ResponseWriter, _ *http.Request) {
	switch {
	case c.closing.Err() != nil:
		http.Error(w, "the coordinator is stopping", http.StatusServiceUnavailable)
	case !slices.ContainsFunc(c.health(), func(n cluster.Health) bool { return n.Problem == "" }):
		http.Error(w, "no node answers", http.StatusServiceUnavailable)
	default:
		reply(w, "ok")
	}
}
