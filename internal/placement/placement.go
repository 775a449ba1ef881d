// Package placement keeps every node's tables in line with the map.
//
// The rules are SQL, in package catalog. After DDL, each node says which tables
// the transaction has touched. The home node updates the map, checks it and
// describes those tables in a layout. Every node then arranges its copies to
// match: their guards, and what is switched off in a reference table's copies.
// Rows whose table has changed placement move in between.
//
// All of it happens in the client's transaction, and in the client's role.
package placement

import (
	"maps"
	"slices"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/txn"
)

var (
	holdNodes     = node.Prepared("SELECT sherd.hold_nodes()")
	touchedTables = node.Prepared("SELECT sherd.touched_tables($1)")
	survey        = node.Prepared("SELECT sherd.survey($1, $2)")
	surveyAll     = node.Prepared("SELECT sherd.survey_all($1)")
)

// Before keeps nodes from being added until the open transaction ends. Call it
// before any DDL that must reach every node, whether or not Reconcile follows. It
// may wait for a node to be added, so take the list of nodes from a later View.
func Before(c *cluster.Client) error {
	view, err := c.View()
	if err == nil {
		_, err = c.Txn.Everywhere(view.Map.Nodes[:1], txn.Read, &holdNodes)
	}
	return err
}

// Reconcile follows DDL that has run on every node, in the same transaction. It
// updates the map, refuses what no node could enforce, moves rows and renews
// guards. It looks only at the tables that the transaction has changed since the
// last call. The caller then calls CatalogChanged.
func Reconcile(c *cluster.Client) error {
	view, err := c.View()
	if err != nil {
		return err
	}
	defer Shield(c)()
	nodes := view.Map.Nodes
	results, err := Call(c, nodes, txn.Read, touchedTables)
	if err != nil {
		return err
	}
	touched := map[string]bool{}
	for _, result := range results {
		for _, row := range result.Rows {
			touched[string(row[0])] = true
		}
	}
	l, err := readLayout(c, view.Map, survey, catalog.ArrayLiteral(slices.Collect(maps.Keys(touched))))
	if err != nil {
		return err
	}
	if err := move(c, l); err != nil {
		return err
	}
	return l.arrange(c, nodes, false)
}

// Furnish gives a new worker, which has the schema and is in the transaction's map,
// the rows of the reference tables and its guards.
func Furnish(c *cluster.Client, worker *catalog.Node) error {
	view, err := c.View()
	if err != nil {
		return err
	}
	defer Shield(c)()
	l, err := readLayout(c, view.Map, surveyAll)
	if err != nil {
		return err
	}
	target, copied := []*catalog.Node{worker}, l.moving()
	if err := copied.arrange(c, target, true); err != nil {
		return err
	}
	for _, t := range copied.Tables {
		if err := t.replicate(c, view.Map.Home(), target); err != nil {
			return err
		}
	}
	return l.arrange(c, target, false)
}
