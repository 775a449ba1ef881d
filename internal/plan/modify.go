package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
)

// routeWrite reports whether a write, given that its tables are pinned, can run on
// their node. It returns any further keys that the node must own.
func (p *planner) routeWrite(tree *bind.Tree, q *bind.Query) ([]Key, bool) {
	table, _ := written(q.Target)
	if table.Placement != catalog.Distributed || q.Node.GetMergeStmt() != nil || slices.ContainsFunc(usedDefaults(q), p.homeDefault) || p.keyEvents(q) != 0 || p.insertsAtHome(q) ||
		p.readsAway(tree, q, true) {
		return nil, false
	}
	value, assigned := newKey(q.Node.GetUpdateStmt().GetTargetList(), table)
	if !assigned || tree.Var(value) == (bind.Var{Item: q.Target, Column: table.Key}) {
		return nil, true
	}
	if value == nil || !isKeyConstant(tree, value) {
		return nil, false
	}
	key, ok := p.keyValue(keyExpr{expr: value, assigned: true}, table.KeyType())
	return []Key{{table.Group, key}}, ok
}

// newKey returns what assignments give the key, if they assign it. The value may be nil.
func newKey(assignments []*pg.Node, table *catalog.Relation) (value *pg.Node, assigned bool) {
	for _, n := range assignments {
		if assignment := n.GetResTarget(); table.Key >= 0 && !table.Keyless() && assignment.Name == table.Columns[table.Key].Name {
			return assignedValue(assignment), true
		}
	}
	return nil, false
}

// write plans a write that involves distributed tables and is not routed.
func (p *planner) write(tree *bind.Tree) *Task {
	if returnsFromHome(tree) {
		return p.returnCalls(tree)
	}
	if t := p.writeTogether(tree); t != nil {
		return t
	}
	if tree = p.hoistHomeCalls(p.normalize(tree)); p.err != nil {
		return &Task{}
	}
	q := tree.Root
	table, _ := written(q.Target)
	switch view := redirection(q.Target); {
	case !slices.ContainsFunc(tablesOf(q.Target), func(t *bind.Item) bool { return t.Placement() == catalog.Distributed }):
		return p.gather(tree)
	case view != nil:
		p.fail(cannotWriteThrough(view.Relation, "The view has a trigger or a rule."))
		return &Task{}
	case q.Target.Sub != nil:
		if t := p.writeThrough(tree); t != nil {
			return t
		}
	}
	switch {
	case q.Node.GetInsertStmt() != nil:
		return p.insert(tree)
	case p.mergeReturnsRecords(tree):
		return p.returnCalls(tree)
	case q.Node.GetMergeStmt() != nil:
		return p.merge(tree)
	}
	tree, l := p.aroundTarget(tree)
	if p.err != nil {
		return &Task{}
	}
	needsHome := func(n *pg.Node) bool { return tree.Inspect(n).Has(catalog.UsesHome) }
	update, remove := tree.Root.Node.GetUpdateStmt(), tree.Root.Node.GetDeleteStmt()
	if slices.ContainsFunc(slices.Concat(update.GetTargetList(), update.GetFromClause(), remove.GetUsingClause()), needsHome) || slices.ContainsFunc(usedDefaults(tree.Root), p.homeDefault) ||
		needsHome(tree.Root.Where) && tree.Root.Where.GetCurrentOfExpr() == nil {
		return p.writeByIdentity(tree, table)
	}
	p.checkOnWorkers(tree, tree.Root.Node)
	return p.task(Scatter, tree, p.owners(tree, l))
}

// returnsFromHome reports whether a write to a distributed table has a RETURNING that needs the
// home node, and that gives the same when it is computed afterwards.
func returnsFromHome(tree *bind.Tree) bool {
	q := tree.Root
	list, _ := returning(q)
	facts := tree.Inspect(pg.MakeListNode(*list))
	return facts.Has(catalog.UsesHome) && len(facts.Subqueries) == 0 && !q.Unclear && !usesSequenceState(q.Node) && slices.ContainsFunc(tablesOf(q.Target), isSpread)
}

// aroundTarget brings everything that a write reads to the nodes of its target.
func (p *planner) aroundTarget(tree *bind.Tree) (*bind.Tree, layout) {
	// An input that was split by key can turn out to be needed whole.
	for range 3 {
		q := tree.Root
		own := clean(p.spreadItem(tree, q.Target))
		if own == nil {
			break
		}
		l := p.around(tree, q, q.Target, *own)
		for _, item := range q.Leaves() {
			if item.Kind == bind.Function && !item.Lateral && !item.Volatile && tree.Inspect(item.Node).Has(catalog.UsesHome) {
				l.obstacles = append(l.obstacles, obstacle{item: item})
			}
		}
		if len(l.obstacles) == 0 {
			return tree, l
		}
		tree = p.stage(tree, l.obstacles)
	}
	p.fail(pgerr.Unsupported("this write to %q cannot be run across nodes", tree.Root.Target.Relation.Name).WithHint(routeHint))
	return tree, layout{}
}

// checkOnWorkers refuses expressions that run once for each row of a worker and need the home node.
func (p *planner) checkOnWorkers(tree *bind.Tree, nodes ...*pg.Node) {
	for _, n := range nodes {
		if tree.Inspect(n).Has(catalog.UsesHome) {
			p.fail(pgerr.Unsupported("a function that needs the home node cannot be called for each row written to %q", tree.Root.Target.Relation.Name).
				WithHint("Call it in a subquery or in a statement of its own, and pass its result."))
		}
	}
}

func (p *planner) checkAssignments(tree *bind.Tree, assignments []*pg.Node) {
	p.checkOnWorkers(tree, assignments...)
	p.checkDefaults(tree, assignments...)
}

func (p *planner) checkDefaults(tree *bind.Tree, assignments ...*pg.Node) {
	table := tree.Root.Target.Relation
	for _, n := range assignments {
		if c := table.Columns[table.Column(n.GetResTarget().Name)]; assignedValue(n.GetResTarget()).GetSetToDefault() != nil && p.homeDefault(c) {
			p.fail(pgerr.Unsupported("cannot set the serial column %q of a distributed table to DEFAULT", c.Name).
				WithHint("Call nextval in a statement of its own, and pass its result."))
		}
	}
}
