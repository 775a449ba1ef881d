package node

import (
	"bytes"

	"github.com/jackc/pgx/v5/pgproto3"

	"sherd/internal/wire"
)

// Result is the whole of a small result.
type Result struct {
	Rows [][][]byte // NULL is nil
	Tag  string     // of the batch's last statement
}

// Value returns the first value of the first row, or "" if there is none.
func (r Result) Value() string {
	if len(r.Rows) == 0 || len(r.Rows[0]) == 0 {
		return ""
	}
	return string(r.Rows[0][0])
}

// Query runs one SQL statement with text parameters, behind whatever is queued.
func (c *Conn) Query(sql string, args ...string) (Result, error) {
	return c.Run(Statement{SQL: sql}.With(args...))
}

// Run runs s, behind whatever is queued.
func (c *Conn) Run(s *Statement) (Result, error) {
	if err := c.Start(s); err != nil {
		return Result{}, err
	}
	result, err := c.Collect()
	if from := c.charset(); from != "" && s.own && len(s.ResultFormats) == 0 && err == nil {
		err = result.decode(from)
	}
	return result, err
}

// Start sends s and ends the batch, without waiting for replies.
func (c *Conn) Start(s *Statement) error {
	c.Send(s)
	return c.Sync()
}

// Script runs several statements in the simple protocol. Nothing may be queued.
func (c *Conn) Script(sql string) error {
	c.out.Send(&pgproto3.Query{String: c.encoded(&Statement{SQL: sql}).SQL})
	c.busy.Store(true)
	if err := c.flush(); err != nil {
		return err
	}
	return c.Drain()
}

// Collect receives the rest of the batch.
func (c *Conn) Collect() (Result, error) {
	var result Result
	for {
		kind, body, err := c.Receive()
		if err != nil || kind == 'Z' {
			return result, err
		}
		switch kind {
		case 'D':
			result.Rows = append(result.Rows, wire.Row(nil, bytes.Clone(body)))
		case 'C':
			result.Tag = string(bytes.TrimSuffix(body, []byte{0}))
		}
	}
}

// Description is what PostgreSQL says of a statement before running it.
type Description struct {
	ParamTypes []uint32
	// Row is nil for a statement that returns no rows.
	Row *pgproto3.RowDescription
}

// Describe has the node analyse a statement without running it.
func (c *Conn) Describe(sql string, paramTypes []uint32) (Description, error) {
	c.named('D', 'S', c.parse(c.encoded(&Statement{SQL: sql, ParamTypes: paramTypes})))
	if err := c.Sync(); err != nil {
		return Description{}, err
	}
	var description Description
	for {
		kind, body, err := c.Receive()
		if err != nil || kind == 'Z' {
			return description, err
		}
		if kind == 't' {
			var params pgproto3.ParameterDescription
			err = params.Decode(body)
			description.ParamTypes = params.ParameterOIDs
		} else {
			description.Row = &pgproto3.RowDescription{}
			err = description.Row.Decode(bytes.Clone(body))
		}
		if err != nil {
			return description, c.lost(err)
		}
	}
}
