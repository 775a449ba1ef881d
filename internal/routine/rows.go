package routine

import (
	"bytes"
	"strconv"
	"strings"

	"sherd/internal/charset"
	"sherd/internal/exec"
	"sherd/internal/spool"
	"sherd/internal/wire"
)

// rows is a statement's result. It is the exec.Sink that keeps it, on disk if it is large.
type rows struct {
	exec.Result
	query   *query
	shape   *shape
	charset charset.Charset
	formats wire.Formats
	count   int64
	// undone says that the statement has failed by its own fault, and that the transaction can go on.
	undone bool

	objects     objects
	description []byte
	first       []byte
	// rest holds the rows after the first, unless only that is wanted.
	rest *spool.Rows
	all  bool
}

func (r *rows) Describe(body []byte) { r.description = bytes.Clone(body) }

func (r *rows) Row(body []byte) error {
	if r.count == 0 || r.all {
		r.noteRow(body)
	}
	switch r.count++; {
	case r.count == 1:
		r.first = bytes.Clone(body)
		return nil
	case !r.all:
		return nil
	case r.rest == nil:
		r.rest = spool.NewRows()
	}
	return r.rest.Add(body)
}

// processed returns ROW_COUNT. A utility statement has any count in its verb.
func (r *rows) processed() int64 {
	tagged, _ := strconv.ParseInt(r.Verb[strings.LastIndexByte(r.Verb, ' ')+1:], 10, 64)
	return max(r.Count, r.count, tagged)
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
		values[i].object = r.objects.of(values[i])
		if inner := r.shape.nested[i]; inner != nil && data != nil {
			values[i], _ = inner.split(data, r.charset) // a node has printed it
		}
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
	for more && err == nil && r.rest != nil && r.rest.Unread() > 0 {
		var body []byte
		if body, err = r.rest.Next(); err == nil {
			more, err = use(r.values(bytes.Clone(body)))
		}
	}
	return err
}

func (r *rows) close() {
	if r != nil && r.rest != nil {
		r.rest.Close()
		r.rest = nil
	}
}
