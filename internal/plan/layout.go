package plan

import (
	"maps"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
)

// layout is a way to compute a level's FROM and WHERE on every node of a group at
// once, so that each row comes out on exactly one node.
//
// It rests on an anchor: an item whose rows are so spread, and which no outer join
// fills with NULLs. Each result row comes from one anchor row, so it is right on
// that row's node if everything that it can meet is there too. What is not there
// is an obstacle, and must become an input first.
type layout struct {
	group *catalog.Group
	// anchors are the tables whose rows decide the node.
	anchors []*bind.Item
	// keys holds the columns whose value is owned by the node of each row.
	keys      map[bind.Var]bool
	obstacles []obstacle
}

func (l layout) isKey(v bind.Var) bool { return l.keys[v] }

// maxLayouts bounds the anchors that are tried for one level.
const maxLayouts = 24

// layouts returns a layout for each anchor of a level.
func (p *planner) layouts(tree *bind.Tree, q *bind.Query) []layout {
	var found []layout
	var visit func(*bind.Item)
	visit = func(item *bind.Item) {
		for _, l := range p.spreadItem(tree, item) {
			if len(found) < maxLayouts && (!p.setsApart(q) || item == held(q)) {
				found = append(found, p.around(tree, q, item, l))
			}
		}
		for _, side := range []*bind.Item{item.Left, item.Right} {
			if side != nil && item.Preserves(side) {
				visit(side)
			}
		}
	}
	for _, item := range q.From {
		visit(item)
	}
	return found
}

// around completes the layout l of anchor to one of the whole level.
func (p *planner) around(tree *bind.Tree, q *bind.Query, anchor *bind.Item, l layout) layout {
	seed := pinSet{}
	for v := range l.keys {
		if t, ok := comparedAs(v); ok {
			seed[v] = pin{exact: true, typ: t}
		}
	}
	pins := findPins(tree, q, anchor, seed)
	l.keys = maps.Clone(l.keys)
	for v, pinned := range pins.levels[q].pins {
		l.keys[v] = l.keys[v] || pinned.exact && !v.Item.Nullable()
	}
	search := obstacleSearch{pins: pins, group: l.group, anchor: anchor, apart: p.setsApart(q)}
	search.level(q)
	l.obstacles = slices.Concat(l.obstacles, search.found)
	return l
}

// spreadItem returns the ways in which an item's own rows are spread over nodes.
func (p *planner) spreadItem(tree *bind.Tree, item *bind.Item) []layout {
	switch {
	case item.Placement() == catalog.Distributed:
		return []layout{{group: item.Relation.Group, anchors: []*bind.Item{item}, keys: map[bind.Var]bool{item.Key(): true}}}
	case item.Join.GetJointype() == pg.JoinType_JOIN_FULL:
		return p.spreadFullJoin(tree, item)
	case item.Sub == nil || !item.Sub.Uses(catalog.Distributed) || item.CTE != nil && item.CTE.Recursive:
		return nil
	}
	var found []layout
	for _, s := range p.spreadResult(tree, item.Sub) {
		if named := item.Relation != nil || item.CTE != nil; named && len(s.obstacles) > 0 {
			continue // its text cannot be edited from here
		}
		s.keys = map[bind.Var]bool{}
		for _, output := range s.outputs {
			s.keys[bind.Var{Item: item, Column: output}] = true
		}
		found = append(found, s.layout)
	}
	return found
}

