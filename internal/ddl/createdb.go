package ddl

import (
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// createDatabase has each node copy its own part of the template. A template that
// has workers passes on its catalog. Any other gives a new one, with the session's nodes.
func (s *statement) createDatabase(create *pg.CreatedbStmt) error {
	if err := s.client.DB.Cluster.NeedSuperuser("create a database"); err != nil {
		return err
	}
	name := "template1"
	if written := option(create.Options, "template").GetArg().GetString_(); written != nil {
		name = written.Sval
	}
	template, err := s.findDatabase(name)
	if err != nil {
		return err
	}
	if !template.mayCreate || !template.owned && !template.template {
		return s.onHome(s.Text)
	}
	if name == s.client.DB.Name {
		return pgerr.Unsupported("cannot use the current database as a template").WithHint("Run the statement in another database.")
	}
	if o := option(create.Options, "allow_connections"); o.GetArg() != nil && !enabled(o) {
		return pgerr.Unsupported("cannot install Sherd's catalog in a database that allows no connections").
			WithHint("Create the database first, and then use ALTER DATABASE.")
	}
	if template.installed {
		if err := s.release(template, false); err != nil {
			return err
		}
		defer s.reopen(template)
	}
	nodes := s.view.Map.Nodes
	if len(template.workers) > 0 {
		nodes = append(nodes[:1:1], template.workers...)
	}
	if err := s.createInTurn(nodes, forcedDrop(create.Dbname)); err != nil {
		return err
	}
	c := s.client.DB.Cluster
	err = s.install(create.Dbname, nodes[1:])
	c.CloseDatabase(create.Dbname) // in case a client has opened it half made
	if err != nil {
		s.undo(nodes, "ALTER DATABASE "+sql.QuoteIdent(create.Dbname)+" IS_TEMPLATE false")
		s.undo(nodes, forcedDrop(create.Dbname))
	}
	return err
}

// userObjectsQuery sums up the schema that a template has passed on.
const userObjectsQuery = `
	SELECT concat(count(*), ' ', sum(hashtext(name)))
	FROM (SELECT relnamespace, relname::text FROM pg_class WHERE oid >= 16384 AND relpersistence <> 't'
	      UNION ALL SELECT pronamespace, proname FROM pg_proc WHERE oid >= 16384) o (namespace, name)
	JOIN pg_namespace n ON n.oid = namespace WHERE nspname !~ '^(pg_|sherd$)'`

// install gives a new database its catalog and its workers, unless the template has.
func (s *statement) install(name string, workers []*catalog.Node) error {
	pools := s.client.DB.Cluster.Pools
	return pools.Home().Service(name, func(home *node.Conn) error {
		home.Spend()
		if err := catalog.InstallHome(home); err != nil {
			return err
		}
		m, err := catalog.LoadMap(home, pools, nil)
		if err != nil || len(m.Workers()) > 0 {
			return err
		}
		identity, err := catalog.ReadIdentity(home)
		if err != nil {
			return err
		}
		objects, err := home.Query(userObjectsQuery)
		if err != nil {
			return err
		}
		if err := home.Script("BEGIN"); err != nil {
			return err
		}
		for i, n := range workers {
			identity.NodeID = int32(i + 1)
			err := n.Pool.Service(name, func(c *node.Conn) error { return installWorker(c, *identity, objects.Value()) })
			if err == nil {
				_, err = home.Query("INSERT INTO sherd.nodes (node_id, host, port) VALUES (setval(pg_get_serial_sequence('sherd.nodes', 'node_id'), $1), $2, $3)",
					strconv.Itoa(i+1), n.Pool.Address().Host, strconv.Itoa(n.Pool.Address().Port))
			}
			if err != nil {
				return err
			}
		}
		return home.Script("COMMIT")
	})
}

func installWorker(c *node.Conn, identity catalog.Identity, homeObjects string) error {
	c.Spend()
	objects, err := c.Query(userObjectsQuery)
	if err != nil {
		return err
	}
	if objects.Value() != homeObjects {
		return pgerr.Unsupported("the template on node %s differs from that on the home node", c.Address()).
			WithHint("Use TEMPLATE template0, or a database that was created through Sherd.")
	}
	if err := c.Script("BEGIN"); err != nil {
		return err
	}
	if err := catalog.InstallWorker(c, identity); err != nil {
		return err
	}
	return c.Script("COMMIT")
}
