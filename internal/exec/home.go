package exec

import (
	"sherd/internal/admin"
	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/plan"
	"sherd/internal/txn"
)

// AtHome runs a statement that is not planned, such as DO or FETCH, on the home node.
func (r *Runner) AtHome(s *Statement, effects catalog.Effects, args *Args, sink Sink) (Result, error) {
	view, err := r.View()
	if err != nil {
		return Result{}, err
	}
	home := view.Map.Home()
	if effects.Refusal != "" && len(view.Map.Nodes) > 1 {
		return Result{}, plan.Refuse(effects)
	}
	if effects.Has(catalog.WritesReference|catalog.Manages) || len(effects.Settings) > 0 {
		r.Txn.Begin()
	}
	if effects.Has(catalog.PinsHome) {
		err = r.Txn.Pin(home)
	}
	if err == nil && effects.Has(catalog.Manages) {
		err = admin.Before(r.Client, nil)
	}
	if err != nil {
		return Result{}, err
	}
	conn, err := r.Txn.Conn(home, txn.Access(effects.Has(catalog.UsesHome)))
	if err != nil {
		return Result{}, err
	}
	if effects.Has(catalog.UsesSequences) {
		r.sequences.claim(conn)
	}
	conn.Send(&node.Statement{
		SQL: s.Text, ParamTypes: s.Declared, Params: args.Params, ParamFormats: args.ParamFormats,
		ResultFormats: args.ResultFormats, Describe: args.Describe,
	})
	// A procedure can commit only if it is alone in its batch.
	if effects.Has(catalog.UsesSequences) && r.Txn.Open() {
		conn.Send(harvestStatement(nil))
	}
	if err := conn.Sync(); err != nil {
		return Result{}, err
	}
	replies := stream{
		x: &run{Runner: r}, task: &plan.Task{Writes: effects.Has(catalog.UsesHome)},
		share: &share{conn: conn, query: &plan.Template{AsWritten: true}},
	}
	if err = replies.next(); replies.description != nil {
		sink.Describe(replies.description)
	}
	for err == nil && replies.row != nil {
		if err = sink.Row(replies.row); err == nil {
			err = replies.next()
		}
	}
	if err != nil {
		return Result{}, err
	}
	return replies.result, r.FollowUp(home, effects)
}
