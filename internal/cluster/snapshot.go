package cluster

import (
	"sherd/internal/catalog"
	"sherd/internal/node"
)

// ImportSnapshot gives the transaction a snapshot that another has exported.
func (c *Client) ImportSnapshot(name string) error {
	if _, err := c.View(); err != nil {
		return err
	}
	// The snapshot may be older than the catalog, so what it shows must not be shared.
	c.first = nil
	c.forget()
	return c.Txn.ImportSnapshot(name, func(home *node.Conn) (*catalog.Map, error) {
		return catalog.LoadMap(home, c.DB.Cluster.Pools, nil)
	})
}
