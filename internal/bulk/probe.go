package bulk

import (
	"bytes"
	"cmp"
	"fmt"

	"sherd/internal/charset"
	"sherd/internal/copyfmt"
	"sherd/internal/node"
	"sherd/internal/txn"
)

// probe is what a node says of a statement when it runs it with no rows. That
// leaves every check of options, columns and privileges to PostgreSQL.
type probe struct {
	response []byte // the body of CopyInResponse or CopyOutResponse
	version  int
	encodings
}

// encodings holds canonical names.
type encodings struct{ server, session, file string }

const asciiEncoding = "SQL_ASCII"

// converts reports whether PostgreSQL changes text on its way between two encodings.
func converts(from, to string) bool {
	return from != to && from != asciiEncoding && to != asciiEncoding
}

// framing returns the encoding by which PostgreSQL finds the file's delimiters.
func (e encodings) framing() string {
	if e.server == asciiEncoding && charset.For(e.file).ClientOnly() {
		return asciiEncoding
	}
	return e.file
}

var encodingStatement = node.Prepared("SELECT pg_catalog.pg_encoding_to_char(pg_catalog.pg_char_to_encoding($1))")

// probe runs try, which returns the response, on a node that it does not bring into the transaction.
func (c *command) probe(try func(*node.Conn) ([]byte, error)) (p probe, err error) {
	if c.Txn.First() == nil && c.Txn.Mode().ReadOnly != "" && c.stmt.IsFrom {
		// Only a node in the transaction knows its mode.
		conn, err := c.Txn.Conn(c.nodes()[0], txn.Read)
		if err == nil {
			_, err = conn.Query("SELECT")
		}
		if err != nil {
			return p, err
		}
	}
	asked := c.view.Describer()
	if c.distributed() {
		asked = cmp.Or(c.Txn.First(), asked)
	}
	err = c.Txn.Consult(asked, func(conn *node.Conn) (err error) {
		if p.response, err = try(conn); err != nil {
			return err
		}
		reported := conn.Reported()
		p.server, p.session, p.file = reported["server_encoding"], reported["client_encoding"], reported["client_encoding"]
		if c.option("encoding") != nil && c.value("format") != "binary" {
			result, err := conn.Run(encodingStatement.With(c.value("encoding")))
			if p.file = result.Value(); err != nil {
				return err
			}
		}
		_, err = fmt.Sscanf(reported["server_version"], "%d", &p.version)
		return err
	})
	return p, err
}

// copyNothingIn is the probe of a COPY FROM.
func (c *command) copyNothingIn(conn *node.Conn) ([]byte, error) {
	response, err := conn.StartCopyIn(&node.Statement{SQL: c.withoutMatch(), Mute: true})
	if err != nil {
		return nil, err
	}
	response = bytes.Clone(response)
	if c.value("format") == "binary" {
		err = conn.CopyData([]byte(copyfmt.BinaryHeader))
	}
	if err = cmp.Or(err, conn.EndCopyIn("")); err != nil {
		return nil, err
	}
	return response, conn.Drain()
}

// aside runs use outside the transaction, with the session's role and settings. It
// works while every node is in a COPY, and an error in it aborts nothing.
func (c *command) aside(use func(*node.Conn) error) error {
	conn, err := c.view.Describer().Pool.Acquire(node.Request{Login: c.Txn.Login(), Settings: c.Txn.Settings, Urgent: true})
	if err != nil {
		return err
	}
	defer conn.Release()
	defer conn.Abandon()
	conn.OnNotice = nil
	if err := conn.ApplyNow(c.Txn.Settings); err != nil {
		return err
	}
	return use(conn)
}
