package session

import (
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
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

// ownPIDs has a statement use the process ids that clients are told, and reports whether it has changed it. One
// that reads a view such as pg_locks keeps the pg_backend_pid() of the back end that it runs on, which is what those list.
func (s *Session) ownPIDs(tree *pg.Node) (edited bool) {
	var own []*pg.Node
	ofBackends := false
	sql.Walk(tree, func(n *pg.Node) bool {
		names := bind.Names(n.GetFuncCall().GetFuncname())
		name := strings.TrimPrefix(strings.Join(names, "."), "pg_catalog.")
		switch call := n.GetFuncCall(); {
		case callsBuiltin(n, "pg_backend_pid"), callsBuiltin(n, "citus_backend_gpid"):
			own = append(own, n)
		case (name == "pg_cancel_backend" || name == "pg_terminate_backend") && len(call.Args) > 0:
			edited = asFloat(&call.Args[0]) || edited
		default:
			ofBackends = ofBackends || strings.HasPrefix(name, "pg_stat_") || name == "pg_lock_status" || name == "pg_blocking_pids" ||
				strings.HasPrefix(n.GetRangeVar().GetRelname(), "pg_stat_") || n.GetRangeVar().GetRelname() == "pg_locks"
		}
		return true
	})
	for _, n := range own {
		if call := n.GetFuncCall(); !ofBackends || !callsBuiltin(n, "pg_backend_pid") {
			call.Funcname = []*pg.Node{pg.MakeStrNode("sherd"), call.Funcname[len(call.Funcname)-1]}
			call.Args, edited = []*pg.Node{pg.MakeAConstIntNode(int64(s.entry.PID), -1)}, true
		}
	}
	return edited
}

// asFloat casts a process id to the type that Sherd's own functions take, and reports whether it has had to.
func asFloat(arg **pg.Node) bool {
	if named := (*arg).GetNamedArgExpr(); named != nil {
		return named.Name == "pid" && asFloat(&named.Arg)
	}
	if strings.Join(bind.Names((*arg).GetTypeCast().GetTypeName().GetNames()), ".") == "pg_catalog.float8" {
		return false
	}
	name := &pg.TypeName{Names: []*pg.Node{pg.MakeStrNode("pg_catalog"), pg.MakeStrNode("float8")}, Typemod: -1}
	*arg = &pg.Node{Node: &pg.Node_TypeCast{TypeCast: &pg.TypeCast{Arg: *arg, TypeName: name}}}
	return true
}
