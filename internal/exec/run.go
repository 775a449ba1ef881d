package exec

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"sherd/internal/admin"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/placement"
	"sherd/internal/plan"
	"sherd/internal/txn"
)

// run is one execution of a plan.
type run struct {
	*Runner
	stmt    *Statement
	args    *Args
	variant *variant
	plan    *plan.Plan
	// dry says that queries are only described or explained, so inputs have no rows.
	dry     bool
	explain *explainer
	// portal says that the main task leaves its rows in portals.
	portal bool

	serial uint64
	// known is the parameter of the task that is being rendered, if it has stubs.
	known []byte
	// knownOn has it for each node, by id, if the task has several.
	knownOn       map[int32][]byte
	volatileCalls int
	wroteAhead    bool
	tables        map[*plan.Input]*table
	parked        []parked
	drawn         [][][]byte // by draw, then by row
	started       time.Time
	// answered says that the sink has had something, so there is no second try.
	answered bool
	// alone says that the statement is a transaction of its own.
	alone bool
	// sent is when the first task that reads on several nodes was.
	sent time.Time
	// unlucky says that a write's snapshots may not agree, by no fault of its own.
	unlucky bool
	// waits says that even a write by key first waits for the commits under way.
	waits bool
	// stages, if it is set, has the snapshots of the tasks that only read. If they share
	// any, reader runs those that could run anywhere.
	stages *txn.Stages
	reader *catalog.Node
	// watched holds the nodes that have noted which moves of rows the statement sees.
	watched []*catalog.Node
	// inTurn is a task that is to leave its rows in portals, for the nodes to lock in turn.
	inTurn *plan.Task
	// request is that of the scan that is being sent, and staging the table that takes the statement's rows.
	request string
	staging placement.Staging
	routes

	// replanned says that this is not the statement's first attempt.
	replanned bool

	retry    retry
	preceded Preceded

	shares []share // scratch
}

// A plan that does not fit the values or the transaction at hand says so before it does anything.
var (
	errUnroute = errors.New("the keys have several owners")
	errFixNow  = errors.New("the nodes' clocks would disagree")
	errFrozen  = errors.New("the transaction has one snapshot anyway")
	errVoid    = errors.New("the statement can give no rows")
	errOnNodes = errors.New("a node must sort the rows, and judge the values of LIMIT and OFFSET")
)

// Run runs a query. If the transaction is not open, it opens it where the statement
// needs that to be atomic. Either way, the caller commits or rolls back.
func (r *Runner) Run(s *Statement, args *Args, sink Sink) (Result, error) {
	if r.callers == nil {
		return r.execute(s, args, sink, nil)
	}
	done := r.callers.Lend()
	result, err := r.execute(s, args, sink, nil)
	if err == nil {
		done()
	}
	return result, err
}

func (r *Runner) execute(s *Statement, args *Args, sink Sink, explain *explainer) (Result, error) {
	options := r.sessionOptions()
	options.Home, options.OnNodes = args.Prefix != "", args.Prefix != "" || args.Portal != ""
	alone, retries, misses, shifts := !r.Txn.Open(), 0, 0, 0
	var again retry
	var preceded Preceded
	for replanned := false; ; replanned = true {
		x := &r.current
		*x = run{Runner: r, stmt: s, args: args, explain: explain, dry: explain != nil && !explain.Analyze, alone: alone, retry: again, shares: x.shares, stages: r.callers}
		x.preceded, x.answered = preceded, preceded != nil
		r.runs++
		x.serial, x.shifts, x.replanned = r.runs, shifts, replanned
		result, err := x.attempt(options, sink)
		if x.answered { // otherwise none has run
			preceded = x.preceded
		}
		if !x.sent.IsZero() {
			x.variant.pace.note(time.Since(x.sent))
		}
		if err = x.original(err); err != nil {
			err = placement.ExplainBounds(x.blameNames(x.blameShift(err)))
		}
		var first *catalog.Node
		if len(x.shares) > 0 {
			first = x.shares[0].node
		}
		x.noteUse(first)
		x.release()
		if instead, ok := errors.AsType[substituted](err); ok {
			return r.runInstead(instead.Substitute, s, args, sink, explain)
		}
		const maxRetries = 5
		switch {
		case err == nil:
			result.WroteAhead = x.wroteAhead && len(x.plan.Changes) == 0
			return result, x.succeed()
		case x.mayRetry(err):
			if err := x.undo(); err != nil {
				return result, err
			}
		case errors.Is(err, errUnroute) && !options.Unroute:
			options.Unroute = true
		case errors.Is(err, errFixNow) && !options.FixNow:
			options.FixNow = true
		case errors.Is(err, errFrozen):
			options.Frozen = true
		case errors.Is(err, errVoid):
			options.Void = true
		case errors.Is(err, errOnNodes):
			options.OnNodes = true
		case (txn.IsShifted(err) || catalog.IsReplaced(err)) && x.startOver():
			shifts++
		case alone && !x.answered && missedRow(err) && misses < maxMisses:
			misses++
			r.Txn.Restart()
		case alone && !x.answered && (x.unlucky || r.Outdated() && mayBeStale(err)) && retries < maxRetries:
			retries++
			r.Txn.Restart()
		case alone && !x.answered && x.needlessDeadlock(err):
			r.Txn.Restart()
		default:
			return result, x.firstFault(err)
		}
		again = x.retry
	}
}

// mayBeStale reports whether a change to the schema, made while the statement was on
// its way, could explain err. Each of these errors means that nothing was written.
func mayBeStale(err error) bool {
	code := pgerr.From(err).Code
	return code == "40001" || code == "0A000" || code == "23514" || code[:2] == "42"
}

