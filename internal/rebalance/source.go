package rebalance

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/placement"
	"sherd/internal/shard"
	"sherd/internal/sql"
)

const (
	// grace lets a statement that was routed just before the job began get to its node. One that takes longer
	// is kept from doing harm by the guard and by a check of its own, but may fail.
	grace = 100 * time.Millisecond

	indexPrefix = "sherd_move_"
	// scanBudget is how many bytes of a group's smallest tables each slice reads, in place of an index.
	scanBudget = 16 << 20
)

// eachSource runs steps for the first remaining move of each node that gives away ranges of a group, all at once.
func (j *job) eachSource(group int32, steps ...func(context.Context, move) error) error {
	all, ctx := errgroup.WithContext(j.wanted)
	seen := map[int32]bool{}
	for _, m := range j.Moves {
		if m.Group == group && m.Frontier != nil && !seen[m.Source] {
			seen[m.Source] = true
			for _, step := range steps {
				all.Go(func() error { return step(ctx, m) })
			}
		}
	}
	return all.Wait()
}

// awaitSource returns when every writer on m's source knows of the job.
func (j *job) awaitSource(ctx context.Context, m move) error {
	if pause(ctx, time.Until(j.graceOver)); m.started() {
		return nil
	}
	return j.onSource(ctx, m, func(conn *node.Conn, cargo *placement.Cargo) error { return j.outwaitWriters(ctx, conn, cargo) })
}

func (j *job) indexSource(ctx context.Context, m move) error {
	return j.onSource(ctx, m, func(conn *node.Conn, cargo *placement.Cargo) error { return j.buildIndexes(conn, cargo, m) })
}

// sampleSource keeps the sample of an earlier try. Taking one reads the whole of each table,
// and a job tries several times a second while its target is down.
func (j *job) sampleSource(ctx context.Context, m move) error {
	j.mu.Lock()
	taken := j.samples[m.origin()] != nil
	j.mu.Unlock()
	if taken {
		return nil
	}
	return j.onSource(ctx, m, func(conn *node.Conn, cargo *placement.Cargo) error {
		if cargo.Keyless() {
			return nil
		}
		s, err := takeSample(conn, cargo, j.leaving(m))
		j.mu.Lock()
		defer j.mu.Unlock()
		j.samples[m.origin()] = s
		return err
	})
}

// onSource calls use with a connection to m's source that is in no transaction.
func (j *job) onSource(ctx context.Context, m move, use func(*node.Conn, *placement.Cargo) error) error {
	return j.session(ctx, func(c *cluster.Client, nodes *catalog.Map) error {
		cargo, err := placement.ReadCargo(c, nodes, []int32{m.Group}, true)
		if c.Txn.Rollback(); err != nil {
			return err
		}
		return alone(c, nodes.Node(m.Source), func(conn *node.Conn) error { return use(conn, cargo) })
	})
}

// alone calls use with a connection that has nothing queued.
func alone(c *cluster.Client, n *catalog.Node, use func(*node.Conn) error) error {
	if n == nil {
		return catalog.Stale("pg_dist_node")
	}
	return c.Txn.Borrow(n, func(conn *node.Conn) error {
		if _, err := conn.Query("SELECT"); err != nil {
			return err
		}
		return use(conn)
	})
}

// A transaction keeps its virtual id when it is prepared.
const writers = `
	SELECT array_agg(DISTINCT virtualtransaction), min(pid) FROM pg_locks
	WHERE locktype = 'relation' AND mode IN ('RowShareLock', 'RowExclusiveLock') AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
	  AND relation IN (SELECT t FROM unnest($1::regclass[]) t UNION SELECT pg_partition_ancestors(t) FROM unnest($1::regclass[]) t)
	  AND ($2 = '' OR virtualtransaction = ANY (nullif($2, '')::text[]))`

