package plan

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/sql"
)

// acked returns a write with a call of sherd.ack that runs before it reads any row,
// or nil if it has no place for one.
func (p *planner) acked(stmt *pg.Node) *Template {
	stmt = sql.Clone(stmt)
	ack := expr("(SELECT sherd.ack())")
	var where **pg.Node
	switch n := stmt.Node.(type) {
	case *pg.Node_UpdateStmt:
		where = &n.UpdateStmt.WhereClause
	case *pg.Node_DeleteStmt:
		where = &n.DeleteStmt.WhereClause
	case *pg.Node_InsertStmt:
		source := n.InsertStmt.SelectStmt.GetSelectStmt()
		for source.GetLarg() != nil {
			source = source.Larg
		}
		if source == nil || len(source.ValuesLists) > 0 {
			return nil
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
		return nil
	}
	*where = and(append([]*pg.Node{ack}, conjuncts(*where)...)...)
	t, err := p.template(stmt)
	p.fail(err)
	return t
}
