package ddl

import (
	"slices"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/txn"
)

// database is another database of the cluster, as the session's role finds it.
type database struct {
	name      string
	exists    bool
	owned     bool // the role has its owner's rights
	template  bool
	mayCreate bool // the role may create databases

	installed bool            // it has a catalog
	workers   []*catalog.Node // those that hold a part of it, as nodes of the session's database
}

func (s *statement) findDatabase(name string) (*database, error) {
	d := &database{name: name}
	found, err := s.ask(`
		SELECT pg_catalog.pg_has_role(datdba, 'USAGE'), datistemplate, datallowconn AND datconnlimit <> -2, rolsuper OR rolcreatedb
		FROM pg_catalog.pg_database, pg_catalog.pg_roles WHERE datname = $1 AND rolname = current_user`, name)
	if err != nil || len(found.Rows) == 0 {
		return d, err
	}
	row := found.Rows[0]
	d.exists, d.owned, d.template, d.mayCreate = true, isTrue(row[0]), isTrue(row[1]), isTrue(row[3])
	if !isTrue(row[2]) {
		d.workers = s.view.Map.Workers() // its own list cannot be read
		return d, nil
	}
	pools := s.client.DB.Cluster.Pools
	return d, pools.Home().Service(name, func(c *node.Conn) error {
		c.Spend()
		identity, err := catalog.ReadIdentity(c)
		if d.installed = identity != nil; err != nil || !d.installed {
			return err
		}
		m, err := catalog.LoadMap(c, pools, nil)
		if err != nil {
			return err
		}
		d.workers, err = s.sameNodes(name, m.Workers())
		return err
	})
}

// sameNodes finds another database's workers among those of the session's.
func (s *statement) sameNodes(name string, theirs []*catalog.Node) ([]*catalog.Node, error) {
	var ours []*catalog.Node
	for _, n := range theirs {
		i := slices.IndexFunc(s.view.Map.Nodes, func(own *catalog.Node) bool { return own.Pool == n.Pool })
		if i < 0 {
			return nil, pgerr.Unsupported("database %q uses node %s, and the current database does not", name, n.Pool.Address()).
				WithHint("Run the statement in a database that has all of its nodes.")
		}
		ours = append(ours, s.view.Map.Nodes[i])
	}
	return ours, nil
}

// release ends the coordinator's own use of a database. It fails as PostgreSQL does
// if the database has sessions, which need not have a connection to any node.
func (s *statement) release(d *database, force bool) error {
	c := s.client.DB.Cluster
	if !force && !c.AwaitUnused(d.name) {
		return pgerr.New(pgerrcode.ObjectInUse, "database %q is being accessed by other users", d.name)
	}
	c.CloseDatabase(d.name)
	return nil
}

// reopen resumes the background work of a released database, such as recovery.
func (s *statement) reopen(d *database) {
	if c := s.client.DB.Cluster; d.installed {
		if _, err := c.Database(d.name); err != nil {
			c.Log.Warn("cannot open a database", "database", d.name, "error", err)
		}
	}
}

// takeDatabase readies a database to be dropped, renamed or moved. It returns nil if
// the home node is going to refuse that by itself.
func (s *statement) takeDatabase(name string, force bool) (*database, error) {
	d, err := s.findDatabase(name)
	if err != nil || !d.owned || name == s.client.DB.Name {
		return nil, err
	}
	if name == s.client.DB.Cluster.Pools.Service().Database {
		return nil, pgerr.New(pgerrcode.ObjectInUse, "database %q is being accessed by other users", name).
			WithDetail("It is the database of the coordinator's home URL.")
	}
	// A node that is down must stop the statement before anything is lost.
	if _, err := s.client.Txn.Everywhere(d.workers, txn.Read, &node.Statement{SQL: "SELECT"}); err != nil {
		return nil, err
	}
	return d, s.release(d, force)
}

func (s *statement) dropDatabase(drop *pg.DropdbStmt) error {
	if err := s.client.DB.Cluster.NeedSuperuser("drop a database"); err != nil {
		return err
	}
	d, err := s.takeDatabase(drop.Dbname, option(drop.Options, "force") != nil)
	if err != nil {
		return err
	}
	if err = s.onHome(s.Text); d == nil {
		return err
	}
	if err != nil {
		s.reopen(d)
		return err
	}
	// With the catalog gone there is no way back, so a cancel no longer counts.
	for _, n := range d.workers {
		if failure := s.asService(n, forcedDrop(d.name)); failure != nil && err == nil {
			err = pgerr.From(failure).WithHint("The database is dropped, but its part on node %s remains. Drop it there.", n.Pool.Address())
		}
	}
	return err
}

func forcedDrop(name string) string {
	return "DROP DATABASE IF EXISTS " + sql.QuoteIdent(name) + " (FORCE)"
}

// movedDatabase returns the name of the database that a statement renames or moves, or "".
func movedDatabase(tree *pg.Node) string {
	if rename := tree.GetRenameStmt(); rename.GetRenameType() == pg.ObjectType_OBJECT_DATABASE {
		return rename.Subname
	}
	if Standalone(tree) {
		return tree.GetAlterDatabaseStmt().GetDbname()
	}
	return ""
}

func (s *statement) moveDatabase(name string) error {
	d, err := s.takeDatabase(name, false)
	if err != nil {
		return err
	}
	if d == nil {
		return s.onHome(s.Text)
	}
	s.client.Txn.AddHook(txn.Hook{Undone: func() { s.reopen(d) }, Done: func() {
		if rename := s.Tree.GetRenameStmt(); rename != nil {
			d.name = rename.Newname
		}
		s.reopen(d)
	}})
	if err := s.onHome(s.Text); err != nil {
		return err
	}
	return s.onNodes(d.workers, s.Text)
}
