// Package trigger chooses, after a change to the schema, where each trigger's function runs:
// on the node that fires it, or in the coordinator. The SQL is in package catalog:
// node/42_triggers.sql and home/12_triggers.sql.
//
// A choice that a later change outdates does no harm. A diverted trigger is always
// right, and the planner checks the others again for each write.
package trigger

import (
	"encoding/json"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/placement"
	"sherd/internal/plan"
	"sherd/internal/txn"
)

var divert = node.Prepared("SELECT sherd.divert($1, $2)")

// maxRounds bounds a chain of triggers each of which is diverted because the next is.
const maxRounds = 8

// Reconsider follows a change to things of these names, or to where tables are placed. The
// transaction has called CatalogChanged. It fails for a trigger that cannot be right anywhere.
func Reconsider(c *cluster.Client, names ...string) error {
	return reconsider(c, append([]string{}, names...))
}

// Spread is Reconsider after a node has been added, whose copies of the triggers are as they were defined.
func Spread(c *cluster.Client) error { return reconsider(c, nil) }

func reconsider(c *cluster.Client, names []string) error {
	for range maxRounds {
		view, err := c.View()
		if err != nil {
			return err
		}
		triggers, err := view.ConcernedTriggers(names)
		if err != nil {
			return err
		}
		wanted, err := choose(triggers, view.Schema)
		if err != nil {
			return err
		}
		var changed, diverted []*catalog.Trigger
		for i, t := range triggers {
			was := t.Diverted
			t.Diverted = wanted[i]
			if t.Diverted != was {
				changed = append(changed, t)
			} else if was && names == nil {
				diverted = append(diverted, t)
			}
		}
		if err := apply(c, view.Map.Nodes, append(diverted, changed...)); err != nil || changed == nil {
			return err
		}
		c.CatalogChanged()
		names = nil
		for _, t := range changed {
			names = append(names, t.Table)
		}
	}
	return nil
}

// choose reports of each trigger whether it is to be diverted.
func choose(triggers []*catalog.Trigger, schema catalog.Schema) ([]bool, error) {
	wanted, outrun := make([]bool, len(triggers)), map[uint32]bool{}
	for _, second := range []bool{false, true} {
		for i, t := range triggers {
			if wanted[i] || second && !outrun[t.RowType] {
				continue
			}
			var err error
			if wanted[i], err = plan.Divert(t, second, schema); err != nil && t.Enabled != "D" {
				return nil, err
			}
			outrun[t.RowType] = outrun[t.RowType] || wanted[i] && t.Is(catalog.ForEachRow)
		}
	}
	return wanted, nil
}

func apply(c *cluster.Client, nodes []*catalog.Node, triggers []*catalog.Trigger) error {
	if len(triggers) == 0 {
		return nil
	}
	defer placement.Shield(c)()
	text, err := json.Marshal(triggers)
	if err == nil {
		_, err = placement.Call(c, nodes, txn.Write, divert, string(text))
	}
	return err
}
