package exec

import (
	"sherd/internal/admin"
	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/plan"
	"sherd/internal/txn"
)

// enterHome returns the home node, and its connection made ready for code with these effects.
func (r *Runner) enterHome(effects catalog.Effects) (*catalog.Node, *node.Conn, error) {
	view, err := r.View()
	if err != nil {
		return nil, nil, err
	}
	home := view.Map.Home()
	if effects.Refusal != "" && view.Map.Divided() {
		return nil, nil, plan.Refuse(effects)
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
	if err == nil && effects.Has(catalog.AsksForID) {
		err = r.Txn.AssignID(home)
	}
	if err != nil {
		return nil, nil, err
	}
	conn, err := r.Txn.ConnFor(home, txn.Access(effects.Has(catalog.UsesHome)), effects.Tables)
	if err != nil {
		return nil, nil, err
	}
	if effects.Has(catalog.UsesSequences) {
		r.sequences.claim(conn)
	}
	return home, conn, nil
}

// UseHome is AtHome for a caller that talks to the node itself, as COPY does. It opens the transaction.
func (r *Runner) UseHome(effects catalog.Effects, use func(*node.Conn) error) error {
	r.Txn.Begin()
	effects.Tables = catalog.AnyTables
	home, conn, err := r.enterHome(effects)
	if err != nil {
		return err
	}
	if err := use(conn); err != nil {
		return err
	}
	if effects.Has(catalog.UsesSequences) {
		state, err := conn.Run(harvestStatement(nil))
		if err != nil {
			return err
		}
		for _, row := range state.Rows {
			r.sequences.record(row[0], row[1], row[2])
		}
	}
	if err := r.secureSequences(); err != nil {
		return err
	}
	return r.FollowUp(home, effects)
}

// UseClock reports whether n's own now() can serve as the open transaction's, and if so makes it that.
func (r *Runner) UseClock(n *catalog.Node) bool { return r.clock.useNode(n, r.Txn) }

// AtHome runs a statement that is not planned, such as DO or FETCH, on the home node.
func (r *Runner) AtHome(s *Statement, effects catalog.Effects, args *Args, sink Sink) (Result, error) {
	if s.Utility.GetVariableShowStmt() != nil || s.Utility.GetNotifyStmt() != nil {
		defer r.Txn.Postpone()()
	} else if s.Utility.GetDoStmt() == nil {
		effects.Tables = catalog.AnyTables
	}
	home, conn, err := r.enterHome(effects)
	if err != nil {
		return Result{}, err
	}
	if s.Utility.GetDoStmt() != nil {
		r.UseClock(home)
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
		share: &share{node: home, conn: conn, query: &plan.Template{AsWritten: true}},
	}
	if err = replies.next(); replies.share.description != nil {
		sink.Describe(replies.share.description)
	}
	for err == nil && replies.row != nil {
		if err = replies.pass(sink); err == nil {
			err = replies.next()
		}
	}
	if err == nil {
		err = r.secureSequences()
	}
	if err != nil {
		return Result{}, err
	}
	return replies.result, r.FollowUp(home, effects)
}
