package server

import (
	"cmp"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
	"sherd/internal/ram"
	"sherd/internal/wire"
)

// maxMessage is PostgreSQL's limit, if the memory allows for the copies that a statement's text goes through.
var maxMessage = ram.Share(16, wire.MaxMessage)

// messageLimit gives the largest body of each kind of message.
func messageLimit(kind byte) int {
	switch kind {
	case 'Q', 'P', 'B', 'd', 'F':
		return maxMessage
	case 'C', 'D', 'E', 'H', 'S', 'X', 'c', 'f':
		return maxSmallMessage
	}
	return -1
}

// converse answers messages until the client leaves.
//
// A Query or a FunctionCall is a whole exchange. The other messages make up one that
// ends at Sync, and after an error everything up to that Sync is dropped.
func (c *client) converse() error {
	s := c.session
	err := s.Ready()
	for skipping := false; err == nil; {
		var kind byte
		var body []byte
		kind, body, err = c.in.Next()
		if err = cmp.Or(s.Wake(), err); err != nil || kind == 'X' {
			return err
		}
		if !skipping && !mayOvertake(kind, body) {
			if failure := s.Settle(); failure != nil {
				skipping, err = true, s.Fail(failure)
			}
		}
		if skipping && kind != 'S' {
			continue
		}
		ends := kind == 'S' || kind == 'Q' || kind == 'F'
		failure := c.handle(kind, body)
		if failure == nil {
			failure = s.Pause()
		}
		if skipping = failure != nil && !ends; failure != nil {
			err = s.Fail(failure)
		}
		if ends && err == nil {
			err = s.Ready()
			c.in.Shrink()
		} else if err == nil {
			err = c.out.Spill()
		}
	}
	return err
}

// mayOvertake reports whether a message can be handled while earlier Executes are put off.
// Parse and Bind can if they name nothing, so that a failure leaves no trace of them.
func mayOvertake(kind byte, body []byte) bool {
	if kind == 'P' || kind == 'B' {
		return len(body) > 0 && body[0] == 0
	}
	return kind == 'D' || kind == 'E' || kind == 'S'
}

func (c *client) handle(kind byte, body []byte) error {
	s, f := c.session, wire.NewFields(body)
	switch kind {
	case 'Q':
		text := f.String()
		if err := f.Finish(); err != nil {
			return err
		}
		return s.Query(string(text))
	case 'P':
		return c.parse(&f)
	case 'B':
		return s.Bind(body)
	case 'E':
		name, limit := f.String(), f.Int32()
		if err := f.Finish(); err != nil {
			return err
		}
		return s.Execute(name, limit)
	case 'D', 'C':
		return c.describeOrClose(kind, &f)
	case 'S', 'H':
		if err := f.Finish(); err != nil {
			return err
		}
		if kind == 'H' {
			return s.Flush()
		}
		return s.Sync()
	case 'F':
		return s.Call(body)
	}
	return nil // the rest of a COPY that has failed
}

func (c *client) parse(f *wire.Fields) error {
	name, text := f.String(), f.String()
	declared := make([]uint32, f.Uint16())
	for i := range declared {
		declared[i] = uint32(f.Int32())
	}
	if err := f.Finish(); err != nil {
		return err
	}
	return c.session.Parse(string(name), string(text), declared)
}

func (c *client) describeOrClose(kind byte, f *wire.Fields) error {
	object, name := f.Byte(), f.String()
	if err := f.Finish(); err != nil {
		return err
	}
	switch [2]byte{kind, object} {
	case [2]byte{'D', 'S'}:
		return c.session.DescribeStatement(name)
	case [2]byte{'D', 'P'}:
		return c.session.DescribePortal(name)
	case [2]byte{'C', 'S'}:
		c.session.CloseStatement(name)
	case [2]byte{'C', 'P'}:
		return c.session.ClosePortal(name)
	default:
		return pgerr.New(pgerrcode.ProtocolViolation, "invalid %s message subtype %d", map[byte]string{'D': "DESCRIBE", 'C': "CLOSE"}[kind], object)
	}
	return nil
}
