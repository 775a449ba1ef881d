package admin

import (
	"encoding/json"

	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/txn"
)

var (
	memberNames = node.Prepared("SELECT sherd.member_names($1)")
	measure     = node.Prepared("SELECT sherd.measure($1, $2)")
	noteSizes   = node.Prepared("SELECT sherd.note_sizes($1, $2)")
)

// gatherSizes tells the home node how large each placed table is on each node. A node
// that is down is left out, so that the views still show what it holds.
func gatherSizes(c *cluster.Client) error {
	view, err := c.View()
	if err != nil {
		return err
	}
	home := view.Map.Nodes[:1]
	restore := cluster.Shield(c)
	names, err := cluster.Call(c, home, txn.Read, memberNames)
	sizes := map[int32]json.RawMessage{}
	for _, n := range view.Map.Nodes {
		if err != nil || names[0].Value() == "" {
			break
		}
		err = c.Txn.Consult(n, func(conn *node.Conn) error {
			result, err := conn.Run(cluster.WithSecret(c, measure, names[0].Value()))
			if result.Value() != "" {
				sizes[n.ID] = result.Rows[0][0]
			}
			return cluster.Redact(err)
		})
		if !c.Txn.Holds(n.ID) && unreachable(err) {
			err = nil
		}
	}
	// Changing settings can reset them all, so the sizes are noted under the session's own.
	restore()
	if err != nil {
		return err
	}
	text, err := json.Marshal(sizes)
	if err == nil {
		_, err = cluster.Call(c, home, txn.Read, noteSizes, string(text))
	}
	return err
}
