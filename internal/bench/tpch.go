package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"regexp"
	"runtime"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/remote"
	"sherd/internal/tpch"
)

// TPCH says how to run the TPC-H queries. Their tables are in the schema tpch.Schema.
type TPCH struct {
	Scale   float64       // the scale factor
	Timeout time.Duration // for each run of a query
	Keep    bool          // leave the tables in place
	NoLoad  bool          // use the tables that an earlier run kept, and keep them
	// Columnar makes them queries 1 and 6 and twenty of web analytics, on tables that are columnar on distributed systems.
	Columnar bool
}

// errTimeout marks a query that was canceled for taking longer than TPCH.Timeout.
var errTimeout = errors.New("timed out")

// plan checks the options, and returns the function that runs the selected queries.
func (o TPCH) plan(cfg Config) (job, error) {
	switch {
	case !(o.Scale >= tpch.MinScale):
		return nil, fmt.Errorf("--tpch takes a scale factor of at least %g", tpch.MinScale)
	case o.Timeout < time.Millisecond:
		return nil, errors.New("--timeout must be at least 1ms")
	case (o.Keep || o.NoLoad) && (cfg.SherdURL == "" || cfg.PostgresURL == ""):
		return nil, errors.New("--keep and --no-load need --sherd-url and --postgres-url")
	}
	only, err := regexp.Compile("^(?:" + cfg.Only + ")$")
	if err != nil {
		return nil, fmt.Errorf("--only: %w", err)
	}
	queries, names := tpch.Queries(o.Scale), "q1 to q22"
	if o.Columnar {
		queries, names = columnarQueries(o.Scale), "q1, q6 and w1 to w20"
	}
	queries = slices.DeleteFunc(queries, func(q tpch.Query) bool { return cfg.Only != "" && !only.MatchString(q.Name) })
	if len(queries) == 0 {
		return nil, fmt.Errorf("--only %q matches none of %s", cfg.Only, names)
	}
	return func(ctx context.Context, r *runner, out io.Writer) error { return o.run(ctx, r, queries, out) }, nil
}

// run reports the queries that it has finished, even when it is interrupted.
func (o TPCH) run(ctx context.Context, r *runner, queries []tpch.Query, out io.Writer) error {
	var names []string
	method := fmt.Sprintf("TPC-H queries at scale factor %g. Times, and their ratios to plain PostgreSQL's; lower is better. "+
		"Median of %d runs, %d cores.\n\n", o.Scale, r.rounds, runtime.NumCPU())
	for _, s := range r.systems {
		defer s.close()
		if !o.Keep && !o.NoLoad {
			s.cleanup = []string{"SET statement_timeout = 0", "DROP SCHEMA IF EXISTS " + tpch.Schema + " CASCADE"}
		}
		note, err := o.load(ctx, s)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		names = append(names, s.name)
		method += fmt.Sprintf("- %s: %s%s\n", s.name, s.describe(ctx), note)
	}
	var timings []timing
	var wrong error
	for _, q := range queries {
		t := o.measure(ctx, r, q)
		if ctx.Err() != nil {
			break
		}
		timings = append(timings, t)
		if slices.ContainsFunc(t.outcomes, func(o outcome) bool { return errors.Is(o.err, ErrWrongAnswer) }) {
			wrong = ErrWrongAnswer
		}
	}
	_, err := fmt.Fprintf(out, "%s\n%s", method, tpchReport(names, timings))
	return errors.Join(err, wrong, ctx.Err())
}

// load returns what the report says of the tables.
func (o TPCH) load(ctx context.Context, s *system) (string, error) {
	if err := s.exec(ctx, "CREATE SCHEMA IF NOT EXISTS "+tpch.Schema); err != nil {
		return "", err
	}
	if !o.Columnar {
		return "", o.loadRows(ctx, s)
	}
	note, err := o.loadColumnar(ctx, s)
	return "; " + note, err
}

