package placement

import (
	"cmp"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/sql"
	"sherd/internal/txn"
)

// streamBuffer is how much is gathered for a node before it is sent.
const streamBuffer = 64 << 10

// moveSettings keep a receiving node silent, since nothing reads from it until the
// end, and turn a policy that would hide rows into an error.
var moveSettings = map[string]string{"client_min_messages": "error", "row_security": "off"}

// stream is a COPY FROM under way.
type stream struct {
	conn    *node.Conn
	pending []byte
}

func (s *stream) write(line []byte) error {
	if s.pending = append(s.pending, line...); len(s.pending) < streamBuffer {
		return nil
	}
	return s.flush()
}

func (s *stream) flush() error {
	data := s.pending
	s.pending = s.pending[:0]
	return s.conn.CopyData(data)
}

// relay runs query on source and loads the table on targets. route gets each line of
// the result, in COPY's text format, and a stream for each target.
func (t *table) relay(c *cluster.Client, source *catalog.Node, query string, targets []*catalog.Node, route func(line []byte, to []*stream) error) error {
	defer cluster.Override(c, moveSettings)()
	from, err := c.Txn.Conn(source, txn.Write)
	if err != nil {
		return err
	}
	return t.pipe(c, from, query, targets, route)
}

// pipe is relay from a given connection.
func (t *table) pipe(c *cluster.Client, from *node.Conn, query string, targets []*catalog.Node, route func(line []byte, to []*stream) error) error {
	return t.unchecked(c, targets, func() error { return t.copyRows(c, from, query, targets, route) })
}

func (t *table) copyRows(c *cluster.Client, from *node.Conn, query string, targets []*catalog.Node, route func(line []byte, to []*stream) error) error {
	// The data is never converted, so it cannot hold a character that fails to.
	options := " (ENCODING " + sql.QuoteLiteral(from.Reported()["server_encoding"]) + ")"
	streams, err := openStreams(c, targets, "COPY "+t.Name+" ("+t.columnList()+") FROM STDIN"+options)
	if err == nil {
		err = from.Start(&node.Statement{SQL: "COPY (" + query + ") TO STDOUT" + options})
	}
	for err == nil && from.Busy() {
		var kind byte
		var line []byte
		if kind, line, err = from.Receive(); kind == 'd' {
			err = route(line, streams)
		}
	}
	from.Abandon()
	return closeStreams(streams, err)
}

// openStreams returns the streams that it has opened, even with an error.
func openStreams(c *cluster.Client, targets []*catalog.Node, copyIn string) (streams []*stream, err error) {
	for _, n := range targets {
		conn, err := c.Txn.Conn(n, txn.Write)
		if err == nil {
			_, err = conn.StartCopyIn(&node.Statement{SQL: copyIn})
		}
		if err != nil {
			return streams, err
		}
		streams = append(streams, &stream{conn: conn})
	}
	return streams, nil
}

// closeStreams ends every stream, and returns err or else the first new error.
func closeStreams(streams []*stream, err error) error {
	for _, s := range streams {
		if err != nil {
			_ = s.conn.EndCopyIn("the move was abandoned")
		} else {
			err = cmp.Or(s.flush(), s.conn.EndCopyIn(""))
		}
	}
	for _, s := range streams {
		err = cmp.Or(err, s.conn.Drain())
	}
	return err
}
