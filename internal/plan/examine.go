package plan

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// examine finds what the statement does besides reading and writing the tables
// that it names, and refuses what no tier could get right.
func (p *planner) examine(tree *bind.Tree) *bind.Tree {
	if slices.ContainsFunc(tree.Queries, func(q *bind.Query) bool {
		return q.Target != nil && slices.ContainsFunc(usedDefaults(q), p.spansNodes)
	}) {
		if tree = p.spellOutDefaults(tree, p.spansNodes); p.err != nil {
			return tree
		}
	}
	if tree = p.runGivenQueries(tree); p.err != nil {
		return tree
	}
	plan := p.plan
	tree = p.callNow(p.qualifyClocks(p.disambiguate(p.passDefaults(p.exposeOmittedTime(tree)))))
	p.examineAppended(tree)
	p.noteFootprints(tree)
	plan.Effects, plan.Relations = tree.Root.Effects, tree.Relations
	timed := UsesTime(p.stmt.Tree)
	for _, q := range tree.Queries {
		if q.Target != nil {
			timed = p.examineWrite(q) || timed
			p.noteOperations(q)
		}
	}
	timed = timed || slices.ContainsFunc(items(tree), isTimedView) || p.omitsTime(tree)
	plan.Firing.Timed, plan.Traits = plan.Firing.Timed || plan.Has(catalog.ReadsClock), plan.Traits&^(catalog.ReadsClock|catalog.WritesTables|catalog.Introspects)
	// Under a view or a rule, policies go by its owner.
	hasViews := slices.ContainsFunc(tree.Relations, func(r *catalog.Relation) bool { return r.View != "" || r.Rules })
	for _, r := range tree.Relations {
		if catalog.IsManagementView(r.Schema, r.Name) {
			plan.Traits |= catalog.Manages
		}
		if r.SQL() == "pg_catalog.pg_prepared_statements" {
			p.fail(pgerr.Unsupported("pg_prepared_statements would show a node's statements, not the session's"))
		}
		if plan.Add(catalog.SettingsOf(r.View)); !r.Exempt || hasViews {
			p.checkPolicies(r)
		}
	}
	if plan.Refusal != "" && p.nodes.Divided() {
		p.fail(Refuse(plan.Effects))
	}
	tree = p.countConflicts(tree)
	p.checkSettingOrder(tree)
	p.examineCalls(tree)
	plan.NodeTime, plan.PassesTime = (timed || plan.Firing.Timed) && !p.options.FixNow, plan.Firing.Timed && p.options.FixNow
	// Only the home node has the session's temporary views.
	for p.err == nil && p.expandViews(tree, func(view *bind.Item) bool { return isTemporary(view) && view.Sub.Uses(catalog.Distributed) }) {
		p.edited, tree = true, p.bind(tree.Root.Node)
	}
	if timed && p.options.FixNow && p.err == nil {
		tree = p.spellOutDefaults(p.exposeTimeDefaults(tree), p.timeDefault)
		for p.err == nil && p.expandViews(tree, func(item *bind.Item) bool {
			return isTimedView(item) && !p.needsOwner(tree, item) && expandError(tree, item) == nil
		}) {
			tree = p.bind(tree.Root.Node)
		}
	}
	return tree
}

// isTimedView reports whether item is a view that uses the time, or reads one that does.
func isTimedView(item *bind.Item) bool {
	if item.Relation == nil || item.Sub == nil {
		return false
	}
	return UsesTime(item.Sub.Node) || slices.ContainsFunc(item.Sub.Leaves(), isTimedView)
}

// Refuse returns the error for code whose effects have a Refusal.
func Refuse(effects catalog.Effects) error {
	return pgerr.Unsupported("%s", effects.Refusal).
		WithDetail("It would run on one node, and see or change only that node's part of the database.").
		WithHint("Send its statements from the application.")
}

