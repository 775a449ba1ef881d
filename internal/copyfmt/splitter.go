package copyfmt

import (
	"unicode/utf8"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
)

// maxRowBytes is the most that PostgreSQL's buffer for a line or field holds.
const maxRowBytes = 1<<30 - 2

// minBorrow is the least that is copied from a chunk to complete a row.
const minBorrow = 256

// Splitter cuts a COPY FROM stream into rows. It takes time linear in the
// stream, however that is cut into chunks, and holds at most about one row.
// It is not safe for concurrent use.
type Splitter struct {
	dialect
	limit int

	// buf is the bytes being scanned: the caller's chunk, or own while a row
	// spans chunks. In that case own ends with a copy of chunk[:taken].
	buf, own, chunk []byte
	owned           bool
	taken           int
	closed          bool

	// view is the readable prefix of buf, masked if the encoding needs it.
	// The current row starts at start and has been scanned up to pos.
	view, masked []byte
	start, pos   int

	lines  lineScanner
	tuples tupleScanner

	row   Row
	line  int64 // the line number of the last row
	ended bool  // the rest of the stream is ignored
	err   *Error
}

// NewSplitter returns a Splitter at the start of a stream. Its error is a
// *pgerr.Error.
func NewSplitter(o Options) (*Splitter, error) {
	d, err := newDialect(o)
	if err != nil {
		return nil, err
	}
	if d.Format == CSV && (isNewline(d.Quote) || isNewline(d.Escape)) {
		return nil, pgerr.Unsupported("COPY quote or escape cannot be newline or carriage return").
			WithHint("Use another character for QUOTE and ESCAPE.")
	}
	return &Splitter{dialect: d, limit: maxRowBytes}, nil
}

// Feed gives the Splitter the next chunk of the stream. Call Next until it
// returns false before feeding again, or changing the chunk's bytes.
func (s *Splitter) Feed(chunk []byte) { s.chunk, s.taken = chunk, 0 }

// Close marks the end of the stream. Call Next afterwards, as after Feed: it may
// find a last row, or that the stream was cut short.
func (s *Splitter) Close() { s.closed = true }

// Next advances to the next row. It returns false when it needs another chunk,
// at the end of the data, and at an error. What follows an end marker is ignored.
func (s *Splitter) Next() bool {
	for !s.ended {
		if s.owned && len(s.buf)-s.start <= s.taken {
			s.returnToChunk()
		}
		var found bool
		if s.Format == Binary {
			found = s.scanTuple()
		} else {
			found = s.scanLine()
		}
		if found || s.ended {
			return found
		}
		if !s.refill() {
			break
		}
	}
	return false
}

// Row returns the row that Next found. Its bytes are the chunk's where possible,
// and are valid until the next call of Next.
func (s *Splitter) Row() Row { return s.row }

// Err returns the fault that stopped the Splitter for good, or nil.
func (s *Splitter) Err() *Error { return s.err }

// atEOF reports that view holds all that is left of the stream.
func (s *Splitter) atEOF() bool {
	return s.closed && s.taken == len(s.chunk) && len(s.view) == len(s.buf)
}

// refill extends view for a scanner that needs more, and reports whether to
// scan again.
func (s *Splitter) refill() bool {
	more := s.taken < len(s.chunk)
	unreadable := s.buf[len(s.view):]
	switch {
	case len(unreadable) >= utf8.UTFMax, len(unreadable) > 0 && s.closed && !more:
		return s.fail(s.invalidBytes(unreadable))
	case len(s.view)-s.start > s.limit:
		return s.fail(s.tooLong())
	case more && s.start == len(s.buf):
		s.rebase(s.chunk[s.taken:], false)
		s.chunk, s.taken = nil, 0
	case more:
		s.keepPartialRow()
		n := min(len(s.chunk)-s.taken, max(minBorrow, s.taken), s.limit+minBorrow-len(s.own))
		s.own = append(s.own, s.chunk[s.taken:s.taken+n]...)
		s.buf, s.taken = s.own, s.taken+n
	default:
		s.keepPartialRow()
		s.chunk, s.taken = nil, 0
		return false
	}
	s.extendView()
	return true
}

// keepPartialRow moves the current row to the front of own.
func (s *Splitter) keepPartialRow() {
	if !s.owned || s.start > 0 {
		s.own = append(s.own[:0], s.buf[s.start:]...)
		s.rebase(s.own, true)
		s.extendView()
	}
}

// returnToChunk stops copying, once the current row starts within the chunk.
func (s *Splitter) returnToChunk() {
	s.rebase(s.chunk[s.taken-(len(s.buf)-s.start):], false)
	s.chunk, s.taken = nil, 0
	s.extendView()
}

// rebase switches to a buffer that begins with the current row.
func (s *Splitter) rebase(buf []byte, owned bool) {
	s.buf, s.owned, s.view, s.masked = buf, owned, nil, s.masked[:0]
	s.start, s.pos = 0, s.pos-s.start
	s.lines.next = lookahead{}
}

func (s *Splitter) extendView() {
	if s.Format == Binary {
		s.view = s.buf
		return
	}
	from := len(s.view)
	to := from + s.charset.readable(s.buf[from:])
	s.view = s.buf[:to]
	if s.charset.embedsASCII() {
		s.masked = s.charset.appendMasked(s.masked, s.buf[from:to])
		s.view = s.masked
	}
}

// fail stops the Splitter with an error on the line being read. It returns
// false, for the scanners to pass on.
func (s *Splitter) fail(err *pgerr.Error) bool {
	s.ended, s.err = true, &Error{Err: err, Line: s.line + 1 + s.lines.embedded}
	return false
}

func (s *Splitter) tooLong() *pgerr.Error {
	message := "string buffer exceeds maximum allowed length (1073741823 bytes)"
	if s.Version < 18 {
		message = "out of memory"
	}
	return pgerr.New(pgerrcode.ProgramLimitExceeded, "%s", message).WithDetail("A row of COPY data cannot exceed 1 GB.")
}
