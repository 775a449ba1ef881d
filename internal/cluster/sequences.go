package cluster

import (
	"encoding/json"

	"sherd/internal/node"
)

// A sequence logs some values ahead, and that record is flushed only when the transaction that wrote
// it commits. One server flushes it with any commit that uses those values. A commit on a worker does
// not, so after a crash the home node would give them out again.

// span is some values of a sequence, from the least to the greatest.
type span [2]int64

var secureStatement = node.Prepared("SELECT sherd.secure_sequence($1, $2)")

// SecureSequence returns once the home node, whatever happens to it, will not give out this value of
// the sequence again. It asks only for a value beyond those that the last answer covered.
func (c *Client) SecureSequence(name string, value json.Number) error {
	number, err := value.Int64()
	if err != nil || c.base == nil {
		return err
	}
	secured := &c.base.secured
	if known, ok := secured.Load(name); ok && known.(span)[0] <= number && number <= known.(span)[1] {
		return nil
	}
	return c.DB.Service(func(home *node.Conn) error {
		home.Queue(&durably)
		result, err := home.Run(secureStatement.With(name, value.String()))
		var covered span
		if err == nil && json.Unmarshal([]byte(result.Value()), &covered) == nil {
			secured.Store(name, covered)
		}
		return err
	})
}
