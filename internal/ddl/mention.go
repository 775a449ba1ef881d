package ddl

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/sql"
)

// mentionsOf returns the relations that a definition reads, copies or is tied to.
func mentionsOf(tree *pg.Node) []*object {
	switch tree.Node.(type) {
	case *pg.Node_ViewStmt, *pg.Node_CreateStmt, *pg.Node_AlterTableStmt, *pg.Node_CreateTableAsStmt, *pg.Node_SelectStmt,
		*pg.Node_RuleStmt, *pg.Node_CreatePolicyStmt, *pg.Node_AlterPolicyStmt, *pg.Node_CreateFunctionStmt,
		*pg.Node_InsertStmt, *pg.Node_UpdateStmt, *pg.Node_DeleteStmt, *pg.Node_MergeStmt:
		var objects []*object
		for _, r := range relationsIn(tree) {
			objects = append(objects, fromRangeVar(relationClass, r))
		}
		return objects
	}
	return nil
}

// mention returns the resolved relation for a name that mentionsOf has found.
func (s *statement) mention(name *pg.RangeVar) *object {
	return s.mentions[slices.IndexFunc(s.mentions, func(o *object) bool { return o.written == name.Schemaname && o.Name == name.Relname })]
}

// relationsIn returns the names under tree that stand for relations, not for WITH queries.
func relationsIn(tree *pg.Node) []*pg.RangeVar {
	var found []*pg.RangeVar
	var walk func(root *pg.Node, hidden []string)
	walk = func(root *pg.Node, hidden []string) {
		add := func(r *pg.RangeVar) {
			if r != nil && (r.Schemaname != "" || !slices.Contains(hidden, r.Relname)) {
				found = append(found, r)
			}
		}
		sql.Walk(root, func(n *pg.Node) bool {
			if n != root && (n.GetCommonTableExpr() != nil || len(withClauses(n)) > 0) {
				if n.GetCommonTableExpr() == nil {
					walk(n, hidden)
				}
				return false
			}
			for _, with := range withClauses(n) {
				outer := len(hidden)
				for _, cte := range with.Ctes {
					hidden = append(slices.Clip(hidden), cte.GetCommonTableExpr().Ctename)
				}
				for i, cte := range with.Ctes {
					visible := hidden[:outer+i]
					if with.Recursive {
						visible = hidden
					}
					walk(cte.GetCommonTableExpr().Ctequery, visible)
				}
			}
			add(n.GetRangeVar())
			add(n.GetTableLikeClause().GetRelation())
			add(n.GetConstraint().GetPktable())
			add(n.GetPartitionCmd().GetName())
			if target := WrittenBy(n); target != nil {
				found = append(found, target)
			}
			return n.GetLockingClause() == nil // FOR UPDATE OF names aliases
		})
	}
	walk(tree, nil)
	return found
}

// withClauses returns a statement's WITH clause, and those of its set operation's arms.
func withClauses(n *pg.Node) []*pg.WithClause {
	clauses := []*pg.WithClause{
		n.GetInsertStmt().GetWithClause(), n.GetUpdateStmt().GetWithClause(), n.GetDeleteStmt().GetWithClause(), n.GetMergeStmt().GetWithClause(),
	}
	for arms := []*pg.SelectStmt{n.GetSelectStmt()}; len(arms) > 0; arms = arms[1:] {
		if arm := arms[0]; arm != nil {
			clauses, arms = append(clauses, arm.WithClause), append(arms, arm.Larg, arm.Rarg)
		}
	}
	return slices.DeleteFunc(clauses, func(with *pg.WithClause) bool { return with == nil })
}
