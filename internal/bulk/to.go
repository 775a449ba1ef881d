package bulk

import (
	"strings"

	"sherd/internal/catalog"
	"sherd/internal/copyfmt"
	"sherd/internal/exec"
	"sherd/internal/node"
	"sherd/internal/sql"
	"sherd/internal/txn"
)

// tableTo runs the client's COPY TO on each node that holds rows, and joins their output.
func (c *command) tableTo() (rows int64, err error) {
	if c.table != nil && len(c.table.Policies) > 0 {
		// The planner refuses policies that would need rows from another node.
		name := sql.QuoteName(c.stmt.Relation.Schemaname, c.stmt.Relation.Relname)
		if _, err := c.Query("SELECT FROM ONLY "+name+" WHERE false", exec.Args{}, exec.Discard); err != nil {
			return 0, err
		}
		if err := c.containSettings(); err != nil {
			return 0, err
		}
	}
	if c.onServer() {
		return c.runOnServer(catalog.Effects{})
	}
	conns, err := c.startTo()
	if err != nil {
		return 0, err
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

// containSettings keeps what the table's policies may set from reaching another session.
func (c *command) containSettings() error {
	effects, err := c.view.Code(strings.Join(c.table.Policies, ", "))
	if err != nil || c.table.Exempt || len(effects.Settings) == 0 {
		return err
	}
	conn, err := c.Txn.Conn(c.view.Map.Home(), txn.Read)
	if err == nil {
		conn.Spend()
	}
	return err
}

// startTo returns once every node has replied, and so has its snapshot.
func (c *command) startTo() (conns []*node.Conn, err error) {
	for _, n := range c.nodes() {
		conn, err := c.Txn.Conn(n, txn.Read)
		if err != nil {
			return nil, err
		}
		conns = append(conns, conn)
	}
	if c.table != nil {
		if err := c.CheckFrozen(c.table); err != nil {
			return nil, err
		}
	}
	return conns, c.Txn.Together(c.nodes(), txn.Patience, func() error {
		for _, n := range c.nodes() {
			conn, err := c.Txn.Conn(n, txn.Read)
			if err == nil {
				err = conn.Start(c.asWritten())
			}
			if err != nil {
				return err
			}
		}
		for _, conn := range conns {
			if conn.AwaitReply() {
				return conn.Drain()
			}
		}
		return nil
	}, c.Txn.Discard)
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
			if starting = false; binary && !last && string(body[header:]) == copyfmt.BinaryTrailer {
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
