package exec

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"

	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/plan"
	"sherd/internal/spool"
)

// Fired is a diverted trigger that the coordinator is to run.
type Fired struct {
	plan.Event
	// Old and New hold the text of a row trigger's rows, or of those of the transition tables.
	Old, New []string
}

// Preceded lists the BEFORE statement triggers that have run for a statement. It may yet start again, with another plan.
type Preceded []plan.Event

// Add notes those of f, and returns f with the ones marked that have run before.
func (p *Preceded) Add(f plan.Firing) plan.Firing {
	f.Before = slices.Clone(f.Before)
	earlier := *p
	for i, event := range f.Before {
		f.Before[i].Ran = slices.ContainsFunc(earlier, func(done plan.Event) bool { return done.Op == event.Op && done.Definition == event.Definition })
	}
	*p = append(earlier, f.Before...)
	return f
}

// report is what pg_toast.sherd_divert says.
type report struct {
	Schema, Table, Name, Op string
	Old, New                *string
}

var reportField = []byte("\x00CSH003\x00")

// Hears takes a notice from a node if it reports a trigger. Notices come one at a time.
func (r *Runner) Hears(notice []byte) bool {
	if r.reports == nil || !bytes.Contains(notice, reportField) {
		return false
	}
	_ = r.reports.Add(notice) // the failure sticks
	return true
}

// Firing calls write, which sends a statement to the nodes, and runs the triggers that they leave to the coordinator.
// With passTime, the nodes' routines get the transaction's start time.
func (r *Runner) Firing(f plan.Firing, passTime bool, write func() error) error {
	if passTime {
		if err := r.clock.fix(r.Txn); err != nil {
			return err
		}
		defer r.clock.pass(r.Txn)()
	}
	if !f.Diverts {
		return write()
	}
	r.Txn.Begin()
	for _, event := range f.Before {
		if event.Ran {
			continue
		}
		if err := r.fire(Fired{Event: event}); err != nil {
			return err
		}
	}
	heard, outer := spool.NewRows(), r.reports
	defer heard.Close()
	r.reports = heard
	restore := r.Txn.Also("sherd.listening", "on")
	err := write()
	if restore(); err != nil {
		r.Txn.Quiesce()
	}
	if r.reports = outer; err != nil {
		return err
	}
	return r.fireAfter(heard, f.Before)
}

func (r *Runner) fire(fired Fired) error {
	if role, _ := r.Txn.Settings.Get("session_replication_role"); fired.Is(catalog.Before) && fired.Enabled != "A" && (fired.Enabled == "R") != (role == "replica") {
		return nil
	}
	r.current.answered = true // what it does cannot be done again
	return r.nested(func() error { return r.Fire(fired) })
}

// fireAfter runs the row triggers in the order reported, and then each statement trigger once.
func (r *Runner) fireAfter(heard *spool.Rows, before []plan.Event) error {
	view, err := r.View()
	var statements []Fired
	for err == nil && heard.Unread() > 0 {
		var fired Fired
		if fired, err = r.nextReport(heard, view.Schema); err != nil {
			break
		}
		same := func(event plan.Event) bool { return event.Op == fired.Op && event.Definition == fired.Definition }
		switch i := slices.IndexFunc(statements, func(f Fired) bool { return same(f.Event) }); {
		case fired.Is(catalog.ForEachRow):
			err = r.fire(fired)
		case fired.Is(catalog.Before) && !slices.ContainsFunc(before, same):
			err = pgerr.Unsupported("%s spans nodes, and cannot run before a write that is made through a view or a foreign key", fired.Trigger).
				WithHint("Make it an AFTER trigger.")
		case fired.Is(catalog.Before):
		case i < 0:
			statements = append(statements, fired)
		default:
			statements[i].Old, statements[i].New = append(statements[i].Old, fired.Old...), append(statements[i].New, fired.New...)
		}
	}
	if err != nil {
		return err
	}
	for _, fired := range statements {
		if err := r.fire(fired); err != nil {
			return err
		}
	}
	return nil
}

func (r *Runner) nextReport(heard *spool.Rows, schema catalog.Schema) (fired Fired, err error) {
	var notice pgproto3.NoticeResponse
	var said report
	body, err := heard.Next()
	if err == nil {
		err = errors.Join(notice.Decode(body), json.Unmarshal([]byte(r.Charset.Read(notice.Message)), &said))
	}
	if err != nil {
		return fired, err
	}
	table, err := schema.Relation(said.Schema, said.Table)
	if err != nil {
		return fired, err
	}
	triggers := schema.Triggers(table)
	i := slices.IndexFunc(triggers, func(t *catalog.Trigger) bool { return t.Diverted && t.Name == said.Name && t.Table == said.Table })
	if i < 0 {
		return fired, catalog.Stale(said.Table)
	}
	if fired.Event = (plan.Event{Trigger: triggers[i], Op: said.Op}); said.Old != nil {
		fired.Old = []string{*said.Old}
	}
	if said.New != nil {
		fired.New = []string{*said.New}
	}
	return fired, nil
}
