package session

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/ddl"
	"sherd/internal/doblock"
	"sherd/internal/exec"
	"sherd/internal/pgerr"
	"sherd/internal/placement"
)

// do runs a DO block: as it is if the home node can do so alone, and otherwise step by step.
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
	switch {
	case err != nil:
		return exec.Result{}, err
	case effects.Refusal == "":
		return s.code(stmt, body, args, sink)
	case len(view.Map.Nodes) == 1:
		return s.doOnOnlyNode(stmt, body, effects)
	}
	s.beginImplicit()
	return tag("DO"), doblock.Run(s.runner.Client, body, s.runStep)
}

func (s *Session) runStep(text string, quiet bool) error {
	var stmt exec.Statement
	if err := s.runner.Read(&stmt, text, nil); err != nil {
		return err
	}
	if t, settings := s.runner.Txn, s.runner.Txn.Settings; quiet && ddl.Handles(stmt.Utility) {
		t.Settings = settings.With("client_min_messages", "error")
		defer func() { t.Settings = settings }()
	}
	_, err := s.run(&stmt, &exec.Args{}, exec.Discard, false)
	return err
}

// doOnOnlyNode runs a block that may do anything, in a cluster with no workers, and then catches up with it.
func (s *Session) doOnOnlyNode(stmt *exec.Statement, body string, effects catalog.Effects) (exec.Result, error) {
	c := s.runner.Client
	effects.Traits |= catalog.UsesHome | catalog.UsesSequences
	if doblock.Mentions(body, "commit", "rollback") || !doblock.Mentions(body, "create", "alter", "drop", "grant", "revoke", "execute") {
		return s.runner.AtHome(stmt, effects, &exec.Args{}, exec.Discard)
	}
	c.Txn.Begin()
	effects.Traits |= catalog.WritesReference | catalog.Manages
	err := placement.Before(c)
	if err == nil && doblock.Mentions(body, "temp", "temporary") {
		err = c.TemporaryChanged(s.home())
	}
	if err == nil {
		_, err = s.runner.AtHome(stmt, effects, &exec.Args{}, exec.Discard)
	}
	if err == nil {
		c.CatalogChanged()
		err = placement.Reconcile(c)
	}
	return tag("DO"), err
}
