package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// Statement is a SELECT, INSERT, UPDATE, DELETE, MERGE or CALL that PostgreSQL has accepted.
type Statement struct {
	Text string
	// Tree is edited by Build.
	Tree     *pg.Node
	Literals []sql.Literal
	// ParamTypes are as the home node resolved them.
	ParamTypes []uint32
	// Portable says that Text and the parameter types that the client declared mean
	// the same on every node.
	Portable bool
}

// planner keeps its first failure and goes on with what it has, so that only build checks.
type planner struct {
	stmt    Statement
	nodes   *catalog.Map
	env     Env
	options Options
	plan    *Plan
	err     error

	// edited says that the statement's tree is no longer what the client wrote.
	edited  bool
	picking bool
	// byVersion is set during atVersions.
	byVersion bool
	// native has routines that span nodes bound as any others, once it is known where they run.
	native bool
	// writeCalls are those of stubWrite.
	writeCalls *Calls
	// anySequence says that the statement may advance sequences that it does not name.
	anySequence bool
	aliases     int // counts the FROM items that the planner has added
	depth       int

	literals   *literals
	inputs     []*Input
	sources    []inputSource
	loans      []*Loan
	rankBounds map[*pg.SelectStmt]*pg.Node
	drawings   []drawing
	turns      map[*pg.CommonTableExpr]int // set once the writing CTEs are isolated
	markers    []Hole
	markerOf   map[Hole]int
	spreads    map[*bind.Query][]spread
	described  map[*bind.Query][]catalog.Column
	keyValues  map[spannedExpr]Value
	types      map[string]catalog.Type
	typeNames  map[string]*pg.TypeName
	staying    map[[3]string]bool // by schema, table and trigger
	confined   map[*catalog.Function]*confinement
	policed    []uint32 // the tables whose policies are being checked
}

func newPlanner(stmt Statement, nodes *catalog.Map, env Env, options Options) *planner {
	return &planner{
		stmt: stmt, nodes: nodes, env: env, options: options, plan: &Plan{}, literals: &literals{},
		markerOf: map[Hole]int{}, spreads: map[*bind.Query][]spread{}, keyValues: map[spannedExpr]Value{},
		described: map[*bind.Query][]catalog.Column{}, types: map[string]catalog.Type{}, typeNames: map[string]*pg.TypeName{},
		rankBounds: map[*pg.SelectStmt]*pg.Node{}, confined: map[*catalog.Function]*confinement{}, staying: map[[3]string]bool{},
	}
}

// build fills in plan, which says how to treat late tasks.
func build(stmt Statement, nodes *catalog.Map, env Env, options Options, plan *Plan) (*Plan, error) {
	p := newPlanner(stmt, nodes, env, options)
	p.plan, plan.SequenceState = plan, usesSequenceState(stmt.Tree)
	p.edited = !stmt.Portable || p.plan.SequenceState
	tree := p.bind(stmt.Tree)
	if p.err != nil {
		return nil, p.err
	}
	p.literals = findLiterals(stmt, tree)
	tree = p.examine(tree)
	if p.err == nil && options.Void {
		p.plan.Main = p.local(tree)
	} else if p.err == nil {
		p.plan.Voids = p.voids(tree)
		p.plan.Main = p.main(tree)
	}
	if p.err == nil && options.Home {
		p.plan.Main = p.atHome(p.plan.Main)
	}
	if p.err != nil {
		return nil, p.err
	}
	p.plan.Fixed = p.literals.fixed()
	p.placeWriteCalls()
	p.readFirst()
	p.summarize()
	if p.literals.misread || slices.ContainsFunc(p.plan.Fixed, func(i int) bool { return stmt.Literals[i].Run }) {
		return nil, ErrRuns
	}
	return p.plan, nil
}

func (p *planner) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

// newAlias names a FROM item that the planner adds.
func (p *planner) newAlias(prefix string) string {
	p.aliases++
	return prefix + strconv.Itoa(p.aliases)
}

