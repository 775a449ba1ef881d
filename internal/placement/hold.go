package placement

import (
	"strconv"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/txn"
)

var holdLanes = node.Prepared("SELECT sherd.hold_lanes($1, $2)")

// Hold keeps the rows within reaches where they are until the transaction ends, and opens
// it if any are due to move. It returns txn.Shifted if some have moved already.
//
// A slice commits only while no coordinator has a lease. So if it has held the lanes
// before, the version that is current once they are taken shows that.
func Hold(c *cluster.Client, reaches ...catalog.Reach) error {
	now, err := unshifted(c, reaches)
	if err != nil {
		return err
	}
	held := false
	for _, r := range reaches {
		lanes := now.Lanes(r)
		for _, n := range now.Nodes {
			if lanes[n.ID] == nil {
				continue
			}
			c.Txn.Begin()
			if _, err := c.Txn.Everywhere([]*catalog.Node{n}, txn.Read, holdLanes.With(strconv.Itoa(int(r.Group.ID)), catalog.IntArray(lanes[n.ID]))); err != nil {
				return cluster.Redact(err)
			}
			held = true
		}
	}
	if held {
		_, err = unshifted(c, reaches)
	}
	return err
}

// CheckShift returns txn.Shifted if rows within reaches have moved.
func CheckShift(c *cluster.Client, reaches ...catalog.Reach) error {
	_, err := unshifted(c, reaches)
	return err
}

func unshifted(c *cluster.Client, reaches []catalog.Reach) (*catalog.Map, error) {
	now, err := c.DB.Current()
	if err != nil {
		return nil, err
	}
	for _, r := range reaches {
		if now.Map.Shifted(r) {
			return nil, txn.Shifted()
		}
	}
	return now.Map, nil
}

// Disowned reports whether err is from a guard, for a key that its node does not own.
func Disowned(err error) bool {
	name := pgerr.From(err).ConstraintName
	return name == "sherd_key_owned" || name == "sherd_key_covered"
}
