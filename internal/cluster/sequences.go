package cluster

import "sherd/internal/node"

// A sequence logs some values ahead, and that record is flushed only when the transaction that wrote
// it commits. One server flushes it with any commit that uses those values. A commit on a worker does
// not, so after a crash the home node would give them out again.

var flushStatement = node.Prepared("SELECT sherd.flush_log()")

// SecureSequence returns once the home node, whatever happens to it, will not give out again the values that
// the sequence had given when sherd.logged_ahead returned logged. It asks once for each log record, and not if
// flushed says that a synchronous commit on the home node has followed that call.
func (c *Client) SecureSequence(name, logged string, flushed bool) error {
	if c.base == nil {
		return nil
	}
	secured := &c.base.secured
	if known, _ := secured.Load(name); logged != "" && known == logged {
		return nil
	}
	if !flushed {
		err := c.DB.Service(func(home *node.Conn) error {
			home.Queue(&durably)
			_, err := home.Run(&flushStatement)
			return err
		})
		if err != nil {
			return err
		}
	}
	secured.Store(name, logged)
	return nil
}
