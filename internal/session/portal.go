package session

import (
	"cmp"
	"errors"
	"io"
	"strconv"

	"github.com/jackc/pgerrcode"

	"sherd/internal/exec"
	"sherd/internal/pgerr"
	"sherd/internal/spool"
	"sherd/internal/sql"
	"sherd/internal/wire"
)

// portal is a statement with its parameters. It lasts until its transaction ends.
//
// An Execute with a row limit leaves the rest of the rows on the nodes if it can.
// A statement with effects runs to its end at once, and the rest wait in a spool.
type portal struct {
	statement *prepared
	args      exec.Args
	message   []byte // the Bind that args point into

	started bool
	result  exec.Result
	rest    *spool.Spool
	reader  *wire.Reader // of rest

	// Until the limit, rows go to the client.
	out         *wire.Writer
	sent, limit int
}

// Bind makes a portal from the body of a Bind message.
func (s *Session) Bind(body []byte) error {
	p := s.spare
	if s.spare = nil; p == nil {
		p = &portal{}
	}
	*p = portal{args: p.args, message: append(p.message[:0], body...), out: s.out}
	f := wire.NewFields(p.message)
	name, statementName := f.String(), f.String()
	p.args = exec.Args{
		ParamFormats: f.Formats(p.args.ParamFormats[:0]), Params: f.Values(p.args.Params[:0]), ResultFormats: f.Formats(p.args.ResultFormats[:0]),
	}
	err := f.Finish()
	if err == nil {
		p.statement, err = s.lookUp(statementName)
	}
	if err == nil {
		err = s.revalidate(p.statement)
	}
	if err == nil {
		err = p.check(statementName)
	}
	if err != nil {
		return err
	}
	if len(name) == 0 {
		s.closePortal("")
	} else if s.portals[string(name)] != nil {
		return pgerr.New(pgerrcode.DuplicateCursor, "cursor %q already exists", name)
	}
	s.portals[string(name)] = p
	s.out.Message('2', nil)
	return nil
}

func (p *portal) check(statementName []byte) error {
	args, d := &p.args, p.statement.description
	switch formats := len(args.ParamFormats); {
	case formats > 1 && formats != len(args.Params):
		return pgerr.New(pgerrcode.ProtocolViolation, "bind message has %d parameter formats but %d parameters", formats, len(args.Params))
	case len(args.Params) != len(d.ParamTypes):
		return pgerr.New(pgerrcode.ProtocolViolation, "bind message supplies %d parameters, but prepared statement %q requires %d",
			len(args.Params), statementName, len(d.ParamTypes))
	case d.Row == nil:
		args.ResultFormats = args.ResultFormats[:0]
	case len(args.ResultFormats) > 1 && len(args.ResultFormats) != len(d.Row.Fields):
		return pgerr.New(pgerrcode.ProtocolViolation, "bind message has %d result formats but query has %d columns",
			len(args.ResultFormats), len(d.Row.Fields))
	}
	for _, formats := range []wire.Formats{args.ParamFormats, args.ResultFormats} {
		for _, code := range formats {
			if code != wire.Text && code != wire.Binary {
				return pgerr.New(pgerrcode.InvalidParameterValue, "unsupported format code: %d", code)
			}
		}
	}
	return nil
}

func noPortal(name []byte) error {
	return pgerr.New(pgerrcode.InvalidCursorName, "portal %q does not exist", name)
}

// DescribePortal describes the columns of a portal, or of a cursor that DECLARE has made.
func (s *Session) DescribePortal(name []byte) error {
	if p := s.portals[string(name)]; p != nil {
		s.describeRows(p.statement.description, p.args.ResultFormats)
		return nil
	}
	if len(name) == 0 || s.state == failed {
		return noPortal(name)
	}
	cursor, err := s.describeAtHome("FETCH FROM "+sql.QuoteIdent(string(name)), nil)
	if err != nil || cursor.Row == nil {
		return cmp.Or(err, noPortal(name))
	}
	s.describeRows(cursor, nil)
	return nil
}

