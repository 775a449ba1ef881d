package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
)

// obstacle is a table, a view or a function (item), or an uncorrelated subquery.
type obstacle struct {
	item  *bind.Item // also set for a subquery in FROM
	query *bind.Query
	link  *pg.SubLink
	// group is set if each node needs only the rows whose column key it owns.
	group *catalog.Group
	key   int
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
	if o.query.Correlated || writesOnDemand(s.pins.tree, o.query) || isShell(s.pins.tree, o.item) || o.query.Parent.Source == o.query && len(o.query.Select.ValuesLists) > 0 {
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
