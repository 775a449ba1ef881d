package txn

import (
	"sync/atomic"
	"time"

	"sherd/internal/node"
)

// Under load, some transaction is always halfway between two nodes, so a schema change that has let go would only meet
// the next. It therefore calls a lull: new transactions are held back while the open ones end and it asks for its locks again.

// lull holds its end, or nil.
type lull struct{ end atomic.Pointer[time.Time] }

// Lull holds back this coordinator's new transactions for a time.
func (m *Manager) Lull(length time.Duration) {
	end := time.Now().Add(length)
	if known := m.lull.end.Load(); known == nil || known.Before(end) {
		m.lull.end.Store(&end)
		time.AfterFunc(length, func() { m.lull.end.CompareAndSwap(&end, nil) })
	}
}

// awaitLull precedes the first connection of a transaction. One that is not open keeps no lock while it waits for another.
func (t *Txn) awaitLull() error {
	end := t.manager.lull.end.Load()
	if end == nil || !t.open || len(t.parts) > 0 {
		return nil
	}
	return t.sleep(time.Until(*end))
}

func (t *Txn) sleep(length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-t.interrupt:
		return node.Canceled()
	}
}
