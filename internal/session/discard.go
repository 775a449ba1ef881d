package session

import (
	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/exec"
	"sherd/internal/pgerr"
)

func (s *Session) discard(stmt *exec.Statement, discard *pg.DiscardStmt) (exec.Result, error) {
	switch discard.Target {
	case pg.DiscardMode_DISCARD_ALL:
		if s.state != idle {
			return exec.Result{}, pgerr.New(pgerrcode.ActiveSQLTransaction, "DISCARD ALL cannot run inside a transaction block")
		}
		s.runner.Discard()
		s.runner.DiscardSequences()
		s.closePortals()
		s.deallocateAll()
		clear(s.cursors)
		s.unlisten("")
		if err := s.resetAll(true); err != nil {
			return exec.Result{}, err
		}
		return tag("DISCARD ALL"), s.commit() // a later error in its pipeline does not undo it
	case pg.DiscardMode_DISCARD_SEQUENCES:
		s.runner.DiscardSequences()
		return tag("DISCARD SEQUENCES"), nil
	case pg.DiscardMode_DISCARD_TEMP:
		if !s.runner.Temporary() {
			return tag("DISCARD TEMP"), nil
		}
		if err := s.runner.TemporaryChanged(s.home()); err != nil {
			return exec.Result{}, err
		}
		return s.runner.AtHome(stmt, catalog.Effects{Traits: catalog.UsesHome}, &exec.Args{}, exec.Discard)
	default:
		return tag("DISCARD PLANS"), nil
	}
}
