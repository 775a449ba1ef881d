package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
)

// assignments returns the SET lists of a write.
func assignments(q *bind.Query) [][]*pg.Node {
	lists := [][]*pg.Node{q.Node.GetUpdateStmt().GetTargetList(), q.Node.GetInsertStmt().GetOnConflictClause().GetTargetList()}
	for _, n := range q.Node.GetMergeStmt().GetMergeWhenClauses() {
		if clause := n.GetMergeWhenClause(); clause.CommandType == pg.CmdType_CMD_UPDATE {
			lists = append(lists, clause.TargetList)
		}
	}
	return lists
}

// changesKey reports whether a write may give an existing row of a distributed table another key.
func changesKey(tree *bind.Tree, q *bind.Query) bool {
	table, _ := written(q.Target)
	return table.Placement == catalog.Distributed && slices.ContainsFunc(assignments(q), func(list []*pg.Node) bool {
		value, assigned := newKey(list, table)
		// A row conflicts only with one of the same key.
		v := tree.Var(value)
		return assigned && (!v.Plain() || v.Column != table.Key || v.Item != q.Target && (v.Item.Name != "excluded" || q.Node.GetInsertStmt() == nil))
	})
}

// movedGroup returns the group in which a task's write may take rows to other nodes, or nil.
func movedGroup(tree *bind.Tree, tier Tier) *catalog.Group {
	q := tree.Root
	// Routing has checked an UPDATE's new key.
	if q.Target == nil || tier == Routed && q.Node.GetUpdateStmt() != nil || !changesKey(tree, q) {
		return nil
	}
	if table, _ := written(q.Target); len(table.Group.Nodes) > 1 {
		return table.Group
	}
	return nil
}

// cascadedGroup returns the one group in which a write to a reference table may change keys by a cascade, or nil.
func (p *planner) cascadedGroup(q *bind.Query) (only *catalog.Group) {
	for _, k := range keysTo(q.Target) {
		for i := 0; k.OnUpdate && assignsAny(q, k.Columns) && i < len(k.Reached); i++ {
			group := p.nodes.GroupOf(k.Reached[i])
			if group == nil || len(group.Nodes) == 1 {
				continue
			}
			if only != nil && only != group {
				return nil
			}
			only = group
		}
	}
	return only
}
