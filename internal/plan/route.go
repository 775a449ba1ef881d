package plan

import (
	"slices"

	"sherd/internal/bind"
	"sherd/internal/catalog"
)

// route plans a statement whose distributed tables are all pinned to keys, or returns
// nil. The node must also own the keys in others. Unless hopeful is set, all must be sure to have one owner.
func (p *planner) route(tree *bind.Tree, hopeful bool, others ...Key) *Task {
	q := tree.Root
	if p.options.Skip&Routed != 0 || p.setsApart(q) || q.Uses(catalog.Local) || q.Effects.Has(catalog.UsesHome) {
		return nil
	}
	pins := findPins(tree, q, nil, nil)
	keys, ok := p.keysOf(pins, q.Tables)
	for _, level := range tree.Queries {
		if ok && level.Target != nil {
			var more []Key
			more, ok = p.routeWrite(tree, level)
			keys = append(keys, more...)
		}
	}
	if keys = append(keys, others...); !ok || len(keys) == 0 {
		return nil
	}
	if keys = slices.CompactFunc(keys, func(a, b Key) bool { return a == b }); !hopeful && (len(keys) > 1 || keys[0].Array) {
		return nil
	}
	t := p.task(Routed, tree, Target{Place: OneNode, Keys: keys})
	p.lift(t, tree)
	return t
}

// anyKey stands for every row of a table that has no distribution column.
var anyKey = Value{Source: Constant, Text: "0", Type: int8Type}

// keysOf returns the keys that the distributed ones among tables are pinned to.
func (p *planner) keysOf(pins *pinner, tables []*bind.Item) ([]Key, bool) {
	var keys []Key
	for _, table := range tables {
		if table.Placement() != catalog.Distributed {
			continue
		}
		if table.Relation.Keyless() && !table.Relation.Appended() {
			keys = append(keys, Key{table.Relation.Group, anyKey})
			continue
		}
		pinned, ok := pins.column(table.Key())
		if !ok {
			return nil, false
		}
		for _, e := range pinned.values {
			done := p.literals.asList()
			value, ok := p.keyValue(e, pinned.typ.In(table.Relation.Group))
			if done(); value.Source != Literal {
				p.literals.at(e.expr) // only the hashes of literals are taken one by one
			}
			if !ok {
				return nil, false
			}
			keys = append(keys, Key{table.Relation.Group, value})
		}
	}
	return keys, true
}
