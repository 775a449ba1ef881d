package plan

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/sql"
)

// acked returns a write with a call of sherd.ack that runs before it reads any row,
// or nil if it has no place for one.
func (p *planner) acked(stmt *pg.Node) *Template {
	if stmt = sql.Clone(stmt); !runFirst(stmt, expr("(SELECT sherd.ack())")) {
		return nil
	}
	return p.generate(stmt)
}

// runFirst gives a write a condition that is evaluated before it reads any row. It reports
// false if stmt is no write, or has no place for one.
func runFirst(stmt, condition *pg.Node) bool {
	var where **pg.Node
	switch n := stmt.Node.(type) {
	case *pg.Node_UpdateStmt, *pg.Node_DeleteStmt:
		where = conditionSlot(stmt)
	case *pg.Node_InsertStmt:
		source := n.InsertStmt.SelectStmt.GetSelectStmt()
		if len(source.GetGroupClause()) > 0 && source.LimitCount == nil && source.LimitOffset == nil {
			// WHERE would add a step for each row that is read, and OFFSET adds one for each group.
			source.LimitOffset, source.LimitOption = expr("(SELECT 0)"), pg.LimitOption_LIMIT_OPTION_COUNT
			where = &source.LimitOffset.GetSubLink().Subselect.GetSelectStmt().WhereClause
			break
		}
		for source.GetLarg() != nil {
			source = source.Larg
		}
		if source == nil || len(source.ValuesLists) > 0 {
			return false
		}
		where = &source.WhereClause
	case *pg.Node_MergeStmt:
		// In ON, it would wait for the first match of an outer join.
		once := newSelect(nil)
		where = &once.WhereClause
		n.MergeStmt.SourceRelation = &pg.Node{Node: &pg.Node_JoinExpr{JoinExpr: &pg.JoinExpr{
			Jointype: pg.JoinType_JOIN_INNER, Larg: subselect(selectNode(once), "sherd_ack", nil), Rarg: n.MergeStmt.SourceRelation,
		}}}
	default:
		return false
	}
	if (*where).GetCurrentOfExpr() != nil {
		return false
	}
	*where = and(append([]*pg.Node{condition}, conjuncts(*where)...)...)
	return true
}
