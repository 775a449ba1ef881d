package exec

import (
	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/plan"
)

// After a write on another node, a statement must see what the last holder of that lock has committed here: see
// txn/handover.go. A write of one row by its key does not wait for that, since it waits for any row that it finds.
// Only if it finds none does it wait, and then it runs again.

// searches reports whether t is a write that has to wait beforehand.
func (x *run) searches(t *plan.Task) bool {
	return t.Writes && t.Reads && (x.waits || t.Lifted == nil || t.Contact == plan.Searching || t != x.plan.Main || t.Moves != nil || x.plan.Tables != catalog.NoTables)
}

// looksAgain reports whether t, which has ended on n with this result, is to be sent once more.
func (x *run) looksAgain(t *plan.Task, n *catalog.Node, result Result) bool {
	if t.Contact != plan.ByKey || result.Count != 0 || result.Verb == "" || x.searches(t) || !x.Txn.Behind(n) {
		return false
	}
	x.waits = true
	return true
}

// waitAhead is for the steps of a pipeline that others follow, and that so cannot run again.
func waitAhead(steps []Step) {
	for i := range len(steps) - 1 {
		x := &steps[i].run
		x.waits = x.plan.Main.Contact == plan.ByKey && x.Txn.Behind(steps[i].share.node)
	}
}

// repeatLast ends the batches of steps, and runs the last step again.
func (r *Runner) repeatLast(steps []Step, conns []*node.Conn, first int, replies Replies) error {
	for _, conn := range conns {
		if err := conn.Drain(); err != nil {
			return err
		}
	}
	last := len(steps) - 1
	return r.runTogether(steps[last:], first+last, replies)
}
