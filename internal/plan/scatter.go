package plan

import (
	"slices"

	"sherd/internal/bind"
	"sherd/internal/catalog"
)

// query plans a SELECT that reads distributed tables and is not routed.
func (p *planner) query(tree *bind.Tree) *Task {
	if t := p.appendAll(tree); t != nil {
		return t
	}
	if tree = p.normalize(tree); p.err != nil || !tree.Root.Uses(catalog.Distributed) {
		return p.local(tree)
	}
	if t := p.pickAndLock(tree); t != nil {
		return t
	}
	if p.options.Skip&Scatter != 0 || len(tree.Root.CTEs) > 0 {
		return p.gather(tree)
	}
	if t := p.appendAll(tree); t != nil {
		return t
	}
	tree, l := p.arrange(tree)
	if l == nil || p.err != nil {
		return p.gather(tree)
	}
	if t := p.appendAll(tree); t != nil {
		return t
	}
	if !tree.Root.Unclear {
		for _, split := range []func(*splitter) bool{(*splitter).finishedRows, (*splitter).partialGroups, (*splitter).rawRows} {
			if s := newSplitter(p, tree, *l); split(s) {
				if t := s.task(); t != nil {
					return t
				}
			}
		}
	}
	return p.gather(tree)
}

// appendAll plans a statement whose result is just the nodes' results, or returns nil.
func (p *planner) appendAll(tree *bind.Tree) *Task {
	q := tree.Root
	if q.Effects.Has(catalog.UsesHome) || hasWrites(tree) || p.options.Skip&Scatter != 0 && !isScan(q) {
		return nil
	}
	for _, s := range p.spreadResult(tree, q) {
		if len(s.obstacles) == 0 {
			t := p.task(Scatter, tree, p.owners(tree, s.layout))
			p.lift(t, tree)
			return t
		}
	}
	return nil
}

// isScan reports whether q only filters one table or view, as the gather tier's inputs do.
func isScan(q *bind.Query) bool {
	return len(q.From) == 1 && q.From[0].Relation != nil && len(q.Sublinks) == 0 && onlyFilters(q)
}

// arrange picks the statement's layout and clears its obstacles. The layout is nil if there is none.
func (p *planner) arrange(tree *bind.Tree) (*bind.Tree, *layout) {
	layouts := p.layouts(tree, tree.Root)
	if p.options.Skip&Staged != 0 {
		return tree, clean(layouts)
	}
	if clean(layouts) == nil {
		layouts = append(layouts, p.repartitions(tree, tree.Root)...)
	}
	if len(layouts) == 0 {
		return tree, nil
	}
	tree = p.stage(tree, p.cheapest(tree, layouts).obstacles)
	layouts = slices.DeleteFunc(p.layouts(tree, tree.Root), func(l layout) bool { return len(l.obstacles) > 0 })
	if i := slices.IndexFunc(layouts, func(l layout) bool { return l.groupsLocally(tree, tree.Root) }); i >= 0 {
		return tree, &layouts[i]
	}
	return tree, clean(layouts)
}

// owners returns the nodes that hold rows of a layout's anchors that can count.
func (p *planner) owners(tree *bind.Tree, l layout) Target {
	keys, _ := p.keysOf(findPins(tree, tree.Root, nil, nil), l.anchors)
	where := Target{Place: Owners, Group: l.group, Keys: keys}
	if len(keys) == 0 && len(l.anchors) == 1 {
		where.Limits = p.limitsOf(tree, l.anchors[0])
	}
	return where
}
