package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// A node that locks rows for a LIMIT, or for a join that is made elsewhere, cannot know
// which of them the statement will return. The others would be kept from other sessions,
// and be waited for in vain. So the rows are first picked without locks, and then locked.
// If all are still the versions that were picked, the pick is the result.

// pickAndLock plans a SELECT with FOR UPDATE or the like in that way, or returns nil.
func (p *planner) pickAndLock(tree *bind.Tree) *Task {
	q := tree.Root
	locked := slices.DeleteFunc(q.Leaves(), func(item *bind.Item) bool {
		return len(ownLocks(item)) == 0 || item.Kind == bind.Function || isInput(item)
	})
	if len(locked) == 0 || p.picking || q.Unclear || q.Effects.Has(catalog.UsesHome) || slices.ContainsFunc(locked, cannotPick) ||
		!q.Limited() && clean(p.layouts(tree, q)) != nil || !tree.Inspect(q.Select.LimitOffset).Constant() ||
		q.Select.LimitOffset != nil && !tree.Inspect(q.Select.LimitCount).Constant() || slices.ContainsFunc(p.outputs(q), isPseudo) {
		return nil
	}
	spellOutStars(q)
	pick := sql.Clone(q.Select)
	if pick.LimitCount, pick.LimitOffset = rowsNeeded(q.Select), nil; pick.LimitCount == nil {
		pick.LimitOption = pg.LimitOption_LIMIT_OPTION_DEFAULT
	}
	// SKIP LOCKED can pass over a row only by trying it.
	pick.LockingClause = slices.DeleteFunc(pick.LockingClause, func(n *pg.Node) bool { return !skipsLocked(n) })
	checks := make([]*pg.SelectStmt, len(locked))
	for i, item := range locked {
		var same []*pg.Node
		for _, part := range append(rowIdentity(item), bind.ColumnRef(item.Name, "xmin")) {
			same = append(same, expr("$1 = $2", part, shippedColumn(len(pick.TargetList))))
			pick.TargetList = append(pick.TargetList, named(len(pick.TargetList), part))
		}
		checks[i] = newSelect(nil, sql.Clone(item.Node))
		checks[i].WhereClause, checks[i].LockingClause = and(same...), ownLocks(item)
	}
	rows := p.repeatable(selectNode(pick))
	for _, check := range checks {
		name := locked[len(rows.Checks)].Name
		for _, clause := range check.LockingClause {
			clause.GetLockingClause().LockedRels = []*pg.Node{pg.MakeSimpleRangeVarNode(name, -1)}
		}
		check.FromClause = append(check.FromClause, rows.from(rowsAlias))
		rows.Checks = append(rows.Checks, p.keep(p.statement(selectNode(sql.Clone(check))), nil, nil, 0, catalog.Type{}))
	}
	result := rows.reader(len(q.Outputs))
	if q.Select.LimitOffset != nil {
		result.LimitOffset, result.LimitOption = q.Select.LimitOffset, pg.LimitOption_LIMIT_OPTION_COUNT
	}
	return p.statement(selectNode(result))
}

func skipsLocked(clause *pg.Node) bool {
	return clause.GetLockingClause().WaitPolicy == pg.LockWaitPolicy_LockWaitSkip
}

// cannotPick reports whether reading an item's rows could find others than locking them would, or cannot name them.
func cannotPick(item *bind.Item) bool {
	// A policy for UPDATE applies only to rows that are locked, as SKIP LOCKED's are when they are picked.
	return item.Kind != bind.Table || item.Nullable() || item.Volatile || !item.Relation.Readable ||
		item.Relation.RowSecurity && !slices.ContainsFunc(ownLocks(item), skipsLocked) ||
		item.Placement() == catalog.Reference || item.Placement() == catalog.Local && len(item.Relation.UniqueKeys) == 0
}

// repeatable makes an input that shares no stage with others, and keeps no locks.
func (p *planner) repeatable(source *pg.Node) *Input {
	first, shared := len(p.inputs), p.sources
	p.sources, p.picking = nil, true
	in := p.input(source, nil, nil, 0)
	p.sources, p.picking = shared, false
	in.Parts = slices.Clone(p.inputs[first:])
	for _, part := range in.Parts {
		part.Task.Probes = part.Task.Locks
	}
	return in
}
