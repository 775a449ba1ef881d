package admin

import (
	"strconv"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// checkSettled refuses to let a node go while it holds the decision of a transaction that is in doubt.
func checkSettled(c *cluster.Client, id int32) error {
	view, err := c.View()
	if err != nil {
		return err
	}
	for _, worker := range view.Map.Workers() {
		err := worker.Pool.Service(c.DB.Name, func(conn *node.Conn) error {
			found, err := conn.Query("SELECT gid FROM pg_prepared_xacts WHERE database = current_database() AND starts_with(gid, $1)",
				"sherd_"+strconv.Itoa(int(id))+"_")
			if err != nil || len(found.Rows) == 0 {
				return err
			}
			return pgerr.New(pgerrcode.ObjectInUse, "node %d decides transaction %q, which node %d has yet to finish", id, found.Value(), worker.ID).
				WithHint("Try again once both are up.")
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// foreignTableQuery finds a table that someone has made on a node directly. Sherd's own have guards.
const foreignTableQuery = `
	SELECT FROM pg_class c WHERE c.oid >= 16384 AND relkind = 'r' AND sherd.is_user_table(c)
	  AND NOT EXISTS (SELECT FROM pg_trigger t WHERE tgrelid = c.oid AND sherd.is_guard(t))`

const distributedTablesQuery = `SELECT DISTINCT tgrelid::regclass, tgrelid FROM pg_trigger WHERE tgfoid = 'sherd.lift_strays'::regproc`

// checkEmptied refuses a worker that has rows of its own. A restored cluster takes its original's nodes for its own former ones.
func checkEmptied(conn *node.Conn) error {
	tables, err := conn.Query(distributedTablesQuery)
	if err != nil {
		return err
	}
	for _, t := range tables.Rows {
		found, err := conn.Query("SELECT WHERE sherd.has_chunks($1) OR EXISTS (SELECT FROM "+string(t[0])+")", string(t[1]))
		if err != nil {
			return err
		} else if len(found.Rows) > 0 {
			return unfit(conn.Address(), "it holds rows of table %s, so it may serve the cluster that this one was restored from", t[0]).
				WithHint("If they are not needed, drop the database there.")
		}
	}
	return nil
}

// clearRetired drops the database of a worker that was disabled or removed, so that it
// can be added again. Such a worker held no shard, and its copies are out of date.
func clearRetired(db *cluster.Database, pool *node.Pool) error {
	var identity *catalog.Identity
	var foreign node.Result
	err := once(pool, db.Name, func(conn *node.Conn) (err error) {
		if identity, err = catalog.ReadIdentity(conn); identity != nil {
			foreign, err = conn.Query(foreignTableQuery)
		}
		return err
	})
	if pgerr.Is(err, pgerrcode.InvalidCatalogName) {
		return nil
	}
	if err != nil || identity == nil || identity.Cluster != db.Secret {
		return err
	}
	retired, err := queryHome(db, "SELECT FROM sherd.idle_nodes WHERE node_id = $1", strconv.Itoa(int(identity.NodeID)))
	if err != nil || len(retired.Rows) == 0 {
		return err
	}
	if len(foreign.Rows) > 0 {
		return unfit(pool.Address(), "tables were made in its database %q after it left the cluster", db.Name).WithHint("Drop them, or the database.")
	}
	if err := once(pool, db.Name, checkEmptied); err != nil {
		return err
	}
	return once(pool, "template1", func(conn *node.Conn) error {
		return conn.Script("DROP DATABASE " + sql.QuoteIdent(db.Name) + " WITH (FORCE)")
	})
}
