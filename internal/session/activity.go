package session

import (
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/exec"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/stats"
)

// What the statistics see of a session, and how others end it.

// Entry returns the session as the statistics know it.
func (s *Session) Entry() *stats.Session { return &s.entry }

// Backends is for stats.Control.
func (s *Session) Backends() [][2]int64 { return s.runner.Txn.Backends() }

func errShutdown() *pgerr.Error {
	return pgerr.New(pgerrcode.AdminShutdown, "terminating connection due to administrator command").WithSeverity("FATAL")
}

// Terminate ends the session, once any commit has finished. It is safe from any goroutine.
func (s *Session) Terminate() { s.expire(errShutdown()) }

// Drain ends the session as soon as it is in no transaction. It is safe from any goroutine.
func (s *Session) Drain() {
	if s.draining.Store(true); s.entry.Activity().State == stats.Idle {
		s.timeouts.expired.CompareAndSwap(nil, errShutdown())
		s.hangUp()
	}
}

// rest precedes ReadyForQuery.
func (s *Session) rest() {
	application, _ := s.runner.Txn.Settings.Get("application_name")
	s.entry.Rest([...]string{idle: stats.Idle, implicit: stats.Idle, explicit: stats.InTransaction, failed: stats.Aborted}[s.state], application, s.lastEnd)
}

// counted is run for a statement that the client has sent.
func (s *Session) counted(stmt *exec.Statement, args *exec.Args, sink exec.Sink, last bool) (exec.Result, error) {
	began, use := time.Now(), &s.runner.Use
	s.entry.Begin(stmt.Text, began, s.state == idle)
	use.Statement, use.Group = nil, 0
	result, err := s.run(stmt, args, sink, last)
	if stmt.Utility != nil && stmt.Utility.GetExecuteStmt() == nil {
		use.Statement, use.Group = nil, 0
	}
	took := time.Since(began)
	s.count(stmt, began.Add(took), took, result.Count, err)
	return result, err
}

func (s *Session) count(stmt *exec.Statement, now time.Time, took time.Duration, rows int64, failure error) {
	s.lastEnd = now
	s.runner.DB.Cluster.Stats.Count(s.entry.Database, &s.runner.Use, now, took, rows, failure != nil)
	if s.isSlow(took) {
		s.logSlow(stmt.Text, stats.Tiers[s.runner.Use.Tier()], took, failure)
	}
}

func (s *Session) isSlow(took time.Duration) bool {
	slow := s.runner.DB.Cluster.Stats.Slow
	return slow > 0 && took >= slow
}

func (s *Session) logSlow(text, tier string, took time.Duration, failure error) {
	facts := []any{"seconds", took.Seconds(), "tier", tier, "statement", sql.Mask(text, stats.MaxText), "pid", s.entry.PID, "role", s.entry.Role, "database", s.entry.Database, "client", s.entry.Address}
	if failure != nil {
		facts = append(facts, "sqlstate", pgerr.From(failure).Code)
	}
	s.runner.DB.Cluster.Log.Warn("slow statement", facts...)
}
