package bulk

import (
	"slices"

	"sherd/internal/catalog"
	"sherd/internal/columnar"
	"sherd/internal/placement"
)

// fromAsChunks loads a columnar table by way of a staging table, which writes no log and is gone afterwards.
func (c *command) fromAsChunks(defaults []usedDefault) (int64, error) {
	rows, err := c.fromEverywhere(defaults, func() error {
		c.staging = placement.NewStaging()
		return c.staging.Open(c.Client, c.nodes(), c.table.SQL(), false)
	})
	if err != nil {
		return 0, err
	}
	return rows, c.staging.Pack(c.Client, c.nodes(), c.table)
}

// packRows follows a load of a columnar table's ordinary rows.
func (c *command) packRows(rows int64) error {
	nodes := slices.DeleteFunc(slices.Clone(c.nodes()), func(n *catalog.Node) bool { return !c.Txn.Holds(n.ID) })
	if err := columnar.CheckKeys(c.Client, c.table, nodes); err != nil {
		return err
	}
	return columnar.PackLoaded(c.Client, c.table, nodes, rows)
}
