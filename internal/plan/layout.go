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

// obstacle is a table, a view or a function (item), or an uncorrelated subquery.
type obstacle struct {
	item  *bind.Item // also set for a subquery in FROM
	query *bind.Query
	link  *pg.SubLink
	// group is set if each node needs only the rows whose column key it owns.
	group *catalog.Group
	key   int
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

// obstacleSearch finds what a node lacks to run a level. With no group, the node
// is the home node, and it lacks every distributed table.
type obstacleSearch struct {
	pins   *pinner
	group  *catalog.Group
	anchor *bind.Item
	// apart says that the node lacks every table, inputs aside.
	apart bool
	found []obstacle
}

// homeObstacles returns what the home node lacks to run level q.
func homeObstacles(tree *bind.Tree, q *bind.Query) []obstacle {
	search := obstacleSearch{pins: &pinner{tree: tree}}
	search.level(q)
	return search.found
}

func (s *obstacleSearch) lacks(table *bind.Item) bool {
	if s.apart && !isInput(table) {
		return true
	}
	if table.Placement() != catalog.Distributed {
		return s.group != nil && table.Placement() == catalog.Local
	}
	if table.Relation.Group != s.group {
		return true
	}
	_, covered := s.pins.column(table.Key())
	return !covered && (!s.group.Keyless || s.group.Appended)
}

// blocked reports whether a subquery cannot just be run by each node.
func (s *obstacleSearch) blocked(q *bind.Query) bool {
	if slices.ContainsFunc(q.Tables, s.lacks) {
		return true
	}
	// The nodes would not agree on a result that is volatile, or an arbitrary pick.
	return s.group != nil && (q.Effects.Has(catalog.Volatile|catalog.UsesHome) || s.picks(q))
}

func (s *obstacleSearch) picks(q *bind.Query) bool {
	return q.Uses(catalog.Reference) && slices.ContainsFunc(s.pins.tree.Queries, func(level *bind.Query) bool {
		return (level.Limited() || len(level.DistinctOn) > 0 || len(level.Partitions) > 0) && under(level, q) && !level.Correlated
	})
}

func under(level, top *bind.Query) bool {
	return level != nil && (level == top || under(level.Parent, top))
}

func (s *obstacleSearch) level(q *bind.Query) {
	for _, sub := range []*bind.Query{q.Left, q.Right, q.Source} {
		if sub != nil && (sub != q.Source || s.group == nil) {
			s.subquery(obstacle{query: sub})
		}
	}
	for _, item := range q.Leaves() {
		switch {
		case s.anchor != nil && item.Within(s.anchor), item == q.Target:
		case item.CTE != nil && item.Sub != nil:
			if s.group != nil && !item.Sub.Correlated && s.blocked(item.Sub) {
				s.add(obstacle{item: item})
			} else {
				s.level(item.Sub)
			}
		case item.Kind == bind.Table && s.lacks(item),
			item.Kind == bind.Subquery && item.Relation != nil && s.blocked(item.Sub),
			item.Volatile && !item.Lateral && s.group != nil && item.Placement() != catalog.Distributed:
			s.add(obstacle{item: item})
		case item.Kind == bind.Subquery && item.Relation == nil:
			s.subquery(obstacle{item: item, query: item.Sub})
		}
	}
	for _, link := range q.Sublinks {
		s.subquery(obstacle{query: link.Query, link: link.Link})
	}
}

func (s *obstacleSearch) subquery(o obstacle) {
	if s.group == nil && !s.apart && !o.query.Uses(catalog.Distributed) {
		return
	}
	if o.query.Correlated || o.query.Parent.Source == o.query && len(o.query.Select.ValuesLists) > 0 {
		s.level(o.query)
	} else if s.blocked(o.query) {
		s.add(o)
	}
}

func (s *obstacleSearch) add(o obstacle) {
	if slices.ContainsFunc(s.found, func(other obstacle) bool { return other.item == o.item && other.query == o.query }) {
		return
	}
	if s.group != nil && o.item != nil && !o.item.Open {
		for column := range o.item.Columns {
			if _, pinned := s.pins.column(bind.Var{Item: o.item, Column: column}); pinned && o.item.Used[column] {
				o.group, o.key = s.group, column
				break
			}
		}
	}
	s.found = append(s.found, o)
}
