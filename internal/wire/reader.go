// Package wire frames the messages of the PostgreSQL protocol, version 3.
//
// Messages on the hot path are read and relayed as bytes, without allocation.
// All others are encoded and decoded by pgproto3.
package wire

import (
	"encoding/binary"
	"io"
	"math"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
)

// MaxMessage is the size of the largest message body, the same as PostgreSQL's.
const MaxMessage = 1<<30 - 6

const (
	headerSize = 5
	// streamBuffer is the size that a buffer grows to while data keeps it full.
	streamBuffer = 256 << 10
)

// Reader reads messages from a connection. It never trusts a length: memory
// grows only as bytes arrive.
type Reader struct {
	src      io.Reader
	limit    func(kind byte) int
	buf      []byte
	small    []byte
	pos, end int
	filled   bool // the last read filled the buffer
}

// NewReader returns a Reader that keeps a buffer of size bytes when at rest.
// limit gives the largest body allowed for a kind of message, or -1 for a kind
// that does not exist. A nil limit allows everything.
func NewReader(src io.Reader, size int, limit func(kind byte) int) *Reader {
	buf := make([]byte, size)
	if limit == nil {
		limit = func(byte) int { return math.MaxInt32 }
	}
	return &Reader{src: src, limit: limit, buf: buf, small: buf}
}

// SetLimit replaces the limit given to NewReader.
func (r *Reader) SetLimit(limit func(kind byte) int) { r.limit = limit }

// Next returns the next message. The body is valid until the next call of Next
// or Shrink. A framing fault is a FATAL *pgerr.Error.
func (r *Reader) Next() (kind byte, body []byte, err error) {
	if r.end-r.pos < headerSize {
		if err := r.fill(headerSize); err != nil {
			return 0, nil, err
		}
	}
	kind = r.buf[r.pos]
	size := int(int32(binary.BigEndian.Uint32(r.buf[r.pos+1:]))) - 4
	if limit := r.limit(kind); size < 0 || size > limit {
		return 0, nil, framingError(kind, size, limit)
	}
	if r.end-r.pos < headerSize+size {
		if err := r.fill(headerSize + size); err != nil {
			return 0, nil, err
		}
	}
	start := r.pos + headerSize
	r.pos = start + size
	return kind, r.buf[start:r.pos:r.pos], nil
}

func framingError(kind byte, size, limit int) error {
	if limit < 0 {
		return pgerr.New(pgerrcode.ProtocolViolation, "invalid frontend message type %d", kind).WithSeverity("FATAL")
	}
	return pgerr.New(pgerrcode.ProtocolViolation, "invalid message length").WithSeverity("FATAL").
		WithDetail("A message of type %q may hold up to %d bytes; this one claims %d.", kind, limit, size)
}

// Unread puts back the message, with this body, that Next has just returned.
func (r *Reader) Unread(body []byte) { r.pos -= headerSize + len(body) }

// Peek returns the kind of the next message if it has begun to arrive, or 0.
func (r *Reader) Peek() byte {
	if r.pos == r.end {
		return 0
	}
	return r.buf[r.pos]
}

// Shrink gives up a grown buffer, unless it holds unread bytes.
func (r *Reader) Shrink() {
	if r.pos == r.end {
		r.buf, r.pos, r.end, r.filled = r.small, 0, 0, false
	}
}

func (r *Reader) fill(need int) error {
	if r.pos > 0 {
		r.end = copy(r.buf, r.buf[r.pos:r.end])
		r.pos = 0
	}
	for r.end < need {
		if r.end == len(r.buf) || r.filled && len(r.buf) < streamBuffer {
			grown := make([]byte, min(len(r.buf)*4, max(need, streamBuffer)))
			copy(grown, r.buf[:r.end])
			r.buf = grown
		}
		n, err := r.src.Read(r.buf[r.end:])
		r.end += n
		r.filled = r.end == len(r.buf)
		if err != nil && r.end < need {
			return err
		}
	}
	return nil
}
