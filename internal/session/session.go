// Package session is one client's state: its transaction status, settings,
// prepared statements and portals. It dispatches each statement to the package
// that runs it, and writes the replies.
package session

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/exec"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/routine"
	"sherd/internal/stats"
	"sherd/internal/txn"
	"sherd/internal/wire"
)

// Session serves one client. Only its own goroutine uses it, except where a method says otherwise.
//
// Each method answers one message. When one returns an error, the caller passes it to Fail.
type Session struct {
	runner *exec.Runner
	in     *wire.Reader
	out    *wire.Writer
	// noticeMu orders the notices of nodes that are read at the same time.
	noticeMu    sync.Mutex
	interrupted atomic.Bool
	hangUp      func()
	timeouts    timeouts
	entry       stats.Session
	lastEnd     time.Time // of a statement, or of the login
	draining    atomic.Bool

	// replacing says that the transaction may have given a relation's name another meaning.
	replacing bool

	routines *routine.Interpreter // nil until one is run
	hubs     *Hubs
	listener *listener // nil until LISTEN

	state      state
	savepoints []savepoint
	chained    txn.Mode // what AND CHAIN has given the transaction
	settings   settings
	prepared   map[string]*prepared
	portals    map[string]*portal
	held       holdings
	queue      *pipeline         // nil while no Execute is put off
	cursors    map[string]cursor // nil until DECLARE
	readers    map[string]reader // by cursor; nil until DECLARE
	binds      uint64            // counts portals
	// source is the text of the running Query, if there is one.
	source string
	// running is the text of the innermost statement.
	running string
	// alone says that the running statement is the first of a transaction that is no block.
	alone bool
	// These spare the home node questions about kinds of cursor that were never declared.
	heldCursors, binaryCursors bool
	layouts                    layouts

	// Reused from message to message, so that the hot path does not allocate.
	simple  exec.Statement
	unnamed prepared
	spare   *portal
	args    exec.Args
	tag     []byte
}

// state is where the session stands in a transaction.
type state uint8

const (
	idle     state = iota // in none, or in that of one statement
	implicit              // in one that ends with the query string, or at Sync
	explicit              // after BEGIN
	failed                // after an error in an explicit one
)

// Link is the connection to a client.
type Link struct {
	In  *wire.Reader
	Out *wire.Writer
	// HangUp makes every read fail from now on. It is called from any goroutine.
	HangUp func()
}

// Open starts a session as role, with the run-time parameters of its start-up message.
func Open(db *cluster.Database, hubs *Hubs, role string, roleOID uint32, parameters map[string]string, link Link) (*Session, error) {
	s := &Session{hubs: hubs, in: link.In, out: link.Out, hangUp: link.HangUp, prepared: map[string]*prepared{}, portals: map[string]*portal{}}
	s.runner = exec.NewRunner(cluster.NewClient(db, role, s.relayNotice))
	s.runner.Txn.Identify(roleOID)
	s.runner.RoleOID, s.lastEnd = roleOID, time.Now()
	s.entry.Control, s.entry.Identity = s, stats.Identity{Database: db.Name, Role: role, RoleOID: roleOID, Started: s.lastEnd}
	s.runner.OnSettings, s.runner.Substitute = s.readSettings, s.substitute
	s.runner.Call, s.runner.Fire = (*host)(s).call, (*host)(s).fire
	return s, s.startSettings(parameters)
}

// Close ends the session, and rolls back its transaction.
func (s *Session) Close() {
	s.closePortals()
	s.runner.Txn.Rollback()
	s.runner.Discard()
	s.closeListener()
	for kind := range timeoutCount {
		s.stopTimer(kind)
	}
}

// Cancel cancels the running statement, if there is one. It is safe from any goroutine, as Interrupt is.
func (s *Session) Cancel() { s.runner.Txn.Cancel() }

// Interrupt stops the session's work on the nodes for good, once any commit has finished.
func (s *Session) Interrupt() {
	s.interrupted.Store(true)
	s.runner.Txn.Interrupt()
}

// Fail reports an error and aborts the transaction. It returns an error if the session cannot go on.
func (s *Session) Fail(cause error) error {
	cause = cmp.Or(s.Settle(), cause) // an earlier statement's error comes first
	if err := s.out.Err(); err != nil {
		return err
	}
	if lost, ok := errors.AsType[lostClient](cause); ok {
		return lost.error
	}
	s.abort()
	e := s.timedOut(pgerr.From(cause)).Convert(s.runner.Charset.Show)
	s.runner.DB.Cluster.Stats.Errors.WithLabelValues(e.Code[:2]).Inc()
	if s.runner.Txn.LostState() {
		e = e.WithSeverity("FATAL").WithHint("The session's temporary objects and advisory locks were on that connection.")
	}
	if e.Fatal() || s.interrupted.Load() && e.Code != pgerrcode.TransactionResolutionUnknown {
		return e
	}
	s.out.Send((*pgproto3.ErrorResponse)(e))
	return s.out.Flush() // some clients wait for it before they send Sync
}

// lostClient is a failure to read from the client in the middle of a statement.
type lostClient struct{ error }

// Ready ends an exchange with ReadyForQuery.
func (s *Session) Ready() error {
	rests := s.listener != nil && s.state == idle
	if rests {
		if err := s.catchUp(); err != nil {
			return err
		}
	}
	s.reportSettings()
	status := byte(node.Idle)
	switch s.state {
	case explicit:
		status = node.InBlock
	case failed:
		status = node.Failed
	default:
	}
	s.rest()
	s.out.Header('Z', 1)
	s.out.Byte(status)
	err := s.Flush()
	if status == node.Idle {
		if err == nil && s.draining.Load() {
			return errShutdown()
		}
		s.startTimer(idleSessionTimeout)
	} else {
		s.startTimer(idleInTransactionTimeout)
	}
	if rests && err == nil {
		s.listener.resting = true
		s.listener.turn.Unlock()
	}
	return err
}

// Flush writes out the replies so far.
func (s *Session) Flush() error {
	err := s.out.Flush()
	s.out.Shrink()
	return err
}

func (s *Session) home() *catalog.Node {
	return &catalog.Node{ID: catalog.HomeID, Pool: s.runner.DB.Cluster.Pools.Home()}
}

func (s *Session) consultHome(use func(*node.Conn) error) error {
	return s.runner.Txn.Consult(s.home(), use)
}

func (s *Session) relayNotice(body []byte) {
	s.noticeMu.Lock()
	defer s.noticeMu.Unlock()
	if s.runner.Hears(body) {
		return
	}
	s.out.Message('N', body)
	_ = s.out.Flush() // the failure sticks
}

func (s *Session) warn(code, message string) {
	if level, _ := s.runner.Txn.Settings.Get("client_min_messages"); level == "error" {
		return
	}
	s.out.Send((*pgproto3.NoticeResponse)(pgerr.New(code, "%s", message).WithSeverity("WARNING")))
}

// client is the Sink that writes to the client.
type client Session

func (c *client) Describe(body []byte) { c.out.Message('T', body) }

func (c *client) Row(body []byte) error { return c.out.Relay('D', body) }

func (s *Session) complete(result exec.Result) {
	s.tag = append(result.AppendTag(s.tag[:0]), 0)
	s.out.Message('C', s.tag)
}

func tag(text string) exec.Result { return exec.Result{Verb: text, Count: -1} }