// Execute runs a portal for up to limit rows, or to its end if limit is not positive.
func (s *Session) Execute(name []byte, limit int) error {
	p := s.portals[string(name)]
	if p == nil {
		return noPortal(name)
	}
	if p.statement.Empty {
		s.out.Message('I', nil)
		return nil
	}
	s.runner.Txn.StartStatement()
	defer s.runner.Txn.EndStatement()
	returnsRows := p.statement.description.Row != nil
	if p.sent, p.limit = 0, max(limit, 0); !returnsRows {
		p.limit = 0
	}
	var err error
	switch {
	case !p.started:
		err = s.start(p)
	case !returnsRows:
		err = pgerr.New(pgerrcode.ObjectNotInPrerequisiteState, "portal %q cannot be run", name)
	default:
		err = s.checkNotFailed(&p.statement.Statement)
	}
	if err != nil {
		return err
	}
	return s.fetch(p)
}

func (s *Session) start(p *portal) (err error) {
	if p.started = true; p.limit > 0 {
		s.cursors++
		p.args.Portal, p.args.MaxRows = "sherd_portal_"+strconv.FormatUint(s.cursors, 10), p.limit
	}
	// If Sync is next, the statement is a transaction of its own, and may go to a node as one.
	result, err := s.run(&p.statement.Statement, &p.args, p, s.in.Peek() == 'S')
	if s.state == idle && s.runner.Txn.Open() {
		s.state = implicit
	}
	p.result = result
	return err
}

// fetch finishes an Execute from the rows that the portal has left.
func (s *Session) fetch(p *portal) error {
	if cursor := p.result.Cursor; cursor != nil {
		p.result.Verb = "SELECT"
		if _, _, err := cursor.Fetch(p.limit, p); err != nil {
			return err
		}
	} else if err := p.fetchSpooled(); err != nil {
		return err
	}
	result := p.result
	if p.limit > 0 && p.sent == p.limit {
		s.out.Message('s', nil)
		return nil
	}
	if p.statement.description.Row != nil && result.Count >= 0 {
		result.Count = int64(p.sent) // a tag counts the rows of its own Execute
	}
	s.complete(result)
	return nil
}

func (p *portal) fetchSpooled() error {
	if p.rest == nil {
		return nil
	}
	if p.reader == nil {
		p.reader = wire.NewReader(io.NewSectionReader(p.rest, 0, p.rest.Size()), 4096, nil)
	}
	for p.limit == 0 || p.sent < p.limit {
		_, row, err := p.reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = p.Row(row)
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
	if p.limit == 0 || p.sent < p.limit {
		p.sent++
		return p.out.Relay('D', body)
	}
	if p.rest == nil {
		p.rest = &spool.Spool{}
	}
	w := wire.NewWriter(p.rest)
	w.Message('D', body)
	return w.Flush()
}

// ClosePortal drops a portal, if it exists.
func (s *Session) ClosePortal(name []byte) {
	s.closePortal(string(name))
	s.out.Message('3', nil)
}

func (s *Session) closePortal(name string) {
	p := s.portals[name]
	if p == nil {
		return
	}
	delete(s.portals, name)
	if p.result.Cursor != nil && s.runner.Txn.Open() {
		p.result.Cursor.Close()
	}
	if p.rest != nil {
		p.rest.Close()
		p.rest = nil
	}
	if p.result.Cursor = nil; cap(p.message) <= maxSpare {
		s.spare = p
	}
}

// maxSpare is the largest Bind whose buffers are kept for the next.
const maxSpare = 8 << 10

func (s *Session) closePortals() {
	if len(s.portals) == 0 {
		return
	}
	for name, p := range s.portals {
		p.result.Cursor = nil // the nodes drop theirs with the transaction
		s.closePortal(name)
	}
}

// Sync ends the implicit transaction.
func (s *Session) Sync() error { return s.endImplicit() }
