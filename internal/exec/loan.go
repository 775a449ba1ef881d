package exec

import (
	"sherd/internal/cluster"
	"sherd/internal/plan"
)

// ticket signs terms for sherd.read_ticket, and mutes the statement that is being rendered, whose
// notices could quote it. A query that is only described or explained gets NULL.
func (x *run) ticket(terms any) []byte {
	if x.dry {
		return nil
	}
	x.render.stmt.Mute = true
	return x.DB.Sign(terms)
}

// sealing runs tasks whose parameters the client must not see: not in a notice, or in an error's context.
func (x *run) sealing(run func() error) error {
	level, _ := x.Txn.Settings.Get("client_min_messages")
	if level != "warning" && level != "error" {
		level = "notice"
	}
	defer x.Txn.Also("client_min_messages", level)()
	defer x.Txn.Also("log_parameter_max_length_on_error", "0")()
	return cluster.Redact(run())
}

// computeSealed computes an input so, and leaves none of its cursors on a node.
func (x *run) computeSealed(in *plan.Input) error {
	if err := x.sealing(func() error { return x.compute(in) }); err != nil {
		return err
	}
	if failure := x.tables[in].failure; failure != nil {
		_ = cluster.Redact(failure) // it edits the error in place
	}
	if in.Parts == nil { // the input that it is a part of clears up
		return nil
	}
	if x.stages != nil {
		x.stages.CloseCursors()
	}
	x.unpark()
	x.parked = nil
	for _, part := range in.Parts {
		x.forget(part)
	}
	return nil
}
