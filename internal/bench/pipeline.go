package bench

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
)

// The pipeline is that of docs/dashboard.md. Every system gets the same stream of events, rolls it up
// once a second, and answers as many dashboard queries as it can meanwhile.
const (
	sites          = 100
	eventsPerBatch = 1000
	batchInterval  = 100 * time.Millisecond
	rollupInterval = time.Second
	dashboards     = 8
	// history is how many events, of one day, the rollups hold at the start.
	history = 500_000
)

var pipelineTables = &table{name: "bench_inbox"}

const (
	createPipeline = `
		CREATE TABLE bench_inbox (site int NOT NULL, at timestamptz NOT NULL, visitor bigint NOT NULL, data jsonb NOT NULL);
		CREATE TABLE bench_raw (LIKE bench_inbox) PARTITION BY RANGE (at);
		CREATE TABLE bench_raw_1 PARTITION OF bench_raw FOR VALUES FROM ('2030-01-01Z') TO ('2030-01-02Z');
		CREATE TABLE bench_raw_2 PARTITION OF bench_raw FOR VALUES FROM ('2030-01-02Z') TO ('2030-01-03Z');
		CREATE INDEX ON bench_raw (site, at);
		CREATE TABLE bench_minutes (site int, at timestamptz, views bigint, visitors hll, latency tdigest, PRIMARY KEY (site, at));
		CREATE TABLE bench_hours (LIKE bench_minutes INCLUDING ALL)`
	dropPipeline = "DROP TABLE IF EXISTS bench_inbox, bench_raw, bench_minutes, bench_hours"
	rollUp       = `
		WITH new AS (DELETE FROM bench_inbox RETURNING *),
		kept AS (INSERT INTO bench_raw SELECT * FROM new),
		summed AS (
			SELECT site, date_trunc('minute', at) AS at, count(*) AS views,
			       hll_add_agg(hll_hash_bigint(visitor)) AS visitors, tdigest((data -> 'ms')::float8, 100) AS latency
			FROM new GROUP BY 1, 2),
		by_minute AS (
			INSERT INTO bench_minutes AS m SELECT * FROM summed ON CONFLICT (site, at) DO UPDATE
			SET views = m.views + excluded.views, visitors = m.visitors || excluded.visitors, latency = tdigest_union(m.latency, excluded.latency))
		INSERT INTO bench_hours AS h
		SELECT site, date_trunc('hour', at), sum(views), hll_union_agg(visitors), tdigest(latency) FROM summed GROUP BY 1, 2
		ON CONFLICT (site, at) DO UPDATE
		SET views = h.views + excluded.views, visitors = h.visitors || excluded.visitors, latency = tdigest_union(h.latency, excluded.latency)`
)

// panels are the queries of one page. All but the last are for one site.
var panels = []string{
	"SELECT at, views FROM bench_minutes WHERE site = $1 AND at >= '2030-01-01 23:00Z' ORDER BY at",
	"SELECT at, views, round(#visitors) FROM bench_hours WHERE site = $1 ORDER BY at",
	"SELECT sum(views), round(#hll_union_agg(visitors)) FROM bench_minutes WHERE site = $1 AND at >= '2030-01-01 23:45Z'",
	"SELECT round(tdigest_percentile(latency, 0.95)) FROM bench_hours WHERE site = $1 AND at >= '2030-01-01 21:00Z'",
	"SELECT site, sum(views) FROM bench_hours WHERE site <> $1 AND at >= '2030-01-01 21:00Z' GROUP BY site ORDER BY 2 DESC LIMIT 10",
}

// eventLines returns CSV for events that are spread over some time after a start.
func eventLines(random *rand.Rand, count int, start time.Time, span time.Duration) (csv []byte) {
	for i := range count {
		at := start.Add(span / time.Duration(count) * time.Duration(i))
		csv = fmt.Appendf(csv, "%d,%s,%d,\"{\"\"step\"\": \"\"%s\"\", \"\"ms\"\": %d}\"\n",
			random.IntN(sites), at.Format(time.RFC3339), random.IntN(userCount), kinds[random.IntN(len(kinds))], 20+random.IntN(500))
	}
	return csv
}

