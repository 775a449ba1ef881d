package placement

import (
	"cmp"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/columnar"
	"sherd/internal/node"
	"sherd/internal/txn"
)

// A chunk holds the rows of one shard, so it cannot follow them when their table is laid out anew.

var unsettledPacked = node.Prepared("SELECT * FROM sherd.unsettled_packed($1)")

// thawMoving thaws the tables whose rows are known to be about to move, before the survey may take their side tables.
func thawMoving(c *cluster.Client, m *catalog.Map) error {
	results, err := cluster.Call(c, m.Nodes[:1], txn.Write, unsettledPacked)
	for i := 0; err == nil && i < len(results[0].Rows); i++ {
		err = thaw(c, string(results[0].Rows[i][0]), string(results[0].Rows[i][1]))
	}
	return err
}

func thaw(c *cluster.Client, schema, name string) error {
	r, m, err := findPacked(c, schema, name)
	if err != nil {
		return err
	}
	return columnar.ThawAll(c, r, m.Nodes)
}

// packMoved packs the tables of l whose rows have moved.
func packMoved(c *cluster.Client, l *layout) error {
	for _, t := range l.moving().Tables {
		if t.Packed == nil {
			continue
		}
		r, m, err := findPacked(c, t.Packed[0], t.Packed[1])
		if err == nil {
			err = columnar.PackAll(c, r, m.Holders(r))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func findPacked(c *cluster.Client, schema, name string) (*catalog.Relation, *catalog.Map, error) {
	c.CatalogChanged()
	view, err := c.View()
	if err != nil {
		return nil, nil, err
	}
	r, err := view.Relation(schema, name)
	if r == nil || r.Columnar == nil {
		return nil, nil, cmp.Or(err, error(catalog.Altered(name)))
	}
	return r, view.Map, nil
}
