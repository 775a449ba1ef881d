package exec

import (
	"cmp"
	"errors"
	"slices"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/plan"
	"sherd/internal/wire"
)

// Step is a statement of a client's pipeline that needs one node. It is planned and
// routed, and waits to travel with its neighbours.
type Step struct {
	run   run
	share share
}

// Route fills in step and reports true if s can be one. It sends nothing that has an effect.
// The statement and its arguments must stay as they are until RunSteps.
func (r *Runner) Route(step *Step, s *Statement, args *Args) (bool, error) {
	x := &step.run
	*x = run{Runner: r, stmt: s, args: args, shares: x.shares}
	for options := r.sessionOptions(); ; options.FixNow = true {
		if err := x.choosePlan(options); err != nil {
			if _, ok := errors.AsType[substituted](err); ok {
				err = nil
			}
			return false, err
		}
		if !travelsTogether(x.plan) || r.callers != nil || r.crossing.check(x.plan) != nil {
			return false, nil
		}
		b, err := x.target(x.plan.Main)
		if errors.Is(err, errUnroute) {
			return false, nil
		}
		if err != nil || len(b.shares) > 1 || len(x.plan.Main.Draws) > 0 && b.shares[0].node.ID == catalog.HomeID {
			return false, err
		}
		if x.nodes.Moving && (r.Txn.KeepsSnapshot() || x.dueToMove()) {
			return false, nil // by itself, it can wait for its rows or start again
		}
		step.share = b.shares[0]
		switch {
		case options.FixNow:
			r.Txn.Begin()
			return true, r.clock.fix(r.Txn)
		case !x.plan.NodeTime:
			return true, nil
		case len(x.plan.Main.Draws) == 0 && r.clock.useNode(step.share.node, r.Txn):
			r.clock.node = step.share.node
			return true, nil
		}
	}
}

// travelsTogether reports whether a plan is one task, which needs nothing of earlier
// statements that its own node would not give it.
func travelsTogether(p *plan.Plan) bool {
	t := p.Main
	given := func(v plan.Value) bool { return v.Source != plan.Drawn && v.Source != plan.Computed }
	return p.Tier <= plan.Routed && p.Stages == 1 && !p.Packing.Needed() && !p.PassesTime && !p.Firing.Diverts && t.Moves == nil && !t.Probes && p.Traits&^(catalog.Stable|catalog.Volatile|catalog.UsesHome|catalog.UsesSequences) == 0 &&
		len(p.Settings)+len(p.SetConfigs) == 0 && !p.SequenceState && !t.DrawsWrite &&
		!slices.ContainsFunc(t.Draws, func(d plan.Draw) bool { return d.Sequence == "" }) &&
		!slices.ContainsFunc(t.Rows, func(row plan.Row) bool { return !given(row.Key) }) &&
		!slices.ContainsFunc(t.Target.Keys, func(key plan.Key) bool { return !given(key.Value) })
}

// OnlyReads reports whether the step is a read with no effect at all.
func (s *Step) OnlyReads() bool {
	return !s.run.plan.Writes && !s.run.plan.Has(catalog.Volatile|catalog.UsesHome)
}

// Node returns the id of the step's node.
func (s *Step) Node() int32 { return s.share.node.ID }

// Replies takes the results of steps, in order.
type Replies interface {
	// Sink is called when the turn of step i has come.
	Sink(i int) Sink
	Done(i int, result Result)
}

// RunSteps runs steps up to the first that fails. If any has an effect, they must all be for
// the home node or all for workers, and they wait for locks in the order in which they are given.
func (r *Runner) RunSteps(steps []Step, replies Replies) error {
	if err := cmp.Or(r.drawAll(steps), r.secureSequences()); err != nil {
		replies.Sink(0)
		return err
	}
	waitAhead(steps)
	ends := turns(steps)
	if len(ends) > minTurns && !slices.ContainsFunc(steps, mayCatch) {
		if done, err := r.hasten(steps, replies); done {
			return err
		}
	}
	start := 0
	for _, end := range ends {
		if err := r.runTogether(steps[start:end], start, replies); err != nil {
			return err
		}
		start = end
	}
	return nil
}

