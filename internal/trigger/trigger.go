// Package trigger chooses, after a change to the schema, where each trigger's function runs:
// on the node that fires it, or in the coordinator. The SQL is in package catalog:
// node/42_triggers.sql and home/12_triggers.sql.
//
// A choice that a later change outdates does no harm. A diverted trigger is always
// right, and the planner checks the others again for each write.
package trigger

import (
	"encoding/json"
	"slices"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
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
		wanted, err := choose(c, triggers, view.Schema)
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
func choose(c *cluster.Client, triggers []*catalog.Trigger, schema catalog.Schema) ([]bool, error) {
	if len(triggers) == 0 {
		return nil, nil
	}
	// The session that fires a trigger may find names that this one does not. pg_restore has no search path at all.
	path, err := schema.PathWith(likelySchemas(triggers))
	if err != nil {
		return nil, err
	}
	defer cluster.Override(c, map[string]string{"search_path": path})()
	view, err := c.View()
	if err != nil {
		return nil, err
	}
	wanted, outrun := make([]bool, len(triggers)), map[uint32]bool{}
	for _, second := range []bool{false, true} {
		for i, t := range triggers {
			if wanted[i] || second && !outrun[t.RowType] {
				continue
			}
			if wanted[i], err = plan.Divert(t, second, view.Schema); err != nil && t.Enabled != "D" {
				return nil, err
			}
			outrun[t.RowType] = outrun[t.RowType] || wanted[i] && t.Is(catalog.ForEachRow)
		}
	}
	return wanted, nil
}

// likelySchemas returns a few schemas in which the triggers' functions may expect their tables.
func likelySchemas(triggers []*catalog.Trigger) (schemas []string) {
	const few = 8
	for _, t := range triggers {
		for _, name := range []string{t.Schema, t.FunctionSchema} {
			if len(schemas) < few && !slices.Contains(schemas, name) {
				schemas = append(schemas, name)
			}
		}
	}
	return append(schemas, "public")
}

func apply(c *cluster.Client, nodes []*catalog.Node, triggers []*catalog.Trigger) error {
	if len(triggers) == 0 {
		return nil
	}
	defer cluster.Shield(c)()
	text, err := json.Marshal(triggers)
	if err == nil {
		_, err = cluster.Call(c, nodes, txn.Write, divert, string(text))
	}
	return err
}
