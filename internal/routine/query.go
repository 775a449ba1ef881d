package routine

import (
	"bytes"
	"errors"
	"io"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/exec"
	"sherd/internal/pgerr"
	"sherd/internal/plpgsql"
	"sherd/internal/spool"
	"sherd/internal/wire"
)

// query is a statement that is ready for its parameters.
type query struct {
	stmt exec.Statement
	// result is nil if it returns no rows, and for a utility statement, whose run will tell.
	result *shape
}

func (f *frame) prepare(text string, types []uint32) (*query, error) {
	q := &query{}
	if err := f.runner.Read(&q.stmt, text, types); err != nil || q.stmt.Utility != nil || q.stmt.Empty || q.stmt.Parts != nil {
		return q, err
	}
	d, err := f.runner.Describe(&q.stmt)
	if err == nil && d.Row != nil {
		q.result, err = f.describe(d.Row)
	}
	return q, err
}

func (f *frame) describe(d *pgproto3.RowDescription) (*shape, error) {
	schema, err := f.schema()
	s := &shape{}
	for i := 0; err == nil && i < len(d.Fields); i++ {
		field := d.Fields[i]
		s.names, s.types = append(s.names, f.runner.Charset.Read(string(field.Name))), append(s.types, catalog.Type{})
		s.types[i], err = schema.Type(field.DataTypeOID, field.TypeModifier)
	}
	return s, err
}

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

// start returns what q is run with, and what takes its result. It keeps every row if all is set.
func (f *frame) start(q *query, params []value, all bool) (*exec.Args, *rows) {
	r := &rows{shape: q.result, all: all}
	if q.result != nil && !f.printsExactly() {
		for _, t := range q.result.types {
			r.formats = append(r.formats, formats[t.Binary && !t.PrintsExactly()])
		}
	}
	args := &exec.Args{
		Params: make([][]byte, len(params)), ParamFormats: make(wire.Formats, len(params)), ResultFormats: r.formats, Describe: q.stmt.Utility != nil,
	}
	for i, v := range params {
		args.Params[i], args.ParamFormats[i] = v.data, formats[v.binary]
	}
	return args, r
}

var formats = map[bool]int16{false: wire.Text, true: wire.Binary}

// run runs q now, behind the statements that wait.
func (f *frame) run(q *query, params []value, all bool) (_ *rows, err error) {
	e, joined := entry{query: q}, false
	if e.args, e.rows = f.start(q, params, all); f.waiting() > 0 {
		joined, err = f.join(e)
	}
	if err == nil {
		err = f.flush()
	}
	if err == nil && !joined {
		err = f.runAlone(e)
	}
	if err != nil {
		e.rows.close()
	}
	return e.rows, err
}

func (f *frame) runAlone(e entry) (err error) {
	r := e.rows
	if r.Result, err = f.host.Run(&e.query.stmt, e.args, r); err == nil && r.description != nil {
		var d pgproto3.RowDescription
		if err = d.Decode(r.description); err == nil {
			r.shape, err = f.describe(&d)
		}
	}
	return err
}

// runText runs a statement that is made up while the routine runs.
func (f *frame) runText(text string, params []value, all bool) (*rows, error) {
	types, err := f.typesOf(params)
	if err != nil {
		return nil, err
	}
	q, err := f.prepare(text, types)
	if err != nil {
		return nil, err
	}
	return f.run(q, params, all)
}

// typesOf makes values fit to be parameters, and returns their types.
func (f *frame) typesOf(values []value) (types []uint32, err error) {
	types = make([]uint32, len(values))
	for i := 0; err == nil && i < len(values); i++ {
		values[i], err = f.flatten(values[i])
		types[i] = values[i].oid
	}
	return types, err
}

// ask returns the one row of a query.
func (f *frame) ask(text string, params ...value) ([]value, error) {
	r, err := f.runText(text, params, false)
	if err != nil {
		return nil, err
	}
	return r.values(r.first), nil
}

func (f *frame) evaluate(s *plpgsql.SQL) (value, error) {
	l, err := f.link(s, use{expression: true, limit: 2})
	if err != nil {
		return value{}, err
	}
	if l.direct.Var != nil {
		return f.load(l.direct)
	}
	params, err := f.paramsOf(l)
	if err != nil {
		return value{}, err
	}
	if l.simple != nil {
		if v, ok := l.simple.eval(params); ok {
			return v, nil
		}
	}
	r, err := f.run(l.query, params, false)
	switch {
	case err != nil:
		return value{}, err
	case r.count > 1:
		return value{}, pgerr.New(pgerrcode.CardinalityViolation, "query returned more than one row")
	case l.asRow:
		return r.shape.of(r.values(r.first)), nil
	}
	return r.shape.of(r.values(r.first)).row.fields[0], nil
}

func (f *frame) evaluateAll(list []*plpgsql.SQL) (values []value, err error) {
	values = make([]value, len(list))
	for i := 0; err == nil && i < len(list); i++ {
		values[i], err = f.evaluate(list[i])
	}
	return values, err
}

// evaluateAs converts an expression's value to a built-in type.
func (f *frame) evaluateAs(s *plpgsql.SQL, oid uint32) (value, error) {
	v, err := f.evaluate(s)
	if err != nil || v.oid == oid {
		return v, err
	}
	k, err := f.builtin(oid)
	if err != nil {
		return v, err
	}
	return f.coerce(v, k)
}

// test reports whether a condition is true. A nil one is.
func (f *frame) test(condition *plpgsql.SQL) (bool, error) {
	if condition == nil {
		return true, nil
	}
	v, err := f.evaluateAs(condition, pgtype.BoolOID)
	return v.isTrue(), err
}

// text returns an expression's value as UTF-8, and whether it is not NULL.
func (f *frame) text(s *plpgsql.SQL) (string, bool, error) {
	v, err := f.evaluate(s)
	if err != nil {
		return "", false, err
	}
	text, err := f.display(v)
	return f.runner.Charset.Read(string(text)), text != nil, err
}

// textValue is the reverse of text.
func (f *frame) textValue(text string) value {
	return plain(pgtype.TextOID, append([]byte{}, f.runner.Charset.Show(text)...))
}