func (p *planner) main(tree *bind.Tree) *Task {
	if p.nodes.Packed {
		p.planPacking(tree)
		if tree = p.openColumnar(tree); p.err != nil {
			return nil
		}
	}
	if tree.Sites != nil {
		if t := p.delegate(tree); t != nil {
			return t
		}
		return p.statement(p.checkRowIdentity(p.stubWrite(p.exposeCalls(tree))).Root.Node)
	}
	if !tree.Root.Uses(catalog.Distributed) {
		p.lockCopies(tree)
		return p.local(tree)
	}
	if !isPlainInsert(tree) {
		if t := p.route(tree, !p.options.Unroute); t != nil {
			return t
		}
	}
	p.checkOuterLocks(tree)
	return p.unrouted(p.checkRowIdentity(tree))
}

// maxStages bounds how deep inputs nest.
const maxStages = 200

// statement plans a part of the client's statement, or one that the planner has made.
func (p *planner) statement(node *pg.Node) *Task {
	if p.depth++; p.depth > maxStages {
		p.fail(pgerr.New(pgerrcode.StatementTooComplex, "the statement needs more than %d nested stages", maxStages))
	}
	defer func() { p.depth-- }()
	p.edited = true
	tree := p.bind(node)
	if p.err == nil && returnsCalls(tree) {
		return p.returnCalls(tree)
	}
	if p.err != nil || !tree.Root.Uses(catalog.Distributed) {
		return p.local(tree)
	}
	if t := p.route(tree, false); t != nil {
		return t
	}
	return p.unrouted(tree)
}

func (p *planner) unrouted(tree *bind.Tree) *Task {
	if tree.Root.Target == nil {
		return p.query(tree)
	}
	return p.write(tree)
}

// atHome brings a task's result to the home node.
func (p *planner) atHome(t *Task) *Task {
	if t.Target.Place <= AnyNode && t.Calls == nil && (!p.plan.Apart || !t.Reads || t.Locks) {
		t.Target.Place, t.Lifted = Home, nil
		return t
	}
	if t.Query.Pieces == nil {
		t.Query = p.generate(p.stmt.Tree)
	}
	if p.err != nil {
		return t
	}
	t.Lifted = nil
	in := p.keepWhole(t, p.columns(t.Query, false))
	return p.atHome(p.statement(selectNode(in.reader(len(in.Columns)))))
}

// local plans a statement that needs no distributed table.
func (p *planner) local(tree *bind.Tree) *Task {
	if p.err == nil && tree.Sites != nil {
		return p.calling(tree)
	}
	if tree = p.apartAtHome(tree); p.err != nil {
		return &Task{}
	}
	q, place := tree.Root, AnyNode
	writes := hasWrites(tree)
	if writes || q.Locks || q.Call != nil || q.Uses(catalog.Local) || q.Effects.Has(catalog.UsesHome) || sql.Contains(q.Node, p.isOIDCast) {
		place = Home
	}
	t := p.task(Local, tree, Target{Place: place})
	// A write to local tables that waits behind create_distributed_table must be able to back out.
	if writes && len(tree.Relations) > 1 {
		p.plan.Atomic = true
	}
	p.lift(t, tree)
	return t
}

// isOIDCast reports whether n is a cast to regclass or the like, whose number clients expect to be the home node's.
func (p *planner) isOIDCast(n *pg.Node) bool { return strings.HasPrefix(p.castBase(n), "reg") }

// task returns the task that runs a tree as it stands.
func (p *planner) task(tier Tier, tree *bind.Tree, where Target) *Task {
	q := tree.Root
	t := &Task{Tier: tier, Target: where, Locks: q.Locks, Query: &Template{AsWritten: true}}
	t.Reads = slices.ContainsFunc(q.Tables, func(table *bind.Item) bool { return !isInput(table) })
	p.checkCalls(tree)
	t.Commits = q.Call != nil
	t.Writes = t.Commits || q.Effects.Has(catalog.Volatile) && q.Effects.Has(catalog.UsesHome) || hasWrites(tree)
	if (p.edited || q.Node != p.stmt.Tree) && p.err == nil {
		t.Query = p.generate(q.Node)
	}
	t.Moves = p.movedGroup(tree, tier)
	t.onlyInserts = onlyInserts(q)
	if where.Place == Owners {
		t.Missed = p.missedRows(tree)
	}
	if p.guard(t, tree); p.err == nil && t.Matches == nil && !t.byVersion && t.Writes && tier == Scatter {
		t.Acked = p.acked(cmp.Or(p.inParallel(tree), q.Node))
	}
	return t
}

