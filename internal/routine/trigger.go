package routine

import (
	"bytes"
	"cmp"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/exec"
	"sherd/internal/pgerr"
	"sherd/internal/plan"
	"sherd/internal/sql"
)

// Fire runs the function of a diverted trigger.
func (in *Interpreter) Fire(fired exec.Fired) error {
	view, err := in.runner.View()
	if err != nil {
		return err
	}
	fn, err := view.TriggerFunction(fired.Trigger)
	if err != nil {
		return err
	}
	table, err := view.Relation(fired.Schema, fired.Table)
	if err != nil {
		return err
	}
	if fn == nil || table == nil {
		return catalog.Stale(fired.Table)
	}
	p, err := in.program(&plan.Call{Function: fn})
	if err != nil {
		return err
	}
	return in.invoke(p, nil, func(f *frame) error {
		if err := f.provideTrigger(&fired, table); err != nil {
			return err
		}
		if _, err := f.statement(f.body.Block); err != nil {
			return err
		}
		return f.finish()
	})
}

// provideTrigger sets the variables of plpgsql.TriggerVariables.
func (f *frame) provideTrigger(fired *exec.Fired, table *catalog.Relation) error {
	row := fired.Is(catalog.ForEachRow)
	text := func(oid uint32, text string) value { return plain(oid, f.textValue(text).data) }
	args := text(pgtype.TextArrayOID, fired.Args)
	if fired.Count == 0 {
		args.data = nil
	}
	values := []value{
		{oid: pgtype.RecordOID}, {oid: pgtype.RecordOID}, text(pgtype.NameOID, fired.Name),
		f.textValue(map[bool]string{true: "BEFORE", false: "AFTER"}[fired.Is(catalog.Before)]), f.textValue(map[bool]string{true: "ROW", false: "STATEMENT"}[row]),
		f.textValue(fired.Op), integer(pgtype.OIDOID, int64(table.OID)),
		text(pgtype.NameOID, fired.Table), text(pgtype.NameOID, fired.Table), text(pgtype.NameOID, fired.Schema),
		integer(pgtype.Int4OID, int64(fired.Count)), args,
	}
	f.fired, f.table = fired, table
	if err := f.provide(nil); err != nil {
		return err
	}
	rowType, err := f.builtin(fired.RowType)
	for slot := 0; err == nil && slot < len(values); slot++ {
		f.values[slot] = values[slot]
		f.kinds[slot], err = f.builtin(values[slot].oid)
	}
	if err != nil {
		return err
	}
	f.rowShape = rowType.shape
	for slot, texts := range [][]string{fired.New, fired.Old} {
		if f.values[slot].oid = fired.RowType; row && texts != nil && err == nil {
			f.values[slot], err = f.expand(text(fired.RowType, texts[0]), nil)
		}
	}
	return err
}

// checkLetsThrough fails if a trigger's result would have kept its row from being written as it has been.
func (f *frame) checkLetsThrough(result value) error {
	if !f.fired.Is(catalog.Before) || !f.fired.Is(catalog.ForEachRow) {
		return nil
	}
	given, err := f.portable(f.values[0])
	if err != nil {
		return err
	}
	returned, err := f.portable(result)
	if err != nil || returned != nil && (given == nil || bytes.Equal(returned, given)) {
		return err
	}
	return pgerr.Unsupported("%s spans nodes, and cannot skip or replace a row", f.fired.Trigger).
		WithHint("Do that in a trigger of its own.")
}

// transition returns the rows of the transition table of this name, and whether there is one.
func (f *frame) transition(schema, name string) ([]string, bool) {
	switch {
	case f.fired == nil || schema != "":
		return nil, false
	case name == f.fired.OldTable:
		return f.fired.Old, true
	}
	return f.fired.New, name == f.fired.NewTable
}

// Relation has a transition table bound as the trigger's own table, whose columns it has.
func (k *linker) Relation(schema, name string) (*catalog.Relation, error) {
	if _, is := k.frame.transition(schema, name); is {
		return k.frame.table, nil
	}
	return k.Schema.Relation(schema, name)
}

// fillTransitions writes the rows of the transition tables into a statement, and reports whether it has any.
func (f *frame) fillTransitions(stmt *pg.Node) (found bool, err error) {
	if f.fired == nil || f.fired.OldTable+f.fired.NewTable == "" {
		return false, nil
	}
	sql.Walk(stmt, func(n *pg.Node) bool {
		table := n.GetRangeVar()
		if table == nil || err != nil {
			return true
		}
		rows, is := f.transition(table.Schemaname, table.Relname)
		if !is {
			return true
		}
		var query *pg.Node
		query, err = bind.ParseFragment("SELECT * FROM pg_catalog.unnest(" + sql.QuoteLiteral(catalog.ArrayLiteral(rows)) + "::" + f.table.SQL() + "[])")
		alias := cmp.Or(table.Alias, &pg.Alias{Aliasname: table.Relname})
		n.Node, found = &pg.Node_RangeSubselect{RangeSubselect: &pg.RangeSubselect{Subquery: query, Alias: alias}}, true
		return false
	})
	return found, err
}
