package session

import (
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
)

// A node can time only its own part of a statement or a transaction, and it is idle
// whenever the session works elsewhere. So the session keeps these time-outs itself.
const (
	statementTimeout = iota
	transactionTimeout
	idleInTransactionTimeout
	idleSessionTimeout
	timeoutCount
)

var timeoutNames = [timeoutCount]string{"statement_timeout", "transaction_timeout", "idle_in_transaction_session_timeout", "idle_session_timeout"}

// nodeLead lets a node's own statement time-out come first. A cancel costs a connection.
const nodeLead = 20 * time.Millisecond

type timeouts struct {
	defaults, limits [timeoutCount]time.Duration
	timers           [timeoutCount]*time.Timer
	running          [timeoutCount]bool
	// late says that the statement has been cancelled for taking too long.
	late atomic.Bool
	// expired is why the session must end.
	expired atomic.Pointer[pgerr.Error]
}

// parseTimeout reads a value as PostgreSQL spells it.
func parseTimeout(value string) time.Duration {
	unit := strings.TrimLeft(value, "0123456789")
	count, _ := strconv.Atoi(strings.TrimSuffix(value, unit))
	return time.Duration(count) * timeUnits[unit]
}

var timeUnits = map[string]time.Duration{"ms": time.Millisecond, "s": time.Second, "min": time.Minute, "h": time.Hour, "d": 24 * time.Hour}

// applyTimeouts follows a change of settings.
func (s *Session) applyTimeouts() {
	t := &s.timeouts
	for kind, name := range timeoutNames {
		t.limits[kind] = t.defaults[kind]
		if value, ok := s.runner.Txn.Settings.Get(name); ok {
			t.limits[kind] = parseTimeout(value)
		}
	}
	if t.limits[transactionTimeout] == 0 {
		s.stopTimer(transactionTimeout)
	} else if s.state != idle {
		s.startTimer(transactionTimeout)
	}
}

// startTimer does nothing if the time-out is off or already running.
func (s *Session) startTimer(kind int) {
	t := &s.timeouts
	limit := t.limits[kind]
	if limit == 0 || t.running[kind] {
		return
	}
	if t.running[kind] = true; kind == statementTimeout {
		limit += nodeLead
	}
	if t.timers[kind] == nil {
		t.timers[kind] = time.AfterFunc(limit, func() { s.timeOut(kind) })
	} else {
		t.timers[kind].Reset(limit)
	}
}

func (s *Session) stopTimer(kind int) {
	if t := &s.timeouts; t.running[kind] {
		t.running[kind] = false
		t.timers[kind].Stop()
	}
}

// timeOut runs on a goroutine of its own.
func (s *Session) timeOut(kind int) {
	code, what := pgerrcode.IdleSessionTimeout, "idle-session"
	switch kind {
	case statementTimeout:
		s.timeouts.late.Store(true)
		s.Cancel()
		return
	case transactionTimeout:
		code, what = "25P04", "transaction"
	case idleInTransactionTimeout:
		code, what = pgerrcode.IdleInTransactionSessionTimeout, "idle-in-transaction"
	}
	s.expire(pgerr.New(code, "terminating connection due to %s timeout", what).WithSeverity("FATAL"))
}

func (s *Session) expire(cause *pgerr.Error) {
	s.timeouts.expired.CompareAndSwap(nil, cause)
	s.hangUp()
	s.Interrupt()
}

// startStatement opens the span in which a cancel or the statement time-out has an effect.
func (s *Session) startStatement() {
	s.runner.Txn.StartStatement()
	s.restartStatementTimer()
}

func (s *Session) restartStatementTimer() {
	s.stopTimer(statementTimeout)
	s.startTimer(statementTimeout)
}

func (s *Session) endStatement() {
	s.running = ""
	s.stopTimer(statementTimeout)
	s.runner.Txn.EndStatement()
}

// timedOut returns what to report in place of e, if a time-out has caused it.
func (s *Session) timedOut(e *pgerr.Error) *pgerr.Error {
	if expired := s.timeouts.expired.Load(); expired != nil && e.Code != pgerrcode.TransactionResolutionUnknown {
		return expired
	}
	if s.timeouts.late.Swap(false) && e.Code == pgerrcode.QueryCanceled {
		e.Message = "canceling statement due to statement timeout"
	}
	return e
}

// Wake must follow each wait for the client's next message. It fails if the session has ended meanwhile.
func (s *Session) Wake() error {
	s.stopTimer(idleInTransactionTimeout)
	s.stopTimer(idleSessionTimeout)
	err := s.takeTurn()
	if expired := s.timeouts.expired.Load(); expired != nil {
		return expired
	}
	return err
}
