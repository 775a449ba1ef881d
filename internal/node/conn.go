// Package node holds the connections to PostgreSQL servers, and their pools.
//
// Every statement travels in the extended protocol, so that transaction control
// and settings can ride in the same write as the statement that needs them.
package node

import (
	"bytes"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"sherd/internal/charset"
	"sherd/internal/pgerr"
	"sherd/internal/wire"
)

// Transaction states, as ReadyForQuery reports them.
const (
	Idle    = 'I'
	InBlock = 'T'
	Failed  = 'E'
)

// Conn is one connection to a node. Work on it goes in batches: any number of
// Queue calls, then Send calls, then Sync, then Receive until ReadyForQuery.
//
// One goroutine uses a Conn at a time, with these exceptions: Cancel and
// Interrupt are safe from anywhere, and during COPY FROM one goroutine may write
// while another receives.
type Conn struct {
	// OnNotice gets the body of each NoticeResponse. It may be nil.
	OnNotice func(body []byte)
	// SequenceUser names the session whose currval and lastval the back end holds.
	SequenceUser uint64
	// Untimed keeps the node from timing the waits between batches, until Release. A
	// session that works on another node is not idle, so it does its own timing.
	Untimed bool

	pool   *Pool
	server Address
	login  Login
	socket net.Conn
	tcp    *net.TCPConn
	in     *wire.Reader
	out    *wire.Writer

	key      pgproto3.BackendKeyData
	reported map[string]string
	status   byte
	quiet    int  // statements whose replies are dropped
	secret   int  // how many of those, from the first on, must not be quoted
	loaded   bool // the batch so far has a statement that is not quiet
	muted    bool // notices are dropped until the batch ends
	loud     bool // those of quiet statements are not
	paused   bool // the batch has been written without its Sync
	undone   bool // this batch held an error or a rollback

	firstCharset charset.Charset // at login
	unspelled    error           // why a statement of this batch could not be encoded

	notifications []Notification

	prepared preparedSet
	settings settingsState

	voucher    voucher
	generation uint64
	idleSince  time.Time
	pinned     bool

	// The pool's mutex guards these.
	owner       any
	seenBatches uint32
	seenBusy    bool

	batches atomic.Uint32               // counts those that have ended
	cause   atomic.Pointer[pgerr.Error] // why another goroutine has stopped the batch
	busy    atomic.Bool                 // a batch awaits its ReadyForQuery
	broken  atomic.Bool                 // the socket is unusable
	spent   atomic.Bool                 // usable, but not fit for another session
}

// Address names the server.
func (c *Conn) Address() Address { return c.server }

// PID returns the process id of the back end.
func (c *Conn) PID() uint32 { return c.key.ProcessID }

// Status returns the transaction state after the last batch.
func (c *Conn) Status() byte { return c.status }

// Reported returns the parameters that the server reports, by name. The map is
// the connection's own.
func (c *Conn) Reported() map[string]string { return c.reported }

// Busy reports whether a batch has replies left to receive.
func (c *Conn) Busy() bool { return c.busy.Load() }

// Broken reports whether the connection is lost.
func (c *Conn) Broken() bool { return c.broken.Load() }

// Spend marks the connection as holding state that no other session may see, so
// that Release closes it.
func (c *Conn) Spend() { c.spent.Store(true) }

// Sync ends the batch and writes it.
func (c *Conn) Sync() error {
	c.writeSync()
	c.paused, c.loaded = false, false
	c.busy.Store(true)
	return c.flush()
}

func (c *Conn) writeSync() {
	// A back end starts its idle time-outs at ReadyForQuery, and stops them at any message.
	if c.out.Message('S', nil); c.Untimed {
		c.Hurry()
	}
}

func (c *Conn) flush() error {
	if err := c.out.Flush(); err != nil {
		return c.lost(err)
	}
	return nil
}

// Receive returns the next reply that carries a result: a description, a row, a
// command tag, PortalSuspended, EmptyQueryResponse, a COPY message or, last of
// all, ReadyForQuery. The body is valid until the next call.
//
// An ErrorResponse ends the batch: Receive reads on to ReadyForQuery and returns
// it as a *pgerr.Error.
func (c *Conn) Receive() (kind byte, body []byte, err error) {
	var failure error
	for {
		kind, body, err := c.in.Next()
		if err != nil {
			return 0, nil, c.lost(err)
		}
		if c.absorb(kind, body) {
			continue
		}
		switch kind {
		case 'N':
			return 0, nil, c.lost(errors.New("the commit has not reached the standby"))
		case 'E':
			e := decodeError(body).Convert(c.charset().Read)
			if c.secret > 0 {
				e.Where = ""
			}
			if c.unspelled != nil && e.Code == pgerrcode.SyntaxError {
				e = pgerr.From(c.unspelled)
			}
			if e.Fatal() {
				c.Interrupt()
				c.busy.Store(false)
				c.pool.lastLoss.Store(new(time.Now()))
				return 0, nil, c.farewell(e)
			}
			if cause := c.cause.Load(); cause != nil && e.Code == pgerrcode.QueryCanceled {
				copied := *cause
				e = &copied
			}
			if failure, c.undone = e, true; c.paused {
				_ = c.Sync() // the node skips to it; a failure shows in the next read
			}
			continue
		case 'Z':
			c.endBatch(body)
		}
		return kind, body, failure
	}
}

