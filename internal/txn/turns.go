package txn

import (
	"strconv"
	"time"

	"sherd/internal/catalog"
	"sherd/internal/node"
)

// turnsTime is how long after a deadlock between first statements a table's multi-node writes take turns.
const turnsTime = 10 * time.Second

// Contended notes that multi-node writes to the table with this OID have deadlocked.
func (t *Txn) Contended(table uint32) { t.manager.contended.Store(table, time.Now()) }

var turnStatement = node.Prepared("SELECT pg_catalog.pg_advisory_xact_lock(1936221555, $1::pg_catalog.oid::pg_catalog.int4)")

// TakeTurn waits on n for the other multi-node writes to a table that is Contended.
func (t *Txn) TakeTurn(n *catalog.Node, table uint32) error {
	if since, ok := t.manager.contended.Load(table); !ok || time.Since(since.(time.Time)) > turnsTime {
		return nil
	}
	_, err := t.Everywhere([]*catalog.Node{n}, Write, turnStatement.With(strconv.FormatUint(uint64(table), 10)))
	return err
}
