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

// At READ COMMITTED the tasks that only read can share a snapshot, but a write, a task that
// locks rows and a DECLARE each take a later one. So in a plan that reads in several tasks, such
// a late task is set apart: every table that it would read becomes an input, but for the one
// that it writes or locks. There it keeps to the rows that it would have found under the shared
// snapshot, and takes each in its newest version, as PostgreSQL does (sift.go). Where
// that cannot be done, it fails if the later snapshot has made a difference (overtaken.go).

// Build plans a statement.
func Build(stmt Statement, nodes *catalog.Map, env Env, options Options) (*Plan, error) {
	original := stmt.Tree
	s := original.GetSelectStmt()
	mayBeLate := !options.Frozen && (options.Home || s == nil || s.WithClause != nil ||
		sql.Contains(original, func(n *pg.Node) bool { return n.GetLockingClause() != nil || n.GetFuncCall() != nil }))
	attempt := func(p *Plan) (*Plan, error) {
		if mayBeLate {
			stmt.Tree = sql.Clone(original)
		}
		return build(stmt, nodes, env, options, p)
	}
	p, err := attempt(&Plan{})
	if err != nil || !mayBeLate || !p.readsLate(options) {
		return p, err
	}
	if p, err = attempt(&Plan{Guarded: true, Apart: true}); pgerr.Is(err, pgerrcode.FeatureNotSupported) {
		return attempt(&Plan{Guarded: true})
	}
	return p, err
}

// readsLate reports whether a late task finds rows in tables, and another task does too, or a STABLE routine may.
func (p *Plan) readsLate(options Options) bool {
	reading, late := 0, false
	for _, t := range p.Tasks() {
		if t.findsRows() {
			reading++
			late = late || t.Writes || t.Locks || options.Home && t == p.Main
		}
	}
	return (reading > 1 || p.StableCalls) && late
}

func (t *Task) findsRows() bool { return t.Reads && !t.onlyInserts && !t.byVersion }

func onlyInserts(q *bind.Query) bool { return q.Node.GetInsertStmt() != nil && readsOnly(q, q.Target) }

// readsOnly reports whether a level reads no table but item, inputs aside.
func readsOnly(q *bind.Query, item *bind.Item) bool {
	return !slices.ContainsFunc(q.Tables, func(t *bind.Item) bool { return !isInput(t) && !slices.Contains(tablesOf(item), t) })
}

// held returns the target of a write, or the one item whose rows a level locks, or nil.
func held(q *bind.Query) *bind.Item {
	if q.Target != nil {
		return q.Target
	}
	locked := slices.DeleteFunc(q.Leaves(), func(item *bind.Item) bool {
		return item.Kind == bind.Function || item.CTE != nil || len(ownLocks(item)) == 0 ||
			!slices.ContainsFunc(tablesOf(item), func(t *bind.Item) bool { return !isInput(t) })
	})
	if len(locked) != 1 {
		return nil
	}
	return locked[0]
}

// setsApart reports whether level q must read no table but the one that it holds.
func (p *planner) setsApart(q *bind.Query) bool {
	if !p.plan.Apart || hasWritingCTE(q) {
		return false
	}
	if q.Target != nil || !q.Locks || q.Parent != nil {
		return q.Target != nil
	}
	locked := held(q)
	return locked != nil && locked.Placement() == catalog.Distributed && !locked.Nullable() && !readsOnly(q, locked)
}

// apartAtHome makes inputs of the tables that a write on the home node reads.
func (p *planner) apartAtHome(tree *bind.Tree) *bind.Tree {
	if p.err != nil || tree.Root.Target == nil || !p.setsApart(tree.Root) {
		return tree
	}
	search := obstacleSearch{pins: &pinner{tree: tree}, apart: true}
	search.level(tree.Root)
	return p.stage(tree, search.found)
}

// guard keeps a late task, whose query is tree, to the shared snapshot.
func (p *planner) guard(t *Task, tree *bind.Tree) {
	q := tree.Root
	t.byVersion = p.byVersion && held(q) != nil && readsOnly(q, held(q))
	declared := p.options.Home && !p.plan.Apart && t.Target.Place <= AnyNode && p.depth == 0
	if p.err != nil || !p.plan.Guarded || !t.findsRows() || !t.Writes && !t.Locks && !declared {
		return
	}
	stmt := p.sift(t, tree)
	if stmt == nil {
		stmt = p.watchOvertaking(t, tree)
	}
	if stmt != nil && p.err == nil {
		t.Query = p.generate(stmt)
		t.guarded = stmt
	}
}

// atVersions plans a statement that names the versions of its rows, and so needs no particular snapshot.
func (p *planner) atVersions(stmt *pg.Node) *Task {
	defer func(outer bool) { p.byVersion = outer }(p.byVersion)
	p.byVersion = true
	return p.statement(stmt)
}
