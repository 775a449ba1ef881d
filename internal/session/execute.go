package session

import (
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
	"sherd/internal/spool"
)

// Execute runs a portal for up to limit rows, or to its end if limit is not positive.
func (s *Session) Execute(name []byte, limit int) error {
	p, err := s.findPortal(name)
	if err != nil {
		return err
	}
	if p.statement.Empty {
		s.out.Message('I', nil)
		return nil
	}
	if err := s.checkNotFailed(&p.statement.Statement); err != nil {
		return err
	}
	returnsRows := p.statement.description.Row != nil
	if p.failed || p.started && !returnsRows {
		return pgerr.New(pgerrcode.ObjectNotInPrerequisiteState, "portal %q cannot be run", name)
	}
	s.startStatement()
	defer s.endStatement()
	if p.queued {
		if err := s.runQueue(false); err != nil {
			return err
		}
	}
	if p.sent, p.limit = 0, max(limit, 0); !returnsRows {
		p.limit = 0
	}
	if queued, err := s.enqueue(p); queued || err != nil {
		return err
	}
	if err := s.runQueue(false); err != nil {
		return err
	}
	if p.started {
		err = s.freezePortals(&p.statement.Statement)
	} else {
		err = s.start(p)
	}
	if err == nil {
		err = s.fetch(p)
	}
	if err != nil {
		p.fail()
	}
	return err
}

func (s *Session) start(p *portal) (err error) {
	if p.started = true; p.limit > 0 {
		p.args.Portal, p.args.MaxRows = p.nodeName(), p.limit
	}
	// If Sync is next, the statement is a transaction of its own, and may go to a node as one.
	result, err := s.counted(&p.statement.Statement, &p.args, p, s.in.Peek() == 'S')
	if s.state == idle && s.runner.Txn.Open() {
		s.state = implicit
	}
	if strings.HasPrefix(result.Verb, "FETCH ") {
		result.Verb, result.Count = "FETCH", 0
	}
	p.result = result
	return err
}

// fetch finishes an Execute from the rows that the portal has left.
func (s *Session) fetch(p *portal) (err error) {
	switch {
	case p.result.Cursor != nil:
		p.result.Verb = "SELECT"
		_, _, err = p.result.Cursor.Fetch(p.limit, p)
	case p.cursor != "":
		p.result.Verb = "SELECT"
		err = s.fetchCursor(p)
	default:
		err = p.fetchSpooled()
	}
	if err != nil {
		return err
	}
	if p.limit > 0 && p.sent == p.limit {
		s.out.Message('s', nil)
		return nil
	}
	result := p.result
	if p.statement.description.Row != nil && result.Count >= 0 {
		result.Count = int64(p.sent) // a tag counts the rows of its own Execute
	}
	s.complete(result)
	return nil
}

func (p *portal) fetchSpooled() error {
	for p.rest != nil && p.rest.Unread() > 0 && (p.limit == 0 || p.sent < p.limit) {
		row, err := p.rest.Next()
		if err == nil {
			err = p.send(row)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Describe does nothing: in this protocol the client asks for descriptions.
func (p *portal) Describe([]byte) {}

// Row sends a row to the client, or past the limit keeps it.
func (p *portal) Row(body []byte) error {
	if p.layouts != nil {
		if err := p.session.correctRow(p.layouts, body); err != nil {
			return err
		}
	}
	if p.limit == 0 || p.sent < p.limit {
		return p.send(body)
	}
	if p.rest == nil {
		p.rest = spool.NewRows()
	}
	return p.rest.Add(body)
}

func (p *portal) send(body []byte) error {
	p.sent++
	return p.session.out.Relay('D', body)
}

// Sync ends the implicit transaction.
func (s *Session) Sync() error {
	if s.queue != nil {
		s.startStatement()
		defer s.endStatement()
		if err := s.runQueue(true); err != nil {
			return err
		}
	}
	return s.endImplicit()
}
