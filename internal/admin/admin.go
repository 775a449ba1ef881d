// Package admin carries out the management functions, and feeds their views.
//
// Both are SQL objects on the home node, with Citus's names and signatures. A
// function edits the map and records a request, which After carries out on the
// other nodes in the same transaction. A request that is left over fails the commit.
package admin

import (
	"slices"
	"strconv"
	"strings"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/placement"
	"sherd/internal/rebalance"
	"sherd/internal/trigger"
	"sherd/internal/txn"
)

var takeRequests = node.Prepared("SELECT what, node FROM sherd.take_requests($1)")

// sized are the views and functions that show sizes.
var sized = []string{"citus_tables", "citus_shards", "citus_schemas", "citus_shard_sizes", "citus_relation_size", "citus_table_size", "citus_total_relation_size"}

// Before prepares the open transaction for a statement that reads these relations
// and calls the functions with these names.
func Before(c *cluster.Client, relations []*catalog.Relation, functions ...string) error {
	uses := func(names []string) bool {
		return slices.ContainsFunc(namesOf(relations, functions), func(name string) bool { return slices.Contains(names, name) })
	}
	if uses(weighed) {
		if err := gatherWeights(c); err != nil {
			return err
		}
	}
	if uses(sized) {
		return gatherSizes(c)
	}
	return nil
}

func namesOf(relations []*catalog.Relation, functions []string) []string {
	names := slices.Clone(functions)
	for _, r := range relations {
		names = append(names, r.Name)
	}
	return names
}

// After carries out what the statement that has just run on the home node asked for.
func After(c *cluster.Client) error { return after(c, false) }

// AfterAlone is After for a statement that is a transaction of its own. Its moves can be
// online: it is committed, and then waits for them.
func AfterAlone(c *cluster.Client) error { return after(c, true) }

func after(c *cluster.Client, alone bool) error {
	defer c.Txn.Exempt(true)()
	view, err := c.View()
	if err != nil {
		return err
	}
	results, err := cluster.Call(c, view.Map.Nodes[:1], txn.Write, takeRequests)
	if err != nil {
		return err
	}
	var waits []func() error
	changed, grown := false, false
	for _, request := range results[0].Rows {
		what, id := string(request[0]), nodeID(request[1])
		if state, ok := strings.CutPrefix(what, "await "); ok {
			waits = append(waits, func() error { return rebalance.Await(c, id, state) })
			continue
		}
		changed, grown = true, grown || what == "add_node"
		c.CatalogChanged()
		online, err := carryOut(c, what, id, alone)
		if err != nil {
			return err
		} else if online {
			waits = append(waits, func() error { return rebalance.Finish(c, id) })
		}
	}
	if changed {
		c.CatalogChanged()
		if grown {
			err = trigger.Spread(c)
		} else {
			err = trigger.Reconsider(c, catalog.Change{})
		}
	}
	if err == nil && alone && waits != nil {
		err = c.Txn.Commit()
	}
	for i := 0; err == nil && i < len(waits); i++ {
		err = waits[i]()
	}
	return err
}

// carryOut reports whether it has left a job for the statement to wait for. id is that of a node, a job or a group.
func carryOut(c *cluster.Client, what string, id int32, alone bool) (online bool, err error) {
	switch what {
	case "add_node":
		return false, addNode(c, id)
	case "update_node":
		return false, checkAddress(c, id)
	case "retire_node":
		return false, checkSettled(c, id)
	case "start_job":
		return false, rebalance.Start(c, id)
	case "run_job":
		return rebalance.Run(c, id, alone)
	case "redraw":
		return false, placement.Redraw(c, id)
	case "loads":
		return false, placement.CarryOutOrders(c)
	case "announce":
		return false, nil
	}
	return false, placement.Reconcile(c)
}

func nodeID(value []byte) int32 {
	id, _ := strconv.ParseInt(string(value), 10, 32) // NULL is 0
	return int32(id)
}
