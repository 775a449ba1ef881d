package exec

import (
	"errors"
	"slices"

	"sherd/internal/catalog"
	"sherd/internal/columnar"
	"sherd/internal/placement"
	"sherd/internal/plan"
)

// performPacking is perform for a statement that writes or locks rows of columnar tables.
func (x *run) performPacking(sink Sink) (result Result, err error) {
	p, m := &x.plan.Packing, x.stmt.view.Map
	x.Txn.Begin()
	x.acted = true
	for i := range p.Thaws {
		if err := x.thaw(&p.Thaws[i]); err != nil {
			return result, err
		}
	}
	if p.Staged != nil {
		return x.performStaged(p.Staged, m.Holders(p.Staged), sink)
	}
	result, err = x.perform(sink)
	written := func(r *catalog.Relation) []*catalog.Node {
		return slices.DeleteFunc(slices.Clone(m.Holders(r)), func(n *catalog.Node) bool { return !x.Txn.Holds(n.ID) })
	}
	for i := 0; err == nil && i < len(p.Checked); i++ {
		err = columnar.CheckKeys(x.Client, p.Checked[i], written(p.Checked[i]))
	}
	for i := 0; err == nil && i < len(p.Loaded); i++ {
		err = columnar.PackLoaded(x.Client, p.Loaded[i], written(p.Loaded[i]), result.Count)
	}
	return result, err
}

func (x *run) thaw(t *plan.Thaw) error {
	sieve, err := x.sieve(&t.Sieve, t.Target)
	if err != nil && !errors.Is(err, errUnroute) {
		return err
	}
	b, err := x.target(&plan.Task{Target: t.Target})
	if err == nil {
		err = columnar.Thaw(x.Client, t.Table, b.nodes(), sieve, t.Keys)
	}
	if err != nil {
		return err
	}
	return x.checkPlacement()
}

func (x *run) performStaged(table *catalog.Relation, nodes []*catalog.Node, sink Sink) (Result, error) {
	x.staging = placement.NewStaging()
	if err := x.staging.Open(x.Client, nodes, table.SQL(), false); err != nil {
		return Result{}, err
	}
	result, err := x.perform(sink)
	if err != nil {
		return result, x.staging.Blame(err, table)
	}
	return result, x.staging.Pack(x.Client, nodes, table)
}
