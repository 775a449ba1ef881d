package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// A distributed table's foreign key locks its own node's copy of a reference row, so FOR UPDATE must lock the copies to keep new children out.

// lockCopies has a query of reference tables run again, after the home node's turn, wherever rows can refer to those that it locks.
func (p *planner) lockCopies(tree *bind.Tree) {
	q := tree.Root
	if !q.Locks || p.err != nil || p.options.Home || p.options.Frozen || !locksAlikeOnCopies(tree) {
		return
	}
	var groups []*catalog.Group
	for _, table := range q.Tables {
		if !slices.ContainsFunc(ownLocks(table), excludesKeyChecks) {
			continue
		}
		for _, key := range table.Relation.ReferredBy {
			if group := p.nodes.GroupOf(key.Child); group != nil && !slices.Contains(groups, group) {
				groups = append(groups, group)
			}
		}
	}
	for _, group := range groups {
		query := newSelect([]*pg.Node{named(0, expr("pg_catalog.count(*)"))}, subselect(sql.Clone(q.Node), rowsAlias, nil))
		// Nobody sees its rows, so it does not count as a read that must share the snapshot.
		t := &Task{Tier: Scatter, Target: Target{Place: Owners, Group: group}, Locks: true, Query: p.generate(selectNode(query))}
		p.plan.After = append(p.plan.After, p.keepWhole(t, p.columns(t.Query, false)))
	}
}

// locksAlikeOnCopies reports whether a worker can run a statement, to the same rows and with no other effect.
func locksAlikeOnCopies(tree *bind.Tree) bool {
	q := tree.Root
	return q.Select != nil && tree.Sites == nil && !hasWrites(tree) && !q.Uses(catalog.Local) &&
		!q.Effects.Has(catalog.Volatile|catalog.UsesHome) &&
		!sql.Contains(q.Node, func(n *pg.Node) bool { return n.GetLockingClause().GetWaitPolicy() == pg.LockWaitPolicy_LockWaitSkip })
}

func excludesKeyChecks(clause *pg.Node) bool {
	return clause.GetLockingClause().Strength == pg.LockClauseStrength_LCS_FORUPDATE
}
