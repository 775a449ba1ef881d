package placement

import (
	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/txn"
)

var lockedUnder = node.Prepared("SELECT sherd.locked_relations(), pg_catalog.pg_current_snapshot()")

// changedSince returns one of the tables $1 that has a catalog row which the snapshot $2 lacks.
const changedSince = `
	SELECT relname FROM pg_class c, LATERAL (
		SELECT c.xmin UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid = c.oid UNION ALL SELECT xmin FROM pg_index WHERE indrelid = c.oid
		UNION ALL SELECT xmin FROM pg_trigger WHERE tgrelid = c.oid UNION ALL SELECT xmin FROM pg_inherits WHERE inhrelid = c.oid) w (writer)
	WHERE c.oid = ANY ($1::oid[]) AND relkind IN ('r', 'p') AND relpersistence <> 't' AND relnamespace <> 'sherd'::regnamespace
	  AND (age(writer) BETWEEN 0 AND age(pg_snapshot_xmax($2)::xid) OR writer = ANY (ARRAY(SELECT pg_snapshot_xip($2)::xid)))
	LIMIT 1`

// checkSnapshot fails if a table that the transaction has locked for DDL was changed after its snapshot was taken.
// The rules are queries, and would judge the table by its old definition.
func checkSnapshot(c *cluster.Client, m *catalog.Map) error {
	if !c.Txn.KeepsSnapshot() {
		return nil
	}
	own, err := c.Txn.Everywhere(m.Nodes[:1], txn.Read, &lockedUnder)
	if err != nil {
		return err
	}
	var changed node.Result
	err = c.DB.Service(func(conn *node.Conn) (err error) {
		changed, err = conn.Query(changedSince, own[0].Value(), string(own[0].Rows[0][1]))
		return err
	})
	if err == nil && len(changed.Rows) > 0 {
		return pgerr.New(pgerrcode.SerializationFailure, "could not serialize access due to a concurrent change of table %q", changed.Value())
	}
	return err
}
