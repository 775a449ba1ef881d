package backup

import (
	"io"
	"sync/atomic"
)

// Progress counts bytes. It is safe to read while they flow.
type Progress struct{ Done, Total atomic.Int64 }

// counted adds what is read to a Progress.
type counted struct {
	io.Reader
	progress *Progress
}

func (c counted) Read(b []byte) (int, error) {
	n, err := c.Reader.Read(b)
	c.progress.Done.Add(int64(n))
	return n, err
}
