package cluster

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/txn"
)

// Call runs s on each of nodes at once, in the client's transaction. Its first
// parameter is the secret that Sherd's privileged functions ask for, and args are
// the others.
func Call(c *Client, nodes []*catalog.Node, access txn.Access, s node.Statement, args ...string) ([]node.Result, error) {
	results, err := c.Txn.Everywhere(nodes, access, WithSecret(c, s, args...))
	return results, Redact(err)
}

// WithSecret returns s with the secret and then args as its parameters. Its notices
// are dropped and its error must pass through Redact: a client can set up either to
// quote parameters.
func WithSecret(c *Client, s node.Statement, args ...string) *node.Statement {
	s.Mute = true
	return s.With(append([]string{c.DB.Secret}, args...)...)
}

// Redact removes the context of an error from Sherd's own SQL.
func Redact(err error) error {
	if e, ok := errors.AsType[*pgerr.Error](err); ok {
		e.Where, e.InternalQuery, e.InternalPosition, e.Position = "", "", 0, 0
	}
	return err
}

// Portable are the settings under which text means the same to Go and to every node.
var Portable = map[string]string{
	"client_encoding":    "UTF8",
	"extra_float_digits": "3",
	"datestyle":          "ISO",
	"intervalstyle":      "postgres",
	"xmloption":          "content",
	"array_nulls":        "on",
}

// Shield overrides the session's settings that change how names and values are
// written, until restore is called.
func Shield(c *Client) (restore func()) { return Override(c, Portable) }

// Override gives the session these settings until restore is called.
func Override(c *Client, values map[string]string) (restore func()) {
	session := c.Txn.Settings
	merged := session.Values()
	maps.Copy(merged, values)
	c.Txn.Settings = node.NewSettings(merged)
	return func() { c.Txn.Settings = session }
}

// Sign returns terms as a ticket, which sherd.read_ticket honours. It is as secret as what it allows.
func (d *Database) Sign(terms any) []byte {
	text, _ := json.Marshal(terms) // callers pass plain data
	encoded := hex.EncodeToString(text)
	signature := sha256.Sum256([]byte(d.Secret + encoded + d.Secret))
	return append(hex.AppendEncode(nil, signature[:]), encoded...)
}
