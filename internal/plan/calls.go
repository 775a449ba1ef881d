package plan

import (
	"maps"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// A call that no one node can make counts as needing the home node, so the other tiers leave
// it in a query that reads only inputs. There a stub takes its place (stub.go). The query
// runs until its stubs have said which calls it makes, the coordinator makes them, and it
// runs again with their results. So PostgreSQL decides which calls are made, and in what order.

// Calls are the stubs of a task.
type Calls struct {
	Sites []*Call
	// Ordered says that some are volatile. Then each is made as often as the query makes it.
	Ordered bool
	// Independent says that no call's result can change which others are made.
	Independent bool
	// Live says that the task reads tables, and not only inputs.
	Live bool
}

// Call is a routine for one choice of types, or else a volatile Expression, which must not run twice.
type Call struct {
	Function *catalog.Function
	// Args holds the type of each of the function's arguments.
	Args []catalog.Type
	// Fields holds, by their places in Args, the fields of the anonymous records.
	Fields map[int][]catalog.Column
	// Results is one value, or if Record is set the fields of a record.
	Results []catalog.Column
	Record  bool
	// Collation is that of the arguments, as SQL, unless it is the default.
	Collation string

	Expression *Template
}

// Equal reports whether both are calls of one routine, with the same types.
func (c *Call) Equal(other *Call) bool {
	return c.Function != nil && c.Function == other.Function && c.Collation == other.Collation &&
		slices.Equal(c.Args, other.Args) && slices.Equal(c.Results, other.Results) && maps.EqualFunc(c.Fields, other.Fields, slices.Equal)
}

// Anonymous reports whether the call returns records whose fields only its run will tell.
func (c *Call) Anonymous() bool {
	return c.Function != nil && !c.Record && len(c.Results) == 1 && c.Results[0].Type.OID == pgtype.RecordOID
}

// changes reports whether running t may change what a later task reads.
func (t *Task) changes() bool { return t.Writes || t.Calls != nil && t.Calls.Ordered }

func interprets(tree *bind.Tree, nodes ...*pg.Node) bool {
	return slices.ContainsFunc(nodes, func(n *pg.Node) bool { return tree.Inspect(n).Has(catalog.Interpreted) })
}

// exposeCalls brings the calls in views into the statement's own text, and makes a subquery of
// each that has one value throughout. That is computed once, and leaves the rest free to scatter.
func (p *planner) exposeCalls(tree *bind.Tree) *bind.Tree {
	p.edited = true
	for p.err == nil && p.expandViews(tree, func(view *bind.Item) bool { return view.Sub.Effects.Has(catalog.Interpreted) }) {
		tree = p.passDefaults(p.bind(tree.Root.Node))
	}
	if p.err != nil || len(tree.Root.Tables) == 0 {
		return tree
	}
	var hoisted []*pg.Node
	for _, site := range tree.Sites {
		facts := tree.Inspect(site.Node)
		if facts.Closed() && !facts.Has(catalog.Volatile) && fromItem(site) == nil && !p.resolve(tree, site).Returns.Pseudo &&
			!slices.ContainsFunc(hoisted, func(outer *pg.Node) bool { return holds(outer, site.Node) }) {
			hoisted = append(hoisted, site.Node)
		}
	}
	for _, n := range hoisted {
		n.Node = scalar(newSelect([]*pg.Node{target("", &pg.Node{Node: n.Node})})).Node
	}
	return p.bind(tree.Root.Node)
}

// fromItem returns the FROM item that a call is, or nil.
func fromItem(site bind.Site) *bind.Item {
	leaves := site.Query.Leaves()
	i := slices.IndexFunc(leaves, func(item *bind.Item) bool {
		functions := item.Node.GetRangeFunction().GetFunctions()
		return slices.ContainsFunc(functions, func(f *pg.Node) bool { return f.GetList().Items[0] == site.Node })
	})
	if i < 0 {
		return nil
	}
	return leaves[i]
}

// returnCalls plans a write whose RETURNING has calls as a query over the rows that it returns.
func (p *planner) returnCalls(tree *bind.Tree) *Task {
	q := tree.Root
	list, verb := returning(q)
	if q.Unclear {
		p.fail(pgerr.Unsupported("cannot call a routine across nodes in this RETURNING list").WithHint("Name each column."))
		return &Task{}
	}
	*list = nil
	var outputs []*pg.Node
	for _, o := range q.Outputs {
		outputs = append(outputs, target(o.Name, bind.Rewrite(o.Expr, func(n *pg.Node) *pg.Node {
			v := tree.Var(n)
			if arg := castToRegclass(n); arg != nil && isTableOID(tree, arg) { // only the node can name it
				v = tree.Var(arg)
			}
			if (v.Item == nil || v.Item.Query != q) && n.GetMergeSupportFunc() == nil {
				return nil
			}
			*list = append(*list, named(len(*list), expr("coalesce($1)", n)))
			return shippedColumn(len(*list) - 1)
		})))
	}
	*list = append(*list, named(len(*list), expr("true")))
	if q.Node == p.stmt.Tree {
		p.plan.Verb = verb
	}
	rows := p.input(q.Node, nil, nil, 0)
	p.plan.Before = append(p.plan.Before, rows)
	return p.statement(selectNode(newSelect(outputs, rows.from(rowsAlias))))
}

func returnsCalls(tree *bind.Tree) bool {
	return tree.Root.Target != nil && slices.ContainsFunc(tree.Root.Outputs, func(o bind.Output) bool { return interprets(tree, o.Expr) })
}

// calling plans a statement that has such calls, and needs no distributed table.
func (p *planner) calling(tree *bind.Tree) *Task {
	if slices.ContainsFunc(tree.Queries, func(level *bind.Query) bool { return level.Target != nil && level != tree.Root }) {
		if tree = p.normalize(tree); p.err != nil || !tree.Root.Effects.Has(catalog.Interpreted) {
			return p.local(tree)
		}
	}
	switch {
	case tree.Root.Call != nil:
		return p.procedure(tree)
	case tree.Root.Target != nil:
		return p.writeCalling(tree)
	}
	// Each run of the query must see the same rows.
	var tables []obstacle
	for _, item := range items(tree) {
		if item.Relation != nil && !isInput(item) {
			tables = append(tables, obstacle{item: item})
		}
	}
	if tree = p.stage(tree, tables); p.err != nil {
		return &Task{}
	}
	answers := p.marker(answersHole).GetParamRef().Number
	if sql.Contains(tree.Root.Node, func(n *pg.Node) bool { return n.GetParamRef().GetNumber() == answers }) {
		p.fail(misplacedCall()) // one of stubWrite's has come here
		return &Task{}
	}
	calls := p.stub(tree, tree.Sites, tree.Root.Node)
	p.native = true
	defer func() { p.native = false }()
	t := p.local(p.bind(tree.Root.Node))
	t.Calls = calls
	return t
}

// writeCalling has a query make the calls of a write to a local or a reference table.
func (p *planner) writeCalling(tree *bind.Tree) *Task {
	q := tree.Root
	insert := q.Node.GetInsertStmt()
	switch {
	case insert != nil && !interprets(tree, insert.OnConflictClause.GetTargetList()...) && !interprets(tree, insert.OnConflictClause.GetWhereClause()):
		if tree = p.normalize(tree); tree.Sites != nil {
			p.standAlone(tree, newInsertion(tree.Root))
			insert.SelectStmt = selectNode(newSelect(star(), p.input(insert.SelectStmt, nil, nil, 0).from(rowsAlias)))
		}
		return p.statement(q.Node)
	case q.Node.GetMergeStmt() != nil && !interprets(tree, rowClauses(q)...) && q.From[1].Kind != bind.Join:
		if tree = p.normalize(tree); p.err == nil {
			tree = p.stage(tree, []obstacle{{item: tree.Root.From[1], query: tree.Root.From[1].Sub}})
		}
		if p.err != nil || tree.Sites == nil {
			return p.local(tree)
		}
	case insert == nil && q.Node.GetMergeStmt() == nil && q.Target.Sub == nil:
		return p.writeByIdentity(p.normalize(tree), q.Target.Relation)
	}
	p.fail(pgerr.Unsupported("cannot call a routine across nodes in this part of a write to %q", q.Target.Name).
		WithHint("Call it in the statement's source, or in a statement of its own."))
	return &Task{}
}

// procedure plans a CALL that the coordinator makes. Its task computes the arguments.
func (p *planner) procedure(tree *bind.Tree) *Task {
	call, args := p.describeCall(tree, bind.Site{Node: tree.Root.Call, Query: tree.Root})
	if call == nil {
		p.fail(pgerr.Unsupported("cannot pass the result of a routine that spans nodes to this procedure"))
		return &Task{}
	}
	var targets []*pg.Node
	for i, arg := range args {
		targets = append(targets, named(i, arg))
	}
	p.plan.Procedure = call
	return p.statement(selectNode(sql.Clone(newSelect(targets))))
}

// checkCalls makes sure that no tier has left a call to a node that it was not delegated to.
func (p *planner) checkCalls(tree *bind.Tree) {
	if slices.ContainsFunc(tree.Sites, func(site bind.Site) bool { return site.Query.View != nil || holds(tree.Root.Node, site.Node) }) {
		p.fail(misplacedCall())
	}
}

func misplacedCall() error {
	return pgerr.Unsupported("cannot call a routine across nodes in this position").WithHint("Call it in a statement of its own.")
}
