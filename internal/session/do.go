package session

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/exec"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// do runs a DO block: as it is if the home node can do so alone and it reads no catalog, and otherwise step by step.
func (s *Session) do(stmt *exec.Statement, do *pg.DoStmt, args *exec.Args, sink exec.Sink) (exec.Result, error) {
	var body string
	for _, arg := range do.Args {
		if option := arg.GetDefElem(); option.Defname == "as" {
			body = option.Arg.GetString_().GetSval()
		} else if language := option.Arg.GetString_().GetSval(); language != "plpgsql" {
			return exec.Result{}, pgerr.Unsupported("DO blocks in language %q are not supported", language)
		}
	}
	view, err := s.runner.View()
	if err != nil {
		return exec.Result{}, err
	}
	effects, err := view.Code(body)
	switch timed := effects.Has(catalog.ReadsClock) || sql.PassTime(body) != body; {
	case err != nil:
		return exec.Result{}, err
	case effects.Refusal == "" && !effects.Has(catalog.Introspects|catalog.Manages) && (!timed || s.runner.UseClock(s.home())):
		effects.Traits |= catalog.UsesHome
		return s.runner.AtHome(stmt, effects, args, sink)
	}
	return tag("DO"), s.interpreter().Do(body)
}
