package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// writeTogether plans a write with writing CTEs as one statement on each node, or
// returns nil. Run as stages, each part would have its foreign keys checked before
// the next has run.
//
// It is right if every part could be computed node by node as a SELECT of the rows
// that it writes, with those rows deciding the node.
func (p *planner) writeTogether(tree *bind.Tree) *Task {
	root := tree.Root
	if p.options.Skip&Scatter != 0 || root.Effects.Has(catalog.UsesHome) || !hasWritingCTE(root) {
		return nil
	}
	main := p.asSelect(root)
	if main == nil {
		return nil
	}
	main.WithClause = sql.Clone(*withClause(root))
	for i, cte := range root.CTEs {
		if cte.Query.Target == nil {
			continue
		}
		part := p.asSelect(cte.Query)
		if part == nil {
			return nil
		}
		main.WithClause.Ctes[i].GetCommonTableExpr().Ctequery = selectNode(part)
	}
	shadow := p.bind(selectNode(sql.Clone(main)))
	group := root.Target.Relation.Group
	if root.Target.Relation.Appended() {
		return nil
	}
	if p.err != nil || !p.decidedByWrittenRows(shadow, shadow.Root, root, group) {
		return nil
	}
	for i, cte := range root.CTEs {
		if cte.Query.Target != nil && !p.decidedByWrittenRows(shadow, shadow.Root.CTEs[i].Query, cte.Query, group) {
			return nil
		}
	}
	return p.task(Scatter, tree, Target{Place: Owners, Group: group})
}

// asSelect returns a query with a write's RETURNING and subqueries over the rows that
// it writes, which are its first FROM item. It returns nil if there is none.
func (p *planner) asSelect(q *bind.Query) *pg.SelectStmt {
	table := q.Target.Relation
	if q.Target.Placement() != catalog.Distributed || q.Open || slices.ContainsFunc(usedDefaults(q), p.homeDefault) || p.insertsAtHome(q) ||
		q.Parent != nil && len(q.CTEs) > 0 {
		return nil
	}
	rows := rangeNode(q.Target.Range)
	query := newSelect(nil, rows)
	switch stmt := q.Node.Node.(type) {
	case *pg.Node_DeleteStmt:
		query.FromClause = append(query.FromClause, stmt.DeleteStmt.UsingClause...)
	case *pg.Node_UpdateStmt:
		if _, assigned := newKey(stmt.UpdateStmt.TargetList, table); assigned {
			return nil
		}
		query.FromClause = append(query.FromClause, stmt.UpdateStmt.FromClause...)
	case *pg.Node_InsertStmt:
		in := newInsertion(q)
		if in.rows != nil || q.Source.Open || len(q.Sublinks) > 0 || table.KeyType().Typmod != -1 {
			return nil
		}
		names := make([]string, len(in.columns))
		for i, column := range in.columns {
			names[i] = table.Columns[column].Name
		}
		query.FromClause[0] = subselect(stmt.InsertStmt.SelectStmt, q.Target.Name, names)
	default:
		return nil
	}
	conditions := conjuncts(q.Where)
	for _, link := range q.Sublinks {
		if !link.Filter {
			conditions = append(conditions, expr("$1 IS NULL", &pg.Node{Node: &pg.Node_SubLink{SubLink: link.Link}}))
		}
	}
	query.WhereClause = and(conditions...)
	for _, o := range q.Outputs {
		value := expr("NULL")
		if o.Var == q.Target.Key() { // any other column may have a new value
			value = o.Expr
		}
		query.TargetList = append(query.TargetList, target(o.Name, value))
	}
	return query
}

// decidedByWrittenRows reports whether shadow, the query for a write, needs nothing but
// the node that owns each written row.
func (p *planner) decidedByWrittenRows(tree *bind.Tree, shadow, write *bind.Query, group *catalog.Group) bool {
	table, rows := write.Target.Relation, shadow.From[0]
	key := bind.Var{Item: rows, Column: slices.Index(rows.Columns, write.Target.Columns[table.Key])}
	return table.Group == group && slices.ContainsFunc(p.spreadItem(tree, rows), func(l layout) bool {
		return l.group == group && l.isKey(key) && len(p.around(tree, shadow, rows, l).obstacles) == 0
	})
}
