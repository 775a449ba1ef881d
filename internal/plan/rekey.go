package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/plpgsql"
)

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

// keyEvents returns the events of a write for which a trigger may give the row another key.
func (p *planner) keyEvents(q *bind.Query) (events catalog.TriggerType) {
	for _, table := range tablesOf(q.Target) {
		events |= p.keySetting(table.Relation)
	}
	if !updates(q) {
		events &^= catalog.OnUpdate
	}
	// An update that takes a row to another partition inserts it there.
	mayMove := updates(q) && slices.ContainsFunc(tablesOf(q.Target), func(table *bind.Item) bool { return table.Relation.Partitioned })
	if !mayMove && !inserts(q) {
		events &^= catalog.OnInsert
	}
	return events
}

func (p *planner) keySetting(r *catalog.Relation) catalog.TriggerType {
	if r.Placement != catalog.Distributed || r.Keyless() {
		return 0
	}
	return p.setByTriggers(r, r.Columns[r.Key].Name)
}

// setByTriggers returns the events for which a trigger of r assigns to one of these columns, or to its whole row.
func (p *planner) setByTriggers(r *catalog.Relation, columns ...string) (events catalog.TriggerType) {
	for _, t := range p.env.Triggers(r) {
		if t.Diverted || !t.Is(catalog.Before) || !t.Is(catalog.ForEachRow) {
			continue
		}
		table, err := p.env.Relation(t.Schema, t.Table)
		p.fail(err)
		f, err := p.env.TriggerFunction(t)
		if p.fail(err); table == nil || table.Root != r.Root || f == nil || !f.Readable() {
			continue
		}
		body, _, err := plpgsql.ParseFunction(f)
		if err == nil && slices.ContainsFunc(body.Vars, func(v *plpgsql.Var) bool {
			return v.IsTriggerRow() && (v.Assigned || slices.ContainsFunc(v.Fields, func(name string) bool { return slices.Contains(columns, name) }))
		}) {
			events |= t.Type & (catalog.OnInsert | catalog.OnUpdate)
		}
	}
	return events
}

// movedGroup returns the group in which a task's write may take rows to other nodes, or nil.
func (p *planner) movedGroup(tree *bind.Tree, tier Tier) *catalog.Group {
	q := tree.Root
	if q.Target == nil {
		return nil
	}
	// Routing has checked an UPDATE's new key.
	moves := changesKey(tree, q) && (tier != Routed || q.Node.GetUpdateStmt() == nil)
	if events := p.keyEvents(q); events != 0 {
		// Where a node would look for other rows of the key that a trigger has set, its guard must refuse.
		list, _ := returning(q)
		moves = tree.Inspect(pg.MakeListNode(*list)).Subqueries == nil && (events&catalog.OnInsert == 0 || q.Node.GetInsertStmt().GetOnConflictClause() == nil)
	}
	if table, _ := written(q.Target); moves && table.Group != nil && len(table.Group.Nodes) > 1 {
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
