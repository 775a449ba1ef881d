package plan

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/plpgsql"
	"sherd/internal/sql"
)

// confinement says that a routine needs no rows but those of some keys, which its arguments
// decide. It can then run whole on their node. The analysis is that of routing, with each
// argument that the body never assigns as a parameter, and likewise each variable that only copies them (copies.go).
type confinement struct {
	keys      []confinedKey
	relations []*catalog.Relation
	// writes includes locking rows. timed says that it uses the start time of its transaction.
	writes, timed bool
}

// merge takes in all of other but its keys.
func (c *confinement) merge(other *confinement) {
	c.relations, c.writes, c.timed = append(c.relations, other.relations...), c.writes || other.writes, c.timed || other.timed
}

// confinedKey is an expression in which $1 is the routine's first argument, and so on.
type confinedKey struct {
	keyExpr
	group *catalog.Group
	typ   catalog.Type
}

// confine returns nil if f may need more than that.
func (p *planner) confine(f *catalog.Function) *confinement {
	if c, known := p.confined[f]; known || !f.Readable() || strings.HasPrefix(f.Schema, "pg_temp") {
		return c
	}
	p.confined[f] = nil // which ends a recursion
	body, args, err := plpgsql.ParseFunction(f)
	if err != nil {
		return nil
	}
	p.confined[f] = p.confineBody(f, body, nil, func(r plpgsql.Ref) *pg.Node {
		if slot := r.Var.Slot; slot < len(args) && r.Field == "" && f.Args[args[slot]].IsInput() && !f.Args[args[slot]].Type.Pseudo && !r.Var.Assigned && r.Var.Fields == nil {
			return pg.MakeParamRefNode(int32(args[slot]+1), -1)
		}
		return nil
	})
	return p.confined[f]
}

// confineBody analyses a body. given returns the parameter that a variable stands for, or nil.
// The variables of a trigger's rows have the columns of its table.
func (p *planner) confineBody(f *catalog.Function, body *plpgsql.Body, table *catalog.Relation, given func(plpgsql.Ref) *pg.Node) *confinement {
	a := p.newConfiner(f, table, given)
	ok := a.depth <= maxConfined && holdsOfBody(func() bool {
		a.findOutputs(body)
		return !body.Dynamic && !body.Transactional && !slices.ContainsFunc(body.Vars, a.needsMore) && !slices.ContainsFunc(body.SQL, a.spans)
	})
	// A cursor stays on its node, where no caller could read it.
	if !ok || a.err != nil || slices.ContainsFunc(body.Opened, func(v *plpgsql.Var) bool { return v.Type.SQL == "" || v.Default != nil || slices.Contains(a.used, v) }) {
		return nil
	}
	return &a.confinement
}

func (p *planner) newConfiner(f *catalog.Function, table *catalog.Relation, given func(plpgsql.Ref) *pg.Node) *confiner {
	a := &confiner{function: f, given: given, table: table, settings: len(f.Config) > 0}
	a.planner = newPlanner(Statement{}, p.nodes, onPath(p.env, f.Config), Options{})
	if a.staying, a.policed, a.depth = p.staying, p.policed, p.depth+1; a.env == p.env {
		a.confined = p.confined
	}
	return a
}

// holdsOfBody returns false if test panics. The planner takes statements for valid, and
// PostgreSQL checks a routine's only when it reaches them.
func holdsOfBody(test func() bool) (holds bool) {
	defer func() { holds = recover() == nil && holds }()
	return test()
}

// maxConfined bounds the nesting of the routines that are analysed.
const maxConfined = 16

// confiner is the plpgsql.Linker of that analysis. Its planner only checks, and its failures are not the statement's.
type confiner struct {
	*planner
	confinement
	function *catalog.Function
	given    func(plpgsql.Ref) *pg.Node
	table    *catalog.Relation
	// settings says that the routine has its own, under which a key might differ from the caller's.
	settings bool
	used     []*plpgsql.Var
	// outputs are the variables that a CALL stores to.
	outputs []*plpgsql.Var
	choices []*choice
}

type confinerLinker struct {
	Env
	*confiner
}

func (a confinerLinker) Value(r plpgsql.Ref) (*pg.Node, error) {
	if a.used = append(a.used, r.Var); r.Field == unknownFields {
		return nil, pgerr.Unsupported("the fields of %q are not known", r.Var.Name)
	}
	if !slices.Contains(a.outputs, r.Var) {
		if n := a.given(r); n != nil {
			return n, nil
		}
		if n := a.copied(r); n != nil {
			return n, nil
		}
	}
	return bind.ColumnRef(unknownVariable, "value"), nil
}

const unknownVariable = "sherd variable"

// findOutputs fills in a.outputs.
func (a *confiner) findOutputs(body *plpgsql.Body) {
	for _, s := range body.SQL {
		stmt, _ := s.Parse() // spans finds the error again
		if stmt.GetCallStmt() == nil {
			continue
		}
		for _, o := range a.overloads(stmt.GetCallStmt().Funccall, true) {
			for i, arg := range o.Args {
				if arg.IsOutput() && o.given[i] != nil {
					a.outputs = append(a.outputs, s.Variable(o.given[i][0]).Var)
				}
			}
		}
	}
}

const unknownFields = "?"

func (a confinerLinker) Fields(v *plpgsql.Var) ([]string, bool) {
	if a.table != nil && v.IsTriggerRow() {
		return catalog.ColumnNames(a.table.Columns), true
	}
	return []string{unknownFields}, true
}