// farewell returns what to make of a FATAL error. The end of a worker's back end is
// not that of the session, unless the session's own time-out caused it.
func (c *Conn) farewell(e *pgerr.Error) error {
	if strings.HasPrefix(e.Code, "25") {
		return e
	}
	lost := pgerr.New(pgerrcode.ConnectionFailure, "lost the connection to node %s", c.Address()).WithDetail("%s", e.Message)
	if c.pool == c.pool.pools.home && e.Code == pgerrcode.AdminShutdown {
		return e.WithDetail("%s", lost.Message) // perhaps pg_terminate_backend, which runs there
	}
	return lost
}

// unreplicated marks the warning of a commit that was cancelled while it waited for a standby. The
// server goes on to report success, but a failover could lose it. So it counts as a lost connection.
var unreplicated = []byte("\x00RSyncRepWaitForLSN\x00")

// absorb does the bookkeeping for a message, and reports whether that is all it needs.
func (c *Conn) absorb(kind byte, body []byte) bool {
	switch kind {
	case 'D':
		return c.quiet > 0
	case 'C':
		c.undone = c.undone || bytes.HasPrefix(body, []byte("ROLLBACK"))
		if c.quiet == 0 {
			return false
		}
		c.quiet, c.secret = c.quiet-1, max(c.secret-1, 0)
	case '1':
		c.prepared.confirm()
	case 'N':
		if bytes.Contains(body, unreplicated) {
			return false
		}
		if c.OnNotice != nil && !c.muted && (c.quiet == 0 || c.loud && c.secret == 0) && !isAck(body) {
			c.OnNotice(body)
		}
	case 'S':
		c.report(body)
	case 'A':
		c.notify(body)
	case '2', '3', 'n':
	default:
		return false
	}
	return true
}

func (c *Conn) endBatch(body []byte) {
	f := wire.NewFields(body)
	c.status = f.Byte()
	c.prepared.dropUnconfirmed()
	c.settings.endBatch(c.status, c.undone)
	c.quiet, c.secret, c.muted, c.loud, c.undone, c.unspelled = 0, 0, false, false, false, nil
	c.batches.Add(1)
	if c.spent.Load() {
		c.cause.Store(nil)
	}
	c.busy.Store(false)
}

func (c *Conn) report(body []byte) {
	f := wire.NewFields(body)
	name := string(f.String())
	c.reported[name] = string(f.String())
}

func decodeError(body []byte) *pgerr.Error {
	var response pgproto3.ErrorResponse
	if err := response.Decode(body); err != nil {
		return pgerr.From(err)
	}
	// The call stack inside Sherd's own functions tells a client nothing.
	if strings.HasPrefix(response.Where, "PL/pgSQL function sherd.") {
		response.Where = ""
	}
	return (*pgerr.Error)(&response)
}

// Notification is what NOTIFY sends.
type Notification struct{ Channel, Payload string }

func (c *Conn) notify(body []byte) {
	if !c.pinned || c.OnNotice != nil { // a session's back end, where nothing would take it
		return
	}
	f := wire.NewFields(body)
	f.Int32()
	c.notifications = append(c.notifications, Notification{c.charset().Read(string(f.String())), c.charset().Read(string(f.String()))})
}

// AwaitNotifications returns those that have reached this idle, pinned connection,
// or that reach it within timeout. Any other event ends the wait too.
func (c *Conn) AwaitNotifications(timeout time.Duration) []Notification {
	if len(c.notifications) == 0 && c.socket.SetReadDeadline(time.Now().Add(timeout)) == nil {
		if kind, body, err := c.in.Next(); err == nil && !c.absorb(kind, body) {
			c.in.Unread(body)
		}
		_ = c.socket.SetReadDeadline(time.Time{})
	}
	arrived := c.notifications
	c.notifications = nil
	return arrived
}

// Drain receives and drops the rest of the batch, and returns its error.
func (c *Conn) Drain() error {
	if c.paused {
		if err := c.Sync(); err != nil {
			return err
		}
	}
	for c.Busy() {
		if _, _, err := c.Receive(); err != nil {
			return err
		}
	}
	return nil
}

// Abandon ends a batch whose outcome no longer matters. A batch that does not
// end by itself almost at once is cancelled.
func (c *Conn) Abandon() {
	if !c.Busy() {
		return
	}
	const grace = 10 * time.Millisecond
	cancelled := make(chan struct{})
	timer := time.AfterFunc(grace, func() {
		defer close(cancelled)
		c.Cancel()
	})
	_ = c.Drain()
	if !timer.Stop() {
		<-cancelled
	}
}

// Interrupt closes the socket, which fails whatever is waiting on it.
func (c *Conn) Interrupt() {
	c.broken.Store(true)
	_ = c.tcp.Close()
}

func (c *Conn) lost(cause error) error {
	c.Interrupt()
	c.busy.Store(false)
	c.pool.lastLoss.Store(new(time.Now()))
	if unreachable(cause) {
		c.cause.CompareAndSwap(nil, c.pool.silenceError())
	}
	if known := c.cause.Load(); known != nil && known.Code == pgerrcode.ConnectionFailure {
		copied := *known
		return &copied
	}
	return pgerr.New(pgerrcode.ConnectionFailure, "lost the connection to node %s", c.Address()).WithDetail("%s", cause)
}
