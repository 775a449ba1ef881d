package catalog

import (
	"embed"
	"fmt"
	"io/fs"
	"strconv"

	"github.com/jackc/pgerrcode"

	"sherd/internal/node"
	"sherd/internal/pgerr"
)

// Format is the version of what Sherd stores in the schema "sherd".
const Format = 1

// scripts holds sql/node for every node, and sql/home and sql/worker for those. They run
// in the order of their names.
//
//go:embed sql
var scripts embed.FS

// Identity says which cluster a database on a node belongs to.
type Identity struct {
	Cluster string
	NodeID  int32
}

// ReadIdentity returns the identity of the database that c is connected to, or
// nil if Sherd is not installed there.
func ReadIdentity(c *node.Conn) (*Identity, error) {
	found, err := c.Query("SELECT pg_catalog.to_regclass('sherd.identity')")
	if err != nil || found.Value() == "" {
		return nil, err
	}
	result, err := c.Query("SELECT format, cluster, node_id FROM sherd.identity")
	if pgerr.Is(err, pgerrcode.InsufficientPrivilege) {
		return nil, pgerr.New(pgerrcode.InsufficientPrivilege, `the service role lacks its rights on node %s: run "sherd grant"`, c.Address())
	}
	if err != nil {
		return nil, err
	}
	if result.Value() != strconv.Itoa(Format) {
		return nil, pgerr.New(pgerrcode.ObjectNotInPrerequisiteState,
			"node %s holds catalog format %q, and this Sherd reads format %d", c.Address(), result.Value(), Format)
	}
	id, err := strconv.ParseInt(string(result.Rows[0][2]), 10, 32)
	return &Identity{Cluster: string(result.Rows[0][1]), NodeID: int32(id)}, err
}

// InstallWorker creates a worker's part of the schema, in the transaction that c
// has open as the service role.
func InstallWorker(c *node.Conn, identity Identity) error { return install(c, identity, "sql/worker") }

func install(c *node.Conn, identity Identity, ownScripts string) error {
	for _, dir := range []string{"sql/node", ownScripts} {
		if err := runScripts(c, dir); err != nil {
			return err
		}
	}
	_, err := c.Query("INSERT INTO sherd.identity VALUES ($1, $2, $3)",
		strconv.Itoa(Format), identity.Cluster, strconv.Itoa(int(identity.NodeID)))
	return err
}

// InstallHome creates the catalog unless it exists. c is an idle connection of
// the service role.
func InstallHome(c *node.Conn) error {
	identity, err := ReadIdentity(c)
	if err != nil {
		return err
	}
	if identity == nil {
		if identity, err = createHome(c); err != nil {
			return fmt.Errorf("install the catalog on %s: %w", c.Address(), err)
		}
	}
	if identity.NodeID != HomeID {
		return pgerr.New(pgerrcode.ObjectNotInPrerequisiteState, "%s is a worker of another home node", c.Address())
	}
	return nil
}

// NeedSuperuser refuses an action unless c, a connection of the service role, is a superuser's.
func NeedSuperuser(c *node.Conn, action string) error {
	if c.Reported()["is_superuser"] == "on" {
		return nil
	}
	return pgerr.New(pgerrcode.InsufficientPrivilege, "only a coordinator whose service role is a superuser can %s", action).
		WithHint("Start one for the purpose, with a superuser in its home URL.")
}

func createHome(c *node.Conn) (*Identity, error) {
	if err := NeedSuperuser(c, "install Sherd's catalog"); err != nil {
		return nil, err
	}
	// Coordinators that start together take turns, and the later one finds the work done.
	c.Spend()
	if err := c.Script("SELECT pg_catalog.pg_advisory_lock(hashtext('sherd'), 0); COMMIT; BEGIN"); err != nil {
		return nil, err
	}
	if identity, err := ReadIdentity(c); identity != nil || err != nil {
		return identity, err
	}
	cluster, err := c.Query("SELECT pg_catalog.gen_random_uuid()")
	if err != nil {
		return nil, err
	}
	identity := Identity{Cluster: cluster.Value(), NodeID: HomeID}
	if err := install(c, identity, "sql/home"); err != nil {
		return nil, err
	}
	if _, err := c.Query("INSERT INTO sherd.nodes (node_id, host, port) VALUES (0, $1, $2)",
		c.Address().Host, strconv.Itoa(c.Address().Port)); err != nil {
		return nil, err
	}
	return &identity, c.Script("COMMIT")
}

func runScripts(c *node.Conn, dir string) error {
	names, err := fs.Glob(scripts, dir+"/*.sql")
	if err != nil {
		return err
	}
	for _, name := range names {
		script, err := scripts.ReadFile(name)
		if err == nil {
			err = c.Script(string(script))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
