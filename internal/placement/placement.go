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
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/shard"
	"sherd/internal/txn"
)

var (
	holdNodes     = node.Prepared("SELECT sherd.hold_nodes()")
	touchedTables = node.Prepared("SELECT sherd.touched_tables($1)")
	survey        = node.Prepared("SELECT sherd.survey($1, $2)")
	surveyAll     = node.Prepared("SELECT sherd.survey_all($1)")
	settleSpans   = node.Prepared("SELECT sherd.settle_spans($1, $2)")
	redraw        = node.Prepared("SELECT sherd.redraw($1, $2)")
	rekey         = node.Prepared("SELECT sherd.rekey($1, $2, $3)")
	joinTenant    = node.Prepared("SELECT sherd.join_tenant($1, $2, $3)")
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
	defer cluster.Shield(c)()
	if err := checkSnapshot(c, view.Map); err != nil {
		return err
	}
	nodes := view.Map.Nodes
	results, err := cluster.Call(c, nodes, txn.Read, touchedTables)
	if err != nil {
		return err
	}
	touched := map[string]bool{}
	for _, result := range results {
		for _, row := range result.Rows {
			touched[string(row[0])] = true
		}
	}
	if view.Map.Packed {
		if err := thawMoving(c, view.Map); err != nil {
			return err
		}
	}
	l, err := readLayout(c, view.Map, survey, catalog.ArrayLiteral(slices.Collect(maps.Keys(touched))))
	if err != nil {
		return err
	}
	if err := move(c, l); err != nil {
		return err
	}
	if err := l.arrange(c, nodes, false); err != nil {
		return err
	}
	return packMoved(c, l)
}

// Retyped follows ALTER TABLE, which has set the type of a distributed table's key on
// every node. If exact, it was only cast. Reconcile then moves the rows that have to move.
func Retyped(c *cluster.Client, table uint32, exact bool) error {
	view, err := c.View()
	if err != nil {
		return err
	}
	oid := strconv.FormatUint(uint64(table), 10)
	found, err := view.Home.Query(`SELECT key_type::pg_catalog.oid, (sherd.base_type((sherd.key_of(relation)).atttypid, -1)).base, method = 'r' AND key_collation <> (sherd.key_of(relation)).attcollation
		FROM sherd.tables JOIN sherd.groups USING (group_id) WHERE relation = $1::pg_catalog.oid`, oid)
	if err != nil || len(found.Rows) == 0 {
		return err
	}
	was, _ := strconv.ParseUint(string(found.Rows[0][0]), 10, 32)
	now, _ := strconv.ParseUint(string(found.Rows[0][1]), 10, 32)
	rehashed := !shard.SameHash(uint32(was), uint32(now))
	// Other types can round a value as they take it.
	reordered := string(found.Rows[0][2]) == "t"
	if exact && !rehashed && !reordered && (shard.SameHash(uint32(now), pgtype.Int8OID) || shard.SameHash(uint32(now), pgtype.TextOID)) {
		return nil
	}
	_, err = cluster.Call(c, view.Map.Nodes[:1], txn.Write, rekey, oid, strconv.FormatBool(rehashed))
	return err
}

// JoinTenant moves a table, given by its OID, into the group of a distributed schema. The caller then attaches it to a table there.
func JoinTenant(c *cluster.Client, m *catalog.Map, table, group string) error {
	if _, err := cluster.Call(c, m.Nodes[:1], txn.Write, joinTenant, table, group); err != nil {
		return err
	}
	c.CatalogChanged()
	defer c.CatalogChanged()
	return Reconcile(c)
}

// Redraw follows a change to the ranges of a range distribution.
func Redraw(c *cluster.Client, group int32) error {
	view, err := c.View()
	if err != nil {
		return err
	}
	defer cluster.Shield(c)()
	settled, err := cluster.Call(c, view.Map.Nodes[:1], txn.Write, settleSpans, strconv.Itoa(int(group)))
	if err == nil {
		_, err = cluster.Call(c, view.Map.Nodes, txn.Write, redraw, settled[0].Value())
	}
	return err
}

// Furnish gives a new worker, which has the schema and is in the transaction's map,
// the rows of the reference tables and its guards.
func Furnish(c *cluster.Client, worker *catalog.Node) error {
	view, err := c.View()
	if err != nil {
		return err
	}
	defer cluster.Shield(c)()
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
