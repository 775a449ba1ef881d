package node

import "bytes"

// A statement's snapshot is taken at Bind if it is a SELECT, and at Execute
// otherwise. A write tells of that moment by calling sherd.ack, which raises a
// notice with this SQLSTATE.
var ackField = []byte("\x00CSH001\x00")

func isAck(notice []byte) bool { return bytes.Contains(notice, ackField) }

// Hurry adds to the batch a request to send the replies so far.
func (c *Conn) Hurry() { c.out.Message('H', nil) }

// Pause writes the batch so far and asks for its replies. Sync ends it later.
func (c *Conn) Pause() error {
	c.Hurry()
	c.paused = true
	c.busy.Store(true)
	return c.flush()
}

// AwaitBind waits until the batch's first statement that is not queued has been
// bound. If it fails instead, the batch is ended and its error returned.
func (c *Conn) AwaitBind() error {
	c.await(func(kind byte, _ []byte) bool { return kind == '2' && c.quiet == 0 })
	if c.in.Peek() == 'E' && c.paused || c.Broken() {
		return c.Drain()
	}
	return nil
}

// AwaitAck waits until the running write has called sherd.ack, or has replied otherwise.
func (c *Conn) AwaitAck() {
	c.await(func(kind byte, body []byte) bool { return kind == 'N' && isAck(body) })
}

// await reads up to the message that found accepts. It stops before any that Receive would return.
func (c *Conn) await(found func(kind byte, body []byte) bool) {
	for {
		kind, body, err := c.in.Next()
		if err != nil {
			c.Interrupt() // the next Receive reports it
			return
		}
		if found(kind, body) {
			return
		}
		if !c.absorb(kind, body) {
			c.in.Unread(body)
			return
		}
	}
}
