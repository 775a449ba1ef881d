package exec

import (
	"slices"

	"sherd/internal/pgerr"
	"sherd/internal/plan"
)

// In PostgreSQL a write and its VOLATILE calls take turns, row by row, and each call sees the
// rows before its own as written. Here the calls all come first, or all last.

// crossing is what the running routine must keep away from for that not to matter.
type crossing struct {
	// unwritten would have been changed by now. rerun is read again by each run of a task that makes calls.
	unwritten, rerun plan.Footprint
}

// crossingFor returns that for the next call, which is volatile.
func (x *run) crossingFor(calls *plan.Calls) crossing {
	c := x.crossing
	if x.volatileCalls++; x.volatileCalls > 1 && !x.plan.OneRow {
		c.unwritten = slices.Concat(c.unwritten, x.plan.Changes)
	}
	if calls != nil && calls.Live {
		c.rerun = slices.Concat(c.rerun, x.plan.Sees)
	}
	return c
}

func (c crossing) check(p *plan.Plan) error {
	if table := c.unwritten.Meets(p.Sees); table != nil {
		return pgerr.Unsupported("a VOLATILE routine that spans nodes cannot read %q while its caller writes several rows there", table.Name).
			WithHint("Write one row in each statement, or declare the routine STABLE if it need not see the statement's own rows.")
	}
	if table := c.rerun.Meets(p.Changes); table != nil {
		return pgerr.Unsupported("a routine that spans nodes cannot change %q from this part of a write that reads it", table.Name).
			WithHint("Call it in the statement's source, or in a statement of its own.")
	}
	return nil
}
