package bulk

import (
	"sync"
	"sync/atomic"
	"time"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/txn"
)

const (
	// chunkSize is how much goes to a node in one message.
	chunkSize = 128 << 10
	// backlog is how many chunks a node can fall behind before the others wait for it.
	backlog = 16

	// After a faulty row, the nodes get this long to find an earlier one. The limit is
	// for a node that waits for a lock, or checks a foreign key for rows that are doomed.
	faultGrace = 5 * time.Second
	// After any other failure, they get about as long as a healthy node needs.
	failureGrace = 200 * time.Millisecond
)

// crew is the feeds of one COPY.
type crew struct {
	txn   *txn.Txn
	feeds []*feed
	busy  sync.WaitGroup

	failed  atomic.Bool // there is no point in reading on
	gaveUp  atomic.Bool // the nodes were cancelled, having outlasted their grace
	timers  sync.WaitGroup
	stopped chan struct{}
}

// feed is the stream to one node. The session's goroutine fills it, one goroutine
// writes it out, and another reads the node's replies.
type feed struct {
	crew *crew
	node *catalog.Node
	data []byte // the chunk being filled

	queue, free chan []byte // nil until run
	failure     string      // what to end with in place of CopyDone; set before queue is closed
	ended       atomic.Bool // the end of the data has gone out

	// The outcome, once crew.end has returned.
	rows  int64
	err   error
	early bool // err does not depend on how the data ended
}

func newCrew(t *txn.Txn) *crew { return &crew{txn: t, stopped: make(chan struct{})} }

func (c *crew) add(n *catalog.Node) *feed {
	f := &feed{crew: c, node: n}
	c.feeds = append(c.feeds, f)
	return f
}

// fail cancels the nodes that are still busy after grace.
func (c *crew) fail(grace time.Duration) {
	c.failed.Store(true)
	c.timers.Go(func() {
		select {
		case <-time.After(grace):
			c.gaveUp.Store(true)
			c.txn.Cancel()
		case <-c.stopped:
		}
	})
}

// end takes every node out of COPY mode and waits for its outcome. With a cause, the nodes' COPY fails.
func (c *crew) end(cause error) {
	if cause != nil {
		c.fail(failureGrace)
	}
	for _, f := range c.feeds {
		if cause != nil {
			f.failure = "the coordinator has stopped the COPY"
		}
		if f.running() {
			close(f.queue)
		}
	}
	c.busy.Wait()
	close(c.stopped)
	c.timers.Wait()
}

func (f *feed) running() bool { return f.queue != nil }

// run takes over conn until crew.end. It first starts stmt, unless that is nil because conn is in COPY mode.
func (f *feed) run(conn *node.Conn, stmt *node.Statement) {
	f.queue, f.free = make(chan []byte, backlog), make(chan []byte, backlog+2)
	f.crew.busy.Go(func() {
		if stmt != nil {
			if _, f.err = conn.StartCopyIn(stmt); f.err != nil {
				f.early = true
				f.crew.fail(failureGrace)
				for range f.queue {
				}
				return
			}
		}
		f.crew.busy.Go(func() { f.read(conn) })
		f.write(conn)
	})
}

// write leaves errors to read, which meets the same broken connection.
func (f *feed) write(conn *node.Conn) {
	for data := range f.queue {
		_ = conn.CopyData(data)
		if cap(data) <= 2*chunkSize {
			f.free <- data[:0]
		}
	}
	f.ended.Store(true)
	_ = conn.EndCopyIn(f.failure)
}

func (f *feed) read(conn *node.Conn) {
	if conn.AwaitReply() {
		f.early = !f.ended.Load()
		f.crew.fail(faultGrace)
	}
	result, err := conn.Collect()
	if f.rows, f.err = countOf(result.Tag), err; conn.Broken() {
		f.early = true
		f.crew.fail(failureGrace)
	}
}

// push hands over the chunk. It blocks while the node's backlog is full.
func (f *feed) push() {
	if len(f.data) == 0 {
		return
	}
	full := len(f.data) >= chunkSize
	f.queue <- f.data
	select {
	case f.data = <-f.free:
	default:
		if f.data = nil; full {
			f.data = make([]byte, 0, chunkSize+chunkSize/8)
		}
	}
}