// examineWrite reports whether a default that the write uses depends on the time.
func (p *planner) examineWrite(q *bind.Query) (timed bool) {
	for _, table := range tablesOf(q.Target) {
		r := table.Relation
		if r.Placement == catalog.Reference {
			p.plan.Traits |= catalog.WritesReference
			p.plan.Cascades = cmp.Or(p.plan.Cascades, p.cascadedGroup(q))
		}
		if r.Stranded != nil && p.needsStrandedKey(q, r) {
			p.fail(StrandedError(r))
		}
		cascades := q.Node.GetInsertStmt() == nil || q.Node.GetInsertStmt().OnConflictClause != nil
		if (r.Placement == catalog.Distributed || cascades) && p.nodes.Divided() {
			p.checkWriteCode(r)
		}
		if cascades && p.nodes.Divided() {
			p.checkSetOff(r, r.ActionCode)
		}
		p.checkTriggers(r)
	}
	p.checkHomebound(q)
	for _, c := range usedDefaults(q) {
		effects, err := p.env.Code(c.Default)
		p.fail(err)
		p.plan.Add(effects)
		if c.Sequence != "" {
			p.plan.Sequences = append(p.plan.Sequences, Value{Source: Constant, Text: c.Sequence})
		} else if effects.Has(catalog.UsesSequences) {
			p.anySequence = true
		}
		timed = timed || UsesTime(p.stored(c.Default))
	}
	return timed
}

// needsStrandedKey reports whether a write to r does more than remove the child's rows, or add the parent's or change their other columns.
func (p *planner) needsStrandedKey(q *bind.Query, r *catalog.Relation) bool {
	key := r.Stranded
	if key.IsChild {
		return q.Node.GetDeleteStmt() == nil
	}
	generated := slices.ContainsFunc(key.Columns, func(name string) bool { return r.Columns[r.Column(name)].Generated })
	return deletes(q) || assignsAny(q, key.Columns) ||
		updates(q) && (generated || r.Partitioned || p.setByTriggers(r, key.Columns...)&catalog.OnUpdate != 0)
}

// StrandedError refuses a write that a foreign key governs while no node can check it.
func StrandedError(r *catalog.Relation) error {
	return pgerr.Unsupported("cannot write %q while its foreign key %q links a distributed table to one that is not", r.Name, r.Stranded.Name).
		WithHint("Distribute %s with the table that it refers to, or drop the foreign key.", r.Stranded.Child)
}

// checkWriteCode refuses a write that would set off code in a distributed table, other than
// its triggers, which needs more than the node that the row is on.
func (p *planner) checkWriteCode(r *catalog.Relation) {
	sources := r.WriteCode
	if r.Placement != catalog.Distributed { // WriteCode lacks the triggers that checkTriggers judges
		sources = slices.DeleteFunc(slices.Clone(r.WorkerCode), func(source string) bool { return !slices.Contains(r.WriteCode, source) })
	} else if r.Rules {
		p.fail(pgerr.Unsupported("cannot write the distributed table %q, which has a rule", r.Name).WithHint("Drop the rule, and use a trigger."))
	}
	p.checkSetOff(r, sources)
}

func (p *planner) checkSetOff(r *catalog.Relation, sources []string) {
	for _, source := range sources {
		effects, err := p.env.Code(source)
		if p.fail(err); effects.Refusal != "" {
			p.fail(Refuse(effects))
		} else if effects.Has(catalog.UsesHome) {
			p.fail(pgerr.Unsupported("cannot write %q: %s would run on a worker and needs the home node", r.Name, source).
				WithHint("Checks and foreign keys' actions on a distributed table can read reference tables, but not use local tables or sequences."))
		}
	}
}

// examineCalls records the statement's own calls that change the session's state.
func (p *planner) examineCalls(tree *bind.Tree) {
	sql.Walk(p.stmt.Tree, func(n *pg.Node) bool {
		switch args := n.GetFuncCall().GetArgs(); tree.Builtin(n) {
		case "nextval", "setval":
			name, ok := p.plainValue(uncast(args[0]))
			p.plan.Sequences, p.anySequence = append(p.plan.Sequences, name), p.anySequence || !ok || name.Source == Param
		case "set_config":
			p.examineSetConfig(n.GetFuncCall())
		case "":
			if f := n.GetFuncCall(); f != nil {
				facts := tree.Inspect(n)
				if p.anySequence = p.anySequence || facts.Has(catalog.UsesSequences); facts.Has(catalog.Manages) {
					p.plan.Functions = append(p.plan.Functions, bind.OutputName(n))
				}
			}
		}
		return true
	})
	if p.anySequence || slices.ContainsFunc(tree.Relations, func(r *catalog.Relation) bool { return r.Triggers || r.Rules }) {
		p.plan.Sequences = nil
	}
}
