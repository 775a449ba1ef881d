package plan

import (
	"slices"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// At READ COMMITTED the tasks that only read can share a snapshot, but a write and a
// DECLARE each take a later one. So in a plan that reads in several tasks, those two are
// set apart: every table that they would read becomes an input, but for a write's
// target. There the write keeps to the rows that it would have found under the shared
// snapshot, and takes each in its newest version, as PostgreSQL does.

// Build plans a statement.
func Build(stmt Statement, nodes *catalog.Map, env Env, options Options) (*Plan, error) {
	original := stmt
	if !options.Frozen && (options.Home || stmt.Tree.GetSelectStmt() == nil || stmt.Tree.GetSelectStmt().WithClause != nil) {
		stmt.Tree = sql.Clone(stmt.Tree)
	}
	p, err := build(stmt, nodes, env, options, false)
	if err != nil || stmt.Tree == original.Tree || !p.readsLate(options) {
		return p, err
	}
	apart, err := build(original, nodes, env, options, true)
	if pgerr.Is(err, pgerrcode.FeatureNotSupported) {
		return p, nil
	}
	return apart, err
}

// readsLate reports whether a write or a DECLARE reads tables, and another task does too.
// One that locks rows cannot be set apart, and what it finds may be newer than any snapshot.
func (p *Plan) readsLate(options Options) bool {
	reading, late := 0, false
	for _, t := range p.Tasks() {
		if t.Locks {
			return false
		}
		if t.Reads && !t.onlyInserts {
			reading++
			late = late || t.Writes || options.Home && t == p.Main
		}
	}
	return reading > 1 && late
}

func onlyInserts(q *bind.Query) bool {
	return q.Node.GetInsertStmt() != nil && !slices.ContainsFunc(q.Tables, func(t *bind.Item) bool { return !isInput(t) && !slices.Contains(tablesOf(q.Target), t) })
}

// setsApart reports whether level q must read no table but its target.
func (p *planner) setsApart(q *bind.Query) bool {
	return p.plan.Apart && q.Target != nil && !slices.ContainsFunc(q.CTEs, func(cte *bind.CTE) bool { return cte.Query.Target != nil })
}

// apartAtHome makes inputs of the tables that a write on the home node reads.
func (p *planner) apartAtHome(tree *bind.Tree) *bind.Tree {
	if p.err != nil || !p.setsApart(tree.Root) {
		return tree
	}
	search := obstacleSearch{pins: &pinner{tree: tree}, apart: true}
	search.level(tree.Root)
	return p.stage(tree, search.found)
}

// sift has a write leave out the rows that it would not have found under the shared
// snapshot. It reports false if it cannot tell the target's rows apart.
func (p *planner) sift(t *Task, tree *bind.Tree) bool {
	q := tree.Root
	if !p.setsApart(q) {
		return false
	}
	// Naming a column of the target would take a privilege, or bring in policies, that the write may not need.
	table := q.Target.Relation
	if q.Target.Sub != nil || table.Rules || !table.Readable || table.RowSecurity && len(q.Target.Used) == 0 {
		return false
	}
	stmt := sql.Clone(q.Node)
	var from []*pg.Node
	var condition **pg.Node
	switch n := stmt.Node.(type) {
	case *pg.Node_UpdateStmt:
		from, condition = n.UpdateStmt.FromClause, &n.UpdateStmt.WhereClause
	case *pg.Node_DeleteStmt:
		from, condition = n.DeleteStmt.UsingClause, &n.DeleteStmt.WhereClause
	case *pg.Node_MergeStmt:
		// A row that is left out would count as not matched by the source.
		if mergesBySource(n.MergeStmt) {
			return false
		}
		from, condition = []*pg.Node{n.MergeStmt.SourceRelation}, &n.MergeStmt.JoinCondition
	default:
		return false
	}
	bound := q.Where
	if merge := q.Node.GetMergeStmt(); merge != nil {
		bound = merge.JoinCondition
	}
	if (*condition).GetCurrentOfExpr() != nil || slices.ContainsFunc(q.Leaves(), func(item *bind.Item) bool {
		return item.Volatile || item.Sub != nil && item.Sub.Effects.Has(catalog.Volatile)
	}) {
		return false
	}
	identity := []*pg.Node{bind.ColumnRef(q.Target.Name, "tableoid"), bind.ColumnRef(q.Target.Name, "ctid")}
	matches := newSelect([]*pg.Node{target("", identity[0]), target("", identity[1])},
		append([]*pg.Node{{Node: &pg.Node_RangeVar{RangeVar: q.Target.Range}}}, from...)...)
	matches.WithClause = *withClause(q)
	matches.WhereClause = and(slices.DeleteFunc(slices.Clone(conjuncts(bound)), func(n *pg.Node) bool { return tree.Inspect(n).Has(catalog.Volatile) })...)
	*condition = and(append(conjuncts(*condition),
		expr("((SELECT sherd.newcomers()) OPERATOR(pg_catalog.?) pg_catalog.concat($1, $2)) IS NOT TRUE", identity...))...)
	var err error
	if t.Matches, err = p.template(selectNode(matches)); err == nil {
		t.Query, err = p.template(stmt)
	}
	p.fail(err)
	return true
}
