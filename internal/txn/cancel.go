package txn

import (
	"sync"

	"sherd/internal/node"
)

// StartStatement opens the span in which Cancel has an effect.
func (t *Txn) StartStatement() {
	t.mu.Lock()
	if t.canceled && !t.closed {
		t.canceled = false
		select {
		case <-t.interrupt:
		default:
		}
	}
	t.running = true
	t.serial++
	t.mu.Unlock()
}

// EndStatement closes that span. It waits for a cancel that is on its way, which
// could otherwise hit the next statement.
func (t *Txn) EndStatement() {
	t.mu.Lock()
	t.running = false
	t.mu.Unlock()
}

// Cancel cancels the running statement on every node. It is safe from any
// goroutine. A commit is never cancelled: its outcome would be in doubt.
func (t *Txn) Cancel() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.running && !t.committing {
		t.stop((*node.Conn).Cancel)
	}
}

// CancelBatches cancels what the nodes are running, for a statement that has already failed.
func (t *Txn) CancelBatches() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.eachBusy((*node.Conn).Cancel)
}

// Interrupt makes the running statement and all later ones fail, even if a node
// is silent. It is safe from any goroutine, and lets a commit finish.
func (t *Txn) Interrupt() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	if !t.committing {
		t.stop(func(c *node.Conn) {
			c.Cancel()
			c.Interrupt()
		})
	}
}

func (t *Txn) stop(stop func(*node.Conn)) {
	t.canceled = true
	select {
	case t.interrupt <- struct{}{}:
	default:
	}
	t.eachBusy(stop)
}

// eachBusy calls stop on every connection that awaits replies. The caller holds the lock.
func (t *Txn) eachBusy(stop func(*node.Conn)) {
	var wg sync.WaitGroup
	visit := func(c *node.Conn) {
		if c != nil && c.Busy() {
			wg.Go(func() { stop(c) })
		}
	}
	visit(t.aside)
	for i := range t.parts {
		visit(t.parts[i].conn)
	}
	wg.Wait()
}

// Canceled returns the error of a statement that has been cancelled, or nil.
func (t *Txn) Canceled() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.canceled && t.running {
		return node.Canceled()
	}
	return nil
}

// Interrupted reports whether Interrupt has been called.
func (t *Txn) Interrupted() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.closed
}

// Backends returns the id of each node that the transaction has a connection to, with the process id there. It is safe from any goroutine.
func (t *Txn) Backends() [][2]int64 {
	if !t.mu.TryLock() { // a cancel may be waiting for a silent node
		return nil
	}
	defer t.mu.Unlock()
	return t.backends()
}

func (t *Txn) backends() (backends [][2]int64) {
	for i := range t.parts {
		backends = append(backends, [2]int64{int64(t.parts[i].node.ID), int64(t.parts[i].conn.PID())})
	}
	if t.aside != nil {
		backends = append(backends, [2]int64{int64(t.asideNode), int64(t.aside.PID())})
	}
	return backends
}
