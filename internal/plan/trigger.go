package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/plpgsql"
	"sherd/internal/sql"
)

// Firing is what the coordinator must do for the triggers and routines that a statement sets off on the nodes.
type Firing struct {
	// Diverts says that nodes may report triggers for it to run.
	Diverts bool
	// Before holds the diverted triggers that run before the statement does.
	Before []Event
	// Timed says that code on the nodes uses the start time of the transaction.
	Timed bool
	// SetsKeys says that a trigger may give the rows of a COPY keys of other nodes.
	SetsKeys bool
	// Homebound is what the triggers do that make a COPY run on the home node, if there are any.
	Homebound *catalog.Effects
	// Movable says that the rows of a COPY may be written on one node and then moved to their own.
	Movable bool
	// confined says that a trigger or a policy uses other rows of its row's key.
	confined bool
}

// Event is a trigger that fires for INSERT, UPDATE, DELETE or TRUNCATE.
type Event struct {
	*catalog.Trigger
	Op string
	// Ran says that an earlier try of the statement has run it.
	Ran bool
}

var operations = map[string]catalog.TriggerType{
	"INSERT": catalog.OnInsert, "UPDATE": catalog.OnUpdate, "DELETE": catalog.OnDelete, "TRUNCATE": catalog.OnTruncate,
}

// checkTriggers refuses a write to r if one of its triggers would run on a node that lacks what it needs.
// It notes the others in the plan.
func (p *planner) checkTriggers(r *catalog.Relation) {
	f := &p.plan.Firing
	for _, t := range p.env.Triggers(r) {
		if f.Diverts = f.Diverts || t.Diverted && t.Is(catalog.OnWrite); t.Diverted {
			continue
		}
		effects, err := p.env.Code(t.Call)
		if p.fail(err); !p.runsOnNode(t, effects) && !p.isHomebound(t, effects) {
			p.fail(p.cannotFire(t, effects, fmt.Sprintf("Begin search_path with %q, or create the trigger again, for Sherd to choose where it runs.", t.Schema)))
		}
		f.Timed, f.confined = f.Timed || effects.Has(catalog.ReadsClock), f.confined || effects.Refusal != ""
	}
}

// noteBefore adds the diverted statement triggers that come before an operation on r, which assigns columns.
func (p *planner) noteBefore(r *catalog.Relation, op string, columns []string) {
	for _, t := range p.env.Triggers(r) {
		event := Event{Trigger: t, Op: op}
		if t.Diverted && t.Is(catalog.Before) && !t.Is(catalog.ForEachRow) && t.Is(operations[op]) && t.Schema == r.Schema && t.Table == r.Name && !slices.Contains(p.plan.Firing.Before, event) &&
			(op != "UPDATE" || len(t.Columns) == 0 || slices.ContainsFunc(t.Columns, func(c string) bool { return slices.Contains(columns, c) })) {
			p.plan.Firing.Before = append(p.plan.Firing.Before, event)
		}
	}
}

// noteOperations is noteBefore for each operation of a write, in the order in which PostgreSQL fires their triggers.
func (p *planner) noteOperations(q *bind.Query) {
	var assigned []string
	for _, n := range slices.Concat(assignments(q)...) {
		assigned = append(assigned, n.GetResTarget().Name)
	}
	table, assigned := firedOn(q.Target, assigned)
	if inserts(q) {
		p.noteBefore(table, "INSERT", nil)
	}
	if assigned != nil {
		p.noteBefore(table, "UPDATE", assigned)
	}
	if deletes(q) {
		p.noteBefore(table, "DELETE", nil)
	}
}

// firedOn returns the relation whose triggers a write fires, and its names for some of the target's columns.
func firedOn(target *bind.Item, columns []string) (*catalog.Relation, []string) {
	view := target.Relation
	if target.Sub == nil || view.Triggers || view.Rules || len(target.Sub.From) != 1 || target.Sub.From[0].Relation == nil {
		return view, columns
	}
	var below []string
	for i, o := range target.Sub.Outputs {
		if c := o.Var.Definition(); c != nil && slices.Contains(columns, view.Columns[i].Name) {
			below = append(below, c.Name)
		}
	}
	return firedOn(target.Sub.From[0], below)
}

// runsOnNode reports whether a trigger whose function has these effects is right on the node that fires it.
func (p *planner) runsOnNode(t *catalog.Trigger, effects catalog.Effects) bool {
	switch {
	case !t.Distributed:
		return effects.Refusal == "" && (!t.Is(catalog.OnTruncate) || !effects.Has(catalog.WritesReference))
	case !t.Is(catalog.ForEachRow):
		return false
	case effects.Refusal == "":
		return !effects.Has(catalog.UsesHome)
	}
	// Triggers that set each other off keep to one key if each does.
	name := [3]string{t.Schema, t.Table, t.Name}
	if _, known := p.staying[name]; !known {
		p.staying[name] = true
		p.staying[name] = p.staysWithRow(t)
	}
	return p.staying[name]
}

