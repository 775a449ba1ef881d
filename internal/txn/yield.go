package txn

import "time"

// A schema change locks its tables node by node, so a transaction that it waits for on one node may come to
// wait for it on another. On one server that transaction would go ahead. So the change lets go, and tries again.

const (
	yieldSavepoint = "\x00yield" // no client can name it
	// maxYields bounds the tries, since the cycle may run through a lock that an earlier statement took.
	maxYields = 10
	// The open transactions get drainStep to end, and that much more after each try, up to maxDrain.
	drainStep, maxDrain = 100 * time.Millisecond, 500 * time.Millisecond
)

// Yielding calls work in the open transaction. If that gets into a deadlock across nodes, it is the one to be undone, and is called again.
func (t *Txn) Yielding(work func() error) error {
	if err := t.Savepoint(yieldSavepoint); err != nil {
		return err
	}
	defer t.setYields(t.setYields(true))
	for tries := 1; ; tries++ {
		err := work()
		if err == nil {
			return t.Release(yieldSavepoint)
		}
		if across, _ := Deadlock(err); !across || tries == maxYields {
			return err
		}
		t.Quiesce()
		drain := min(time.Duration(tries)*drainStep, maxDrain)
		t.manager.CallLull(2 * drain)
		if err = t.RollbackTo(yieldSavepoint); err == nil {
			err = t.sleep(drain)
		}
		if err != nil {
			return err
		}
	}
}

func (t *Txn) setYields(yields bool) (before bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before, t.yields = t.yields, yields
	return before
}
