package bulk

import (
	"slices"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/placement"
	"sherd/internal/sql"
)

// shardOption is Citus's option that names the shard of an append-distributed table to load.
const shardOption = "append_to_shard"

// takeShardOption removes that option, which no node knows, and keeps its value.
func (c *command) takeShardOption() (err error) {
	if c.option(shardOption) == nil {
		return nil
	}
	if c.table != nil && !c.table.Appended() || !c.stmt.IsFrom {
		return pgerr.New(pgerrcode.InvalidParameterValue, "%s is only for COPY into an append-distributed table", shardOption)
	}
	c.shard = c.value(shardOption)
	stmt := sql.Clone(c.stmt)
	stmt.Options = slices.DeleteFunc(stmt.Options, func(n *pg.Node) bool { return n.GetDefElem().Defname == shardOption })
	return c.become(stmt)
}

// fromAsShard loads a shard of an append-distributed table.
func (c *command) fromAsShard(defaults []usedDefault) (int64, error) {
	var load *placement.Shipment
	rows, err := c.fromEverywhere(defaults, func() (err error) {
		if load, err = placement.BeginShipment(c.Client, c.view.Map, c.table, c.shard); err == nil {
			c.staging, c.stagingNodes = load.Staging, []*catalog.Node{load.Node}
		}
		return err
	})
	switch {
	case err != nil:
		return 0, err
	case rows == 0:
		return 0, c.staging.Drop(c.Client, c.stagingNodes)
	}
	return rows, load.End(c.Client, c.view.Map)
}
