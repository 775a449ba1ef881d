package placement

import (
	"cmp"
	"encoding/json"
	"strconv"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/txn"
)

// The SQL for append distribution is in package catalog: home/52_loads.sql and node/46_loads.sql.
var (
	beginLoad       = node.Prepared("SELECT * FROM sherd.begin_load($1, $2, nullif($3, '')::int8)")
	sealLoad        = node.Prepared("SELECT * FROM sherd.seal_load($1, $2, $3, $4, $5)")
	endLoad         = node.Prepared("SELECT sherd.end_load($1, $2, $3, $4, $5, $6, $7)")
	dropLoad        = node.Prepared("SELECT sherd.drop_load($1, $2, $3)")
	takeOrders      = node.Prepared("SELECT sherd.take_orders($1)")
	orderTruncation = node.Prepared("SELECT sherd.order_truncation($1, $2)")
)

// ExplainBounds replaces the error of an UPDATE that has taken a row beyond the bounds of its shard.
func ExplainBounds(err error) error {
	if e := pgerr.From(err); e.ConstraintName == "sherd_bounds" && e.SchemaName == "sherd" {
		return pgerr.Unsupported("cannot give a row of an append-distributed table a key beyond the bounds of its shard").WithHint("Delete the row, and insert it again.")
	}
	return err
}

// Shipment is rows on their way into a shard of an append-distributed table. They go to its Staging on its Node.
type Shipment struct {
	Staging
	Node              *catalog.Node
	table, shard, key string
}

// BeginShipment starts a new shard, unless one is given.
func BeginShipment(c *cluster.Client, m *catalog.Map, table *catalog.Relation, shard string) (*Shipment, error) {
	defer cluster.Shield(c)()
	results, err := cluster.Call(c, m.Nodes[:1], txn.Write, beginLoad, table.SQL(), shard)
	if err != nil {
		return nil, err
	}
	row := results[0].Rows[0]
	id, _ := strconv.ParseInt(string(row[1]), 10, 32) // it is an integer column
	s := &Shipment{NewStaging(), m.Node(int32(id)), table.SQL(), string(row[0]), string(row[2])}
	if s.Node == nil || s.key == "" {
		return nil, catalog.Stale(table.Name)
	}
	return s, s.Open(c, []*catalog.Node{s.Node}, s.table, true)
}

// End makes the rows a part of the table, and records the shard.
func (s *Shipment) End(c *cluster.Client, m *catalog.Map) error {
	defer cluster.Shield(c)()
	results, err := cluster.Call(c, []*catalog.Node{s.Node}, txn.Write, sealLoad, s.table, string(s.Staging), s.shard, s.key)
	if err != nil {
		return err
	}
	record := cluster.WithSecret(c, endLoad, s.table, s.shard, strconv.Itoa(int(s.Node.ID)))
	record.Params = append(record.Params, results[0].Rows[0]...)
	if results, err = c.Txn.Everywhere(m.Nodes[:1], txn.Write, record); err == nil && results[0].Value() == "t" {
		c.CatalogChanged()
	}
	return cluster.Redact(err)
}

// order is a shard that is to move to Target or, if that is negative, to go.
type order struct {
	Shard          json.Number
	Source, Target int32
	Key            string
	Table          *table
}

// CarryOutOrders moves and drops the shards that management functions have marked.
func CarryOutOrders(c *cluster.Client) error {
	view, err := c.View()
	if err != nil {
		return err
	}
	defer cluster.Shield(c)()
	results, err := cluster.Call(c, view.Map.Nodes[:1], txn.Write, takeOrders)
	if err != nil {
		return err
	}
	var orders []order
	err = json.Unmarshal(results[0].Rows[0][0], &orders)
	for i := 0; err == nil && i < len(orders); i++ {
		o, source := orders[i], []*catalog.Node{view.Map.Node(orders[i].Source)}
		if o.Target >= 0 {
			err = o.copy(c, view.Map, source)
		}
		if err == nil {
			_, err = cluster.Call(c, source, txn.Write, dropLoad, o.Table.Name, o.Shard.String())
		}
	}
	return err
}

// copy keeps the table's writers on the source waiting, but not its readers.
func (o order) copy(c *cluster.Client, m *catalog.Map, source []*catalog.Node) error {
	s := &Shipment{NewStaging(), m.Node(o.Target), o.Table.Name, o.Shard.String(), o.Key}
	if s.Node == nil {
		return pgerr.New(pgerrcode.SerializationFailure, "node %d has been removed", o.Target)
	}
	_, err := c.Txn.Everywhere(source, txn.Write, &node.Statement{SQL: "LOCK TABLE ONLY " + s.table + " IN SHARE MODE"})
	if err = cmp.Or(err, s.Open(c, []*catalog.Node{s.Node}, s.table, true)); err != nil {
		return err
	}
	loaded, err := c.Txn.Everywhere(source, txn.Write, node.Statement{SQL: "SELECT pg_catalog.to_regclass('sherd.load_' || $1)"}.With(s.shard))
	if staging := *o.Table; err == nil && loaded[0].Value() != "" {
		staging.Name = s.SQL()
		err = staging.relay(c, source[0], "SELECT "+staging.columnList()+" FROM sherd.load_"+s.shard, []*catalog.Node{s.Node}, toAll)
	}
	if err != nil {
		return err
	}
	return s.End(c, m)
}

// Truncated drops the shards of append-distributed tables that TRUNCATE has emptied.
func Truncated(c *cluster.Client, m *catalog.Map, tables []string) error {
	if _, err := cluster.Call(c, m.Nodes[:1], txn.Write, orderTruncation, catalog.ArrayLiteral(tables)); err != nil {
		return err
	}
	return CarryOutOrders(c)
}
