package node

import (
	"encoding/hex"
	"strings"
)

// A session can have a value that its login may not set: it was another role at the time, or called a
// SECURITY DEFINER routine. Other back ends take it from a signed ticket. That is kept among the
// Settings, so it lasts as long as the value does, and a back end that has used one is reset as a whole.

const permitPrefix = "\x00"

// Permit returns the name under which Settings hold the ticket for one value of a parameter.
func Permit(name, value string) string {
	return permitPrefix + hex.EncodeToString([]byte(name+"="+value))
}

func isPermit(name string) bool { return strings.HasPrefix(name, permitPrefix) }

// ticket returns that of a parameter's value, or "".
func (s *Settings) ticket(name string) string {
	if !s.permits {
		return ""
	}
	return s.values[Permit(name, s.values[name])]
}

var (
	permittedStatement = Prepared("SELECT sherd.set_permitted($1)")
	emptyStatement     = Prepared("SELECT")
)

// queuePermitted hides the ticket, since a client can set up notices and errors to quote parameters.
func (c *Conn) queuePermitted(ticket string) {
	c.Queue(permittedStatement.With(ticket))
	c.Queue(&emptyStatement) // a statement's duration is logged after its tag
	c.secret = c.quiet
}
