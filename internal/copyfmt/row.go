package copyfmt

import (
	"bytes"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
)

// Row is one row of a COPY stream. Only a Splitter or a Parser can make one.
type Row struct {
	// Raw is the bytes to forward, with the row's newline if it has one.
	// It must not be modified.
	Raw []byte

	// Line is the line number that PostgreSQL gives in an error about this row:
	// that of its last line. Binary rows count from 1.
	Line int64

	// Header marks the header line, or the fixed part of the binary header.
	// It has been checked and can be dropped, with one exception: to have a
	// line with non-ASCII bytes validated in an encoding other than UTF8, send
	// it first to one node that runs with HEADER true.
	Header bool

	newline   uint8 // the length of the newline that ends Raw
	plain     bool  // no quotes in CSV, no backslashes in text
	multiline bool  // there may be newlines within CSV quotes
	counted   byte  // the byte that counts as a line within quotes, in this stream
}

// content is the row without its newline.
func (r Row) content() []byte { return r.Raw[:len(r.Raw)-int(r.newline)] }

// NodeLines returns how many lines a node counts for the row. That is 1 unless
// CSV quotes hold newlines. first says that no row or header line has gone to
// that node yet: it matters because PostgreSQL counts quoted carriage returns,
// and not line feeds, until it has seen how lines end.
//
// Keep a running sum for each node. An error at the node's line n belongs to
// the first row that brought the sum to n or more. It is at the client's line
// Line-(sum-n), which is just Line unless the node stopped inside the row at a
// character that it could not convert.
func (r Row) NodeLines(first bool) int64 {
	if !r.multiline {
		return 1
	}
	counted := r.counted
	if first {
		counted = '\r'
	}
	return 1 + int64(bytes.Count(r.content(), []byte{counted}))
}

// Error is a fault in a COPY stream, and its place. It wraps Err.
type Error struct {
	// Err has PostgreSQL's SQLSTATE, message and hint, but no context: the
	// caller, who knows the table, writes "COPY t, line 7, column c".
	Err *pgerr.Error

	Line   int64  // 0 in the binary header, where PostgreSQL gives no context
	Column string // set for a fault within a binary field
	Text   []byte // the start of the line, if it was read whole: PostgreSQL then quotes it

	// Partial, if its Raw is not nil, is a binary row cut off before the faulty
	// field. PostgreSQL decodes those earlier fields first, and a wrong length
	// usually shows there. For its very error, send Partial to any node as the
	// last row, and prefer that node's error unless it is 22P04.
	Partial Row
}

func (e *Error) Error() string { return e.Err.Error() }

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }

func badFormat(format string, args ...any) *pgerr.Error {
	return pgerr.New(pgerrcode.BadCopyFileFormat, format, args...)
}
