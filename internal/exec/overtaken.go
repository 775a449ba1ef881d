package exec

import (
	"errors"
	"slices"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/plan"
	"sherd/internal/txn"
)

// A task that writes or locks rows has a later snapshot than the stages that only read. Where it cannot
// make up for a commit that comes in between, it fails, and the statement is undone and starts again.

const (
	// maxOvertakings bounds how often.
	maxOvertakings      = 20
	overtakenConstraint = "sherd_overtaken"
	// retrySavepoint is a name that no client can give.
	retrySavepoint = "\x00overtaken"
)

// The check has a portal of its own, since it may come between a task's Bind and its Execute.
var undisturbedStatement = node.Statement{ID: node.NewID(), SQL: "SELECT WHERE NOT sherd.undisturbed()", Portal: "sherd_check"}

// errRepick has the stages of a statement that has changed nothing run again, under new snapshots.
var errRepick = errors.New("rows have changed since they were picked")

func overtaken(err error) bool { return pgerr.From(err).ConstraintName == overtakenConstraint }

// retry is the state of a statement's attempts that outlasts each.
type retry struct {
	// saved says that retrySavepoint precedes the statement.
	saved bool
	count int
	// deadlocks counts those that it has been the victim of.
	deadlocks int
}

// allowRetry sets the savepoint that an overtaken statement goes back to inside a transaction block.
func (x *run) allowRetry() error {
	if !x.plan.Overtakable || x.alone || x.dry || x.retry.saved {
		return nil
	}
	x.retry.saved = true
	return x.Txn.Savepoint(retrySavepoint)
}

// mayRetry reports whether the statement, which has failed with err, can start again after undo.
func (x *run) mayRetry(err error) bool {
	return overtaken(err) && !x.answered && (x.alone || x.retry.saved) && x.retry.count < maxOvertakings
}

func (x *run) undo() error {
	if x.retry.count++; x.alone {
		x.Txn.Restart()
		return nil
	}
	x.Txn.Quiesce()
	return x.Txn.RollbackTo(retrySavepoint)
}

// succeed ends a statement that has not failed.
func (x *run) succeed() error {
	if x.retry.saved {
		if err := x.Txn.Release(retrySavepoint); err != nil {
			return err
		}
	}
	// The client may hand the values that it has got to any worker.
	err := x.secureSequences()
	if err != nil && !x.Txn.Open() {
		return pgerr.New(pgerrcode.TransactionResolutionUnknown, "lost the home node as the statement ended: it may or may not have committed").
			WithDetail("%s", pgerr.From(err).Message)
	}
	return err
}

// offerMatches lets a task find out on n which rows it had under the shared snapshot.
func (x *run) offerMatches(t *plan.Task, n *catalog.Node) error {
	if t.Matches == nil || x.stages == nil {
		return nil
	}
	conn, err := x.Txn.Conn(n, txn.Access(t.Writes))
	if err != nil {
		return err
	}
	matches, err := x.statement(t.Matches, nil, n)
	if err != nil {
		return err
	}
	otherWrites := slices.ContainsFunc(x.plan.Tasks(), func(other *plan.Task) bool { return other != t && other.Writes })
	return withoutPosition(x.stages.Offer(conn, matches, otherWrites))
}

// checkOvertaking adds the check to the batch of a task that does not make it itself. It must
// follow the task's snapshot, which a plain SELECT has just taken, and if it can precede the task's rows.
func (x *run) checkOvertaking(t *plan.Task, s *share, main bool) {
	if s.checks = t.ChecksApart && x.stages != nil; s.checks && !t.Writes && (!main || x.args.Prefix == "") {
		s.conn.Queue(&undisturbedStatement)
		s.conn.ClosePortal(undisturbedStatement.Portal)
		s.checks = false
	}
}

// endCheck adds the check that had to wait for the task's Execute.
func (s *share) endCheck() {
	if s.checks {
		s.conn.Send(&undisturbedStatement)
		s.conn.ClosePortal(undisturbedStatement.Portal)
	}
}

// repick returns the error that ends an attempt whose snapshots show rows that have changed since.
func (x *run) repick() error {
	for in := range x.tables {
		if in.Task.Writes || in.Task.Calls != nil {
			err := pgerr.New(pgerrcode.SerializationFailure, "a concurrent transaction changed rows between the stages of the statement").
				WithHint("Run the transaction again.")
			err.ConstraintName = overtakenConstraint
			return err
		}
	}
	return errRepick
}

// mainAfresh computes the inputs that come first and runs the main task, as often as errRepick asks.
// The locks of earlier rounds are kept, so their rows change no more.
func (x *run) mainAfresh(run func() (Result, error)) (Result, error) {
	for range maxPicks {
		result, err := run()
		if !errors.Is(err, errRepick) {
			return result, err
		}
		x.unpark()
		for in := range x.tables {
			x.forget(in)
		}
		x.stages.Close(false)
		x.parked, x.watched = nil, nil
		if err := x.shareSnapshots(); err != nil {
			return Result{}, err
		}
	}
	return Result{}, errKeepChanging()
}
