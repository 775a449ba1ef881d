// Package spool holds data of any size in bounded memory.
package spool

import (
	"errors"
	"io"
	"os"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
)

// inMemory is how much a Spool holds before it moves to a file.
const inMemory = 16 << 20

// Spool is an append-only store. Once it is large it lives in a file of the
// temporary folder, which has no name and so cannot be left behind. The zero
// value is empty.
type Spool struct {
	file    *os.File
	flushed int64
	tail    []byte
}

// Size returns how many bytes have been written.
func (s *Spool) Size() int64 { return s.flushed + int64(len(s.tail)) }

// Write appends b.
func (s *Spool) Write(b []byte) (int, error) {
	if s.tail = append(s.tail, b...); len(s.tail) < inMemory {
		return len(b), nil
	}
	var err error
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "sherd-spool-"); err == nil {
			err = os.Remove(s.file.Name())
		}
	}
	if err == nil {
		_, err = s.file.Write(s.tail)
	}
	if err != nil {
		return 0, pgerr.New(pgerrcode.DiskFull, "the coordinator cannot write a temporary file: %s", err).
			WithHint("Free space in its temporary folder, or set TMPDIR.")
	}
	s.flushed, s.tail = s.Size(), s.tail[:0]
	return len(b), nil
}

// ReadAt reads what has been written. It is safe beside other reads.
func (s *Spool) ReadAt(b []byte, offset int64) (n int, err error) {
	if offset < s.flushed {
		if n, err = s.file.ReadAt(b, offset); err != nil && !errors.Is(err, io.EOF) {
			return n, err
		}
	}
	if at := offset + int64(n) - s.flushed; at >= 0 && at < int64(len(s.tail)) {
		n += copy(b[n:], s.tail[at:])
	}
	if n < len(b) {
		return n, io.EOF
	}
	return n, nil
}

// Close frees the data.
func (s *Spool) Close() {
	if s.file != nil {
		_ = s.file.Close()
	}
	*s = Spool{}
}
