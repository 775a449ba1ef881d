// Package admin carries out the management functions, and feeds their views.
//
// Both are SQL objects on the home node, with Citus's names and signatures. A
// function edits the map and records a request, which After carries out on the
// other nodes in the same transaction. A request that is left over fails the commit.
package admin

import (
	"slices"
	"strconv"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/placement"
	"sherd/internal/trigger"
	"sherd/internal/txn"
)

var takeRequests = node.Prepared("SELECT what, node FROM sherd.take_requests($1)")

// sized are the views and functions that show sizes.
var sized = []string{"citus_tables", "citus_shards", "citus_schemas", "citus_shard_sizes", "citus_relation_size", "citus_table_size", "citus_total_relation_size"}

// Before prepares the open transaction for a statement that reads these relations
// and calls the functions with these names.
func Before(c *cluster.Client, relations []*catalog.Relation, functions ...string) error {
	if !slices.ContainsFunc(namesOf(relations, functions), func(name string) bool { return slices.Contains(sized, name) }) {
		return nil
	}
	return gatherSizes(c)
}

func namesOf(relations []*catalog.Relation, functions []string) []string {
	names := slices.Clone(functions)
	for _, r := range relations {
		names = append(names, r.Name)
	}
	return names
}

// After carries out what the statement that has just run on the home node asked for.
func After(c *cluster.Client) error {
	view, err := c.View()
	if err != nil {
		return err
	}
	results, err := placement.Call(c, view.Map.Nodes[:1], txn.Write, takeRequests)
	if err != nil || len(results[0].Rows) == 0 {
		return err
	}
	c.CatalogChanged()
	for _, request := range results[0].Rows {
		id, _ := strconv.ParseInt(string(request[1]), 10, 32)
		switch string(request[0]) {
		case "add_node":
			err = addNode(c, int32(id))
		case "update_node":
			err = checkAddress(c, int32(id))
		case "retire_node":
			err = checkSettled(c, int32(id))
		default:
			err = placement.Reconcile(c)
		}
		if err != nil {
			return err
		}
	}
	c.CatalogChanged()
	return trigger.Reconsider(c, "")
}
