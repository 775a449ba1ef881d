package wire

import (
	"encoding/binary"
	"io"

	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	// flushSize is how much a stream of messages buffers before each write.
	flushSize = 64 << 10
	// restSize is the largest buffer that Shrink keeps.
	restSize = 16 << 10
)

// Writer buffers messages for a connection. The first failure sticks: later
// writes are dropped, and Flush and Spill return it.
type Writer struct {
	dst   io.Writer
	buf   []byte
	start int   // where the length of the open message stands
	sent  int64 // how many bytes have left buf
	err   error
}

// NewWriter returns a Writer for dst.
func NewWriter(dst io.Writer) *Writer { return &Writer{dst: dst} }

// Begin opens a message, which End closes.
func (w *Writer) Begin(kind byte) {
	w.start = len(w.buf) + 1
	w.buf = append(w.buf, kind, 0, 0, 0, 0)
}

// End closes the message that Begin opened.
func (w *Writer) End() {
	binary.BigEndian.PutUint32(w.buf[w.start:], uint32(len(w.buf)-w.start))
}

// Header starts a message whose body of size bytes the caller writes in pieces.
func (w *Writer) Header(kind byte, size int) {
	w.buf = binary.BigEndian.AppendUint32(append(w.buf, kind), uint32(size+4))
}

// Byte appends one byte.
func (w *Writer) Byte(b byte) { w.buf = append(w.buf, b) }

// Int16 appends a 16-bit integer.
func (w *Writer) Int16(n int) { w.buf = binary.BigEndian.AppendUint16(w.buf, uint16(n)) }

// Int32 appends a 32-bit integer.
func (w *Writer) Int32(n int) { w.buf = binary.BigEndian.AppendUint32(w.buf, uint32(n)) }

// String appends s and a terminating zero.
func (w *Writer) String(s string) { w.buf = append(append(w.buf, s...), 0) }

// Bytes appends b.
func (w *Writer) Bytes(b []byte) { w.buf = append(w.buf, b...) }

// Write appends b to a message begun with Header, and spills.
func (w *Writer) Write(b []byte) (int, error) {
	if len(b) < flushSize {
		w.Bytes(b)
		return len(b), w.Spill()
	}
	if w.Flush() == nil {
		_, w.err = w.dst.Write(b)
	}
	return len(b), w.err
}

// Message appends a whole message.
func (w *Writer) Message(kind byte, body []byte) {
	w.Header(kind, len(body))
	w.buf = append(w.buf, body...)
}

// Relay appends one message of a stream, and spills.
func (w *Writer) Relay(kind byte, body []byte) error {
	w.Header(kind, len(body))
	_, err := w.Write(body)
	return err
}

// Send appends a message that pgproto3 encodes.
func (w *Writer) Send(m pgproto3.Message) {
	buf, err := m.Encode(w.buf)
	if err != nil {
		w.err = err
		return
	}
	w.buf = buf
}

// Spill flushes once enough is buffered. It is what gives streams back-pressure.
func (w *Writer) Spill() error {
	if len(w.buf) < flushSize {
		return w.err
	}
	return w.Flush()
}

// Flush writes out what is buffered.
func (w *Writer) Flush() error {
	if w.err == nil && len(w.buf) > 0 {
		_, w.err = w.dst.Write(w.buf)
	}
	w.sent, w.buf = w.sent+int64(len(w.buf)), w.buf[:0]
	return w.err
}

// Mark is a place among the messages of a Writer.
type Mark struct {
	writer *Writer
	offset int64
}

// Mark returns the place of the next message.
func (w *Writer) Mark() Mark { return Mark{w, w.sent + int64(len(w.buf))} }

// Retract takes back the message at a Mark, and reports whether it could. It must be the last, and still be buffered.
func (w *Writer) Retract(m Mark) bool {
	at := m.offset - w.sent
	if m.writer != w || at < 0 || at+5 > int64(len(w.buf)) || at+1+int64(binary.BigEndian.Uint32(w.buf[at+1:])) != int64(len(w.buf)) {
		return false
	}
	w.buf = w.buf[:at]
	return true
}

// Err returns the failure that has stuck, if any.
func (w *Writer) Err() error { return w.err }

// Shrink gives up a grown buffer, unless it holds unwritten bytes.
func (w *Writer) Shrink() {
	if len(w.buf) == 0 && cap(w.buf) > restSize {
		w.buf = nil
	}
}
