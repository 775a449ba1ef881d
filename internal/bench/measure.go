package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"time"

	"sherd/internal/tpcc"
)

// A sample is one round of one workload on one system.
type sample struct {
	rate  float64       // transactions, new orders or repetitions per second
	cpu   time.Duration // spent by the coordinator
	units int           // statements, rows for COPY, or transactions for TPC-C
	p95   time.Duration // of the pipeline's queries
}

// An outcome is a sample for each round, or the error that ended a system's part in a workload.
type outcome struct {
	samples []sample
	err     error
}

// A result holds a workload's outcomes, in the order of the systems.
type result struct {
	*workload
	outcomes []outcome
}

// The positions of the systems. Peers follow.
const (
	plainIndex = iota
	sherdIndex
	firstPeer
)

type runner struct {
	systems     []*system
	pgbenchPath string
	scale       scale
	seconds     int
	rounds      int
	warehouses  int
	keep        bool
}

// A trial is the state of the workload being measured.
type trial struct {
	*runner
	*workload
	csv  []byte // for COPY, made beforehand so that making it is not timed
	want answer // plain PostgreSQL's, nil until it has given one

	terminals map[*system]*tpcc.Terminals
	clients   map[*system][]*client
	ingested  map[*system]int // the pipeline's events
}

func (r *runner) newTrial(w *workload) *trial {
	t := &trial{runner: r, workload: w, terminals: map[*system]*tpcc.Terminals{}, clients: map[*system][]*client{}, ingested: map[*system]int{}}
	if w.copy {
		t.csv = w.fills.csv(r.scale)
	}
	return t
}

// run reports the workloads that it has finished, even when it is interrupted.
func (r *runner) run(ctx context.Context, selected []*workload, out io.Writer) error {
	var names []string
	method := fmt.Sprintf("Speed ratios to plain PostgreSQL; higher is better. Median of %d × %d s, scale %g, %d cores.\n\n",
		r.rounds, r.seconds, r.scale, runtime.NumCPU())
	for _, s := range r.systems {
		if err := s.connect(ctx); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		defer s.close()
		names = append(names, s.name)
		method += fmt.Sprintf("- %s: %s\n", s.name, s.describe(ctx))
	}

	var results []result
	var wrong error
	for _, w := range selected {
		result := r.measure(ctx, w)
		if ctx.Err() != nil {
			break
		}
		results = append(results, result)
		for _, o := range result.outcomes {
			if errors.Is(o.err, ErrWrongAnswer) {
				wrong = ErrWrongAnswer
			}
		}
	}
	_, err := fmt.Fprintf(out, "%s\n%s", method, report(names, results))
	return errors.Join(err, wrong, ctx.Err())
}

// measure runs w on every system: a short round that warms caches and pools, then the timed rounds.
func (r *runner) measure(ctx context.Context, w *workload) result {
	t := r.newTrial(w)
	outcomes := make([]outcome, len(r.systems))
	for i, s := range r.systems {
		outcomes[i].err = t.prepare(ctx, s)
	}
	for round := range r.rounds {
		for turn := range r.systems {
			// Each round starts with a different system, so that none always runs in another's wake.
			i := (round + turn) % len(r.systems)
			s, o := r.systems[i], &outcomes[i]
			if o.err != nil {
				continue
			}
			var got sample
			if got, o.err = t.round(ctx, s, r.seconds); o.err == nil {
				o.samples = append(o.samples, got)
				slog.Info("measured", "workload", w.id, "round", round+1, "system", s.name, "result", w.figure(got.rate))
			}
		}
	}
	for i, s := range r.systems {
		for _, c := range t.clients[s] {
			c.close()
		}
		if terminals := t.terminals[s]; terminals != nil {
			if terminals.Close(); outcomes[i].err == nil {
				outcomes[i].err = t.checkConsistency(ctx, s)
			}
		}
		if err := outcomes[i].err; err != nil && ctx.Err() == nil {
			slog.Warn("not measured", "workload", w.id, "system", s.name, "error", err)
		}
	}
	return result{w, outcomes}
}

