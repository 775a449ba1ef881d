package exec

import (
	"slices"

	"sherd/internal/catalog"
	"sherd/internal/plan"
	"sherd/internal/txn"
)

// target chooses a task's nodes, in the order of their ids. There is always at
// least one: a statement that can match no row still has its checks and its tag.
func (x *run) target(t *plan.Task) (batch, error) {
	b := batch{shares: x.shares[:0]}
	var err error
	switch where := t.Target; {
	case where.Place == plan.Home:
		b.add(x.home())
	case where.Place == plan.AnyNode && x.reader != nil && t.Reads:
		b.add(x.reader)
	case where.Place == plan.AnyNode:
		b.add(x.anyNode())
	case len(t.Rows) > 0:
		err = x.dealRows(t, &b)
	case where.Place == plan.Filled && !x.dry:
		table := x.tables[where.Input]
		if table.failure != nil {
			return b, table.failure
		}
		for _, n := range where.Group.Nodes {
			if table.parts[n.ID].rows > 0 {
				b.add(n)
			}
		}
		b.dealt = table.dealt
	case len(where.Limits) > 0:
		err = x.ownersWithin(where.Group, where.Limits, &b)
	case len(where.Keys) == 0:
		for _, n := range where.Group.Nodes {
			b.add(n)
		}
	default:
		err = x.owners(where.Keys, &b)
	}
	switch {
	case err != nil:
		return b, err
	case len(b.shares) > 1 && t.Target.Place == plan.OneNode:
		return b, errUnroute
	case len(b.shares) > 1:
		slices.SortFunc(b.shares, func(a, b share) int { return int(a.node.ID - b.node.ID) })
	case len(b.shares) == 0 && t.Target.Group != nil:
		b.add(x.heldOr(t.Target.Group.Nodes))
	case len(b.shares) == 0:
		b.add(x.heldOr(t.Target.Keys[0].Group.Nodes))
	}
	x.shares = b.shares
	return b, nil
}

func (b *batch) add(n *catalog.Node) *share {
	for i := range b.shares {
		if b.shares[i].node.ID == n.ID {
			return &b.shares[i]
		}
	}
	b.shares = append(b.shares, share{node: n})
	return &b.shares[len(b.shares)-1]
}

// anyNode prefers a node that the transaction holds. Where the statement has changed
// nothing and holds none, that is the home node or its stand-in.
func (x *run) anyNode() *catalog.Node {
	if first := x.Txn.First(); first != nil && x.Txn.Isolation() == txn.Serializable && !x.Temporary() {
		return first
	}
	if x.plan.Stages > 1 {
		if workers := x.stmt.view.Map.Workers(); len(workers) > 0 && !x.Changed() {
			return x.heldOr(workers)
		}
	}
	if first := x.Txn.First(); first != nil && !x.Txn.Holds(catalog.HomeID) && !x.Temporary() {
		return first
	}
	return x.stmt.view.Describer()
}

// heldOr returns one of nodes: if it can, one that the transaction holds. Sessions
// start at different ones, which spreads the merges.
func (x *run) heldOr(nodes []*catalog.Node) *catalog.Node {
	start := int(x.sequences.user % uint64(len(nodes)))
	for i := range nodes {
		if n := nodes[(start+i)%len(nodes)]; x.Txn.Holds(n.ID) {
			return n
		}
	}
	return nodes[start]
}

func (x *run) owners(keys []plan.Key, b *batch) error {
	if len(keys) == 1 {
		if hash, ok := x.quickHash(keys[0].Value); ok {
			b.add(x.owner(keys[0].Group, hash))
			return nil
		}
	}
	values := make([]plan.Value, len(keys))
	for i, key := range keys {
		values[i] = key.Value
	}
	return x.hashes(values, func(i int, hash int32) { b.add(x.owner(keys[i].Group, hash)) })
}

// ownersWithin adds the nodes that have a range of a group's within limits.
func (x *run) ownersWithin(group *catalog.Group, limits []plan.Limit, b *batch) error {
	values := make([]plan.Value, len(limits))
	for i, limit := range limits {
		values[i] = limit.Value
	}
	first, last := int32(0), int32(len(group.Spans.Blocks)-1)
	err := x.hashes(values, func(i int, place int32) {
		var skipped int32
		if limits[i].Open {
			skipped = place % 2 // an odd place holds only the bound itself
		}
		if limits[i].Upper {
			last = min(last, place-skipped)
		} else {
			first = max(first, place+skipped)
		}
	})
	group.OwnersBetween(first, last, func(n *catalog.Node) { b.add(n) })
	return err
}

// dealRows gives each row of an INSERT to its node. A NULL key goes to the first, whose guard rejects it.
func (x *run) dealRows(t *plan.Task, b *batch) error {
	group := t.Target.Group
	if len(t.Rows) == 1 {
		if hash, ok := x.quickHash(t.Rows[0].Key); ok {
			b.add(x.owner(group, hash))
			return nil
		}
	}
	values := make([]plan.Value, len(t.Rows))
	b.dealt = make([]int32, len(t.Rows))
	for i, row := range t.Rows {
		values[i], b.dealt[i] = row.Key, group.Nodes[0].ID
	}
	err := x.hashes(values, func(i int, hash int32) { b.dealt[i] = x.owner(group, hash).ID })
	for i, row := range t.Rows {
		s := b.add(x.stmt.view.Map.Node(b.dealt[i]))
		s.rows = append(s.rows, row)
	}
	return err
}
