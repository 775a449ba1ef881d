package node

import "github.com/jackc/pgx/v5/pgproto3"

// StartCopyIn runs a COPY FROM STDIN, behind whatever is queued, and returns the
// body of its CopyInResponse.
//
// Write the data with CopyData, and always finish with EndCopyIn, also after
// Receive has reported an error: Receive returns only after that, so use
// AwaitReply to learn of a rejected row early.
func (c *Conn) StartCopyIn(s *Statement) ([]byte, error) {
	c.Send(s)
	c.out.Message('H', nil)
	c.busy.Store(true)
	if err := c.flush(); err != nil {
		return nil, err
	}
	if c.AwaitReply() {
		if err := c.Sync(); err != nil {
			return nil, err
		}
	}
	_, body, err := c.Receive()
	return body, err
}

// AwaitReply waits for the next reply that Receive would return, leaves it
// unread, and reports whether it is an error or the loss of the connection.
func (c *Conn) AwaitReply() bool {
	for {
		kind, body, err := c.in.Next()
		if err != nil {
			return true
		}
		if !c.absorb(kind, body) {
			c.in.Unread(body)
			return kind == 'E'
		}
	}
}

// CopyData writes COPY data. It blocks while the node is behind.
func (c *Conn) CopyData(data []byte) error {
	if err := c.out.Relay('d', data); err != nil {
		return c.lost(err)
	}
	return c.flush()
}

// EndCopyIn ends the data and the batch. A non-empty failure makes the COPY fail.
func (c *Conn) EndCopyIn(failure string) error {
	if failure == "" {
		c.out.Message('c', nil)
	} else {
		c.out.Send(&pgproto3.CopyFail{Message: failure})
	}
	c.writeSync()
	return c.flush()
}
