package spool

import (
	"io"

	"sherd/internal/wire"
)

// Rows holds the bodies of DataRows. All are added before the first is read.
type Rows struct {
	store  Spool
	writer *wire.Writer
	reader *wire.Reader // nil until Next
	unread int
}

// NewRows returns an empty Rows. The caller closes it.
func NewRows() *Rows {
	r := &Rows{}
	r.writer = wire.NewWriter(&r.store)
	return r
}

// Add appends a copy of a row.
func (r *Rows) Add(body []byte) error {
	r.unread++
	return r.writer.Relay('D', body)
}

// Unread returns how many rows Next has yet to return.
func (r *Rows) Unread() int { return r.unread }

// Next returns the next row, which is valid until the next call. One must be unread.
func (r *Rows) Next() ([]byte, error) {
	if r.reader == nil {
		if err := r.writer.Flush(); err != nil {
			return nil, err
		}
		r.reader = wire.NewReader(io.NewSectionReader(&r.store, 0, r.store.Size()), 4096, nil)
	}
	_, body, err := r.reader.Next()
	r.unread--
	return body, err
}

// Close frees the rows.
func (r *Rows) Close() { r.store.Close() }