func (x *run) choosePlan(options plan.Options) error {
	return x.withCatalog(x.stmt, func() (_ *plan.Plan, err error) {
		if x.variant, x.plan, err = x.planFor(x.stmt, x.args, options); err != nil {
			return nil, err
		}
		if x.nodes = x.stmt.view.Map; x.plan.Writes {
			x.writes++
		}
		return x.plan, nil
	})
}

func (x *run) attempt(options plan.Options, sink Sink) (result Result, err error) {
	if err := x.choosePlan(options); err != nil {
		return result, err
	}
	if err := x.redescribe(sink); err != nil {
		return result, err
	}
	p := x.plan
	if err := cmp.Or(x.CheckFrozen(p.Relations...), x.checkLent(), x.crossing.check(p)); err != nil {
		return result, err
	}
	if p.Stages > 1 && slices.ContainsFunc(p.Voids, x.isVoid) {
		return result, errVoid
	}
	if p.Guarded && x.Txn.KeepsSnapshot() {
		return result, errFrozen
	}
	if err := x.allowRetry(); err != nil {
		return result, err
	}
	if options.FixNow {
		if err := x.fixTime(); err != nil {
			return result, err
		}
	}
	if f := p.Main.Finish; f != nil {
		if _, _, ok := x.window(f); !ok {
			return result, errOnNodes
		}
	}
	// The release of the savepoint would have to go past the first rows of a portal.
	x.portal = x.args.Portal != "" && !p.Main.Writes && p.Main.Matches == nil && !x.retry.saved && len(p.After) == 0 && !p.Has(catalog.UsesHome|catalog.Manages)
	staged := p.Stages > 1
	if p.NodeTime && (staged || p.Packing.Needed() || len(p.Firing.Before) > 0 || len(p.Main.Draws) > 0 || p.Main.Calls != nil) {
		return result, errFixNow
	}
	if x.nodes.Moving && !oneStep(p) {
		if err := x.holdRows(); err != nil {
			return result, err
		}
	}
	if x.dry || !p.PassesTime && !p.Firing.Diverts && !p.Packing.Needed() {
		return x.perform(sink)
	}
	err = x.Firing(x.preceded.Add(p.Firing), p.PassesTime, func() (err error) {
		if p.Packing.Needed() {
			result, err = x.performPacking(sink)
		} else {
			result, err = x.perform(sink)
		}
		return err
	})
	return result, err
}

func (x *run) perform(sink Sink) (result Result, err error) {
	p := x.plan
	if p.Stages == 1 && p.Traits&^(catalog.Stable|catalog.Volatile) == 0 && !p.Atomic {
		return x.main(sink)
	}
	if err := x.prepare(); err != nil {
		return result, err
	}
	result, err = x.mainAfresh(func() (Result, error) {
		if err := x.inputs(p.Before); err != nil {
			return Result{}, err
		}
		if p.Procedure != nil {
			return x.callProcedure(sink)
		}
		return x.mainWithErrands(sink)
	})
	if err != nil || p.Procedure != nil {
		return result, err
	}
	if err := x.inputs(p.After); err != nil || x.dry {
		return result, err
	}
	for _, in := range p.After {
		if in.Counts {
			result.Count += x.tables[in].written
		}
	}
	if !x.portal && x.args.Prefix == "" {
		x.unpark()
	}
	if x.stages != x.callers {
		x.stages.Close(x.portal)
	}
	return result, x.followUp()
}

// prepare opens the transaction if the plan takes more than one batch, and does what must precede it.
func (x *run) prepare() error {
	p := x.plan
	if p.Atomic || p.Writes && p.Stages > 1 || p.Has(catalog.WritesReference|catalog.Manages) || len(p.Settings)+len(p.SetConfigs) > 0 {
		x.Txn.Begin()
	}
	if err := x.prepareCalls(); err != nil {
		return err
	}
	if p.Cascades != nil && !x.dry {
		if err := placement.AllowStrays(x.Client, p.Cascades.Nodes); err != nil {
			return err
		}
	}
	if p.Has(catalog.PinsHome) {
		if err := x.Txn.Pin(x.home()); err != nil {
			return err
		}
	}
	if p.Has(catalog.Manages) && !x.dry {
		if err := admin.Before(x.Client, p.Relations, p.Functions...); err != nil {
			return err
		}
	}
	return x.shareSnapshots()
}

func (x *run) home() *catalog.Node { return x.stmt.view.Map.Home() }

func (x *run) main(sink Sink) (Result, error) {
	t := x.plan.Main
	if t.Fold != nil && !x.dry {
		if result, done, err := x.foldMain(t.Fold, sink); done || err != nil {
			return result, err
		}
	}
	if x.mayJoinConvoy(t) {
		return x.lookUp(t, sink)
	}
	batch, err := x.start(t, true)
	if err != nil {
		return Result{}, err
	}
	if x.explain != nil {
		return Result{}, x.relocate(t, batch)
	}
	if x.portal {
		return x.openCursor(batch)
	}
	result, err := x.relay(t, batch, sink)
	if err == nil {
		err = x.relocate(t, batch)
	}
	if x.plan.Verb != "" {
		result.Verb = x.plan.Verb
	}
	return result, err
}

func (x *run) release() {
	for _, t := range x.tables {
		t.close()
	}
	x.tables, x.drawn, x.known, x.knownOn = nil, nil, nil, nil
	clear(x.shares[:cap(x.shares)])
	x.render.shrink()
}