// prepare loads what the workload needs and warms s up.
func (t *trial) prepare(ctx context.Context, s *system) error {
	for _, table := range t.reads {
		if err := s.load(ctx, table, t.scale); err != nil {
			return err
		}
	}
	if t.fills != nil {
		if err := s.create(ctx, "TABLE", t.fills); err != nil {
			return err
		}
	}
	if t.tpcc != 0 {
		if err := t.openTerminals(ctx, s); err != nil {
			return err
		}
	}
	if t.pipeline {
		if err := t.loadPipeline(ctx, s); err != nil {
			return err
		}
	}
	if t.traffic != nil {
		if err := t.openClients(ctx, s); err != nil {
			return err
		}
	}
	_, err := t.round(ctx, s, 1)
	return err
}

// round runs the workload for at least the given number of seconds and verifies what it did.
func (t *trial) round(ctx context.Context, s *system, seconds int) (sample, error) {
	if t.tpcc != 0 {
		return t.runTerminals(ctx, s, time.Duration(seconds)*time.Second)
	}
	if t.pipeline {
		return t.runPipeline(ctx, s, time.Duration(seconds)*time.Second)
	}
	if t.traffic != nil {
		return t.runClients(ctx, s, time.Duration(seconds)*time.Second)
	}
	if t.script == "" {
		return t.repeat(ctx, s, time.Duration(seconds)*time.Second)
	}
	got, err := t.pgbench(ctx, s, t.workload, seconds)
	if err != nil {
		return sample{}, err
	}
	return got, t.verify(ctx, s, t.check)
}

// repeat times a single statement over and over. Checking and emptying its table are not timed.
func (t *trial) repeat(ctx context.Context, s *system, length time.Duration) (sample, error) {
	var total sample
	var busy time.Duration
	for start := time.Now(); time.Since(start) < length; total.units++ {
		before, err := s.cpu()
		if err != nil {
			return sample{}, err
		}
		began := time.Now()
		if err := t.once(ctx, s); err != nil {
			return sample{}, err
		}
		busy += time.Since(began)
		after, err := s.cpu()
		if err != nil {
			return sample{}, err
		}
		total.cpu += after - before
		if err := t.reset(ctx, s); err != nil {
			return sample{}, err
		}
	}
	total.rate = float64(total.units) / busy.Seconds()
	if t.copy {
		total.units *= t.scale.of(t.fills.rows)
	}
	if t.fills != nil {
		s.settle(ctx, t.fills)
	}
	return total, nil
}

func (t *trial) once(ctx context.Context, s *system) error {
	switch {
	case t.copy:
		return s.copyBytes(ctx, t.fills, t.csv, t.scale.of(t.fills.rows))
	case t.insert != "":
		return s.exec(ctx, t.insert)
	default:
		return t.verify(ctx, s, t.query)
	}
}

// reset verifies and empties the table that the workload fills, if there is one.
func (t *trial) reset(ctx context.Context, s *system) error {
	if t.fills == nil {
		return nil
	}
	if err := t.verify(ctx, s, t.check); err != nil {
		return err
	}
	return s.exec(ctx, "TRUNCATE "+t.fills.name)
}

func (t *trial) verify(ctx context.Context, s *system, query string) error {
	got, err := s.query(ctx, query)
	if err != nil {
		return err
	}
	return t.compare(s, got)
}

// compare holds an answer against the first that plain PostgreSQL gave. Plain is prepared
// first, so the reference is only missing if it failed, and then no ratio is reported.
func (t *trial) compare(s *system, got answer) error {
	if t.want != nil {
		return got.mustEqual(t.want)
	}
	if s == t.systems[plainIndex] {
		t.want = got
	}
	return nil
}
