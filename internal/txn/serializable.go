package txn

import (
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
)

// No node could see the whole of a cycle that spans nodes, so a SERIALIZABLE transaction uses tables on
// one node, its seat. Two kinds of statement cannot be part of a cycle, and may run elsewhere: those that use
// no table, and those that read only reference tables, which no such transaction can write on every node.
//
// If one of them comes first, it fixes the snapshot before the seat is known. All nodes then take theirs, as
// under REPEATABLE READ. Otherwise only the seat has the snapshot, and reference tables must be read there.

// CheckSerializable refuses a statement that would use tables on n, if the transaction has its seat elsewhere.
func (t *Txn) CheckSerializable(n *catalog.Node, tables catalog.Tables) error {
	if tables == catalog.NoTables || t.postponed || t.exempt || t.Isolation() != Serializable {
		return nil
	}
	switch everywhere := t.snapshot != nil || t.open && t.seat == nil; {
	case tables == catalog.ReferenceTables && everywhere:
	case t.seat == nil:
		t.seat = n
	case t.seat.ID != n.ID:
		return pgerr.Unsupported("a SERIALIZABLE transaction cannot use more than one node").
			WithHint("Keep the transaction to one distribution key value, or use REPEATABLE READ.")
	}
	return nil
}

// Exempt sets whether statements may run off the seat, until restore. It is for changes
// of definitions and maintenance, in which PostgreSQL looks for no cycles either.
func (t *Txn) Exempt(on bool) (restore func()) {
	outer := t.exempt
	t.exempt = on
	return func() { t.exempt = outer }
}

// freezesAll reports whether the transaction's first query must take a snapshot of every node.
func (t *Txn) freezesAll() bool {
	level := t.Isolation()
	return level == RepeatableRead || level == Serializable && t.seat == nil
}
