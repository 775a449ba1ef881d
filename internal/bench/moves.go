package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"time"

	"github.com/dustin/go-humanize"
)

// Moves says what to move, in place of the workloads. Each system needs two workers, and no other distributed table.
type Moves struct {
	// Rows sizes two tables of which a quarter moves, and Tenant one whose rows all have one key.
	Rows, Tenant int
	only         *regexp.Regexp
}

func (m Moves) run(ctx context.Context, r *runner, out io.Writer) error {
	for _, s := range r.systems[sherdIndex:] {
		for _, measure := range []func() (string, error){
			func() (string, error) { return m.quarter(ctx, s, *events) },
			func() (string, error) { return m.quarter(ctx, s, *accounts) },
			func() (string, error) { return m.tenant(ctx, s) },
		} {
			line, err := measure()
			s.close()
			if clear(s.tables); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			if _, err := io.WriteString(out, line); err != nil {
				return err
			}
		}
	}
	return nil
}

// quarter drains half of one worker's shards.
func (m Moves) quarter(ctx context.Context, s *system, table table) (line string, err error) {
	if m.Rows == 0 || !m.only.MatchString(table.name) {
		return "", nil
	}
	table.rows = m.Rows
	const takeShards = `SELECT citus_set_node_property(node_name, node_port::int, 'shouldhaveshards', %t)
		FROM (SELECT * FROM citus_get_active_worker_nodes() ORDER BY 1, 2 LIMIT 1) n`
	if err := s.load(ctx, &table, 1); err != nil {
		return "", err
	}
	// A load leaves only a small table in shared_buffers, and so does a sequential scan. Each size is to start from memory.
	warm := fmt.Sprintf("BEGIN; SET LOCAL enable_seqscan = off; SET LOCAL enable_indexscan = off; SELECT count(t) FROM %s t WHERE %s > 0; COMMIT", table.name, table.key)
	if err := s.exec(ctx, warm, fmt.Sprintf(takeShards, false)); err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, s.exec(ctx, fmt.Sprintf(takeShards, true))) }()
	start := time.Now()
	if _, err := s.queryWithin(ctx, time.Hour, fmt.Sprintf(`SELECT rebalance_table_shards('%s', drain_only => true, excluded_shard_list => ARRAY(
		SELECT shardid FROM pg_dist_shard WHERE logicalrelid = '%[1]s'::regclass AND shardminvalue::int < 0))`, table.name)); err != nil {
		return "", err
	}
	took := time.Since(start)
	shards, err := s.query(ctx, "SELECT count(*) FROM citus_shards WHERE table_name = '"+table.name+"'::regclass GROUP BY nodename, nodeport ORDER BY 1")
	if err == nil {
		err = errors.Join(shards.mustEqual(answer{{{text: "8"}}, {{text: "24"}}}), s.mustHold(ctx, table.name, m.Rows))
	}
	return fmt.Sprintf("%s moved a quarter of %s rows of %s in %.1f s.\n", s.name, humanize.Comma(int64(m.Rows)), table.name, took.Seconds()), err
}

// tenant moves one key's shard while a client updates its rows, one at a time.
func (m Moves) tenant(ctx context.Context, s *system) (string, error) {
	if m.Tenant == 0 {
		return "", nil
	}
	table := *events
	table.rows, table.row = m.Tenant, func(csv []byte, id int, _ generator) []byte {
		return fmt.Appendf(csv, "1,%d,%[1]d,%[1]d,1,view,0\n", id)
	}
	if err := s.load(ctx, &table, 1); err != nil {
		return "", err
	}
	mover := &system{url: s.url}
	defer mover.close()
	start, moved := time.Now(), make(chan error, 1)
	go func() {
		_, err := mover.queryWithin(ctx, time.Hour, `SELECT citus_move_shard_placement(shardid, nodename, nodeport, node_name, node_port::int)
			FROM pg_dist_shard_placement, citus_get_active_worker_nodes()
			WHERE shardid = get_shard_id_for_distribution_column('bench_events', 1) AND (nodename, nodeport) <> (node_name, node_port)`)
		moved <- err
	}()
	var pause time.Duration
	var err error
	writes := 0
	for ; err == nil && len(moved) == 0; writes++ {
		began := time.Now()
		err = s.exec(ctx, fmt.Sprintf("UPDATE bench_events SET amount = amount + 1 WHERE tenant_id = 1 AND id = %d", 1+rand.IntN(m.Tenant)))
		pause = max(pause, time.Since(began))
		time.Sleep(time.Millisecond)
	}
	if err = errors.Join(err, <-moved); err != nil {
		return "", err
	}
	took := time.Since(start)
	totals, err := s.query(ctx, "SELECT count(*) || ' ' || sum(amount) FROM bench_events")
	if err == nil {
		err = totals.mustEqual(answer{{{text: fmt.Sprint(m.Tenant, writes)}}})
	}
	return fmt.Sprintf("%s moved a tenant of %s rows in %.1f s. The slowest of %s writes took %.2f s.\n",
		s.name, humanize.Comma(int64(m.Tenant)), took.Seconds(), humanize.Comma(int64(writes)), pause.Seconds()), err
}
