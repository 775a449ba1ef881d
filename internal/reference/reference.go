// Package reference keeps the workers' copies of reference tables equal to the
// home node's.
//
// A write runs once, on the home node, where row locks order the writers and triggers
// log each row in the order written. Propagate relays that log to the workers, which
// wait for the commits under way and apply it, a statement for each of the home node's.
// A copy's own triggers, rules and checks of foreign keys are off, since their
// results are in the log. Only the foreign keys of distributed tables act there.
//
// The SQL is in package catalog: home/60_capture.sql and node/6*.sql.
package reference

import (
	"slices"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/placement"
	"sherd/internal/txn"
	"sherd/internal/wire"
)

var (
	takeChanges  = node.Prepared("SELECT * FROM sherd.take_changes($1)")
	applyChanges = node.Prepared("SELECT sherd.apply_changes()")
)

// Propagate applies to every worker what the open transaction has written to
// reference tables on the home node since the last call. A transaction that leaves
// any such write behind cannot commit.
func Propagate(c *cluster.Client) error {
	// A write has kept nodes from being added, so this map has them all.
	view, err := c.View()
	if err != nil {
		return err
	}
	home, err := c.Txn.Conn(view.Map.Home(), txn.Write)
	if err != nil {
		return err
	}
	take := cluster.WithSecret(c, takeChanges)
	take.ResultFormats = wire.Formats{wire.Binary}
	if err := home.Start(take); err != nil {
		return err
	}
	// Each batch waits for the next, so that the last travels with the call that applies them.
	var batch *node.Statement
	for home.Busy() {
		kind, body, err := home.Receive()
		if err == nil && kind == 'D' {
			if batch != nil {
				_, err = c.Txn.Everywhere(view.Map.Workers(), txn.Write, batch)
			}
			batch = placement.Stage(c, wire.Row(nil, slices.Clone(body)))
		}
		if err != nil {
			return cluster.Redact(err)
		}
	}
	if batch == nil {
		return nil
	}
	return cluster.Redact(apply(c, view.Map.Workers(), batch))
}

func apply(c *cluster.Client, workers []*catalog.Node, last *node.Statement) error {
	// A queued statement's notices are dropped anyway, and those of the user's triggers must not be.
	last.Mute = false
	for _, worker := range workers {
		conn, err := c.Txn.Conn(worker, txn.Write)
		if err != nil {
			return err
		}
		conn.Queue(last)
	}
	_, err := c.Txn.Everywhere(workers, txn.Write, &applyChanges)
	return err
}
