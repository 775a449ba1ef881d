package bulk

import (
	"sherd/internal/catalog"
	"sherd/internal/copyfmt"
	"sherd/internal/exec"
	"sherd/internal/node"
	"sherd/internal/sql"
	"sherd/internal/txn"
)

const binaryTrailer = "\xff\xff"

// tableTo runs the client's COPY TO on each node that holds rows, and joins their output.
func (c *command) tableTo() (rows int64, err error) {
	if c.table != nil && len(c.table.Policies) > 0 {
		// The planner refuses policies that would need rows from another node.
		name := sql.QuoteName(c.stmt.Relation.Schemaname, c.stmt.Relation.Relname)
		if _, err := c.Query("SELECT FROM ONLY "+name+" WHERE false", exec.Args{}, exec.Discard); err != nil {
			return 0, err
		}
	}
	if c.onServer() {
		c.answered = true // a program must not run twice
		err = c.UseHome(catalog.Effects{}, func(conn *node.Conn) error {
			result, err := conn.Run(c.asWritten())
			if rows = countOf(result.Tag); err != nil {
				return err
			}
			return c.checkPlacement()
		})
		return rows, err
	}
	// All nodes start at once, and so take their snapshots together.
	conns := make([]*node.Conn, len(c.nodes()))
	for i, n := range c.nodes() {
		if conns[i], err = c.Txn.Conn(n, txn.Read); err == nil {
			err = conns[i].Start(c.asWritten())
		}
		if err != nil {
			return 0, err
		}
	}
	for _, conn := range conns {
		if conn.AwaitReply() {
			return 0, conn.Drain()
		}
	}
	if err := c.checkPlacement(); err != nil {
		return 0, err
	}
	for i, conn := range conns {
		count, err := c.relay(conn, i == 0, i == len(conns)-1)
		if rows += count; err != nil {
			return 0, err
		}
	}
	return rows, c.client.Send('c', nil)
}

// relay passes on one node's output. The header comes from the first node, and the trailer from the last.
func (c *command) relay(conn *node.Conn, first, last bool) (rows int64, err error) {
	o := c.fileOptions(nil)
	binary := o.Format == copyfmt.Binary
	for starting := true; err == nil && conn.Busy(); {
		var kind byte
		var body []byte
		switch kind, body, err = conn.Receive(); {
		case err != nil:
		case kind == 'H' && first:
			err = c.answer(kind, body)
		case kind == 'C':
			rows = countOf(string(body))
		case kind == 'd':
			header := 0
			if starting && binary {
				header = len(copyfmt.BinaryHeader)
			} else if starting && o.Header != copyfmt.NoHeader {
				header = len(body)
			}
			if starting = false; binary && !last && string(body[header:]) == binaryTrailer {
				body = body[:header]
			}
			if !first {
				body = body[header:]
			}
			if len(body) > 0 {
				err = c.client.Send(kind, body)
			}
		}
	}
	return rows, err
}
