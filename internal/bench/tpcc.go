package bench

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"sherd/internal/tpcc"
)

// tpccTables stands for all of TPC-C's tables among those that a system has loaded.
var tpccTables = &table{name: tpcc.Schema + ".warehouse"}

func (r *runner) tpccSize() tpcc.Size {
	size := tpcc.Standard(r.warehouses)
	size.Items, size.Customers = r.scale.of(size.Items), r.scale.of(size.Customers)
	return size
}

// openTerminals loads the database, which both styles share, and connects to it.
func (t *trial) openTerminals(ctx context.Context, s *system) error {
	err := s.loadOnce(tpccTables, func() error {
		s.cleanup = append(s.cleanup, tpcc.Drop)
		if err := s.connect(ctx); err != nil {
			return err
		}
		defer s.settle(ctx)
		return tpcc.Load(ctx, s.conn, t.tpccSize(), s.distributed)
	})
	if err != nil {
		return err
	}
	terminals, err := tpcc.Connect(ctx, s.url.String(), t.tpccSize(), t.tpcc, clients)
	if err == nil {
		t.terminals[s] = terminals
	}
	return err
}

// runTerminals is a round of TPC-C. The database must gain exactly what the terminals were told has committed.
func (t *trial) runTerminals(ctx context.Context, s *system, length time.Duration) (sample, error) {
	ctx, cancel := context.WithTimeout(ctx, length+statementTimeout)
	defer cancel()
	before, err := tpcc.Done(ctx, s.conn)
	if err != nil {
		return sample{}, err
	}
	cpuBefore, err := s.cpu()
	if err != nil {
		return sample{}, err
	}
	began := time.Now()
	counts, err := t.terminals[s].Run(ctx, func(int) bool { return time.Since(began) < length })
	took := time.Since(began)
	if err != nil {
		return sample{}, err
	}
	cpuAfter, err := s.cpu()
	if err != nil {
		return sample{}, err
	}
	got, err := tpcc.Done(ctx, s.conn)
	if want := (tpcc.Work{Orders: before.Orders + counts.Orders, Payments: before.Payments + counts.Payments}); err == nil && got != want {
		err = fmt.Errorf("%w: the database holds %+v, want %+v", ErrWrongAnswer, got, want)
	}
	return sample{rate: float64(counts.NewOrders) / took.Seconds(), cpu: cpuAfter - cpuBefore, units: counts.All}, err
}

func (t *trial) checkConsistency(ctx context.Context, s *system) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	slog.Info("checking consistency", "system", s.name)
	err := tpcc.Check(ctx, s.conn, t.tpccSize())
	if errors.Is(err, tpcc.ErrInconsistent) {
		return fmt.Errorf("%w: %w", ErrWrongAnswer, err)
	}
	return err
}
