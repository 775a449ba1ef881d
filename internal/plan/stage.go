package plan

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// gather runs the whole statement on one node, with every distributed table as an input.
func (p *planner) gather(tree *bind.Tree) *Task {
	// A page of rows comes first, so that its values can reduce the other tables.
	tree = p.stage(tree, slices.DeleteFunc(homeObstacles(tree, tree.Root), func(o obstacle) bool {
		return o.item == nil || o.query == nil || o.query.Select.GetLimitCount() == nil || tree.Root.Locks
	}))
	if tree = p.stage(tree, homeObstacles(tree, tree.Root)); p.err == nil && tree.Root.Uses(catalog.Distributed) {
		p.fail(pgerr.Unsupported("this statement cannot be run across nodes").WithHint(routeHint))
	}
	if p.err == nil && restoreOrder(tree, func(item *bind.Item) bool { return !item.Query.Correlated }) {
		tree = p.bind(tree.Root.Node)
	}
	t := p.local(tree)
	t.Tier = Gather
	return t
}

const routeHint = "Restrict every distributed table to one value of its distribution column."

func isTemporary(table *bind.Item) bool {
	return table.Relation != nil && strings.HasPrefix(table.Relation.Schema, "pg_temp")
}

// stage replaces obstacles by inputs, and returns the statement bound afresh.
func (p *planner) stage(tree *bind.Tree, obstacles []obstacle) *bind.Tree {
	if len(obstacles) == 0 {
		return tree
	}
	p.edited = true
	pins := findPins(tree, tree.Root, nil, nil)
	// Every scan reads the tree as it was bound, so the edits come afterwards.
	var edits []func()
	obstacles = p.openUp(tree, obstacles)
	for _, o := range obstacles {
		if o.query != nil {
			edits = append(edits, p.stageSubquery(tree, pins, o))
		} else {
			edits = append(edits, p.stageItem(tree, pins, o))
		}
	}
	for _, edit := range edits {
		edit()
	}
	for _, o := range obstacles {
		unlock(o.item)
	}
	return p.bind(tree.Root.Node)
}

// readFirst makes the inputs that depend on no write come before every write. A
// statement does not see its own changes, but a later stage would.
func (p *planner) readFirst() {
	var follows func(t *Task) bool
	follows = func(t *Task) bool {
		return t.changes() || slices.ContainsFunc(t.Query.Inputs(), func(in *Input) bool { return follows(in.Task) })
	}
	tasks := p.plan.Tasks()
	if !slices.ContainsFunc(tasks[1:], (*Task).changes) {
		return
	}
	reads := slices.DeleteFunc(slices.Clone(p.inputs), func(in *Input) bool { return !slices.Contains(tasks, in.Task) || follows(in.Task) || in.inner })
	p.plan.Before = append(reads, p.plan.Before...)
}

func (p *planner) stageSubquery(tree *bind.Tree, pins *pinner, o obstacle) (edit func()) {
	q, source := o.query, p.reducedSubquery(tree, o.item)
	if source == nil {
		source = p.narrowed(tree, pins, o)
	}
	source = sql.Clone(source)
	source.LockingClause = append(source.LockingClause, p.locksOn(o.item)...)
	plain := q.Left == nil && len(source.ValuesLists) == 0 && !q.Limited() && !q.Locks
	switch kind := o.link.GetSubLinkType(); {
	case !plain:
	case kind == pg.SubLinkType_EXISTS_SUBLINK:
		source.LimitCount, source.LimitOption = integer(1), pg.LimitOption_LIMIT_OPTION_COUNT
	case kind == pg.SubLinkType_EXPR_SUBLINK && !q.Aggregated: // a second row is enough for the error
		source.LimitCount, source.LimitOption = integer(2), pg.LimitOption_LIMIT_OPTION_COUNT
	case (kind == pg.SubLinkType_ANY_SUBLINK || isSetArm(q)) && !q.Distinct() && len(q.OrderBy) == 0 && len(q.Outputs) == 1 && isIntegerVar(q.Outputs[0].Var):
		source.DistinctClause = []*pg.Node{{}}
	}
	var in *Input
	if bound := rankBound(tree, o.item); bound != nil {
		in = p.rankedInput(source, bound, p.outputs(q), o.group, o.key)
	} else {
		in = p.input(selectNode(source), p.outputs(q), o.group, o.key)
	}
	if o.item != nil && len(q.GroupBy) == 1 && !q.GroupingSets && !q.Unclear && !tree.Inspect(pg.MakeListNode(q.Select.TargetList)).ReturnsSet {
		key := tree.Var(q.GroupBy[0].Expr)
		if i := slices.IndexFunc(q.Outputs, func(o bind.Output) bool { return o.Var == key }); i >= 0 && isIntegerVar(key) &&
			len(q.OrderBy) == 0 && isJoinedOn(tree, bind.Var{Item: o.item, Column: i}) {
			in.Unique = i + 1
		}
	}
	reader := in.reader(len(in.Columns))
	for i, column := range reader.TargetList {
		if o.item != nil || o.link != nil || q.Open || i >= len(q.Outputs) {
			break
		}
		// In an arm or under INSERT, a bare constant takes its type from outside, and a COLLATE prevails over the other arm's.
		switch output, value := column.GetResTarget(), q.Outputs[i].Expr; {
		case untyped(value):
			output.Val = value
		case in.Columns[i].Collation != "" && sql.Contains(value, isCollate):
			output.Val = bind.Substitute(p.stored("$1 COLLATE "+in.Columns[i].Collation), []*pg.Node{output.Val})
		}
	}
	return func() { overwrite(q.Select, reader) }
}

// isSetArm reports whether q is an arm of a set operation that removes duplicates.
func isSetArm(q *bind.Query) bool {
	return (q == q.Parent.Left || q == q.Parent.Right) && !q.Parent.Select.All
}

func isIntegerVar(v bind.Var) bool {
	t, ok := comparedAs(v)
	return ok && sameHash(t, int8Type)
}

// openUp replaces each subquery that cannot be an input by the tables that it reads. That is
// one which returns a value of type record, or which must stream its rows.
func (p *planner) openUp(tree *bind.Tree, obstacles []obstacle) []obstacle {
	var opened []obstacle
	for _, o := range obstacles {
		if o.query == nil || !p.mustStream(tree, o.query) && !slices.ContainsFunc(p.outputs(o.query), isPseudo) {
			opened = append(opened, o)
			continue
		}
		// A write to a distributed table cannot go to the home node for the local ones.
		search := obstacleSearch{pins: &pinner{tree: tree}, apart: tree.Root.Target != nil && slices.ContainsFunc(tablesOf(tree.Root.Target), isSpread)}
		search.level(o.query)
		opened = append(opened, p.openUp(tree, search.found)...)
	}
	return opened
}