// rowTrigger returns the parts of a row trigger of a distributed table. The body is nil for any other, and if it cannot be read.
func (p *planner) rowTrigger(t *catalog.Trigger) (*catalog.Relation, *catalog.Function, *plpgsql.Body) {
	table, err := p.env.Relation(t.Schema, t.Table)
	p.fail(err)
	f, err := p.env.TriggerFunction(t)
	if p.fail(err); !t.Distributed || !t.Is(catalog.ForEachRow) || table == nil || f == nil || !f.Readable() {
		return nil, nil, nil
	}
	body, _, err := plpgsql.ParseFunction(f)
	if err != nil {
		return nil, nil, nil
	}
	return table, f, body
}

// staysWithRow reports whether a row trigger needs no rows but those of its row's key.
func (p *planner) staysWithRow(t *catalog.Trigger) bool {
	table, f, body := p.rowTrigger(t)
	if body == nil {
		return false
	}
	key := table.Columns[table.Key].Name
	isKey := func(r plpgsql.Ref) bool {
		return r.Var != nil && r.Var.IsTriggerRow() && r.Field == key && !r.Var.Assigned && !slices.Contains(r.Var.Fields, key)
	}
	c := p.confineBody(f, body, table, func(r plpgsql.Ref) *pg.Node {
		if isKey(r) || r.Field == "" && keeps(r.Var.Type, table.KeyType()) && onlyCopies(r.Var, isKey) {
			return pg.MakeParamRefNode(1, -1)
		}
		return nil
	})
	if c != nil {
		p.plan.Firing.Timed = p.plan.Firing.Timed || c.timed
	}
	return c != nil && !slices.ContainsFunc(c.keys, func(k confinedKey) bool {
		return k.group != table.Group || k.expr != nil && (k.array || !sameHash(k.typ, table.KeyType()) ||
			sql.Contains(k.expr, func(n *pg.Node) bool { return n.GetParamRef() == nil && n.GetCoalesceExpr() == nil }))
	})
}

// keeps reports whether a variable of the declared type surely holds any key of type t unchanged.
func keeps(declared plpgsql.Type, t catalog.Type) bool {
	name := strings.ToLower(strings.TrimSpace(declared.SQL))
	if sameHash(t, int8Type) {
		return !declared.Array && slices.Contains([]string{"int", "integer", "bigint", "int4", "int8"}, name)
	}
	return !declared.Array && name == t.Bare && (t.Base == pgtype.TextOID || t.Base == pgtype.UUIDOID)
}

// onlyCopies reports whether all that is ever stored to v is variables which pass a test, or the COALESCE of such.
func onlyCopies(v *plpgsql.Var, test func(plpgsql.Ref) bool) bool {
	sources := v.AllSources()
	return len(sources) > 0 && v.Collation == "" && !slices.ContainsFunc(sources, func(source plpgsql.Source) bool {
		if source.Value == nil || source.Each {
			return true
		}
		stmt, _ := source.Value.Parse()
		targets := stmt.GetSelectStmt().GetTargetList()
		if len(targets) != 1 || len(stmt.GetSelectStmt().FromClause) > 0 {
			return true
		}
		values := []*pg.Node{targets[0].GetResTarget().Val}
		if either := values[0].GetCoalesceExpr(); either != nil {
			values = either.Args
		}
		return slices.ContainsFunc(values, func(n *pg.Node) bool { return !test(source.Value.Variable(n)) })
	})
}

// Copying checks what a COPY into r sets off.
func Copying(r *catalog.Relation, schema catalog.Schema) (Firing, error) {
	p := newPlanner(Statement{}, schema.Map, catalogOnly{schema}, Options{})
	if r.Placement == catalog.Distributed && schema.Map.Divided() {
		p.checkWriteCode(r)
	}
	p.checkTriggers(r)
	p.noteBefore(r, "INSERT", nil)
	f := &p.plan.Firing
	effects, homebound := p.homebound(r)
	setsKeys := p.keySetting(r)&catalog.OnInsert != 0
	if setsKeys || homebound != nil {
		p.checkPolicies(r)
	}
	if f.SetsKeys = setsKeys && !f.confined && len(r.Group.Nodes) > 1; homebound != nil {
		if f.Homebound = &effects; f.confined {
			p.fail(confinedAtHome(homebound))
		}
	}
	f.Movable = p.err == nil && p.policyError(r) == nil && !f.confined && r.Columnar == nil && !r.Appended()
	return *f, p.err
}

// Truncating returns what a TRUNCATE of tables sets off. Through foreign keys and partitions, that can be any trigger.
func Truncating(tables []*catalog.Relation, schema catalog.Schema) Firing {
	p := newPlanner(Statement{}, schema.Map, catalogOnly{schema}, Options{})
	for _, r := range tables {
		p.noteBefore(r, "TRUNCATE", nil)
	}
	return Firing{Diverts: true, Before: p.plan.Firing.Before}
}

// catalogOnly is the Env of an analysis that has no statement to run.
type catalogOnly struct{ catalog.Schema }

func (catalogOnly) Role() string { return "" }

func (catalogOnly) Columns(*Template, bool) ([]catalog.Column, error) {
	return nil, errors.ErrUnsupported
}

func (catalogOnly) Estimate(*Template, *catalog.Node) (float64, error) {
	return 0, errors.ErrUnsupported
}