// spreadFullJoin handles a full join of two plain sides on their keys.
func (p *planner) spreadFullJoin(tree *bind.Tree, join *bind.Item) []layout {
	left, right := clean(p.spreadItem(tree, join.Left)), clean(p.spreadItem(tree, join.Right))
	if left == nil || right == nil || left.group != right.group || len(tree.Inspect(join.Join.Quals).Subqueries) > 0 {
		return nil
	}
	l := layout{group: left.group, anchors: slices.Concat(left.anchors, right.anchors), keys: map[bind.Var]bool{}}
	onKeys := false
	if slices.ContainsFunc(l.anchors, func(table *bind.Item) bool { return table.Relation.KeyType().OddEquality }) {
		return nil
	}
	for i, pair := range join.Using {
		if left.isKey(pair[0]) && right.isKey(pair[1]) {
			onKeys, l.keys[bind.Var{Item: join, Column: i}] = true, true
		}
	}
	for _, condition := range conjuncts(join.Join.Quals) {
		if a, b, ok := equality(condition); ok {
			x, y := tree.Var(a), tree.Var(b)
			onKeys = onKeys || left.isKey(x) && right.isKey(y) || left.isKey(y) && right.isKey(x)
		}
	}
	if !onKeys {
		return nil
	}
	return []layout{l}
}

// clean returns the first layout without obstacles, or nil.
func clean(layouts []layout) *layout {
	if i := slices.IndexFunc(layouts, func(l layout) bool { return len(l.obstacles) == 0 }); i >= 0 {
		return &layouts[i]
	}
	return nil
}

// spread is a layout under which a level's whole result is the nodes' results appended.
type spread struct {
	layout
	outputs []int // those that are keys
}

// spreadResult returns the layouts that serve a level's whole result.
func (p *planner) spreadResult(tree *bind.Tree, q *bind.Query) []spread {
	if found, ok := p.spreads[q]; ok {
		return found
	}
	var found []spread
	switch {
	case q.Select == nil || q.Limited() || len(q.OrderBy) > 0: // users count on a subquery's order
	case q.Left != nil:
		found = p.spreadSetOperation(tree, q)
	default:
		for _, l := range p.layouts(tree, q) {
			if l.groupsLocally(tree, q) && l.distinctLocally(tree, q) {
				found = append(found, spread{l, l.keyOutputs(q)})
			}
		}
	}
	p.spreads[q] = found
	return found
}

func (l layout) keyOutputs(q *bind.Query) []int {
	var outputs []int
	for i, o := range q.Outputs {
		if l.isKey(o.Var) && !q.Open {
			outputs = append(outputs, i)
		}
	}
	return outputs
}

// wholeGroups reports whether each group of q lies on one node.
func (l layout) wholeGroups(tree *bind.Tree, q *bind.Query) bool {
	return !q.Aggregated || !q.GroupingSets && keyedBy(tree, q.GroupBy, l.isKey)
}

// groupsLocally reports whether each group and each window partition lies on one node.
func (l layout) groupsLocally(tree *bind.Tree, q *bind.Query) bool {
	return l.wholeGroups(tree, q) && partitionedBy(tree, q, l.isKey)
}

func (l layout) distinctLocally(tree *bind.Tree, q *bind.Query) bool {
	if len(q.DistinctOn) > 0 {
		return keyedBy(tree, q.DistinctOn, l.isKey)
	}
	return !q.Distinct() || slices.ContainsFunc(q.Outputs, func(o bind.Output) bool { return l.isKey(o.Var) })
}

func (p *planner) spreadSetOperation(tree *bind.Tree, q *bind.Query) []spread {
	var arms [2]spread
	for i, arm := range []*bind.Query{q.Left, q.Right} {
		found := p.spreadResult(tree, arm)
		if len(found) == 0 {
			return nil
		}
		arms[i] = slices.MinFunc(found, func(a, b spread) int { return len(a.obstacles) - len(b.obstacles) })
	}
	left, right := arms[0], arms[1]
	both := spread{layout: layout{
		group: left.group, anchors: slices.Concat(left.anchors, right.anchors), obstacles: slices.Concat(left.obstacles, right.obstacles),
	}}
	for _, output := range left.outputs {
		if left.group == right.group && slices.Contains(right.outputs, output) {
			both.outputs = append(both.outputs, output)
		}
	}
	appends := q.Select.Op == pg.SetOperation_SETOP_UNION && q.Select.All && slices.Equal(left.group.Nodes, right.group.Nodes)
	if !appends && len(both.outputs) == 0 {
		return nil
	}
	return []spread{both}
}
