package routine

import (
	"bytes"
	"errors"
	"io"

	"sherd/internal/exec"
	"sherd/internal/spool"
	"sherd/internal/wire"
)

// rows is a statement's result. It is the exec.Sink that keeps it, on disk if it is large.
type rows struct {
	exec.Result
	shape   *shape
	formats wire.Formats
	count   int64

	description []byte
	first       []byte
	// rest holds the rows after the first, unless only that is wanted.
	rest   *spool.Spool
	writer *wire.Writer
	all    bool
}

func (r *rows) Describe(body []byte) { r.description = bytes.Clone(body) }

func (r *rows) Row(body []byte) error {
	switch r.count++; {
	case r.count == 1:
		r.first = bytes.Clone(body)
		return nil
	case !r.all:
		return nil
	case r.rest == nil:
		r.rest = &spool.Spool{}
		r.writer = wire.NewWriter(r.rest)
	}
	return r.writer.Relay('D', body)
}

// values returns a row's values, which refer to body.
func (r *rows) values(body []byte) []value {
	if body == nil {
		return nil
	}
	values := make([]value, len(r.shape.types))
	for i, data := range wire.Row(nil, body) {
		values[i] = null(r.shape.types[i])
		values[i].data, values[i].binary = data, r.formats.At(i) == wire.Binary
	}
	return values
}

// each calls use with each row until it returns false, and then frees the rows.
func (r *rows) each(use func([]value) (bool, error)) error {
	if r.count == 0 {
		return nil
	}
	defer r.close()
	more, err := use(r.values(r.first))
	if r.rest == nil || err != nil {
		return err
	}
	err = r.writer.Flush()
	reader := wire.NewReader(io.NewSectionReader(r.rest, 0, r.rest.Size()), 4096, nil)
	for more && err == nil {
		var body []byte
		if _, body, err = reader.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			more, err = use(r.values(bytes.Clone(body)))
		}
	}
	return err
}

func (r *rows) close() {
	if r.rest != nil {
		r.rest.Close()
	}
}