func (o TPCH) loadRows(ctx context.Context, s *system) error {
	if !o.NoLoad {
		for _, t := range tpch.Tables {
			slog.Info("loading", "system", s.name, "table", t.Name)
			if err := t.Load(ctx, s.conn, o.Scale, s.distributed); err != nil {
				return fmt.Errorf("loading %s: %w", t.Name, err)
			}
		}
		s.settle(ctx)
	}
	if err := s.mustHold(ctx, tpch.Schema+".supplier", tpch.Suppliers(o.Scale)); err != nil {
		return fmt.Errorf("the tables of scale factor %g are not loaded: %w", o.Scale, err)
	}
	return nil
}

// A timing holds a query's outcomes, in the order of the systems.
type timing struct {
	name     string
	outcomes []outcome
}

// measure runs q on each system in turn. Plain PostgreSQL goes first, and gives the right answer.
func (o TPCH) measure(ctx context.Context, r *runner, q tpch.Query) timing {
	outcomes := make([]outcome, len(r.systems))
	var want answer
	for range r.rounds {
		for i, s := range r.systems {
			if outcomes[i].err != nil {
				continue
			}
			got, took, err := o.once(ctx, s, q)
			if err == nil && want != nil {
				err = got.mustEqual(want)
			} else if err == nil && i == plainIndex {
				want = got
			}
			outcomes[i] = outcome{append(outcomes[i].samples, sample{rate: 1 / took.Seconds()}), err}
			slog.Info("measured", "query", q.Name, "system", s.name, "time", took.Round(time.Millisecond), "error", err)
		}
	}
	return timing{q.Name, outcomes}
}

// once leaves the time-out to the server, so that a slow query does not run on into the next one's time.
func (o TPCH) once(ctx context.Context, s *system, q tpch.Query) (answer, time.Duration, error) {
	err := s.exec(ctx, "SET search_path = "+tpch.Schema, fmt.Sprint("SET statement_timeout = ", o.Timeout.Milliseconds()))
	if err != nil {
		return nil, 0, err
	}
	began := time.Now()
	got, err := s.queryWithin(ctx, o.Timeout+stopTimeout, q.SQL)
	if remote.Failed(err, pgerrcode.QueryCanceled) {
		err = fmt.Errorf("%w after %s", errTimeout, o.Timeout)
	}
	return got, time.Since(began), err
}

func tpchReport(names []string, timings []timing) string {
	header := []string{"Query", names[plainIndex]}
	for _, name := range names[sherdIndex:] {
		header = append(header, name, "Ratio")
	}
	m := newMarkdown(header)
	for _, t := range timings {
		cells := []string{t.name}
		for i, o := range t.outcomes {
			if cells = append(cells, o.failureOr(milliseconds(o.rate()))); i != plainIndex {
				cells = append(cells, formatRatio(t.ratio(i)))
			}
		}
		m.line(cells)
		m.note(t.name, names, t.outcomes)
	}
	mean, worst := []string{"Geometric mean", ""}, []string{"Worst", ""}
	for i := sherdIndex; i < len(names); i++ {
		timed := slices.DeleteFunc(slices.Clone(timings), func(t timing) bool { return math.IsNaN(t.ratio(i)) })
		logs, slowest, highest := 0.0, absent, math.NaN()
		for _, t := range timed {
			if logs += math.Log(t.ratio(i)); !(t.ratio(i) <= highest) {
				slowest, highest = t.name, t.ratio(i)
			}
		}
		mean = append(mean, fmt.Sprintf("%d of %d", len(timed), len(timings)), formatRatio(math.Exp(logs/float64(len(timed)))))
		worst = append(worst, slowest, formatRatio(highest))
	}
	m.line(mean)
	m.line(worst)
	return m.String()
}

// ratio is a system's time over plain PostgreSQL's, or NaN if either failed.
func (t timing) ratio(system int) float64 { return t.outcomes[plainIndex].ratioTo(t.outcomes[system]) }
