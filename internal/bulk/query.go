package bulk

import (
	"bytes"
	"cmp"
	"strings"

	"sherd/internal/bind"
	"sherd/internal/copyfmt"
	"sherd/internal/exec"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/wire"
)

// queryTo runs the query of a COPY TO like any other, and encodes its rows.
func (c *command) queryTo() (int64, error) {
	start, end := c.find("(").end, c.find(")").start
	var query exec.Statement
	err := c.Read(&query, c.text[start:end], nil)
	if err == nil && query.Utility != nil {
		return 0, pgerr.Unsupported("COPY (SELECT INTO) is not supported")
	}
	var description *exec.Description
	if err == nil {
		description, err = c.Describe(&query)
	}
	if err != nil {
		return 0, pgerr.Shift(err, c.text[:start], "")
	}
	if description.Row == nil {
		return 0, pgerr.Unsupported("COPY query must have a RETURNING clause")
	}
	var columns []string
	for _, field := range description.Row.Fields {
		columns = append(columns, c.Charset.Read(string(field.Name)))
	}
	out, err := c.newOutput(columns, end)
	if err != nil {
		return 0, err
	}
	var args exec.Args
	if out.binary {
		args.ResultFormats = binaryFormat
	}
	if _, err := c.Run(&query, &args, exec.Rows(out.row)); err != nil {
		return 0, pgerr.Shift(err, c.text[:start], "")
	}
	return out.rows, out.end()
}

// tableAsQueryTo runs a COPY TO of a table whose rows its nodes' own COPY would not find.
func (c *command) tableAsQueryTo() (int64, error) {
	columns := nameList(c.fileColumns())
	query, err := bind.ParseFragment("SELECT " + columns[1:len(columns)-1] + " FROM ONLY " + c.table.SQL())
	if err != nil {
		return 0, err
	}
	stmt := sql.Clone(c.stmt)
	stmt.Relation, stmt.Attlist, stmt.Query = nil, nil, query
	if err := c.become(stmt); err != nil {
		return 0, err
	}
	c.table = nil
	return c.queryTo()
}

// output writes rows to the client as PostgreSQL does, one to a message.
type output struct {
	*command
	probed  probe
	binary  bool
	encoder *copyfmt.Encoder
	header  []byte
	rows    int64

	values [][]byte
	line   []byte
	// pending holds lines until a node converts them to the file's encoding.
	pending [][]byte
	size    int
}

// newOutput has a node run the client's options, which start at byte end, on no rows of these columns.
func (c *command) newOutput(columns []string, end int) (o *output, err error) {
	nulls := make([]string, len(columns))
	for i, name := range columns {
		nulls[i] = "NULL AS " + sql.QuoteIdent(name)
	}
	empty := "COPY (SELECT " + strings.Join(nulls, ", ") + " WHERE false"
	o = &output{command: c, binary: c.value("format") == "binary"}
	o.probed, err = c.probe(func(conn *node.Conn) (response []byte, err error) {
		for err = conn.Start(&node.Statement{SQL: empty + c.text[end:]}); err == nil && conn.Busy(); {
			var kind byte
			var body []byte
			if kind, body, err = conn.Receive(); kind == 'H' {
				response = bytes.Clone(body)
			} else if kind == 'd' && !o.binary {
				o.header = bytes.Clone(body)
			}
		}
		return response, err
	})
	if err != nil {
		return nil, pgerr.Shift(err, c.text[:end], empty)
	}
	options := c.fileOptions(columns)
	options.Encoding, options.Null = o.probed.session, c.Charset.Show(options.Null)
	if o.encoder, err = copyfmt.NewEncoder(options); err == nil && o.binary {
		o.line = o.encoder.AppendHeader(nil)
	}
	return o, err
}

// begin waits for the first row, since PostgreSQL reports most errors before it enters COPY mode.
func (o *output) begin() error {
	if o.answered {
		return nil
	}
	if err := o.answer('H', o.probed.response); err != nil || o.header == nil {
		return err
	}
	return o.client.Send('d', o.header)
}

func (o *output) row(body []byte) error {
	if err := o.begin(); err != nil {
		return err
	}
	o.rows++
	o.values = wire.Row(o.values[:0], body)
	line := o.encoder.AppendRow(o.line, o.values)
	if o.line = line[:0]; o.probed.file == o.probed.session {
		return o.client.Send('d', line)
	}
	if o.pending, o.size = append(o.pending, bytes.Clone(line)), o.size+len(line); o.size < chunkSize {
		return nil
	}
	return o.flush()
}

func (o *output) flush() error {
	err := o.recode(o.pending, o.probed.session, o.probed.file)
	for i := 0; err == nil && i < len(o.pending); i++ {
		err = o.client.Send('d', o.pending[i])
	}
	o.pending, o.size = o.pending[:0], 0
	return err
}

func (o *output) end() error {
	err := cmp.Or(o.begin(), o.flush())
	if err == nil && o.binary {
		err = o.client.Send('d', o.encoder.AppendTrailer(o.line))
	}
	if err != nil {
		return err
	}
	return o.client.Send('c', nil)
}
