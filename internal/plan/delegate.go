package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
)

// delegate plans a statement so that the nodes make its calls themselves, or returns nil.
// Each key that a call needs must be a constant, or the key of a row that is read in place.
func (p *planner) delegate(tree *bind.Tree) *Task {
	if p.options.Skip&Routed != 0 {
		return nil
	}
	var all confinement
	var keys []Key
	for _, site := range tree.Sites {
		o := p.resolve(tree, site)
		c := p.confine(o.Function)
		if c == nil || p.err != nil {
			return nil
		}
		all.merge(c)
		for _, key := range c.keys {
			if isOwnKey(tree, o, key) {
				continue
			}
			value, ok := p.confinedValue(p.passed(o, key))
			if keys = append(keys, Key{key.group, value}); !ok {
				return nil
			}
		}
	}
	if all.timed && p.options.FixNow {
		return nil
	}
	p.native = true
	defer func() { p.native = false }()
	native := p.bind(tree.Root.Node)
	t := p.route(native, !p.options.Unroute, keys...)
	if t == nil && keys == nil && !all.writes && native.Root.Select != nil {
		t = p.scatterCalls(native)
	}
	if t == nil {
		return nil
	}
	t.Writes, t.Reads = t.Writes || all.writes, true
	p.plan.Traits &^= catalog.Interpreted | catalog.UsesHome
	p.plan.Relations, p.plan.NodeTime = slices.Concat(p.plan.Relations, all.relations), p.plan.NodeTime || all.timed
	return t
}

// isOwnKey reports whether a call's key is that of a distributed table's row, and so is on the row's node.
func isOwnKey(tree *bind.Tree, o overload, key confinedKey) bool {
	param := key.expr.GetParamRef()
	if param == nil || key.array || len(o.given[param.Number-1]) != 1 || !sameHash(o.Args[param.Number-1].Type, key.typ) {
		return false
	}
	v := tree.Var(o.given[param.Number-1][0])
	return v.Plain() && v.Item.Placement() == catalog.Distributed && v == v.Item.Key() && v.Item.Relation.Group == key.group &&
		sameHash(v.Definition().Type, key.typ)
}

func (p *planner) confinedValue(key confinedKey) (Value, bool) {
	if key.expr == nil {
		return anyKey, true
	}
	if contains(key.expr, func(n *pg.Node) bool { return n.GetSubLink() != nil }) || !p.standsAlone(key.expr) {
		return Value{}, false
	}
	return p.keyValue(key.keyExpr, key.typ)
}

// scatterCalls plans a query all of whose expressions are computed where their rows are, or returns nil.
func (p *planner) scatterCalls(tree *bind.Tree) *Task {
	if t := p.appendAll(tree); t != nil {
		return t
	}
	q := tree.Root
	l := clean(p.layouts(tree, q))
	if l == nil || q.Unclear || len(q.CTEs) > 0 || q.Locks || q.Effects.Has(catalog.UsesHome) || p.options.Skip&Scatter != 0 ||
		!tree.Inspect(pg.MakeListNode([]*pg.Node{q.Select.LimitCount, q.Select.LimitOffset})).Closed() {
		return nil
	}
	if s := newSplitter(p, tree, *l); s.finishedRows() {
		return s.task()
	}
	return nil
}
