package placement

import (
	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/txn"
)

var (
	lockedRelations = node.Prepared("SELECT sherd.locked_relations()")
	// definitionRows lists the catalog rows of the relations $1 that no transaction has replaced.
	definitionRows = node.Prepared(`
		SELECT pg_catalog.concat(tableoid, ctid), rel::pg_catalog.regclass FROM pg_catalog.unnest($1::pg_catalog.oid[]) rel, LATERAL (
			SELECT tableoid, ctid, xmax FROM pg_catalog.pg_attribute WHERE attrelid = rel
			UNION ALL SELECT tableoid, ctid, xmax FROM pg_catalog.pg_index WHERE indrelid = rel
			UNION ALL SELECT tableoid, ctid, xmax FROM pg_catalog.pg_trigger WHERE tgrelid = rel
			UNION ALL SELECT tableoid, ctid, xmax FROM pg_catalog.pg_inherits WHERE inhrelid = rel) r
		WHERE xmax = '0'`)
)

// checkSnapshot fails if the transaction's snapshot lacks a part of a table that it has locked for DDL.
// The rules are queries, and would judge the table by its old definition.
func checkSnapshot(c *cluster.Client, m *catalog.Map) error {
	if !c.Txn.KeepsSnapshot() {
		return nil
	}
	locked, err := c.Txn.Everywhere(m.Nodes[:1], txn.Read, &lockedRelations)
	if err != nil {
		return err
	}
	query := definitionRows.With(locked[0].Value())
	own, err := c.Txn.Everywhere(m.Nodes[:1], txn.Read, query)
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, row := range own[0].Rows {
		seen[string(row[0])] = true
	}
	var committed node.Result
	err = c.DB.Service(func(conn *node.Conn) (err error) {
		committed, err = conn.Run(query)
		return err
	})
	for _, row := range committed.Rows {
		if !seen[string(row[0])] {
			return pgerr.New(pgerrcode.SerializationFailure, "could not serialize access due to a concurrent change of %s", row[1])
		}
	}
	return err
}