// needsMore reports whether the checks of a variable's type do.
func (a *confiner) needsMore(v *plpgsql.Var) bool {
	effects, err := a.env.Code(v.Type.SQL)
	return err != nil || effects.Refusal != "" || effects.Has(catalog.UsesHome)
}

// spans reports whether a statement may need rows of other keys than it adds to a.keys.
func (a *confiner) spans(s *plpgsql.SQL) bool {
	stmt, err := a.link(s)
	if err != nil || stmt.GetCallStmt() == nil && !isAnalysable(stmt) {
		return true
	}
	tree := a.bind(stmt)
	if a.err != nil || slices.ContainsFunc(tree.Sites, func(site bind.Site) bool { return a.callSpans(tree, site) }) {
		return true
	}
	a.native = true
	tree, a.native = a.bind(stmt), false
	q := tree.Root
	if q.Effects.Refusal != "" || q.Effects.Has(catalog.UsesHome) || q.Uses(catalog.Local) || slices.ContainsFunc(q.Tables, isColumnar) || usesSequenceState(stmt) ||
		slices.ContainsFunc(tree.Queries, func(level *bind.Query) bool { return level.Target != nil && a.writeSpans(tree, level) }) {
		return true
	}
	for _, r := range tree.Relations {
		a.checkPolicies(r)
	}
	a.relations, a.writes, a.timed = append(a.relations, tree.Relations...), a.writes || q.Locks, a.timed || UsesTime(stmt) || q.Effects.Has(catalog.ReadsClock) || a.plan.Firing.Timed
	pins := findPins(tree, q, nil, nil)
	return slices.ContainsFunc(q.Tables, func(table *bind.Item) bool {
		if table.Placement() != catalog.Distributed {
			return false
		}
		if table.Relation.Keyless() && !table.Relation.Appended() {
			a.keys = append(a.keys, confinedKey{group: table.Relation.Group})
			return false
		}
		pinned, ok := pins.column(table.Key())
		return !ok || slices.ContainsFunc(pinned.values, func(e keyExpr) bool { return !a.add(confinedKey{e, table.Relation.Group, pinned.typ}) })
	})
}

// isAnalysable reports whether the analysis of a body knows this kind of statement. It does not know MERGE or SELECT INTO.
func isAnalysable(stmt *pg.Node) bool {
	return stmt.GetSelectStmt() != nil && stmt.GetSelectStmt().IntoClause == nil ||
		stmt.GetInsertStmt() != nil || stmt.GetUpdateStmt() != nil || stmt.GetDeleteStmt() != nil
}

// add reports whether the key has the same value for the caller.
func (a *confiner) add(key confinedKey) bool {
	if key.expr != nil && sql.Contains(key.expr, a.isChoice) {
		values := a.possible(key.keyExpr, key.typ)
		return values != nil && !slices.ContainsFunc(values, func(e keyExpr) bool { return !a.add(confinedKey{e, key.group, key.typ}) })
	}
	if key.expr != nil && (!a.standsAlone(key.expr) || a.settings && sql.Contains(key.expr, isComputed)) {
		return false
	}
	if !slices.ContainsFunc(a.keys, func(k confinedKey) bool {
		return k.group == key.group && k.typ == key.typ && k.array == key.array && (k.expr == key.expr || k.expr != nil && sql.Equal(k.expr, key.expr))
	}) {
		a.keys = append(a.keys, key)
	}
	return true
}

// standsAlone is isKeyConstant for an expression that has been put together from several trees.
func (p *planner) standsAlone(key *pg.Node) bool {
	alone := p.bind(selectNode(newSelect([]*pg.Node{target("", key)})))
	return p.err == nil && isKeyConstant(alone, key) && !alone.Root.Effects.Has(catalog.UsesHome)
}

func isComputed(n *pg.Node) bool { return n.GetFuncCall() != nil || n.GetSqlvalueFunction() != nil }

func (a *confiner) writeSpans(tree *bind.Tree, q *bind.Query) bool {
	table, _ := written(q.Target)
	a.writes, a.timed = true, a.examineWrite(q) || a.timed
	return table.Placement != catalog.Distributed || a.plan.Firing.Diverts || changesKey(tree, q) || a.keyEvents(q) != 0 || a.insertsAtHome(q) ||
		slices.ContainsFunc(usedDefaults(q), a.homeDefault)
}

func (a *confiner) callSpans(tree *bind.Tree, site bind.Site) bool {
	found := a.overloads(site.Node.GetFuncCall(), site.Node == tree.Root.Call)
	return len(found) == 0 || slices.ContainsFunc(found, func(o overload) bool {
		inner, defaults := a.confine(o.Function), a.omitted(o)
		if inner == nil || defaults.Has(catalog.UsesHome) {
			return true
		}
		a.confinement.merge(inner)
		a.timed = a.timed || defaults.Has(catalog.ReadsClock)
		return slices.ContainsFunc(inner.keys, func(key confinedKey) bool { return o.recollates(tree, key.typ) || !a.add(a.passed(o, key)) })
	})
}

// passed returns a key of a routine in terms of a call's arguments.
func (p *planner) passed(o overload, key confinedKey) confinedKey {
	args := make([]*pg.Node, len(o.Args))
	for i, a := range o.Args {
		args[i] = p.argument(o, i, a.Type)
	}
	key.expr = bind.Substitute(key.expr, args)
	return key
}
