package admin

import (
	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/placement"
	"sherd/internal/sql"
	"sherd/internal/txn"
)

// addNode makes a worker of the node that the transaction has put in the map. The
// transaction keeps out DDL and writes to reference tables.
//
// The database and the roles are made first and for good, since the client must log
// in. All else is part of the client's transaction, so a failure leaves an empty
// database, and the call can be repeated.
func addNode(c *cluster.Client, id int32) error {
	if err := c.DB.Cluster.NeedSuperuser("add a node"); err != nil {
		return err
	}
	view, err := c.View()
	if err != nil {
		return err
	}
	if err := checkReadable(c, view.Map); err != nil {
		return err
	}
	worker := view.Map.Node(id)
	home, err := inspectHome(c.DB)
	if err != nil {
		return err
	}
	// An attempt that was cut off in its commit has left what recovery does not know of.
	err = once(worker.Pool, c.DB.Name, func(conn *node.Conn) error {
		_, err := c.DB.Transactions.SettleOn(conn, view.Map, 0)
		return err
	})
	if err != nil && !pgerr.Is(err, pgerrcode.InvalidCatalogName) {
		return err
	}
	if err := prepareServer(c.DB, home, worker.Pool); err != nil {
		return err
	}
	var joined facts
	// A setting of the server's own roles or database, which is gone now, may have hidden an unfit default.
	err = once(worker.Pool, c.DB.Name, func(conn *node.Conn) (err error) {
		joined, err = inspect(conn)
		return err
	})
	if err != nil {
		return err
	}
	if err := checkServer(worker.Pool.Address(), joined, home); err != nil {
		return err
	}
	var schema string
	if home.HasObjects {
		if schema, err = dumpSchema(c.DB, home.major(), joined.major()); err != nil {
			return err
		}
	}
	if err := install(c, worker, schema); err != nil {
		return err
	}
	return placement.Furnish(c, worker)
}

var exclusiveLocks = node.Statement{Mute: true, SQL: `
	SELECT relname FROM pg_catalog.pg_locks JOIN pg_catalog.pg_class c ON c.oid = relation
	WHERE (pid, mode) = (pg_catalog.pg_backend_pid(), 'AccessExclusiveLock') AND relkind IN ('r', 'p', 'v', 'm') AND relpersistence <> 't'
	ORDER BY 1 LIMIT 1`}

// checkReadable refuses a transaction whose own locks would keep pg_dump waiting.
func checkReadable(c *cluster.Client, m *catalog.Map) error {
	locked, err := c.Txn.Everywhere(m.Nodes[:1], txn.Read, &exclusiveLocks)
	if err != nil || len(locked[0].Rows) == 0 {
		return err
	}
	return pgerr.Unsupported("cannot add a node in a transaction that has locked %q exclusively", locked[0].Value()).
		WithHint("Add the node first, or in a transaction of its own.")
}

// install creates Sherd's schema and the user's on a new worker.
func install(c *cluster.Client, worker *catalog.Node, schema string) error {
	defer cluster.Shield(c)()
	defer cluster.Override(c, map[string]string{"default_table_access_method": "heap"})()
	conn, err := c.Txn.ConnFor(worker, txn.Write, catalog.NoTables) // it has none of Sherd's functions yet
	if err != nil {
		return err
	}
	// The dump sets parameters of its own, and is no news to the client.
	defer func(onNotice func([]byte)) {
		conn.OnNotice = onNotice
		conn.Assume(nil)
	}(conn.OnNotice)
	conn.OnNotice = nil
	conn.Spend()
	conn.Queue(&node.Statement{SQL: "SET search_path = pg_catalog, pg_temp"})
	if _, err := conn.Query("SET ROLE " + sql.QuoteIdent(c.DB.Cluster.Pools.Service().Role)); err != nil {
		return err
	}
	if err := catalog.InstallWorker(conn, catalog.Identity{Cluster: c.DB.Secret, NodeID: worker.ID}); err != nil {
		return err
	}
	return conn.Script(schema)
}
