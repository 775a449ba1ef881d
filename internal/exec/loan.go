package exec

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"sherd/internal/placement"
	"sherd/internal/plan"
)

// ticket signs a loan for sherd.lent_rows, and mutes the statement that is being rendered, whose
// notices could quote it. A query that is only described or explained gets NULL.
func (x *run) ticket(loan *plan.Loan) []byte {
	if x.dry {
		return nil
	}
	x.render.stmt.Mute = true
	text, _ := json.Marshal(loan) // it is only strings
	terms := hex.EncodeToString(text)
	signature := sha256.Sum256([]byte(x.DB.Secret + terms + x.DB.Secret))
	return append(hex.AppendEncode(nil, signature[:]), terms...)
}

// computeSealed computes an input whose parameters the client must not see: not in
// a notice, in an error's context, or in a cursor that is left on a node.
func (x *run) computeSealed(in *plan.Input) error {
	level, _ := x.Txn.Settings.Get("client_min_messages")
	if level != "warning" && level != "error" {
		level = "notice"
	}
	defer x.Txn.Also("client_min_messages", level)()
	defer x.Txn.Also("log_parameter_max_length_on_error", "0")()
	if err := x.compute(in); err != nil {
		return placement.Redact(err)
	}
	if failure := x.tables[in].failure; failure != nil {
		_ = placement.Redact(failure) // it edits the error in place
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
