package session

import (
	"bytes"
	"sync"
	"time"

	"sherd/internal/catalog"
	"sherd/internal/exec"
	"sherd/internal/txn"
	"sherd/internal/wire"
)

// pipeline holds Executes that have been put off because more messages had already
// arrived, so that they can go to the nodes together.
//
// Meanwhile the session answers only messages that an error would leave no trace of, and
// holds those answers back. Anything else runs the pipeline first.
type pipeline struct {
	session *Session
	steps   []exec.Step
	entries []entry
	size    int // roughly, of what the nodes will be sent
	// mixed says that some steps are for the home node and some are not, and writes that one may have an effect.
	mixed, writes bool

	client *wire.Writer
	held   bytes.Buffer
	hold   *wire.Writer // to held
	passed int          // how much of held the client has had
	// current is the entry whose turn has come.
	current *entry
	// since is when the last step ended, or the first was sent.
	since time.Time
	spare []*portal
}

type entry struct {
	portal *portal
	// held is how much had been held back by its Execute, and unnamed the unnamed statement then.
	held    int
	unnamed *prepared
}

const (
	// maxQueued keeps a batch within the sockets' buffers: a node stops reading while nobody reads its rows.
	maxQueued = 48 << 10
	// stepOverhead covers the messages around a step, and keeps a pipeline to a few hundred.
	stepOverhead = 128
)

// pipelines spares an idle session the buffers.
var pipelines = sync.Pool{New: func() any {
	q := &pipeline{}
	q.hold = wire.NewWriter(&q.held)
	return q
}}

// enqueue puts off the Execute of a portal, and reports whether it has.
func (s *Session) enqueue(p *portal) (bool, error) {
	next, stmt := s.in.Peek(), &p.statement.Statement
	if s.queue == nil && next != 'B' && next != 'P' || p.started || p.limit > 0 || stmt.Utility != nil ||
		len(s.portals) > 1 || s.portals[""] != p || len(p.message)+len(stmt.Text) > maxQueued {
		return false, nil
	}
	if s.queue == nil {
		s.entry.Begin(stmt.Text, time.Now(), s.state == idle)
	}
	if s.state == idle {
		// The nodes get no block unless runQueue finds that they need one.
		s.state = implicit
		s.runner.StartTransaction(true)
		s.startTimer(transactionTimeout)
	}
	var step exec.Step
	if ok, err := s.runner.Route(&step, stmt, &p.args); !ok || err != nil {
		s.runner.Txn.Begin()
		return false, err
	}
	if s.queue != nil && !s.queue.admits(&step, p) {
		if err := s.runQueue(false); err != nil {
			return false, err
		}
	}
	if s.queue == nil {
		s.queue = pipelines.Get().(*pipeline)
		s.queue.session, s.queue.client, s.out = s, s.out, s.queue.hold
	}
	s.queue.add(&step, p)
	return true, nil
}

func (q *pipeline) cost(p *portal) int {
	if last := len(q.entries) - 1; last >= 0 && q.entries[last].portal.statement == p.statement && p.statement.Named {
		return stepOverhead + len(p.message)
	}
	return stepOverhead + len(p.message) + len(p.statement.Text)
}

func (q *pipeline) admits(step *exec.Step, p *portal) bool {
	return q.size+q.cost(p) <= maxQueued && (!q.mixed && !q.mixes(step) || !q.writes && step.OnlyReads())
}

func (q *pipeline) mixes(step *exec.Step) bool {
	return (step.Node() == catalog.HomeID) != (q.steps[0].Node() == catalog.HomeID)
}

func (q *pipeline) add(step *exec.Step, p *portal) {
	_ = q.hold.Flush() // to memory
	q.size += q.cost(p)
	q.steps, q.entries = append(q.steps, *step), append(q.entries, entry{p, q.held.Len(), q.session.prepared[""]})
	q.mixed, q.writes = q.mixed || q.mixes(step), q.writes || !step.OnlyReads()
	p.started, p.queued = true, true
}

// Settle runs the Executes that have been put off. It must come before any message but
// Describe, Execute, Sync, and Parse and Bind without a name.
func (s *Session) Settle() error {
	if s.queue == nil {
		return nil
	}
	s.runner.Txn.StartStatement()
	defer s.runner.Txn.EndStatement()
	return s.runQueue(false)
}

// Pause follows each message. It settles if no other has arrived yet.
func (s *Session) Pause() error {
	if s.queue != nil && (s.in.Peek() == 0 || s.queue.hold.Spill() == nil && s.queue.held.Len() > maxQueued) {
		return s.Settle()
	}
	return nil
}

// runQueue runs the pipeline, if there is one. last says that the transaction ends with it.
func (s *Session) runQueue(last bool) error {
	q := s.queue
	if q == nil {
		return nil
	}
	// The nodes time each statement. Their replies come only at the end.
	if s.timeouts.running[statementTimeout] {
		s.stopTimer(statementTimeout)
		defer s.startTimer(statementTimeout)
	}
	if t := s.runner.Txn; !last || q.writes || t.Isolation() != txn.ReadCommitted {
		t.Begin()
	}
	_ = q.hold.Flush() // to memory
	s.queue, s.out, q.since = nil, q.client, time.Now()
	err := s.runner.RunSteps(q.steps, q)
	if err == nil {
		q.pass(q.held.Len())
	} else {
		q.undo()
	}
	q.recycle()
	return err
}

func (q *pipeline) pass(end int) {
	q.client.Bytes(q.held.Bytes()[q.passed:end])
	q.passed = end
}

// Sink sends the answers to the messages that came before step i's Execute.
func (q *pipeline) Sink(i int) exec.Sink {
	q.current = &q.entries[i]
	q.pass(q.current.held)
	return q.current.portal
}

// Done completes step i's Execute.
func (q *pipeline) Done(i int, result exec.Result) {
	q.entries[i].portal.result = result
	q.session.complete(result)
	took := time.Since(q.since)
	q.since = q.since.Add(took)
	q.steps[i].NoteUse()
	q.session.count(&q.entries[i].portal.statement.Statement, q.since, took, result.Count, nil)
}

// undo forgets the messages after the Execute that has failed, which PostgreSQL would have dropped.
func (q *pipeline) undo() {
	s, e := q.session, q.current
	if delete(s.prepared, ""); e.unnamed != nil {
		s.prepared[""] = e.unnamed
	}
	s.portals[""] = e.portal
	e.portal.fail()
}

func (q *pipeline) recycle() {
	for _, e := range q.entries {
		if e.portal.queued = false; e.portal != q.session.portals[""] && cap(e.portal.message) <= maxSpare {
			*e.portal = portal{args: e.portal.args, message: e.portal.message}
			q.spare = append(q.spare, e.portal)
		}
	}
	clear(q.steps)
	clear(q.entries)
	q.held.Reset()
	q.session, q.client, q.current, q.steps, q.entries = nil, nil, nil, q.steps[:0], q.entries[:0]
	q.size, q.passed, q.mixed, q.writes = 0, 0, false, false
	pipelines.Put(q)
}
