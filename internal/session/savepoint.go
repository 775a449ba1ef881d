package session

import (
	"sherd/internal/node"
	"sherd/internal/txn"
)

// savepoint is the session's own state as of one of the transaction's savepoints.
type savepoint struct {
	name             string
	binds            uint64
	current, lasting *node.Settings
	mode             txn.Mode
}

func (s *Session) setSavepoint(name string) error {
	if s.state < explicit {
		return outsideBlock("SAVEPOINT")
	}
	if err := s.runner.Txn.Savepoint(name); err != nil {
		return err
	}
	s.savepoints = append(s.savepoints, savepoint{name, s.binds, s.runner.Txn.Settings, s.settings.lasting, s.runner.Txn.Mode()})
	return nil
}

func (s *Session) release(name string) error {
	if s.state < explicit {
		return outsideBlock("RELEASE SAVEPOINT")
	}
	if err := s.runner.Txn.Release(name); err != nil {
		return err
	}
	s.unwindTo(name)
	s.savepoints = s.savepoints[:len(s.savepoints)-1]
	return nil
}

func (s *Session) rollbackTo(name string) error {
	if s.state < explicit {
		return outsideBlock("ROLLBACK TO SAVEPOINT")
	}
	if err := s.runner.Txn.RollbackTo(name); err != nil {
		return err
	}
	s.state = explicit
	binds := s.unwindTo(name).binds
	for name, p := range s.portals {
		if p.serial > binds {
			p.release() // the nodes have dropped theirs
			s.dropPortal(name)
		}
	}
	return nil
}

// unwindTo drops the savepoints after the latest of this name, which must exist.
func (s *Session) unwindTo(name string) savepoint {
	for s.savepoints[len(s.savepoints)-1].name != name {
		s.savepoints = s.savepoints[:len(s.savepoints)-1]
	}
	return s.savepoints[len(s.savepoints)-1]
}
