package routine

import (
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"

	"sherd/internal/catalog"
	"sherd/internal/exec"
	"sherd/internal/wire"
)

// query is a statement that is ready for its parameters.
type query struct {
	stmt exec.Statement
	// result is nil if it returns no rows, and for a utility statement, whose run will tell.
	result *shape
	// fetched is the result of the cursor that it declares, if the description of a FETCH would fall short of that.
	fetched *shape
	// exact holds the type of each column where that is sure, and otherwise 0. A description has a domain's base type.
	exact []uint32
	// onlyReads says that writesAsItGoes has found nothing in it.
	onlyReads bool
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

// start returns what q is run with, and what takes its result. It keeps every row if all is set.
func (f *frame) start(q *query, params []value, all bool) (*exec.Args, *rows) {
	r := &rows{query: q, shape: q.result, all: all, charset: f.runner.Charset}
	if q.result != nil && !f.printsExactly() {
		for _, t := range q.result.types {
			r.formats = append(r.formats, formats[t.Binary && !t.PrintsExactly() || slices.Contains(styledTypes, t.Base)])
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

// run runs q now, behind the statements that wait. If it fails, the result has the rows that came first. With all, the caller closes it.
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
	if err == nil {
		err = f.identify(e.rows.objects)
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
		if err == nil && r.first != nil {
			r.noteRow(r.first)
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
		if err = values[i].checkReadable(); err == nil {
			values[i], err = f.flatten(values[i])
		}
		types[i] = values[i].oid
	}
	return types, err
}

// askRow returns the one row of a query.
func (f *frame) askRow(text string, params ...value) ([]value, error) {
	r, err := f.runText(text, params, false)
	if err != nil {
		return nil, err
	}
	return r.values(r.first), nil
}

// ask returns the one value of a query.
func (f *frame) ask(text string, params ...value) (value, error) {
	values, err := f.askRow(text, params...)
	if err != nil {
		return value{}, err
	}
	return values[0], nil
}