// turns cuts steps into runs that are all for one node or all plain reads, and returns where each ends.
func turns(steps []Step) (ends []int) {
	start, spread, reads := 0, false, true
	for i := range steps {
		spread, reads = spread || steps[i].Node() != steps[start].Node(), reads && steps[i].OnlyReads()
		if spread && !reads {
			ends, start, spread, reads = append(ends, i), i, false, steps[i].OnlyReads()
		}
	}
	return append(ends, len(steps))
}

// runTogether sends one batch to each node. The first of steps is number first of replies.
func (r *Runner) runTogether(steps []Step, first int, replies Replies) error {
	conns, sent, unsent := r.sendSteps(steps)
	for _, conn := range conns {
		_ = conn.Sync() // a failure shows in the step's reply
	}
	for i := range steps[:sent] {
		result, err := steps[i].receive(replies.Sink(first + i))
		if err != nil {
			return err
		}
		if s := &steps[i]; i == len(steps)-1 && s.run.looksAgain(s.run.plan.Main, s.share.node, result) {
			return r.repeatLast(steps, conns, first, replies)
		}
		replies.Done(first+i, result)
	}
	for _, conn := range conns {
		unsent = cmp.Or(unsent, conn.Drain())
	}
	if sent < len(steps) {
		replies.Sink(first + sent)
	}
	return cmp.Or(unsent, r.secureSequences())
}

// sendSteps adds steps to their nodes' batches, up to the first that cannot be sent.
func (r *Runner) sendSteps(steps []Step) (conns []*node.Conn, sent int, err error) {
	defer r.render.shrink()
	// What a connection needs queued must precede its whole batch.
	for i := range steps {
		if _, err = steps[i].enlist(); err != nil {
			steps = steps[:i]
			break
		}
	}
	for i := range steps {
		x, s := &steps[i].run, &steps[i].share
		if err := x.bind(x.plan.Main, s, 1, true); err != nil {
			return conns, i, err
		}
		if s.conn.Execute("", 0); s.harvest {
			s.conn.Send(harvestStatement(x.sequenceNames()))
		}
		if !slices.Contains(conns, s.conn) {
			conns = append(conns, s.conn)
		}
	}
	return conns, len(steps), err
}

func (s *Step) enlist() (*node.Conn, error) {
	x := &s.run
	if err := x.CheckFrozen(x.plan.Relations...); err != nil {
		return nil, err
	}
	conn, err := x.conn(x.plan.Main, s.share.node)
	if err == nil && s.Node() == catalog.HomeID && x.plan.Has(catalog.UsesSequences) {
		x.sequences.claim(conn)
	}
	return conn, err
}

// drawAll draws the sequence values of all steps in one round trip.
func (r *Runner) drawAll(steps []Step) error {
	first := slices.IndexFunc(steps, func(s Step) bool { return len(s.run.plan.Main.Draws) > 0 })
	if first < 0 {
		return nil
	}
	return r.Txn.ConsultToDraw(steps[first].run.home(), func(c *node.Conn) error {
		r.sequences.claim(c)
		for i := range steps {
			if err := steps[i].run.sendDraws(c, steps[i].run.plan.Main); err != nil {
				return err
			}
		}
		if err := c.Sync(); err != nil {
			return err
		}
		result, err := c.Collect()
		for i := 0; err == nil && i < len(steps); i++ {
			x := &steps[i].run
			result.Rows = x.keepDrawn(x.plan.Main.Draws, result.Rows)
		}
		return withoutPosition(err)
	})
}

// receive passes on the step's part of its node's replies.
func (s *Step) receive(sink Sink) (result Result, err error) {
	x, checked := &s.run, false
	for complete := false; ; {
		kind, body, err := s.share.conn.Receive()
		if err != nil {
			return result, x.blameNames(x.clientError(err, &s.share))
		}
		if !checked {
			if err, checked = x.checkPlacement(), true; err != nil {
				return result, err
			}
		}
		switch {
		case kind == 'D' && complete:
			x.recordSequence(wire.Row(nil, body))
		case kind == 'D':
			x.Source = s.share.node
			if err := sink.Row(body); err != nil {
				return result, err
			}
		case complete:
			return result, nil
		default:
			result, complete = parseTag(body), true
			if result.Verb = cmp.Or(x.plan.Verb, result.Verb); x.plan.Main.Writes {
				x.Txn.Wrote(s.share.node, result.Count)
			}
			if !s.share.harvest {
				return result, nil
			}
		}
	}
}