// outwaitWriters returns when the transactions that are now writing the tables have ended. They may have
// taken no lane, and may not have seen the new guard. It keeps nobody waiting.
func (j *job) outwaitWriters(ctx context.Context, conn *node.Conn, cargo *placement.Cargo) error {
	for left, wait := "", time.Millisecond; ; wait = min(2*wait, watchInterval) {
		found, err := conn.Query(writers, cargo.Names(), left)
		if left = found.Value(); err != nil || left == "" {
			return err
		}
		if wait == watchInterval {
			j.note(fmt.Sprintf("waiting for a transaction that began before the job, in process %s of node %s", found.Rows[0][1], conn.Address()))
		}
		if !pause(ctx, wait) {
			return ctx.Err()
		}
	}
}

// needIndexes gives the place in $1 of each table that is too large to scan, its schema, and the name and state of its index.
const needIndexes = `
	SELECT i - 1, relnamespace::regnamespace, $2 || c.oid, (SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass(relnamespace::regnamespace || '.' || $2 || c.oid))
	FROM (SELECT t, i, sum(pg_relation_size(t)) OVER (ORDER BY pg_relation_size(t), i) AS below FROM unnest($1::regclass[]) WITH ORDINALITY u (t, i)) s
	JOIN pg_class c ON c.oid = t WHERE below > $3::int8`

// buildIndexes indexes the hashes that leave m's source, so that a slice costs in proportion to its own rows.
func (j *job) buildIndexes(conn *node.Conn, cargo *placement.Cargo, m move) error {
	needed, err := conn.Query(needIndexes, cargo.Names(), indexPrefix+j.id+"_", text(scanBudget))
	if err != nil {
		return err
	}
	for _, row := range needed.Rows {
		t, schema, name := cargo.Tables[number(row[0])], string(row[1]), string(row[2])
		if string(row[3]) == "t" || !t.Indexable {
			continue
		}
		j.note(fmt.Sprintf("indexing table %s on node %s, which waits for the transactions that are open there", t.Name, conn.Address()))
		if err := conn.Script("DROP INDEX CONCURRENTLY IF EXISTS " + schema + "." + name); err != nil {
			return err
		}
		if err := conn.Script(fmt.Sprintf("CREATE INDEX CONCURRENTLY %s ON %s ((%s)) WHERE %s", name, t.Name, t.Hash, t.Within(j.leaving(m)...))); err != nil {
			return err
		}
	}
	return nil
}

// remaining returns the ranges of m's group that have yet to leave m's source.
func (j *job) remaining(m move) (ranges []shard.Range) {
	for _, other := range j.Moves {
		if other.Group == m.Group && other.Source == m.Source && other.Frontier != nil {
			ranges = append(ranges, shard.Range{Min: other.Min, Max: other.Max})
		}
	}
	return ranges
}

// leaving returns a few ranges that cover the remaining ones.
func (j *job) leaving(m move) []shard.Range {
	ranges := j.remaining(m)
	slices.SortFunc(ranges, func(a, b shard.Range) int { return int(a.Min) - int(b.Min) })
	for i := len(ranges) - 1; i > 0; i-- {
		if ranges[i-1].Max+1 == ranges[i].Min {
			ranges[i-1].Max = ranges[i].Max
			ranges = slices.Delete(ranges, i, i+1)
		}
	}
	const maxRanges = 16
	if len(ranges) > maxRanges {
		return []shard.Range{{Min: ranges[0].Min, Max: ranges[len(ranges)-1].Max}}
	}
	return ranges
}

// dropIndexes drops the job's indexes. A node that was added meanwhile has those of the home node.
func (j *job) dropIndexes(ctx context.Context) error {
	return j.session(ctx, func(c *cluster.Client, nodes *catalog.Map) error {
		for _, n := range nodes.Nodes {
			if !slices.ContainsFunc(j.Moves, func(m move) bool { return m.Source == n.ID || m.Source == catalog.HomeID }) {
				continue
			}
			err := alone(c, n, func(conn *node.Conn) error {
				found, err := conn.Query("SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind = 'i' AND relname ~ $1",
					"^"+indexPrefix+j.id+`_\d+$`)
				for i := 0; err == nil && i < len(found.Rows); i++ {
					j.note(fmt.Sprintf("dropping an index on node %s, which waits for the transactions that use its table", conn.Address()))
					err = conn.Script("DROP INDEX CONCURRENTLY IF EXISTS " + sql.QuoteName(string(found.Rows[i][0]), string(found.Rows[i][1])))
				}
				return err
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}
