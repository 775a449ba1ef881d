package exec

import (
	"sherd/internal/catalog"
	"sherd/internal/placement"
	"sherd/internal/plan"
)

// allowStrays precedes a task that may give rows keys of other nodes, and relocate follows it.
func (x *run) allowStrays(t *plan.Task, b batch) error {
	if t.Moves == nil || x.dry {
		return nil
	}
	x.Txn.Begin()
	return placement.AllowStrays(x.Client, b.nodes())
}

func (x *run) relocate(t *plan.Task, b batch) error {
	if t.Moves == nil || x.dry {
		return nil
	}
	return placement.Relocate(x.Client, b.nodes(), t.Moves)
}

func (b batch) nodes() []*catalog.Node {
	nodes := make([]*catalog.Node, len(b.shares))
	for i, s := range b.shares {
		nodes[i] = s.node
	}
	return nodes
}
