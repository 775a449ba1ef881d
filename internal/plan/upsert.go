package plan

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// PostgREST counts the rows that an upsert inserts in a setting. It adds 1 for each row of the source and takes 1 off
// for each conflict, in conditions that are true unless the count starts below 0. It reads the count after the last row.
//
// The source runs on the home node as it is. The nodes count their conflicts apart, and the executor
// takes those off before each task. The main one reads the count.

// UpsertCount is the name of that setting.
const UpsertCount = "pgrst.inserted"

const (
	readCount = "nullif(current_setting('" + UpsertCount + "', true), '')::int"
	countUp   = "set_config('" + UpsertCount + "', (coalesce(" + readCount + ", 0) + 1)::text, true) <> '0'"
	countDown = "set_config('" + UpsertCount + "', (coalesce(" + readCount + ", 0) - 1)::text, true) <> '-1'"
)

// countConflicts rewrites such a statement, and leaves any other as it is.
func (p *planner) countConflicts(tree *bind.Tree) *bind.Tree {
	root := tree.Root
	if !root.Effects.Has(catalog.UsesHome) || len(root.CTEs) != 1 || !root.Aggregated || len(root.GroupBy) > 0 {
		return tree
	}
	insert := root.CTEs[0].Query
	conflict := insert.Node.GetInsertStmt().GetOnConflictClause()
	if !sql.Equal(conflict.GetWhereClause(), expr(countDown)) || insert.Source == nil || len(insert.Source.Tables) > 0 || !readsAll(tree, root.CTEs[0]) {
		return tree
	}
	if table, _ := written(insert.Target); table.Placement != catalog.Distributed {
		return tree
	}
	known := slices.DeleteFunc(conjuncts(insert.Source.Where), func(c *pg.Node) bool { return !sql.Equal(c, expr(countUp)) })
	if len(known) != 1 {
		return tree
	}
	known = append(known, conflict.WhereClause)
	for _, o := range root.Outputs {
		if sql.Equal(o.Expr, expr(readCount)) {
			known = append(known, o.Expr)
		}
	}
	// Nothing else may change a setting, or see this one.
	others := len(p.plan.Settings) > 0
	var fixed []*pg.Node
	sql.Walk(root.Node, func(n *pg.Node) bool {
		if slices.Contains(known, n) {
			return false
		}
		if tree.Builtin(n) == "current_setting" {
			name := n.GetFuncCall().Args[0]
			fixed, others = append(fixed, name), others || !isString(name) || strings.EqualFold(name.GetAConst().GetSval().GetSval(), UpsertCount)
		}
		others = others || tree.Builtin(n) == "set_config"
		return true
	})
	if others {
		return tree
	}
	p.literals.fix(append(fixed, known...)...)
	conflict.WhereClause, p.edited = expr("sherd.count_conflict()"), true
	p.plan.Traits |= catalog.CountsConflicts
	return p.bind(root.Node)
}

// readsAll reports whether a CTE is read once, in FROM, and under no LIMIT or condition that could spare reading it.
func readsAll(tree *bind.Tree, cte *bind.CTE) bool {
	if len(cte.Refs) != 1 {
		return false
	}
	gates := func(condition *pg.Node) bool {
		return len(tree.Inspect(condition).Vars) == 0 && !sql.Equal(condition, expr("true"))
	}
	for q := cte.Refs[0].Query; !q.Limited() && !slices.ContainsFunc(conjuncts(q.Where), gates); q = q.Parent {
		if q == cte.Owner {
			return true
		}
		if q.Parent == nil || len(q.Parent.From) != 1 || q.Parent.From[0].Sub != q {
			break
		}
	}
	return false
}
