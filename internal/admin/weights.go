package admin

import (
	"encoding/json"

	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/txn"
)

// weighed are the functions that go by the size of each shard.
var weighed = []string{
	"rebalance_table_shards", "get_rebalance_table_shards_plan", "citus_rebalance_start", "citus_drain_node", "master_drain_node", "citus_shard_cost_by_disk_size",
}

var (
	weighing    = node.Prepared("SELECT * FROM sherd.weighing()")
	weigh       = node.Prepared("SELECT sherd.weigh($1)")
	noteWeights = node.Prepared("SELECT pg_catalog.set_config('sherd.weights', $1, true) IS NULL")
)

// gatherWeights tells the home node how much each range holds.
func gatherWeights(c *cluster.Client) error {
	view, err := c.View()
	if err != nil {
		return err
	}
	weights, err := weighAll(c, view)
	if err != nil {
		return err
	}
	text, err := json.Marshal(weights)
	if err == nil {
		_, err = c.Txn.Everywhere(view.Map.Nodes[:1], txn.Read, noteWeights.With(string(text)))
	}
	return err
}

func weighAll(c *cluster.Client, view cluster.View) ([]json.RawMessage, error) {
	defer cluster.Shield(c)()
	nodes, err := c.Txn.Everywhere(view.Map.Nodes[:1], txn.Read, &weighing)
	if err != nil {
		return nil, err
	}
	all := []json.RawMessage{}
	for _, row := range nodes[0].Rows {
		n := view.Map.Node(nodeID(row[0]))
		if n == nil {
			continue
		}
		err := c.Txn.Consult(n, func(conn *node.Conn) error {
			var weights []json.RawMessage
			result, err := conn.Run(weigh.With(string(row[1])))
			if result.Value() != "" {
				err = json.Unmarshal(result.Rows[0][0], &weights)
			}
			all = append(all, weights...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}
