package exec

import (
	"sync"
	"time"

	"sherd/internal/catalog"
	"sherd/internal/plan"
	"sherd/internal/reference"
)

// inputs computes those of ins that are not there yet.
func (x *run) inputs(ins []*plan.Input) error {
	for _, in := range ins {
		if x.tables[in] != nil {
			continue
		}
		compute := x.compute
		if in.Turns != nil {
			compute = x.lockInTurn
		} else if in.Scan != nil {
			compute = x.computeScan
		} else if in.Task.Sealed {
			compute = x.computeSealed
		}
		err := compute(in)
		if err == nil && in.Checks != nil {
			err = x.lockPicked(in)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// newTable returns the empty table that will hold in.
func (x *run) newTable(in *plan.Input) *table {
	if x.tables == nil {
		x.tables = map[*plan.Input]*table{}
	}
	t := newTable(in)
	t.ordered = x.plan.Ordered || in.Dealt
	x.tables[in] = t
	return t
}

// forget drops what has been computed of in.
func (x *run) forget(in *plan.Input) {
	if t := x.tables[in]; t != nil {
		t.close()
		delete(x.tables, in)
	}
}

func (x *run) compute(in *plan.Input) error {
	t := x.newTable(in)
	b, err := x.start(in.Task, false)
	if err == nil && !x.dry {
		err = x.fill(t, b)
	}
	return x.postpone(t, b, err)
}

func (x *run) fill(t *table, b batch) (err error) {
	task := t.input.Task
	start := time.Now()
	if len(b.shares) == 1 || task.Writes {
		var result Result
		result, err = x.relay(task, b, Rows(t.add))
		t.written = result.Count
	} else if err = x.drainAll(task, b, t); err == nil {
		err = x.checkRows()
	}
	if err == nil {
		err = x.relocate(task, b)
	}
	// A later stage's foreign keys may need the new reference rows.
	if err == nil && task.Writes && task.Target.Place == plan.Home && x.plan.Has(catalog.WritesReference) {
		err = reference.Propagate(x.Client)
	}
	if x.explain != nil {
		x.explain.measured(t, time.Since(start))
	}
	return err
}

// drainAll reads every node at once, so that none waits for its turn to send.
func (x *run) drainAll(task *plan.Task, b batch, t *table) error {
	var (
		mu    sync.Mutex
		wg    sync.WaitGroup
		first error
	)
	for i := range b.shares {
		wg.Go(func() {
			s := stream{x: x, task: task, share: &b.shares[i]}
			err := s.drainInto(t, &mu)
			mu.Lock()
			failedFirst := err != nil && (first == nil || x.deferrable(task, first) && !x.deferrable(task, err))
			if failedFirst {
				first = err
			}
			mu.Unlock()
			if failedFirst && !x.deferrable(task, err) {
				x.Txn.CancelBatches()
			}
		})
	}
	wg.Wait()
	return first
}

// drainInto adds the stream's rows to t, taking mu once for many of them.
func (s *stream) drainInto(t *table, mu *sync.Mutex) error {
	const batchSize = 32 << 10
	var rows []byte
	for {
		if err := s.next(); err != nil {
			return err
		}
		if s.row != nil {
			if rows = append(rows, s.row...); len(rows) < batchSize {
				continue
			}
		}
		mu.Lock()
		err := t.add(rows)
		mu.Unlock()
		if rows = rows[:0]; err != nil || s.row == nil {
			return err
		}
	}
}
