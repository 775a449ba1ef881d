package session

import (
	"cmp"
	"strings"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/ddl"
	"sherd/internal/exec"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// run runs one statement. last says that no other follows in its implicit transaction.
func (s *Session) run(stmt *exec.Statement, args *exec.Args, sink exec.Sink, last bool) (exec.Result, error) {
	if err := s.checkNotFailed(stmt); err != nil {
		return exec.Result{}, err
	}
	if err := checkParameters(stmt, args); err != nil {
		return exec.Result{}, err
	}
	if s.alone = s.state == idle; s.alone {
		s.runner.StartTransaction(false)
		s.startTimer(transactionTimeout)
		if !last && !standalone(stmt.Utility) {
			s.beginImplicit()
		}
	}
	if err := s.freezePortals(stmt); err != nil {
		return exec.Result{}, err
	}
	if l := s.listener; l != nil && (stmt.Utility.GetNotifyStmt() != nil || strings.Contains(stmt.Text, "pg_notify")) {
		l.notified = true
	}
	if s.running = stmt.Text; stmt.Utility != nil {
		return s.utility(stmt, args, sink)
	}
	result, err := s.runner.Run(stmt, args, sink)
	if t := s.runner.Txn; t.Open() && t.Holds(catalog.HomeID) && strings.Contains(strings.ToLower(stmt.Text), "advisory_xact_lock") {
		t.Locked(s.home())
	}
	return result, err
}

// standalone reports whether a statement that is first in a pipeline must find no
// transaction open: it cannot be in a block or, like LOCK, must not take a pipeline for one.
func standalone(utility *pg.Node) bool {
	return utility != nil && (ddl.Standalone(utility) || utility.GetLockStmt() != nil ||
		utility.GetDiscardStmt().GetTarget() == pg.DiscardMode_DISCARD_ALL)
}

// checkParameters fails if a statement that was given no parameters refers to one.
func checkParameters(stmt *exec.Statement, args *exec.Args) error {
	if len(args.Params) > 0 || strings.IndexByte(stmt.Text, '$') < 0 {
		return nil
	}
	if u := stmt.Utility; u.GetPrepareStmt() != nil || u.GetCreateFunctionStmt() != nil || u != nil && readExplainOptions(u.GetExplainStmt().GetOptions()).generic {
		return nil
	}
	for token := range sql.Tokens(stmt.Text) {
		if token.Kind == sql.Param {
			e := pgerr.New(pgerrcode.UndefinedParameter, "there is no parameter %s", stmt.Text[token.Start:token.End])
			e.Position = 1
			return cmp.Or(stmt.CheckSyntax(), pgerr.Shift(e, stmt.Text[:token.Start], ""))
		}
	}
	return nil
}

// checkNotFailed lets a failed transaction run only what ends it.
func (s *Session) checkNotFailed(stmt *exec.Statement) error {
	if s.state != failed || exits(stmt) {
		return nil
	}
	if err := stmt.CheckSyntax(); err != nil {
		return err
	}
	return inFailedBlock()
}

func inFailedBlock() error {
	return pgerr.New(pgerrcode.InFailedSQLTransaction, "current transaction is aborted, commands ignored until end of transaction block")
}

// exits reports whether a statement ends a transaction, or a part of it.
func exits(stmt *exec.Statement) bool {
	switch stmt.Utility.GetTransactionStmt().GetKind() {
	case pg.TransactionStmtKind_TRANS_STMT_COMMIT, pg.TransactionStmtKind_TRANS_STMT_ROLLBACK,
		pg.TransactionStmtKind_TRANS_STMT_ROLLBACK_TO, pg.TransactionStmtKind_TRANS_STMT_PREPARE:
		return true
	default:
		return false
	}
}

func (s *Session) utility(stmt *exec.Statement, args *exec.Args, sink exec.Sink) (exec.Result, error) {
	switch n := stmt.Utility.Node.(type) {
	case *pg.Node_TransactionStmt:
		return s.control(n.TransactionStmt)
	case *pg.Node_VariableSetStmt:
		return s.set(stmt.Text, n.VariableSetStmt)
	case *pg.Node_ConstraintsSetStmt:
		return tag("SET CONSTRAINTS"), s.setConstraints(stmt, n.ConstraintsSetStmt)
	case *pg.Node_DiscardStmt:
		return s.discard(stmt, n.DiscardStmt)
	case *pg.Node_PrepareStmt:
		return tag("PREPARE"), s.prepareSQL(stmt.Text, n.PrepareStmt)
	case *pg.Node_ExecuteStmt:
		return s.executeSQL(n.ExecuteStmt, args, sink)
	case *pg.Node_DeallocateStmt:
		return s.deallocate(n.DeallocateStmt)
	case *pg.Node_CopyStmt:
		return s.copy(stmt.Text, n.CopyStmt)
	case *pg.Node_ExplainStmt:
		return s.explain(stmt, n.ExplainStmt, args, sink)
	case *pg.Node_DeclareCursorStmt:
		result, err := s.declare(stmt, n.DeclareCursorStmt, args)
		if err == nil {
			s.noteReader(n.DeclareCursorStmt.Portalname, stmt, args)
		}
		return result, err
	case *pg.Node_FetchStmt:
		return s.fetchSQL(stmt, n.FetchStmt, args, sink)
	case *pg.Node_ClosePortalStmt:
		delete(s.readers, n.ClosePortalStmt.Portalname)
		return s.closeSQL(stmt, n.ClosePortalStmt.Portalname)
	case *pg.Node_VariableShowStmt:
		return s.show(stmt, strings.ToLower(n.VariableShowStmt.Name), args, sink)
	case *pg.Node_NotifyStmt:
		return s.runner.AtHome(stmt, catalog.Effects{Traits: catalog.UsesHome}, args, sink)
	case *pg.Node_DoStmt:
		return s.do(stmt, n.DoStmt, args, sink)
	case *pg.Node_ListenStmt:
		return tag("LISTEN"), s.listen(n.ListenStmt.Conditionname)
	case *pg.Node_UnlistenStmt:
		s.unlisten(n.UnlistenStmt.Conditionname)
		return tag("UNLISTEN"), nil
	}
	if !ddl.Handles(stmt.Utility) {
		return exec.Result{}, pgerr.Unsupported("this kind of statement cannot be run here")
	}
	return s.define(stmt, args)
}