func (p *planner) bind(node *pg.Node) *bind.Tree {
	tree, err := bind.Bind(node, names{p.env, p})
	if p.fail(err); err == nil {
		// A name can be referred to, or become part of a value, so it must outlast a rewrite of its expression.
		for _, u := range tree.Unnamed {
			u.Target.Name = u.Name
		}
	}
	return tree
}

// names adds the plan's inputs to the catalog.
type names struct {
	Env
	planner *planner
}

func (n names) Relation(schema, name string) (*catalog.Relation, error) {
	if (schema == inputSchema || schema == loanSchema) && len(n.planner.inputs)+len(n.planner.loans) == 0 {
		return nil, pgerr.New(pgerrcode.ReservedName, "the schema name %q is reserved", schema)
	}
	if schema == inputSchema {
		return n.planner.inputNamed(name).relation, nil
	}
	if schema == loanSchema {
		return n.planner.loanNamed(name).relation, nil
	}
	return n.Env.Relation(schema, name)
}

// Routine hides that a routine spans nodes while native is set, and keeps the planner's own helpers from counting as management functions.
func (n names) Routine(schema, name string) (*catalog.Routine, error) {
	r, err := n.Env.Routine(schema, name)
	if r != nil && schema == "sherd" && name == bind.TextOf {
		r = &catalog.Routine{Effects: catalog.Effects{Traits: catalog.Stable}, Readable: true, Spans: true}
	}
	if r != nil && r.Spans && n.planner.native {
		return &catalog.Routine{Effects: catalog.Effects{Traits: r.Traits & (catalog.Stable | catalog.Volatile)}, ReturnsSet: r.ReturnsSet}, err
	}
	if r != nil && n.planner.missesTime(r, schema, name) {
		spanning := *r
		spanning.Spans = true
		return &spanning, err
	}
	if r != nil && r.Builtin && (name == "current_schemas" || name == "current_schema") && n.Temporary() {
		atHome := *r
		atHome.Traits |= catalog.UsesHome // the other nodes have no schema for the session
		return &atHome, err
	}
	if r != nil && schema == "sherd" && n.planner.edited {
		helper := *r
		if name != "next_identity" && name != "pg_get_triggerdef" && name != "set_config" {
			helper.Effects = catalog.Effects{}
		}
		if name == "quoting_query" {
			helper.Traits = catalog.Stable | catalog.UsesHome
		}
		if name == "answer" && n.planner.writeCalls != nil {
			helper.Traits = catalog.Volatile // which keeps the stub where it stands
		}
		return &helper, err
	}
	return r, err
}

// summarize counts the plan's tasks, and names it after the most costly thing that it does.
func (p *planner) summarize() {
	plan := p.plan
	for _, t := range plan.Tasks() {
		plan.Tier, plan.Stages, plan.Writes = max(plan.Tier, t.Tier), plan.Stages+1, plan.Writes || t.changes() || t.Locks || plan.Procedure != nil
		plan.Ordered = plan.Ordered || t.Ordered
		if plan.Firing.confined { // it would look for the rows of the new key on the old node, so the guard must refuse
			t.Moves, plan.Cascades = nil, nil
		}
		if t.Reads {
			plan.Reads++
		}
		if t.Matches != nil {
			t.Lifted, plan.Overtakable = nil, plan.Overtakable || t.Overtakable
		}
	}
	if merges := plan.Stages == 2 && plan.Reads == 1 && !plan.Main.Reads; plan.Stages > 1 && !merges {
		plan.Tier = max(plan.Tier, Staged)
	}
}
