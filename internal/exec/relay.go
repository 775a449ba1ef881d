package exec

import (
	"bytes"
	"strconv"

	"sherd/internal/plan"
	"sherd/internal/txn"
	"sherd/internal/wire"
)

// stream reads one node's replies to a task.
type stream struct {
	x     *run
	task  *plan.Task
	share *share
	// row is the DataRow that has been read and not yet used. It is nil at the end.
	row    []byte
	result Result
}

// next reads on to the next row, or to the end of the batch.
func (s *stream) next() error {
	s.row = nil
	for complete := false; ; {
		kind, body, err := s.share.conn.Receive()
		switch {
		case err != nil && s.task.Writes && !s.x.Txn.Open():
			return txn.Uncertain(s.share.conn, s.x.clientError(err, s.share))
		case err != nil:
			return s.x.clientError(err, s.share)
		case kind == 'Z':
			return nil
		case kind == 'D' && complete:
			s.x.recordSequence(wire.Row(nil, body))
		case kind == 'D':
			s.row = body
			return nil
		case kind == 'T':
			s.share.description = append([]byte{}, body...)
		case kind == 'C' && !complete:
			if s.share.fetched {
				body = bytes.Replace(body, []byte("FETCH"), []byte("SELECT"), 1)
			}
			s.result, complete = parseTag(body), true
		}
	}
}

func (s *stream) pass(sink Sink) error {
	s.x.Source = s.share.node
	return sink.Row(s.row)
}

var verbs = []string{"SELECT", "UPDATE", "INSERT 0", "DELETE", "MERGE"}

// parseTag takes apart the body of a CommandComplete.
func parseTag(body []byte) Result {
	tag := bytes.TrimSuffix(body, []byte{0})
	if i := bytes.LastIndexByte(tag, ' '); i >= 0 {
		for _, verb := range verbs {
			if string(tag[:i]) == verb {
				count, _ := strconv.ParseInt(string(tag[i+1:]), 10, 64)
				return Result{Verb: verb, Count: count}
			}
		}
	}
	return Result{Verb: string(tag), Count: -1}
}

// relay passes a task's rows to sink, and sums its tags.
func (x *run) relay(t *plan.Task, b batch, sink Sink) (Result, error) {
	var one [1]stream
	streams := one[:0]
	for i := range b.shares {
		streams = append(streams, stream{x: x, task: t, share: &b.shares[i]})
	}
	// A write has done all its work by its first reply, so no row is sent before every node has succeeded.
	ready := streams[:1]
	if t.Writes || t.Finish != nil || t.Missed != nil || t.Overtakable {
		ready = streams
	}
	for i := range ready {
		if err := ready[i].next(); err != nil {
			return Result{}, err
		}
	}
	if len(streams) == 1 && x.looksAgain(t, b.shares[0].node, streams[0].result) {
		if err := x.sendEach(t, b, true); err != nil {
			return Result{}, err
		}
		return x.relay(t, b, sink)
	}
	if err := x.answer(t, &streams[0], sink); err != nil {
		return Result{}, err
	}
	if !x.DB.Has(x.nodes) {
		if err := x.redescribeRelayed(streams, sink); err != nil {
			return Result{}, err
		}
	}
	if t.Finish != nil {
		return x.interleaveSorted(t.Finish, streams, sink)
	}
	if t.Ordered && len(streams) > 1 {
		if err := interleaveDealt(b.dealt, streams, sink); err != nil {
			return Result{}, err
		}
	}
	var total Result
	for i := range streams {
		s := &streams[i]
		var err error
		if i >= len(ready) {
			err = s.next()
		}
		for err == nil && s.row != nil {
			if err = s.pass(sink); err == nil {
				err = s.next()
			}
		}
		if err != nil {
			return total, err
		}
		if t.Writes && x.Txn.Open() {
			x.Txn.Wrote(s.share.node, s.result.Count)
		}
		total.Verb, total.Count = s.result.Verb, total.Count+s.result.Count
	}
	return total, nil
}

// answer is the point of no return: the first node has replied, and the sink is about to hear of it.
func (x *run) answer(t *plan.Task, first *stream, sink Sink) error {
	stale := !x.DB.Has(x.nodes)
	if stale {
		if err := x.checkAnswer(t, first); err != nil {
			return err
		}
	}
	if t != x.plan.Main {
		return nil
	}
	x.answered = true
	if description := x.variant.description.RowBody; x.args.Describe && description != nil {
		if stale && x.Outdated() && first.share.description != nil && x.plan.Stages == 1 && t.Finish == nil {
			description = first.share.description // the statement may have waited for ALTER TABLE
		}
		sink.Describe(description)
	}
	return nil
}

func (x *run) checkAnswer(t *plan.Task, first *stream) error {
	if !t.Reads && !t.Writes {
		return x.checkNames() // a view may have gained a table
	}
	if !t.Writes || x.Txn.Open() {
		return x.checkRows()
	}
	// A write that has committed by itself and changed rows cannot run again.
	if err := x.checkCommitted(first); err != nil {
		return err
	}
	if first.row != nil || first.result.Count != 0 {
		return x.checkCommittedNames()
	}
	return x.checkPlacement()
}