var firstDay = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func (t *trial) loadPipeline(ctx context.Context, s *system) error {
	return s.loadOnce(pipelineTables, func() error {
		s.cleanup = append(s.cleanup, dropPipeline)
		err := s.exec(ctx, "CREATE EXTENSION IF NOT EXISTS hll", "CREATE EXTENSION IF NOT EXISTS tdigest", dropPipeline, createPipeline)
		if err == nil && s.distributed {
			err = s.exec(ctx, "SELECT create_distributed_table(name, 'site') FROM unnest('{bench_inbox,bench_raw,bench_minutes,bench_hours}'::regclass[]) name")
		}
		if rows := t.scale.of(history); err == nil {
			err = s.copyBytes(ctx, pipelineTables, eventLines(rand.New(rand.NewPCG(1, 2)), rows, firstDay, 24*time.Hour), rows)
		}
		if err != nil {
			return err
		}
		defer s.settle(ctx, pipelineTables, &table{name: "bench_minutes"}, &table{name: "bench_hours"})
		return s.exec(ctx, rollUp)
	})
}

// runPipeline is a round of it. The rollups must end up with each event exactly once.
func (t *trial) runPipeline(ctx context.Context, s *system, length time.Duration) (got sample, err error) {
	ctx, cancel := context.WithTimeout(ctx, length+statementTimeout)
	defer cancel()
	conns := make([]*pgx.Conn, dashboards+2)
	for i := range conns {
		if conns[i], err = pgx.Connect(ctx, s.url.String()); err != nil {
			return got, err
		}
		defer func() { _ = conns[i].Close(ctx) }()
	}
	before, err := s.cpu()
	if err != nil {
		return got, err
	}
	var (
		mu        sync.Mutex
		latencies []time.Duration
		began     = time.Now()
	)
	all, running := errgroup.WithContext(ctx)
	every := func(interval time.Duration, work func(i int) error) {
		all.Go(func() error {
			for i := 0; time.Since(began) < length; i++ {
				if err := work(i); err != nil {
					return err
				}
				time.Sleep(time.Until(began.Add(min(interval*time.Duration(i+1), length))))
			}
			return nil
		})
	}
	every(batchInterval, func(i int) error {
		lines := eventLines(rand.New(rand.NewPCG(3, uint64(i))), eventsPerBatch, firstDay.Add(24*time.Hour+time.Duration(i)*batchInterval), batchInterval)
		_, err := conns[0].PgConn().CopyFrom(running, bytes.NewReader(lines), "COPY bench_inbox FROM STDIN (FORMAT csv)")
		t.ingested[s] += eventsPerBatch
		return err
	})
	every(rollupInterval, func(int) error {
		_, err := conns[1].Exec(running, rollUp)
		return err
	})
	for _, conn := range conns[2:] {
		every(0, func(i int) error {
			start := time.Now()
			rows, _ := conn.Query(running, panels[i%len(panels)], rand.IntN(sites))
			rows.Close()
			mu.Lock()
			defer mu.Unlock()
			latencies = append(latencies, time.Since(start))
			return rows.Err()
		})
	}
	if err := all.Wait(); err != nil {
		return got, err
	}
	after, err := s.cpu()
	slices.Sort(latencies)
	got = sample{rate: float64(len(latencies)) / length.Seconds(), cpu: after - before, units: len(latencies), p95: latencies[len(latencies)*95/100]}
	if err != nil {
		return got, err
	}
	return got, t.checkRollups(ctx, s)
}

func (t *trial) checkRollups(ctx context.Context, s *system) error {
	if err := s.exec(ctx, rollUp); err != nil {
		return err
	}
	got, err := s.query(ctx, "SELECT (SELECT count(*) FROM bench_raw), (SELECT sum(views) FROM bench_minutes), (SELECT sum(views) FROM bench_hours)")
	if err != nil {
		return err
	}
	events := fmt.Sprint(t.scale.of(history) + t.ingested[s])
	return got.mustEqual(answer{{{text: events}, {text: events}, {text: events}}})
}

// latencyNote gives each system's median of the rounds' 95th percentiles.
func latencyNote(names []string, r result) string {
	note := "- " + r.id + ", 95th percentile:"
	for i, o := range r.outcomes {
		var percentiles []float64
		for _, s := range o.samples {
			percentiles = append(percentiles, s.p95.Seconds()*1000)
		}
		if o.err == nil {
			note += fmt.Sprintf(" %s %.1f ms;", names[i], median(percentiles))
		}
	}
	return note[:len(note)-1] + "\n"
}
