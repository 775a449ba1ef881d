package placement

import (
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/txn"
	"sherd/internal/wire"
)

// A stray is a row whose key a statement has changed to one that another node owns.
// The SQL is in package catalog: node/62_strays.sql and node/63_arrivals.sql.
var (
	allowStrays    = node.Prepared("SELECT sherd.allow_strays($1)")
	takeStrays     = node.Prepared("SELECT * FROM sherd.take_strays($1, $2, $3)")
	stageChanges   = node.Prepared("SELECT sherd.stage_changes($1, $2, $3, $4, $5, $6)")
	insertArrivals = node.Prepared("SELECT sherd.insert_arrivals($1)")
)

// AllowStrays has the guards of nodes set strays aside instead of refusing them. Unless
// the open transaction is rolled back, Relocate must follow the next statement there.
func AllowStrays(c *cluster.Client, nodes []*catalog.Node) error {
	_, err := cluster.Call(c, nodes, txn.Write, allowStrays)
	return err
}

// Relocate brings the strays of sources to their owners in a group.
func Relocate(c *cluster.Client, sources []*catalog.Node, group *catalog.Group) error {
	var starts, owners []string
	for i, r := range group.Ranges {
		starts, owners = append(starts, strconv.Itoa(int(r.Min))), append(owners, strconv.Itoa(int(group.Owners[i].ID)))
	}
	take := cluster.WithSecret(c, takeStrays, catalog.ArrayLiteral(starts), catalog.ArrayLiteral(owners))
	take.ResultFormats = wire.Formats{wire.Binary}
	var targets []*catalog.Node
	for _, source := range sources {
		conn, err := c.Txn.Conn(source, txn.Write)
		if err == nil {
			err = conn.Start(take)
		}
		for err == nil && conn.Busy() {
			var kind byte
			var body []byte
			if kind, body, err = conn.Receive(); kind != 'D' {
				continue
			}
			values := wire.Row(nil, body)
			id := int32(binary.BigEndian.Uint32(values[0]))
			owner := group.Nodes[slices.IndexFunc(group.Nodes, func(n *catalog.Node) bool { return n.ID == id })]
			if owner == source { // its guard goes by another map
				return pgerr.New(pgerrcode.SerializationFailure, "shards were moved while the statement ran").WithHint("Run the transaction again.")
			}
			if !slices.Contains(targets, owner) {
				targets = append(targets, owner)
			}
			_, err = c.Txn.Everywhere([]*catalog.Node{owner}, txn.Write, Stage(c, values[1:]))
		}
		if err != nil {
			return cluster.Redact(err)
		}
	}
	_, err := cluster.Call(c, targets, txn.Write, insertArrivals)
	return err
}

// Stage returns the statement that adds rows to a node's sherd.incoming. values are
// the arguments of sherd.stage_changes in binary format, as another node has sent them.
func Stage(c *cluster.Client, values [][]byte) *node.Statement {
	s := cluster.WithSecret(c, stageChanges)
	s.Params = append(s.Params, values...)
	s.ParamFormats = wire.Formats{wire.Text, wire.Binary, wire.Binary, wire.Binary, wire.Binary, wire.Binary}
	return s
}
