package exec

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/plan"
	"sherd/internal/txn"
)

// draw evaluates a task's draws on the home node, in one round trip.
func (x *run) draw(t *plan.Task) error {
	if x.drawn = nil; len(t.Draws) == 0 || x.dry {
		return nil
	}
	if d := t.Draws[0]; len(t.Draws) == 1 && d.Many != nil && t == x.plan.Main && x.variant.draws.open.Load() && x.Txn.StandsApart() {
		if values, err := x.variant.draws.take(x, d); err != nil {
			return withoutPosition(err)
		} else if values != nil {
			x.drawn = [][][]byte{values}
			x.sequences.note(d.Sequence, values[d.Count-1])
			x.sequences.note("", values[d.Count-1])
			return nil
		}
	}
	if t.DrawsWrite {
		x.Txn.Begin()
		if _, err := x.Txn.ConnFor(x.home(), txn.Write, x.plan.Tables); err != nil {
			return err
		}
	}
	consult := x.Txn.ConsultToDraw
	computed := slices.ContainsFunc(t.Draws, func(d plan.Draw) bool { return d.Sequence == "" })
	if computed {
		consult = x.Txn.Consult // it may read tables
	}
	if computed && x.plan.Tables == catalog.AnyTables {
		if err := x.Txn.CheckSerializable(x.home(), catalog.AnyTables); err != nil {
			return err
		}
	}
	return consult(x.home(), func(c *node.Conn) error {
		x.sequences.claim(c)
		if err := x.sendDraws(c, t); err != nil {
			return err
		}
		if computed && x.plan.Has(catalog.UsesSequences) {
			c.Send(harvestStatement(x.sequenceNames()))
		}
		if err := c.Sync(); err != nil {
			return err
		}
		result, err := c.Collect()
		if err != nil {
			return withoutPosition(err)
		}
		for _, row := range x.keepDrawn(t.Draws, result.Rows) {
			x.recordSequence(row)
		}
		return nil
	})
}

func (x *run) sendDraws(c *node.Conn, t *plan.Task) error {
	for _, d := range t.Draws {
		stmt, err := x.statement(d.Query, nil, nil)
		if err != nil {
			return err
		}
		stmt.ID = d.Query.ID
		if c.Send(stmt); d.Sequence != "" {
			c.Send(loggedStatement.With(d.Sequence))
		}
	}
	return nil
}

// keepDrawn takes the replies to sendDraws from rows, and returns the rest.
func (x *run) keepDrawn(draws []plan.Draw, rows [][][]byte) [][][]byte {
	x.drawn = make([][][]byte, len(draws))
	for i, d := range draws {
		for _, row := range rows[:d.Count] {
			x.drawn[i] = append(x.drawn[i], row[0])
		}
		if rows = rows[d.Count:]; d.Sequence != "" {
			x.sequences.record([]byte(d.Sequence), x.drawn[i][d.Count-1], rows[0][0])
			if x.variant != nil && len(draws) == 1 {
				x.variant.draws.open.Store(string(rows[0][1]) == "1")
			}
			x.sequences.note("", x.drawn[i][d.Count-1])
			rows = rows[1:]
		}
	}
	return rows
}

// drawQueue lets the sessions that run one plan share round trips for its sequence. A round trip
// starts after all its requests, so each gets values that it could have drawn by itself.
type drawQueue struct {
	// open says that the sequence is known to cache no values, which would belong to one session.
	open atomic.Bool

	mu      sync.Mutex
	led     bool // some session is drawing, or has been told to
	waiting []*drawRequest
}

type drawRequest struct {
	count  int
	values [][]byte
	// done gets true if the request's session is to draw for the waiting ones.
	done chan bool
}

// drawPatience bounds a wait for another session, which neither a cancel nor the search for deadlocks would see.
const drawPatience = 250 * time.Millisecond

// take returns secured values, or nil if the session must draw its own.
func (q *drawQueue) take(x *run, d plan.Draw) (_ [][]byte, err error) {
	own := &drawRequest{count: d.Count, done: make(chan bool, 1)}
	q.mu.Lock()
	leads := !q.led
	q.led, q.waiting = true, append(q.waiting, own)
	q.mu.Unlock()
	if !leads {
		timer := time.NewTimer(drawPatience)
		defer timer.Stop()
		select {
		case leads = <-own.done:
		case <-timer.C:
			q.withdraw(own)
			return nil, nil
		}
	}
	if leads {
		err = q.lead(x, d)
	} else if own.values != nil {
		x.sequences.conn = nil // its back end has an earlier currval
	}
	return own.values, err
}

func (q *drawQueue) withdraw(r *drawRequest) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = slices.DeleteFunc(q.waiting, func(other *drawRequest) bool { return other == r })
	select {
	case leads := <-r.done:
		if leads {
			q.handOn()
		}
	default:
	}
}

// handOn picks the next session to draw. The caller holds the lock.
func (q *drawQueue) handOn() {
	if q.led = len(q.waiting) > 0; q.led {
		q.waiting[0].done <- true
	}
}

func (q *drawQueue) lead(x *run, d plan.Draw) error {
	q.mu.Lock()
	// The leader's own comes last, so that its back end has its currval.
	requests, total := append(q.waiting[1:], q.waiting[0]), 0
	q.waiting = nil
	q.mu.Unlock()
	for _, r := range requests {
		total += r.count
	}
	rows, err := x.drawMany(d, total)
	q.mu.Lock()
	q.handOn()
	q.mu.Unlock()
	for _, r := range requests {
		for i := 0; i < r.count && err == nil; i++ {
			r.values, rows = append(r.values, rows[0][0]), rows[1:]
		}
		r.done <- false
	}
	return err
}

// drawMany returns count rows, each with a secured value.
func (x *run) drawMany(d plan.Draw, count int) ([][][]byte, error) {
	var result node.Result
	err := x.Txn.Borrow(x.home(), func(c *node.Conn) (err error) {
		x.sequences.claim(c)
		c.Send(&node.Statement{ID: d.Many.ID, SQL: d.Many.SQL, Params: [][]byte{strconv.AppendInt(nil, int64(count), 10)}})
		if err = c.Start(loggedStatement.With(d.Sequence)); err == nil {
			result, err = c.Collect()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	logged := result.Rows[count]
	return result.Rows, x.SecureSequence(d.Sequence, string(logged[0]), string(logged[2]) == "t")
}
