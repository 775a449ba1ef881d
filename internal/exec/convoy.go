package exec

import (
	"bytes"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/plan"
	"sherd/internal/txn"
)

// A lookup of one row costs a node less than the round trip that brings it. So sessions that are
// ready at the same moment to run the same lookup send it in one batch: a convoy. Its leader
// waits for nobody who is not running already.
//
// Each lookup is sent after its client has asked, and so sees what it would have seen alone.
// It has no effect, so whatever else befalls a convoy, each member can run its own again.

const (
	// minCrowd is how many sessions must be running a lookup before one looks for company.
	minCrowd  = 3
	maxConvoy = 16
	// maxConvoyParams bounds the bytes of a lookup's parameters, to keep a batch within the
	// sockets' buffers: a node stops reading while nobody reads its rows.
	maxConvoyParams = 2 << 10
	// convoyPatience bounds a wait for the leader, which neither a cancel nor the search for deadlocks would see.
	convoyPatience = 20 * time.Millisecond
)

// convoys are those of one plan.
type convoys struct {
	running atomic.Int32
	// A node runs a batch in order, so a convoy does not pay if its lookups wait for the disk.
	single, joint trend

	mu      sync.Mutex
	forming []*convoy
}

type convoyKey struct {
	node      int32
	statement node.ID
	sessions  txn.Likeness
}

type convoy struct {
	key convoyKey
	// lookups belong to their sessions, and are valid until the convoy ends. The leader's is first.
	lookups []*node.Statement

	ending sync.Once
	ended  chan struct{}
	// rows has a DataRow or nil for each lookup. It is nil if the convoy has failed.
	rows [][]byte
}

func (c *convoy) end(rows [][]byte) {
	c.ending.Do(func() {
		c.rows = rows
		close(c.ended)
	})
}

// trend is a moving average of times. Updates may race, which only loses a sample.
type trend struct{ atomic.Int64 }

func (t *trend) note(took time.Duration, weight int64) {
	mean := t.Load()
	t.Store(mean + (int64(took)-mean)/weight)
}

func (q *convoys) pay() bool { return q.joint.Load() <= q.single.Load()*3/2 }

// join adds a lookup to a convoy that is forming, and returns its place there.
func (q *convoys) join(key convoyKey, lookup *node.Statement) (*convoy, int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, c := range q.forming {
		if c.key == key && len(c.lookups) < maxConvoy {
			c.lookups = append(c.lookups, lookup)
			return c, len(c.lookups) - 1
		}
	}
	return nil, 0
}

// form returns a convoy of the lookup and those that join while the other sessions have their turn.
func (q *convoys) form(key convoyKey, lookup *node.Statement) *convoy {
	c := &convoy{key: key, lookups: append(make([]*node.Statement, 0, 4), lookup), ended: make(chan struct{})}
	q.mu.Lock()
	q.forming = append(q.forming, c)
	q.mu.Unlock()
	runtime.Gosched()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.forming = slices.DeleteFunc(q.forming, func(other *convoy) bool { return other == c })
	return c
}

func (x *run) mayJoinConvoy(t *plan.Task) bool {
	return t.Point && x.plan.Traits == 0 && x.explain == nil && !x.portal && x.args.Prefix == "" && !x.nodes.Moving && x.Txn.Unattached()
}

// lookUp runs a main task that mayJoinConvoy.
func (x *run) lookUp(t *plan.Task, sink Sink) (Result, error) {
	q := &x.variant.convoys
	crowded := q.running.Add(1) >= minCrowd
	defer q.running.Add(-1)
	b, err := x.target(t)
	if err != nil {
		return Result{}, err
	}
	if crowded && len(b.shares) == 1 {
		found := stream{x: x, task: t, share: &b.shares[0]}
		if served, err := x.travel(q, &found); err != nil {
			return Result{}, x.clientError(err, found.share)
		} else if served {
			if err := x.answer(t, &found, sink); err != nil || found.row == nil {
				return Result{Verb: "SELECT"}, err
			}
			return Result{Verb: "SELECT", Count: 1}, found.pass(sink)
		}
	}
	sent := time.Now()
	if err := x.sendAll(t, b, true); err != nil {
		return Result{}, err
	}
	result, err := x.relay(t, b, sink)
	if crowded {
		q.single.note(min(time.Since(sent), convoyPatience), 256)
		q.joint.note(0, 4096) // so that convoys are tried again
	}
	return result, err
}

// travel sets the stream's row, or reports that the session must run its lookup by itself.
func (x *run) travel(q *convoys, found *stream) (served bool, err error) {
	if !q.pay() {
		return false, nil
	}
	n := found.share.node
	lookup, err := x.shareStatement(found.task, found.share, 1, true)
	if err != nil || lookup.ID == 0 || paramBytes(lookup) > maxConvoyParams {
		return false, err
	}
	key := convoyKey{n.ID, lookup.ID, x.Txn.Likeness()}
	var rows [][]byte
	c, place := q.join(key, lookup)
	if c != nil {
		<-c.ended
		rows = c.rows
	} else {
		rows, err = x.lead(q, n, key, lookup)
	}
	if rows != nil {
		found.row = rows[place]
	}
	return rows != nil, err
}

func paramBytes(s *node.Statement) (size int) {
	for _, value := range s.Params {
		size += 4 + len(value)
	}
	return size
}

// lead returns the rows of a new convoy, or nil if nobody has joined it or it has failed.
func (x *run) lead(q *convoys, n *catalog.Node, key convoyKey, lookup *node.Statement) ([][]byte, error) {
	conn, err := x.Txn.Conn(n, txn.Read) // it may wait, so nobody must be waiting for it
	if err != nil {
		return nil, err
	}
	c := q.form(key, lookup)
	if len(c.lookups) == 1 {
		return nil, nil
	}
	defer c.end(nil)
	sent := time.Now()
	for _, lookup := range c.lookups {
		conn.Send(lookup)
	}
	defer time.AfterFunc(convoyPatience, func() { c.end(nil) }).Stop()
	rows, err := receiveConvoy(conn, len(c.lookups))
	q.joint.note(min(time.Since(sent), 2*convoyPatience), 256)
	c.end(rows)
	return rows, err
}

// receiveConvoy returns no rows if the node has sent an error, a notice, or several rows for a key, as a
// comparison in another type can find. It returns an error only if the first lookup would have had it alone.
func receiveConvoy(conn *node.Conn, lookups int) ([][]byte, error) {
	spoilt, own := false, conn.OnNotice
	conn.OnNotice = func([]byte) { spoilt = true }
	defer func() { conn.OnNotice = own }()
	if err := conn.Sync(); err != nil {
		return nil, err
	}
	rows := make([][]byte, lookups)
	for at := 0; conn.Busy(); {
		switch kind, body, err := conn.Receive(); {
		case err != nil && (at == 0 || conn.Broken()):
			return nil, err
		case err != nil || kind == 'Z' && spoilt:
			return nil, nil
		case kind == 'D' && rows[at] != nil:
			spoilt = true
		case kind == 'D':
			rows[at] = bytes.Clone(body)
		case kind == 'C':
			at++
		}
	}
	return rows, nil
}
