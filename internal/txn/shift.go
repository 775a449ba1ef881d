package txn

import (
	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
)

const shiftedMessage = "could not serialize access to rows that were moved to another node"

// Shifted returns the error of a statement that was routed to where its rows are not.
func Shifted() error {
	return pgerr.New(pgerrcode.SerializationFailure, shiftedMessage).WithHint("Retry the transaction.")
}

// IsShifted reports whether err is from Shifted.
func IsShifted(err error) bool {
	return pgerr.Is(err, pgerrcode.SerializationFailure) && pgerr.From(err).Message == shiftedMessage
}

// KnowsMap reports whether the transaction has one snapshot, and Frozen is known to say where that shows each row.
func (t *Txn) KnowsMap() bool { return t.snapshot != nil && t.snapshot.exact }

// freezeExactly calls take, which takes the transaction's snapshot, at a time when no rows move. It returns Map, with the rows where they were then.
func (t *Txn) freezeExactly(take func() error) (*catalog.Map, error) {
	const tries = 10
	fresh := t.First() == nil
	for range tries {
		before, err := t.manager.Current()
		if err == nil {
			err = take()
		}
		if err != nil {
			return nil, err
		}
		after, err := t.manager.Current()
		switch {
		case err != nil:
			return nil, err
		case after.ShiftedSince(before) && fresh:
			if err := t.restart(); err != nil {
				return nil, err
			}
		case after.ShiftedSince(before):
			return nil, Unsettled()
		case before.ShiftedSince(t.Map):
			return t.Map.AsOf(before), nil
		default:
			return t.Map, nil
		}
	}
	return nil, Unsettled()
}

// keepMap follows freezeExactly. It returns Shifted if the statement has to be routed again.
func (t *Txn) keepMap(then *catalog.Map) error {
	if t.snapshot.nodes, t.snapshot.exact = then, true; then != t.Map {
		return Shifted()
	}
	return nil
}

// Owe has the commit, which the home node must decide, record with its decision that the other nodes
// are yet to commit. A coordinator that loads the map of that commit then reads no node before it has.
func (t *Txn) Owe() { t.owes = true }

func (t *Txn) noteDebts(home *part, names []string) error {
	_, err := home.conn.Run(oweStatement.With(catalog.ArrayLiteral(names)))
	return err
}

// strikeDebts spares the coordinators a look at debts that are paid. Recovery would get to them too.
func (t *Txn) strikeDebts(home *part, names []string) {
	_ = home.node.Pool.Service(t.login.Database, func(c *node.Conn) error {
		_, err := c.Run(strikeStatement.With(catalog.ArrayLiteral(names)))
		return err
	})
}

var (
	oweStatement    = node.Prepared("INSERT INTO sherd.debts SELECT pg_catalog.unnest($1::pg_catalog.text[])")
	strikeStatement = node.Prepared("DELETE FROM sherd.debts WHERE gid = ANY ($1) AND set_config('synchronous_commit', 'off', true) IS NOT NULL")
)
