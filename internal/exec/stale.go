package exec

import (
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/wire"
)

// A node looks names up after it has waited for their locks, so a statement can meet other tables than it was planned for.
// The change has ended the catalog's version by then, so a statement whose version is still current has nothing to check.

// checkPlacement fails if a table was distributed or replaced, or its rows moved, after the statement was planned.
// The statement may have waited for that table's lock, and then found its rows gone.
func (x *run) checkPlacement() error {
	if x.DB.Has(x.nodes) {
		return nil
	}
	if err := x.checkShift(); err != nil || !x.outdated() {
		return err
	}
	if err := x.checkNames(); err != nil {
		return err
	}
	current, err := x.DB.Current()
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(x.plan.Relations, current.Map.Displaced); i >= 0 {
		return current.Map.Stale(x.plan.Relations[i])
	}
	return nil
}

// checkRows is checkPlacement before a task's rows are used. They may not have the columns that the plan
// expects, and that the client has been told of, if the statement has waited for ALTER TABLE.
func (x *run) checkRows() error {
	if err := x.checkPlacement(); err != nil || x.DB.Has(x.nodes) {
		return err
	}
	if x.onlyRelays() && (x.acted || x.variant.description.Row == nil) {
		return nil // see redescribeRelayed
	}
	return x.checkColumns(!x.acted || x.alone && x.Txn.Open())
}

// onlyRelays reports whether the coordinator passes on the plan's rows unread.
func (x *run) onlyRelays() bool { return x.plan.Stages == 1 && x.plan.Main.Finish == nil }

// checkColumns is catalog.Map.CheckColumns for the plan's relations.
func (x *run) checkColumns(exact bool) error {
	if !x.outdated() {
		return nil
	}
	current, err := x.DB.Current()
	if err != nil || current.Map == x.nodes {
		return err
	}
	return current.Map.CheckColumns(x.DB.Service, exact, x.plan.Relations...)
}

// outdated reports whether the plan must be checked against the current version.
// A later step of a pipeline may have brought the session's own view up to date.
func (x *run) outdated() bool {
	return (x.nodes != x.Txn.Map || x.Outdated()) && !x.Changed()
}

// checkNames fails if one of the plan's names has come to mean something else.
func (x *run) checkNames() error {
	if !x.outdated() {
		return nil
	}
	// Generated SQL may name the tables of a view, which itself follows them through a change of name.
	p := x.plan
	exact := (p.Stages > 1 || !p.Main.Query.AsWritten) && slices.ContainsFunc(p.Relations, func(r *catalog.Relation) bool { return r.View != "" })
	return x.CheckNames(x.nodes, exact, p.Relations...)
}

// CheckNames is catalog.Map.CheckNames for relations that were described under planned.
func (r *Runner) CheckNames(planned *catalog.Map, exact bool, relations ...*catalog.Relation) error {
	current, err := r.DB.Current()
	if err != nil || current.Map == planned || !current.Map.Divided() && !planned.Divided() {
		return err
	}
	return current.Map.CheckNames(r.DB.Service, exact, relations...)
}

// checkCommittedNames is checkNames for a write that has committed by itself. The change cancels those
// that wait for it (ddl.TurnAwayWrites), so this fails only if the write was on its way as that committed.
func (x *run) checkCommittedNames() error {
	if err := x.checkNames(); catalog.IsReplaced(err) {
		return pgerr.New(pgerrcode.TransactionResolutionUnknown, "the statement has committed, but may have missed rows").WithDetail("%s", pgerr.From(err).Message)
	}
	return nil
}

// turnedAway reports whether err can be the work of ddl.TurnAwayWrites.
func (r *Runner) turnedAway(err error) bool {
	return pgerr.Is(err, pgerrcode.QueryCanceled) && !strings.Contains(pgerr.From(err).Message, "timeout") && r.Txn.Canceled() == nil && r.Outdated()
}

// blameNames replaces an error that the plan may have caused by not fitting the tables that it has met.
func (x *run) blameNames(err error) error {
	if x.plan == nil || x.answered {
		return err
	}
	var replaced error
	if x.plan.Writes && x.turnedAway(err) {
		replaced = catalog.Replaced("a relation")
	} else if slices.Contains([]string{"0A", "21", "22", "23", "42", "P0"}, pgerr.From(err).Code[:2]) {
		replaced = x.checkNames()
	}
	// Generated SQL may have spelled out a star.
	if replaced == nil && pgerr.Is(err, pgerrcode.UndefinedColumn) && (x.plan.Stages > 1 || !x.plan.Main.Query.AsWritten) {
		replaced = x.checkColumns(false)
	}
	if !catalog.IsReplaced(replaced) {
		return err
	}
	x.acted = true // a block has failed on the node
	return replaced
}

// redescribe gives sink the columns of a later attempt.
func (x *run) redescribe(sink Sink) error {
	if !x.replanned {
		return nil
	}
	if told, ok := sink.(Described); ok {
		return told.Redescribe(x.variant.description)
	}
	return nil
}

// redescribeRelayed gives sink the columns that streams are returning, if the statement has had its effect and so cannot start over.
func (x *run) redescribeRelayed(streams []stream, sink Sink) error {
	told, ok := sink.(Described)
	i := slices.IndexFunc(streams, func(s stream) bool { return s.row != nil })
	atHome := func(s stream) bool { return s.share.node.ID == catalog.HomeID } // which is then busy
	if !ok || i < 0 || !x.acted || !x.onlyRelays() || slices.ContainsFunc(streams, atHome) || !catalog.IsReplaced(x.checkColumns(true)) {
		return nil
	}
	now := Statement{Text: x.stmt.Text, Declared: x.variant.description.ParamTypes}
	err := now.see(x.View())
	if err == nil {
		_, err = x.describe(&now)
	}
	// Generated SQL may have kept to the old columns.
	if err == nil && len(now.description.Row.Fields) == len(wire.Row(nil, streams[i].row)) {
		err = told.Redescribe(now.description)
	}
	if err != nil && !x.Txn.Open() {
		return pgerr.New(pgerrcode.TransactionResolutionUnknown, "the statement has committed, but its columns have changed").WithDetail("%s", pgerr.From(err).Message)
	}
	return err
}
