package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// A subquery often ranks its rows only for its reader to keep the first few of each partition.
// No row ranks worse among those of one node than among all, so each node sends only its own first few.

// rankBound returns the n of a condition rank <= n, or < or =, on the one window call of item's subquery. It returns nil if there is none.
func rankBound(tree *bind.Tree, item *bind.Item) *pg.Node {
	if item == nil || len(item.Sub.Partitions) != 1 {
		return nil
	}
	q := item.Sub
	if q.Open || q.Aggregated || q.Distinct() || q.Limited() || q.Locks || q.Effects.Has(catalog.Volatile) || len(q.Select.WindowClause) > 0 || returnsSets(tree, q) {
		return nil
	}
	for _, condition := range conditionsOn(item) {
		e := condition.GetAExpr()
		if v := tree.Var(e.GetLexpr()); v.Item == item && v.Plain() && isRank(tree, q.Outputs[v.Column].Expr) && !tree.MayBeUsers(condition) &&
			e.Kind == pg.A_Expr_Kind_AEXPR_OP && slices.Contains([]string{"<", "<=", "="}, bind.Names(e.Name)[0]) &&
			(e.Rexpr.GetAConst() != nil || e.Rexpr.GetParamRef() != nil) {
			return e.Rexpr
		}
	}
	return nil
}

func isRank(tree *bind.Tree, n *pg.Node) bool {
	return n.GetFuncCall().GetOver() != nil && slices.Contains([]string{"row_number", "rank", "dense_rank"}, tree.Builtin(n))
}

// rankedInput is input for a query of which only the rows that rank up to bound are needed. The others may get wrong ranks, but none up to bound.
func (p *planner) rankedInput(source *pg.SelectStmt, bound *pg.Node, columns []catalog.Column, group *catalog.Group, key int) *Input {
	shared := p.sources // no other reader may share it
	p.sources, p.rankBounds[source] = nil, bound
	defer func() { p.sources = shared }()
	return p.input(selectNode(source), columns, group, key)
}

// dropLowRanks keeps the partial query, which ships raw rows, to those that can be needed.
func (s *splitter) dropLowRanks() {
	bound := s.rankBounds[s.q.Select]
	i := slices.IndexFunc(s.q.Outputs, func(o bind.Output) bool { return isRank(s.tree, o.Expr) })
	if bound == nil || i < 0 || len(s.tree.Inspect(s.q.Outputs[i].Expr).Subqueries) > 0 || s.tree.Inspect(s.q.Outputs[i].Expr).Has(catalog.UsesHome) {
		return
	}
	width := len(s.partial.TargetList)
	s.partial.TargetList = append(s.partial.TargetList, named(width, s.q.Outputs[i].Expr))
	first := newSelect(nil, subselect(selectNode(s.partial), rowsAlias, inputNames(width+1)))
	for column := range width {
		first.TargetList = append(first.TargetList, named(column, shippedColumn(column)))
	}
	first.WhereClause = expr("$1 OPERATOR(pg_catalog.<=) $2", shippedColumn(width), sql.Clone(bound))
	s.partial = first
}
