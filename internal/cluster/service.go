package cluster

import (
	"maps"
	"slices"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// NeedSuperuser refuses an action unless the service role is a superuser.
func (c *Cluster) NeedSuperuser(action string) error {
	return c.Pools.Home().Service(c.Pools.Service().Database, func(conn *node.Conn) error {
		return catalog.NeedSuperuser(conn, action)
	})
}

// GrantService makes role fit to be the service role of other coordinators, on every
// node and in every database. It can be repeated.
func (c *Cluster) GrantService(role string) error {
	if err := c.NeedSuperuser("grant a service role its rights"); err != nil {
		return err
	}
	c.mu.Lock()
	databases := slices.Collect(maps.Values(c.databases))
	c.mu.Unlock()
	name := sql.QuoteIdent(role)
	for _, d := range databases {
		v, err := d.Current()
		if err != nil {
			return err
		}
		err = catalog.Everywhere(v.Map.Nodes, d.Name, func(_ int, conn *node.Conn) error {
			return conn.Script("GRANT pg_read_all_stats TO " + name + "; GRANT SET ON PARAMETER sherd.service TO " + name + "; SELECT sherd.grant_service()")
		})
		if pgerr.Is(err, pgerrcode.UndefinedObject) {
			return pgerr.New(pgerrcode.UndefinedObject, "role %q does not exist on every node: create it through a coordinator", role)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
