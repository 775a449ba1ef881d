package session

import (
	"cmp"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/exec"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/txn"
)

// beginImplicit makes the statements up to the end of the query string, or to Sync, one transaction.
func (s *Session) beginImplicit() {
	if s.state == idle {
		s.state = implicit
		s.runner.StartTransaction(true)
		s.runner.Txn.Begin()
		s.startTimer(transactionTimeout)
	}
}

// endImplicit commits whatever no BEGIN is holding open.
func (s *Session) endImplicit() error {
	if s.state > implicit {
		return nil
	}
	return s.commit()
}

func (s *Session) commit() error {
	for _, p := range s.portals {
		if err := p.checkRead(); err != nil {
			s.rollback()
			return err
		}
	}
	s.state, s.savepoints, s.chained = idle, nil, txn.Mode{}
	s.closePortals()
	defer s.stopTimer(transactionTimeout)
	return s.runner.Txn.Commit()
}

func (s *Session) rollback() {
	s.state, s.savepoints, s.chained = idle, nil, txn.Mode{}
	s.closePortals()
	s.runner.Txn.Rollback()
	s.stopTimer(transactionTimeout)
}

// abort follows an error. Unless a savepoint could still be returned to, the nodes roll back now.
func (s *Session) abort() {
	s.runner.Aborted()
	inBlock := s.state >= explicit
	if len(s.savepoints) > 0 {
		s.runner.Txn.Quiesce()
		last := s.savepoints[len(s.savepoints)-1]
		s.restore(last.current, last.lasting)
	} else if inBlock {
		for _, p := range s.portals {
			p.fail() // its name lasts until the client ends the block
		}
		s.runner.Txn.Rollback()
		_ = s.runner.Txn.SetMode(s.chained) // for AND CHAIN; it reaches no node
	} else {
		s.rollback()
	}
	if inBlock {
		s.state = failed
	}
}

func outsideBlock(command string) *pgerr.Error {
	return pgerr.New(pgerrcode.NoActiveSQLTransaction, "%s can only be used in transaction blocks", command)
}

func (s *Session) control(stmt *pg.TransactionStmt) (exec.Result, error) {
	switch stmt.Kind {
	case pg.TransactionStmtKind_TRANS_STMT_BEGIN:
		return tag("BEGIN"), s.begin(mode(stmt.Options))
	case pg.TransactionStmtKind_TRANS_STMT_START:
		return tag("START TRANSACTION"), s.begin(mode(stmt.Options))
	case pg.TransactionStmtKind_TRANS_STMT_COMMIT:
		return s.end("COMMIT", stmt.Chain)
	case pg.TransactionStmtKind_TRANS_STMT_ROLLBACK:
		return s.end("ROLLBACK", stmt.Chain)
	case pg.TransactionStmtKind_TRANS_STMT_SAVEPOINT:
		return tag("SAVEPOINT"), s.setSavepoint(stmt.SavepointName)
	case pg.TransactionStmtKind_TRANS_STMT_RELEASE:
		return tag("RELEASE"), s.release(stmt.SavepointName)
	case pg.TransactionStmtKind_TRANS_STMT_ROLLBACK_TO:
		return tag("ROLLBACK"), s.rollbackTo(stmt.SavepointName)
	default:
		return exec.Result{}, pgerr.Unsupported("clients cannot prepare transactions").WithHint("COMMIT is already atomic across nodes.")
	}
}

func (s *Session) begin(mode txn.Mode) error {
	if s.state == explicit {
		s.warn(pgerrcode.ActiveSQLTransaction, "there is already a transaction in progress")
	}
	s.beginImplicit()
	if err := s.setMode(mode); err != nil {
		return err
	}
	s.state = explicit
	return nil
}

// setMode makes the checks under a savepoint itself, since no node may have joined yet.
func (s *Session) setMode(m txn.Mode) error {
	t := s.runner.Txn
	switch {
	case len(s.savepoints) == 0 || t.First() != nil:
	case m.Isolation != "" && m.Isolation != t.Isolation():
		return pgerr.New(pgerrcode.ActiveSQLTransaction, "SET TRANSACTION ISOLATION LEVEL must not be called in a subtransaction")
	case m.ReadOnly == accessModes[false] && s.accessMode() != m.ReadOnly:
		return pgerr.New(pgerrcode.ActiveSQLTransaction, "cannot set transaction read-write mode inside a read-only transaction")
	case m.Deferrable != "":
		return pgerr.New(pgerrcode.ActiveSQLTransaction, "SET TRANSACTION [NOT] DEFERRABLE cannot be called within a subtransaction")
	}
	return t.SetMode(m)
}

func (s *Session) accessMode() string {
	return cmp.Or(s.runner.Txn.Mode().ReadOnly, s.defaultAccessMode())
}

func (s *Session) defaultAccessMode() string {
	return accessModes[s.reportedValue("default_transaction_read_only") == "on"]
}

func (s *Session) end(command string, chain bool) (exec.Result, error) {
	if s.state < explicit {
		if chain {
			return exec.Result{}, outsideBlock(command + " AND CHAIN")
		}
		s.warn(pgerrcode.NoActiveSQLTransaction, "there is no transaction in progress")
	}
	mode := s.runner.Txn.Mode()
	if len(s.savepoints) > 0 && s.state == failed {
		mode = s.savepoints[len(s.savepoints)-1].mode
	}
	if command == "ROLLBACK" || s.state == failed {
		command = "ROLLBACK"
		s.rollback()
	} else if err := s.commit(); err != nil {
		return exec.Result{}, err
	}
	if chain {
		s.chained = mode
		return tag(command), s.begin(mode)
	}
	return tag(command), nil
}

var accessModes = map[bool]string{true: "READ ONLY", false: "READ WRITE"}

// mode reads the options of BEGIN or SET TRANSACTION.
func mode(options []*pg.Node) txn.Mode {
	var m txn.Mode
	for _, option := range options {
		value := option.GetDefElem().Arg.GetAConst()
		on := value.GetIval().GetIval() != 0
		switch option.GetDefElem().Defname {
		case "transaction_isolation":
			m.Isolation = value.GetSval().GetSval()
		case "transaction_read_only":
			m.ReadOnly = accessModes[on]
		default:
			m.Deferrable = map[bool]string{true: "DEFERRABLE", false: "NOT DEFERRABLE"}[on]
		}
	}
	return m
}

func (s *Session) setConstraints(stmt *exec.Statement, set *pg.ConstraintsSetStmt) error {
	if s.alone {
		s.warn(pgerrcode.NoActiveSQLTransaction, outsideBlock("SET CONSTRAINTS").Message)
		s.runner.Txn.Begin()
	}
	if len(set.Constraints) > 0 && s.runner.Txn.First() == nil { // some node must check the names now
		err := s.consultHome(func(c *node.Conn) error {
			_, err := c.Run(&node.Statement{SQL: stmt.Text, Mute: true})
			return err
		})
		if err != nil {
			return err
		}
	}
	if err := s.runner.Txn.RefreshWriters(); err != nil { // deferred triggers may run now
		return err
	}
	return s.runner.Txn.Broadcast(stmt.Text)
}
