package routine

import (
	"slices"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/exec"
	"sherd/internal/pgerr"
	"sherd/internal/plpgsql"
)

// A routed statement is not sent when it is reached. It waits in the frame's batch, and the frame
// goes on until something could tell the difference: the use of a variable that the statement sets,
// a query that cannot join the batch, a statement with an effect of its own, or the end of a block.
// If a waiting statement then fails, its error takes the place of any that has come up since.

type batch struct {
	steps   []exec.Step
	entries []entry
	size    int
	// targets are the variables of INTO.
	targets []*plpgsql.Var
	// judged says that the frame, and not only a node, may find fault with a result.
	judged bool
	// spread says that the steps are for several nodes.
	spread bool
	done   int
}

type entry struct {
	// stmt is nil for the last query, whose caller takes its rows.
	stmt  *plpgsql.Execute
	query *query
	args  *exec.Args
	rows  *rows
}

func (b *batch) Sink(i int) exec.Sink { return b.entries[i].rows }

func (b *batch) Done(i int, result exec.Result) { b.entries[i].rows.Result, b.done = result, i+1 }

// maxBatch keeps a batch within the sockets' buffers: a node stops reading while nobody reads its rows.
const maxBatch = 48 << 10

func (e entry) size() int {
	const messages = 128
	size := messages + len(e.query.stmt.Text)
	for _, param := range e.args.Params {
		size += len(param)
	}
	return size
}

func (b *batch) admits(step *exec.Step, e entry) bool {
	if len(b.steps) == 0 {
		return true
	}
	first := b.steps[0].Node()
	if b.size+e.size() > maxBatch || step.Draws() || (step.Node() == catalog.HomeID) != (first == catalog.HomeID) {
		return false
	}
	// Reads on several nodes overlap, so a later one could see an earlier state.
	sameNode := !b.spread && step.Node() == first
	return (sameNode || !b.judged && e.query.result == nil) && (!b.judged || step.Undoable())
}

// join adds e to the batch, if it may travel with what is there.
func (f *frame) join(e entry) (bool, error) {
	stmt := &e.query.stmt
	if stmt.Utility != nil || stmt.Empty || stmt.Parts != nil {
		return false, nil
	}
	var step exec.Step
	b := &f.batch
	if ok, err := f.runner.Route(&step, stmt, e.args); !ok || err != nil || !b.admits(&step, e) {
		return false, err
	}
	b.steps, b.entries, b.size = append(b.steps, step), append(b.entries, e), b.size+e.size()
	b.spread = b.spread || step.Node() != b.steps[0].Node()
	return true, nil
}

// postpone runs a static statement, later if it can.
func (f *frame) postpone(s *plpgsql.Execute) error {
	l, params, err := f.ready(s.Static, f.useOf(s))
	if err != nil {
		return err
	}
	e := entry{stmt: s, query: l.query}
	e.args, e.rows = f.start(l.query, params, false)
	joined, err := f.join(e)
	if !joined && err == nil && f.waiting() > 0 {
		if err = f.flush(); err == nil {
			joined, err = f.join(e)
		}
	}
	if !joined {
		if err == nil {
			err = f.runAlone(e)
		}
		if err != nil {
			return err
		}
		return f.executed(s, e.rows)
	}
	for _, target := range s.Into {
		f.batch.targets = append(f.batch.targets, target.Var)
	}
	f.batch.judged = f.batch.judged || s.Into != nil || l.result != nil && !s.Discards
	// A handler must find INTO stored, which may take a node that has not failed. The variables that CALL sets are not yet known.
	if s.Into != nil && f.guards > 0 || s.Kind == "CALL" && l.result != nil {
		return f.flush()
	}
	return nil
}

func (f *frame) waiting() int { return len(f.batch.entries) }

// runsAhead reports whether the frame may assign, branch and loop while the batch waits.
// A handler of its own would see the variables as they should not yet be.
func (f *frame) runsAhead() bool { return !f.batch.judged && f.guards == 0 }

// await comes before v is read or assigned.
func (f *frame) await(v *plpgsql.Var) error {
	if v == f.body.Found || slices.Contains(f.batch.targets, v) {
		return f.flush()
	}
	return nil
}

// flush runs the batch. After an error, the frame is at the statement that has caused it.
func (f *frame) flush() (failure error) {
	if f.waiting() == 0 {
		return nil
	}
	// Taking in a result may run queries.
	b, at := f.batch, f.at
	f.batch = batch{}
	if len(b.steps) > 1 {
		failure = f.runner.RunSteps(b.steps, &b)
	} else if failure = f.runAlone(b.entries[0]); failure == nil {
		b.done = 1
	}
	for i, e := range b.entries {
		if e.stmt == nil {
			break
		}
		if f.at = e.stmt.At(); i == b.done {
			return failure
		}
		// One server would not have gone on to a later statement's failure.
		if err := f.executed(e.stmt, e.rows); err != nil && failure != nil && (interrupts(failure) || aborted(err)) {
			return failure
		} else if err != nil {
			return err
		}
	}
	clear(b.steps)
	clear(b.entries)
	f.at, f.batch = at, batch{steps: b.steps[:0], entries: b.entries[:0]}
	return failure
}

func interrupts(err error) bool {
	code := pgerr.From(err).Code
	return pgerrcode.IsOperatorIntervention(code) || pgerrcode.IsConnectionException(code)
}

func aborted(err error) bool { return pgerr.Is(err, pgerrcode.InFailedSQLTransaction) }

// settle runs the batch, and returns its error or else later, which has come up while it waited.
func (f *frame) settle(later error) error {
	if err := f.flush(); err != nil && (later == nil || !aborted(err)) {
		return f.located(err)
	}
	return later
}
