package session

import (
	"cmp"
	"strconv"

	"github.com/jackc/pgerrcode"

	"sherd/internal/exec"
	"sherd/internal/pgerr"
	"sherd/internal/spool"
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

	serial uint64
	// described is where its RowDescription stands among the replies, if the client has asked for one.
	described wire.Mark

	started bool
	queued  bool // it is in the session's pipeline
	failed  bool
	cursor  string    // if set, the rows are in this cursor on the home node
	layouts []*layout // by column, if any has OIDs to correct
	result  exec.Result
	rest    *spool.Rows // those past the limit, or nil

	// Until the limit, rows go to the client.
	session     *Session
	sent, limit int
}

// nodeName is what the nodes call the portal.
func (p *portal) nodeName() string { return "sherd_portal_" + strconv.FormatUint(p.serial, 10) }

// Bind makes a portal from the body of a Bind message.
func (s *Session) Bind(body []byte) error {
	p := s.newPortal()
	s.binds++
	*p = portal{args: p.args, message: append(p.message[:0], body...), serial: s.binds, session: s}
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
	if err == nil {
		p.layouts, err = s.columnLayouts(p.statement.description, p.args.ResultFormats)
	}
	if err != nil {
		return err
	}
	if len(name) == 0 {
		err = s.closePortal("")
	} else if s.portals[string(name)] != nil {
		err = duplicateCursor(string(name))
	} else {
		err = s.held.admit(len(s.prepared)+len(s.portals), len(body), s.holdings)
	}
	if err != nil {
		return err
	}
	s.portals[string(name)] = p
	p.statement.runs++
	s.out.Message('2', nil)
	return nil
}

// newPortal reuses the buffers of an old one if it can.
func (s *Session) newPortal() (p *portal) {
	if p, s.spare = s.spare, nil; p != nil {
		return p
	}
	if q := s.queue; q != nil && len(q.spare) > 0 {
		p, q.spare = q.spare[len(q.spare)-1], q.spare[:len(q.spare)-1]
		return p
	}
	return &portal{}
}

func duplicateCursor(name string) error {
	return pgerr.New(pgerrcode.DuplicateCursor, "cursor %q already exists", name)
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

// findPortal returns a portal, which may stand for a cursor that SQL has made.
func (s *Session) findPortal(name []byte) (*portal, error) {
	if p := s.portals[string(name)]; p != nil {
		return p, nil
	}
	if p, err := s.cursorPortal(string(name)); p != nil || err != nil {
		return p, err
	}
	return nil, pgerr.New(pgerrcode.InvalidCursorName, "portal %q does not exist", name)
}

// ClosePortal drops a portal, if it exists.
func (s *Session) ClosePortal(name []byte) (err error) {
	if s.portals[string(name)] != nil {
		err = s.closePortal(string(name))
	} else if p, failure := s.cursorPortal(string(name)); p != nil {
		err = s.closeCursor(p.cursor)
	} else {
		err = failure
	}
	if err == nil {
		s.out.Message('3', nil)
	}
	return err
}

func (s *Session) closePortal(name string) (err error) {
	if p := s.portals[name]; p != nil && p.cursor != "" && s.state != failed {
		err = s.closeCursor(p.cursor)
	}
	if p := s.portals[name]; p != nil && s.state != failed {
		err = cmp.Or(err, p.checkRead())
	}
	s.dropPortal(name)
	return err
}

// checkRead fails if routines have written for rows that the client has not fetched. PostgreSQL would not have called them.
func (p *portal) checkRead() error {
	if !p.result.WroteAhead || p.rest == nil || p.rest.Unread() == 0 {
		return nil
	}
	return pgerr.Unsupported("a portal that calls a routine which writes across nodes for each row must be read to its end").
		WithHint("Fetch all its rows, or give the query a LIMIT.")
}

// maxSpare is the largest Bind whose buffers are kept for the next.
const maxSpare = 8 << 10

func (s *Session) dropPortal(name string) {
	p := s.portals[name]
	if p == nil {
		return
	}
	delete(s.portals, name)
	if p.result.Cursor != nil && s.runner.Txn.Open() {
		p.result.Cursor.Close()
	}
	if p.release(); cap(p.message) <= maxSpare && !p.queued {
		s.spare = p
	}
}

// release lets go of the rows that are left, without a word to the nodes.
func (p *portal) release() {
	if p.rest != nil {
		p.rest.Close()
	}
	p.rest, p.result.Cursor, p.cursor = nil, nil, ""
}

func (p *portal) fail() {
	p.release()
	p.failed = true
}

// closePortals comes before the end of the transaction, at which the nodes drop theirs.
func (s *Session) closePortals() {
	if len(s.portals) == 0 {
		return
	}
	for name, p := range s.portals {
		p.release()
		s.dropPortal(name)
	}
}
